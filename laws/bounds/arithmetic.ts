/**
 * The arithmetic that a specification is run over: interval arithmetic beside doubles. An interval holds whatever a
 * kernel with the same formula may get: by WGSL's accuracy table, with or without fusion, in any order of summation.
 */
import type { Arithmetic, Real } from '../../src/family/specification.js';
import { realFunctions } from '../../src/numerics/functions.js';
import { scalarInfo } from '../../src/types/scalars.js';
import { hasExactReciprocal, isExact, quantumOf } from '../../src/numerics/rounding.js';
import type { Float } from '../../src/types/type.js';
import { type Primitives, withBuiltins } from './builtins.js';
import { angle, functions, magnitudeOf, quotient } from './functions.js';
import { heldAt, Interval, intervalOf, outside, pointAt, rounded, valueOf } from './interval.js';
import { Sum } from './sum.js';

/** A comparison or a rounding that could give any whole number from `least` to `greatest`. A true comparison is 1. */
export interface Fork {
  /** Equal for equal operands. */
  readonly key: string;
  /** What the doubles give. */
  readonly usual: number;
  readonly least: number;
  readonly greatest: number;
}

/** How one run of a specification makes the choices that WGSL leaves to a device. */
export interface Policy {
  readonly choose?: (fork: Fork) => number;
  /** Replaces each inexact result by one number of its interval, as a device does. */
  readonly pick?: (result: Interval) => number;
}

/** A specification that gives its arithmetic more inexact numbers than this has computed them. */
export const mostConstants = 16;

/** What happened during a run of a specification. */
export interface Tally {
  /** The greatest share of its precision's range that a sum or a product of exact operands needed. Past 1 it rounded. */
  fullness: number;
  forks: number;
  /** Whether a value outside the domain was compared or rounded, and so passed into plain JavaScript unmarked. */
  escaped: boolean;
  /** Whether the specification asked for more accuracy than the default. */
  isStrict: boolean;
  /** The epsilon of the coarsest precision that it computed in. */
  coarsest: number;
  /** The first plain numbers that the precision could not hold. */
  readonly unheld: Set<number>;
}

function primitivesAt(name: Float, tally: Tally, { choose, pick }: Policy, at: Arithmetic['at']): Primitives {
  const precision = scalarInfo[name];
  const capacity = 2 ** precision.bits;
  tally.coarsest = Math.max(tally.coarsest, precision.epsilon);

  function operand(x: Real | undefined): Interval {
    if (x !== undefined) {
      const own = intervalOf(precision, x);
      if (typeof x === 'number' && own.low < own.high && tally.unheld.size <= mostConstants) tally.unheld.add(x);
      return own;
    }
    if (tally.escaped) return outside;
    throw new TypeError("The specification gave its arithmetic undefined. Did it read past an array's end?");
  }
  function finish(result: Interval): Real {
    if (result.low === result.high) return result.value;
    if (pick === undefined) return result;
    // Still an estimate, for a specification that reads its value.
    const picked = pick(result);
    return Number.isNaN(picked) ? outside : pointAt(picked);
  }

  function include(sum: Sum, term: Real, sign: 1 | -1): void {
    if (typeof term === 'number' && isExact(precision, term)) return sum.include(sign * term, sign * term, sign * term);
    if (term instanceof Sum && term.precision === precision) return sum.merge(term, sign);
    const { value, low, high } = operand(term);
    if (sign > 0) sum.include(value, low, high);
    else sum.include(-value, -high, -low);
  }
  function close(sum: Sum, isCompensated = false): Real {
    tally.fullness = Math.max(tally.fullness, sum.span / capacity);
    const result = sum.close(isCompensated);
    return result === sum && (pick === undefined || sum.low === sum.high) ? sum : finish(result);
  }
  function combine(a: Real, b: Real, sign: 1 | -1): Real {
    const sum = new Sum(precision);
    include(sum, a, 1);
    include(sum, b, sign);
    sum.addsHalf = sign > 0 && (a === 0.5 || b === 0.5);
    return close(sum);
  }
  function total(count: number, term: (index: number) => Real): Sum {
    const sum = new Sum(precision);
    for (let index = 0; index < count; index++) {
      const next = term(index);
      // Sums of many millions have mostly zeros.
      if (next !== 0) include(sum, next, 1);
    }
    return sum;
  }

  /** The result of an operation on exact operands that a double holds exactly. */
  function settle(value: number): Real {
    if (isExact(precision, value)) return value;
    if (Number.isFinite(value))
      tally.fullness = Math.max(tally.fullness, Math.abs(value) / quantumOf(value) / capacity);
    return finish(rounded(precision, value, value, value, 1));
  }

  function mul(a: Real, b: Real): Real {
    if (typeof a === 'number' && typeof b === 'number' && isExact(precision, a) && isExact(precision, b))
      if (Math.abs(a * b) <= precision.greatest) return settle(a * b);
    // A square is never negative.
    const x = a === b ? magnitudeOf(operand(a)) : operand(a);
    const y = a === b ? x : operand(b);
    const value = x.value * y.value;
    if (!(Math.abs(value) <= precision.greatest)) {
      const larger = Math.max(Math.abs(x.value), Math.abs(y.value));
      if (larger === Infinity) return value;
      // A kernel can scale an exponential or a square of f32 to keep it in range, and must if the result fits.
      if ((a !== b || name === 'f16') && !(larger > precision.greatest)) return outside;
    }
    if (x.low === x.high && y.low === y.high) return settle(value);
    const p = x.low * y.low;
    const q = x.low * y.high;
    const r = x.high * y.low;
    const s = x.high * y.high;
    return finish(rounded(precision, value, Math.min(p, q, r, s), Math.max(p, q, r, s), 1));
  }

  function div(a: Real, b: Real): Real {
    const y = operand(b);
    if (y.low === y.high && hasExactReciprocal(precision, y.value)) return mul(a, 1 / y.value);
    return finish(quotient(name, operand(a), y));
  }

  /** When the order is certain this is the operand itself, which lets `x - max(x, y)` be exactly 0. */
  const extreme =
    (pickOne: typeof Math.max) =>
    (a: Real, b: Real): Real => {
      const x = operand(a);
      const y = operand(b);
      const value = pickOne(x.value, y.value);
      if (Number.isNaN(value)) return outside;
      if (a === b || pick !== undefined || x.low >= y.high || y.low >= x.high) return value === x.value ? a : b;
      return new Interval(value, pickOne(x.low, y.low), pickOne(x.high, y.high));
    };

  function decide(usual: number, least: number, greatest: number, op: string, x: Interval, y?: Interval): number {
    if (Number.isNaN(x.value) || Number.isNaN(y?.value)) tally.escaped = true;
    else if (least !== greatest) {
      tally.forks++;
      if (choose !== undefined)
        return choose({ key: [op, x.value, x.low, y?.value, y?.low].join(), usual, least, greatest });
    }
    return usual;
  }
  const stepwise =
    (op: string, apply: (x: number) => number) =>
    (argument: Real): number => {
      const x = operand(argument);
      return decide(apply(x.value), apply(x.low), apply(x.high), op, x);
    };
  const comparison =
    (op: 'lt' | 'eq') =>
    (a: Real, b: Real): boolean => {
      const [x, y] = [operand(a), operand(b)];
      const usual = Number(op === 'lt' ? x.value < y.value : x.value === y.value);
      const must = op === 'lt' ? x.high < y.low : x.low === y.high && x.high === y.low;
      const may = op === 'lt' ? x.low < y.high : x.low <= y.high && y.low <= x.high;
      return decide(usual, a === b ? usual : Number(must), a === b ? usual : Number(may), op, x, y) === 1;
    };

  const approximated = Object.fromEntries(
    Object.entries(functions).map(([op, bound]) => [op, (x: Real) => finish(bound(name, operand(x)))]),
  ) as Pick<Arithmetic, keyof typeof functions>;

  return {
    add: (a, b) => combine(a, b, 1),
    sub: (a, b) => (a === b && Number.isFinite(operand(a).value) ? 0 : combine(a, b, -1)),
    mul,
    div,
    sum: (count, term) => close(total(count, term)),
    compensatedSum(count, term) {
      tally.isStrict = true;
      return close(total(count, term), true);
    },
    neg: (x) => (typeof x === 'number' ? -x : combine(0, x, -1)),
    abs: (x) => (typeof x === 'number' ? Math.abs(x) : finish(magnitudeOf(operand(x)))),
    min: extreme(Math.min),
    max: extreme(Math.max),
    atan2: (y, x) => finish(angle(name, operand(y), operand(x))),
    lt: comparison('lt'),
    eq: comparison('eq'),
    floor(argument) {
      const x = operand(argument);
      // At a tie, either neighbour is the nearest.
      const least = x instanceof Sum && x.addsHalf ? Math.ceil(x.low) - 1 : Math.floor(x.low);
      return decide(Math.floor(x.value), least, Math.floor(x.high), 'floor', x);
    },
    ceil: stepwise('ceil', Math.ceil),
    trunc: stepwise('trunc', Math.trunc),
    round: stepwise('round', realFunctions.round),
    binade: (x) =>
      stepwise('frexp', (size) => (size === 0 ? 0 : Math.floor(Math.log2(size)) + 1))(magnitudeOf(operand(x))),
    approximate(x, { absolute = 0, relative = 0 }) {
      if (!(absolute >= 0 && relative >= 0 && absolute + relative > 0 && absolute + relative < Infinity))
        throw new TypeError('approximate needs an `absolute` or a `relative` allowance, finite and above 0.');
      const { value, low, high } = operand(x);
      if (Math.abs(value) === Infinity) return value;
      const [below, above] = [absolute + relative * Math.abs(low), absolute + relative * Math.abs(high)];
      return finish(rounded(precision, value, low - below, high + above, 1));
    },
    held: (x) =>
      typeof x === 'number' && Math.abs(x) <= precision.greatest && isExact(scalarInfo.f32, x)
        ? settle(x)
        : Math.abs(valueOf(x)) === Infinity
          ? x
          : finish(heldAt(precision, x)),
    at,
    ...approximated,
  };
}

/** A fresh arithmetic, and the tally that it keeps. */
export function boundedArithmetic(
  precision: Float,
  policy: Policy = {},
): { readonly math: Arithmetic; readonly tally: Tally } {
  const tally: Tally = { fullness: 0, forks: 0, escaped: false, isStrict: false, coarsest: 0, unheld: new Set() };
  // A specification may ask for another precision at every term.
  const made: Partial<Record<Float, Arithmetic>> = {};
  const at = (name: Float): Arithmetic => (made[name] ??= withBuiltins(primitivesAt(name, tally, policy, at), name));
  return { math: at(precision), tally };
}
