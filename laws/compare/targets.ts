/** What the scalars of one buffer should be: a value and an interval for each. One table serves any number of runs. */
import { widestBound } from '../../interpreters/cpu/bounds/widenings.js';
import type { Scalar } from '../../src/types/type.js';
import type { Interval } from '../bounds/interval.js';
import { precisions } from '../bounds/precision.js';
import { isFloat } from './leaves.js';

/** The depth of a binary tree over as many values as a u32 can index: how often a good algorithm rounds one of them. */
export const treeDepth = 32;

/**
 * Where an interval came from. `derived`: from a formula's roundings. `plain`: a bare number, which tells nothing of
 * how it was computed. `stated`: the user gave the error. `untouched`: the value is what the buffer held before.
 */
export type Basis = 'derived' | 'plain' | 'stated' | 'untouched';

export class Targets {
  readonly offsets: number[] = [];
  readonly scalars: Scalar[] = [];
  readonly bases: Basis[] = [];
  /** NaN outside the domain. */
  readonly values: number[] = [];
  readonly lows: number[] = [];
  readonly highs: number[] = [];
  /** The values of u64, which a double cannot hold. */
  readonly longs = new Map<number, bigint>();
  /** Whether no scalar is allowed any error. */
  isExact = true;
  private median: number | undefined;
  private greatest: number | undefined;

  add(offset: number, scalar: Scalar, basis: Basis, { value, low, high }: Interval, long?: bigint): void {
    if (long !== undefined) this.longs.set(this.offsets.length, long);
    this.offsets.push(offset);
    this.scalars.push(scalar);
    this.bases.push(basis);
    this.values.push(value);
    this.lows.push(low);
    this.highs.push(high);
    if (low < high) this.isExact = false;
  }

  /** The sizes of the floats that have a value; of those with an error, if `areInexact`. */
  private sizes(step: number, areInexact: boolean): number[] {
    const sizes: number[] = [];
    for (let target = 0; target < this.values.length; target += step) {
      const size = Math.abs(this.values[target] as number);
      const counts = areInexact ? this.lows[target] !== this.highs[target] : this.bases[target] !== 'untouched';
      if (counts && size < Infinity && isFloat(this.scalars[target] as Scalar)) sizes.push(size);
    }
    return sizes;
  }

  /** The size of the greatest output. */
  get largest(): number {
    return (this.greatest ??= this.sizes(1, false).reduce((most, size) => Math.max(most, size), 0));
  }

  /** What an error is measured against: the target's own size, or the median output's where it cancels to less. */
  scaleOf(target: number): number {
    if (this.median === undefined) {
      const sizes = Float64Array.from(this.sizes((this.values.length >> 9) | 1, true)).sort();
      this.median = sizes[sizes.length >> 1] ?? 0;
    }
    return Math.max(Math.abs(this.values[target] as number), this.median);
  }

  /** Whether being this near to a target proves something. Meeting an error that the user stated does. */
  isNarrow(target: number, error: number): boolean {
    if (this.bases[target] === 'stated') return error < Infinity;
    if (error <= widestBound * Math.abs(this.values[target] as number)) return true;
    return error <= 4 * precisions.f32.leastNormal || error <= widestBound * this.scaleOf(target);
  }

  errorOf(target: number): number {
    const value = this.values[target] as number;
    return Math.max(value - (this.lows[target] as number), (this.highs[target] as number) - value);
  }
}
