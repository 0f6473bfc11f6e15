/** What drivers get wrong must come out right from a user's WGSL text, as it does from a kernel. */
import { array, f32 } from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { describe, expect, test } from 'vitest';
import { deviceFor } from '../reader/support.js';
import { gpus } from '../support/backends.js';

/** Each of two invocations has its index in `g` and a zero that no compiler can fold in `zero`, and writes `y[g]`. */
const shader = (body, declarations = '') => `${declarations}
@group(0) @binding(0) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u) {
  let g = id.x;
  let zero = y[g];
  ${body}
}`;

const thrice = (body) => `for (var i = 0; i < 3 + i32(zero); i++) { ${body} }`;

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
  '`tanh` of a large number': ['y[g] = tanh(zero + 200);', 1],
  '`abs` of a choice with an infinity': [
    'let bits = 0x7f800000u; y[g] = abs(select(bitcast<f32>(bits), -1 - f32(g / 2), zero == 0));',
    1,
  ],
};

describe.each(gpus)('WGSL text on $name', (gpu) => {
  const context = deviceFor(gpu);
  const outputOf = (source) =>
    context().runPromise(function* (device) {
      const y = yield* device.zeros(array(f32), 2);
      yield* device.dispatch(source, { y }, { workgroups: 1 });
      return [...(yield* y.read())];
    });

  test.for(Object.keys(cases))('%s', async (name) => {
    const [body, expected, declarations] = cases[name];
    expect(await outputOf(readWgsl(shader(body, declarations)))).toEqual([expected, expected]);
  });
});
