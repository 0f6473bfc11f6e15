/** The table of scalars on the host: the 16-bit formats bit by bit, and bf16 in packing, JSON and refusals. */
import { either as E } from 'fp-ts';
import { array, bf16, codecOf, f16, fragment, kernel, make, output, pack, unpack, variable, vec } from 'isokernel';
import { printWgsl } from 'isokernel/wgsl';
import { expect, test } from 'vitest';
import { scalarInfo } from '../../src/types/scalars.js';

const fields = { f16: { fraction: 10, bias: 15 }, bf16: { fraction: 7, bias: 127 } };

test.for([f16, bf16])('every %s has its value, and the doubles between two round to nearest even', (half) => {
  const { fromBits, toBits, greatest } = scalarInfo[half];
  const { fraction, bias } = fields[half];
  const valueOf = (bits: number) => {
    const [exponent, rest] = [bits >> fraction, (bits % 2 ** fraction) / 2 ** fraction];
    return exponent === 0 ? rest * 2 ** (1 - bias) : (1 + rest) * 2 ** (exponent - bias);
  };
  const infinity = (2 * bias + 1) << fraction;
  const wrong: number[] = [];
  for (let bits = 0; bits < infinity; bits++) {
    const value = valueOf(bits);
    const tie = (value + valueOf(bits + 1)) / 2;
    // An f32 could not tell these neighbours from the tie.
    const got = [value, -value, tie * (1 - 2 ** -40), tie, tie * (1 + 2 ** -40)].map(toBits);
    const wanted = [bits, bits | 0x8000, bits, bits + (bits & 1), bits + 1];
    if (got.join() !== wanted.join() || fromBits(bits) !== value || !Object.is(fromBits(bits | 0x8000), -value))
      wrong.push(bits);
  }
  expect(wrong).toEqual([]);
  expect([infinity - 1, infinity, infinity + 1, toBits(NaN)].map(fromBits)).toEqual([greatest, Infinity, NaN, NaN]);
});

test('bf16 is packed in two bytes, and what does not fit or could be raw bits is refused', () => {
  const bytes = Uint8Array.of(0x80, 0x3f, 0x82, 0xc3, 0x80, 0x7f);
  expect(pack(array(bf16), [1.00390625, -259, Infinity])).toEqual(E.right(bytes));
  expect(unpack(array(bf16), bytes)).toEqual(E.right(Float32Array.of(1, -260, Infinity)));
  expect(pack(array(bf16), [3.4e38])).toEqual(E.left('value[0]: expected bf16, got 3.4e+38'));
  expect(pack(array(bf16, 1), Uint16Array.of(0x3f80))).toEqual(E.left(expect.stringContaining('raw bits')));
  expect(codecOf(vec(2, bf16)).decode([1e30, 'NaN'])).toEqual(E.right([1e30, NaN]));
});

test.for([
  ['A fragment cannot hold bf16', () => make(fragment('left', bf16, 8, 8), 1)],
  ['bitcast', () => make(bf16, 1).bitcast(f16)],
  ['does not fit bf16', () => make(bf16, 3.4e38)],
] as const)('the checker refuses: %s', ([message, value]) => {
  const source = kernel({ workgroup: [1], bindings: { y: output(array(bf16)) } }, function* () {
    yield* variable(value());
  });
  expect(printWgsl(source)).toMatchObject({ left: { message: expect.stringContaining(message) } });
});
