/** Decides which dispatches of a recording start before the one before them has ended. */
import type { BufferRange } from '../../src/gpu/command.js';
import { bindingsOf, isReadOnly } from '../../src/ir/kernel.js';
import { type CudaBuffer, type Dispatch, type Given, startOf } from './launch.js';

const rangesOf = (given: Given | undefined): readonly BufferRange<CudaBuffer>[] =>
  given?.kind === 'range' ? [given] : given?.kind === 'ranges' ? given.ranges : [];

export class Overlap {
  /** What the kernels that may still be running write, as each range's end by its start. Undefined if there are none. */
  private written: Map<number, number> | undefined;

  /** After work that is no launch. */
  interrupt(): void {
    this.written = undefined;
  }

  /** Takes the next dispatch, and answers whether it may start early. `early` is what it reads before it waits. */
  admit({ pipeline, bindings }: Dispatch, early: readonly number[] | undefined): boolean {
    const before = this.written;
    const isWritten = (range: BufferRange<CudaBuffer>): boolean =>
      [...(before ?? [])].some(([start, end]) => start < startOf(range) + range.size && startOf(range) < end);
    const overlaps =
      before !== undefined && early?.every((position) => !rangesOf(bindings[position]).some(isWritten)) === true;
    const written = (this.written = overlaps ? before : new Map<number, number>());
    for (const [position, binding] of bindingsOf(pipeline.kernel).entries())
      for (const range of binding.space === 'storage' && !isReadOnly(binding) ? rangesOf(bindings[position]) : [])
        written.set(startOf(range), Math.max(written.get(startOf(range)) ?? 0, startOf(range) + range.size));
    return overlaps;
  }
}
