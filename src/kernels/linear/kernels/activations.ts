/** Loads the activations of one piece, in the order in which its weights are decoded. */
import type { WeightRotation } from '../../../formats/index.js';
import { type ArrayType, type Exp, f32, localIndex, make, u32 } from '../../../index.js';
import { componentsOf, type Index, type Packet, type PacketWidth, plus, type Real } from '../../common/packet.js';

/** A rotation of each run of neighbours, by a multiple of `step`. Where `swaps` holds, pairs of runs also change places. */
type Turn = Pick<WeightRotation, 'run' | 'by' | 'step'> & { readonly swaps?: Exp<'bool'> };

/** The values at `offsets` from `start`. A turn moves whole packets, by their addresses. */
export function readAt(
  packets: Exp<ArrayType<Packet>>,
  width: PacketWidth,
  start: Index,
  offsets: readonly number[],
  turn?: Turn,
): Real[] {
  function indexOf(offset: number): Index {
    if (turn === undefined) return plus(start.div(width), offset / width);
    const within = offset % turn.run;
    const moved = make(u32, (within + turn.run) / width).sub(turn.by.div(width));
    const [own, other] = [(offset - within) / width, ((offset - within) ^ turn.run) / width];
    return plus(start.div(width), turn.swaps?.select(make(u32, other), own) ?? own).add(moved.rem(turn.run / width));
  }
  return offsets
    .filter((_, i) => i % width === 0)
    .flatMap((offset) => componentsOf(packets.at(indexOf(offset)).to(f32)));
}

/** A barrel shifter, for the bits of `by` from `from` up to `to`. A `sign` of -1 turns back. */
function shifted(values: readonly Real[], turn: Turn, from: number, to: number, sign: 1 | -1): readonly Real[] {
  if (from >= to) return values;
  const [{ run }, stays] = [turn, turn.by.and(from).eq(0)];
  const moved = values.map((x, i) => stays.select(x, values[i - (i % run) + ((i + run - sign * from) % run)] as Real));
  return shifted(moved, turn, 2 * from, to, sign);
}

/** How to load a piece: the turn for `readAt`, and what then puts the values in the weights' order. */
export interface LoadOrder {
  readonly turn?: Turn;
  arranged(values: readonly Real[]): readonly Real[];
}

function turnedOrder(offsets: readonly number[], width: PacketWidth, rotation?: WeightRotation): LoadOrder {
  const rotated: LoadOrder['arranged'] = (values) =>
    rotation === undefined ? values : shifted(values, rotation, rotation.step, width, 1);
  if (rotation !== undefined && rotation.unit > width) return { turn: rotation, arranged: rotated };
  if (offsets[15] !== 15) return { arranged: rotated };
  // Runs of 16 start in the same few banks of the cache. A swizzle has neighbouring invocations take different packets of them.
  const turn = { run: 16, step: 4, by: localIndex.div(2).rem(4).mul(4) };
  return { turn, arranged: (values) => rotated(shifted(values, turn, turn.step, turn.run, -1)) };
}

export function loadOrderOf(offsets: readonly number[], width: PacketWidth, rotation?: WeightRotation): LoadOrder {
  const order = turnedOrder(offsets, width, rotation);
  if (order.turn === undefined || offsets[31] !== 31) return order;
  // Pieces of 32 neighbours all start in one bank. Odd invocations take the second run first, from the other half of the banks.
  const swaps = localIndex.rem(2).eq(1);
  return {
    turn: { ...order.turn, swaps },
    arranged: (values) => order.arranged(values.map((x, i) => swaps.select(values[i ^ 16] as Real, x))),
  };
}
