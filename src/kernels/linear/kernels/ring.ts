/**
 * Streams rows of weights through workgroup memory. The copies are whole and aligned whatever the block's size, hold no
 * registers while they are under way, and leave each invocation to read its piece at addresses that need no bounds checks.
 */
import { blockSize, type BlockType, type DecodedWeights, type WorkgroupWeights } from '../../../formats/index.js';
import {
  type ArrayType,
  barrier,
  commitCopies,
  copyAsync,
  type Exp,
  forRange,
  localIndex,
  make,
  type Ref,
  type ShaderBlock,
  u32,
  unroll,
  waitCopies,
  when,
} from '../../../index.js';
import { each, type Index, plus, times } from '../../common/packet.js';
import { type Ring, STAGES, type Staging } from '../ring.js';
import { periodOf } from './pieces.js';

/** Where a pass begins. The ring's `period` rows of `k` weights count as one row, in which it begins at column `start`. */
interface Place {
  readonly ring: Ring;
  readonly weights: BlockType;
  readonly k: Index;
  readonly start: Index;
}

/** One pass over some rows: the same columns of each. */
export interface Stream extends Place {
  readonly memory: Ref<ArrayType<'u32'>>;
  readonly invocations: number;
  readonly rounds: number;
  /** How many groups of rows a round takes. */
  readonly groups: number;
  rowsIn(group: Index): readonly { readonly words: Exp<ArrayType<'u32'>>; readonly row: Index }[];
}

const stagingOf = ({ ring, weights }: Place): Staging => ring.staging[weights] as Staging;

/** The column of a stage at which the pass begins, so that each byte lies in its 16 as it does in the matrix. */
export function skewOf(place: Place): Index {
  const { elements } = blockSize(place.weights);
  if (!stagingOf(place).isSkewed) return make(u32, 0);
  return place.start.div(elements).rem(periodOf(place.weights, elements)).mul(elements);
}

/**
 * Which piece of a pass an invocation takes. Blocks of 17 or 18 bytes are an odd number of words apart only in fours or
 * twos, so neighbours take every fourth or second, and read without bank conflicts.
 */
export function ownPiece(weights: BlockType, length: number, invocations: number): Index {
  const period = length === blockSize(weights).elements ? periodOf(weights, length, 4) : 1;
  if (period === 1 || invocations % period !== 0) return localIndex;
  const team = invocations / period;
  return localIndex.rem(team).mul(period).add(localIndex.div(team));
}

/** Where row `row` of a round's group lies, if a group has `rows`. */
function stageOf(stream: Stream, round: Index, group: Index | number, row: number, rows: number): Index {
  const inRing = plus(round.rem(STAGES).mul(stream.groups), group);
  return plus(inRing.mul(rows), row).mul(stagingOf(stream).pitch);
}

/**
 * Starts a round's copies, if there is such a round. Each group has a team of invocations, whose copies then differ by
 * constants. Past a row's end, they repeat its last words.
 */
function* copy(stream: Stream, round: Index): ShaderBlock<void> {
  const { ring, memory, invocations, weights, k, start, rounds, groups } = stream;
  const [{ elements, bytes }, { unit, copies }] = [blockSize(weights), stagingOf(stream)];
  const unitsIn = (columns: Index): Index =>
    columns
      .div(elements)
      .mul(bytes)
      .div(4 * unit);
  const [inRow, skew] = [unitsIn(k.mul(ring.period)), unitsIn(skewOf(stream))];
  const teams = invocations % groups === 0 ? groups : 1;
  const team = invocations / teams;
  const rows = times(groups / teams, (i) => plus(localIndex.div(team), i)).flatMap((group) =>
    stream
      .rowsIn(round.mul(groups).add(group))
      .map((row, j, { length }) => ({ ...row, stage: stageOf(stream, round, group, j, length) })),
  );
  yield* when(round.lt(rounds), () =>
    unroll(Math.ceil(copies / team), (i) => {
      const own = plus(localIndex.rem(team), i * team);
      const [from, to] = [unitsIn(start).add(own).min(inRow.sub(1)), skew.add(own.min(copies - 1))];
      return when(own.lt(copies), () =>
        each(rows, ({ words, row, stage }) =>
          copyAsync(memory.offset(stage.add(to.mul(unit))), words.offset(row.mul(inRow).add(from).mul(unit)), {
            count: unit,
          }),
        ),
      );
    }),
  );
  yield* commitCopies();
}

/** Starts the copies of some of the first rounds. */
export const fillRing = (stream: Stream, from: number, to: number): ShaderBlock<unknown> =>
  unroll(to - from, (i) => copy(stream, make(u32, from + i)));

/** Runs every round, on the pieces of its rows. The whole workgroup must reach it. */
export const drainRing = (
  stream: Stream,
  pieces: WorkgroupWeights,
  body: (round: Index, rows: readonly DecodedWeights[]) => ShaderBlock<void>,
): ShaderBlock<unknown> =>
  forRange({ to: stream.rounds, label: 'round' }, function* (round) {
    const { length } = stream.rowsIn(round);
    yield* waitCopies(STAGES - 1);
    yield* barrier();
    const rows = yield* unroll([stream.groups, length], (group, row) =>
      pieces.load(stream.memory.offset(stageOf(stream, round, group, row, length))),
    );
    // The stage is now in registers, so it is filled again while they are multiplied.
    yield* barrier();
    yield* copy(stream, round.add(STAGES));
    yield* body(round, rows.flat());
  });
