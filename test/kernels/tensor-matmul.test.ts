import { array, f16, f32, Gpu, run, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { tensorMatmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { describe, expect, test } from 'vitest';
import { standIn } from '../cuda/stand-in.js';
import { backends, gpus, onNvidia } from '../support/backends.js';

const on = gpus.map(({ executor }) => executor());
const small = {
  invocations: 32,
  rows: 16,
  columns: 16,
  depth: 16,
  stages: 1,
  overlap: false,
  prefetch: false,
  persistent: false,
  split: 1,
};
const pipelined = { ...small, stages: 3, overlap: true, persistent: true, split: 2 };

test('tensorMatmul holds parity over random shapes and tilings', () =>
  expect(tensorMatmul.family).toHoldParity({
    on: onNvidia ? on : [],
    tilings: onNvidia ? 10 : 4,
    cases: 3,
    budget: 2e5,
  }));

test.each(['F16', 'Q4_0'] as const)('tensorMatmul holds parity on %s weights', (weights) =>
  expect(tensorMatmul.family).toHoldParity({
    on,
    shape: { weights },
    tilings: [small, pipelined, { ...small, prefetch: true }],
    cases: 2,
    budget: 5e4,
  }),
);

test("tensorMatmul holds parity with Hopper's products", () =>
  expect(tensorMatmul.family).toHoldParity({
    on: onNvidia ? on : [standIn().executor()],
    shape: { weights: 'F16' },
    tilings: [{ ...pipelined, invocations: 128, rows: 64, depth: 32 }],
    cases: 2,
    budget: 5e4,
  }));

const product = ({ w, x, bias, length }, options) =>
  Gpu.withDevice(function* (device) {
    const buffers = {
      w: yield* device.buffer(array(f16), w),
      x: yield* device.buffer(array(f16), x),
      y: yield* device.buffer(array(f32), Array(length).fill(7)),
      bias: bias && (yield* device.buffer(array(f32), bias)),
    };
    yield* tensorMatmul(device, buffers, options);
    return [...(yield* buffers.y.read())];
  });

describe.each(backends)('on $name', ({ executor }) => {
  test.each([1, 2])('an epilogue sees each sum after its bias, and where it is, with k in %i parts', async (split) => {
    const epilogue = (sum, { batch, row, column }) =>
      sum.add(batch.mul(4).add(row.mul(2)).add(column).to(f32).mul(1000));
    const data = {
      w: [1, 2, 3, 4].flatMap((value) => Array(20).fill(value)),
      x: Array(80).fill(1),
      bias: [0.5, 0.25],
      length: 8,
    };
    const y = await runPromise(
      executor(),
      product(data, { m: 2, k: 20, n: 2, batches: 2, epilogue, tiling: { ...small, split } }),
    );
    expect(y).toEqual([20.5, 1040.25, 2020.5, 3040.25, 4060.5, 5080.25, 6060.5, 7080.25]);
  });

  test('empty sizes give an empty product, or the bias', async () => {
    expect(await runPromise(executor(), product({ w: [], x: [1, 2], length: 0 }, { m: 0, k: 2, n: 1 }))).toEqual([]);
    expect(
      await runPromise(executor(), product({ w: [], x: [], bias: [1, 2], length: 2 }, { m: 2, k: 0, n: 1 })),
    ).toEqual([1, 2]);
  });
});

test.each([
  [{ tiling: { ...small, invocations: 64 } }, /rows must be a multiple of half the invocations/],
  [{ tiling: { ...small, overlap: true } }, /overlap needs at least 3 stages/],
  [{ weights: 'Q4_0' }, /a row of Q4_0 must be a multiple of 32/],
  [{ batches: 2 }, /w needs 8 bytes of F16 at this shape, and has 4/],
  [{ m: -1 }, /m must be a whole number/],
])('tensorMatmul refuses %j', async (options, message) => {
  const outcome = await run(cpu())(product({ w: [1, 2], x: [3, 4], length: 1 }, { m: 1, k: 2, n: 1, ...options }))();
  expect(outcome).toMatchObject({ left: { tag: 'invalid-argument', message: expect.stringMatching(message) } });
});
