/** Running only some workgroups of each dispatch: which ones, and what a device's buffers are worth afterwards. */
import { gpuError } from '../../src/gpu/error.js';
import { remembered } from '../../src/ir/cached.js';
import { type ByteRange, Coverage, fresh, Marks, stale } from './machine/coverage.js';
import type { Triple } from './machine/report.js';

/** What the sampled workgroups of one dispatch did. */
export interface DispatchSample {
  /** The kernel's name. */
  readonly kernel: string;
  /** How many the grid has, and how many ran to their end. */
  readonly workgroups: number;
  readonly finished: number;
  /** For each writable binding, the bytes written: with what a whole run would leave, and with anything else. */
  readonly written: readonly {
    readonly buffer: string;
    readonly exact: readonly ByteRange[];
    readonly unknown: readonly ByteRange[];
  }[];
}

/** What the host read of a buffer or a texture that skipped workgroups would have changed. */
export interface PartialRead {
  readonly bytes: Uint8Array;
  /** The parts of `bytes` that hold what a whole run would leave, in order. */
  readonly exact: readonly ByteRange[];
}

/**
 * The numbers of `most` workgroups, ascending. Faults gather at the edges, so the first and the last come first, then
 * the other corners of the grid, then one step inside the last and the first, and then any.
 */
export function sampleOf(grid: Triple, most: number, random: (limit: number) => number): number[] {
  const [width, height, depth] = grid;
  const last = width * height * depth - 1;
  const chosen = new Set([0, last]);
  for (const z of [0, depth - 1])
    for (const y of [0, height - 1]) for (const x of [0, width - 1]) chosen.add(x + width * (y + height * z));
  for (const step of [1, width, width * height]) if (step <= last) chosen.add(last - step).add(step);
  while (chosen.size < most) chosen.add(random(width) + width * (random(height) + height * random(depth)));
  return [...chosen].slice(0, most).sort((a, b) => a - b);
}

/** Follows which bytes of a device's memory are stale, through everything that changes them. */
export class Staleness {
  private readonly marks = new WeakMap<ArrayBufferLike, Marks>();

  constructor(private readonly onPartialRead: ((read: PartialRead) => void) | undefined) {}

  coverageOf(bytes: Uint8Array): Coverage {
    return new Coverage(bytes.length, this.marksOf(bytes), bytes.byteOffset);
  }

  isStale(bytes: Uint8Array): boolean {
    return this.ranges(stale, bytes).length > 0;
  }

  overwrite(bytes: Uint8Array): void {
    this.marks.get(bytes.buffer)?.fill(fresh, bytes.byteOffset, bytes.byteOffset + bytes.length);
  }

  copy(to: Uint8Array, from: Uint8Array): void {
    const ranges = this.ranges(stale, from);
    this.overwrite(to);
    for (const [start, end] of ranges) this.marksOf(to).fill(stale, to.byteOffset + start, to.byteOffset + end);
  }

  /** A copy for the host, which must be ready for one that is partly stale. */
  read(source: Uint8Array): Uint8Array {
    const bytes = source.slice();
    if (!this.isStale(source)) return bytes;
    if (this.onPartialRead === undefined)
      throw gpuError(
        'invalid-argument',
        'This was only partly computed, because `sample` skipped workgroups. Pass `onPartialRead` to learn which parts are exact, or leave out `sample`.',
      );
    this.onPartialRead({ bytes, exact: this.ranges(fresh, source) });
    return bytes;
  }

  private ranges(mark: number, bytes: Uint8Array): ByteRange[] {
    return this.marksOf(bytes).ranges(mark, bytes.byteOffset, bytes.byteOffset + bytes.length);
  }

  private marksOf({ buffer }: Uint8Array): Marks {
    return remembered(this.marks, buffer, () => new Marks());
  }
}
