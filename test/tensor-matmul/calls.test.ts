import { array, bf16, f16, f32, Gpu, run, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { tensorMatmul } from 'isokernel/kernels';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { small } from './tilings.js';

const product = ({ w, x, bias, length, half = f16 }, options) =>
  Gpu.withDevice(function* (device) {
    const buffers = {
      w: yield* device.buffer(array(half), w),
      x: yield* device.buffer(array(half), x),
      y: yield* device.buffer(array(f32), Array(length).fill(7)),
      bias: bias && (yield* device.buffer(array(f32), bias)),
    };
    yield* tensorMatmul(device, buffers, options);
    return [...(yield* buffers.y.read())];
  });

describe.each(backends)('on $name', ({ executor }) => {
  test.each([{ split: 1 }, { split: 2 }, { rows: 32 }])(
    'an epilogue sees each sum after its bias, and where it is, with %j',
    async (own) => {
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
        product(data, { m: 2, k: 20, n: 2, batches: 2, epilogue, tiling: { ...small, ...own } }),
      );
      expect(y).toEqual([20.5, 1040.25, 2020.5, 3040.25, 4060.5, 5080.25, 6060.5, 7080.25]);
    },
  );

  test('bf16 keeps what f16 cannot hold, in rows that need padding', async () => {
    const data = { w: [2 ** 40, 2 ** 41, 0], x: [2 ** -30, 2 ** -30, 5], length: 1, half: bf16 };
    expect(await runPromise(executor(), product(data, { m: 1, k: 3, n: 1, tiling: small }))).toEqual([3072]);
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
