/** Kernels whose formula is not their specification's: the right ones, and the wrong ones that resemble them. */
import {
  array,
  atomic,
  f16,
  f32,
  family,
  fold,
  forRange,
  globalId,
  i32,
  inout,
  input,
  kernel,
  make,
  u32,
  when,
} from 'isokernel';
import { floats, map, real, rivals, row, total } from './shapes.js';

const whole = { whole: true };
const unit = {
  ranges: [
    [-1, 1],
    [-1, 1],
  ],
};
const lerp = (a, b, t) => a.add(b.sub(a).mul(t));
const textbook = (m, a, b, t) => m.add(m.mul(a, m.sub(1, t)), m.mul(b, t));
const logistic = (a) => real(1).div(a.neg().exp().add(1));
const sigmoid = (m, a) => m.div(1, m.add(1, m.exp(m.neg(a))));
const gelu = (m, x) => m.mul(m.mul(0.5, x), m.add(1, m.erf(m.mul(x, Math.SQRT1_2))));
const geluByTanh = (x) => x.mul(0.5).mul(x.add(x.mul(x).mul(x).mul(0.044715)).mul(0.7978845608).tanh().add(1));
const hypot = (a, b) => a.mul(a).add(b.mul(b)).sqrt();
const inHalves = (a, b) => a.to(f16).mul(b.to(f16)).to(f32);

const sum = (m, x, n) => m.sum(n, (i) => x[i]);
const plainSum = (x, n) => total(n, (i) => x.at(i));
const compensated = (m, x, n) => m.compensatedSum(n, (i) => x[i]);
const mean = (m, x, n) => m.div(sum(m, x, n), n);
function variance(m, x, n) {
  const centre = mean(m, x, n);
  const offsets = Array.from(x, (value) => m.sub(value, centre));
  return m.div(m.dot(offsets, offsets), n);
}
function plainVariance(_, x, n) {
  const centre = x.reduce((a, b) => a + b) / n;
  return x.reduce((squares, value) => squares + (value - centre) ** 2, 0) / n;
}
function layerNorm(m, x, n) {
  const [centre, scale] = [mean(m, x, n), m.inverseSqrt(m.add(variance(m, x, n), 1e-5))];
  return Array.from(x, (value) => m.mul(m.sub(value, centre), scale));
}
const welford = (x, n) =>
  fold(n, { centre: real(0), squares: real(0) }, ({ centre, squares }, i) => {
    const step = x.at(i).sub(centre);
    const next = centre.add(step.div(i.add(1).to(f32)));
    return { centre: next, squares: squares.add(step.mul(x.at(i).sub(next))) };
  });
function* onePass(x, n) {
  const centre = (yield* plainSum(x, n)).div(n.to(f32));
  const squares = yield* total(n, (i) => x.at(i).mul(x.at(i)));
  return { centre, squares: squares.sub(centre.mul(centre).mul(n.to(f32))).max(0) };
}
function* twoPasses(x, n) {
  const centre = (yield* plainSum(x, n)).div(n.to(f32));
  return { centre, squares: yield* total(n, (i) => x.at(i).sub(centre).mul(x.at(i).sub(centre))) };
}
const varianceBy = (moments) =>
  function* (x, n) {
    return (yield* moments(x, n)).squares.div(n.to(f32));
  };
const normBy = (moments, epsilon) =>
  row(
    function* (x, n, y) {
      const { centre, squares } = yield* moments(x, n);
      yield* forRange(n, (i) =>
        y.at(i).store(
          x
            .at(i)
            .sub(centre)
            .div(squares.div(n.to(f32)).add(epsilon).sqrt()),
        ),
      );
    },
    layerNorm,
    whole,
  );

/** A resonant filter, whose intervals double at every step. It forgets its past at `resetAt`. */
const filter = (resetAt) =>
  row(
    (x, n, y) =>
      fold(n, { last: real(0), before: real(0) }, function* ({ last, before }, i) {
        const next = x.at(i).add(last.mul(1.6)).sub(before.mul(0.8));
        yield* y.at(i).store(next);
        return { last: next, before: i.eq(resetAt).select(0, last) };
      }),
    (m, x) => {
      let [last, before] = [0, 0];
      return Array.from(
        x,
        (value) => ([last, before] = [m.sub(m.add(value, m.mul(last, 1.6)), m.mul(before, 0.8)), last])[0],
      );
    },
    whole,
  );

/** Each output is a sum over all inputs. */
const allPairs = (term, specify) =>
  row(
    (x, n, y) =>
      forRange(n, function* (k) {
        yield* y.at(k).store(yield* total(n, (i) => term(x, n, k, i)));
      }),
    (m, x, n) => (k) => m.sum(n, (i) => specify(m, x, n, k, i)),
    { whole: true, max: 64 },
  );
const cosine = (x, n, k, i) => x.at(i).mul(i.to(f32).add(0.5).mul(k.to(f32)).mul(Math.PI).div(n.to(f32)).cos());

const argmax = (comparison) =>
  row(
    (x, n) => {
      const score = (i) => x.at(i).mul(x.at(i));
      return fold(n, make(u32, 0), (best, i) => score(i)[comparison](score(best)).select(i, best));
    },
    (m, x) => {
      const scores = Array.from(x, (value) => m.mul(value, value));
      return scores.reduce((best, score, i) => (m.gt(score, scores[best]) ? i : best), 0);
    },
    { out: u32 },
  );

function histogram(bins, shift) {
  const counting = kernel(
    { workgroup: [64], bindings: { x: input(floats), y: inout(array(atomic(u32))) } },
    ({ x, y }) =>
      when(globalId.x.lt(x.length), function* () {
        yield* y
          .at(
            x
              .at(globalId.x)
              .mul(bins / 3)
              .add(shift)
              .to(u32)
              .min(bins - 1),
          )
          .atomicAdd(1);
      }),
  );
  return family({
    name: 'histogram',
    shape: { n: {} },
    buffers: ({ n }) => ({
      x: { input: floats, length: n, range: [0, 3] },
      y: { output: array(atomic(u32)), length: bins },
    }),
    *program(device, buffers, { n }) {
      yield* buffers.y.clear();
      yield* device.dispatch(counting, buffers, { invocations: n });
    },
    specification(m, { x }) {
      const y = Array(bins).fill(0);
      for (const value of x) y[Math.min(bins - 1, m.floor(m.div(value, 3 / bins)))]++;
      return { y };
    },
  });
}

export const right = {
  lerp: map(lerp, textbook, { ranges: [undefined, undefined, [0, 1]] }),
  extrapolation: map(lerp, textbook),
  mix: map(
    (a, b, t) => a.mix(b, t),
    (m, a, b, t) => m.fma(m.sub(b, a), t, a),
  ),
  lerpInJavaScript: map(lerp, (_, a, b, t) => a * (1 - t) + b * t),
  sigmoid: map(logistic, sigmoid),
  sigmoidInJavaScript: map(logistic, (_, a) => 1 / (1 + Math.exp(-a))),
  sigmoidByTanh: map((a) => a.mul(0.5).tanh().mul(0.5).add(0.5), sigmoid),
  softplus: map(
    (a) => a.max(0).add(a.abs().neg().exp().add(1).log()),
    (_, a) => Math.max(a, 0) + Math.log1p(Math.exp(-Math.abs(a))),
  ),
  log1pInJavaScript: map(
    (a) => a.abs().add(1).log(),
    (_, a) => Math.log(1 + Math.abs(a)),
  ),
  melInJavaScript: map(
    (a) => a.abs().div(700).add(1).log().mul(1127),
    (_, a) => 1127 * Math.log(1 + Math.abs(a) / 700),
  ),
  crossEntropyInJavaScript: map(
    (p, t) =>
      t
        .mul(p.add(1e-7).log())
        .add(real(1).sub(t).mul(real(1).sub(p).add(1e-7).log()))
        .neg(),
    (_, p, t) => -(t * Math.log(p + 1e-7) + (1 - t) * Math.log(1 - p + 1e-7)),
    {
      ranges: [
        [0, 1],
        [0, 1],
      ],
    },
  ),
  eluInJavaScript: map(
    (a) => a.gt(0).select(a, a.min(0).exp().sub(1)),
    (_, a) => (a > 0 ? a : Math.exp(a) - 1),
  ),
  tanhByExpInJavaScript: map(
    (a) => real(1).sub(real(2).div(a.mul(2).exp().add(1))),
    (_, a) => 1 - 2 / (Math.exp(2 * a) + 1),
  ),
  pseudoHuberInJavaScript: map(
    (a) => a.div(10).mul(a.div(10)).add(1).sqrt().sub(1).mul(100),
    (_, a) => 100 * (Math.sqrt(1 + (a / 10) ** 2) - 1),
  ),
  wideHuberInJavaScript: map(
    (a) => a.div(100).mul(a.div(100)).add(1).sqrt().sub(1).mul(1e4),
    (_, a) => 1e4 * (Math.sqrt(1 + (a / 100) ** 2) - 1),
  ),
  mishInJavaScript: map(
    (a) => a.mul(a.min(20).exp().add(1).log().tanh()),
    (_, a) => a * Math.tanh(Math.log(1 + Math.exp(Math.min(a, 20)))),
  ),
  hannInJavaScript: row(
    (x, n, y) =>
      forRange(n, (i) =>
        y.at(i).store(
          x.at(i).mul(
            real(1)
              .sub(
                i
                  .to(f32)
                  .mul(2 * Math.PI)
                  .div(n.to(f32))
                  .cos(),
              )
              .mul(0.5),
          ),
        ),
      ),
    (_, x, n) => (i) => x[i] * 0.5 * (1 - Math.cos((2 * Math.PI * i) / n)),
    whole,
  ),
  geluByExpInJavaScript: map(
    (a) =>
      a.div(
        a
          .add(a.mul(a).mul(a).mul(0.044715))
          .mul(-2 * 0.7978845608)
          .exp()
          .add(1),
      ),
    (_, a) => 0.5 * a * (1 + Math.tanh(0.7978845608 * (a + 0.044715 * a ** 3))),
  ),
  statedGelu: map(geluByTanh, (m, x) => m.approximate(gelu(m, x), { absolute: 5e-4 })),
  horner: map(
    (x) => x.mul(0.3).add(-1.2).mul(x).add(0.7).mul(x).add(2),
    (m, x) => m.sum(4, (k) => Array(k).fill(x).reduce(m.mul, [2, 0.7, -1.2, 0.3][k])),
  ),
  karatsuba: map(
    (a, b, c, d) => a.add(b).mul(c.add(d)).sub(a.mul(c)).sub(b.mul(d)),
    (m, a, b, c, d) => m.dot([a, b], [d, c]),
  ),
  quarterSquares: map(
    (a, b) =>
      a
        .add(b)
        .mul(a.add(b))
        .sub(a.sub(b).mul(a.sub(b)))
        .div(4),
    (m, a, b) => m.mul(a, b),
  ),
  hypot: map(hypot, (m, a, b) => m.length([a, b])),
  hypotInJavaScript: map(hypot, (_, a, b) => Math.hypot(a, b)),
  atan2: map(
    (a, b) => a.atan2(b),
    (m, a, b) => m.atan2(a, b),
  ),
  atan2InJavaScript: map(
    (a, b) => a.atan2(b),
    (_, a, b) => Math.atan2(a, b),
  ),
  sineInJavaScript: map(
    (a) => a.mul(2 * Math.PI).sin(),
    (_, a) => Math.sin(2 * Math.PI * a),
  ),
  doubleAngle: map(
    (a) => a.sin().mul(a.cos()).mul(2),
    (m, a) => m.sin(m.mul(2, a)),
  ),
  gamma: map(
    (a) => a.abs().max(1e-6).pow(2.2),
    (_, a) => Math.max(Math.abs(a), 1e-6) ** 2.2,
  ),
  quantiserInJavaScript: map(
    (a) => a.mul(32767).add(0.5).floor().to(i32),
    (_, a) => Math.floor(a * 32767 + 0.5),
    { out: i32 },
  ),
  quantiser: map(
    (a) =>
      a
        .mul(1 / 0.00013)
        .round()
        .clamp(-8000, 8000)
        .to(i32),
    (m, a) => m.clamp(m.round(m.div(a, 0.00013)), -8000, 8000),
    { out: i32 },
  ),
  snapping: map(
    (a) => a.div(0.01).round().mul(0.01),
    (m, a) => m.mul(m.round(m.div(a, 0.01)), 0.01),
  ),
  sawtooth: map(
    (a) => a.mul(43.7).fract(),
    (m, a) => m.fract(m.mul(a, 43.7)),
  ),
  smoothstep: map(
    (a) => real(-0.3).smoothstep(real(0.6), a),
    (m, a) => m.smoothstep(-0.3, 0.6, a),
  ),
  guardedQuotient: map(
    (a, b) => b.eq(0).select(0, a.div(b)),
    (_, a, b) => a / b,
  ),
  welford: row(varianceBy(welford), variance),
  welfordInJavaScript: row(varianceBy(welford), plainVariance),
  layerNorm: normBy(welford, 1e-5),
  runningMean: row(function* (x, n) {
    return (yield* welford(x, n)).centre;
  }, mean),
  scaledMean: row((x, n) => total(n, (i) => x.at(i).div(n.to(f32))), mean),
  sumInJavaScript: row(plainSum, (_, x) => x.reduce((a, b) => a + b)),
  kahan: row(function* (x, n) {
    const { kept } = yield* fold(n, { kept: real(0), lost: real(0) }, ({ kept, lost }, i) => {
      const term = x.at(i).sub(lost);
      const next = kept.add(term);
      return { kept: next, lost: next.sub(kept).sub(term) };
    });
    return kept;
  }, compensated),
  exclusiveScan: row(
    (x, n, y) =>
      fold(n, real(0), function* (before, i) {
        yield* y.at(i).store(before.add(x.at(i)).sub(x.at(i)));
        return before.add(x.at(i));
      }),
    (m, x) => {
      let running = 0;
      return [0, ...Array.from(x, (value) => (running = m.add(running, value)))].slice(0, -1);
    },
    whole,
  ),
  slidingWindow: row(
    (x, n, y) =>
      fold(n, real(0), function* (before, i) {
        const next = before.add(x.at(i)).sub(i.ge(8).select(x.at(i.max(8).sub(8)), 0));
        yield* y.at(i).store(next);
        return next;
      }),
    (m, x) => (i) => m.sum(Math.min(8, i + 1), (back) => x[i - back]),
    { whole: true, max: 256 },
  ),
  filter: filter(2 ** 30),
  dct: allPairs(cosine, (m, x, n, k, i) => m.mul(x[i], m.cos((Math.PI * (i + 0.5) * k) / n))),
  dctWithExactCosines: allPairs(cosine, (m, x, n, k, i) => m.mul(x[i], Math.cos((Math.PI * (i + 0.5) * k) / n))),
  gravity: allPairs(
    (x, _, k, i) => {
      const gap = x.at(i).sub(x.at(k));
      const inverse = gap.mul(gap).add(1e-3).inverseSqrt();
      return gap.mul(inverse).mul(inverse).mul(inverse);
    },
    (m, x, _, k, i) => {
      const gap = m.sub(x[i], x[k]);
      return m.div(gap, m.pow(m.fma(gap, gap, 1e-3), 1.5));
    },
  ),
  diffusion: row(
    (x, n, y) =>
      forRange(n, (i) =>
        y.at(i).store(
          x
            .at(i)
            .mul(0.8)
            .add(
              x
                .at(i.max(1).sub(1))
                .add(x.at(i.add(1).min(n.sub(1))))
                .mul(0.1),
            ),
        ),
      ),
    (m, x, n) => (i) =>
      m.fma(0.1, m.sub(m.add(x[Math.max(0, i - 1)], x[Math.min(n - 1, i + 1)]), m.mul(2, x[i])), x[i]),
    whole,
  ),
  normalise: row(
    function* (x, n, y) {
      const length = (yield* total(n, (i) => x.at(i).mul(x.at(i)))).sqrt();
      yield* forRange(n, (i) => y.at(i).store(x.at(i).div(length)));
    },
    (m, x) => m.normalize(x),
    whole,
  ),
  argmax: argmax('gt'),
  nearest: row(
    (x, n, y) => forRange(n, (i) => y.at(i).store(x.at(i.to(f32).mul(0.7).to(u32)))),
    (m, x) => Array.from(x, (_, i) => x[m.floor(m.mul(i, 0.7))]),
    whole,
  ),
  backwardProduct: row(
    (x, n) => fold(n, real(1), (product, i) => product.mul(x.at(n.sub(i).sub(1)))),
    (m, x) => [...x].reduce(m.mul, 1),
    { max: 256 },
  ),
  rivalVariances: rivals(varianceBy(twoPasses), varianceBy(welford)),
  histogram: histogram(100, 0),
  fineHistogram: histogram(4000, 0),
};

export const wrong = {
  overflowingSigmoid: map((a) => a.exp().div(a.exp().add(1)), sigmoid),
  overflowingTanh: map(
    (a) => a.mul(2).exp().sub(1).div(a.mul(2).exp().add(1)),
    (m, a) => m.tanh(a),
  ),
  overflowingSoftplus: map(
    (a) => a.exp().add(1).log(),
    (m, a) => m.log(m.add(1, m.exp(a))),
  ),
  unstatedGelu: map(geluByTanh, gelu),
  atanOfQuotient: map(
    (a, b) => a.div(b).atan(),
    (m, a, b) => m.atan2(a, b),
  ),
  shortPi: map(
    (a) => a.mul(3.1416),
    (m, a) => m.mul(a, Math.PI),
  ),
  halfProduct: map(inHalves, (m, a, b) => m.mul(a, b), unit),
  halfProductInJavaScript: map(inHalves, (_, a, b) => a * b, unit),
  halfFactor: map(
    (a, b) => a.to(f16).to(f32).mul(b),
    (m, a, b) => m.mul(a, b),
    {
      ranges: [
        [-1, 1],
        [-1e5, 1e5],
      ],
    },
  ),
  cancellingHuberInJavaScript: map(
    (a) => a.div(100).mul(a.div(100)).add(1).sqrt().sub(1).mul(1e4),
    (_, a) => (a * a) / (Math.sqrt(1 + (a / 100) ** 2) + 1),
  ),
  truncation: map(
    (a) => a.mul(100).to(i32),
    (m, a) => m.floor(m.mul(a, 100)),
    { out: i32 },
  ),
  missingMask: map(
    (a) => a,
    (_, a) => (a > 0.2 ? -Infinity : a),
  ),
  onePassVariance: row(varianceBy(onePass), variance),
  onePassInJavaScript: row(varianceBy(onePass), plainVariance),
  onePassRival: rivals(varianceBy(twoPasses), varianceBy(onePass)),
  onePassNorm: normBy(onePass, 1e-5),
  smallerEpsilon: normBy(welford, 1e-6),
  halfSum: row(
    function* (x, n) {
      return (yield* fold(n, make(f16, 0), (kept, i) => kept.add(x.at(i).to(f16)))).to(f32);
    },
    sum,
    { range: [-1, 1] },
  ),
  droppedTerm: row(function* (x, n) {
    return (yield* total(n, (i) => i.eq(2000).select(0, x.at(i)))).div(n.to(f32));
  }, mean),
  uncompensatedSum: row(plainSum, compensated),
  forgetfulFilter: filter(300),
  lastArgmax: argmax('ge'),
  shiftedHistogram: histogram(100, 0.01),
};
