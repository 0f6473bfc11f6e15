/**
 * Which invocations of a workgroup are running. One that branches away from the others is parked at the
 * instruction where it goes on. Code is laid out in source order, callees first, and only a loop's end jumps
 * back, so always running the lowest parked instruction next rejoins invocations exactly where the source does.
 */

const active = -1;
const nowhere = 0x3fffffff;
const absent = nowhere + 1;

export class Lanes {
  /** The first `count` entries are the active invocations, ascending. All lie in [`low`, `high`). */
  readonly list: Int32Array;
  count = 0;
  low = 0;
  high = 0;
  /** The lowest instruction at which some invocation is parked. */
  nextStop = nowhere;
  private readonly parkedAt: Int32Array;
  /** The other instructions at which some are parked, descending. */
  private readonly stops: number[] = [];

  constructor(readonly size: number) {
    const heap = new ArrayBuffer(8 * size);
    this.list = new Int32Array(heap, 0, size);
    this.parkedAt = new Int32Array(heap, 4 * size, size);
  }

  /** Starts over with the invocations in [`from`, `to`). The others never run. */
  activate(from: number, to: number): void {
    if (this.stops.length > 0) this.stops.length = 0;
    this.nextStop = nowhere;
    if (this.count === this.size && to - from === this.size) return;
    this.parkedAt.fill(active);
    if (to - from < this.size) this.parkedAt.fill(absent, 0, from).fill(absent, to);
    this.wake();
  }

  /** The active invocations, for a loop that is not hot enough to index `list`. */
  get active(): Int32Array {
    return this.list.subarray(0, this.count);
  }

  isActive(lane: number): boolean {
    return this.parkedAt[lane] === active;
  }

  /** Activates those parked at `nextStop`. */
  wake(): void {
    const { list, parkedAt, nextStop } = this;
    let count = 0;
    for (let lane = 0; lane < parkedAt.length; lane++) {
      if ((parkedAt[lane] as number) > nextStop) continue;
      parkedAt[lane] = active;
      list[count++] = lane;
    }
    this.nextStop = this.stops.pop() ?? nowhere;
    this.resize(count);
  }

  parkAll(stop: number): void {
    for (let k = 0; k < this.count; k++) this.parkedAt[this.list[k] as number] = stop;
    this.addStop(stop);
    this.resize(0);
  }

  /** Parks each active invocation whose flag, in the row that starts at `row`, equals `flag`. */
  parkWhere(flags: Int32Array, row: number, flag: number, stop: number): void {
    const { list, parkedAt, count } = this;
    let kept = 0;
    for (let k = 0; k < count; k++) {
      const lane = list[k] as number;
      if (flags[row + lane] === flag) parkedAt[lane] = stop;
      else list[kept++] = lane;
    }
    if (kept === count) return;
    this.addStop(stop);
    this.resize(kept);
  }

  /** Calls `each` with the part of `list` that lies in each subgroup, and that subgroup's first invocation. */
  eachSubgroup(size: number, each: (from: number, to: number, first: number) => void): void {
    const { list, count } = this;
    for (let from = 0, to = 0; from < count; from = to) {
      const first = (list[from] as number) & -size;
      while (to < count && (list[to] as number) < first + size) to++;
      each(from, to, first);
    }
  }

  private addStop(stop: number): void {
    const { stops } = this;
    if (stop < this.nextStop) {
      stops.push(this.nextStop);
      this.nextStop = stop;
    } else if (stop > this.nextStop && !stops.includes(stop)) {
      stops.splice(stops.findLastIndex((later) => later > stop) + 1, 0, stop);
    }
  }

  private resize(count: number): void {
    this.count = count;
    this.low = this.list[0] as number;
    this.high = count === 0 ? this.low : (this.list[count - 1] as number) + 1;
  }
}
