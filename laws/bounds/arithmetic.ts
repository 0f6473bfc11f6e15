/**
 * The arithmetic that a specification is run over. Values are doubles, and each carries how far a correct kernel may
 * be from it: by WGSL's accuracy table, with or without fusion, in any order of summation. An exact result that is not
 * a sum is a plain number, so that long exact computations allocate nothing.
 */
import { accuracyOf, type Approximated } from '../../interpreters/cpu/bounds/accuracy.js';
import type { Arithmetic, Real } from '../../src/family/specification.js';
import type { Float } from '../../src/types/type.js';
import { isExact, type Precision, precisions, quantumOf, rounded } from './precision.js';
import { Sum } from './sum.js';

/** What happened during a run of a specification. */
export interface Tally {
  /** The greatest share of its precision's range that a sum or a product of exact operands needed. Past 1 it rounded. */
  fullness: number;
  /** Whether a bound lay on both sides of a branch. */
  straddled: boolean;
}

function estimateIn(x: Exclude<Real, number> | undefined): Exclude<Real, number> {
  if (x !== undefined) return x;
  throw new TypeError("The specification gave its arithmetic undefined. Did it read past an array's end?");
}

export const valueOf = (x: Real): number => (typeof x === 'number' ? x : estimateIn(x).value);

/** The error of a value once it is held at a precision. */
export function heldError(precision: Precision, x: Real): number {
  if (typeof x === 'number') return isExact(precision, x) || Number.isNaN(x) ? 0 : rounded(precision, x, 0, 1);
  return x.error === 0 && isExact(precision, x.value) ? 0 : rounded(precision, x.value, x.error, 1);
}

const estimate = (value: number, error: number): Real =>
  error === 0 ? value : { value, error: Number.isNaN(error) ? Infinity : error };

function arithmeticAt(name: Float, tally: Tally, at: Arithmetic['at']): Arithmetic {
  const precision = precisions[name];
  const capacity = 2 ** precision.bits;
  const errorOf = (x: Real): number => (typeof x === 'number' ? heldError(precision, x) : estimateIn(x).error);

  function include(sum: Sum, term: Real, sign: 1 | -1): void {
    if (term instanceof Sum && term.precision === precision) sum.merge(term, sign);
    else sum.include(sign * valueOf(term), errorOf(term));
  }
  function close(sum: Sum): Real {
    tally.fullness = Math.max(tally.fullness, sum.span / capacity);
    return sum.close();
  }
  /** The result of an operation on exact operands that a double holds exactly. */
  function settle(value: number): Real {
    if (isExact(precision, value)) return value;
    if (Number.isFinite(value))
      tally.fullness = Math.max(tally.fullness, Math.abs(value) / quantumOf(value) / capacity);
    return estimate(value, rounded(precision, value, 0, 1));
  }
  function combine(a: Real, b: Real, sign: 1 | -1): Real {
    const sum = new Sum(precision);
    include(sum, a, 1);
    include(sum, b, sign);
    return close(sum);
  }

  function mul(a: Real, b: Real): Real {
    const x = valueOf(a);
    const y = valueOf(b);
    const xError = errorOf(a);
    const yError = errorOf(b);
    const value = x * y;
    if (xError === 0 && yError === 0) return settle(value);
    if (Math.abs(value) === Infinity && Math.abs(x) > xError && Math.abs(y) > yError) return value;
    const carried = Math.abs(x) * yError + Math.abs(y) * xError + xError * yError;
    return estimate(value, rounded(precision, value, carried, 1));
  }

  /** The result of an operation that WGSL lets a device approximate, where the operands' errors alone give `carried`. */
  const approximate = (op: Approximated, value: number, x: number, carried: number): Real =>
    estimate(value, rounded(precision, value, carried + accuracyOf(op, name, Math.abs(value) + carried, x), 0));

  function div(a: Real, b: Real): Real {
    const value = valueOf(a) / valueOf(b);
    const least = Math.abs(valueOf(b)) - errorOf(b);
    if (!(least > 0)) return estimate(value, Infinity);
    // Dividing by a power of two is multiplying by an exact reciprocal.
    if (errorOf(b) === 0 && least === quantumOf(least) && isExact(precision, 1 / least)) return mul(a, 1 / valueOf(b));
    if (Math.abs(valueOf(a)) === Infinity && !Number.isNaN(value)) return value;
    return approximate('div', value, valueOf(a), (errorOf(a) + Math.abs(value) * errorOf(b)) / least);
  }

  /** A function that only rises or only falls, so that the ends of the argument's interval give the result's. */
  const monotonic =
    (op: Approximated, apply: (x: number) => number) =>
    (argument: Real): Real => {
      const [x, error] = [valueOf(argument), errorOf(argument)];
      const value = apply(x);
      if (Math.abs(x) === Infinity && error === 0 && !Number.isNaN(value)) return value;
      const carried = Math.max(Math.abs(apply(x - error) - value), Math.abs(apply(x + error) - value));
      return approximate(op, value, x, carried);
    };

  const periodic =
    (op: 'sin' | 'cos') =>
    (angle: Real): Real =>
      approximate(op, Math[op](valueOf(angle)), valueOf(angle), errorOf(angle));

  /** When the order is certain this is the operand itself, which lets `x - max(x, y)` be exactly 0. */
  const extreme =
    (sign: 1 | -1) =>
    (a: Real, b: Real): Real => {
      const [winner, loser] = sign * valueOf(a) >= sign * valueOf(b) ? [a, b] : [b, a];
      const gap = sign * (valueOf(winner) - valueOf(loser));
      if (a === b || gap >= errorOf(a) + errorOf(b)) return winner;
      return estimate(valueOf(winner), Math.max(errorOf(winner), errorOf(loser)));
    };

  const exp2 = monotonic('exp2', (x) => 2 ** x);
  const log2 = monotonic('log2', Math.log2);
  const neg = (x: Real): Real => (typeof x === 'number' ? -x : combine(0, x, -1));

  return {
    add: (a, b) => combine(a, b, 1),
    sub: (a, b) => (a === b && Number.isFinite(valueOf(a)) ? 0 : combine(a, b, -1)),
    mul,
    div,
    sum(count, term) {
      const sum = new Sum(precision);
      for (let index = 0; index < count; index++) {
        const next = term(index);
        // Sums of many millions have mostly zeros, and no estimates.
        if (typeof next !== 'number') include(sum, next, 1);
        else if (next !== 0) sum.include(next, heldError(precision, next));
      }
      return close(sum);
    },
    neg,
    abs: (x) => estimate(Math.abs(valueOf(x)), errorOf(x)),
    min: extreme(-1),
    max: extreme(1),
    lt(a, b) {
      const slack = errorOf(a) + errorOf(b);
      if (a !== b && slack > 0 && Math.abs(valueOf(a) - valueOf(b)) <= slack) tally.straddled = true;
      return valueOf(a) < valueOf(b);
    },
    floor(x) {
      if (Math.floor(valueOf(x) - errorOf(x)) !== Math.floor(valueOf(x) + errorOf(x))) tally.straddled = true;
      return Math.floor(valueOf(x));
    },
    sqrt: monotonic('sqrt', Math.sqrt),
    inverseSqrt: monotonic('inverseSqrt', (x) => 1 / Math.sqrt(x)),
    exp: monotonic('exp', Math.exp),
    exp2,
    log: monotonic('log', Math.log),
    log2,
    pow: (base, exponent) => exp2(mul(exponent, log2(base))),
    sin: periodic('sin'),
    cos: periodic('cos'),
    tanh: monotonic('tanh', Math.tanh),
    held: (x) =>
      typeof x === 'number' && isExact(precisions.f32, x) ? settle(x) : estimate(valueOf(x), heldError(precision, x)),
    at,
  };
}

/** A fresh arithmetic, and the tally that it keeps. */
export function boundedArithmetic(precision: Float): { readonly math: Arithmetic; readonly tally: Tally } {
  const tally: Tally = { fullness: 0, straddled: false };
  // A specification may ask for another precision at every term.
  const made: Partial<Record<Float, Arithmetic>> = {};
  const at = (name: Float): Arithmetic => (made[name] ??= arithmeticAt(name, tally, at));
  return { math: at(precision), tally };
}
