import {
  array,
  f16,
  f32,
  Gpu,
  input,
  kernel,
  localIndex,
  make,
  output,
  run,
  runPromise,
  u32,
  uniform,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { decodeBlocks, decodeWeights } from 'isokernel/formats';
import { gatedLinear, linear, linearHook, matvec, project, qkv, ropeTable, writeCache } from 'isokernel/kernels';
import 'isokernel/vitest';
import { printWgsl } from 'isokernel/wgsl';
import { describe, expect, test } from 'vitest';
import { portableLimits } from '../../src/ir/abilities.js';
import { chunksOf } from '../../src/kernels/linear/kernels/streamed.js';
import { quantReader } from '../../src/kernels/linear/kernels/codebook.js';
import { ringOf } from '../../src/kernels/linear/ring.js';
import { backends, gpus, onNvidia } from '../support/backends.js';

const on = onNvidia ? gpus.map(({ executor }) => executor()) : [];
const effort = { on, cases: onNvidia ? 4 : 2, budget: 5e4, subgroupSizes: [32] };
const rows = {
  method: 'rows',
  invocations: 8,
  rows: 4,
  piece: 8,
  atOnce: 2,
  prefetch: true,
  tokens: 16,
  slices: 2,
  split: 1,
};
// Only a whole warpgroup takes Hopper's own instructions.
const warps = onNvidia ? 4 : 1;
const tiles = { ...rows, method: 'tiles', invocations: 32 * warps, rows: 16 * warps, piece: 16 };
const staged = { ...rows, method: 'staged', invocations: 64, rows: 32, piece: 64, tokens: 8 };
const matmul = { ...rows, method: 'matmul' };

const hardware = {
  products: { tileInvocations: 32, asyncCopy: true },
  fragments: {
    software: false,
    subgroupSize: { min: 32, max: 32 },
    matrices: [16, 8].map((n) => ({ input: f16, result: f32, m: 16, n, k: 16 })),
  },
};
const few = { n: { max: 18 }, m: { max: 20 }, k: { max: 256 } };

test.each(['Q4_K', 'Q5_0', 'IQ4_NL'] as const)('matvec holds parity with 8-bit activations on %s', (weights) =>
  expect(matvec.family).toHoldParity({
    ...effort,
    shape: { weights, activations: 'int8' },
    tilings: [{ invocations: 8, rows: 2, piece: weights === 'Q5_0' ? 8 : 32, atOnce: 1, prefetch: false }],
  }),
);

// Each row is one pass. The first four types are rotated, by loads of 16, 8, 4 and 16 bytes.
test.each([
  ['Q4_0', 256, 32, f32],
  ['MXFP4', 256, 32, f32],
  ['IQ4_NL', 64, 16, 'int8'],
  ['Q8_0', 256, 32, 'int8'],
  ['Q6_K', 256, 32, f32],
] as const)('matvec holds parity on whole rows of %s', (weights, k, piece, activations) =>
  expect(matvec.family).toHoldParity({
    ...effort,
    cases: 1,
    shape: { weights, k, m: 5, activations },
    tilings: [{ invocations: k / piece, rows: 3, piece, atOnce: 2, prefetch: true, unroll: activations === 'int8' }],
  }),
);

test.each(['IQ4_NL', 'IQ4_XS', 'MXFP4'] as const)(
  'matvec holds parity where %s has a codebook for each bank',
  (weights) =>
    expect(matvec.family).toHoldParity({
      ...effort,
      cases: 1,
      budget: 2e5,
      shape: { weights, k: 1280, m: 3, activations: f32 },
      tilings: [{ invocations: 40, rows: 2, piece: 32, atOnce: 1, prefetch: true }],
    }),
);

test("a codebook's indices stay remainders in WGSL, which Dawn does not clamp", () => {
  const bindings = { y: output(array(f32)), w: input(array(u32)) };
  const lookups = kernel({ workgroup: [32], bindings }, function* ({ w, y }) {
    const quantsOf = yield* quantReader('IQ4_XS', 32, 'shifts');
    const [subBlock] = decodeWeights(w, 'IQ4_XS', make(u32, 0), localIndex.mul(32), 32).subBlocks;
    yield* y.at(localIndex).store((yield* quantsOf(subBlock)).reduce((a, b) => a.add(b)));
  });
  expect(JSON.stringify(printWgsl(lookups)).match(/ % (32|512)u\]/g)).toHaveLength(32);
});

const copying = { asyncCopy: true, subnormals: true, limits: { ...portableLimits, workgroupMemory: 227 * 1024 } };
const ringed = { invocations: 16, rows: 6, piece: 32, atOnce: 2, prefetch: true };

// Rows of one pass, and of a pass and a half, by copies of 4, 8 and 16 bytes. The last two are not whole words.
test.each([
  ['Q2_K', 1536, 7, 64, f32],
  ['Q3_K', 1024, 7, 64, f32],
  ['Q6_K', 512, 7, 32, 'int8'],
  ['Q5_0', 768, 7, 32, f32],
  ['MXFP4', 768, 7, 32, f32],
  ['Q6_K', 768, 8, 32, f32],
  ['MXFP4', 192, 56, 32, f32],
] as const)(
  'matvec holds parity on %s that passes through workgroup memory',
  async (weights, k, m, piece, activations) => {
    const tiling = { ...ringed, piece };
    expect(ringOf([weights], { k, heights: [m] }, tiling, copying as never)).toBeDefined();
    await expect(matvec.family).toHoldParity({
      ...effort,
      abilities: copying,
      cases: onNvidia ? 8 : 1,
      budget: 2e5,
      shape: { weights, k, m, activations },
      tilings: [tiling],
    });
  },
);

test.each([-120, 0, 120])('MXFP4 is exact through halves, with activations near 2^%d', async (power) => {
  const [m, k] = [8, 64];
  // The scales cancel the activations' size, and each row has every code.
  const w = Uint8Array.from({ length: (m * k * 17) / 32 }, (_, i) => (i % 17 === 0 ? 128 - power : i * 83));
  const x = Float32Array.from({ length: k }, (_, i) => (2 ** power * (i - 20)) / 64);
  const weights = decodeBlocks('MXFP4', w);
  const program = Gpu.withDevice(function* (device) {
    const buffers = { w: yield* device.fromBytes(array(u32), w), x: yield* device.buffer(array(f32), x) };
    const y = yield* device.zeros(array(f32), m);
    yield* matvec(device, { ...buffers, y }, { m, k, weights: 'MXFP4', tiling: ringed });
    return [...(yield* y.read())];
  });
  const expected = Array.from({ length: m }, (_, row) =>
    x.reduce((sum, each, i) => sum + each * weights[row * k + i], 0),
  );
  expect(await runPromise(cpu({ abilities: copying }), program)).toEqual(expected);
});

test('projections that share a dispatch take rows a period apart', async () => {
  const [k, heights] = [64, [28, 8]];
  const matrices = heights.map((m) =>
    Uint8Array.from({ length: (m * k * 18) / 32 }, (_, i) => [0, 0x3c][i % 18] ?? i * m),
  );
  const x = Float32Array.from({ length: k }, (_, i) => i - 20);
  const program = Gpu.withDevice(function* (device) {
    const [buffers, projections] = [{ x: yield* device.buffer(array(f32), x) }, []];
    for (const [i, m] of heights.entries()) {
      const name = `y${i}`;
      buffers[name] = yield* device.zeros(array(f32), m);
      const hook = linearHook({
        bindings: { [name]: output(array(f32)) },
        store: ([sum], { rows: [row] }, handles) => handles[name].at(row).store(sum),
      });
      projections.push({
        m,
        hook,
        matrices: [{ w: yield* device.fromBytes(array(u32), matrices[i]), weights: 'IQ4_NL' }],
      });
    }
    yield* project(device, buffers, { k, projections, tiling: { ...rows, ...ringed } });
    return [[...(yield* buffers.y0.read())], [...(yield* buffers.y1.read())]];
  });
  const expected = heights.map((m, part) => {
    const weights = decodeBlocks('IQ4_NL', matrices[part]);
    return Array.from({ length: m }, (_, row) => x.reduce((sum, each, i) => sum + each * weights[row * k + i], 0));
  });
  expect(ringOf(['IQ4_NL'], { k, heights }, ringed, copying as never)?.period).toBe(4);
  expect(await runPromise(cpu({ abilities: copying }), program)).toEqual(expected);
});

test('gatedLinear holds parity where two types and a norm share the ring', () =>
  expect(gatedLinear.family).toHoldParity({
    ...effort,
    abilities: copying,
    cases: 1,
    budget: 2e5,
    shape: { m: 4, n: 1, k: 768, gate: 'IQ4_XS', up: 'Q4_K', norm: true, input: f32, activations: f32 },
    tilings: [{ ...rows, ...ringed }],
  }));

test.each([f32, f16])('linear holds parity by rows and by a matmul, with %s activations', (activations) =>
  expect(linear.family).toHoldParity({
    ...effort,
    shape: { ...few, weights: 'F32', input: f32, activations, norm: true },
    tilings: [rows, matmul],
  }),
);

test.each([
  ['products', { weights: 'Q4_K', input: f16, norm: false }, { ...tiles, piece: 128, slices: 4 }],
  ['products', { weights: 'Q4_0', input: f32, norm: true }, { ...tiles, prefetch: false, split: 4 }],
  ['products', { weights: 'Q8_0', input: f16, norm: false }, { ...tiles, prefetch: false, piece: 32, slices: 4 }],
  [
    'products',
    { weights: 'Q5_0', input: f16, norm: false, bias: false, accumulate: false },
    { ...rows, method: 'decoded' },
  ],
  ['fragments', { weights: 'IQ4_NL', input: f32, norm: false }, tiles],
  [
    'fragments',
    { weights: 'Q4_K', input: f16, norm: false },
    { ...staged, invocations: 192, rows: 48, slices: 4, split: 2 },
  ],
])('linear holds parity on %s with %j', (kind, shape, tiling) =>
  expect(linear.family).toHoldParity({
    ...effort,
    abilities: hardware[kind],
    shape: { ...few, ...shape, activations: f16 },
    tilings: [tiling],
  }),
);

const streaming = { ...copying, tileInvocations: 128, subgroupSize: { min: 32, max: 32 } };
const streamed = { ...tiles, piece: 128, slices: 4 };

// Steps that start at any word of a chunk, and last steps that reach past k and past the matrix.
test.each([
  ['Q6_K', 1024, 6, { prefetch: false }],
  ['Q4_0', 576, 20, { split: 2 }],
  ['IQ4_XS', 768, 2, { prefetch: false }],
] as const)('linear holds parity where a tile streams %s', async (weights, k, m, given) => {
  const tiling = { ...streamed, ...given };
  expect(chunksOf({ m, k, weights }, tiling, streaming as never)).toBeDefined();
  await expect(linear.family).toHoldParity({
    ...effort,
    abilities: streaming,
    cases: onNvidia ? 4 : 1,
    budget: 1e6,
    shape: { m, k, n: 2, weights, input: f16, activations: f16, norm: false },
    tilings: [tiling],
  });
});

test('gatedLinear holds parity where a tile streams both matrices', () =>
  expect(gatedLinear.family).toHoldParity({
    ...effort,
    abilities: streaming,
    shape: { m: 9, n: 2, k: 512, gate: 'Q8_0', up: 'Q8_0', activations: f16 },
    cases: 1,
    budget: 1e6,
    tilings: [streamed],
  }));

test('gatedLinear holds parity, with matrices of two types', () =>
  expect(gatedLinear.family).toHoldParity({ ...effort, shape: { ...few, gate: 'Q8_0', up: 'F16' }, tilings: [rows] }));

test('gatedLinear holds parity where one wide tile has both matrices', () =>
  expect(gatedLinear.family).toHoldParity({
    ...effort,
    abilities: hardware.products,
    shape: { m: 8 * warps + 1, n: 49, k: 32, gate: 'Q8_0', up: 'Q8_0', activations: f16 },
    cases: 1,
    budget: 1e6,
    tilings: [{ ...tiles, tokens: 48, prefetch: false }],
  }));

test('gatedLinear holds parity where one staged tile has both matrices', () =>
  expect(gatedLinear.family).toHoldParity({
    ...effort,
    abilities: hardware.fragments,
    shape: { m: 33, n: 9, k: 96, gate: 'Q8_0', up: 'Q8_0', activations: f16 },
    cases: 1,
    budget: 1e6,
    tilings: [{ ...staged, rows: 64 }],
  }));

test('linear holds parity where a staged tile has two stages', () =>
  expect(linear.family).toHoldParity({
    ...effort,
    abilities: hardware.fragments,
    shape: { m: 17, n: 18, k: 288, weights: 'Q8_0', input: f16, activations: f16, norm: false },
    cases: 1,
    budget: 1e6,
    tilings: [{ ...staged, rows: 16, tokens: 32, slices: 4 }],
  }));

test.each(['adjacent', 'halves'] as const)('qkv holds parity for %s pairs', (pairs) =>
  expect(qkv.family).toHoldParity({
    ...effort,
    shape: { wq: 'F32', wk: 'F16', wv: 'F32', pairs, bias: pairs === 'halves', input: f32, activations: f32 },
    tilings: [rows],
  }),
);

test('writeCache holds parity', () => expect(writeCache.family).toHoldParity({ ...effort, tilings: 1 }));

const floats = (device, values) => device.buffer(array(f32), values);
const closeTo = (values: number[], digits = 5) => values.map((value) => expect.closeTo(value, digits));

describe.each(backends)('on $name', ({ executor }) => {
  const resultOf = (program) => runPromise(executor(), Gpu.withDevice(program));

  test('qkv turns queries and keys by the position, and fills only that row of the caches', async () => {
    const results = await resultOf(function* (device) {
      const w = yield* floats(device, [1, 0, 0, 1]);
      const buffers = {
        ...{ x: yield* floats(device, [3, 4]), wq: w, wk: w, wv: w, q: yield* floats(device, [0, 0]) },
        ...{ k: yield* floats(device, [7, 7, 7, 7]), v: yield* floats(device, [7, 7, 7, 7]) },
        positions: yield* device.buffer(array(u32), [1]),
        turns: yield* floats(device, ropeTable({ capacity: 2, rotated: 2 })),
      };
      yield* qkv(device, buffers, { width: 2, heads: 1, headSize: 2, capacity: 2 });
      return [...(yield* buffers.q.read()), ...(yield* buffers.k.read()), ...(yield* buffers.v.read())];
    });
    const turned = [3 * Math.cos(1) - 4 * Math.sin(1), 3 * Math.sin(1) + 4 * Math.cos(1)];
    expect(results).toEqual(closeTo([...turned, 7, 7, ...turned, 7, 7, 3, 4]));
  });
});

const evaluated = (program) => runPromise(cpu(), Gpu.withDevice(program));

test('f16 activations neither overflow nor vanish, and a fused norm takes huge values', async () => {
  const product = (values, options, gain?) =>
    evaluated(function* (device) {
      const buffers = {
        w: yield* floats(device, [1, 1]),
        x: yield* floats(device, values),
        y: yield* floats(device, [0, 0]),
      };
      yield* linear(
        device,
        { ...buffers, gain: gain && (yield* floats(device, gain)) },
        { m: 1, k: 2, n: 2, ...options },
      );
      return [...(yield* buffers.y.read())];
    });
  const rounding = { activations: f16, tiling: { method: 'matmul' } };
  expect(await product([2 ** 100, 2 ** 99, 2 ** -100, 2 ** -99], rounding)).toEqual([3 * 2 ** 99, 3 * 2 ** -100]);
  for (const options of [{}, rounding])
    expect(await product([2 ** 100, 2 ** 100, 1, 1], { ...options, epsilon: 0 }, [1, 2])).toEqual(closeTo([3, 3]));
});

test.each(['tiles', 'staged'] as const)('the method %s alone gets a tiling that suits it', async (method) => {
  const program = Gpu.withDevice(function* (device) {
    // A block of Q8_0: the scale 1, and 32 quants of 2.
    const w = yield* device.fromBytes(array(u32), Uint8Array.of(0, 0x3c, ...Array(32).fill(2), 0, 0));
    const [x, y] = [yield* device.buffer(array(f16), Array(32).fill(1)), yield* floats(device, [0])];
    yield* linear(device, { w, x, y }, { m: 1, k: 32, weights: 'Q8_0', tiling: { method } });
    return [...(yield* y.read())];
  });
  expect(await runPromise(cpu({ abilities: hardware.fragments }), program)).toEqual([64]);
});

test('the calls in a recording share their scratch buffers', async () => {
  const results = await evaluated(function* (device) {
    const [w, x, y] = [yield* floats(device, [2]), yield* floats(device, [1, 3]), yield* floats(device, [0, 0])];
    const add = () => linear(device, { w, x, y }, { m: 1, k: 1, n: 2, accumulate: true, tiling: { method: 'matmul' } });
    const before = yield* device.memoryUsage();
    const recording = yield* device.record(Gpu.traverseArray(add)([0, 1, 2]));
    const during = yield* device.memoryUsage();
    yield* recording.replay();
    yield* recording.free();
    return [
      during.buffers - before.buffers,
      (yield* device.memoryUsage()).buffers - before.buffers,
      ...(yield* y.read()),
    ];
  });
  expect(results).toEqual([1, 0, 6, 18]);
});

test("a user's hook gets pairs of sums, and is known by what it builds", async () => {
  let shift = 0;
  const hook = linearHook({
    bindings: { factor: uniform(f32), y: output(array(f32)) },
    pair: (i) => [i, i.add(2)],
    store: ([a, b], { token, rows: [row] }, { factor, y }) =>
      y.at(token.mul(2).add(row)).store(a.mul(b).fma(factor, shift)),
  });
  for (const method of ['rows', 'matmul'])
    for (shift of [0, 1]) {
      const products = await evaluated(function* (device) {
        const [w, x, y] = [
          yield* floats(device, [1, 2, 3, 4]),
          yield* floats(device, [1, 2]),
          yield* device.zeros(array(f32), 4),
        ];
        const projections = [{ m: 4, matrices: [{ w }], hook }];
        yield* project(device, { x, y, factor: 10 }, { k: 1, n: 2, projections, tiling: { method } });
        return [...(yield* y.read())];
      });
      expect(products).toEqual([30, 80, 120, 320].map((value) => value + shift));
    }
});

const hook = linearHook({
  bindings: { y: output(array(f32)) },
  store: ([sum], { rows: [row] }, { y }) => y.at(row).store(sum),
});
const one = (w, more = {}) => ({ k: 2, n: 1, projections: [{ m: 2, matrices: [{ w }], hook, ...more }] });

test.each<[(device, four) => Gpu<void>, RegExp]>([
  [(device, x) => matvec(device, { w: x, x, y: x }, { m: 1, k: 4, activations: 'int8' }), /for quantised weights/],
  [(device, x) => linear(device, { w: x, x, y: x }, { m: 2, k: 2, n: 3 }), /x needs 6 elements/],
  [(device, x) => linear(device, { w: x, x, y: x }, { m: 2, k: 2, n: 1, epsilon: 1 }), /there is no gain/],
  [(device, x) => linear(device, { w: x, x, y: x }, { m: 2, k: 2 }), /room for 2 rows of x. Say how many .* with n/],
  [(device, x) => gatedLinear(device, { gate: x, up: x, x, y: x }, { m: 1, k: 1 }), /room for 4 rows/],
  [(device, x) => project(device, { x, y: x }, { ...one(x), n: undefined }), /room for 2 rows/],
  [
    (device, x) => linear(device, { w: x, x, y: x }, { m: 2, k: 2, n: 1, tiling: { method: 'tiles' } }),
    /need f16 activations/,
  ],
  [
    (device, x) => gatedLinear(device, { gate: x, up: x, x, y: x }, { m: 1, k: 2, n: 1, weights: { gat: 'F32' } }),
    /no "gat"/,
  ],
  [(device, x) => project(device, { x, y: x }, one(x, { m: 3 })), /w needs 24 bytes/],
  [(device, x) => project(device, { x, y: x, gains: x }, one(x)), /no buffer "gains"/],
  [(device, x) => project(device, { x, y: x }, one(x, { m: 1, hook: { ...hook, pair: (i) => [i, i] } })), /an even m/],
])('bad arguments %# are refused', async (call, message) => {
  const program = Gpu.withDevice(function* (device) {
    yield* call(device, yield* floats(device, [1, 2, 3, 4]));
  });
  expect(await run(cpu())(program)()).toMatchObject({
    left: { tag: 'invalid-argument', message: expect.stringMatching(message) },
  });
});
