/**
 * The three laws on one case. The evaluator goes first, at each subgroup size, and a case that fails there never
 * reaches a GPU, where it might hang.
 */
import type { Context } from '../src/gpu/context.js';
import type { GpuError } from '../src/gpu/error.js';
import type { Abilities } from '../src/ir/abilities.js';
import { type Finding, showFinding } from '../src/ir/finding.js';
import type { Bytes } from './cases/inputs.js';
import { thrownAt } from './context.js';
import { claimsAccuracy } from './judge/claims.js';
import { judgeDispatches } from './judge/device.js';
import { type OutputJudge, outputJudge } from './judge/outputs.js';
import type { Reference } from './judge/reference.js';
import { type Fault, passed, type Verdict, worstOf } from './judge/verdict.js';
import type { Law } from './report.js';
import type { Case, Rig, Run } from './run/rig.js';
import { atSubgroupSize, usesSubgroups } from './run/uses.js';
import { defaultSamples } from './sampled.js';

/** What one law said of one run. */
export interface Judged {
  readonly law: Law;
  readonly backend: string;
  readonly subgroupSize: number | undefined;
  readonly verdict: Verdict;
}

export interface Trial {
  readonly judged: Judged[];
  /** The back ends that the tiling does not fit at this shape, and why. */
  readonly unfit: { readonly backend: string; readonly reason: string }[];
  readonly warnings: Finding[];
  /** The outputs of which the family says nothing. */
  readonly unspecified: readonly string[];
}

/** Where a case is run. */
export interface Scope {
  /** Tried besides the evaluator's own size, if a kernel uses subgroups. */
  readonly subgroupSizes: readonly number[];
  readonly gpus: readonly Context[];
  /** For outputs that the family does not specify. */
  readonly reference: Reference | undefined;
}

export const failureOf = ({ judged }: Trial): (Judged & { readonly verdict: Fault }) | undefined =>
  judged.find((each): each is Judged & { verdict: Fault } => each.verdict.outcome === 'failed');

function findingsVerdict(findings: readonly Finding[]): Verdict {
  const [first, ...more] = findings.filter(({ warning }) => warning !== true);
  return first === undefined ? passed : { outcome: 'failed', message: showFinding(first), findings: [first, ...more] };
}

const errorVerdict = (error: GpuError): Fault =>
  'findings' in error && error.findings[0] !== undefined
    ? { outcome: 'failed', message: showFinding(error.findings[0]), findings: error.findings }
    : { outcome: 'failed', message: `the program failed: ${error.message}`, findings: [], isError: true };

/** Tilings that share their inputs share one run of the specification. */
const judges = new WeakMap<Bytes, OutputJudge>();

export const runTrial = (rig: Rig, tried: Case, scope: Scope): Promise<Trial> =>
  judgeCase(rig, tried, scope).catch((error: unknown) => thrownAt(tried.shape, error));

async function judgeCase(rig: Rig, tried: Case, scope: Scope): Promise<Trial> {
  const { family } = rig;
  const { shape, tiling, inputs, seed, large } = tried;
  const outputs = judges.get(inputs) ?? outputJudge(family, shape, inputs, large ? defaultSamples : Infinity, seed);
  judges.set(inputs, outputs);
  const trial: Trial = { judged: [], unfit: [], warnings: [], unspecified: outputs.unspecified };
  const evaluated: Run[] = [];

  /** The run, unless the tiling does not fit. */
  async function attemptOn(backend: string, abilities: Abilities, start: () => Promise<Run>): Promise<Run | undefined> {
    const impossible = family.impossible?.(shape, tiling, abilities);
    const run = impossible === undefined ? await start() : undefined;
    const reason = impossible ?? run?.unfit;
    if (reason === undefined) return run;
    trial.unfit.push({ backend, reason });
    return undefined;
  }

  async function onEvaluator(abilities: Abilities): Promise<void> {
    const run = await attemptOn('cpu', abilities, () => rig.evaluate(tried, abilities));
    if (run === undefined) return;
    evaluated.push(run);
    const subgroupSize = usesSubgroups(run.sources) ? abilities.subgroupSize?.min : undefined;
    const say = (law: Law, verdict: Verdict): void =>
      void trial.judged.push({ law, backend: 'cpu', subgroupSize, verdict });
    const own =
      run.outcome._tag === 'Left' ? undefined : outputs.judge(run.outcome.right, { rig, run, abilities, isGpu: false });
    const blamed = own === undefined ? run.findings : outputs.blame(run.findings, own);
    trial.warnings.push(...blamed.filter(({ warning }) => warning === true));
    const found = findingsVerdict(blamed);
    say('findings', found.outcome === 'passed' && run.outcome._tag === 'Left' ? errorVerdict(run.outcome.left) : found);
    if (own === undefined) return;
    const isSettled = own.outcome === 'failed' || found.outcome === 'failed' || scope.reference === undefined;
    say(
      'specification',
      isSettled ? own : worstOf([own, await scope.reference.judge(tried, run, abilities, outputs.unspecified)]),
    );
  }

  async function onGpu(gpu: Context): Promise<void> {
    const { backend, abilities } = gpu.device.handle;
    const run = await attemptOn(backend, abilities, () => rig.runOnGpu(tried, gpu));
    if (run === undefined) return;
    const say = (law: Law, verdict: Verdict): void =>
      void trial.judged.push({ law, backend, subgroupSize: undefined, verdict });
    if (run.outcome._tag === 'Left') return say('device', errorVerdict(run.outcome.left));
    const own = outputs.judge(run.outcome.right, { rig, run, abilities, isGpu: true });
    if (large) return say('specification', own);
    const { verdict, findings } = judgeDispatches(rig, run.log, abilities, evaluated);
    const found = findingsVerdict(outputs.blame(findings, own));
    if (found.outcome === 'failed') return say('findings', found);
    // Where a dispatch's results vary with the schedule, only the program's own outputs can show that the GPU is right.
    const mayVary = (family.canonical !== undefined || claimsAccuracy(family, shape)) && scope.reference !== undefined;
    const whole = mayVary
      ? worstOf([own, await scope.reference.judge(tried, run, undefined, outputs.unspecified)])
      : own;
    const isCovered =
      'varies' in verdict && whole.outcome === 'passed' && (mayVary || outputs.unspecified.length === 0);
    say('device', isCovered ? passed : verdict);
    say('specification', whole);
  }

  const isOver = (): boolean => failureOf(trial) !== undefined;
  if (!large) {
    rig.makeRoomFor(tried);
    const own = rig.evaluator.abilities;
    await onEvaluator(own);
    // A tiling may need what only a GPU has, such as its matrices. The evaluator then acts as that GPU.
    let base = own;
    for (const gpu of rig.gpus) if (evaluated.length === 0) await onEvaluator((base = gpu.device.abilities));
    if (evaluated.length === 0) base = own;
    const isWorthSweeping =
      evaluated[0] === undefined
        ? family.impossible?.(shape, tiling, own) !== undefined
        : usesSubgroups(evaluated[0].sources);
    for (const size of isWorthSweeping ? scope.subgroupSizes : [])
      if (!isOver() && size !== base.subgroupSize?.min) await onEvaluator(atSubgroupSize(base, size));
  }
  for (const gpu of scope.gpus) if (!isOver() && !rig.lost.has(gpu)) await onGpu(gpu);
  return trial;
}
