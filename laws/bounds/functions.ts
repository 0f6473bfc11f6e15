/** The functions that WGSL lets a device approximate, over intervals, with the accuracy of its table. */
import { accuracyOf, type Approximated } from '../../src/numerics/accuracy.js';
import { realFunctions } from '../../src/numerics/functions.js';
import { scalarInfo } from '../../src/types/scalars.js';
import type { Float } from '../../src/types/type.js';
import { Interval, outside, pointAt, rounded } from './interval.js';

type Bounding = (precision: Float, x: Interval) => Interval;

/** By the series whose terms are all positive, 7.1.6 in Abramowitz and Stegun. Past 6 a double cannot tell it from 1. */
function erf(x: number): number {
  if (!(Math.abs(x) < 6)) return Math.sign(x);
  let sum = x;
  for (let term = x, odd = 3; Math.abs(term) > Number.EPSILON * Math.abs(sum); odd += 2)
    sum += term *= (2 * x * x) / odd;
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

/** A function that only rises or only falls from `from` to `to`, so that an interval's ends give the result's. */
function monotonic(op: Approximated, from = -Infinity, to = Infinity, real?: (x: number) => number): Bounding {
  const apply = real ?? (realFunctions[op as 'exp'] as (x: number) => number);
  const slack = (precision: Float, value: number, x: number): number =>
    Number.isFinite(value) && Number.isFinite(x) ? accuracyOf(op, precision, value, x) : 0;
  return (precision, { value: x, low, high }) => {
    const value = apply(x);
    if (Math.abs(x) === Infinity) return Number.isNaN(value) ? outside : pointAt(value);
    const start = Math.max(low, from);
    const end = Math.min(high, to);
    const first = start === x ? value : apply(start);
    const last = end === x ? value : apply(end);
    const firstSlack = slack(precision, first, start);
    const lastSlack = start === end ? firstSlack : slack(precision, last, end);
    const least = Math.min(first - firstSlack, last - lastSlack);
    return rounded(scalarInfo[precision], value, least, Math.max(first + firstSlack, last + lastSlack), 0);
  };
}

export const magnitudeOf = (x: Interval): Interval =>
  x.low >= 0 ? x : new Interval(Math.abs(x.value), Math.max(0, -x.high), Math.max(-x.low, x.high));

const sinusoid =
  (op: 'sin' | 'cos'): Bounding =>
  (precision, x) => {
    const value = Math[op](x.value);
    const error = x.error + accuracyOf(op, precision, value, x.value);
    const reach = 1 + accuracyOf(op, precision, value, 0);
    return rounded(scalarInfo[precision], value, Math.max(value - error, -reach), Math.min(value + error, reach), 0);
  };

const [tan, cosh] = [monotonic('tan'), monotonic('cosh')];

export const functions = {
  sqrt: monotonic('sqrt', 0),
  inverseSqrt: monotonic('inverseSqrt', 0),
  exp: monotonic('exp'),
  exp2: monotonic('exp2'),
  log: monotonic('log', 0),
  log2: monotonic('log2', 0),
  sin: sinusoid('sin'),
  cos: sinusoid('cos'),
  tan: (precision, x) =>
    x.error >= Math.abs(Math.cos(x.value)) ? new Interval(Math.tan(x.value), -Infinity, Infinity) : tan(precision, x),
  asin: monotonic('asin', -1, 1),
  acos: monotonic('acos', -1, 1),
  atan: monotonic('atan'),
  sinh: monotonic('sinh'),
  cosh: (precision, x) => cosh(precision, magnitudeOf(x)),
  tanh: monotonic('tanh'),
  asinh: monotonic('asinh'),
  acosh: monotonic('acosh', 1),
  atanh: monotonic('atanh', -1, 1),
  // WGSL has none, so a kernel approximates it. It gets the accuracy of tanh, which has its shape.
  erf: monotonic('tanh', -Infinity, Infinity, erf),
} satisfies Record<string, Bounding>;

/** A function of two operands that takes its extremes at the corners of their intervals. */
function atCorners(
  op: 'div' | 'atan2',
  precision: Float,
  a: Interval,
  b: Interval,
  apply: typeof Math.atan2,
): Interval {
  const p = apply(a.low, b.low);
  const q = apply(a.low, b.high);
  const r = apply(a.high, b.low);
  const s = apply(a.high, b.high);
  const low = Math.min(p, q, r, s);
  const high = Math.max(p, q, r, s);
  const slack = (end: number): number => accuracyOf(op, precision, end, a.value);
  return rounded(scalarInfo[precision], apply(a.value, b.value), low - slack(low), high + slack(high), 0);
}

const hasZero = (x: Interval): boolean => x.low <= 0 && x.high >= 0;
const divide = (a: number, b: number): number => a / b;

export function quotient(precision: Float, a: Interval, b: Interval): Interval {
  const value = a.value / b.value;
  if (Math.abs(a.value) === Infinity && !hasZero(b)) return Number.isNaN(value) ? outside : pointAt(value);
  return hasZero(b)
    ? rounded(scalarInfo[precision], value, -Infinity, Infinity, 0)
    : atCorners('div', precision, a, b, divide);
}

export function angle(precision: Float, y: Interval, x: Interval): Interval {
  if (Number.isNaN(y.value + x.value) || (y.value === 0 && x.value === 0)) return outside;
  // On the negative axis the angle jumps by a whole turn, and WGSL does not keep the sign of a zero.
  const reach = Math.PI + accuracyOf('atan2', precision, Math.PI, 0);
  if (hasZero(y) && x.low <= 0) return new Interval(Math.atan2(y.value, x.value), -reach, reach);
  return atCorners('atan2', precision, y, x, Math.atan2);
}
