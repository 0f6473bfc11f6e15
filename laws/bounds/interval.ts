/**
 * The numbers of a specification: a double, and an interval that holds whatever a correct kernel gets in its place.
 * An exact number stays plain, so that long exact computations allocate nothing. A value of NaN is outside the domain:
 * somewhere on the way to it, a result was not finite, or a sum or a product overflowed.
 */
import type { Estimate, Real } from '../../src/family/specification.js';
import { type FloatInfo } from '../../src/types/scalars.js';
import { isExact, roundedDown } from '../../src/numerics/rounding.js';

export class Interval implements Estimate {
  constructor(
    public value: number,
    public low: number,
    public high: number,
  ) {}

  get error(): number {
    return Math.max(this.value - this.low, this.high - this.value);
  }
}

export const pointAt = (value: number): Interval => new Interval(value, value, value);

export const outside: Interval = Object.freeze(new Interval(NaN, -Infinity, Infinity));

export const valueOf = (x: Real): number => (typeof x === 'number' ? x : x.value);

/** A result that lay between `low` and `high` before it was rounded `ulps` times. It may be too large for the precision. */
export function rounded(precision: FloatInfo, value: number, low: number, high: number, ulps: number): Interval {
  const { greatest } = precision;
  if (!Number.isFinite(value)) return outside;
  const least = roundedDown(precision, low, ulps);
  const most = -roundedDown(precision, -high, ulps);
  if (Math.abs(value) > greatest) return new Interval(value, least, most);
  return new Interval(value, least < -greatest ? -Infinity : least, most > greatest ? Infinity : most);
}

/** An operand. A plain number that the precision cannot hold, such as 0.1, is rounded to it first. */
export function intervalOf(precision: FloatInfo, x: Real): Interval {
  if (typeof x === 'number') return isExact(precision, x) ? pointAt(x) : rounded(precision, x, x, x, 1);
  return x instanceof Interval ? x : new Interval(x.value, x.value - x.error, x.value + x.error);
}

/** A value once it is stored at a precision. */
export function heldAt(precision: FloatInfo, x: Real): Interval {
  const own = intervalOf(precision, x);
  if (Math.abs(own.value) > precision.greatest) return outside;
  if (typeof x === 'number' || (own.low === own.high && isExact(precision, own.value))) return own;
  return rounded(precision, own.value, own.low, own.high, 1);
}
