/**
 * A sum whose terms may be added in any order. No partial sum exceeds the total of the positive terms or of the
 * negative ones. If that fits the precision in units of the terms' common power of two, every order is exact.
 */
import { Interval, outside, rounded } from './interval.js';
import { type FloatInfo } from '../../src/types/scalars.js';
import { addsExactly, compensatedSumError, quantumOf, recursiveSumError } from '../../src/numerics/rounding.js';

export class Sum extends Interval {
  /** Whether it is `x + 0.5`, whose floor is the usual way to say the nearest whole number. */
  addsHalf = false;
  /** Exact zeros are not counted: adding one loses nothing. */
  private terms = 0;
  /** The most that the terms above 0, and those below it, may come to. */
  private positive = 0;
  private negative = 0;
  /** How far the terms' own intervals reach below and above their values, in all. */
  private below = 0;
  private above = 0;
  private quantum = Infinity;
  /** The size of the greatest term. */
  private largest = 0;

  constructor(readonly precision: FloatInfo) {
    super(0, 0, 0);
  }

  private get hasExactTerms(): boolean {
    return this.below === 0 && this.above === 0;
  }

  /** How many quanta its partial sums may reach; 0 unless it adds exact terms. */
  get span(): number {
    const isExactSum = this.hasExactTerms && this.terms > 1 && Number.isFinite(this.value);
    return isExactSum ? Math.max(this.positive, this.negative) / this.quantum : 0;
  }

  include(value: number, low: number, high: number): void {
    if (low === 0 && high === 0) return;
    this.terms++;
    this.value += value;
    if (Math.abs(value) > this.largest) this.largest = Math.abs(value);
    if (high > 0) this.positive += high;
    if (low < 0) this.negative -= low;
    if (low !== high) {
      this.below += value - low;
      this.above += high - value;
    } else if (this.hasExactTerms && (this.quantum === Infinity || !Number.isInteger(value / this.quantum)))
      this.quantum = Math.min(this.quantum, quantumOf(value));
  }

  /** Takes in another sum's terms, or their negations. */
  merge(other: Sum, sign: 1 | -1): void {
    this.terms += other.terms;
    this.largest = Math.max(this.largest, other.largest);
    this.value += sign * other.value;
    this.below += sign > 0 ? other.below : other.above;
    this.above += sign > 0 ? other.above : other.below;
    this.positive += sign > 0 ? other.positive : other.negative;
    this.negative += sign > 0 ? other.negative : other.positive;
    this.quantum = Math.min(this.quantum, other.quantum);
  }

  /** The most that the additions themselves lose. */
  private loss(isCompensated: boolean): number {
    const { precision } = this;
    const { leastNormal } = precision;
    const reach = Math.max(this.positive, this.negative);
    const additions = this.terms - 1;
    if (additions <= 0) return 0;
    if (this.hasExactTerms && addsExactly(precision, reach, this.quantum) && this.quantum >= leastNormal) return 0;
    const flushes = (additions - 1) * Math.min(leastNormal, reach);
    if (isCompensated) return compensatedSumError(precision, additions) * (this.positive + this.negative) + flushes;
    return recursiveSumError(precision, additions) * reach + flushes;
  }

  /** The result, after the last term. It is this sum, so that a later addition may reorder its terms too. */
  close(isCompensated = false): Interval {
    const { value, precision, positive, negative } = this;
    // The double is infinite only if a term is, as a mask's is.
    if (Math.abs(value) === Infinity) return new Interval(value, value, value);
    if (Number.isNaN(value)) return outside;
    const reach = Math.max(Math.abs(value), positive - this.above || 0, negative - this.below || 0);
    if (reach > precision.greatest && this.largest <= precision.greatest) return outside;
    const loss = this.loss(isCompensated);
    // Terms of one sign give a sum of that sign.
    this.low = Math.max(value - this.below - loss, negative === 0 ? 0 : -Infinity);
    this.high = Math.min(value + this.above + loss, positive === 0 ? 0 : Infinity);
    if (loss === 0) return this;
    const result = rounded(precision, value, this.low, this.high, 0);
    if (isCompensated) return result;
    this.low = result.low;
    this.high = result.high;
    return this;
  }
}
