/** WESL, naga_oil's `#import`, wgpu's dialect, and extensions. */
import { posix } from 'node:path';
import { readWgsl } from 'isokernel/formats';
import { describe, expect, test } from 'vitest';
import { backends } from '../support/backends.js';
import { deviceFor, faultOf, outputOf, shaderOf } from './support.js';

const files = {
  'app/util.wesl': `import super::maths::scale::factor;
    const_assert factor > 0;
    fn twice(x: i32) -> i32 { return helper(x) * factor; }
    fn helper(x: i32) -> i32 { return max(x, select(0, 1, x--1 < 2) >> 1); }
    fn unused() { nonsense(); }
    @if(BIG) const size = 100; @elif(SMALL && !BIG) const size = 1; @else const size = 10;`,
  'app/maths/scale.wgsl': 'import super::super::state::count; const factor = 2; fn bump() { count++; }',
  'app/state.wesl': 'enable subgroups; var<private> count = 0; struct Pair { a: i32, @if(BIG) big: f32, b: i32 }',
  'app/broken.wesl': 'const fine = 1;\nfn wrong() -> i32 { return true; }',
  'app/unparsed.wesl': '\nfn f( {}',
  'app/noise.wgsl': `#define_import_path engine::noise
    #import "maths/scale.wgsl"::factor
    const seed = #{SEED};
    fn hash(x: i32) -> i32 { return x * factor + seed; }`,
  'app/shadows.wesl': `const a = 2; const b = 3; const c = 4; const d = 5; const e = 1; const g = 2; alias T = i32;
    fn locals() -> i32 { let a = a + 1; const b = b + 1; var c: array<i32, c>; @if(!A) let d = d * 2; @else let d = 0;
      var sum = 0; for (var e = e; e < 3; e++) { sum += e; } return a + b + c[3] + d + sum; }
    fn parameters(T: T, g: i32, list: array<T, g>) -> T { return T + g + list[1]; }`,
  'app/plain.wgsl': 'const seven = 7;',
};

function include(name: string, from: string) {
  const file = posix.join(posix.dirname(from), name);
  return file in files ? { file, text: files[file] } : undefined;
}

const options = (defines = {}) => ({ file: 'app/main.wesl', include, defines });

describe.each(backends)('on $name', (backend) => {
  const context = deviceFor(backend);

  test.each([
    ['import package::util::twice;', 'put(twice(4));', {}, [8]],
    [
      'import super::util::{twice as double}; fn helper() {} fn max() {}',
      'let twice = 3; put(double(twice));',
      {},
      [6],
    ],
    ['import package::util;', 'var a: array<i32, util::size>; put(util::size + a[9]);', {}, [10]],
    ['', 'put(package::util::size);', { BIG: true, SMALL: true }, [100]],
    ['', 'put(package::util::size);', { BIG: 0, SMALL: true }, [1]],
    ['', 'package::maths::scale::bump(); package::state::count += 2; put(package::state::count);', {}, [3]],
    [
      'import package::shadows::{locals, parameters}; const a = 9; const b = 9; const c = 1; const d = 9; const e = 9;',
      'put(locals()); put(parameters(1, 2, array(3, 4)));',
      {},
      [20, 7],
    ],
    ['import package::util::size;', 'let size = size + 1; put(size);', {}, [11]],
    ['import package::state::Pair;', 'put(Pair(1, 2).b);', {}, [2]],
    [
      'fn f(@if(A) a: i32, b: i32) -> i32 { return b; }',
      '@if(A) put(1); @else { put(N); } @if(!A) put(f(N));',
      { N: 5 },
      [5, 5],
    ],
    ['import constants::{N};', 'put(N + constants::M);', { N: 5, M: 2 }, [7]],
    ['const a = 1;\n#import engine::{\n  noise::{hash, seed as s},\n}', 'put(hash(s));', { SEED: 3 }, [9]],
    ['#import engine::noise as n\n#import engine::noise hash, seed', 'put(n::hash(seed) + hash(0));', { SEED: 1 }, [4]],
    ['#import "plain.wgsl"\n#import "plain.wgsl"\n#import "util.wesl" as u', 'put(u::twice(seven));', {}, [14]],
    ['#ifdef A\nconst c = 1;\n#else ifdef B\nconst c = 2;\n#else\nconst c = 3;\n#endif', 'put(c);', {}, [3]],
    ['', 'subgroupBarrier(); put(subgroupAdd(one) + i32(countOneBits(subgroupBallot().x)));', {}, [2]],
  ])('%s %s with %j', async (declarations, body, defines, expected) => {
    expect(faultOf(shaderOf(declarations, body), options(defines))).toBeUndefined();
    expect(await outputOf(context(), shaderOf(declarations, body), expected.length, options(defines))).toEqual(
      expected,
    );
  });
});

test.each([
  ['put(package::broken::wrong());', /expected i32/, 'app/broken.wesl', 2, 28],
  ['put(package::broken::fine + 0.5);', /expected i32/, 'app/main.wesl', 7, 7],
  ['put(package::unparsed::f());', /never closed/, 'app/unparsed.wesl', 2, 5],
  ['put(package::broken::absent);', /cannot find package::broken::absent/, 'app/main.wesl', 7, 7],
  ['put(package::elsewhere::noise::seed);', /cannot find/, 'app/main.wesl', 7, 7],
  ['put(engine::noise::seed);', /SEED. has no value/, 'app/noise.wgsl', 3, 18],
])('%s is refused in its own file', (body, message, file, line, column) => {
  expect(faultOf(shaderOf('', body), options())).toEqual({
    kind: 'invalid',
    message: expect.stringMatching(message),
    at: { file, line, column },
  });
});

test.each([
  ['enable atomic_vec2u_min_max; var<workgroup> a: atomic<vec2u>;', ''],
  ['enable wgpu_ray_query;', 'var query: ray_query;'],
  ['@group(0) @binding(1) var t: texture_external;', '_ = t;'],
  ['@group(0) @binding(1) var t: texture_storage_2d<r8unorm, write>;', '_ = t;'],
  ['@group(0) @binding(1) var t: texture_storage_2d<rgba8unorm, read_write>;', '_ = t;'],
  ['@group(0) @binding(1) var t: binding_array<texture_2d<f32>, 2>;', '_ = t;'],
  ['@group(0) @binding(1) var<storage> b: buffer<16>;', '_ = &b;'],
  ['', 'print(1);'],
  ['', 'let wide = u64(1);'],
])('%s %s is unsupported', (declarations, body) => {
  expect(faultOf(shaderOf(declarations, body))).toMatchObject({ kind: 'unsupported' });
});

test.each([
  ['enable clip_distances, subgroup_size_control; requires linear_indexing;', ''],
  ['@group(0) @binding(1) var t: texture_2d<f32>;', 'let u = t; put(i32(textureNumLevels(u)));'],
  ['var<push_constant> k: i32;', 'put(k);'],
])('%s %s is read', (declarations, body) => {
  expect(faultOf(shaderOf(declarations, body))).toBeUndefined();
});

test('a module that imports the root shares its variables, however its path is spelt', () => {
  const text = shaderOf('', 'package::back::f();');
  const texts = { 'main.wesl': text, 'back.wesl': 'fn f() { package::main::put(1); }' };
  const include = (file: string) => texts[file] && { file, text: texts[file] };
  expect(readWgsl(text, { file: './main.wesl', include }).bindings).toMatchObject([{ name: 'out' }]);
});

test('plain WGSL runs as it is written', () => {
  const text = shaderOf('enable subgroups; // import a::b;', 'put(subgroupAdd(one));');
  expect(readWgsl(text)).toMatchObject({ text });
  expect(readWgsl(text).runsAsPrinted).toBeUndefined();
});
