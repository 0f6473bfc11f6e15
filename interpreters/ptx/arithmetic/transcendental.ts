/**
 * The f32 functions that the hardware lacks, from the ones that it has: `exp2`, `log2`, `sqrt` and division, each
 * good to about 2 ULP. Near zero a Taylor series takes over, so small results keep their relative accuracy.
 * The formulas are written over any builder, so they are tested on numbers.
 */
import { type Arithmetic, literal } from '../../../src/ir/meaning/arithmetic.js';
import type { Primitive } from '../../../src/ir/meaning/primitives.js';
import { range } from '../../../src/types/inspect.js';

type Formula = <V>(on: Arithmetic<V>, x: V, y: V) => V;

const [zero, one] = [literal(0), literal(1)];
const factorial = (n: number): number => (n < 2 ? 1 : n * factorial(n - 1));

const series = {
  sin: range(5).map((k) => (-1) ** k / factorial(2 * k + 1)),
  cos: range(6).map((k) => (-1) ** k / factorial(2 * k)),
  sinh: range(6).map((k) => 1 / factorial(2 * k + 1)),
  tanh: [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835],
  atan: range(9).map((k) => (-1) ** k / (2 * k + 1)),
  atanh: range(8).map((k) => 1 / (2 * k + 1)),
};

/** A polynomial in the square of `x`, lowest coefficient first. */
function even<V>(on: Arithmetic<V>, x: V, coefficients: readonly number[]): V {
  const square = on.do('mul', x, x);
  return coefficients.map((value) => on.constant(value)).reduceRight((sum, next) => on.do('fma', sum, square, next));
}

const odd = <V>(on: Arithmetic<V>, x: V, coefficients: readonly number[]): V =>
  on.do('mul', x, even(on, x, coefficients));

const either = <V>(on: Arithmetic<V>, test: V, yes: V, no: V): V => on.do('select', no, yes, test);

const signedLike = <V>(on: Arithmetic<V>, x: V, magnitude: V): V =>
  either(on, on.test('lt', x, zero), on.do('neg', magnitude), magnitude);

const log = <V>(on: Arithmetic<V>, x: V): V => on.do('mul', on.do('log2', x), literal(Math.LN2));

/** `log(1 + x)` for `x >= 0`. */
function log1p<V>(on: Arithmetic<V>, x: V): V {
  const near = on.do('mul', literal(2), odd(on, on.do('div', x, on.do('add', x, literal(2))), series.atanh));
  return either(on, on.test('lt', x, one), near, log(on, on.do('add', x, one)));
}

/** An inverse hyperbolic function, which is `log(2x)` where the square of `x` would overflow. */
const unlessHuge = <V>(on: Arithmetic<V>, x: V, usual: V): V =>
  either(on, on.test('lt', x, literal(1.8e19)), usual, on.do('add', log(on, x), literal(Math.LN2)));

/** π/2 as a sum of three f32 values. */
const quarterTurn = [1.5707963705062866, -4.371138828673793e-8, -1.7151245100058819e-15];

/** The sine of `x` plus a number of quarter turns. */
function sine<V>(on: Arithmetic<V>, x: V, turns: number): V {
  const word = on.over('i32');
  const count = on.do('round', on.do('mul', x, literal(2 / Math.PI)));
  const rest = quarterTurn.reduce((left, part) => on.do('fma', count, literal(-part), left), x);
  // Past 2^24 the count is too coarse to leave a small rest, and the result must still lie within ±1.
  const angle = either(on, on.test('lt', literal(1.5), on.do('abs', rest)), on.constant(0), rest);
  const quadrant = word.do('add', on.convert(count, 'i32'), literal(turns));
  const has = (bit: number): V => word.test('ne', word.do('and', quadrant, literal(bit)), zero);
  const value = either(on, has(1), even(on, angle, series.cos), odd(on, angle, series.sin));
  return either(on, has(2), on.do('neg', value), value);
}

const atan2: Formula = (on, y, x) => {
  const [up, across] = [on.do('abs', y), on.do('abs', x)];
  const steep = on.test('lt', across, up);
  const [low, high] = [either(on, steep, across, up), either(on, steep, up, across)];
  const slope = either(on, on.test('eq', high, zero), low, on.do('div', low, high));
  const far = on.test('lt', literal(Math.SQRT2 - 1), slope);
  const turned = on.do('div', on.do('sub', slope, one), on.do('add', slope, one));
  const small = odd(on, either(on, far, turned, slope), series.atan);
  const octant = either(on, far, on.do('add', small, literal(Math.PI / 4)), small);
  const quadrant = either(on, steep, on.do('sub', literal(Math.PI / 2), octant), octant);
  return signedLike(on, y, either(on, on.test('lt', x, zero), on.do('sub', literal(Math.PI), quadrant), quadrant));
};

const otherLeg = <V>(on: Arithmetic<V>, x: V): V =>
  on.do('sqrt', on.do('mul', on.do('sub', one, x), on.do('add', one, x)));

/** `exp(|x|) / 2` and `exp(-|x|) / 2`, joined. Halving in the exponent keeps the first from overflowing early. */
function hyperbolic<V>(on: Arithmetic<V>, x: V, join: 'add' | 'sub'): V {
  const half = on.do('exp2', on.do('fma', on.do('abs', x), literal(Math.LOG2E), literal(-1)));
  return on.do(join, half, on.do('div', literal(0.25), half));
}

const smallNormal = 2 ** -126;

/** The bits of `x`, scaled out of the subnormals; what that took off its exponent; and whether it has no exponent. */
function normalised<V>(on: Arithmetic<V>, x: V): { bits: V; bias: V; special: V } {
  const magnitude = on.do('abs', x);
  const tiny = on.test('lt', magnitude, literal(smallNormal));
  const truth = on.over('bool');
  return {
    bits: on.bitcast(either(on, tiny, on.do('mul', x, literal(2 ** 32)), x), 'i32'),
    bias: on.over('i32').do('select', literal(126), literal(126 + 32), tiny),
    special: truth.do('or', on.test('eq', x, zero), truth.do('not', on.test('lt', magnitude, literal(Infinity)))),
  };
}

export const formulas = {
  exp: (on, x) => on.do('exp2', on.do('mul', x, literal(Math.LOG2E))),
  log,
  pow: (on, x, y) =>
    either(on, on.test('eq', y, zero), on.constant(1), on.do('exp2', on.do('mul', y, on.do('log2', x)))),
  sin: (on, x) => sine(on, x, 0),
  cos: (on, x) => sine(on, x, 1),
  tan: (on, x) => on.do('div', sine(on, x, 0), sine(on, x, 1)),
  atan2,
  atan: (on, x) => atan2(on, x, on.constant(1)),
  asin: (on, x) => atan2(on, x, otherLeg(on, x)),
  acos: (on, x) => atan2(on, otherLeg(on, x), x),
  cosh: (on, x) => hyperbolic(on, x, 'add'),
  sinh: (on, x) =>
    either(
      on,
      on.test('lt', on.do('abs', x), one),
      odd(on, x, series.sinh),
      signedLike(on, x, hyperbolic(on, x, 'sub')),
    ),
  tanh: (on, x) => {
    const magnitude = on.do('abs', x);
    const decay = on.do('exp2', on.do('mul', magnitude, literal(-2 * Math.LOG2E)));
    const far = on.do('div', on.do('sub', one, decay), on.do('add', one, decay));
    return either(on, on.test('lt', magnitude, literal(0.25)), odd(on, x, series.tanh), signedLike(on, x, far));
  },
  asinh: (on, x) => {
    const [magnitude, square] = [on.do('abs', x), on.do('mul', x, x)];
    const excess = on.do('div', square, on.do('add', one, on.do('sqrt', on.do('add', square, one))));
    return signedLike(on, x, unlessHuge(on, magnitude, log1p(on, on.do('add', magnitude, excess))));
  },
  acosh: (on, x) => {
    const excess = on.do('sub', x, one);
    const root = on.do('mul', on.do('sqrt', excess), on.do('sqrt', on.do('add', x, one)));
    return unlessHuge(on, x, log1p(on, on.do('add', excess, root)));
  },
  atanh: (on, x) => {
    const magnitude = on.do('abs', x);
    const far = log(on, on.do('div', on.do('add', one, magnitude), on.do('sub', one, magnitude)));
    const near = on.test('lt', magnitude, literal(1 / 3));
    return either(on, near, odd(on, x, series.atanh), signedLike(on, x, on.do('mul', far, literal(0.5))));
  },
  frexpFract: (on, x) => {
    const word = on.over('i32');
    const { bits, special } = normalised(on, x);
    const fraction = word.do('or', word.do('and', bits, literal(0x807fffff)), literal(126 << 23));
    return either(on, special, x, word.bitcast(fraction, 'f32'));
  },
  frexpExp: (on, x) => {
    const word = on.over('i32');
    const { bits, bias, special } = normalised(on, x);
    const field = word.do('and', word.shift('shr', bits, 23), literal(0xff));
    return either(word, special, word.constant(0), word.do('sub', field, bias));
  },
  /** In three steps, since one power of two does not span the way from the least f32 to the greatest. */
  ldexp: (on, x, exponent) => {
    const word = on.over('i32');
    const whole = word.clamp(exponent, literal(-300), literal(300));
    const third = word.do('div', whole, literal(3));
    const power = (step: typeof x): typeof x =>
      word.bitcast(word.shift('shl', word.do('add', step, literal(127)), 23), 'f32');
    const steps = [third, third, word.do('sub', whole, word.do('add', third, third))];
    return steps.reduce((product, step) => on.do('mul', product, power(step)), x);
  },
} satisfies Partial<Record<Primitive, Formula>>;
