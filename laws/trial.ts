/**
 * The three laws on one case. The evaluator goes first, at each subgroup size, and a case that fails there never
 * reaches a GPU, where it might hang.
 */
import type { Context } from '../src/gpu/context.js';
import { type GpuError, isGpuError } from '../src/gpu/error.js';
import { type Abilities, subgroupSizeOf } from '../src/ir/abilities.js';
import { remembered } from '../src/ir/cached.js';
import { type Finding, showFinding } from '../src/ir/finding.js';
import { type Bytes, drawnIn, hasFloats } from './cases/inputs.js';
import { sameBytes } from './compare/leaves.js';
import { thrownAt } from './context.js';
import { claimsAccuracy } from './judge/claims.js';
import { judgeDispatches } from './judge/device.js';
import { type OutputJudge, outputJudge } from './judge/outputs.js';
import type { Reference } from './judge/reference.js';
import { elementsIn, empty, type Fault, passed, type Verdict, worstOf } from './judge/verdict.js';
import { OptionsError } from './options.js';
import { cannotDispatch, isGridLimit } from './reach/grids.js';
import type { Law } from './report.js';
import type { Case, Rig, CaseRun } from './run/rig.js';
import { atSubgroupSize, usesSubgroups } from './run/uses.js';
import { defaultSamples } from './sampled.js';

/** What one law said of one run. */
export interface Judged {
  readonly law: Law;
  readonly backend: string;
  readonly subgroupSize: number | undefined;
  /** The evaluator acted as a device that has no subgroups. */
  readonly withoutSubgroups: boolean;
  readonly verdict: Verdict;
  /** Absent if the dispatch was refused. */
  readonly run?: CaseRun;
}

export interface Trial {
  readonly judged: Judged[];
  /** The back ends that the tiling does not fit at this shape, and why. `isRefused`: its kernel is over a limit, and the family did not say so. */
  readonly unfit: { readonly backend: string; readonly reason: string; readonly isRefused: boolean }[];
  readonly warnings: Finding[];
  /** The outputs of which the family says nothing. */
  unspecified: readonly string[];
  /** Whether the specification or the predicate decided anything. */
  isSpecified: boolean;
  /** The evaluator's runs. */
  readonly evaluated: CaseRun[];
  /** What the family's own functions threw, if they could not take these values or this size. */
  readonly beyond?: string;
}

/** Where a case is run. */
export interface Scope {
  /** Tried besides the evaluator's own size, if a kernel uses subgroups. `none` is a device without them. */
  readonly subgroupSizes: readonly (number | 'none')[];
  readonly gpus: readonly Context[];
  /** For outputs that the family does not specify. */
  readonly reference: Reference | undefined;
}

export type Broken = Judged & { readonly verdict: Fault };

export const failureOf = ({ judged }: Trial): Broken | undefined =>
  judged.find((each): each is Broken => each.verdict.outcome === 'failed');

function findingsVerdict(findings: readonly Finding[]): Verdict {
  const [first, ...more] = findings.filter(({ warning }) => warning !== true);
  return first === undefined ? passed : { outcome: 'failed', message: showFinding(first), findings: [first, ...more] };
}

const errorVerdict = (error: GpuError): Fault =>
  'findings' in error && error.findings[0] !== undefined
    ? { outcome: 'failed', message: showFinding(error.findings[0]), findings: error.findings }
    : { outcome: 'failed', message: `the program failed: ${error.message}`, findings: [], isError: true };

/** A shape that the family declares, at which a tiling's dispatch is refused. */
const undispatched = (reason: string): Judged => ({
  law: 'findings',
  backend: 'cpu',
  subgroupSize: undefined,
  withoutSubgroups: false,
  verdict: { outcome: 'failed', message: cannotDispatch(reason), findings: [], isError: true },
});

/** Tilings that share their inputs share one run of the specification. */
const judges = new WeakMap<Bytes, OutputJudge>();

const newTrial = (): Trial => ({
  judged: [],
  unfit: [],
  warnings: [],
  unspecified: [],
  isSpecified: false,
  evaluated: [],
});

/** Ordinary cases come first, and show a bug in the specification. If it throws only on extreme values, they are outside its domain. */
export const runTrial = (rig: Rig, tried: Case, scope: Scope): Promise<Trial> =>
  judgeCase(rig, tried, scope).catch((error: unknown) => {
    const isHard = tried.extreme === true || tried.large === 'whole' || tried.large === 'sampled';
    if (!isHard || !(error instanceof Error) || isGpuError(error) || error instanceof OptionsError)
      return thrownAt(tried.shape, error);
    return { ...newTrial(), beyond: error.message };
  });

/** Where nothing sets a domain, an overflow at values that the laws chose may be no fault. */
function hedged(finding: Finding): Finding {
  if (finding.kind !== 'non-finite' || finding.warning === true) return finding;
  const remedy = 'The inputs were extreme ones: a `range` or a specification would say whether they are allowed.';
  return { ...finding, warning: true, message: `${finding.message} ${remedy}` };
}

async function judgeCase(rig: Rig, tried: Case, scope: Scope): Promise<Trial> {
  const { family } = rig;
  const { shape, tiling, inputs, seed, extreme = false, large } = tried;
  const trial = newTrial();
  const { evaluated } = trial;
  const isOpen =
    extreme && drawnIn(family.buffers(shape)).some(([, each]) => hasFloats(each) && each.range === undefined);
  let isExcused = false;

  function outputsOf(): OutputJudge {
    const samples = large === undefined ? Infinity : defaultSamples;
    const judge = remembered(judges, inputs, () => outputJudge(family, shape, inputs, samples, seed));
    trial.unspecified = judge.unspecified;
    return judge;
  }

  /** The findings that stand, given what the specification said of the outputs. */
  function blamed(findings: readonly Finding[], own: Verdict): readonly Finding[] {
    if (extreme && elementsIn(own).outside > 0) return [];
    const standing = outputsOf().blame(findings, own);
    if (!isOpen || own.outcome === 'failed') return standing;
    const isInDomain = own.outcome === 'passed' && trial.unspecified.length === 0 && family.specification !== undefined;
    return standing.map((each) => (isInDomain && each.indeterminate === true ? each : hedged(each)));
  }

  /** The run, unless the tiling does not fit. */
  async function attemptOn(abilities: Abilities, gpu?: Context): Promise<CaseRun | undefined> {
    const backend = gpu?.device.handle.backend ?? 'cpu';
    const start = (): Promise<CaseRun> => (gpu ? rig.runOnGpu(tried, gpu) : rig.evaluate(tried, abilities));
    const impossible = family.impossible?.(shape, tiling, abilities);
    const run = impossible === undefined ? await start() : undefined;
    const reason = impossible ?? run?.unfit;
    if (reason === undefined) return run;
    const error = run?.outcome._tag === 'Left' ? run.outcome.left : undefined;
    if (error !== undefined && isGridLimit(error) && backend === 'cpu' && large === undefined)
      trial.judged.push(undispatched(reason));
    else trial.unfit.push({ backend, reason, isRefused: error !== undefined && error.tag !== 'limit' });
    return undefined;
  }

  /** Judges a run's outputs by the family, if the run left any to judge. */
  function judgeOutputs(run: CaseRun, abilities: Abilities): Verdict | undefined {
    if (run.outcome._tag === 'Left') return undefined;
    const isPartial = run.thinning > 1;
    const isUntouched = ([name, bytes]: [string, Uint8Array]): boolean => sameBytes(bytes, inputs[name] ?? bytes);
    if (isPartial && (family.canonical !== undefined || Object.entries(run.outcome.right.outputs).every(isUntouched)))
      return undefined;
    return outputsOf().judge(run.outcome.right, { rig, run, abilities, isGpu: false, isPartial });
  }

  async function onEvaluator(abilities: Abilities): Promise<void> {
    const run = await attemptOn(abilities);
    if (run === undefined || run.thinning === Infinity) return;
    isExcused ||= isOpen && tried.remote === true && run.findings.some(({ kind }) => kind === 'non-finite');
    if (isExcused) return;
    evaluated.push(run);
    const subgroupSize = usesSubgroups(run.sources) ? subgroupSizeOf(abilities) : undefined;
    const withoutSubgroups = abilities.subgroupSize === undefined;
    const say = (law: Law, verdict: Verdict): void =>
      void trial.judged.push({ law, backend: 'cpu', subgroupSize, withoutSubgroups, verdict, run });
    const own = judgeOutputs(run, abilities);
    const findings = own === undefined ? run.findings : blamed(run.findings, own);
    trial.warnings.push(...findings.filter(({ warning }) => warning === true));
    const found = findingsVerdict(findings);
    say('findings', found.outcome === 'passed' && run.outcome._tag === 'Left' ? errorVerdict(run.outcome.left) : found);
    if (own === undefined) return;
    trial.isSpecified ||= own.outcome === 'passed';
    const { reference } = scope;
    const isSettled =
      own.outcome === 'failed' || found.outcome === 'failed' || reference === undefined || large === 'sampled';
    const compared = isSettled ? empty : await reference.judge(tried, run, abilities, trial.unspecified);
    say('specification', worstOf([own, compared]));
  }

  async function onGpu(gpu: Context): Promise<void> {
    const { backend, abilities } = gpu.device.handle;
    const run = await attemptOn(abilities, gpu);
    if (run === undefined) return;
    const say = (law: Law, verdict: Verdict): void =>
      void trial.judged.push({ law, backend, subgroupSize: undefined, withoutSubgroups: false, verdict, run });
    if (run.outcome._tag === 'Left') return say('device', errorVerdict(run.outcome.left));
    const outputs = outputsOf();
    const own = outputs.judge(run.outcome.right, { rig, run, abilities, isGpu: true });
    trial.isSpecified ||= own.outcome === 'passed';
    if (large !== undefined) return say('specification', own);
    const { verdict, findings } = judgeDispatches(rig, run.log, abilities, evaluated);
    const found = findingsVerdict(blamed(findings, own));
    if (found.outcome === 'failed') return say('findings', found);
    // Where a dispatch's results vary with the schedule, only the program's own outputs can show that the GPU is right.
    const mayVary = (family.canonical !== undefined || claimsAccuracy(family, shape)) && scope.reference !== undefined;
    const compared = mayVary ? await scope.reference.judge(tried, run, undefined, outputs.unspecified) : undefined;
    const whole = compared === undefined ? own : worstOf([own, compared]);
    const isCovered =
      'varies' in verdict && whole.outcome === 'passed' && (mayVary || outputs.unspecified.length === 0);
    say('device', isCovered ? passed : verdict);
    say('specification', whole);
  }

  const isOver = (): boolean => isExcused || failureOf(trial) !== undefined;
  if (large !== 'on GPUs') {
    if (large === undefined) rig.makeRoomFor(tried);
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
    for (const size of scope.subgroupSizes) {
      if (isOver() || (size === 'none' ? undefined : size) === base.subgroupSize?.min) continue;
      // A program may build other kernels for a device without subgroups, whatever it builds for one with them.
      if (size === 'none') await onEvaluator({ ...base, subgroupSize: undefined });
      else if (isWorthSweeping) await onEvaluator(atSubgroupSize(base, size));
    }
  }
  await rig.meter.exempt(async () => {
    for (const gpu of scope.gpus) if (!isOver() && !rig.lost.has(gpu)) await onGpu(gpu);
  });
  return trial;
}
