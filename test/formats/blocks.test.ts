import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { decodeBlocks } from 'isokernel/formats';
import { bitPosition, blockFormats, blockTypes, fieldsOf } from '../../src/formats/blocks.js';
import { exactGrid, randomBlocks } from '../../src/formats/random.js';
import { hasData, quantPath } from '../support/data.js';
import { seededRandom } from './support.js';

describe.each(blockTypes)('%s', (type) => {
  const format = blockFormats[type];

  test.runIf(hasData)('decodes as llama.cpp does, bit for bit', () => {
    const [stored, values] = type === 'F32' ? ['source.f32', 'source.f32'] : [`${type}.bin`, `${type}.f32`];
    const decoded = decodeBlocks(type, readFileSync(quantPath(stored)));
    expect(Buffer.from(decoded.buffer).equals(readFileSync(quantPath(values)))).toBe(true);
  });

  test('gives every bit of a block to exactly one field', () => {
    const owned = fieldsOf(format)
      .flatMap(({ parts }) => parts)
      .flatMap((part) => {
        const starts = new Set(Array.from({ length: format.elements }, (_, index) => bitPosition(part, index)));
        return [...starts].flatMap((start) => Array.from({ length: part.width }, (_, bit) => start + bit));
      });
    expect(owned.sort((one, other) => one - other)).toEqual(Array.from({ length: 8 * format.bytes }, (_, bit) => bit));
  });

  test('random blocks hold varied values in [-1, 1]', () => {
    const values = decodeBlocks(type, randomBlocks(type, 4096 / format.elements, seededRandom()));
    expect(values.every((value) => Math.abs(value) <= 1)).toBe(true);
    // Every value of MXFP4 is 1 or 3 times a power of two.
    expect(new Set(values).size).toBeGreaterThan(type === 'MXFP4' ? 30 : 500);
  });

  test('exact blocks hold small multiples of one unit', () => {
    const { unit, steps } = exactGrid(type);
    const values = decodeBlocks(type, randomBlocks(type, 4096 / format.elements, seededRandom(), { exact: true }));
    expect(values.every((value) => Number.isInteger(value / unit) && Math.abs(value / unit) <= steps)).toBe(true);
    expect(new Set(values).size).toBeGreaterThan(15);
  });
});

test('a part of a block and an unknown type are refused', () => {
  expect(() => decodeBlocks('Q4_0', new Uint8Array(19))).toThrow('19 bytes are not a whole number of Q4_0 blocks');
  expect(() => decodeBlocks('Q8_K' as never, new Uint8Array(292))).toThrow('Q8_K is none of F32, F16');
});

test("MXFP4's least and greatest exponents are llama.cpp's: a subnormal, and no NaN", () => {
  const first = (exponent: number) => decodeBlocks('MXFP4', Uint8Array.of(exponent, 1, ...Array(15).fill(0)))[0];
  expect([0, 1, 128, 255].map(first)).toEqual([2 ** -128, 2 ** -127, 1, 2 ** 127]);
});
