import { readFileSync } from 'node:fs';
import { either as E } from 'fp-ts';
import { PathReporter } from 'io-ts/lib/PathReporter.js';
import {
  array,
  atomic,
  codecOf,
  hashKernel,
  kernelCodec,
  mat,
  pack,
  struct,
  unpack,
  vec,
  type Kernel,
} from 'isokernel';
import { describe, expect, test } from 'vitest';
import { placeAt } from '../../src/passes/emitter.js';
import { throughJson } from '../support/kernels/compare.js';
import { build, out } from './build.js';

const stored = () => JSON.parse(readFileSync(new URL('kernel-v1.json', import.meta.url), 'utf8'));
const faultOf = (json: unknown) => PathReporter.report(kernelCodec.decode(json)).join('\n');

describe('kernel JSON', () => {
  test('a file of version 1 opens, is written back the same as version 3, and keeps its hash', () => {
    const kernel = E.toUnion(kernelCodec.decode(stored())) as Kernel;
    expect(kernelCodec.encode(kernel)).toEqual({ ...stored(), version: 3 });
    expect(hashKernel(kernel)).toBe('dcc538fe5bc6f2a4dcd59c768b6b689d');
  });

  test('every constant survives', () => {
    const values = [NaN, Infinity, -Infinity, -0, 2 ** -149, 2n ** 64n - 1n];
    const kernel = build((e) => values.map((value) => e.constant(typeof value === 'bigint' ? 'u64' : 'f32', value)));
    expect(throughJson(kernel).body.map(({ value }) => value)).toEqual(values);
  });

  test('a newer version is refused by name, and so is what is no kernel', () => {
    expect(faultOf({ ...stored(), version: 4, body: 'anything' })).toMatch(/version 4.*upgrade/);
    for (const json of [null, [], 'text', {}]) expect(faultOf(json)).toMatch(/not a kernel/);
  });

  test('a wrong field is refused with its path, and a wrong kernel with the finding', () => {
    expect(faultOf({ ...stored(), body: [{ kind: 'goto' }] })).toMatch(/"goto".*body.*kind: a known kind of statement/);
    expect(faultOf({ ...stored(), body: [{ kind: 'break', at: { file: 'a.ts', line: 3, column: 1 } }] })).toMatch(
      /^a\.ts:3:1: invalid: A break/,
    );
  });

  test('fields that it does not know are dropped', () => {
    const json = { ...stored(), extra: 1 };
    json.body[0].body = 'not a block';
    expect(kernelCodec.decode(json)).toEqual(kernelCodec.decode(stored()));
  });

  test('deep nesting is refused before it can overflow the stack', () => {
    const body = Array.from({ length: 100_000 }).reduce((inner) => [{ kind: 'block', body: inner }], []);
    expect(faultOf({ ...stored(), body })).toMatch(/nests more than/);
  });
});

describe('the hash', () => {
  const storing = (value: number, extra = {}) =>
    build((e) =>
      e.store(placeAt(out, e.u32(0)), e.bitcast('u32', e.value({ kind: 'constant', type: 'f32', value, ...extra }))),
    );

  test('ignores names, labels, locations and the order of fields', () => {
    const { name: _name, ...rest } = storing(1, { label: 'one', at: { file: 'a.ts', line: 1, column: 1 } });
    expect(hashKernel({ ...rest, name: 'other', hints: undefined })).toBe(hashKernel(storing(1)));
  });

  test('tells apart whatever can change a result or a speed', () => {
    const changes = [
      { workgroup: [1, 64, 1] },
      { unchecked: true },
      { hints: { maxRegisters: 32 } },
      { hints: { minWorkgroups: 32 } },
    ];
    const different = [
      ...[0, -0, 0.5, NaN, Infinity, 2 ** 28, ...Array.from({ length: 2000 }, (_, i) => i + 1)].map((value) =>
        storing(value),
      ),
      ...changes.map((change) => ({ ...storing(0), ...change }) as Kernel),
    ];
    expect(new Set(different.map((kernel) => hashKernel(kernel).slice(0, 12))).size).toBe(different.length);
  });
});

describe('codecOf', () => {
  const type = struct({
    big: 'u64',
    at: vec(3, 'f32'),
    turn: mat(2, 2, 'f16'),
    counts: array(atomic('i32'), 2),
    rest: array('u64'),
  });
  const json = {
    big: '18446744073709551615',
    at: ['NaN', '-Infinity', '-0'],
    turn: [
      [1, 2],
      [3, 4],
    ],
    counts: [-1, 2],
    rest: ['7'],
  };

  test('decodes JSON to what a buffer reads as, and encodes it back', () => {
    const value = E.toUnion(codecOf(type).decode(json));
    expect(E.flatMap(pack(type, value), (bytes) => unpack(type, bytes))).toEqual(E.right(value));
    expect([codecOf(type).is(value), codecOf(type).is(json)]).toEqual([true, false]);
    expect(codecOf(type).encode(value)).toEqual(json);
    expect(codecOf(type).decode(value)).toEqual(E.right(value));
  });

  test.each([
    [{ big: -1 }, /big: u64/],
    [{ big: 2 ** 53 }, /big: u64/],
    [{ at: [1, 2] }, /at: vec3<f32>/],
    [{ at: 'abc' }, /at: vec3<f32>/],
    [
      {
        turn: [
          [1, 2],
          [3, 70000],
        ],
      },
      /1: f16/,
    ],
    [{ counts: [0.5, 1] }, /0: i32/],
    [{ rest: undefined }, /rest: array<u64>/],
  ])('refuses %j', (change, path) => {
    expect(PathReporter.report(codecOf(type).decode({ ...json, ...change }))[0]).toMatch(path);
  });

  test('there is none for a type that no buffer holds', () => {
    expect(() => codecOf(array('bool'))).toThrow(/cannot be in a buffer/);
  });
});
