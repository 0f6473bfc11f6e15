/** Small kernels in WGSL from `x` to `y`, and both of their modes beside differences of the same function in doubles. */
import { array, type Device, f32, type Source } from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { jvp, vjp } from 'isokernel/grad';
import { expect } from 'vitest';

export const floats = array(f32);
export const range = (count: number) => Array.from({ length: count }, (_, i) => i);
export const total = (values: readonly number[]) => values.reduce((a, b) => a + b, 0);

/** `n` is the length of `x`, which no compiler knows, and `i` is the invocation. The body starts on line 5. */
export const shader = (body: string, { size = 1, before = '' } = {}) =>
  readWgsl(
    `${body.includes('subgroup') ? 'enable subgroups;' : ''} ${before.replaceAll('\n', ' ')}
    @group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(${size}) fn main(@builtin(global_invocation_id) id: vec3u) { let i = id.x; let n = arrayLength(&x);
    ${body}
    }`,
    { file: 'test.wgsl' },
  );

/** Unequal, so that a gradient which is sent to the wrong place shows. */
export const weightsFor = (count: number) => range(count).map((i) => 1 + ((5 * i) % 7) / 4);

/** The gradient of the weighted sum of `y`, and the tangent of `y` along the same weights. */
export function* bothModes(device: Device, source: Source, values: readonly number[], outputs: number, options = {}) {
  const { workgroups = 1, tape } = options as { workgroups?: number; tape?: number };
  const [x, y] = [yield* device.buffer(floats, values), yield* device.zeros(floats, outputs)];
  const [dx, dy] = [yield* device.zeros(floats, values.length), yield* device.buffer(floats, weightsFor(outputs))];
  yield* vjp(device, source, { x, y }, { x: dx, y: dy }, { workgroups }, { tape });
  const [tx, ty] = [yield* device.buffer(floats, weightsFor(values.length)), yield* device.zeros(floats, outputs)];
  yield* jvp(device, source, { x, y }, { x: tx, y: ty }, { workgroups });
  return { y: [...(yield* y.read())], gradient: [...(yield* dx.read())], tangent: [...(yield* ty.read())] };
}

/** The same three by central differences. */
export function differences(f: (x: number[]) => number[], x: number[]) {
  const step = 2 ** -20;
  const along = (direction: number[]) => {
    const [ahead, behind] = [step, -step].map((by) => f(x.map((value, i) => value + by * direction[i])));
    return ahead.map((value, i) => (value - behind[i]) / (2 * step));
  };
  const weights = weightsFor(f(x).length);
  const gradient = x.map((_, i) => total(along(x.map((_, j) => Number(i === j))).map((d, j) => d * weights[j])));
  return { y: f(x), gradient, tangent: along(weightsFor(x.length)) };
}

/** Each number to 1 part in `parts` of the largest. The faults that these tests look for are off by tens of percent. */
export function expectClose(got: ArrayLike<number>, wanted: ArrayLike<number>, parts = 2 ** 14) {
  const room = Math.max(...Array.from(wanted, Math.abs)) / parts;
  const snapped = Array.from(got, (value, i) => (Math.abs(value - wanted[i]) <= room ? wanted[i] : value));
  expect(snapped).toEqual(Array.from(wanted));
}
