/**
 * Compares one buffer with what it should hold, scalar by scalar. An error of 0 asks for equality, in which the sign
 * of a zero and the bits of a NaN do not count: WGSL promises neither.
 */
import { readScalar } from '../../src/types/pack.js';
import type { Scalar, Type } from '../../src/types/type.js';
import { precisions } from '../bounds/precision.js';
import { elementsOf, pathAt, viewOf } from './leaves.js';
import { drawMap } from './map.js';

/** A bound wider than this share of a typical output proves too little. */
const widestBound = 0.05;

/** The first wrong scalar of a buffer, and how many elements are wrong. */
export interface Difference {
  readonly buffer: string;
  /** Such as `y[3].position[1]`. */
  readonly element: string;
  readonly index: number;
  readonly got: number | string;
  /** The least and the greatest value that would have been right. */
  readonly expected: readonly [number | string, number | string];
  /** `unwritten`: it still holds what it held before. `stray`: it should. */
  readonly cause: 'value' | 'unwritten' | 'stray';
  readonly wrong: number;
  readonly of: number;
  /** Rows of text: `x` where an element is wrong, else `.`. */
  readonly map: readonly string[];
}

/** JSON has no bigint, infinity or NaN. */
const plain = (value: number | bigint): number | string =>
  typeof value === 'number' && Number.isFinite(value) ? value : String(value);

const equal = (a: number | bigint, b: number | bigint): boolean => a === b || (a !== a && b !== b);

export interface Compared {
  readonly name: string;
  readonly type: Type;
  readonly before: Uint8Array;
  readonly after: Uint8Array;
  readonly columns?: number | undefined;
}

export class Comparison {
  /** Scalars that had a value to be compared with. */
  compared = 0;
  private first: Pick<Difference, 'element' | 'index' | 'got' | 'expected' | 'cause'> | undefined;
  private readonly wrong = new Set<number>();
  private readonly before: DataView;
  private readonly after: DataView;
  private readonly elements: ReturnType<typeof elementsOf>;
  /** The widest bound that is wide beside its own value. */
  private widest = 0;
  /** How many inexact values lie in each quarter of an octave. */
  private readonly magnitudes = new Map<number, number>();

  constructor(private readonly buffer: Compared) {
    this.before = viewOf(buffer.before);
    this.after = viewOf(buffer.after);
    this.elements = elementsOf(buffer.type, buffer.after.length);
  }

  /** The scalar at `offset` should be within `error` of `value`. */
  expect(offset: number, scalar: Scalar, value: number | bigint, error: number): void {
    const got = readScalar(this.after, offset, scalar);
    this.compared++;
    if (error === 0 || typeof value === 'bigint') {
      if (error === Infinity) this.widest = Infinity;
      else if (!equal(got, value)) this.fail(offset, scalar, [value, value]);
      return;
    }
    const bucket = Math.round(4 * Math.log2(Math.abs(value)));
    this.magnitudes.set(bucket, (this.magnitudes.get(bucket) ?? 0) + 1);
    if (!(error <= widestBound * Math.abs(value)) && error > 4 * precisions.f32.leastNormal)
      this.widest = Math.max(this.widest, error);
    if (error !== Infinity && !(Math.abs(Number(got) - value) <= error))
      this.fail(offset, scalar, [value - error, value + error]);
  }

  /** The scalar at `offset` should be what it was. */
  expectUntouched(offset: number, scalar: Scalar): void {
    const held = readScalar(this.before, offset, scalar);
    if (!equal(readScalar(this.after, offset, scalar), held)) this.fail(offset, scalar, [held, held], 'stray');
  }

  /** The scalar at `offset` should have lost its sentinel. */
  expectWritten(offset: number, scalar: Scalar): void {
    if (this.isUnchanged(offset, scalar)) this.fail(offset, scalar, [-Infinity, Infinity]);
  }

  isUnchanged(offset: number, scalar: Scalar): boolean {
    return equal(readScalar(this.after, offset, scalar), readScalar(this.before, offset, scalar));
  }

  private fail(offset: number, scalar: Scalar, [least, greatest]: (number | bigint)[], cause?: 'stray'): void {
    const index = Math.max(0, Math.floor((offset - this.elements.start) / this.elements.stride));
    // Past a million, more indices change neither the map nor what the reader does next.
    if (this.wrong.size < 2 ** 20) this.wrong.add(index);
    this.first ??= {
      element: this.buffer.name + pathAt(this.buffer.type, offset),
      index,
      got: plain(readScalar(this.after, offset, scalar)),
      expected: [plain(least ?? NaN), plain(greatest ?? NaN)],
      cause: cause ?? (this.isUnchanged(offset, scalar) ? 'unwritten' : 'value'),
    };
  }

  /** Whether no scalar was allowed any error. */
  get isExact(): boolean {
    return this.magnitudes.size === 0;
  }

  /** Whether some bound is wide beside both its own value and the median one. */
  get isTooWide(): boolean {
    if (this.widest === 0 || this.widest === Infinity) return this.widest > 0;
    const buckets = [...this.magnitudes].sort(([a], [b]) => a - b);
    let rest = buckets.reduce((count, [, inBucket]) => count + inBucket, 0) / 2;
    const [median = -Infinity] = buckets.find(([, inBucket]) => (rest -= inBucket) < 0) ?? [];
    return this.widest > widestBound * 2 ** (median / 4);
  }

  get difference(): Difference | undefined {
    if (this.first === undefined) return undefined;
    const { count } = this.elements;
    const map = drawMap(this.wrong, count, this.buffer.columns);
    return { buffer: this.buffer.name, ...this.first, wrong: this.wrong.size, of: count, map };
  }
}
