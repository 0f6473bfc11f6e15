/** Copies that change the type or the stride of floats, which gradient rules put round their products. */
import { type BlockType, decodeWeights, weightWords } from '../../formats/index.js';
import {
  array,
  type Device,
  type DeviceBuffer,
  type Exp,
  f32,
  type Float,
  globalId,
  type Gpu,
  type GpuBlock,
  inout,
  input,
  kernel,
  make,
  memoised,
  output,
  u32,
  uniform,
  when,
} from '../../index.js';
import { type DeviceArray, floatOf, type Floats } from '../common/arguments.js';
import { type Flat, flatWorkgroup } from '../common/limits.js';
import { reduce } from '../reduce.js';

const i = globalId.x;

const copyKernel = memoised((workgroup: Flat, from: Float, to: Float, isDense: boolean) => {
  const bindings = { sizes: uniform('vec3<u32>'), x: input(array(from)), y: output(array(to)) };
  return kernel({ name: 'convert', workgroup, bindings }, ({ sizes, x, y }) => {
    const [count, length, padding] = [sizes.x, sizes.y, sizes.z];
    return when(i.lt(count), y.at(i).store(x.at(isDense ? i : i.add(i.div(length).mul(padding))).to(to)));
  });
});

/** The first `count` floats as another type, without the `padding` that follows each `length` of them. It may be `x` itself. */
export function* converted<E extends Float>(
  device: Device,
  x: DeviceArray<Float>,
  count: number,
  to: E,
  [length, padding] = [0, 0],
): GpuBlock<DeviceArray<E>> {
  if (x.type.element === to && padding === 0) return x as DeviceArray<E>;
  const y = yield* device.scratch(array(to), count);
  yield* device.dispatch(
    copyKernel(flatWorkgroup(device), x.type.element, to, padding === 0),
    { sizes: [count, length, padding], x, y },
    { invocations: count },
  );
  return y;
}

const decodeKernel = memoised((workgroup: Flat, weights: BlockType, to: Float) => {
  const bindings = { w: input(array(u32)), y: output(array(to)) };
  return kernel({ name: 'decode', workgroup, bindings }, ({ w, y }) =>
    when(i.mul(4).lt(y.length), function* () {
      for (const [nth, value] of decodeWeights(w, weights, make(u32, 0), i.mul(4), 4).values.entries())
        yield* y.at(i.mul(4).add(nth)).store(value.to(to));
    }),
  );
});

/** Weights of any block type, as floats. */
export function* decoded<E extends Float>(
  device: Device,
  w: DeviceBuffer,
  weights: BlockType,
  count: number,
  to: E,
): GpuBlock<DeviceArray<E>> {
  const element = floatOf(weights);
  if (element !== undefined) return yield* converted(device, w.as(array(element)), count, to);
  const y = yield* device.scratch(array(to), count);
  yield* device.dispatch(
    decodeKernel(flatWorkgroup(device), weights, to),
    { w: weightWords(w), y },
    { invocations: count / 4 },
  );
  return y;
}

/** A float's biased exponent, or 0 if it is not finite. */
export const exponentOf = (value: Exp<Float>): Exp<'u32'> => value.to(f32).bitcast(u32).shr(23).and(255).rem(255);

/** A buffer with the exponent of the largest finite float among the first `length`. */
function* largestExponent(device: Device, x: DeviceArray<Float>, length: number): GpuBlock<DeviceArray<'u32'>> {
  const y = yield* device.zeros(array(u32), 1);
  yield* reduce(device, { x, y }, { length, operator: 'max', map: exponentOf });
  return y;
}

/** The power of two that brings floats of that exponent to just under 2^14, where f16 has the most room below them; and its inverse. */
export function scalesFor(exponent: Exp<'u32'>): Record<'up' | 'down', Exp<'f32'>> {
  const own = exponent.max(14);
  return { up: make(u32, 267).sub(own).shl(23).bitcast(f32), down: own.sub(13).shl(23).bitcast(f32) };
}

const narrowKernel = memoised((workgroup: Flat, to: Float) => {
  const bindings = { exponent: input(array(u32)), x: input(array(f32)), y: output(array(to)) };
  return kernel({ name: 'scale_gradient', workgroup, bindings }, ({ exponent, x, y }) => {
    const { up } = scalesFor(exponent.at(0));
    return when(i.lt(y.length), y.at(i).store(x.at(i).mul(up).to(to)));
  });
});

const unscaleKernel = memoised((workgroup: Flat) => {
  const bindings = { count: uniform(u32), exponent: input(array(u32)), y: inout(array(f32)) };
  return kernel({ name: 'unscale_gradient', workgroup, bindings }, ({ count, exponent, y }) =>
    when(i.lt(count), y.at(i).mulAssign(scalesFor(exponent.at(0)).down)),
  );
});

/** A gradient as a factor for matrix hardware, and what takes its scale out of the first `count` floats of a result. */
export interface Narrowed {
  readonly values: DeviceArray<Float>;
  /** What `scalesFor` takes, if the values are scaled. */
  readonly exponent?: DeviceArray<'u32'>;
  readonly unscale: (y: Floats, count: number) => GpuBlock<unknown>;
}

/** Loss scaling, by a power of two that is found for each gradient on the device, so that f16 neither overflows nor underflows. */
export function* narrowed(device: Device, x: Floats, count: number, to: Float): GpuBlock<Narrowed> {
  if (to !== 'f16') return { values: yield* converted(device, x, count, to), *unscale() {} };
  const [exponent, values] = [yield* largestExponent(device, x, count), yield* device.scratch(array(to), count)];
  yield* device.dispatch(narrowKernel(flatWorkgroup(device), to), { exponent, x, y: values }, { invocations: count });
  const unscale = (y: Floats, own: number): Gpu<void> =>
    device.dispatch(unscaleKernel(flatWorkgroup(device)), { count: own, exponent, y }, { invocations: own });
  return { values, exponent, unscale };
}
