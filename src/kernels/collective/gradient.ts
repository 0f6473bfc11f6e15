/** Gradient rules for reductions and scans. A fused map is split off, so that its gradient is derived alone. */
import {
  array,
  atomic,
  type Device,
  type Exp,
  f32,
  type Float,
  globalId,
  type Gpu,
  type GpuBlock,
  inout,
  input,
  isFloat,
  kernel,
  memoised,
  output,
  struct,
  u32,
  uniform,
  when,
  withRule,
} from '../../index.js';
import type { DeviceArray, Floats, Operands } from '../common/arguments.js';
import { type Flat, flatWorkgroup } from '../common/limits.js';
import { type Fold, foldOf, overResults } from './operator.js';

/** The array is `outer` by `length` by `inner`, and the middle axis is folded. */
export interface Axes {
  readonly outer: number;
  readonly length: number;
  readonly inner: number;
}

const sizes = uniform(struct({ count: u32, length: u32, inner: u32 }, { label: 'Sizes' }));
const i = globalId.x;
type Sizes = Readonly<Record<'length' | 'inner', Exp<'u32'>>>;

/** This invocation's element: its place along the axis, and the result that it goes into. */
const placeOf = ({ length, inner }: Sizes): Exp<'u32'> => i.div(inner).rem(length);
const resultOf = ({ length, inner }: Sizes): Exp<'u32'> => i.div(inner.mul(length)).mul(inner).add(i.rem(inner));

const mapKernel = memoised((workgroup: Flat, fold: Fold) => {
  const bindings = { sizes, x: input(array(fold.element)), y: output(array(fold.type)) };
  return kernel({ name: 'fold_map', workgroup, bindings }, ({ sizes, x, y }) =>
    when(i.lt(sizes.count), y.at(i).store(fold.lift(x.at(i), placeOf(sizes)))),
  );
});

const spreadKernel = memoised((workgroup: Flat) => {
  const bindings = { sizes, dy: input(array(f32)), dx: output(array(f32)) };
  return kernel({ name: 'sum_reverse', workgroup, bindings }, ({ sizes, dy, dx }) =>
    when(i.lt(sizes.count), dx.at(i).store(dy.at(resultOf(sizes)))),
  );
});

/** The first element that equals its result wins it. Places count from the end, so that a zero means none. */
const claimKernel = memoised((workgroup: Flat, element: Float) => {
  const bindings = { sizes, x: input(array(element)), y: input(array(element)), winners: inout(array(atomic(u32))) };
  return kernel({ name: 'extreme_claim', workgroup, bindings }, ({ sizes, x, y, winners }) =>
    when(i.lt(sizes.count), () =>
      when(x.at(i).eq(y.at(resultOf(sizes))), winners.at(resultOf(sizes)).atomicMax(sizes.length.sub(placeOf(sizes)))),
    ),
  );
});

const awardKernel = memoised((workgroup: Flat) => {
  const bindings = { sizes, winners: input(array(u32)), dy: input(array(f32)), dx: output(array(f32)) };
  return kernel({ name: 'extreme_reverse', workgroup, bindings }, ({ sizes, winners, dy, dx }) => {
    const wins = winners.at(resultOf(sizes)).eq(sizes.length.sub(placeOf(sizes)));
    return when(i.lt(sizes.count), dx.at(i).store(wins.select(dy.at(resultOf(sizes)), 0)));
  });
});

const flipKernel = memoised((workgroup: Flat) => {
  const bindings = { count: uniform(u32), x: input(array(f32)), y: output(array(f32)) };
  return kernel({ name: 'flip', workgroup, bindings }, ({ count, x, y }) =>
    when(i.lt(count), y.at(i).store(x.at(count.sub(1).sub(i)))),
  );
});

const sizesOf = ({ outer, length, inner }: Axes) => ({ count: outer * length * inner, length, inner });

/** Whether a fold takes plain floats as they are, or only widens them to sum them. */
const isDirect = ({ element, type, operator, isMapped }: Fold): boolean =>
  !isMapped && isFloat(element) && (element === type || (operator === 'add' && isFloat(type)));

function* mapped(device: Device, x: DeviceArray, fold: Fold, axes: Axes): GpuBlock<DeviceArray> {
  const own = sizesOf(axes);
  const y = yield* device.scratch(array(fold.type), own.count);
  yield* device.dispatch(mapKernel(flatWorkgroup(device), fold), { sizes: own, x, y }, { invocations: own.count });
  return y;
}

const isSplit = (fold: Fold): boolean => !isDirect(fold) && isFloat(fold.type) && isDirect(overResults(fold));

/** `run` reduces into `y`. A product and an operator of the user's own are derived from its kernels. */
export function withReduceRule(
  device: Device,
  { x, y }: Operands,
  fold: Fold,
  axes: Axes,
  run: (x: DeviceArray, fold: Fold) => GpuBlock<unknown>,
): Gpu<void> {
  const [own, results, { operator }] = [sizesOf(axes), axes.outer * axes.inner, fold];
  const grid = { invocations: own.count };
  function* reverse(dx: Floats, dy: Floats): GpuBlock<void> {
    if (operator === 'add')
      return yield* device.dispatch(spreadKernel(flatWorkgroup(device)), { sizes: own, dy, dx }, grid);
    const winners = yield* device.zeros(array(u32), results);
    const claims = { sizes: own, x, y, winners: winners.as(array(atomic(u32))) };
    yield* device.dispatch<unknown>(claimKernel(flatWorkgroup(device), fold.type as Float), claims, grid);
    yield* device.dispatch(awardKernel(flatWorkgroup(device)), { sizes: own, winners, dy, dx }, grid);
  }
  return withRule(
    () => run(x, fold),
    () => ({
      name: 'reduce',
      inputs: { x },
      outputs: { y: y.slice(0, results) },
      needs: operator === 'add' ? [] : [x, y],
      reverse:
        isDirect(fold) && ['add', 'min', 'max'].includes(operator ?? '')
          ? (d) => reverse(d.x as Floats, d.y as Floats)
          : undefined,
      derivable: isSplit(fold)
        ? function* () {
            yield* withReduceRule(device, { x: yield* mapped(device, x, fold, axes), y }, overResults(fold), axes, run);
          }
        : undefined,
    }),
  );
}

/** A scan of `x` into `y`. With `isPlain`, no workgroup may wait for another, since what they post has no derivative. */
type Scan = (buffers: Operands, fold: Fold, isPlain: boolean) => GpuBlock<unknown>;

/** The gradient of a running sum is the running sum from the other end. */
export function withScanRule(device: Device, { x, y }: Operands, fold: Fold, length: number, run: Scan): Gpu<void> {
  const flip = (from: Floats, to: Floats): Gpu<void> =>
    device.dispatch(flipKernel(flatWorkgroup(device)), { count: length, x: from, y: to }, { invocations: length });
  function* reverse(dx: Floats, dy: Floats): GpuBlock<void> {
    yield* flip(dy, dx);
    const sums = yield* device.scratch(array(f32), length);
    yield* run({ x: dx, y: sums }, foldOf(f32, f32), false);
    yield* flip(sums, dx);
  }
  return withRule(
    () => run({ x, y }, fold, false),
    () => ({
      name: 'scan',
      inputs: { x },
      outputs: { y: y.slice(0, length) },
      needs: [],
      reverse: isDirect(fold) && fold.operator === 'add' ? (d) => reverse(d.x as Floats, d.y as Floats) : undefined,
      *derivable() {
        if (!isSplit(fold)) return yield* run({ x, y }, fold, true);
        const values = yield* mapped(device, x, fold, { outer: 1, length, inner: 1 });
        return yield* withScanRule(device, { x: values, y }, overResults(fold), length, run);
      },
    }),
  );
}
