import {
  array,
  type ArrayType,
  compute,
  type Context,
  type Device,
  type DeviceBuffer,
  elements,
  f32,
  Gpu,
  inout,
  input,
  kernel,
  output,
  runPromise,
  type Executor,
  Shader,
  u32,
  uniform,
} from 'isokernel';
import { expectTypeOf } from 'vitest';

declare const executor: Executor;
declare function runs(program: Gpu<unknown>): void;
declare const context: Context;
declare const device: Device;
declare const floats: DeviceBuffer<ArrayType<'f32'>>;
declare const words: DeviceBuffer<ArrayType<'u32'>>;
const fresh = device.zeros(array(f32), 1);
const holding = <A>(wrap: (buffer: typeof floats) => A) => Gpu.map(wrap)(fresh);

// What was read may leave a region.
expectTypeOf(
  runPromise(
    executor,
    Gpu.withDevice(() => floats.read()),
  ),
).toEqualTypeOf<Promise<Float32Array>>();
expectTypeOf(context.runPromise(() => holding(({ size }) => ({ size, name: 'a' })))).toEqualTypeOf<
  Promise<{ size: number; name: string }>
>();
expectTypeOf(context.keep(fresh)).toEqualTypeOf<Promise<typeof floats>>();
runs(Gpu.region(Gpu.attempt(floats.read())));

// @ts-expect-error A device cannot leave its region.
runs(Gpu.withDevice((opened) => Gpu.of(opened)));
// @ts-expect-error Nor can a buffer,
runs(Gpu.withDevice(() => fresh));
// @ts-expect-error from any kind of region,
runs(Gpu.withBuffer(device, f32, 1, (buffer) => Gpu.of(buffer)));
// @ts-expect-error inside records and arrays,
runs(Gpu.region(holding((buffer) => ({ all: [{ buffer }] }))));
// @ts-expect-error inside a map,
runs(Gpu.region(holding((buffer) => new Map([['key', buffer]]))));
// @ts-expect-error or inside an Either.
runs(Gpu.region(Gpu.attempt(fresh)));
// @ts-expect-error Nor can a texture,
runs(Gpu.region(device.texture({ width: 1, height: 1, format: 'r32uint' })));
// @ts-expect-error or a recording.
runs(Gpu.region(device.record(floats.clear())));
// @ts-expect-error A run on a context is a region too.
void context.run(fresh)();

const saxpy = kernel(
  { workgroup: [1], bindings: { a: uniform(f32), x: input(array(f32)), y: inout(array(f32)) } },
  () => Shader.of(0),
);
const grid = { workgroups: 1 };
device.dispatch(saxpy, { a: 1, x: floats, y: floats }, grid);
device.dispatch(saxpy, [1, floats, floats], { indirect: words });
floats.copyTo(words);
// @ts-expect-error A binding is missing.
device.dispatch(saxpy, { a: 1, x: floats }, grid);
// @ts-expect-error A binding is extra.
device.dispatch(saxpy, { a: 1, x: floats, y: floats, z: floats }, grid);
// @ts-expect-error A buffer has the wrong type.
device.dispatch(saxpy, { a: 1, x: words, y: floats }, grid);
// @ts-expect-error No binding takes that type, at any position.
device.dispatch(saxpy, [1, words, floats], grid);
// @ts-expect-error A uniform has the wrong type.
device.dispatch(saxpy, { a: [1], x: floats, y: floats }, grid);
// @ts-expect-error A storage binding takes no host value.
device.dispatch(saxpy, { a: 1, x: [1], y: floats }, grid);
// @ts-expect-error The value is not of the buffer's type.
floats.write(['one']);

const counting = kernel(
  { workgroup: [1], bindings: { x: input(array(f32)), n: output(u32), out: output(array(u32)) } },
  () => Shader.of(0),
);
expectTypeOf(compute(counting, { x: [1], n: 0, out: 4 })).toEqualTypeOf<Gpu<{ n: number; out: Uint32Array }>>();
// @ts-expect-error A binding is missing.
compute(counting, { x: [1], n: 0 });
// @ts-expect-error An input has no length without values.
compute(counting, { x: 4, n: 0, out: 4 });

const mapped = elements(new Float32Array()).zip(words, (x, n) => x.to(u32).add(n));
expectTypeOf(mapped.zip(mapped, (a, b) => a.add(b)).read()).toEqualTypeOf<Gpu<Uint32Array>>();
// @ts-expect-error f32 and u32 do not add.
elements(floats).zip(new Uint32Array(), (x, n) => x.add(n));
