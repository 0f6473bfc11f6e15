/**
 * Who accessed each cell of some memory, and when. Two entries a cell are enough to find any race: an entry gives
 * way to an access that is ordered after it, and of three unordered ones the two that are farthest apart stay,
 * since whoever comes next is then unordered with one of them.
 */
import type { Clock, SharedSpace } from './clock.js';

/** An entry is two numbers: a time, and the site above the invocation's bits. */
const laneBits = 12;
const laneMask = (1 << laneBits) - 1;

export const mostInvocations = 1 << laneBits;

/** A statement's accesses take this many numbers in a backlog, then their invocations, then their offsets. */
const header = 4;
const longestBacklog = 2 ** 17;

const noBacklog = new Int32Array();

const pageBits = 6;

/** The accesses of several invocations by one statement: the first `count` entries. */
export interface Accesses {
  readonly lanes: Int32Array;
  readonly offsets: Int32Array;
  readonly count: number;
}

/** An earlier access. */
export interface Entry {
  readonly time: number;
  readonly workgroup: number;
  readonly lane: number;
  readonly site: number;
}

export class AccessLog {
  private entries: Int32Array;
  /** In a sparse log: where each page of cells that has been touched starts in `entries`. */
  private readonly pages: Map<number, number> | undefined;
  /** The time of the newest entry. */
  private latest = 0;
  /** Reads of workgroup memory wait here, since mostly a barrier comes before any write asks about them. */
  private backlog = noBacklog;
  private backlogSize = 0;

  constructor(
    cells: number,
    private readonly space: SharedSpace,
    isSparse: boolean,
    /** Whether an entry that a barrier of another scope has followed matters less than a newer one. */
    private readonly fades: boolean,
  ) {
    this.entries = new Int32Array(isSparse ? 4 << pageBits : cells * 4);
    this.pages = isSparse ? new Map() : undefined;
  }

  /** Whether a barrier has ordered every entry, so that none need be looked at. */
  isSettled(clock: Clock): boolean {
    return this.space === 'workgroup' && this.latest < clock.fences.workgroup;
  }

  /** Enters the first access to a cell. Answers `false`, and does nothing, if it is not the first. */
  addFirst(clock: Clock, cell: number, lane: number, site: number): boolean {
    const first = this.positionOf(cell);
    const { entries } = this;
    if (entries[first] !== 0) return false;
    entries[first] = this.latest = clock.now;
    entries[first + 1] = (site << laneBits) | lane;
    return true;
  }

  /** The position of an entry that is not ordered before `lane`, or -1. */
  unordered(clock: Clock, cell: number, lane: number): number {
    if (this.backlogSize > 0) this.catchUp(clock);
    const first = this.positionOf(cell);
    if (this.entries[first] === 0) return -1;
    if (this.precedes(clock, first, lane)) return this.precedes(clock, first + 2, lane) ? -1 : first + 2;
    return this.hasFaded(clock, first) && !this.precedes(clock, first + 2, lane) ? first + 2 : first;
  }

  /** Whether the workgroup has met at some barrier since this entry, in a log where that counts. */
  hasFaded(clock: Clock, position: number): boolean {
    return this.fades && clock.hasMetSince(this.entries[position] as number);
  }

  siteAt(position: number): number {
    return (this.entries[position + 1] as number) >>> laneBits;
  }

  entryAt(clock: Clock, position: number): Entry {
    const time = this.entries[position] as number;
    const workgroup = clock.owners[time] as number;
    return { time, workgroup, lane: (this.entries[position + 1] as number) & laneMask, site: this.siteAt(position) };
  }

  add(clock: Clock, cell: number, lane: number, site: number): void {
    const first = this.positionOf(cell);
    const { entries } = this;
    let position = first;
    if (!this.precedes(clock, first, lane)) {
      position += 2;
      const isFull = !this.precedes(clock, position, lane);
      if (isFull && this.hasFaded(clock, first)) position = first;
      else if (isFull && !this.hasFaded(clock, position)) {
        const time = entries[first] as number;
        const other = (entries[first + 1] as number) & laneMask;
        const kept = clock.distance(
          time,
          other,
          entries[position] as number,
          (entries[first + 3] as number) & laneMask,
        );
        if (clock.distance(time, other, clock.now, lane) <= kept) return;
      }
    }
    entries[position] = this.latest = clock.now;
    entries[position + 1] = (site << laneBits) | lane;
  }

  /** `add` for many invocations, whose cells are `(offsets[k] + extra) >> shift`. */
  addAll(clock: Clock, { lanes, offsets, count }: Accesses, extra: number, shift: number, site: number): void {
    if (this.space !== 'workgroup' || clock.hasSubgroupBarriers || clock.met.time > clock.fences.workgroup) {
      if (this.backlogSize > 0) this.catchUp(clock);
      for (let k = 0; k < count; k++)
        this.add(clock, ((offsets[k] as number) + extra) >> shift, lanes[k] as number, site);
      return;
    }
    if (this.isSettled(clock)) this.backlogSize = 0;
    this.latest = clock.now;
    const needed = header + 2 * lanes.length;
    if (this.backlogSize + needed > this.backlog.length) {
      this.catchUp(clock);
      if (this.backlog.length < longestBacklog)
        this.backlog = new Int32Array(4 * Math.max(needed, this.backlog.length));
    }
    const { backlog, backlogSize: start } = this;
    backlog[start] = count;
    backlog[start + 1] = extra;
    backlog[start + 2] = shift;
    backlog[start + 3] = site;
    backlog.set(lanes, start + header);
    backlog.set(offsets, start + header + count);
    this.backlogSize += header + 2 * count;
  }

  /** Enters the backlog. With one kind of barrier, any two different invocations since the last one will do. */
  private catchUp(clock: Clock): void {
    const { entries, backlog, latest } = this;
    const fence = clock.fences.workgroup;
    const size = this.isSettled(clock) ? 0 : this.backlogSize;
    this.backlogSize = 0;
    for (let start = 0; start < size; start += header + 2 * (backlog[start] as number)) {
      const [count = 0, extra = 0, shift = 0, site = 0] = backlog.subarray(start, start + header);
      for (let k = start + header; k < start + header + count; k++) {
        let position = (((backlog[k + count] as number) + extra) >> shift) << 2;
        if ((entries[position + 2] as number) >= fence) continue;
        const lane = backlog[k] as number;
        if ((entries[position] as number) >= fence && ((entries[position + 1] as number) & laneMask) !== lane)
          position += 2;
        entries[position] = latest;
        entries[position + 1] = (site << laneBits) | lane;
      }
    }
  }

  private positionOf(cell: number): number {
    return this.pages === undefined
      ? cell * 4
      : this.pageAt(this.pages, cell >> pageBits) + (cell % (1 << pageBits)) * 4;
  }

  private pageAt(pages: Map<number, number>, number: number): number {
    let start = pages.get(number);
    if (start !== undefined) return start;
    pages.set(number, (start = pages.size * (4 << pageBits)));
    if (start === this.entries.length) {
      const full = this.entries;
      (this.entries = new Int32Array(2 * start)).set(full);
    }
    return start;
  }

  private precedes(clock: Clock, position: number, lane: number): boolean {
    const { entries } = this;
    return clock.follows(this.space, lane, entries[position] as number, (entries[position + 1] as number) & laneMask);
  }
}
