/** What drivers get wrong must come out right from a user's WGSL text, as it does from a kernel. */
import { readFileSync } from 'node:fs';
import { array, f32, openContext } from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { printWgsl } from 'isokernel/wgsl';
import { describe, expect, test } from 'vitest';
import { forWebgpu } from '../../cli/webgpu-kernel.js';
import { deviations, isAtRisk } from '../../interpreters/wgsl/on-demand/deviations.js';
import { withInitialisers } from '../../interpreters/wgsl/on-demand/initialisers.js';
import { deviceFor, kernelOf } from '../reader/support.js';
import { gpus, onDeno } from '../support/backends.js';
import { plainDawn } from '../webgpu/support.js';
import { range } from './harness.js';

/** Each of two invocations has its index in `g` and a zero that no compiler can fold in `zero`, and writes `y[g]`. */
const shader = (body, declarations = '') => `${declarations}
@group(0) @binding(0) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u) {
  let g = id.x;
  let zero = y[g];
  ${body}
}`;

const thrice = (body) => `for (var i = 0; i < 3 + i32(zero); i++) { ${body} }`;

const integers = 'let a = i32(zero + 8); let b = i32(zero + 9); let c = i32(zero + 70);';

/** A body, what it writes, and perhaps declarations. */
const cases = {
  'a scalar in a loop': [thrice('var a: f32; a += 1; y[g] = a;'), 1],
  'a vector in a loop': [thrice('var<function> a : vec2<f32>; a.x += 1; y[g] = a.x;'), 1],
  'an array in a loop': [thrice('var a: array<f32, /* ; */ 4>; a[g] += 1; y[g] = a[g];'), 1],
  'an array of constants in a loop': [thrice('var a: array<f32, 4>; y[g] = a[g] + 1; a[1] = 7;'), 1],
  'a struct in a branch in a loop': [
    thrice('if zero == 0 { var a: S; a.x += 1; y[g] = a.x; }'),
    1,
    'struct S { x: f32 }',
  ],
  'a variable in a `while`': ['var i = 0; while i < 3 { var a: f32; a += 1; y[g] = a; i++; }', 1],
  'a variable that `continuing` uses': [
    'var i = 0; loop { var a: f32; a += 1; continuing { y[g] = a; i++; break if i == 3; } }',
    1,
  ],
  'the counter of an inner loop': [thrice('for (var j: i32; j < 2; j++) { y[g] += 1; }'), 6],
  'a variable of a function that a loop calls': [
    thrice('y[g] = h();'),
    1,
    'fn h() -> f32 { var a: f32; a += 1; return a; }',
  ],
  'a conversion to f16 and back': ['y[g] = f32(f16(zero + 2049));', 2048, 'enable f16;'],
  'a vector to f16 and back': ['let h = vec2h(vec2f(zero + 2049)); y[g] = vec2f(h).y;', 2048, 'enable f16;'],
  'f16 and back through a variable': ['var h = f16(zero + 2049); y[g] = f32(h);', 2048, 'enable f16;'],
  'f16 and back through a component': ['let h = vec2h(vec2f(zero + 2049)); y[g] = f32(h.y);', 2048, 'enable f16;'],
  'f16 and back through calls': [
    'y[g] = wide(narrow(zero + 2049));',
    2048,
    'enable f16; fn narrow(x: f32) -> f16 { return f16(x); } fn wide(h: f16) -> f32 { return f32(h); }',
  ],
  '`tanh` of a large number': ['y[g] = tanh(zero + 200);', 1],
  '`tanh` of the largest number that is left to the driver': ['y[g] = round(tanh(clamp(zero + 200, -44, 44)));', 1],
  '`abs` of a choice with an infinity': [
    'let bits = 0xff800000u; y[g] = clamp(abs(select(bitcast<f32>(bits), 1.0, zero != 0)), -4, 4);',
    4,
  ],
  '`abs` of a choice with an infinity from a function': [
    'y[g] = clamp(abs(vec2f(select(float(0xff800000u), 1.0, zero != 0))).y, -4, 4);',
    4,
    'fn float(bits: u32) -> f32 { return bitcast<f32>(bits); }',
  ],
  'a subtraction from zero inside a minimum': [`${integers} y[g] = f32(min(a, min(b, 0 - c)));`, -70],
  'a product with -1 inside a minimum': [`${integers} y[g] = f32(min(a, min(b, c * -1)));`, -70],
  'a translated function that returns inside a loop': [
    'y[g] = first(tanh(zero + 200));',
    1,
    'fn first(x: f32) -> f32 { loop { return x; } }',
  ],
  'a translated `frexp` of f16': ['y[g] = f32(frexp(f16(tanh(zero + 200))).exp);', 1, 'enable f16;'],
};

const aliasing = 'fn both(a: ptr<function, f32>, b: ptr<function, f32>) { *a = 1; *b = 2; }';

const outputOn = (context, source) =>
  context.runPromise(function* (device) {
    const y = yield* device.zeros(array(f32), 2);
    yield* device.dispatch(source, { y }, { workgroups: 1 });
    return [...(yield* y.read())];
  });

describe.each(gpus)('WGSL text on $name', (gpu) => {
  const context = deviceFor(gpu);
  const outputOf = (source) => outputOn(context(), source);

  test.for(Object.keys(cases))('%s', async (name) => {
    const [body, expected, declarations] = cases[name];
    expect(await outputOf(readWgsl(shader(body, declarations)))).toEqual([expected, expected]);
    if (context().device.abilities.software)
      expect(await outputOf(kernelOf(shader(body, declarations))), 'as a kernel').toEqual([expected, expected]);
  });

  test('a uniform whose member is placed by its own `@align`', async () => {
    const declarations = `struct A { @align(16) x: f32 } struct B { first: f32, a: A }
      @group(0) @binding(1) var<uniform> b: B;`;
    const values = await context().runPromise(function* (device) {
      const y = yield* device.zeros(array(f32), 2);
      const b = { first: 3, a: { x: 5 } };
      yield* device.dispatch(readWgsl(shader('y[g] = b.a.x;', declarations)), { y, b }, { workgroups: 1 });
      return [...(yield* y.read())];
    });
    expect(values).toEqual([5, 5]);
  });

  test.for([0, 1])('subgroup matrices whose rows are %i further apart than they are long', async (gap) => {
    const side = context().device.abilities.matrices.some(({ m }) => m === 8) ? 8 : 16;
    const type = (use, element) => `subgroup_matrix_${use}<${element}, ${side}, ${side}>`;
    const load = (use) => `subgroupMatrixLoad<${type(use, 'f16')}, row_major>(&factor, 0, ${side + gap})`;
    const text = `enable f16, subgroups, chromium_experimental_subgroup_matrix;
      @group(0) @binding(0) var<storage, read_write> y: array<f32>;
      var<workgroup> factor: array<f16, 512>;
      @compute @workgroup_size(32) fn main(@builtin(local_invocation_index) own: u32) {
        for (var i = own; i < 512; i += 32) { factor[i] = f16(i % 7); }
        workgroupBarrier();
        for (var i = 0; i < 2; i++) {
          var sums: array<${type('result', 'f32')}, 1>;
          sums[0] = subgroupMatrixMultiplyAccumulate(${load('left')}, ${load('right')}, sums[0]);
          subgroupMatrixStore<row_major>(&y, 0, sums[0], ${side});
        }
      }`;
    expect(isAtRisk(kernelOf(text))).toBe(gap === 1);
    const values = context().runPromise(function* (device) {
      const y = yield* device.zeros(array(f32), side * side);
      yield* device.dispatch(readWgsl(text), { y }, { workgroups: 1 });
      return [...(yield* y.read())];
    });
    // Aligned text runs as it is, so a device that has no matrices refuses it.
    if (gap === 0 && gpu.name === 'webgpu' && context().device.abilities.matrices.length === 0)
      return expect(values).rejects.toMatchObject({ tag: 'compile' });
    const cell = (row, column) => (row * (side + gap) + column) % 7;
    const product = (row, column) => range(side).reduce((sum, k) => sum + cell(row, k) * cell(k, column), 0);
    expect(await values).toEqual(range(side * side).map((i) => product(Math.floor(i / side), i % side)));
  });

  if (gpu.name !== 'webgpu') return;

  test('text that could not be read gets its initialisers', async () => {
    const source = readWgsl(shader(cases['a scalar in a loop'][0]));
    expect(await outputOf({ ...source, reading: { _tag: 'Left', left: [] } })).toEqual([1, 1]);
  });

  test('a device without f16 runs valid text that is translated', async () => {
    await using plain = await openContext(plainDawn());
    const [body, expected, declarations] = cases['a conversion to f16 and back'];
    expect(await outputOn(plain, readWgsl(shader(body, declarations)))).toEqual([expected, expected]);
  });

  // naga does not look for aliases.
  if (onDeno) return;

  test.for([
    ['runs as it is', ''],
    ['would be translated', 'y[g] = tanh(zero);'],
    ['would get an initialiser', thrice('var a: f32; y[g] = a;')],
  ])('the compiler refuses aliased pointers in text that %s', async ([, before]) => {
    const text = shader(`${before} var z = 0.0; both(&z, &z); y[g] += z;`, aliasing);
    const column = text.split('\n')[5].lastIndexOf('&z') + 1;
    await expect(outputOf(readWgsl(text))).rejects.toMatchObject({
      tag: 'compile',
      findings: [{ message: expect.stringContaining('alias'), at: { line: 6, column } }],
    });
  });
});

test.for([
  ['a variable outside any loop', `var a: f32; ${thrice('a += 1;')} y[g] = a;`],
  ["a loop's own counter", 'for (var i: i32; i < 2; i++) { y[g] += 1; }'],
  ['initialised variables in a loop', thrice('var a: vec2<f32>= vec2f(1); var b = a.x; /* var c: f32; */ y[g] = b;')],
  ['a name that holds a keyword', '{ let for_all = 1.0; { var a: f32; y[g] = a + for_all; } }'],
  ['a clamped `tanh`', 'y[g] = tanh(clamp(vec2f(zero), vec2f(-9), vec2f(9))).x;'],
  ['`abs` with no infinity', 'y[g] = abs(bitcast<f32>(g));'],
  ['a minimum with no negation', `${integers} y[g] = f32(min(a - 1, min(b, c * 2)));`],
  [
    'a subgroup matrix whose stride is masked',
    'subgroupMatrixStore<row_major>(&y, 0, subgroup_matrix_result<f32, 8, 8>(), arrayLength(&y) & ~7u);',
    'enable chromium_experimental_subgroup_matrix;',
  ],
  ['arithmetic in f16', 'y[g] = f32(f16(zero) * 3);', 'enable f16;'],
  [
    'a tile of f16',
    'h[g] = f16(zero); workgroupBarrier(); y[g] = f32(h[0]);',
    'enable f16; var<workgroup> h: array<f16, 2>;',
  ],
])('text with %s runs as it is', ([, body, declarations]) => {
  const text = shader(body, declarations);
  expect([isAtRisk(kernelOf(text)), withInitialisers(text)]).toEqual([false, text]);
});

test('what `emit` prints has the cures that only text needs', () => {
  const [body, , declarations] = cases['f16 and back through a variable'];
  expect(printWgsl(forWebgpu(readWgsl(shader(body, declarations)))).right).toContain('quantizeToF16');
});

test("each deviation in the manual says what becomes of a user's text, and those that translate it are in the table", () => {
  const manual = readFileSync(new URL('../../docs/backends.md', import.meta.url), 'utf8');
  const rows = manual.slice(manual.indexOf('| Deviation |')).split('\n\n')[0].trim().split('\n').slice(2);
  const fates = rows.map((row) => row.split(' | ')[3]);
  for (const fate of fates) expect(fate).toMatch(/^(Translated|Edited|Refused|As it is)/);
  expect(fates.filter((fate) => fate.startsWith('Translated'))).toHaveLength(deviations.length);
});
