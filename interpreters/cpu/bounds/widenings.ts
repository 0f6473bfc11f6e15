/** Where a dispatch's bounds grew too wide, so that an undecided result can name the operation to blame. */
import type { Estimate } from '../machine/shadows.js';

/** A radius past this share of its value proves too little. */
export const widestBound = 0.05;

export const isWide = ({ shadow, value }: Estimate): boolean => shadow < 0 || shadow > widestBound * Math.abs(value);

export class Widenings {
  /** How many comparisons and conversions could go either way, or results overflowed. */
  jumps = 0;
  /** The sites that made an infinity. */
  readonly overflows = new Set<number>();
  private readonly counts = new Map<number, number>();

  /** `result` is wide, and none of its operands was. */
  add(site: number, result: Estimate): void {
    if (result.shadow < 0) this.jumps++;
    if (Math.abs(result.value) === Infinity) this.overflows.add(site);
    this.counts.set(site, (this.counts.get(site) ?? 0) + 1);
  }

  /** The site that widened most results. */
  get worst(): number | undefined {
    return [...this.counts].sort(([, a], [, b]) => b - a)[0]?.[0];
  }
}
