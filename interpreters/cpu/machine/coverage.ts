/**
 * When only some workgroups run, which bytes hold what a whole run would leave. Those that did run are the start of a
 * legal schedule, so all that they read is valid unless an earlier dispatch skipped its writer. Marks are kept in pages
 * that are made on first use, so they cost in proportion to what is touched.
 */
import { remembered } from '../../../src/ir/cached.js';

/** The bytes from the first offset up to the second. */
export type ByteRange = readonly [from: number, to: number];

/** The shadow value of a value that a skipped workgroup would have changed. No taint is lower, so it outlasts them all. */
export const skipped = -Infinity;

const pageSize = 2 ** 12;

/** A small number for each byte, 0 at first. */
export class Marks {
  /** A page whose marks are all the same is that number. */
  private readonly pages = new Map<number, number | Uint8Array>();

  at(offset: number): number {
    const page = this.pages.get(Math.floor(offset / pageSize)) ?? 0;
    return typeof page === 'number' ? page : (page[offset % pageSize] as number);
  }

  fill(mark: number, from: number, to: number): void {
    for (let number = Math.floor(from / pageSize); number * pageSize < to; number++) {
      const [start, end] = [Math.max(from - number * pageSize, 0), Math.min(to - number * pageSize, pageSize)];
      const page = this.pages.get(number) ?? 0;
      if (end - start === pageSize) this.pages.set(number, mark);
      else if (typeof page !== 'number') page.fill(mark, start, end);
      else if (page !== mark) this.pages.set(number, new Uint8Array(pageSize).fill(page).fill(mark, start, end));
    }
  }

  /** The runs of one mark between two offsets, counted from the first. */
  ranges(mark: number, from: number, to: number): ByteRange[] {
    const runs: [number, number][] = [];
    for (let offset = from, next; offset < to; offset = next) {
      const number = Math.floor(offset / pageSize);
      const page = this.pages.get(number) ?? 0;
      const end = Math.min((number + 1) * pageSize, to);
      const found = this.at(offset);
      next = typeof page === 'number' ? end : offset + 1;
      while (next < end && (page as Uint8Array)[next % pageSize] === found) next++;
      if (found !== mark) continue;
      const last = runs.at(-1);
      if (last?.[1] === offset - from) last[1] = next - from;
      else runs.push([offset - from, next - from]);
    }
    return runs;
  }
}

/** The marks of a buffer, between dispatches. */
export const [fresh, stale] = [0, 1];

/** The marks of a binding, within a dispatch. A `partial` result is valid so far, but skipped workgroups add to it. */
const [untouched, exact, unknown, partial] = [0, 1, 2, 3];

/** One binding in one dispatch. */
export class Coverage {
  private readonly written = new Marks();
  /** The runs of bytes that each workgroup has written. */
  private readonly journals = new Map<number, [number, number][]>();
  private isComplete = true;
  private wasFresh: boolean | undefined = undefined;

  /** The binding starts at `base` in a buffer that has these marks. */
  constructor(
    private readonly size: number,
    private readonly buffer = new Marks(),
    private readonly base = 0,
  ) {}

  /** Whether nothing in it was stale when the dispatch began. */
  get isFresh(): boolean {
    return (this.wasFresh ??= this.buffer.ranges(stale, this.base, this.base + this.size).length === 0);
  }

  isUnknown(offset: number): boolean {
    const mark = this.written.at(offset);
    return mark === untouched ? this.buffer.at(this.base + offset) === stale : mark === unknown;
  }

  /** `isShared` says that other workgroups may go on to change it, as with an atomic. */
  write(workgroup: number, offset: number, size: number, shadow: number, isShared = false): void {
    this.written.fill(shadow === skipped ? unknown : isShared ? partial : exact, offset, offset + size);
    if (isShared) return;
    const journal = remembered(this.journals, workgroup, () => []);
    const last = journal.at(-1);
    if (last?.[1] === offset) last[1] += size;
    else journal.push([offset, offset + size]);
  }

  /** Takes back what a workgroup wrote before it was dropped, since it might have written there again. */
  retract(workgroup: number): void {
    for (const [from, to] of this.journals.get(workgroup) ?? []) this.written.fill(unknown, from, to);
  }

  /** Says that workgroups that might have written to it did not run. */
  leaveIncomplete(): void {
    this.isComplete = false;
  }

  /** What the dispatch wrote: values that a whole run would leave, and others. */
  ranges(): { readonly exact: ByteRange[]; readonly unknown: ByteRange[] } {
    const marked = (...marks: number[]): ByteRange[] =>
      marks.flatMap((mark) => this.written.ranges(mark, 0, this.size)).sort(([a], [b]) => a - b);
    return this.isComplete
      ? { exact: marked(exact, partial), unknown: marked(unknown) }
      : { exact: marked(exact), unknown: marked(unknown, partial) };
  }

  /** Brings the buffer's marks up to the end of the dispatch, and answers as `ranges` does. */
  commit(): ReturnType<Coverage['ranges']> {
    const { buffer, base } = this;
    const ranges = this.ranges();
    if (!this.isComplete) buffer.fill(stale, base, base + this.size);
    for (const [from, to] of ranges.exact) buffer.fill(fresh, base + from, base + to);
    for (const [from, to] of ranges.unknown) buffer.fill(stale, base + from, base + to);
    return ranges;
  }
}
