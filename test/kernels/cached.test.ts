import { array, bf16, f32, Gpu, runPromise, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { cachedAttention } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { gpus, onNvidia } from '../support/backends.js';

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
