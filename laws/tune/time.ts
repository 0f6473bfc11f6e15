/** Times the tilings that passed, on one device and within a budget. */
import type { Point } from '../../src/family/space.js';
import { defer, fromBody } from '../../src/free/free.js';
import type { Device } from '../../src/gpu/device.js';
import { attempt, type Gpu, raise, region } from '../../src/gpu/program.js';
import { upload } from '../run/execute.js';
import type { Case, Rig } from '../run/rig.js';

const mostRuns = 15;

/** A tiling this many times slower than the best so far has lost, and needs no more runs. */
const hopeless = 2;

const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[(values.length - 1) >> 1] ?? NaN;

/** A program that times one run of `program`: by the device's clock, or by the host's if it reads and so cannot be recorded. */
const stopwatch = (device: Device, program: Gpu<unknown>): Gpu<Gpu<number>> =>
  defer(function* () {
    const recording = yield* attempt(device.record(program));
    if (recording._tag === 'Right') return recording.right.time();
    if (recording.left.tag !== 'unsupported') return yield* raise(recording.left);
    return defer(function* () {
      yield* device.flush();
      const start = performance.now();
      yield* region(program);
      yield* device.flush();
      return performance.now() - start;
    });
  });

export interface Timed {
  readonly tiling: Point;
  readonly milliseconds: number;
  readonly runs: number;
}

/**
 * Each tiling gets an equal share of the time that is left, and at least one run. Once none is left, the rest are not
 * timed. Loading a kernel is no part of a run.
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
    const timed: Timed[] = [];
    for (const [done, tiling] of tilings.entries()) {
      const now = performance.now();
      if (done > 0 && now >= end) break;
      options.onProgress?.({ phase: 'time', done, total: tilings.length, tiling });
      const until = now + (end - now) / (tilings.length - done);
      const best = Math.min(...timed.map(({ milliseconds }) => milliseconds));
      const times: number[] = [];
      const measure = defer(function* () {
        const time = yield* stopwatch(
          device,
          rig.interned(fromBody(() => family.program(device, uploaded.arguments, at.shape, tiling))),
        );
        const hasLost = (): boolean => times.length >= 2 && Math.min(...times) > hopeless * best;
        do times.push(yield* time);
        while (times.length <= mostRuns && performance.now() < until && !hasLost());
      });
      const measured = yield* attempt(region(measure));
      // A tiling that passed at small shapes may still not fit at this one, as with too much scratch memory.
      if (measured._tag === 'Left' && ['limit', 'refused', 'out-of-memory'].includes(measured.left.tag)) continue;
      if (measured._tag === 'Left') yield* raise(measured.left);
      // The first run warms the caches and the clocks, so it counts only if it is alone.
      const kept = times.length > 1 ? times.slice(1) : times;
      timed.push({ tiling, milliseconds: median(kept), runs: kept.length });
      options.onProgress?.({ phase: 'time', done: done + 1, total: tilings.length, tiling });
    }
    return timed.sort((a, b) => a.milliseconds - b.milliseconds);
  });
