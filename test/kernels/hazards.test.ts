import { array, checkKernel, elements, f16, f32, fn, Gpu, pickTiling, runPromise, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { grad } from 'isokernel/grad';
import * as library from 'isokernel/kernels';
import { describe, expect, test } from 'vitest';
import { isFamily } from '../../src/family/family.js';
import { sourcesOf } from '../../src/family/rehearse.js';
import { portableLimits } from '../../src/ir/abilities.js';
import { failureOf, useContext } from '../host/support.js';
import { backends } from '../support/backends.js';

const { attention, cachedAttention, compact, gelu, histogram, reduce, rope, ropeTable, scan, sort, tensorMatmul } =
  library;
const [floats, words] = [array(f32), array(u32)];

describe("a user's function is called once, at the call", () => {
  const { resultOf } = useContext(cpu());

  // Each program starts its output with 2 if the factor is 2 and the input is [1, 0], and with something else at 3.
  test.each([
    ['scan', (device, x, y, by) => scan(device, { x, y }, { map: (v) => v.mul(by()) })],
    ['reduce', (device, x, y, by) => reduce(device, { x, y }, { map: (v) => v.mul(by()) })],
    [
      'an operator',
      (device, x, y, by) =>
        reduce(device, { x, y }, { operator: { identity: 0, combine: (a, b) => a.max(b).max(by()) } }),
    ],
    ['histogram', (device, x, counts, by) => histogram(device, { x, counts }, { bin: (v) => v.mul(by() - 2) })],
    [
      'elements',
      (device, x, y, by) =>
        elements(x)
          .map((v) => v.mul(by()))
          .into(device, y),
    ],
    [
      'an fn inside a map',
      (device, x, y, by) =>
        scan(device, { x, y }, { map: (v) => fn({ parameters: [u32], result: u32 }, (w) => w.mul(by()))(v) }),
    ],
    [
      'compact',
      (device, x, count, by, spare) =>
        compact(device, { x, y: spare.words, count }, { keep: (v) => v.add(by()).lt(4) }),
    ],
    [
      'an epilogue',
      (device, _, y, by, { halves, sums }) => {
        const product = tensorMatmul(
          device,
          { w: halves, x: halves, y: sums },
          { m: 1, k: 1, n: 1, epilogue: (sum) => sum.mul(by()) },
        );
        return Gpu.gen(function* () {
          yield* product;
          yield* y.write([(yield* sums.read())[0]]);
        });
      },
    ],
  ])('%s', async (_, call) => {
    let calls = 0;
    const first = await resultOf(function* (device) {
      const [x, y] = [yield* device.buffer(words, [1, 0]), yield* device.zeros(words, 2)];
      const spare = {
        words: yield* device.zeros(words, 2),
        halves: yield* device.buffer(array(f16), [1, 0]),
        sums: yield* device.zeros(floats, 1),
      };
      const program = call(device, x, y, () => 2 + calls++, spare);
      expect(calls).toBe(1);
      yield* program;
      return (yield* y.read())[0];
    });
    expect([first, calls]).toEqual([2, 1]);
  });
});

describe.each(backends)('$name', ({ name, executor }) => {
  const { resultOf, errorOf } = useContext(executor());
  const head = { heads: 1, headSize: 2 };
  const turning = (at: number[], table, options = head) =>
    function* (device) {
      const [x, positions] = [
        yield* device.buffer(
          floats,
          at.flatMap(() => [0, 1]),
        ),
        yield* device.buffer(words, at),
      ];
      yield* rope(device, { x, positions, turns: yield* device.buffer(floats, table) }, options);
    };
  const table = ropeTable({ capacity: 3, rotated: 2 });

  test.each([
    [turning([0, 3], table, { ...head, tokens: 2 }), /positions\[1\] is 3, and must be below 3/],
    [turning([1], ropeTable({ capacity: 3, rotated: 8 })), /made for rotated 8/],
    [turning([1], ropeTable({ capacity: 3, rotated: 4, factors: [4, 4] })), /made for rotated 4/],
    [turning([1], [0, 1, 0, 1, 0]), /not whole rows of 2/],
    [turning([0, 1], table), /room for 2 tokens/],
    [
      function* (device) {
        yield* gelu(device, { x: yield* device.zeros(floats, 3), y: yield* device.zeros(floats, 2) });
      },
      /fewer than x/,
    ],
  ])('a position, a table or a default that does not fit is refused: %#', async (job, message) => {
    expect((await errorOf(job)).message).toMatch(message);
  });

  test('a bad position that the device has replaced is no fault', async () => {
    const x = await resultOf(function* (device) {
      const [x, positions] = [yield* device.buffer(floats, [5, 6]), yield* device.buffer(words, [99])];
      yield* positions.clear();
      yield* rope(device, { x, positions, turns: yield* device.buffer(floats, table) }, head);
      return [...(yield* x.read())];
    });
    expect(x).toEqual([5, 6]);
  });

  test.each([
    ['rope', (device, { y, positions, turns }) => rope(device, { x: y, positions, turns }, head)],
    [
      'cachedAttention',
      (device, { y, positions, turns }) =>
        cachedAttention(device, { q: turns, k: turns, v: turns, y, positions }, { ...head, capacity: 3 }),
    ],
  ])('%s refuses a replay past the end, or gives NaN where only the device knows', async (_, call) => {
    const replaying = (place) =>
      function* (device) {
        const buffers = {
          y: yield* device.buffer(floats, [1, 1]),
          positions: yield* device.zeros(words, 1),
          turns: yield* device.buffer(floats, table),
        };
        const recording = yield* device.record(call(device, buffers));
        yield* place(device, buffers.positions);
        yield* recording.replay();
        return [...(yield* buffers.y.read())];
      };
    const written = replaying((_, positions) => positions.write([3]));
    expect((await errorOf(written)).message).toMatch(/hazards.test.ts:\d+.*positions\[0\] is 3/);
    const copied = replaying(function* (device, positions) {
      yield* (yield* device.buffer(words, [3])).copyTo(positions);
    });
    if (name === 'cpu') expect((await errorOf(copied)).message).toMatch(/position is past the end/);
    else expect(await resultOf(copied)).toEqual([NaN, NaN]);
  });

  test('attention gives the value of the best key, however large its score', async () => {
    const sizes = [3001, 7001, 9001, 11003, 23003, 60001, 1e6, 1e9];
    const y = await resultOf(function* (device) {
      const q = yield* device.buffer(floats, sizes);
      const [k, v, y] = [
        yield* device.buffer(floats, [9973, 5]),
        yield* device.buffer(floats, [8, 1]),
        yield* device.zeros(floats, 8),
      ];
      yield* attention(device, { q, k, v, y }, { queries: 8, keys: 2, heads: 1, headSize: 1 });
      return [...(yield* y.read())];
    });
    expect(y).toEqual(sizes.map(() => expect.closeTo(8, 4)));
  });
});

test('a cache refuses a position that it has no room for', async () => {
  const program = Gpu.withDevice(function* (device) {
    const [q, y, positions] = [
      yield* device.zeros(floats, 2),
      yield* device.zeros(floats, 2),
      yield* device.buffer(words, [1]),
    ];
    yield* cachedAttention(device, { q, k: q, v: q, y, positions }, { heads: 1, headSize: 2, capacity: 1 });
  });
  expect((await failureOf(cpu(), program)).message).toMatch(/positions\[0\] is 1, and must be below 1/);
});

describe("at compatibility mode's limits, with no subgroups", () => {
  const limits = {
    ...portableLimits,
    invocations: 128,
    workgroupSize: [128, 128, 64],
    storageBindingSize: 2 ** 30,
  } as const;
  const abilities = {
    limits,
    f16: false,
    subgroupSize: undefined,
    matrices: [],
    asyncCopy: false,
    forwardProgress: false,
    software: false,
  };

  test.for(
    Object.values(library)
      .map((each) => each.family)
      .filter(isFamily),
  )('the default tiling of $name fits', async (family) => {
    const shape = family.typical!(abilities);
    const kernels = await sourcesOf(family, shape, pickTiling(family, shape, abilities), abilities);
    expect(kernels).not.toEqual([]);
    expect(kernels.flatMap((each) => checkKernel(each, { abilities }))).toEqual([]);
  });

  test.each([
    ['tensorMatmul, on rows that need padding', tensorMatmul, f16],
    ['matmul', library.matmul, f32],
  ])('%s runs with an epilogue, and so does its gradient', async (_, multiply, element) => {
    const program = Gpu.withDevice(function* (device) {
      const [w, x] = [yield* device.buffer(array(element), [1, 2, 3]), yield* device.buffer(array(element), [1, 1, 1])];
      const [y, dx] = [yield* device.zeros(floats, 1), yield* device.zeros(floats, 3)];
      const product = multiply(device, { w, x, y }, { m: 1, k: 3, n: 1, epilogue: (sum) => sum.mul(2) });
      yield* grad(device, product, { loss: y, by: [[x, dx]] });
      return [...(yield* y.read()), ...(yield* dx.read())];
    });
    expect(await runPromise(cpu({ abilities: { ...abilities, f16: true } }), program)).toEqual([12, 2, 4, 6]);
  });

  test("attention's gradient runs", async () => {
    const program = Gpu.withDevice(function* (device) {
      const [q, k, v] = [
        yield* device.zeros(floats, 4),
        yield* device.zeros(floats, 4),
        yield* device.zeros(floats, 4),
      ];
      const [y, dv] = [yield* device.zeros(floats, 4), yield* device.zeros(floats, 4)];
      const attend = attention(device, { q, k, v, y }, { queries: 2, keys: 2, heads: 1, headSize: 2, causal: true });
      yield* grad(device, attend, { loss: y, by: [[v, dv]] });
      return [...(yield* dv.read())];
    });
    expect(await runPromise(cpu({ abilities }), program)).toEqual([1.5, 1.5, 0.5, 0.5]);
  });

  test.each([
    ['a sum', reduce, { operator: 'add', map: (value) => value.mul(2) }, 1, [2, 2, 2]],
    ['a maximum', reduce, { operator: 'max' }, 1, [0, 1, 0]],
    ['a scan', scan, {}, 3, [3, 2, 1]],
  ])('the gradient of %s runs', async (_, call, options, length, wanted) => {
    const program = Gpu.withDevice(function* (device) {
      const [x, dx] = [yield* device.buffer(floats, [1, 3, 2]), yield* device.zeros(floats, 3)];
      const y = yield* device.zeros(floats, length);
      yield* grad(device, call(device, { x, y }, options), { loss: y, by: [[x, dx]] });
      return [...(yield* dx.read())];
    });
    expect(await runPromise(cpu({ abilities }), program)).toEqual(wanted);
  });

  test('elements maps', async () => {
    const program = Gpu.withDevice(function* (device) {
      const x = yield* device.buffer(
        words,
        Uint32Array.from({ length: 1500 }, (_, i) => i),
      );
      return yield* (yield* elements(x)
        .map((value) => value.mul(2))
        .toBuffer(device)).read();
    });
    expect(await runPromise(cpu({ abilities }), program)).toEqual(Uint32Array.from({ length: 1500 }, (_, i) => 2 * i));
  });

  test('sort sorts', async () => {
    const unsorted = Uint32Array.from({ length: 50 }, (_, i) => Math.imul(i, 0x9e3779b1));
    const program = Gpu.withDevice(function* (device) {
      const keys = yield* device.buffer(words, unsorted);
      yield* sort(device, { keys });
      return yield* keys.read();
    });
    expect(await runPromise(cpu({ abilities }), program)).toEqual(unsorted.toSorted());
  });
});
