/** What the scalars of one buffer should be: a value and an interval for each. One table serves any number of runs. */
import { widestBound } from '../../interpreters/cpu/bounds/widenings.js';
import { isFloat, scalarInfo } from '../../src/types/scalars.js';
import type { Scalar } from '../../src/types/type.js';
import type { Interval } from '../bounds/interval.js';

/** The depth of a binary tree over as many values as a u32 can index: how often a good algorithm rounds one of them. */
export const treeDepth = 32;

/**
 * Where an interval came from. `derived`: from a formula's roundings. `plain`: a bare number, which tells nothing of
 * how it was computed. `stated`: the user gave the error. `untouched`: the value is what the buffer held before.
 */
export type Basis = 'derived' | 'plain' | 'stated' | 'untouched';

function grown<A extends Float64Array | Uint32Array>(old: A, larger: A): A {
  larger.set(old);
  return larger;
}

/** Its numbers are in typed arrays, whose spare room costs nothing until it is used: a buffer may have millions of scalars. */
export class Targets {
  /** How many entries of each column are in use. */
  count = 0;
  offsets = new Uint32Array(8);
  readonly scalars: Scalar[] = [];
  readonly bases: Basis[] = [];
  /** NaN outside the domain. */
  values = new Float64Array(8);
  lows = new Float64Array(8);
  highs = new Float64Array(8);
  /** The values of u64, which a double cannot hold. */
  readonly longs = new Map<number, bigint>();
  /** Whether no scalar is allowed any error. */
  isExact = true;
  private median: number | undefined;
  private greatest: number | undefined;

  /** A table that holds only a part of its buffer at a time takes its scales from an `outline` of the whole. */
  constructor(private outline?: Targets | (() => Targets)) {}

  private reserve(capacity: number): void {
    this.offsets = grown(this.offsets, new Uint32Array(capacity));
    this.values = grown(this.values, new Float64Array(capacity));
    this.lows = grown(this.lows, new Float64Array(capacity));
    this.highs = grown(this.highs, new Float64Array(capacity));
  }

  /** `exact` is the value as it was read or specified, which is kept if it is a bigint. */
  add(offset: number, scalar: Scalar, basis: Basis, { value, low, high }: Interval, exact?: unknown): void {
    const target = this.count++;
    if (target === this.offsets.length) this.reserve(target * (target < 2 ** 16 ? 4 : 2));
    if (typeof exact === 'bigint') this.longs.set(target, exact);
    this.offsets[target] = offset;
    this.scalars[target] = scalar;
    this.bases[target] = basis;
    this.values[target] = value;
    this.lows[target] = low;
    this.highs[target] = high;
    if (low < high) this.isExact = false;
  }

  /** Forgets the targets from `count` on. */
  truncate(count: number): void {
    if (this.longs.size > 0) for (let target = count; target < this.count; target++) this.longs.delete(target);
    this.count = count;
  }

  /** The sizes of the floats that have a value; of those with an error, if `areInexact`. */
  private sizes(step: number, areInexact: boolean): number[] {
    if (typeof this.outline === 'function') this.outline = this.outline();
    if (this.outline !== undefined) return this.outline.sizes(1, areInexact);
    const sizes: number[] = [];
    for (let target = 0; target < this.count; target += step) {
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
      const sizes = Float64Array.from(this.sizes((this.count >> 9) | 1, true)).sort();
      this.median = sizes[sizes.length >> 1] ?? 0;
    }
    return Math.max(Math.abs(this.values[target] as number), this.median);
  }

  /** Whether being this near to a target proves something. Meeting an error that the user stated does. */
  isNarrow(target: number, error: number): boolean {
    if (this.bases[target] === 'stated') return error < Infinity;
    if (error <= widestBound * Math.abs(this.values[target] as number)) return true;
    return error <= 4 * scalarInfo.f32.leastNormal || error <= widestBound * this.scaleOf(target);
  }

  errorOf(target: number): number {
    const value = this.values[target] as number;
    return Math.max(value - (this.lows[target] as number), (this.highs[target] as number) - value);
  }
}
