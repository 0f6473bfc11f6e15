import { array, globalId, i32, input, kernel, output, u32, unroll } from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryCard, range } from './cards.js';

const divisors = [
  ...range(20),
  25,
  34,
  63,
  110,
  144,
  641,
  1000,
  6700417,
  2 ** 30,
  2 ** 31 - 1,
  2 ** 31,
  2 ** 31 + 1,
  2 ** 32 - 7,
  2 ** 32 - 1,
];

/** A reciprocal that is too coarse fails first beside the greatest multiples of its divisor. */
const dividends = divisors.flatMap((divisor) =>
  [divisor, 2 ** 31, 2 ** 32 - 1].flatMap((top) => [-1, 0, 1].map((step) => top - (top % (divisor || 1)) + step)),
);

onEveryCard(({ compute }) => {
  test.for([u32, i32])('%s division by a constant is exact', async (type) => {
    const wrap = (value: number) => (type === u32 ? value >>> 0 : value | 0);
    const source = kernel(
      { workgroup: [1], bindings: { from: input(array(type)), out: output(array(type)) } },
      ({ from, out }) =>
        unroll([divisors.length, 2], (which, half) =>
          out
            .at(globalId.x.mul(2 * divisors.length).add(2 * which + half))
            .store(from.at(globalId.x)[half === 0 ? 'div' : 'rem'](wrap(divisors[which]!))),
        ),
    );
    const from = dividends.map(wrap);
    const wanted = from.flatMap((a) =>
      divisors.map(wrap).flatMap((b) => (b === 0 ? [a, 0] : [wrap(a / b), wrap(a % b)])),
    );
    expect(await compute(source, { from, out: wanted.length }, { workgroups: from.length })).toEqual({ out: wanted });
  });
});
