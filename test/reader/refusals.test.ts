import { array, f32, runPromise, Gpu } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { readWgsl } from 'isokernel/formats';
import { describe, expect, test } from 'vitest';
import { gpus } from '../support/backends.js';
import { deviceFor, faultOf, kernelOf, outputOf, shaderOf } from './support.js';

/** `§` marks where the fault is reported. */
const invalid: [declarations: string, body: string, message: RegExp][] = [
  ['', 'let a = 1§ let b = 2;', /expected ';'/],
  ['', 'let a = (1 + 2§];', /expected '\)'/],
  ['§/* open /* twice */', '', /never ends/],
  ['', 'let a = one & 1 §+ 2;', /needs parentheses/],
  ['', 'let §__a = 1;', /underscores/],
  ['', 'put(§TILE_SIZE);', /'TILE_SIZE' is not declared: is a define missing/],
  ['', 'let a = 1; let §a = 2;', /already declared/],
  ['const A = 1; const §A = 2;', '', /declared twice/],
  ['const A = B; const B = §A;', '', /in terms of itself/],
  ['fn f() { g(); } fn g() { §f(); }', 'f();', /recursion/],
  ['', 'let a = one §+ 1u;', /'\+' does not take \(i32, u32\)/],
  ['', 'let a: u32 = §-1;', /-1 does not fit in u32/],
  ['', 'let a: i32 = §1.0;', /expected i32, found abstract-float/],
  ['', 'let a = §1e39;', /does not fit in f32/],
  ['', 'let a = one §/ 0;', /constant zero/],
  ['', 'let a = one §<< 32;', /less than 32/],
  ['', 'const a = §sqrt(-1.0);', /no value/],
  ['', 'const a = 9223372036854775807 §+ 1;', /overflows/],
  ['', 'var a = array(1, 2); put(a[§2]);', /outside array<i32, 2>/],
  ['', 'put(groups.§w);', /no member 'w'/],
  ['', '§one = 2;', /only a var/],
  ['@group(0) @binding(1) var<storage> x: i32;', '§x = 1;', /read-only/],
  ['', 'if §one { }', /expected bool/],
  ['', 'const a = §one;', /run time/],
  ['const_assert §1 > 2;', '', /const_assert is false/],
  ['', '§put(1, 2);', /takes 1 arguments/],
  ['fn f(p: ptr<function, u32>) {}', 'var a = 1; f(§&a);', /expected ptr<function, u32>/],
  ['', '§max(one, 2);', /must be used/],
  ['@group(0) §@group(1) @binding(1) var<storage> x: i32;', '', /given twice/],
  ['', 'let a = §1h;', /enable f16/],
  ['enable §f17;', '', /expected an extension/],
  ['requires §magic;', '', /expected a language feature/],
  ['', 'switch one { case 1 {} case §1 {} default {} }', /twice/],
  ['', '§switch one { case 1 {} }', /default/],
  ['var<workgroup> a: atomic<i32>;', 'put(§a);', /atomic/],
  ['struct S { §a: array<f32>, b: f32 }', '', /last member/],
  ['fn unused() { let a: u32 = §true; }', '', /expected u32, found bool/],
  ['§fn f() -> i32 { if used > 0 { return 1; } }', 'put(f());', /without a result/],
  ['', 'if out[0] > 0 { §workgroupBarrier(); }', /barrier/],
  ['import package::other::f;', '§f();', /cannot find package::other::f/],
];

const marked = (text: string) => {
  const lines = text.slice(0, text.indexOf('§')).split('\n');
  return { file: 'bad.wgsl', line: lines.length, column: lines.at(-1)!.length + 1 };
};

test.each(invalid)('refuses %s %s', (declarations, body, message) => {
  const text = shaderOf(declarations, body);
  const fault = faultOf(text.replace('§', ''), { file: 'bad.wgsl' });
  expect(fault?.message).toMatch(message);
  expect(fault?.at).toEqual(marked(text));
});

test('entry points and constants that do not exist are named', () => {
  const text = 'override N: u32; @compute @workgroup_size(N) fn a() {} @compute @workgroup_size(1) fn b() {}';
  expect(faultOf(text)?.message).toMatch(/must be chosen: the shader has a, b/);
  expect(faultOf(text, { entry: 'c' })?.message).toMatch(/no compute entry point 'c'/);
  expect(faultOf(text, { entry: 'a' })?.message).toMatch(/'N' has no default/);
  expect(faultOf(text, { entry: 'a', constants: { N: 1.5 } })?.message).toMatch(/1.5 does not fit in u32/);
  expect(faultOf(text, { entry: 'b', constants: { M: 1 } })?.message).toMatch(/'M'.*no such override/);
  expect(faultOf('')?.message).toMatch(/no @compute/);
});

test('a race is reported on the lines of the files that it is in', async () => {
  const include = () => ({ file: 'lib/tile.wgsl', text: '\n\nfn fill(i: u32) { tile[i] = 1 + f32(i); }' });
  const source = readWgsl(
    `#include "tile.wgsl"
     var<workgroup> tile: array<f32, N>;
     @group(0) @binding(0) var<storage, read_write> out: array<f32>;
     @compute @workgroup_size(N) fn main(@builtin(local_invocation_index) i: u32) {
       fill(i);
       out[i] = tile[N - 1 - i];
     }`,
    { file: 'main.wgsl', include, defines: { N: 4 } },
  );
  const program = Gpu.withDevice(function* (device) {
    yield* device.dispatch(source, [yield* device.zeros(array(f32), 4)], { workgroups: 1 });
  });
  await expect(runPromise(cpu(), program)).rejects.toMatchObject({
    findings: [
      { kind: 'race', at: { file: 'main.wgsl', line: 6, column: 17 }, related: { file: 'lib/tile.wgsl', line: 3 } },
    ],
  });
});

describe.each(gpus.filter(({ name }) => name === 'webgpu'))('WebGPU', (backend) => {
  const context = deviceFor(backend);

  test('refuses all that we refuse', async () => {
    for (const [declarations, body] of invalid)
      await expect(
        outputOf(context(), shaderOf(declarations, body).replace('§', ''), 1),
        declarations + body,
      ).rejects.toMatchObject({ tag: 'compile' });
  });

  test("gives the compiler's messages on the original lines", async () => {
    const include = () => ({ file: 'part.wgsl', text: '#define LONG_NAME 1\nconst x = LONG_NAME + missing;' });
    await expect(outputOf(context(), shaderOf('#include "part.wgsl"', ''), 1, { include })).rejects.toMatchObject({
      findings: [
        {
          message: expect.stringContaining("unresolved value 'missing'"),
          at: { file: 'part.wgsl', line: 2, column: 23 },
        },
      ],
    });
  });

  test('runs a text that we cannot read', async () => {
    const text = shaderOf('', `put(one${' + one'.repeat(20)}); ${'if one > 1 {} else '.repeat(58)} { put(5); }`);
    expect(faultOf(text)?.message).toMatch(/nest too deep/);
    expect(await outputOf(context(), text, 2)).toEqual([21, 5]);
  });
});

test('the layout is known even where the reading is not', () => {
  const source = readWgsl(`
    @group(1) @binding(2 + 1) var<storage, read_write> odd: array<u8>;
    @group(0) @binding(0) var<uniform> scale: f32;
    @group(0) @binding(1) var<storage> idle: f32;
    fn helper() { odd[0] = newBuiltin(scale); }
    @compute @workgroup_size(1) fn main() { helper(); }`);
  expect(source.reading._tag).toBe('Left');
  expect(source.unused).toEqual(['idle']);
  expect(source.bindings).toMatchObject([
    { name: 'scale', space: 'uniform', type: 'f32' },
    { name: 'odd', group: 1, binding: 3, access: 'read-write', type: array('u32') },
  ]);
});

describe('limits', () => {
  const doubling = (count: number, line: (i: number) => string) =>
    Array.from({ length: count }, (_, i) => line(i + 1)).join('\n');
  test.each([
    ['size', ' '.repeat(2 ** 22), '', /longer than/],
    ['tokens', ';'.repeat(2 ** 19), '', /tokens/],
    ['brackets', '', `put(${'('.repeat(5000)}1${')'.repeat(5000)});`, /brackets nest/],
    ['unary operators', '', `put(${'~'.repeat(5000)}1);`, /too deeply/],
    ['binary operators', '', `put(1${'+1'.repeat(20000)});`, /nest more than/],
    ['members', '', `put(groups${'.xyz'.repeat(20000)});`, /nest more than/],
    ['else if', '', `${'if true {} else '.repeat(5000)} {}`, /too deeply/],
    ['calls', `fn f0() {}\n${doubling(3000, (i) => `fn f${i}() { f${i - 1}(); }`)}`, 'f3000();', /nest more than/],
    [
      'constants',
      `const c0 = 0;\n${doubling(3000, (i) => `const c${i} = c${i - 1};`)}`,
      'put(c3000);',
      /nest more than/,
    ],
    [
      'macros',
      `#define M0 1\n${doubling(40, (i) => `#define M${i} M${i - 1}+M${i - 1}`)}`,
      'put(M40);',
      /macros expand/,
    ],
    ['types', `alias S0 = f32;\n${doubling(40, (i) => `struct S${i} { a: S${i - 1}, b: S${i - 1} }`)}`, '', /parts/],
    ['nested types', `alias A0 = f32;\n${doubling(99, (i) => `alias A${i} = array<A${i - 1}, 1>;`)}`, '', /type nests/],
    ['values', `const v0 = 1;\n${doubling(40, (i) => `const v${i} = array(v${i - 1}, v${i - 1});`)}`, '', /scalars/],
    ['memory', 'var<private> a: array<f32, 1 << 40>;', '', /4 GiB/],
    ['includes', '#include "self"', '', /include itself/],
  ])('%s', (_, declarations, body, message) => {
    const include = () => ({ file: 'self', text: '#include "self"' });
    expect(faultOf(shaderOf(declarations, body), { include })?.message).toMatch(message);
  });

  test('copies of functions', () => {
    const pointers = (count: number, name: (i: number) => string) =>
      Array.from({ length: count }, (_, i) => name(i)).join();
    const level = (i: number) => {
      const passed = (last: string) => `${pointers(i, (j) => `p${j}`)}, ${last}`;
      return `fn f${i}(${pointers(i, (j) => `p${j}: ptr<private, i32>`)}) { ${i < 30 ? `f${i + 1}(${passed('&a')}); f${i + 1}(${passed('&b')});` : ''} }`;
    };
    expect(
      faultOf(shaderOf(`var<private> a = 0; var<private> b = 0; ${doubling(30, level)}`, 'f1(&a);'))?.message,
    ).toMatch(/too large/);
  });

  test('are above what real shaders need', () => {
    expect(
      kernelOf(shaderOf('', `put(one${' + one'.repeat(500)}); ${'put(1);'.repeat(5000)}`)).body.length,
    ).toBeGreaterThan(5000);
  });
});
