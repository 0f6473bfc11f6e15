/**
 * Which accesses are ordered before which. A dispatch has one count of time, which moves on whenever a workgroup
 * starts or passes a barrier, so a time also names a workgroup. Time 0 is before the dispatch.
 */
import type { Barrier } from '../../../src/ir/statement.js';

/** The memory that invocations can share. */
export type SharedSpace = 'workgroup' | 'storage' | 'texture';

/** What an atomic write hands on: its workgroup's storage accesses `before` a time, and all that it had been handed. */
export interface Release {
  readonly workgroup: number;
  readonly before: number;
  readonly earlier: readonly Release[];
}

/** One workgroup's view of time. */
export class Clock {
  workgroup = 0;
  now = 0;
  /** The time of the last barrier of each scope. */
  readonly fences = { workgroup: 0, storage: 0, texture: 0, subgroup: 0 };
  /** The last barrier, of any scope, at which the whole workgroup met. */
  readonly met = { time: 0, scope: 'workgroup', site: 0 };
  /** Read from atomics, and in force from the next storage barrier. */
  private seen: Release[] = [];
  private acquired: readonly Release[] = [];
  /** Releases are searched only when another workgroup's access is met, and then only as far as needed. */
  private unsearched: Release[] = [];
  private readonly searched = new Set<Release>();
  private readonly known = new Map<number, number>();

  /** `owners` holds the workgroup of each time, for all clocks of the dispatch. */
  constructor(
    readonly owners: number[],
    private readonly subgroupSize: number,
    readonly hasSubgroupBarriers: boolean,
  ) {}

  start(workgroup: number): void {
    this.workgroup = workgroup;
    const { fences } = this;
    fences.workgroup = fences.storage = fences.texture = fences.subgroup = this.met.time = this.tick();
    if (this.seen.length + this.acquired.length === 0) return;
    [this.seen, this.acquired, this.unsearched] = [[], [], []];
    this.searched.clear();
    this.known.clear();
  }

  pass(scope: Barrier['scope'], site: number): void {
    this.fences[scope] = this.tick();
    if (scope !== 'subgroup') {
      this.met.time = this.now;
      this.met.scope = scope;
      this.met.site = site;
    }
    if (scope !== 'storage' || this.seen.length === 0) return;
    const all = { workgroup: this.workgroup, before: 0, earlier: [...this.acquired, ...this.seen] };
    this.acquired = [all];
    this.unsearched.push(all);
    this.seen = [];
  }

  observe(release: Release): void {
    if (this.seen.at(-1) !== release) this.seen.push(release);
  }

  release(previous: Release | undefined): Release {
    const earlier = previous === undefined ? this.acquired : [...this.acquired, previous];
    return { workgroup: this.workgroup, before: this.fences.storage, earlier };
  }

  /** Whether what invocation `other` did at `time` is ordered before what `lane` does now. */
  follows(space: SharedSpace, lane: number, time: number, other: number): boolean {
    const { fences } = this;
    if (space === 'workgroup')
      return (
        time < fences.workgroup || other === lane || (time < fences.subgroup && (other ^ lane) < this.subgroupSize)
      );
    if (time === 0) return true;
    const owner = this.owners[time] as number;
    if (owner !== this.workgroup) return space === 'storage' && this.wasHanded(owner, time);
    return other === lane || time < (space === 'storage' ? fences.storage : fences.texture);
  }

  /** Whether an access was this workgroup's, and a barrier of some scope has come since. */
  hasMetSince(time: number): boolean {
    return time < this.met.time && this.owners[time] === this.workgroup;
  }

  /** 0 within a subgroup, 1 within a workgroup, and 2 across workgroups. */
  distance(time: number, lane: number, otherTime: number, other: number): number {
    return this.owners[time] !== this.owners[otherTime] ? 2 : (lane ^ other) < this.subgroupSize ? 0 : 1;
  }

  private tick(): number {
    return (this.now = this.owners.push(this.workgroup) - 1);
  }

  private wasHanded(owner: number, time: number): boolean {
    if (this.acquired.length === 0) return false;
    const { known, searched } = this;
    while (time >= (known.get(owner) ?? 0)) {
      const release = this.unsearched.shift();
      if (release === undefined) return false;
      if (searched.has(release)) continue;
      searched.add(release);
      known.set(release.workgroup, Math.max(release.before, known.get(release.workgroup) ?? 0));
      for (const earlier of release.earlier) this.unsearched.push(earlier);
    }
    return true;
  }
}
