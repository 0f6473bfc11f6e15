/**
 * Keeps one judged trial of each tiling: the one that failed, or else the one whose sums round. So the page shows the very runs that
 * the laws judged, and runs nothing a second time.
 */
import { LRUCache } from 'lru-cache';
import type { Bytes } from '../../laws/cases/inputs.js';
import type { Verdict } from '../../laws/judge/verdict.js';
import type { Case, CaseRun } from '../../laws/run/rig.js';
import { failureOf, type Judged, type Trial } from '../../laws/trial.js';
import { type Point, pointKey } from '../../src/family/space.js';

export interface KeptRun {
  readonly outputs: Bytes;
  readonly subgroupSize: number | undefined;
  /** What each law that compares values said of it. */
  readonly verdicts: readonly Verdict[];
}

export interface Kept {
  readonly inputs: Bytes;
  readonly evaluator: KeptRun | undefined;
  readonly gpu: KeptRun | undefined;
  /** The first tiling that passed, from the same inputs. */
  readonly reference: { readonly tiling: Point; readonly run: KeptRun } | undefined;
  /** The outputs that `expect` leaves out. */
  readonly unspecified: readonly string[];
}

/** Sets of inputs for each tiling: one on which sums are exact, then one on which they round. The tuner adds an exact one. */
export const draws = 2;

const mostBytes = 2 ** 29;

const outputsOf = (run: CaseRun | undefined): Bytes | undefined =>
  run?.outcome._tag === 'Right' ? run.outcome.right.outputs : undefined;

function runOf({ judged }: Trial, one: Judged | undefined): KeptRun | undefined {
  const outputs = outputsOf(one?.run);
  const verdicts = judged
    .filter(({ run, law }) => run === one?.run && law !== 'findings')
    .map(({ verdict }) => verdict);
  return outputs && { outputs, subgroupSize: one?.subgroupSize, verdicts };
}

const sizeOf = ({ evaluator, gpu }: Kept): number =>
  [evaluator, gpu].flatMap((run) => Object.values(run?.outputs ?? {})).reduce((sum, { length }) => sum + length, 1);

export class TrialRecord {
  /** How many trials each tiling has had. */
  private readonly seen = new Map<string, number>();
  /** The tilings that were held to `expect`. */
  private readonly specified = new Set<string>();
  private readonly failed = new Set<string>();
  private readonly kept = new LRUCache<string, Kept>({ maxSize: mostBytes, sizeCalculation: sizeOf });
  private first: { readonly tiling: Point; readonly runs: WeakMap<Bytes, KeptRun> } | undefined;
  private isEndless = false;

  readonly see = ({ tiling, inputs }: Case, trial: Trial): void => {
    const key = pointKey(tiling);
    const failure = failureOf(trial);
    const count = (this.seen.get(key) ?? 0) + 1;
    if (trial.judged.length === 0) return;
    this.seen.set(key, count);
    if (trial.isSpecified) this.specified.add(key);
    this.isEndless ||= failure?.verdict.findings.some(({ kind }) => kind === 'step-limit') === true;

    const onEvaluator = trial.judged.find(({ backend }) => backend === 'cpu');
    const usual = runOf(trial, onEvaluator);
    const first = (this.first ??= { tiling, runs: new WeakMap() });
    const isFirst = pointKey(first.tiling) === key;
    if (isFirst && usual !== undefined) first.runs.set(inputs, usual);
    if (isFirst && failure?.backend === 'cpu') this.first = undefined;
    if (this.failed.has(key) || (count > draws && failure === undefined)) return;
    if (failure !== undefined) this.failed.add(key);

    const evaluator = failure?.backend === 'cpu' ? runOf(trial, failure) : usual;
    const reference = first.runs.get(inputs);
    const onGpu = trial.judged.find(({ backend }) => backend !== 'cpu');
    this.kept.set(key, {
      inputs,
      evaluator,
      gpu: runOf(trial, onGpu),
      reference:
        reference === undefined || reference.outputs === evaluator?.outputs
          ? undefined
          : { tiling: first.tiling, run: reference },
      unspecified: trial.unspecified,
    });
  };

  /** A run to the step limit may take half a minute, and most likely every other tiling would take as long. */
  whyLeftOut(tiling: Point): string | undefined {
    return this.isEndless && !this.seen.has(pointKey(tiling)) ? 'an earlier tiling did not end' : undefined;
  }

  isSpecified(tiling: Point): boolean {
    return this.specified.has(pointKey(tiling));
  }

  isEvicted(tiling: Point): boolean {
    return this.seen.has(pointKey(tiling)) && !this.kept.has(pointKey(tiling));
  }

  at(tiling: Point): Kept | undefined {
    return this.kept.get(pointKey(tiling));
  }
}
