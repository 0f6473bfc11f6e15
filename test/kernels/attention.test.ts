import { array, f16, f32, Gpu, run, runPromise, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { attention, cachedAttention } from 'isokernel/kernels';
import 'isokernel/vitest';
import { describe, expect, test } from 'vitest';
import { backends, gpus, onNvidia } from '../support/backends.js';
import { hardwareDawn } from '../webgpu/support.js';

const on = gpus.map(({ executor }) => executor());
const tiled = (invocations, rows, keys, schedule = 'single') => ({ invocations, rows, keys, schedule, split: 1 });
const streaming = (split) => ({ ...tiled(128, 1, 16), split });
const few = { batches: { max: 2 }, kvHeads: { max: 2 }, group: { max: 3 } };

// A software GPU takes seconds to compile each tiled kernel, so it gets one head size, and the evaluator and real cards get them all.
test.each([f16, f32])('attention in %s holds parity', (element) =>
  expect(attention.family).toHoldParity({
    on: onNvidia ? on : [],
    shape: { ...few, element, headSize: { max: 40 } },
    tilings: [tiled(32, 16, 16), tiled(64, 32, 32, 'double'), tiled(32, 32, 16, 'ahead'), streaming(1), streaming(4)],
    cases: onNvidia ? 5 : 3,
    budget: 4e6,
    subgroupSizes: [32],
  }),
);

test('attention holds parity on every device that is present, on its subgroup matrices if it has them', () =>
  expect(attention.family).toHoldParity({
    on: onNvidia ? on : [hardwareDawn()],
    shape: { ...few, element: f16, headSize: 8, causal: true },
    tilings: [tiled(32, 16, 16), streaming(2)],
    cases: 3,
    budget: 5e5,
    subgroupSizes: [8],
  }));

test('cachedAttention holds parity at any subgroup size', () =>
  expect(cachedAttention.family).toHoldParity({
    on,
    shape: { ...few, headSize: onNvidia ? { max: 256 } : [6, 24] },
    tilings: [1, 8].map((split) => ({ split, invocations: 128, heads: 4, atOnce: 2 })),
    cases: onNvidia ? 8 : 3,
    budget: 2e6,
    subgroupSizes: [4, 128],
  }));

const counting = (length, value) => Array.from({ length }, (_, i) => value(i));

const attend = (element, q, k, v, options) =>
  Gpu.withDevice(function* (device) {
    const buffers = {
      y: yield* device.buffer(
        array(element),
        q.map(() => 7),
      ),
    };
    for (const [name, values] of Object.entries({ q, k, v }))
      buffers[name] = yield* device.buffer(array(element), values);
    yield* attention(device, buffers, options);
    return [...(yield* buffers.y.read())];
  });

describe.each(backends)('on $name', ({ name, executor }) => {
  test('scores that rise steeply do not overflow, and a query with no key gives zeros', async () => {
    // Each key outscores all before it by 64, so a query takes the value of the last that it sees.
    const [queries, keys] = [43, 40];
    const [q, k, v] = [
      counting(queries * 8, () => 4),
      counting(keys * 8, (i) => i >> 3),
      counting(keys * 8, (i) => i + 1),
    ];
    for (const tiling of [tiled(32, 16, 16), streaming(2)]) {
      const y = await runPromise(
        name === 'webgpu' ? hardwareDawn() : executor(),
        attend(f16, q, k, v, { queries, keys, heads: 1, headSize: 8, causal: true, scale: 2, tiling }),
      );
      const wanted = [...counting(24, () => 0), ...v];
      expect(y.filter((value, i) => !(Math.abs(value - wanted[i]) <= wanted[i] * 2 ** -10))).toEqual([]);
    }
  });

  test('no queries give nothing, and no keys give zeros', async () => {
    expect(
      await runPromise(executor(), attend(f32, [], [1, 2], [3, 4], { queries: 0, keys: 1, heads: 1, headSize: 2 })),
    ).toEqual([]);
    expect(
      await runPromise(executor(), attend(f32, [1, 2], [], [], { queries: 1, keys: 0, heads: 1, headSize: 2 })),
    ).toEqual([0, 0]);
  });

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

test('a head too large for any tile on the device is streamed', async () => {
  const [q, k, v] = [counting(5 * 256, () => 1), counting(512, () => 1), counting(512, (i) => i)];
  const y = await runPromise(cpu(), attend(f32, q, k, v, { queries: 5, keys: 2, heads: 1, headSize: 256 }));
  expect(y).toEqual(counting(5 * 256, (i) => (i % 256) + 128));
});

test.each([
  [{ heads: 3, kvHeads: 2 }, 'heads must be a multiple of kvHeads; got 3 and 2'],
  [{ headSize: 257 }, 'headSize is at most 256'],
  [{ keys: 2 }, 'k needs 4 elements, and has 2'],
  [{ queries: 1.5 }, 'queries must be a whole number'],
  [{ scale: -1 }, 'scale must lie between'],
  [{ tiling: tiled(128, 16, 16) }, '128 invocations need a multiple of 64 rows'],
])('attention refuses %j', async (options, message) => {
  const outcome = await run(cpu())(
    attend(f32, [1, 2], [1, 2], [1, 2], { queries: 1, heads: 1, headSize: 2, ...options }),
  )();
  expect(outcome.left).toMatchObject({ tag: 'invalid-argument', message: expect.stringContaining(message) });
});
