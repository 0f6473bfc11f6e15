import { readFileSync } from 'node:fs';
import { array, bf16, f32, Gpu, globalId, input, kernel, output, run, runPromise, u32, unroll, make } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { matmul } from 'isokernel/kernels';
import 'isokernel/vitest';
import { describe, expect, test } from 'vitest';
import { blockTypes } from '../../src/formats/blocks.js';
import { decodeWeights } from '../../src/formats/weights.js';
import { backends, gpus, onNvidia } from '../support/backends.js';
import { hasData, quantPath } from '../support/data.js';

const on = gpus.map(({ executor }) => executor());
const small = { groupM: 4, groupN: 2, tileM: 4, tileN: 2, depth: 8, stages: 2, unroll: true, prefetch: true, split: 1 };

// A software GPU takes many seconds to compile a large unrolled tiling, so the whole space is drawn from for the evaluator and real cards.
// On a card, compiling its hundred kernels would outlast one test's timeout.
test.each(onNvidia ? [1, 2, 3, 4] : [1])('matmul holds parity over random shapes and tilings, part %i', (index) =>
  expect(matmul.family).toHoldParity(
    onNvidia
      ? { on, tilings: 20, cases: 4, budget: 5e5, shard: { index, count: 4 } }
      : { on: [], tilings: 4, cases: 4, budget: 2e5 },
  ),
);

test.each(['F32', 'F16', 'Q4_0', 'Q8_0'] as const)('matmul holds parity on %s weights', (weights) =>
  expect(matmul.family).toHoldParity({
    on,
    shape: { weights },
    tilings: [small, { ...small, tileM: 1, stages: 1, unroll: false, prefetch: false, split: 2 }],
    cases: onNvidia ? 3 : 2,
    budget: 1e5,
  }),
);

test("the tiling that cards get is right on the evaluator's model of one", () =>
  expect(matmul.family).toHoldParity({
    on: onNvidia ? on : [],
    shape: { weights: 'F32' },
    tilings: [
      { groupM: 16, groupN: 16, tileM: 8, tileN: 8, depth: 16, stages: 2, unroll: true, prefetch: true, split: 1 },
    ],
    cases: 3,
  }));

test('the largest sums, which are added in a winding order, hold parity', () =>
  expect(matmul.family).toHoldParity({
    on: onNvidia ? on : [],
    shape: { weights: 'F32' },
    tilings: [{ ...small, tileM: 16, tileN: 8, depth: 4 }],
    cases: 3,
    budget: 3e5,
  }));

const product = (w: number[], x: ArrayLike<number>, y: ArrayLike<number>, options: Parameters<typeof matmul>[2]) =>
  Gpu.withDevice(function* (device) {
    const buffers = {
      w: yield* device.buffer(array(f32), w),
      x: yield* device.buffer(array(f32), x),
      y: yield* device.buffer(array(f32), y),
    };
    yield* matmul(device, buffers, options);
    return yield* buffers.y.read();
  });

describe.each(backends)('on $name', ({ name, executor }) => {
  test('strides leave the padding alone', async () => {
    const y = await runPromise(
      executor(),
      product([1, 2, 3, 4], [1, 10, NaN, 100, 1000], [7, 7, 7, 7, 7], { m: 2, k: 2, n: 2, xStride: 3, yStride: 3 }),
    );
    expect([...y]).toEqual([21, 43, 7, 2100, 4300]);
  });

  test.each([1, 2])('batches of transposed halves, with a bias and an epilogue, in %i parts', async (split) => {
    const [m, k, n, batches] = [4, 12, 6, 2];
    const counting = (length) => Array.from({ length }, (_, i) => ((i * i) % 7) - 3);
    const [w, x, bias] = [counting(batches * k * m), counting(batches * k * n), [1, 2, 3, 4]];
    const program = Gpu.withDevice(function* (device) {
      const buffers = {
        w: yield* device.buffer(array(bf16), w),
        x: yield* device.buffer(array(bf16), x),
        bias: yield* device.buffer(array(f32), bias),
        y: yield* device.zeros(array(bf16), batches * n * m),
      };
      const epilogue = (sum, { batch, row }) => sum.sub(batch.mul(n).add(row).to(f32));
      const options = { m, k, n, batches, wTransposed: true, xTransposed: true, epilogue };
      yield* matmul(device, buffers, { ...options, tiling: { ...small, unroll: false, split } });
      return [...(yield* buffers.y.read())];
    });
    const wanted = counting(batches * n * m).map((_, index) => {
      const [line, column] = [Math.floor(index / m), index % m];
      const terms = counting(k).map((_, i) => Math.floor(line / n) * k + i);
      return terms.reduce((sum, i) => sum + w[i * m + column] * x[i * n + (line % n)], bias[column] - line);
    });
    expect(await runPromise(executor(), program)).toEqual(wanted);
  });

  test('empty sizes give an empty product, or zeros', async () => {
    expect([...(await runPromise(executor(), product([], [1, 2], [], { m: 0, k: 2, n: 1 })))]).toEqual([]);
    expect([...(await runPromise(executor(), product([], [], [7, 7], { m: 2, k: 0, n: 1 })))]).toEqual([0, 0]);
  });

  test('a grid of more than 65535 workgroups along an axis', async () => {
    const n = 66_000;
    const x = Float32Array.from({ length: n }, (_, i) => i);
    const tiling = {
      groupM: 1,
      groupN: 1,
      tileM: 1,
      tileN: 1,
      depth: 1,
      stages: 1,
      unroll: true,
      prefetch: true,
      split: 1,
    };
    const y = await runPromise(executor(), product([3], x, new Float32Array(n), { m: 1, k: 1, n, tiling }));
    expect(y.findIndex((value, i) => value !== 3 * i)).toBe(-1);
  });

  test.skipIf(!hasData).each(blockTypes.filter((type) => type !== 'F32'))(
    "a kernel decodes %s to llama.cpp's values",
    async (type) => {
      const expected = new Float32Array(Uint8Array.from(readFileSync(quantPath(`${type}.f32`))).buffer);
      for (const length of name === 'cpu' ? [1, 2, 4, 8, 16, 32] : [8]) {
        const decoder = kernel(
          { workgroup: [32], bindings: { words: input(array(u32)), values: output(array(f32)) } },
          ({ words, values }) => {
            const first = globalId.x.mul(length);
            const weights = decodeWeights(words, type, make(u32, 0), first, length);
            const takesSubnormals = name !== 'webgpu' && length >= 8 && /^Q/.test(type);
            const other = takesSubnormals ? weights.subBlocks.flatMap(({ bySubnormals }) => bySubnormals) : [];
            // A weight that comes out otherwise by way of subnormals is spoilt.
            const decoded = weights.values.map((value, i) => other[i]?.eq(value).select(value, 1e30) ?? value);
            return unroll(length, (i) => values.at(first.add(i)).store(decoded[i]!));
          },
        );
        const got = await runPromise(
          executor(),
          Gpu.withDevice(function* (device) {
            const words = yield* device.fromBytes(array(u32), readFileSync(quantPath(`${type}.bin`)));
            const values = yield* device.zeros(array(f32), expected.length);
            yield* device.dispatch(decoder, { words, values }, { invocations: expected.length / length });
            return yield* values.read();
          }),
        );
        expect(
          got.findIndex((value, i) => value !== expected[i]),
          `runs of ${length}`,
        ).toBe(-1);
      }
    },
  );
});

test.each([
  [{ tiling: { ...small, depth: 12 } }, /depth must be a power of two/],
  [{ tiling: { ...small, groupM: 64, groupN: 64 } }, /4096 invocations.*limit is 1024/],
  [{ tiling: { ...small, groupM: 32, groupN: 16, tileM: 8, tileN: 8, depth: 32 } }, /bytes of workgroup memory/],
  [{ weights: 'Q4_0' as const }, /a row of Q4_0 must be a multiple of 32/],
  [{ xStride: 1 }, /stride cannot be shorter/],
  [{ xTransposed: true, n: 2, xStride: 1 }, /xStride is 1 for n 2/],
  [{ n: 2 }, /x needs 4 elements, and has 2/],
  [{ m: 1.5 }, /m must be a whole number/],
])('matmul refuses %j', async (options, message) => {
  const outcome = await run(cpu())(product([1, 2], [3, 4], [0], { m: 1, k: 2, n: 1, ...options }))();
  expect(outcome).toMatchObject({ left: { tag: 'invalid-argument', message: expect.stringMatching(message) } });
});
