/** The tuner: it checks tilings, times only those that passed, and keeps the fastest on each device. */
import { type Family, isFamily } from '../../src/family/family.js';
import { type Point, pointKey } from '../../src/family/space.js';
import { currentWinners, kernelsHash, shapeClassOf, type Tuning, type Winner } from '../../src/family/tuned.js';
import { type Context, openContext } from '../../src/gpu/context.js';
import { messageOf } from '../../src/gpu/error.js';
import { workOf } from '../cases/shapes.js';
import { seedOf } from '../check.js';
import { thrownWith } from '../context.js';
import { assertOptions, type CheckOptions, refuse } from '../options.js';
import { type Effort, Plan, type Planned } from '../plan.js';
import type { Report } from '../report.js';
import { loadFiles } from '../run/present.js';
import { Rig } from '../run/rig.js';
import { sweep } from '../sweep/sweep.js';
import { timeTilings } from './time.js';

/** Options for tuning. Tilings are timed at `at`, or else at the family's typical shape; 24 are tried by default. */
export interface TuneOptions<Shape = Point, Tiling = Point> extends CheckOptions<Shape, Tiling> {
  /** The time to spend on timing, on each device; 10 by default. */
  readonly seconds?: number;
  /** A tuning file to add the winners to. It is made if it is missing. */
  readonly file?: string;
  /** Names the problem, where the shape does not. A winner replaces only one with the same label. */
  readonly label?: string;
  /** Is told why the tuner is waiting, if another process holds the file's lock. */
  readonly onWait?: (message: string) => void;
}

/** How long a tiling that passed took on one back end. */
export interface Timing {
  readonly tiling: Point;
  readonly backend: string;
  /** The median of `runs`. */
  readonly milliseconds: number;
  readonly runs: number;
  /** The report's `unit`s a second. */
  readonly rate: number;
}

/** The report of the check, with the timings of the tilings that passed it. */
export interface TuneReport extends Report {
  /** Where they were timed. */
  readonly shape: Point;
  readonly unit: 'FLOP' | 'B';
  /** The fastest first. */
  readonly timings: readonly Timing[];
  /** Tilings that passed, for which no time, memory or device was left. */
  readonly untimed: readonly { readonly tiling: Point; readonly backend: string }[];
  /** The fastest of all. Absent if no tiling passed. */
  readonly winner?: Timing;
  /** The fastest on each device, as a tuning file holds them. */
  readonly winners: readonly Winner[];
}

const tuneEffort: Effort = { tilings: 24, shortlisted: 1, cases: 3, budget: 5e7, tuning: true };

/** The tuning was done, and its winners could not be written. */
export class UnsavedError extends Error {
  override readonly name = 'UnsavedError';

  constructor(
    /** All that `tune` would have given. */
    readonly report: TuneReport,
    cause: unknown,
  ) {
    super(messageOf(cause), { cause });
  }
}

/** Puts the winner in place of the last one for the same problem, or else at the end. */
const withWinner =
  (family: Family, context: Context, winner: Winner) =>
  async (tuning: Tuning): Promise<Tuning> => {
    // A winner with other kernels stays: it may belong to another family of the same name, or to another branch.
    const current = await context.keep(currentWinners(tuning, family, winner.shape, context.device.handle));
    const index = tuning.winners.findLastIndex((old) => current.includes(old) && old.label === winner.label);
    return { ...tuning, winners: index < 0 ? [...tuning.winners, winner] : tuning.winners.with(index, winner) };
  };

async function tuneOn(
  rig: Rig,
  options: TuneOptions,
  contexts: readonly Context[],
  seed: number,
): Promise<TuneReport | UnsavedError> {
  const { family } = rig;
  const { file, label, onWait } = options;
  const unsaved: unknown[] = [];
  const plan = new Plan(rig, tuneEffort, seed);
  const report = (await sweep(rig, plan)).report(seed);
  const { tried: at } = plan.focused({}) as Planned;
  const [timings, untimed, winners]: [Timing[], TuneReport['untimed'][number][], Winner[]] = [[], [], []];
  for (const context of contexts) {
    const { backend, name, driver, abilities } = context.device.handle;
    const passed = report.tilings.filter((row) => row.ok && row.backend === backend).map(({ tiling }) => tiling);
    const fitting = passed.filter((tiling) => family.impossible?.(at.shape, tiling, abilities) === undefined);
    const timed = rig.lost.has(context)
      ? []
      : await context.runPromise((device) => timeTilings(rig, device, at, fitting, options.seconds ?? 10), options);
    const rateAt = (milliseconds: number): number => (1000 * workOf(family, at.shape)) / Math.max(milliseconds, 1e-6);
    timings.push(...timed.map((each) => ({ ...each, backend, rate: rateAt(each.milliseconds) })));
    const wasTimed = new Set(timed.map(({ tiling }) => pointKey(tiling)));
    untimed.push(...fitting.flatMap((tiling) => (wasTimed.has(pointKey(tiling)) ? [] : [{ tiling, backend }])));
    if (timed[0] === undefined) continue;
    const { tiling, milliseconds } = timed[0];
    const kernel = await context.runPromise(kernelsHash(family, at.shape, tiling, context.device.handle));
    const shapeClass = shapeClassOf(family, at.shape);
    const winner = {
      family: family.name,
      ...(label === undefined ? {} : { label }),
      kernel,
      backend,
      device: name,
      driver,
      shapeClass,
      shape: at.shape,
      tiling,
      milliseconds,
    };
    winners.push(winner);
    if (file === undefined) continue;
    const { updateTuning } = await loadFiles();
    await updateTuning(file, withWinner(family, context, winner), onWait).catch((error: unknown) =>
      unsaved.push(error),
    );
  }
  const [winner] = timings.sort((a, b) => a.milliseconds - b.milliseconds);
  const unit = family.unit ?? 'B';
  const tuned = { ...report, shape: at.shape, unit, timings, untimed, ...(winner && { winner }), winners };
  return unsaved.length === 0 ? tuned : new UnsavedError(tuned, unsaved[0]);
}

/**
 * Checks a family's tilings as `check` does, with fewer cases each, and times those that passed on each GPU, or with
 * none on the evaluator. It rejects as `check` does, and before any work if the tuning file is damaged or cannot
 * be written. If writing fails all the same, it rejects with an `UnsavedError`, which holds the report.
 */
export async function tune<Shape, Tiling, Buffers>(
  typed: Family<Shape, Tiling, Buffers>,
  given: NoInfer<TuneOptions<Shape, Tiling>> = {},
): Promise<TuneReport> {
  const [family, options] = [typed as unknown, given as TuneOptions];
  if (!isFamily(family)) throw new TypeError('Only a family can be tuned: nothing else has tilings.');
  assertOptions(options, 'seconds', 'file', 'label', 'onWait');
  if ((options.grad ?? false) !== false) refuse('grad is an option of check, and a tuning times no gradient');
  if (options.seconds !== undefined && !(options.seconds > 0)) refuse('seconds must be more than 0');
  if (options.file !== undefined) (await loadFiles()).assertTuningFile(options.file);
  const seed = seedOf(options);
  const result = await Rig.with(family, options, async (rig) => {
    if (rig.gpus.length > 0) return tuneOn(rig, options, rig.gpus, seed);
    const evaluator = await openContext(rig.evaluatorAs(rig.evaluator.abilities, seed, () => undefined));
    return tuneOn(rig, options, [evaluator], seed).finally(() => evaluator.close());
  }).catch((error: unknown) => thrownWith(seed, error));
  if (result instanceof UnsavedError) throw result;
  return result;
}
