/** Times the tilings that passed, on one device and within a budget. */
import type { Point } from '../../src/family/space.js';
import { andThen, defer, each, fromBody, mapResult } from '../../src/free/free.js';
import type { Device } from '../../src/gpu/device/device.js';
import type { Recording } from '../../src/gpu/device/recording.js';
import { attempt, type Gpu, type GpuBlock, raise, region } from '../../src/gpu/program.js';
import { upload } from '../run/execute.js';
import type { Case, Rig } from '../run/rig.js';

const mostRounds = 15;

/** A tiling that is this many times slower than the best, in two rounds running, has lost. */
const hopeless = 2;

/** In milliseconds. An H100 that has idled, as it does while kernels compile, runs five times slower for its first 200. */
const warmUp = 300;

/** A run this short follows one that is not counted, to warm the caches. */
const brief = 10;

const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[(values.length - 1) >> 1] ?? NaN;

/** In milliseconds. A browser rounds timestamps to 0.1, so shorter work is repeated until it lasts this long. */
const shortest = 2;
const mostRepeats = 1024;

const byHost = (device: Device, program: Gpu<unknown>): Gpu<number> =>
  defer(function* () {
    yield* device.flush();
    const start = performance.now();
    yield* region(program);
    yield* device.flush();
    return performance.now() - start;
  });

/** A device's clock may step back, as when it changes its power state. That reads as no time at all, and is taken again. */
const byDevice = (device: Device, recording: Recording): Gpu<number> =>
  defer(function* () {
    for (let tries = 0; tries < 3; tries++) {
      const milliseconds = yield* recording.time();
      if (milliseconds > 0) return milliseconds;
    }
    return yield* byHost(device, recording.replay());
  });

/**
 * A program that gives the mean time of so many runs of `program`: by the device's clock, or by the host's if it reads and
 * so cannot be recorded.
 */
const stopwatch = (device: Device, program: Gpu<unknown>, repeats: number): Gpu<Gpu<number>> =>
  defer(function* () {
    const repeated = (run: () => Gpu<unknown>): Gpu<unknown> => each(Array.from({ length: repeats }), run);
    const once = yield* attempt(device.record(program));
    if (once._tag === 'Left' && once.left.tag !== 'unsupported') return yield* raise(once.left);
    const time =
      once._tag === 'Left'
        ? byHost(
            device,
            repeated(() => region(program)),
          )
        : byDevice(device, repeats === 1 ? once.right : yield* device.record(repeated(() => once.right.replay())));
    return mapResult(time, (milliseconds) => milliseconds / repeats);
  });

export interface Timed {
  readonly tiling: Point;
  readonly milliseconds: number;
  readonly runs: number;
}

/** A tiling that is being timed. */
interface Entrant {
  readonly tiling: Point;
  /** Runs `use` on its stopwatch. Its scratch memory lasts only that long. */
  readonly visit: <A>(use: (time: Gpu<number>) => GpuBlock<A>) => Gpu<A>;
  /** Its time on entering, which counts only if there is no other. */
  readonly first: number;
  readonly times: number[];
  /** For how many consecutive rounds it has been far slower than the best. */
  behind: number;
}

/** Compiles a tiling and runs it once. One that passed at small shapes may still not fit at this one, as with too much scratch memory. */
function* enter(device: Device, tiling: Point, program: Gpu<unknown>): GpuBlock<Entrant[]> {
  let repeats = 1;
  const visit: Entrant['visit'] = (use) => region(andThen(stopwatch(device, program, repeats), use));
  const once = yield* attempt(visit((time) => time));
  if (once._tag === 'Left')
    return ['limit', 'refused', 'out-of-memory'].includes(once.left.tag) ? [] : yield* raise(once.left);
  // The very first run may be slow for reasons of its own.
  let first = once.right < brief ? yield* visit((time) => time) : once.right;
  while (device.handle.backend !== 'cpu' && first * repeats < shortest && repeats < mostRepeats) {
    repeats = Math.min(mostRepeats, Math.ceil((1.25 * shortest) / first));
    first = yield* visit((time) => time);
  }
  return [{ tiling, visit, first, times: [], behind: 0 }];
}

function* keepBusy(time: Gpu<number>, until: number): GpuBlock<void> {
  while (performance.now() < until) yield* time;
}

/** Gives those that are still worth timing. A round that the budget cuts short is discarded. */
function* round(entrants: readonly Entrant[], end: number): GpuBlock<Entrant[]> {
  const times: number[] = [];
  for (const { visit, first } of entrants) {
    if (performance.now() >= end) return [];
    times.push(yield* visit((time) => (first < brief ? andThen(time, () => time) : time)));
  }
  const best = Math.min(...times);
  for (const [position, entrant] of entrants.entries()) {
    const time = times[position] as number;
    entrant.times.push(time);
    entrant.behind = time > hopeless * best ? entrant.behind + 1 : 0;
  }
  return entrants.filter(({ behind }) => behind < 2);
}

/**
 * All tilings are compiled first, and then take turns, so that a clock that drifts is the same for each. Those that the
 * budget does not reach are not timed.
 */
export const timeTilings = (
  rig: Rig,
  device: Device,
  at: Case,
  tilings: readonly Point[],
  seconds: number,
): Gpu<Timed[]> =>
  defer(function* () {
    const { family, options } = rig;
    const uploaded = yield* upload(device, family.buffers(at.shape), at.inputs, false);
    const end = performance.now() + 1000 * seconds;
    const entrants: Entrant[] = [];
    for (const [done, tiling] of tilings.entries()) {
      if (done > 0 && performance.now() >= end) break;
      options.onProgress?.({ phase: 'time', done, total: tilings.length, tiling });
      const program = rig.interned(fromBody(() => family.program(device, uploaded.arguments, at.shape, tiling)));
      entrants.push(...(yield* enter(device, tiling, program)));
      options.onProgress?.({ phase: 'time', done: done + 1, total: tilings.length, tiling });
    }
    // The slowest leaves the device the least time idle.
    const [slowest] = entrants.toSorted((a, b) => b.first - a.first);
    if (slowest !== undefined && !device.abilities.software)
      yield* slowest.visit((time) => keepBusy(time, Math.min(end, performance.now() + warmUp)));
    for (let [left, count] = [entrants, 0]; left.length > 0 && count < mostRounds; count++)
      left = yield* round(left, end);
    return entrants
      .map(({ tiling, first, times }) => ({
        tiling,
        milliseconds: times.length === 0 ? first : median(times),
        runs: Math.max(1, times.length),
      }))
      .sort((a, b) => a.milliseconds - b.milliseconds);
  });
