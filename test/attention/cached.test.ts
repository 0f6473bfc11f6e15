import { array, bf16, f16, f32, Gpu, runPromise, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { cachedAttention } from 'isokernel/kernels';
import 'isokernel/vitest';
import { describe, expect, test } from 'vitest';
import { backends, gpus, onNvidia } from '../support/backends.js';
import { counting, few } from './problem.js';

const on = gpus.map(({ executor }) => executor());

test('cachedAttention holds parity at any subgroup size', () =>
  expect(cachedAttention.family).toHoldParity({
    on,
    shape: { ...few, headSize: onNvidia ? { max: 256 } : [6, 24] },
    tilings: [
      { split: 1, invocations: 128, heads: 2, atOnce: 1 },
      { split: 8, invocations: 16, heads: 4, atOnce: 2 },
    ],
    cases: onNvidia ? 8 : 3,
    budget: 2e6,
    subgroupSizes: [4, 128],
  }));

describe.each(backends)('on $name', ({ executor }) => {
  test('one recording follows the position, and never reads the cache past it', async () => {
    const program = Gpu.withDevice(function* (device) {
      const cache = (values) => device.buffer(array(f16), [...values, ...counting(128 - values.length, () => NaN)]);
      const buffers = {
        q: yield* device.buffer(array(f32), [1, 1, 2, 2]),
        k: yield* cache(counting(8, () => 1)),
        v: yield* cache([2, 20, 4, 40, 6, 60, 12, 120]),
        positions: yield* device.zeros(array(u32), 1),
        y: yield* device.zeros(array(f32), 4),
      };
      const recording = yield* device.record(
        cachedAttention(device, buffers, { heads: 2, kvHeads: 1, headSize: 2, capacity: 64 }),
      );
      const means = [];
      for (const position of [0, 1, 3]) {
        yield* buffers.positions.write([position]);
        yield* recording.replay();
        means.push([...(yield* buffers.y.read())]);
      }
      return means;
    });
    expect(await runPromise(executor(), program)).toEqual([2, 3, 6].map((mean) => [mean, 10 * mean, mean, 10 * mean]));
  });
});

test.each([
  [
    { element: bf16, headSize: 16 },
    { split: 32, invocations: 32, heads: 2, atOnce: 2 },
  ],
  [
    { element: bf16, headSize: 5 },
    { split: 1, invocations: 32, heads: 8, atOnce: 1 },
  ],
])('cachedAttention holds parity for several queries with %j', (shape, tiling) =>
  expect(cachedAttention.family).toHoldParity({
    on: onNvidia ? gpus.map(({ executor }) => executor()) : [],
    shape: {
      batches: { max: 2 },
      queries: { min: 2, max: 3 },
      kvHeads: { max: 2 },
      group: { max: 3 },
      keys: { max: 70 },
      ...shape,
    },
    tilings: [tiling],
    cases: 2,
    budget: 2e5,
    subgroupSizes: [8],
  }),
);

test('each token of a prompt sees the cache up to its own position, and never reads past it', async () => {
  const program = Gpu.withDevice(function* (device) {
    const floats = (values) => device.buffer(array(f32), values);
    const buffers = {
      ...{ q: yield* floats([0, 0, 0]), k: yield* floats([1, 1, 1, NaN]), v: yield* floats([2, 4, 9, NaN]) },
      ...{ y: yield* floats([7, 7, 7]), positions: yield* device.buffer(array(u32), [0, 1, 2]) },
    };
    yield* cachedAttention(device, buffers, { queries: 3, heads: 1, headSize: 1, capacity: 4 });
    return [...(yield* buffers.y.read())];
  });
  expect(await runPromise(cpu(), program)).toEqual([2, 3, 5]);
});
