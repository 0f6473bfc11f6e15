/**
 * Which workgroup runs when. They start in an order that the seed picks. One that an atomic suspends gives way to a new
 * one or to another that is suspended, also by the seed. One that has stalled runs again only once memory has changed.
 */
import { mixed } from './machine/mix.js';
import { type Stall, stallFindings } from './machine/stall.js';
import type { Dispatch, Runner } from './machine/workgroup.js';

/** How many workgroups can be under way at once. */
const resident = 4;

/** Whole numbers below a limit, from a scrambled counter. */
export function seeded(seed: number): (limit: number) => number {
  let state = Math.imul(seed ^ (seed / 2 ** 32), 0x632be5ab);
  return (limit) => Math.floor(((mixed((state = (state + 0x9e3779b9) | 0)) >>> 0) / 2 ** 32) * limit);
}

export interface Schedule {
  readonly dispatch: Dispatch;
  readonly count: number;
  /** Whether the grid has more workgroups than `count`. */
  readonly skips: boolean;
  readonly create: () => Runner;
  /** `position` is below `count`. */
  readonly start: (group: Runner, position: number) => void;
  /** Takes each workgroup that has stopped for good. */
  readonly end: (group: Runner) => void;
}

/** Round the ring from anywhere, either way: neighbours stay neighbours, which the host's caches like. */
class StartOrder {
  started = 0;
  private readonly first: number;
  private readonly stride: number;
  /** Once the order is ascending: how many had started before, and the next position to try. */
  private ascent: { readonly before: number; next: number } | undefined = undefined;

  constructor(
    private readonly count: number,
    random: Dispatch['random'],
  ) {
    this.first = random(count);
    this.stride = random(2) === 0 ? 1 : -1;
  }

  /** From now on, the lowest that has not started is next. */
  ascend(): void {
    this.ascent = { before: this.started, next: 0 };
  }

  next(): number {
    const { count, first, stride, ascent } = this;
    const turn = this.started++;
    if (ascent === undefined) return (first + count + stride * turn) % count;
    while ((count + stride * (ascent.next - first)) % count < ascent.before) ascent.next++;
    return ascent.next++;
  }
}

/** Runs all workgroups, or until one is abandoned. */
export function runWorkgroups({ dispatch, count, skips, create, start, end }: Schedule): void {
  const { random, report, handsOn, checks } = dispatch;
  const order = new StartOrder(count, random);
  const suspended: Runner[] = [];
  const idle: Runner[] = [];
  let room = resident;
  let isPartial = skips;
  /** The first workgroup that waited for one that had not started. */
  let early: readonly [number, Stall] | undefined;

  const blame = (index: number, { site, lane }: Stall, name: keyof typeof stallFindings, fatal = false): void => {
    if (fatal || (checks && report.isNew(site, name))) report.blame(site, index, lane, stallFindings[name], fatal);
  };
  const abandon = (group: Runner, stall: Stall): void => {
    blame(group.index, stall, stall.polls ?? 'endless', true);
    report.undecided ??= 'the dispatch did not end';
    group.status = 'abandoned';
  };
  const isStuck = ({ status, stall }: Runner): boolean => status === 'stalled' && stall?.changes === dispatch.changes;

  /** A workgroup that can make progress, if any can. */
  function pick(): Runner | undefined {
    const ready = suspended.length === 0 ? suspended : suspended.filter((group) => !isStuck(group));
    const hasMore = order.started < count;
    if (ready.length === 0 && suspended.length > 0 && hasMore && early === undefined) {
      // Real devices mostly start them in order. So do that from here, and the kernel may still end.
      const [{ index, stall }] = suspended as [Runner];
      early = [index, stall as Stall];
      room += suspended.length;
      order.ascend();
    }
    const choices = ready.length + (hasMore && suspended.length < room ? 1 : 0);
    if (choices === 0) return undefined;
    let group = ready[random(choices)];
    if (group !== undefined) suspended.splice(suspended.indexOf(group), 1);
    else start((group = idle.pop() ?? create()), order.next());
    return group;
  }

  while (order.started < count || suspended.length > 0) {
    let group = pick();
    if (group === undefined) {
      group = suspended.shift() as Runner;
      if (isPartial) group.status = 'dropped';
      else abandon(group, group.stall as Stall);
    } else {
      group.resume();
      const stall = group.status === 'stalled' ? group.stall : undefined;
      if (stall !== undefined && stall.polls !== 'storage') abandon(group, stall);
      else if (stall !== undefined && !handsOn) blame(group.index, stall, 'undeclared');
    }
    if (group.status === 'suspended' || group.status === 'stalled') suspended.push(group);
    else {
      end(group);
      if (group.status === 'abandoned') return;
      isPartial ||= group.status === 'dropped';
      idle.push(group);
    }
  }
  if (early !== undefined && handsOn && !isPartial) blame(...early, 'unstarted');
}
