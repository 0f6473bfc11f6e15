/** How our side is timed: record enough calls to last a few milliseconds, warm up, and take the median of replays on the device. */
import { type Device, type Family, Gpu, type GpuBlock, pickTiling, runPromise } from 'isokernel';
import { fillBuffers, type SampledOptions } from '../laws/sampled.js';
import type { Bench, Measurement } from './case.js';

/** An element that is known to be there. */
export const at = <A>(values: ArrayLike<A>, index: number): A => values[index] as A;

export const median = (values: readonly number[]): number =>
  [...values].sort((a, b) => a - b)[values.length >> 1] as number;

/** One row for several of one unit and baseline. */
export function geometricMeanOf(rows: readonly Measurement[]): Measurement {
  const meanOf = (values: readonly number[]): number =>
    Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
  const [{ unit, baseline }, theirs] = [
    rows[0] as Measurement,
    rows.flatMap(({ baselineValue }) => baselineValue ?? []),
  ];
  const baselineValue = theirs.length === rows.length ? meanOf(theirs) : null;
  return { value: meanOf(rows.map(({ value }) => value)), unit, baseline, baselineValue };
}

/** The median milliseconds of one run of a program. */
export const timeProgram = (device: Device, program: () => GpuBlock<unknown>): Gpu<number> =>
  Gpu.region(function* () {
    const once = yield* device.record(program);
    yield* once.time();
    const count = Math.min(200, Math.ceil(4 / Math.max(yield* once.time(), 1e-3)));
    const many = yield* device.record(Gpu.traverseArray(() => program())(Array.from({ length: count })));
    const times = yield* Gpu.traverseArray(() => many.time())(Array.from({ length: 14 }));
    return median(times.slice(3)) / count;
  });

/** A family's program at its default tiling, on random inputs. Its result is checked at sampled outputs. */
function* checked<S, T, B>(
  device: Device,
  family: Family<S, T, B>,
  shape: S,
  options: SampledOptions | undefined,
): GpuBlock<() => GpuBlock<unknown>> {
  const tiling = pickTiling(family, shape, device.abilities);
  const { buffers, verify } = yield* fillBuffers(device, family, shape, options);
  const program = (): GpuBlock<unknown> => family.program(device, buffers, shape, tiling);
  yield* Gpu.gen(program);
  const verdict = yield* verify;
  if (verdict.outcome !== 'passed')
    yield* Gpu.fail(
      new Error(`${family.name} was not shown right at ${JSON.stringify(shape)}: ${JSON.stringify(verdict)}`),
    );
  return program;
}

/** The median milliseconds of such a program. */
export const timeFamily = <S, T, B>(
  { executor }: Bench,
  family: Family<S, T, B>,
  shape: NoInfer<S>,
  options?: SampledOptions,
): Promise<number> =>
  runPromise(
    executor,
    Gpu.withDevice(function* (device) {
      return yield* timeProgram(device, yield* checked(device, family, shape, options));
    }),
  );

/** The least of some times, unless one could not be taken. */
export const fastest = (times: readonly (number | null)[]): number | null =>
  times.includes(null) ? null : Math.min(...(times as number[]));

/**
 * The same beside a baseline. Within 30 to 80 ms of products of halves an H100 lowers its clock by an eighth, which may or may
 * not catch one timing. So the two sides take turns, and each keeps its best median.
 */
export const timeInTurns = <S, T, B>(
  { executor }: Bench,
  family: Family<S, T, B>,
  shape: NoInfer<S>,
  { turns, ...options }: SampledOptions & { readonly turns: number },
  baseline: (turn: number) => Promise<number | null>,
): Promise<{ ours: number; theirs: number | null }> =>
  runPromise(
    executor,
    Gpu.withDevice(function* (device) {
      const program = yield* checked(device, family, shape, options);
      const [ours, theirs]: [number[], (number | null)[]] = [[], []];
      for (let turn = 0; turn < turns; turn++) {
        ours.push(yield* timeProgram(device, program));
        theirs.push(yield* Gpu.fromPromise(() => baseline(turn)));
      }
      return { ours: Math.min(...ours), theirs: fastest(theirs) };
    }),
  );

/** The median milliseconds of a task by the wall clock, after `warmUps` runs. */
export async function timeOnHost(task: () => unknown, runs = 9, warmUps = 3): Promise<number> {
  const times: number[] = [];
  for (let run = 0; run < warmUps + runs; run++) {
    const start = performance.now();
    await task();
    times.push(performance.now() - start);
  }
  return median(times.slice(warmUps));
}
