/**
 * Which workgroup runs when. They start in an order that the seed picks, or by number if one may wait for another.
 * One that an atomic suspends gives way to a new one or to another that is suspended, also by the seed.
 */
import type { Workgroup } from './machine/workgroup.js';

/** How many workgroups can be under way at once. */
const resident = 4;

/** Whole numbers below a limit: a counter, scrambled by MurmurHash3's finaliser. */
export function seeded(seed: number): (limit: number) => number {
  let state = Math.imul(seed ^ (seed / 2 ** 32), 0x632be5ab);
  return (limit) => {
    let mixed = (state = (state + 0x9e3779b9) | 0);
    mixed = Math.imul(mixed ^ (mixed >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return Math.floor((((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32) * limit);
  };
}

export interface Schedule {
  readonly count: number;
  readonly inOrder: boolean;
  readonly random: (limit: number) => number;
  readonly create: () => Workgroup;
  /** `position` is below `count`. */
  readonly start: (group: Workgroup, position: number) => void;
  /** Takes each workgroup that has stopped for good. */
  readonly end: (group: Workgroup) => void;
}

/** Runs all workgroups, or until one is abandoned. */
export function runWorkgroups({ count, inOrder, random, create, start, end }: Schedule): void {
  // Round the ring from anywhere, either way: neighbours stay neighbours, which the host's caches like.
  const first = inOrder ? 0 : random(count);
  const stride = inOrder || random(2) === 0 ? 1 : -1;
  const suspended: Workgroup[] = [];
  const idle: Workgroup[] = [];
  for (let started = 0; started < count || suspended.length > 0;) {
    const canStart = started < count && suspended.length < resident;
    let [group] = suspended.splice(random(suspended.length + (canStart ? 1 : 0)), 1);
    if (group === undefined) start((group = idle.pop() ?? create()), (first + count + stride * started++) % count);
    group.resume();
    if (group.status === 'suspended') suspended.push(group);
    else {
      end(group);
      if (group.status === 'abandoned') return;
      idle.push(group);
    }
  }
}
