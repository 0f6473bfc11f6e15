import { readWgsl } from 'isokernel/formats';
import { expect, test } from 'vitest';
import { faultOf, kernelOf, shaderOf } from './support.js';

const files: Record<string, string> = { a: '#pragma once\nin_a\n#include "b"', b: 'in_b X', bad: '\n#if 1' };
const include = (name: string) => (name in files ? { file: `lib/${name}`, text: files[name]! } : undefined);
const words = (text: string, defines = {}) => readWgsl(text, { include, defines }).text.trim().split(/\s+/).join(' ');

test.each([
  ['#define A B + 1\n#define B 2\nA AA xA 1A', {}, '2 + 1 AA xA 1A'],
  ['#define u 5\n#define e3 6\n1u 1.e3 u', {}, '1u 1.e3 5'],
  ['#define A A + B\n#define B A\nA', {}, 'A + A'],
  ['#define A 1 // why\nA\n#undef A\nA', {}, '1 A'],
  ['#define A 1\nA // A\n/* A\n#error no\n*/', {}, '1 // A /* A #error no */'],
  ['#define A 1 /* starts here\nand ends here */ A', {}, '1'],
  ['#define A 1\n#undef B\nA B C D', { A: 2, B: 'vec2<f32>', C: true, D: false }, '2 vec2<f32> 1 D'],
  ['#if defined(A) && !defined B\nyes\n#else\nno\n#endif', { A: 0 }, 'yes'],
  ['#if A > 8\n1\n#elif A / 3 == 1 \\\n || 1 / 0\n2\n#elif 1\n3\n#endif // A', { A: '4u' }, '2'],
  ['#if (1 << 4 | 0x3) % 7 - 5 || UNSET || -1 > 0 ? 0 : 1\nyes\n#endif', {}, 'yes'],
  ['#define EMPTY\n#if EMPTY\n[EMPTY]\n#endif', {}, '[]'],
  ['#ifdef A\n#if (\n#bogus\n#else\nno\n#endif\n#elifndef B\n  #  define C c\n#endif\nC', {}, 'c'],
  ['#include "a"\n#include <a>\n#define X 1\n#include "b"', {}, 'in_a in_b X in_b 1'],
])('preprocesses %j', (text, defines, expected) => expect(words(text, defines)).toBe(expected));

test.each([
  ['\n #else', 'main:2:2', /no #if/],
  ['#if 1\n#else\n#elif 1\n#endif', 'main:3:1', /after the #else/],
  ['#include "bad"\n#endif', 'lib/bad:2:1', /no #endif/],
  ['#include "absent"', 'main:1:1', /cannot find "absent"/],
  ['#if 1 +\n#endif', 'main:1:1', /expected a number or a name/],
  ['#if 1 / 0\n#endif', 'main:1:1', /divides by zero/],
  ['#define F(x) x', 'main:1:1', /parameters/],
  ['#ifdef\n#endif', 'main:1:1', /needs a name/],
  ['#error TILE must be 4', 'main:1:1', /TILE must be 4/],
  ['#embed a', 'main:1:1', /unknown directive/],
  ['#define LONG 1\n#define S (1 + 2 + 3)\nconst a = LONG + S + b;', 'main:3:22', /'b' is not declared/],
  ['#define S (1 + b)\nconst a = 1 + S;', 'main:2:15', /'b' is not declared/],
])('refuses %j', (text, place, message) => {
  const fault = faultOf(`${text}\n@compute @workgroup_size(1) fn main() {}`, { file: 'main', include });
  expect(fault?.message).toMatch(message);
  expect(Object.values(fault!.at!).join(':')).toBe(place);
});

test('plain WGSL is left as it is', () => {
  const text = shaderOf('// #include "a"', 'put(1);');
  expect(readWgsl(text).text).toBe(text);
});

test('a byte-order mark and other line breaks change nothing', () => {
  const text = shaderOf('#if 1 \\\n + 1\n#define ÉTÉ 2 // é\n#endif', 'put(ÉTÉ);');
  for (const lineBreak of ['\r\n', '\r'])
    expect(kernelOf(`\uFEFF${text.replaceAll('\n', lineBreak)}`)).toEqual(kernelOf(text));
});
