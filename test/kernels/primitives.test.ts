import {
  array,
  type Device,
  f16,
  f32,
  Gpu,
  i32,
  kernel,
  make,
  mat,
  openContext,
  output,
  run,
  struct,
  u32,
  u64,
  vec,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import {
  argmax,
  compact,
  gather,
  histogram,
  random,
  randomBits,
  reduce,
  scan,
  scatter,
  sort,
  transpose,
} from 'isokernel/kernels';
import { trace } from 'isokernel/trace';
import { afterAll, describe, expect, test } from 'vitest';
import { backends, onNvidia } from '../support/backends.js';

const range = (count: number) => Array.from({ length: count }, (_, i) => i);

/** Runs a primitive on host values, each `[type, values]`, and gives what the buffers then hold. */
const apply = (primitive, values, options?) =>
  function* (device: Device) {
    const [buffers, results] = [{}, {}];
    for (const [name, [type, contents]] of Object.entries(values))
      buffers[name] = yield* device.buffer(array(type), contents);
    yield* primitive(device, buffers, options);
    for (const name of Object.keys(buffers)) results[name] = Array.from(yield* buffers[name].read());
    return results;
  };

const runningSums = (values: number[], total = 0) => values.map((value) => (total += value));

describe.each(backends)('on $name', ({ name, executor }) => {
  let context;
  afterAll(async () => (await context)?.close());
  const withDevice = async (program) => (await (context ??= openContext(executor()))).runPromise(program);
  const call = (...args: Parameters<typeof apply>) => withDevice(apply(...args));

  test('a fused map, and f16 summed in f32', async () => {
    expect(
      (await call(reduce, { x: [f32, [1, 2, 3]], y: [f32, [9]] }, { map: (x, i) => x.mul(x).add(i.to(f32)) })).y,
    ).toEqual([17]);
    expect((await call(reduce, { x: [f16, Array(100).fill(32768)], y: [f32, [0]] })).y).toEqual([3276800]);
  });

  test('each axis of three', async () => {
    const along = async (axis: number, results: number) =>
      (
        await call(
          reduce,
          { x: [i32, range(12)], y: [i32, range(results)] },
          { dimensions: [2, 3, 2], axis, operator: 'max' },
        )
      ).y;
    expect(await along(0, 6)).toEqual([6, 7, 8, 9, 10, 11]);
    expect(await along(1, 4)).toEqual([4, 5, 10, 11]);
    expect(await along(-1, 6)).toEqual([1, 3, 5, 7, 9, 11]);
  });

  test('scans of matrices, which do not commute, and of u64', async () => {
    const type = mat(2, 2, f32);
    const operator = {
      identity: make(type, make(vec(2, f32), 1, 0), make(vec(2, f32), 0, 1)),
      combine: (a, b) => a.matmul(b),
    };
    const shears = range(12).map((i) =>
      i % 2 === 0
        ? [
            [1, 0],
            [1, 1],
          ]
        : [
            [1, 1],
            [0, 1],
          ],
    );
    expect((await call(scan, { x: [type, shears], y: [type, shears] }, { operator })).y.at(-1)).toEqual([
      [233, 144],
      [144, 89],
    ]);
    const words = range(70).map(() => 2 ** 32 - 1);
    const { y } = await call(scan, { x: [u32, words], y: [u64, words.map(BigInt)] }, { exclusive: true });
    expect(y).toEqual(range(70).map((i) => BigInt(i) * 0xffffffffn));
  });

  test('argmax takes the first of equals, with the two zeros equal', async () => {
    const x = [-Infinity, -Infinity, -Infinity, -1, -0, 0, 1, 7, 7];
    expect((await call(argmax, { x: [f32, x], y: [u32, [9, 9, 9]] }, { dimensions: [3, 3] })).y).toEqual([0, 1, 1]);
  });

  test("floats sort in IEEE's total order, and a length leaves the rest alone", async () => {
    const keys = [NaN, 0, Infinity, -0, -1.5, 2 ** -140, -Infinity, 0, -9];
    const { values } = await call(sort, { keys: [f32, keys], values: [u32, range(9)] }, { length: 8 });
    expect(values).toEqual([6, 4, 3, 1, 7, 5, 2, 0, 8]);
  });

  // With 4 invocations, 8 keys are added up in each tile and 30 are scanned. 4, 8 and 12 bits take one to three passes.
  test.each([8, 30])('%i keys are sorted by a range of their bits, and stably', async (length) => {
    const keys = range(length + 1).map((i) => Math.imul(i + 1, 0x9e3779b1) >>> 0);
    for (const [from, to] of [
      [0, 4],
      [27, 32],
      [3, 13],
      [9, 9],
    ]) {
      const options = {
        length,
        keyBits: [from, to],
        descending: from === 3,
        tiling: { invocations: 4, items: 1, bits: 4 },
      };
      const part = (i: number) => (options.descending ? -1 : 1) * ((keys[i] >>> from) % 2 ** (to - from));
      const order = [...range(length).sort((a, b) => part(a) - part(b)), length];
      expect(await call(sort, { keys: [u32, keys], values: [u32, range(length + 1)] }, options)).toEqual({
        keys: order.map((i) => keys[i]),
        values: order,
      });
    }
  });

  test('a scan is right where tiles stop folding the earlier totals themselves', async () => {
    for (const length of [256, 257]) {
      const x = range(length).map((i) => (i * i) % 11);
      const { y } = await call(scan, { x: [u32, x], y: [u32, x] }, { tiling: { invocations: 4, rounds: 1 } });
      expect(y).toEqual(runningSums(x));
    }
  });

  test('a histogram by a function, with few bins and with more than workgroup memory holds', async () => {
    const options = { bin: (x) => x.floor().to(i32).to(u32) };
    for (const bins of [3, 70_000]) {
      const { counts } = await call(
        histogram,
        { x: [f32, [0.5, 2.5, -0.5, 2.1, 1e6]], counts: [u32, Array(bins).fill(7)] },
        options,
      );
      expect([counts.slice(0, 3), counts.reduce((a, b) => a + b)]).toEqual([[1, 0, 2], 3]);
    }
  });

  test('compaction counts what does not fit', async () => {
    const buffers = { x: [i32, [5, -1, 6, -2, 7]], y: [i32, [0, 0]], count: [u32, [0]] };
    expect(await call(compact, buffers, { keep: (x) => x.gt(0) })).toMatchObject({ y: [5, 6], count: [3] });
  });

  test('an index out of range reads zero and writes nothing', async () => {
    const buffers = { x: [i32, [5, 6, 7]], indices: [u32, [2, 2 ** 32 - 1, 2]], y: [i32, [1, 1, 1]] };
    expect((await call(gather, buffers)).y).toEqual([7, 0, 7]);
    expect((await call(scatter, buffers, { accumulate: true })).y).toEqual([1, 1, 13]);
  });

  test('the last of equal indices wins a scatter', async () => {
    const indices = range(600).map((i) => (i % 7 === 0 ? 9 : i % 2));
    const buffers = {
      x: [vec(2, i32), range(600).map((i) => [i, -i])],
      indices: [u32, indices],
      y: [
        vec(2, i32),
        [
          [1, 1],
          [1, 1],
          [1, 1],
        ],
      ],
    };
    expect((await call(scatter, buffers)).y).toEqual([
      [598, -598],
      [599, -599],
      [1, 1],
    ]);
    const few = { x: [i32, [5, 6]], indices: [u32, [2, 0]], y: [i32, [1, 1, 1]] };
    expect((await call(scatter, few, { distinct: true })).y).toEqual([6, 1, 5]);
  });

  test('an identity that is plainly wrong is refused, and one that holds for the data is not', async () => {
    const fold = (identity, combine, type = f32, x: unknown[] = [3, -4, 2]) =>
      call(reduce, { x: [type, x], y: [type, x.slice(0, 1)] }, { operator: { identity, combine } });
    const wrong = /primitives\.test\.ts:\d+.*identity must leave/;
    await expect(fold(10, (a, b) => a.add(b))).rejects.toThrow(wrong);
    await expect(fold(0, (a, b) => a.mul(b))).rejects.toThrow(wrong);
    await expect(fold(0, (a, b) => a.min(b))).rejects.toThrow(wrong);
    const pair = struct({ sum: f32, count: u32 });
    const both = (a, b) => make(pair, { sum: a.sum.add(b.sum), count: a.count.add(b.count) });
    await expect(fold(make(pair, { sum: 0, count: 1 }), both, pair, [{ sum: 1, count: 1 }])).rejects.toThrow(wrong);
    expect((await fold(0, (a, b) => a.abs().max(b.abs()))).y).toEqual([4]);
  });

  test('a transpose of f16', async () => {
    expect((await call(transpose, { x: [f16, range(6)], y: [f16, range(6)] }, { rows: 2, columns: 3 })).y).toEqual([
      0, 3, 1, 4, 2, 5,
    ]);
  });

  test("the generator gives Threefry's published answers", async () => {
    const pair = (...words: number[]) => make(vec(2, u32), ...words);
    const known = kernel({ workgroup: [1], bindings: { y: output(array(vec(2, u32))) } }, function* ({ y }) {
      yield* y.at(0).store(randomBits(pair(2 ** 32 - 1), pair(2 ** 32 - 1)));
      yield* y.at(1).store(randomBits(pair(0x13198a2e, 0x03707344), pair(0x243f6a88, 0x85a308d3)));
    });
    const { y } = await call((device, buffers) => device.dispatch(known, buffers, { workgroups: 1 }), {
      y: [
        vec(2, u32),
        [
          [0, 0],
          [0, 0],
        ],
      ],
    });
    expect(y).toEqual([
      [0x1cb996fc, 0xbb002be7],
      [0xc4923a9c, 0x483df7a0],
    ]);
    expect((await call(random, { y: [u32, [0, 0]] }, { seed: 0 })).y).toEqual([0x6b200159, 0x99ba4efe]);
  });

  test('length 0 gives an empty result, or the identity', async () => {
    const [none, one] = [
      [i32, []],
      [i32, [9]],
    ];
    expect((await call(reduce, { x: none, y: one }, { operator: 'mul' })).y).toEqual([1]);
    expect((await call(argmax, { x: none, y: [u32, [9]] })).y).toEqual([2 ** 32 - 1]);
    expect((await call(histogram, { x: none, counts: [u32, [9]] })).counts).toEqual([0]);
    expect((await call(compact, { x: none, y: none, count: [u32, [9]] }, { keep: (x) => x.gt(0) })).count).toEqual([0]);
    expect((await call(gather, { x: none, indices: [u32, [0]], y: one })).y).toEqual([0]);
    expect((await call(scatter, { x: none, indices: [u32, []], y: one })).y).toEqual([9]);
    expect((await call(scan, { x: none, y: one })).y).toEqual([9]);
    expect((await call(transpose, { x: none, y: one }, { rows: 0, columns: 5 })).y).toEqual([9]);
    expect((await call(random, { y: none }, { seed: 1 })).y).toEqual([]);
    expect((await call(sort, { keys: none })).keys).toEqual([]);
  });

  test('a recorded scan replays on new contents, and frees its scratch', async () => {
    const values = range(3000);
    const [sums, live] = await withDevice(function* (device) {
      const [x, y] = [yield* device.zeros(array(u32), 3000), yield* device.zeros(array(u32), 3000)];
      yield* Gpu.region(function* () {
        const recording = yield* device.record(scan(device, { x, y }));
        yield* recording.replay();
        yield* x.write(values);
        yield* recording.replay();
      });
      return [[...(yield* y.read())], (yield* device.memoryUsage()).buffers];
    });
    expect([sums, live]).toEqual([runningSums(values), 2]);
  });

  if (name === 'webgpu') return;

  test('a single-pass scan looks back over many windows, and keeps order', async () => {
    const values = range(onNvidia && name === 'cuda' ? 3_000_001 : 9001).map((i) => (i % 1500 === 7 ? i : 0));
    const latest = { identity: 0, combine: (earlier, later) => later.eq(0).select(earlier, later) };
    const tiling = { invocations: 32, rounds: 1, singlePass: true };
    const { y } = await call(scan, { x: [u32, values], y: [u32, values] }, { operator: latest, tiling });
    expect(y.findIndex((value, i) => value !== (i < 7 ? 0 : i - ((i - 7) % 1500)))).toBe(-1);
  });
});

test.each(range(4))('a single-pass scan is right however workgroups interleave: seed %i', async (seed) => {
  const values = range(700).map((i) => i * 65521);
  const program = apply(
    scan,
    { x: [u32, values], y: [u32, values] },
    { tiling: { invocations: 4, rounds: 1, singlePass: true } },
  );
  const outcome = await run(cpu({ seed, subgroupSize: 4 }))(Gpu.withDevice(program))();
  expect(outcome.right.y).toEqual(runningSums(values).map((sum) => sum >>> 0));
});

test('grids past the limit are folded', async () => {
  const small = cpu({ abilities: { limits: { workgroups: [8, 8, 8] } } });
  const [values, tiling] = [range(1000), { invocations: 4, rounds: 1, singlePass: false }];
  const scanned = await run(small)(Gpu.withDevice(apply(scan, { x: [u32, values], y: [u32, values] }, { tiling })))();
  expect(scanned.right.y).toEqual(runningSums(values));
  const sorted = await run(small)(
    Gpu.withDevice(
      apply(sort, { keys: [u32, values.toReversed()] }, { tiling: { invocations: 32, items: 1, bits: 4 } }),
    ),
  )();
  expect(sorted.right.keys).toEqual(values);
});

test('equal lambdas compile once, and different ones do not share a kernel', async () => {
  const traced = trace(cpu());
  const program = Gpu.withDevice(function* (device) {
    const totals = [];
    for (const factor of [2, 2, 3])
      totals.push(
        ...(yield* apply(reduce, { x: [i32, [1, 2]], y: [i32, [0]] }, { map: (x) => x.mul(factor) })(device)).y,
      );
    return totals;
  });
  expect((await run(traced)(program)()).right).toEqual([6, 6, 9]);
  expect(traced.counts.Load).toBe(2);
});

const [floats, words] = [
  [f32, [1, 2]],
  [u32, [1, 2]],
];

test.each([
  [reduce, { x: floats, y: floats }, { operator: 'xor' }, /add, mul, min, max or \{ identity, combine \}; got xor/],
  [reduce, { x: floats, y: floats }, { dimensions: [1, 2], axis: 2 }, /no axis 2 among 2/],
  [reduce, { x: floats, y: floats }, { dimensions: [3, 1] }, /x needs 3 elements, and has 2/],
  [reduce, { x: floats, y: floats }, { map: (x) => x.to(u32) }, /give a map from/],
  [reduce, { x: floats, y: floats }, { operator: { identity: 0, combine: () => 1 } }, /must return an expression/],
  [scan, { x: floats, y: [f32, [1]] }, {}, /y needs 2 elements/],
  [scan, { x: floats, y: floats }, { tiling: { invocations: 4, rounds: 1, singlePass: true } }, /whole subgroups/],
  [scan, { x: floats }, {}, /the buffer y is missing/],
  [sort, { keys: [f16, [1, 2]] }, {}, /keys must be an array of u32, i32 or f32/],
  [sort, { keys: words, values: [u32, [1]] }, {}, /values needs 2 elements/],
  ...[[8], [9, 8], [0, 33], [0.5, 8], 8].map((keyBits) => [sort, { keys: words }, { keyBits }, /keyBits must be/]),
  [sort, { keys: words }, { length: -1 }, /length must be a whole number/],
  [histogram, { x: floats, counts: words }, {}, /give a bin function/],
  [compact, { x: floats, y: floats, count: words }, { keep: (x) => x }, /keep must return a bool/],
  [gather, { x: floats, indices: words, y: words }, {}, /elements of one type/],
  [transpose, { x: floats, y: floats }, { rows: 2, columns: 2 }, /x needs 4 elements/],
  [random, { y: floats }, { seed: 0.5 }, /seed must be a whole number/],
])('refusal %#', async (primitive, values, options, message) => {
  const outcome = await run(cpu())(Gpu.withDevice(apply(primitive, values, options)))();
  expect(outcome).toMatchObject({ left: { tag: 'invalid-argument', message: expect.stringMatching(message) } });
});
