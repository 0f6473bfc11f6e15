/** Both modes of single kernels. The first cases are the kinds of kernel for which other systems have given wrong gradients. */
import { either as E } from 'fp-ts';
import { array, bindingsOf, f16, f32, globalId, input, kernel, output, struct, u32, vec, when } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import {
  forwardKernel,
  reverseKernel,
  stopGradient,
  vjp,
  withGradient,
  withPartials,
  zeroGradient,
} from 'isokernel/grad';
import { describe, expect, test } from 'vitest';
import { useContext } from '../host/support.js';
import { backends } from '../support/backends.js';
import { bothModes, differences, expectClose, floats, range, shader, total, weightsFor } from './support.js';

const sample = [0.75, -1.25, 1.5, 0.5, -0.375, 1.125, 2, 0.875];
const product = (values: number[]) => values.reduce((a, b) => a * b, 1);
const each = 'for (var k = 0u; k < n; k++)';

type Case = [title: string, wgsl: string, f: (x: number[]) => number[], options?: object];

const cases: Case[] = [
  [
    'a value that is used after a run-time loop',
    `var p = 1.0; ${each} { p *= x[k]; } y[0] = p * p;`,
    (x) => [product(x) ** 2],
  ],
  [
    'nested run-time loops',
    `var s = 0.0; ${each} { for (var j = 0u; j < k; j++) { s += x[k] * x[j]; } } y[0] = s;`,
    (x) => [total(x.map((a, k) => a * total(x.slice(0, k))))],
  ],
  [
    'continue in a search for the maximum',
    `var best = -9.0; ${each} { let v = x[k] * x[k]; if v <= best { continue; } best = v; } y[0] = best;`,
    (x) => [Math.max(...x.map((a) => a * a))],
  ],
  ["the reciprocal of a loop's sum", `var s = 1.0; ${each} { s += x[k]; } y[0] = 1 / s;`, (x) => [1 / (1 + total(x))]],
  [
    'nested loops with constant bounds and early exits',
    `var h = 0.5; for (var a = 0u; a < 4; a++) { for (var b = 0u; b < 6; b++) { if b > a + n - 7 { break; } h = h * x[a + b] / 2 + x[b]; } } y[0] = h;`,
    (x) => [range(4).reduce((outer, a) => range(a + 2).reduce((h, b) => (h * x[a + b]) / 2 + x[b], outer), 0.5)],
  ],
  [
    'a loop with a vector result',
    `var v = vec3f(1, 2, 3); ${each} { v = v.yzx * x[k] + vec3f(0, x[k], 1); } y[0] = v.x; y[1] = v.y; y[2] = v.z;`,
    (x) => x.reduce(([a, b, c], s) => [b * s, c * s + s, a * s + 1], [1, 2, 3]),
  ],
  [
    'a vector that is loaded in a loop',
    `var s = vec2f(); for (var k = 0u; k < n; k += 2) { let v = vec2f(x[k], x[k + 1]); s += v * v[(k / 2) % 2]; } y[0] = s.x; y[1] = s.y;`,
    (x) => [0, 1].map((part) => total(range(4).map((k) => x[2 * k + part] * x[2 * k + (k % 2)]))),
  ],
  [
    'a broadcast through workgroup memory',
    `if i == 0 { lead = x[2] * x[3]; } workgroupBarrier(); y[i] = lead * x[i];`,
    (x) => x.map((a) => a * x[2] * x[3]),
    { size: 8, before: 'var<workgroup> lead: f32;' },
  ],
  [
    'a local sum of five terms',
    `var s = 0.0; for (var k = 0; k < 5; k++) { s += x[i]; } y[i] = s;`,
    (x) => x.map((a) => 5 * a),
    { size: 8 },
  ],
  [
    'two ways to accumulate, and a product in place',
    `var s = 0.0; y[2] = 1; ${each} { y[0] += x[k] * x[k]; s = s + x[k] * x[k]; y[2] *= x[k]; } y[1] = s;`,
    (x) => [total(x.map((a) => a * a)), total(x.map((a) => a * a)), product(x)],
  ],
  [
    'a local array that is overwritten, a switch, and a function that returns from a loop',
    `var a = array(1.0, 2.0, 3.0); ${each} { switch k % 3 { case 0u: { a[k % 2] *= x[k]; } case 1u: { continue; } default: { a[2] = upTo(a[0], k) * a[2]; } } } y[0] = a[0] * a[1] + a[2];`,
    (x) => [x[0] * x[6] * 2 * x[3] + 3 * x[0] ** 3 * x[0] ** 6],
    {
      before:
        'fn upTo(v: f32, last: u32) -> f32 { var p = v; for (var j = 0u; ; j++) { if j == last { return p; } p *= v; } }',
    },
  ],
  [
    'a tree of products in workgroup memory, over two workgroups',
    `let own = i % 4; tile[own] = x[i]; for (var d = 2u; d > 0; d /= 2) { workgroupBarrier(); if own < d { tile[own] *= tile[own + d]; } } if own == 0 { y[i / 4] = tile[0]; }`,
    (x) => [product(x.slice(0, 4)), product(x.slice(4))],
    { size: 4, workgroups: 2, before: 'var<workgroup> tile: array<f32, 4>;' },
  ],
  [
    'subgroup sums and shuffles',
    `let v = x[i]; y[i] = subgroupAdd(v * v) * v + subgroupShuffleXor(subgroupShuffleXor(v, 1) * v, 1) / subgroupShuffleXor(v, 1);`,
    (x) => range(4).map((i) => total(x.slice(0, 4).map((a) => a * a)) * x[i] + x[i]),
    { size: 4 },
  ],
  [
    'matrices and structs',
    `let b = Body(mat2x2f(x[0], x[1], x[2], x[3]), vec2f(x[4], x[5])); let v = b.m * b.v; y[0] = length(v); y[1] = determinant(b.m * transpose(b.m));`,
    ([a, b, c, d, e, f]) => [Math.hypot(a * e + c * f, b * e + d * f), (a * d - b * c) ** 2],
    { before: 'struct Body { m: mat2x2f, v: vec2f }' },
  ],
  [
    'a gather whose indices repeat',
    `y[i] = x[(i * i) % 5] * x[i];`,
    (x) => x.map((a, i) => a * x[(i * i) % 5]),
    { size: 8 },
  ],
  [
    'branches that are not taken, and would give NaN',
    `let v = x[i]; var r = v; if v > 0 { r = log(v); } y[i] = r + select(v, sqrt(v), v > 0);`,
    (x) => x.map((a) => (a > 0 ? Math.log(a) + Math.sqrt(a) : 2 * a)),
    { size: 8 },
  ],
];

const longLoop = shader(`var h = x[i]; for (var k = 0u; k < 100 * n; k++) { h = h * (1 - h * h / 512); } y[i] = h;`, {
  size: 4,
});
const afterLongLoop = (x: number[]) => x.map((start) => range(800).reduce((h) => h * (1 - (h * h) / 512), start));

describe.each(backends)('on $name', ({ executor }) => {
  const { resultOf } = useContext(executor());

  test.each(cases)('%s', async (_, body, f, options) => {
    const wanted = differences(f, sample);
    const got = await resultOf((device) => bothModes(device, shader(body, options), sample, wanted.y.length, options));
    for (const key of ['y', 'gradient', 'tangent']) expectClose(got[key], wanted[key]);
  });

  test('a tape is measured, or else is as long as it is told to be', async () => {
    for (const tape of [undefined, 800]) {
      const { gradient } = await resultOf((device) => bothModes(device, longLoop, sample, 8, { workgroups: 2, tape }));
      expectClose(gradient, differences(afterLongLoop, sample).gradient, 2 ** 12);
    }
  });
});

describe.each(backends)('a tape that is too short, on $name', ({ name, executor }) => {
  const { resultOf, errorOf } = useContext(executor());
  const job = (device) => bothModes(device, longLoop, sample, 8, { workgroups: 2, tape: 799 });

  test('gives no number', async () => {
    if (name === 'cpu') expect((await errorOf(job)).message).toMatch(/The tape was too short/);
    else expect((await resultOf(job)).gradient).toEqual(sample.map(() => NaN));
  });
});

describe('on the evaluator', () => {
  const { resultOf, errorOf } = useContext(cpu());
  const slopesOf = async (source, values: number[]) => {
    const { gradient, tangent } = await resultOf((device) => bothModes(device, source, values, values.length));
    const weights = weightsFor(values.length);
    expect(gradient).toEqual(tangent);
    return gradient.map((d, i) => d / weights[i] + 0);
  };
  const mapping = (f) =>
    kernel({ workgroup: [4], bindings: { x: input(floats), y: output(floats) } }, ({ x, y }) =>
      when(globalId.x.lt(x.length), y.at(globalId.x).store(f(x.at(globalId.x)))),
    );

  test.each([
    ...[
      'exp',
      'log',
      'log2',
      'sqrt',
      'sin',
      'cos',
      'tan',
      'asin',
      'acos',
      'atan',
      'sinh',
      'cosh',
      'tanh',
      'asinh',
      'atanh',
    ].map((name) => [`${name}(v)`, Math[name]]),
    ['acosh(v + 1) + exp2(v) + inverseSqrt(v)', (v) => Math.acosh(v + 1) + 2 ** v + v ** -0.5],
    ['pow(v, 3 * v) + atan2(v, 1 - v) + 2 % v', (v) => v ** (3 * v) + Math.atan2(v, 1 - v) + (2 % v)],
    [
      'smoothstep(0.125, 2 * v + 1, v) + mix(v, v * v, v)',
      (v) => ((t) => t * t * (3 - 2 * t))((v - 0.125) / (2 * v + 0.875)) + v + (v * v - v) * v,
    ],
    [
      'fract(3 * v) + ldexp(v, 3) + frexp(v).fract + modf(5 * v).fract + degrees(v)',
      (v) => v * (3 + 8 + 2 ** -Math.ceil(Math.log2(v)) + 5 + 180 / Math.PI),
    ],
    [
      'normalize(vec3f(v, 1, 2)).x + cross(vec3f(v, 1, 2), vec3f(3, v, v)).z + distance(vec2f(v, 0), vec2f(2, v))',
      (v) => v / Math.hypot(v, 1, 2) + v * v + Math.hypot(v - 2, v),
    ],
  ])('the derivative of %s', async (text, f) => {
    const values = [0.3125, 0.5625, 0.875];
    const got = await resultOf((device) =>
      bothModes(device, shader(`let v = x[i]; y[i] = ${text};`, { size: 3 }), values, 3),
    );
    const wanted = differences((x) => x.map((v) => f(v)), values);
    for (const key of ['gradient', 'tangent']) expectClose(got[key], wanted[key]);
  });

  test.each([
    ['abs(v)', [-1, 0, 1]],
    ['max(v, 0)', [0, 1, 1]],
    ['max(0, v)', [0, 0, 1]],
    ['min(v, 0)', [1, 1, 0]],
    ['clamp(v, -1, 0)', [1, 1, 0]],
    ['floor(v) + sign(v) + step(0, v) + f32(i32(v))', [0, 0, 0]],
    ['length(vec2f(v, 0))', [-1, 0, 1]],
  ])('at a kink, %s has the slopes %j', async (text, slopes) => {
    expect(await slopesOf(shader(`let v = x[i]; y[i] = ${text};`, { size: 3 }), [-1, 0, 1])).toEqual(slopes);
  });

  test.each([
    ['atan2(x[i], 3e25)', 4e25, 3 / 25e25],
    ['atan2(3e-25, x[i])', 4e-25, -3e25 / 25],
    ['asinh(x[i])', -1e25, 1e-25],
    ['acosh(x[i])', 1e25, 1e-25],
  ])('%s has its slope at %d, whose square is no f32', async (value, x, slope) => {
    expectClose(await slopesOf(shader(`y[i] = ${value};`), [x]), [slope], 2 ** 20);
  });

  test('the slopes of tanh and atan keep their digits where those flatten out', async () => {
    const xs = [0, 0.5, 5, -10, 30, 1e15, -3e38, Infinity];
    for (const [name, slope] of Object.entries({ tanh: (x) => Math.cosh(x) ** -2, atan: (x) => 1 / (1 + x * x) })) {
      const got = await slopesOf(shader(`y[i] = ${name}(x[i]);`, { size: xs.length }), xs);
      xs.forEach((x, i) => expectClose([got[i]], [Math.fround(slope(x))], 2 ** 18));
    }
  });

  test("a gradient is stopped, replaced, or given by the user's own rule", async () => {
    const cube = withPartials(
      (v) => v.bitcast(u32).bitcast(f32).mul(v).mul(v),
      ([v]) => [v.mul(v).mul(3)],
    );
    const inText = shader('y[i] = x[i] * stop_gradient(x[i]);', {
      size: 2,
      before: 'fn stop_gradient(v: f32) -> f32 { return v; }',
    });
    expect(
      await slopesOf(
        mapping((v) => v.mul(stopGradient(v))),
        [2, 3],
      ),
    ).toEqual([2, 3]);
    expect(await slopesOf(inText, [2, 3])).toEqual([2, 3]);
    expect(
      await slopesOf(
        mapping((v) => withGradient(v.round(), v)),
        [2.25, 3],
      ),
    ).toEqual([1, 1]);
    expect(await slopesOf(mapping(cube), [2, 3])).toEqual([12, 27]);
  });

  test('halves in a struct get gradients of f32, and what is added atomically gets its total’s', async () => {
    const items = array(struct({ slot: u32, size: vec(2, f16) }));
    const bindings = { x: input(items), y: output(array('atomic<f32>')) };
    const areas = kernel({ workgroup: [2], bindings }, ({ x, y }) => {
      const { slot, size } = x.at(globalId.x);
      return y.at(slot).atomicAdd(size.x.mul(size.y).to(f32));
    });
    const gradient = await resultOf(function* (device) {
      const x = yield* device.buffer(items, [
        { slot: 1, size: [2, 3] },
        { slot: 1, size: [5, 7] },
      ]);
      const [y, dx] = [yield* device.zeros(array('atomic<f32>'), 2), yield* zeroGradient(device, x)];
      yield* vjp(device, areas, { x, y }, { x: dx, y: yield* device.buffer(floats, [0, 2 ** -30]) }, { workgroups: 1 });
      return yield* dx.read();
    });
    expect(gradient.map(({ size }) => size.map((d) => d * 2 ** 30))).toEqual([
      [3, 2],
      [7, 5],
    ]);
  });

  test('a derivative of the wrong size or name is refused', async () => {
    const call = (name: string, length: number) =>
      function* (device) {
        const [x, y] = [yield* device.zeros(floats, 4), yield* device.zeros(floats, 4)];
        yield* vjp(
          device,
          mapping((v) => v),
          { x, y },
          { [name]: yield* device.zeros(floats, length) },
          { workgroups: 1 },
        );
      };
    expect((await errorOf(call('x', 3))).message).toMatch(/"x" needs 16 bytes/);
    expect((await errorOf(call('z', 4))).message).toMatch(/no binding "z"/);
  });
});

test.each([
  ['y[0] = bitcast<f32>(bitcast<u32>(x[0]) + 1);', /bits of a float/, [forwardKernel, reverseKernel]],
  ['y[0] = unpack2x16float(pack2x16float(vec2f(x[0]))).x;', /bits of a float/, [forwardKernel, reverseKernel]],
  ['y[atomicAdd(&next, 1)] = x[i] * x[i];', /depends on the order of invocations/, [reverseKernel]],
])('%s is refused with its line', (body, message, modes) => {
  const source = shader(body, { size: 4, before: 'var<workgroup> next: atomic<u32>;' });
  for (const mode of modes)
    expect(mode(source, ['x', 'y'])).toMatchObject({
      left: { findings: [{ message: expect.stringMatching(message), at: { file: 'test.wgsl', line: 5 } }] },
    });
});

test('an element that one invocation alone reaches needs no atomics', () => {
  const elementsOf = (body: string) =>
    E.map(({ kernel }) => bindingsOf(kernel).flatMap(({ name, type }) => (name.startsWith('d_') ? type.element : [])))(
      reverseKernel(shader(body, { size: 4 }), ['x', 'y'], { flat: true }),
    );
  expect(elementsOf('y[i] = x[i] * x[i];')).toEqual(E.right(['f32', 'f32']));
  expect(elementsOf('y[i] = x[i] * x[i + 1];')).toEqual(E.right(['atomic<f32>', 'f32']));
});
