/**
 * A sum whose terms may be added in any order. No partial sum exceeds the total of the positive terms or of the
 * negative ones. If that fits the precision in units of the terms' common power of two, every order is exact.
 */
import type { Estimate } from '../../src/family/specification.js';
import { type Precision, quantumOf, rounded } from './precision.js';

export class Sum implements Estimate {
  value = 0;
  error = 0;
  /** Exact zeros are not counted: adding one loses nothing. */
  private terms = 0;
  private positive = 0;
  private negative = 0;
  /** The errors that the terms brought with them. */
  private inherited = 0;
  private quantum = Infinity;

  constructor(readonly precision: Precision) {}

  /** How many quanta its partial sums may reach; 0 unless it adds exact terms. */
  get span(): number {
    const isExactSum = this.inherited === 0 && this.terms > 1 && Number.isFinite(this.value);
    return isExactSum ? Math.max(this.positive, this.negative) / this.quantum : 0;
  }

  include(value: number, error: number): void {
    if (value === 0 && error === 0) return;
    this.terms++;
    this.value += value;
    this.inherited += error;
    if (value > 0) this.positive += value;
    else this.negative -= value;
    if (this.inherited === 0 && (this.quantum === Infinity || !Number.isInteger(value / this.quantum)))
      this.quantum = quantumOf(value);
  }

  /** Takes in another sum's terms, or their negations. */
  merge(other: Sum, sign: 1 | -1): void {
    this.terms += other.terms;
    this.value += sign * other.value;
    this.inherited += other.inherited;
    this.positive += sign > 0 ? other.positive : other.negative;
    this.negative += sign > 0 ? other.negative : other.positive;
    this.quantum = Math.min(this.quantum, other.quantum);
  }

  /** Sets `error`. Call it after the last term. */
  close(): this {
    const { bits, epsilon, leastNormal, greatest } = this.precision;
    const reach = Math.max(this.positive, this.negative) + this.inherited;
    const additions = this.terms - 1;
    if (!Number.isFinite(this.value)) this.error = Number.isNaN(this.value + this.inherited * 0) ? Infinity : 0;
    else if (additions <= 0) this.error = this.inherited;
    else if (
      this.inherited === 0 &&
      reach <= Math.min(2 ** bits * this.quantum, greatest) &&
      this.quantum >= leastNormal
    )
      this.error = 0;
    else if (additions * epsilon >= 1 || reach > greatest) this.error = Infinity;
    else {
      const growth = (additions * epsilon) / (1 - additions * epsilon);
      const flushes = (additions - 1) * Math.min(leastNormal, reach);
      this.error = rounded(this.precision, this.value, this.inherited + growth * reach + flushes, 0);
    }
    return this;
  }
}
