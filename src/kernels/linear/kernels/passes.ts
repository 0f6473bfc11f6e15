/** The small kernels round a product of several tokens: one makes its f16 activations, and one adds its parts and runs the hook. */
import {
  array,
  type ArrayType,
  define,
  type Exp,
  f16,
  f32,
  fold,
  forRange,
  globalId,
  input,
  kernel,
  localIndex,
  make,
  memoised,
  output,
  type Ref,
  type ShaderBlock,
  struct,
  u32,
  uniform,
  unroll,
  vec,
  when,
  workgroupId,
  workgroupReduce,
} from '../../../index.js';
import {
  componentsOf,
  type Index,
  type Packet,
  packet as packetOf,
  type PacketWidth,
  plus,
  type Real,
  widthFor,
} from '../../common/packet.js';
import { inverseRms, squares } from '../../model/norm.js';
import { packetsOf } from './row-sums.js';
import { type Arrangement, depthOf, sourceColumn } from './arrangement.js';
import { rowsOf, rowsTogether } from '../hook.js';
import { finish, finishBindings, type Named, type PartPlan } from '../plan.js';

interface HalvesPlan {
  readonly invocations: number;
  readonly input: 'f32' | 'f16';
  readonly norm: boolean;
  /** Of the loads. */
  readonly width: PacketWidth;
  /** Without one, the columns keep their order. */
  readonly arrangement: Arrangement | undefined;
}

export const isScaled = ({ input, norm }: Pick<HalvesPlan, 'input' | 'norm'>): boolean => norm || input === f32;

/** Of the stores. */
export const storedWidth = ({ width, arrangement }: Pick<HalvesPlan, 'width' | 'arrangement'>): PacketWidth =>
  widthFor(width, arrangement?.run ?? 4);

const exponentOf = (value: Real): Index => value.bitcast(u32).shr(23).and(255);
const powerOf = (exponent: Index): Real => exponent.shl(23).bitcast(f32);

/**
 * A workgroup rounds one token's activations, times their gains, to f16. It first scales them by a power of two that
 * brings the greatest near the top of f16's range; `scales` gets what undoes that, times the norm's factor.
 */
export const halvesKernel = memoised((plan: HalvesPlan) => {
  const { invocations, norm, width, arrangement } = plan;
  // An invocation loads neighbours, and stores a run of them in each slice of a step.
  const [stored, slices] = [storedWidth(plan), arrangement?.slices ?? 1];
  const run = arrangement?.run ?? width;
  const [count, depth] = [run * slices, arrangement === undefined ? width : depthOf(arrangement)];
  const hints = arrangement === undefined ? {} : { early: [] };
  const bindings = {
    sizes: uniform(struct({ k: u32, stride: u32, epsilon: f32 }, { label: 'Sizes' })),
    x: input(packetsOf(plan.input, width)),
    ...(norm && { gain: input(packetsOf(f32, width)) }),
    halves: output(packetsOf(f16, stored)),
    ...(isScaled(plan) && { scales: output(array(f32)) }),
  };
  return kernel({ name: 'round_activations', workgroup: [invocations], bindings, hints }, function* (handles) {
    const { sizes, x, halves } = handles;
    const { gain, scales } = handles as { gain?: Exp<ArrayType<Packet>>; scales?: Ref<ArrayType<'f32'>> };
    const [token, packets] = [workgroupId.x, sizes.k.div(width)];
    const read = (packet: Index): Exp<Packet> => x.at(token.mul(packets).add(packet)).to(f32);

    function* factorOf(undo: Ref<'f32'>): ShaderBlock<Real> {
      const own = yield* fold(
        { from: localIndex, to: packets, step: invocations },
        { exponent: make(u32, 0), sums: make(vec(2, f32)) },
        (before, packet) => {
          const [values, gains] = [componentsOf(read(packet)), gain && componentsOf(gain.at(packet))];
          const exponents = values.map((value, i) =>
            exponentOf(value).add(gains === undefined ? 127 : exponentOf(gains[i] as Real)),
          );
          return {
            exponent: exponents.reduce((a, b) => a.max(b), before.exponent),
            sums: values.reduce(
              (sums, value) => sums.add(make(vec(2, f32), ...squares.map((square) => square(value) as Real))),
              before.sums,
            ),
          };
        },
      );
      // Every product is below 2 ** (exponent - 252).
      const exponent = (yield* workgroupReduce(own.exponent, 'max')).clamp(141, 393);
      const sums = norm ? yield* workgroupReduce(own.sums, 'add') : undefined;
      const up = powerOf(exponent.sub(140));
      const scale = sums === undefined ? up : (inverseRms(sums.x, sums.y, sizes.k.to(f32), sizes.epsilon)(up) as Real);
      yield* when(localIndex.eq(0), undo.store(scale));
      return powerOf(make(u32, 394).sub(exponent));
    }

    const factor = scales === undefined ? undefined : yield* factorOf(scales.at(token));
    yield* forRange({ from: localIndex, to: sizes.stride.div(count), step: invocations }, function* (task) {
      const [step, column] = [task.div(depth / count), task.rem(depth / count).mul(run)];
      const source = arrangement === undefined ? task : sourceColumn(arrangement, step, column).div(width);
      const loads = yield* unroll(count / width, (i) => {
        const inside = plus(source, i).min(packets.sub(1));
        const gained = gain === undefined ? read(inside) : read(inside).mul(gain.at(inside));
        return define(source.lt(packets).select(factor === undefined ? gained : gained.mul(factor), make(gained.type)));
      });
      const [values, first] = [loads.flatMap(componentsOf), token.mul(sizes.stride).add(step.mul(depth)).add(column)];
      yield* unroll([slices, run / stored], (slice, i) => {
        const from = slice * run + i * stored;
        const place = halves.at(plus(first.div(stored), (slice * depth) / slices / stored + i));
        return place.store(packetOf(values.slice(from, from + stored)).to(f16) as never);
      });
    });
  });
});

/** An invocation takes one token's row or pair. Matrix `i` of the part has `split` matrices of sums in `sums{i}`. */
export const finishKernel = memoised((part: PartPlan, split: number, scaled: boolean) => {
  const bindings = {
    sizes: uniform(struct({ m: u32, n: u32 }, { label: 'Sizes' })),
    ...Object.fromEntries(part.matrices.map((_, i) => [`sums${i}`, input(array(f32))])),
    ...(scaled && { scales: input(array(f32)) }),
    ...finishBindings([part]),
  };
  return kernel({ name: 'finish_projection', workgroup: [128], bindings, hints: { early: [] } }, (handles) => {
    const { m, n } = handles.sizes;
    const floats = (name: string): Exp<ArrayType<'f32'>> => (handles as Named)[name] as Exp<ArrayType<'f32'>>;
    const groups = m.div(rowsTogether(part.hook));
    const [token, rows] = [globalId.x.div(groups), rowsOf(part.hook, globalId.x.rem(groups))];
    return when(token.lt(n), function* () {
      const sums = yield* unroll([part.matrices.length, rows.length], function* (matrix, i) {
        const [parts, row] = [floats(`sums${matrix}`), rows[i] as Index];
        const partAt = (z: Index): Real => parts.at(z.mul(n).add(token).mul(m).add(row));
        const sum = yield* fold({ from: 1, to: split }, partAt(make(u32, 0)), (total, z) => total.add(partAt(z)));
        return scaled ? sum.mul(floats('scales').at(token)) : sum;
      });
      yield* finish(part, handles, sums.flat(), { token, rows, m });
    });
  });
});
