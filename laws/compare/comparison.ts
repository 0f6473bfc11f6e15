/**
 * Compares one buffer with its targets, scalar by scalar, and keeps the score. The sign of a zero and the bits of a
 * NaN do not count: WGSL promises neither.
 */
import { readScalar, viewOf } from '../../src/types/pack.js';
import { isFloat, scalarInfo } from '../../src/types/scalars.js';
import { lastPlaceOf } from '../../src/numerics/rounding.js';
import type { Scalar, Type } from '../../src/types/type.js';
import { sentinels } from '../cases/inputs.js';
import { elementsOf, pathAt } from './leaves.js';
import { drawMap } from './map.js';
import { type Targets, treeDepth } from './targets.js';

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
  /** For a float that is only just wrong: by how many units in the last place it misses those. */
  readonly ulps?: number;
  readonly wrong: number;
  readonly of: number;
  /** Rows of text: `x` where an element is wrong, else `.`. */
  readonly map: readonly string[];
}

/** JSON has no bigint, infinity or NaN. */
const plain = (value: number | bigint): number | string =>
  typeof value === 'number' && Number.isFinite(value) ? value : String(value);

export const equal = (a: number | bigint, b: number | bigint): boolean => a === b || (a !== a && b !== b);

export interface Compared {
  readonly name: string;
  readonly type: Type;
  readonly before: Uint8Array;
  readonly after: Uint8Array;
  readonly columns?: number | undefined;
}

/** The targets that a first look does not settle. */
export interface Unsettled {
  /** Outside their intervals, or never written. */
  readonly misses: readonly number[];
  /** Inside their intervals, but those are too wide to prove anything. */
  readonly looseHits: readonly number[];
}

/** How often a good algorithm rounds a value to a 16-bit float. So many last places of bf16 are still under 5%. */
const coarseRoundings = 4;

export class Comparison {
  decided = 0;
  outside = 0;
  readonly undecided: number[] = [];
  /** 1 at half the byte offset of each wrong scalar. Absent while there is none. */
  wrongScalars: Uint8Array | undefined;
  private first: number | undefined;
  private readonly wrong = new Set<number>();
  private readonly before: DataView;
  private readonly after: DataView;
  private readonly elements: ReturnType<typeof elementsOf>;
  private readonly sentinel = viewOf(sentinels(8));

  constructor(
    private readonly buffer: Compared,
    readonly targets: Targets,
  ) {
    this.before = viewOf(buffer.before);
    this.after = viewOf(buffer.after);
    this.elements = elementsOf(buffer.type, buffer.after.length);
  }

  private read(view: DataView, target: number): number | bigint {
    return readScalar(view, this.targets.offsets[target] as number, this.targets.scalars[target] as Scalar);
  }

  got(target: number): number {
    return Number(this.read(this.after, target));
  }

  /** How far the result is from the target's value; infinite if it is NaN. */
  distanceOf(target: number): number {
    const distance = Math.abs(this.got(target) - (this.targets.values[target] as number));
    return Number.isNaN(distance) ? Infinity : distance;
  }

  isUnchanged(target: number): boolean {
    return equal(this.read(this.after, target), this.read(this.before, target));
  }

  /** Whether it still holds its sentinel. */
  isUnwritten(target: number): boolean {
    const sentinel = readScalar(this.sentinel, 0, this.targets.scalars[target] as Scalar);
    return this.read(this.after, target) === sentinel && this.isUnchanged(target);
  }

  /** Whether the result is so near that it would meet the bound of a good algorithm, however wide its own is. */
  private isClose(target: number, coarsest: number): boolean {
    const scalar = this.targets.scalars[target] as Scalar;
    const least = Math.max(treeDepth * scalarInfo.f32.epsilon, coarseRoundings * coarsest);
    const share = isFloat(scalar) ? Math.max(least, scalarInfo[scalar].epsilon) : 0;
    return this.distanceOf(target) <= share * this.targets.scaleOf(target);
  }

  /**
   * Counts what is plainly right, and gives the rest. With `changedOnly`, what the run left as it was is passed over.
   * `coarsest` is the epsilon of the narrowest floats that values may pass through on their way to the output.
   */
  sift(changedOnly = false, from = 0, coarsest = 0): Unsettled {
    const { targets } = this;
    const { values, lows, highs, bases } = targets;
    const [misses, looseHits]: [number[], number[]] = [[], []];
    for (let target = from; target < targets.count; target++) {
      const got = this.read(this.after, target);
      if (changedOnly && this.isUnchanged(target)) continue;
      if (bases[target] === 'untouched') {
        if (!this.isUnchanged(target)) misses.push(target);
      } else if (got === (typeof got === 'bigint' ? targets.longs.get(target) : values[target])) this.decided++;
      else {
        const isInside = typeof got === 'number' && got >= (lows[target] as number) && got <= (highs[target] as number);
        const error = targets.errorOf(target);
        if (isInside && (targets.isNarrow(target, error) || this.isClose(target, coarsest))) this.decided++;
        else if (this.isUnwritten(target)) misses.push(target);
        else if (Number.isNaN(values[target])) this.outside++;
        else (isInside || error === Infinity ? looseHits : misses).push(target);
      }
    }
    return { misses, looseHits };
  }

  private indexOf(target: number): number {
    const { start, stride } = this.elements;
    return Math.max(0, Math.floor(((this.targets.offsets[target] as number) - start) / stride));
  }

  get hasFailed(): boolean {
    return this.first !== undefined;
  }

  fail(target: number): void {
    // Past a million, more indices change neither the map nor what the reader does next.
    if (this.wrong.size < 2 ** 20) this.wrong.add(this.indexOf(target));
    this.first ??= target;
    (this.wrongScalars ??= new Uint8Array(this.after.byteLength >> 1))[(this.targets.offsets[target] as number) >> 1] =
      1;
  }

  /** Such as `y[3].position[1]`. */
  nameOf(target: number): string {
    return this.buffer.name + pathAt(this.buffer.type, this.targets.offsets[target] as number);
  }

  get difference(): Difference | undefined {
    const { first, targets, buffer } = this;
    if (first === undefined) return undefined;
    const [scalar, long] = [targets.scalars[first] as Scalar, targets.longs.get(first)];
    const [got, low, high] = [this.got(first), targets.lows[first] as number, targets.highs[first] as number];
    const cause = targets.bases[first] === 'untouched' ? 'stray' : this.isUnchanged(first) ? 'unwritten' : 'value';
    const ulps = isFloat(scalar)
      ? Math.ceil(Math.max(low - got, got - high) / lastPlaceOf(scalarInfo[scalar], got))
      : 0;
    const { count } = this.elements;
    return {
      buffer: buffer.name,
      element: this.nameOf(first),
      index: this.indexOf(first),
      got: plain(this.read(this.after, first)),
      expected: [plain(long ?? low), plain(long ?? high)],
      cause,
      ...(cause === 'value' && ulps > 0 && ulps <= treeDepth ? { ulps } : {}),
      wrong: this.wrong.size,
      of: count,
      map: drawMap(this.wrong, count, buffer.columns),
    };
  }
}
