/** Kernels that round to fewer bits than f32 has, beside a sum so long that its own worst case is a larger error. */
import { bf16, f16, f32, make, u32, vec } from 'isokernel';
import { real, rivals, row, total } from './shapes.js';

const sized = (subject, min, max) => ({ ...subject, shape: { n: { min, max } } });
const mean = (m, x, n) =>
  m.div(
    m.sum(n, (i) => x[i]),
    n,
  );
const plainMean = (_, x, n) => x.reduce((sum, value) => sum + value, 0) / n;

/** `finish` makes the mean from the sum and the count. */
const meanBy = (finish) =>
  function* (x, n) {
    return finish(yield* total(n, (i) => x.at(i)), n.to(f32));
  };
/** Only long rows, since a short one would show most of these at once. */
const long = (body, specify = mean, min = 4097) => sized(row(body, specify, { range: [-1, 1] }), min, min + 900);

const toHalf = (x) => x.quantizeToF16();
const cut = (x, bits) => x.bitcast(u32).shr(bits).shl(bits).bitcast(f32);
const masked = (x) => x.bitcast(u32).add(0x1000).and(0xffffe000).bitcast(f32);
const byHalfCount = meanBy((sum, n) => sum.div(toHalf(n)));
const reciprocal = (n) => real(1).div(n);

/** Each term is divided, which a specification that divides once does not do, and then goes through `keep`. */
const termByTerm = (keep) => (x, n) => total(n, (i) => keep(x.at(i).div(n.to(f32))));
const inTwoHalves = (x) => toHalf(x).add(toHalf(x.sub(toHalf(x)).mul(2048)).div(2048));
const bySplitScale = meanBy((sum, n) => sum.mul(inTwoHalves(real(4096).div(n))).div(4096));

export const right = {
  statedHalfCount: long(byHalfCount, (m, x, n) =>
    m.div(
      m.sum(n, (i) => x[i]),
      m.quantizeToF16(n),
    ),
  ),
  halfCountInJavaScript: long(byHalfCount, (m, x, n) => {
    const [below, rest] = [n - (n % 4), n % 4];
    return (plainMean(m, x, n) * n) / (rest > 2 || (rest === 2 && below % 8 !== 0) ? below + 4 : below);
  }),
  halfCountThatFits: sized(row(byHalfCount, mean), 1, 2048),
  halfMeanOfQuotients: sized(
    row(
      function* (x, n) {
        return (yield* termByTerm((term) => term)(x, n)).to(f16);
      },
      mean,
      { out: f16 },
    ),
    1,
    5000,
  ),
  scaleInTwoHalves: long(bySplitScale),
  quotientsAsBits: long(termByTerm((term) => term.bitcast(u32).bitcast(f32))),
  quotientsInTwoParts: long(termByTerm((term) => masked(term).add(term.sub(masked(term))))),
  rivalInTwoHalves: sized(
    rivals(
      meanBy((sum, n) => sum.div(n)),
      bySplitScale,
    ),
    8193,
    9000,
  ),
};

export const wrong = {
  halfCount: sized(row(byHalfCount, mean), 1, 3000),
  halfCountAgainstJavaScript: long(byHalfCount, plainMean),
  packedCount: long(meanBy((sum, n) => sum.div(make(vec(2, f32), n, n).pack2x16float().unpack2x16float().x))),
  bf16Count: long(
    meanBy((sum, n) => sum.div(n.to(bf16).to(f32))),
    mean,
    16_385,
  ),
  halfScale: long(meanBy((sum, n) => sum.mul(toHalf(reciprocal(n))))),
  scaleDividedInHalves: long(meanBy((sum, n) => sum.mul(real(1).to(f16).div(n.to(f16)).to(f32)))),
  maskedScale: long(meanBy((sum, n) => sum.mul(masked(reciprocal(n))))),
  shiftedScale: long(meanBy((sum, n) => sum.mul(cut(reciprocal(n), 13)))),
  fixedPointScale: long(
    meanBy((sum, n) =>
      sum.mul(
        reciprocal(n)
          .mul(2 ** 23)
          .round()
          .div(2 ** 23),
      ),
    ),
  ),
  halfTotal: long(meanBy((sum, n) => toHalf(sum.div(n)))),
  halfTerms: long(termByTerm((term) => toHalf(term.mul(4096)).div(4096))),
  halfCountRival: sized(
    rivals(
      meanBy((sum, n) => sum.div(n)),
      byHalfCount,
    ),
    8193,
    9000,
  ),
};
