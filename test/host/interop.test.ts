import { type Context, Gpu, openContext } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { dawn } from 'isokernel/dawn';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { axpy, failureOf, words } from './support.js';

const [MAP_READ, COPY_SRC, COPY_DST, VERTEX, STORAGE] = [1, 4, 8, 32, 128];

// The application's device is had from one context, and lent to another.
let owner: Context;
let native: GPUDevice;
beforeEach(async () => {
  owner = await openContext(dawn());
  native = await owner.runPromise(owner.device.expose<GPUDevice>());
});
afterEach(() => owner.close());

function upload(values: number[], usage = STORAGE | COPY_SRC | COPY_DST) {
  const buffer = native.createBuffer({ size: 4 * values.length, usage, mappedAtCreation: true });
  new Uint32Array(buffer.getMappedRange()).set(values);
  buffer.unmap();
  return buffer;
}

async function download(buffer: GPUBuffer) {
  const staging = native.createBuffer({ size: buffer.size, usage: MAP_READ | COPY_DST });
  const encoder = native.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
  native.queue.submit([encoder.finish()]);
  await staging.mapAsync(MAP_READ);
  return [...new Uint32Array(staging.getMappedRange())];
}

test("a caller's device and buffer are used in place, ours is handed back, and theirs outlive the context", async () => {
  const theirs = upload([10, 20]);
  {
    await using context = await openContext(dawn({ device: native }));
    const ours = await context.keep(function* (device) {
      const [y, x] = [yield* device.adopt(words, theirs), yield* device.buffer(words, [1, 2], { usage: ['vertex'] })];
      yield* device.dispatch(axpy, { a: 3, x, y }, { workgroups: 1 });
      yield* device.dispatch(axpy, { a: 1, x: y, y: x }, { workgroups: 1 });
      expect(yield* y.expose()).toBe(theirs);
      expect(yield* device.expose()).toBe(native);
      return yield* x.expose<GPUBuffer>();
    });
    expect(ours.usage & VERTEX).toBe(VERTEX);
    expect(await download(ours)).toEqual([14, 28]);
  }
  expect(await download(theirs)).toEqual([13, 26]);
});

test('a buffer that cannot serve gives an error and no stale data, and the context goes on', async () => {
  await using other = await openContext(dawn());
  const destroyed = upload([1]);
  destroyed.destroy();
  const tagOf = async (context: Context, buffer: unknown) => {
    const outcome = await context.run((device) =>
      Gpu.flatMap((adopted: { read(): Gpu<unknown> }) => adopted.read())(device.adopt(words, buffer)),
    )();
    return outcome._tag === 'Left' ? outcome.left.tag : outcome.right;
  };
  expect(await tagOf(other, upload([1]))).toBe('wrong-device');
  expect(await tagOf(owner, destroyed)).toBe('released');
  expect(await tagOf(owner, upload([1], VERTEX))).toBe('invalid-argument');
  expect(await tagOf(owner, new Uint32Array(1))).toBe('invalid-argument');
  expect(await tagOf(owner, upload([1], STORAGE))).toBe('driver');
  expect(await tagOf(owner, upload([5]))).toEqual(Uint32Array.of(5));
});

test('one GPUBuffer adopted twice cannot be both an input and an output', async () => {
  const theirs = upload([1]);
  const outcome = await owner.run(function* (device) {
    const [x, y] = [yield* device.adopt(words, theirs), yield* device.adopt(words, theirs)];
    yield* device.dispatch(axpy, { a: 1, x, y }, { workgroups: 1 });
    return yield* y.read();
  })();
  expect(outcome._tag).toBe('Left');
  expect(await download(theirs)).toEqual([1]);
});

test('after the device is lost, reads and allocations fail with device-lost, and closing succeeds', async () => {
  const buffer = await owner.keep((device) => device.buffer(words, [1]));
  native.destroy();
  for (const program of [buffer.read(), owner.device.zeros(words, 1), buffer.read()] as Gpu<unknown>[])
    expect(await owner.run(program)()).toMatchObject({ left: { tag: 'device-lost' } });
  await owner.close();
});

test('the evaluator has nothing to adopt or hand out', async () => {
  expect(
    (
      await failureOf(
        cpu(),
        Gpu.withDevice((device) => device.expose()),
      )
    ).tag,
  ).toBe('unsupported');
  expect(
    (
      await failureOf(
        cpu(),
        Gpu.withDevice((device) => Gpu.map(() => 0)(device.adopt(words, upload([1])))),
      )
    ).tag,
  ).toBe('unsupported');
});
