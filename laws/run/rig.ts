/** The evaluator and the open GPUs of one check, and how a case is run on each. */
import type { either as E } from 'fp-ts';
import type { CpuOptions } from '../../interpreters/cpu/driver.js';
import { cpu } from '../../interpreters/cpu/index.js';
import { type EvaluatorOptions, settingsOf } from '../../interpreters/cpu/settings.js';
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { defer } from '../../src/free/free.js';
import type { DeviceInfo, Executor } from '../../src/gpu/command.js';
import { type Context, openContext } from '../../src/gpu/context.js';
import type { Device } from '../../src/gpu/device/device.js';
import { type GpuError, messageOf } from '../../src/gpu/error.js';
import { withDevice } from '../../src/gpu/gpu.js';
import { attempt, type Gpu, intercept } from '../../src/gpu/program.js';
import { runPromise } from '../../src/gpu/run.js';
import { isWgsl, kernelOf, type Source } from '../../src/ir/source.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { remembered } from '../../src/ir/cached.js';
import { check, faultsOf } from '../../src/ir/check/index.js';
import type { Finding } from '../../src/ir/finding.js';
import { hashKernel } from '../../src/ir/json/hash.js';
import { walkKernel } from '../../src/ir/traversal/walk.js';
import type { Bytes } from '../cases/inputs.js';
import { bytesOf, costOf, noTiles } from '../cases/shapes.js';
import { declaredTiles } from '../cases/tilings.js';
import { type CheckOptions, refuse } from '../options.js';
import type { Report } from '../report.js';
import { executeCase, type Results } from './execute.js';
import { loadAsGiven, type Logged, logging } from './log.js';
import { Meter, prices } from './meter.js';
import { PartialRun } from './partial.js';
import { candidates } from './present.js';

/** One shape, tiling and set of inputs. */
export interface Case {
  readonly shape: Point;
  readonly tiling: Point;
  readonly inputs: Bytes;
  /** Picks the evaluator's schedule, and which outputs are sampled. */
  readonly seed: number;
  /** Its values were chosen to be hard, so they may lie outside the specification's domain, or leave it undecided. */
  readonly extreme?: boolean | undefined;
  /** They are so far from 1 that a right kernel may overflow in a fourth power that the specification avoids. */
  readonly remote?: boolean;
  /** Only a sample of its outputs is checked. It runs on the GPUs alone, or on the evaluator with all or a few of its workgroups. */
  readonly large?: 'on GPUs' | 'whole' | 'sampled' | undefined;
}

/** What came of running a case once. */
export interface CaseRun {
  readonly outcome: E.Either<GpuError, Results>;
  /** Why the tiling does not fit this device, if that is why it failed. */
  readonly unfit: string | undefined;
  readonly findings: readonly Finding[];
  readonly sources: readonly Source[];
  readonly log: readonly Logged[];
  /** How the evaluator was set up, if it made the run. */
  readonly settings?: EvaluatorOptions & { readonly abilities: Abilities };
  /** The evaluator's steps, and the workgroups of the largest dispatch. */
  readonly steps: number;
  readonly workgroups: number;
  /** How many workgroups there were for each one that ran; Infinity if the run shows nothing. */
  readonly thinning: number;
}

/** A kernel that only this device refuses does not fit it. That is no fault of the kernel's. */
function unfitness(error: GpuError, sources: readonly Source[], abilities: Abilities): string | undefined {
  if (error.tag === 'limit') return error.message;
  const last = sources.at(-1);
  const kernel = last === undefined ? undefined : kernelOf(last);
  if ((error.tag !== 'refused' && error.tag !== 'compile') || kernel === undefined) return undefined;
  if (faultsOf(kernel).length > 0) return undefined;
  // To count on wide subgroups is a fault, though only some devices refuse it.
  return faultsOf(kernel, abilities).find(({ kind }) => kind !== 'inactive-lane')?.message;
}

/** A report knows a device by its back end, and the evaluator is always run as the laws set it up. */
function assertDistinct({ name }: Executor, opened: readonly Context[]): void {
  const backends = opened.map(({ device }) => device.handle.backend);
  const last = backends.pop() ?? '';
  if (backends.includes(last)) refuse(`on has two executors of the ${last} back end: check each by itself`);
  if (last === 'cpu' && name !== 'cpu')
    refuse(`${name} opens the evaluator, so no case would go through it: test it with conformance`);
}

/** Several times the steps that the evaluator takes for a unit of a family's work. */
const stepsForWork = 32;

export class Rig {
  /** GPUs that were lost. Every later case would fail there, whatever its kernel, so none is run. */
  readonly lost = new Set<Context>();
  private usualSteps = 2e8;
  /** A family may build its kernels anew for every case. Equal ones are interned, and so are compiled once. */
  private readonly kernels = new Map<string, Source>();

  private readonly loaded = new WeakSet<Source>();
  readonly meter = new Meter();
  readonly family: Family;

  private constructor(
    family: Family,
    readonly options: CheckOptions,
    readonly evaluator: DeviceInfo,
    readonly gpus: readonly Context[],
    readonly skipped: Report['skipped'],
  ) {
    this.family = this.meter.watch(family);
  }

  /** Opens the back ends for `body`, and closes them after it. */
  static async with<A>(family: Family, options: CheckOptions, body: (rig: Rig) => Promise<A>): Promise<A> {
    const opened: Context[] = [];
    const skipped: Report['skipped'][number][] = [];
    try {
      for (const executor of options.on ?? []) {
        opened.push(await openContext(executor));
        assertDistinct(executor, opened);
      }
      for (const [backend, executor] of Object.entries(options.on === undefined ? candidates : {}))
        await executor()
          .then(openContext)
          .then(
            (context) => opened.push(context),
            (cause: unknown) => skipped.push({ backend, reason: messageOf(cause) }),
          );
      const isEvaluator = ({ device }: Context): boolean => device.handle.backend === 'cpu';
      if (!opened.some(isEvaluator)) opened.push(await openContext(cpu()));
      const { name, driver, abilities: own } = (opened.find(isEvaluator) as Context).device.handle;
      const { abilities } = settingsOf({
        abilities: { ...own, ...options.abilities, limits: { ...own.limits, ...options.abilities?.limits } },
        subgroupSize: options.subgroupSizes?.[0],
        assume: options.assume,
        stepLimit: options.stepLimit,
        accept: options.accept,
      });
      const gpus = opened.filter((context) => !isEvaluator(context));
      return await body(new Rig(family, options, { backend: 'cpu', name, driver, abilities }, gpus, skipped));
    } finally {
      await Promise.allSettled(opened.map((context) => context.close()));
    }
  }

  /** A rig for another family, on the same devices. */
  checking(family: Family): Rig {
    const gpus = this.gpus.filter((gpu) => !this.lost.has(gpu));
    return Object.assign(new Rig(family, this.options, this.evaluator, gpus, this.skipped), { lost: this.lost });
  }

  /** The program with each kernel that it loads replaced by the first equal one, and added to `sources`. */
  interned<A>(program: Gpu<A>, sources: Source[] = []): Gpu<A> {
    return intercept(program, (command) => {
      if (command.tag !== 'Load') return undefined;
      let { source } = command;
      const kernel = kernelOf(source);
      if (kernel !== undefined && !this.loaded.has(source))
        walkKernel(kernel, () => void (this.meter.spent += prices.statement));
      this.loaded.add(source);
      if (!isWgsl(source) && check(source).length === 0)
        source = remembered(this.kernels, hashKernel(source), () => command.source);
      sources.push(source);
      return loadAsGiven({ ...command, source });
    });
  }

  private stepsFor({ shape, tiling }: Case): number {
    return stepsForWork * costOf(this.family, shape, declaredTiles(this.family, shape, tiling) ?? noTiles);
  }

  /** One whole tile may be more work than the usual step limit allows, so the limit grows with the costliest case. */
  makeRoomFor(tried: Case): void {
    this.usualSteps = Math.max(this.usualSteps, this.stepsFor(tried));
  }

  /** How the evaluator is set up to act as a device. */
  settingsAs(abilities: Abilities): EvaluatorOptions {
    const { assume, accept, stepLimit = this.usualSteps } = this.options;
    return { abilities, assume, accept, stepLimit };
  }

  evaluatorAs(abilities: Abilities, seed: number, onFinding: (finding: Finding) => void): Executor {
    return cpu({ ...this.settingsAs(abilities), seed, onFinding, onPrint: () => undefined });
  }

  private runOn(device: Device, family: Family, tried: Case, logs = tried.large === undefined): Gpu<CaseRun> {
    const sources: Source[] = [];
    const log: Logged[] = [];
    let workgroups = 0;
    const executed = this.interned(executeCase(device, family, tried, tried.large === undefined), sources);
    const program = intercept(executed, (command) => {
      if (command.tag === 'Dispatch' && !('buffer' in command.workgroups))
        workgroups = Math.max(workgroups, command.workgroups[0] * command.workgroups[1] * command.workgroups[2]);
      return undefined;
    });
    return defer(function* () {
      const outcome = yield* attempt(logs ? intercept(program, logging(log)) : program);
      const unfit = outcome._tag === 'Left' ? unfitness(outcome.left, sources, device.abilities) : undefined;
      return { outcome, unfit, findings: [], sources, log, steps: 0, workgroups, thinning: 1 };
    });
  }

  /** A sampled case is too large to make room for whole. If it meets the step limit, it gets one workgroup's share of its work. */
  async evaluate(tried: Case, abilities: Abilities, onTraffic?: CpuOptions['onTraffic']): Promise<CaseRun> {
    const usual = this.settingsAs(abilities);
    const run = await this.evaluateAs({ ...usual, abilities }, tried, onTraffic);
    const isCutShort = tried.large === 'sampled' && run.findings.some(({ kind }) => kind === 'step-limit');
    if (!isCutShort || this.options.stepLimit !== undefined) return run;
    const stepLimit = Math.ceil(this.stepsFor(tried) / Math.max(1, run.workgroups));
    return stepLimit > this.usualSteps ? this.evaluateAs({ ...usual, abilities, stepLimit }, tried, onTraffic) : run;
  }

  private async evaluateAs(
    given: NonNullable<CaseRun['settings']>,
    tried: Case,
    onTraffic: CpuOptions['onTraffic'],
  ): Promise<CaseRun> {
    const findings: Finding[] = [];
    const partial = tried.large === 'sampled' ? new PartialRun() : undefined;
    const settings = { ...given, seed: tried.seed, sample: partial?.options.sample };
    let steps = 0;
    const executor = cpu({
      ...settings,
      ...partial?.options,
      onTraffic,
      onSteps: (more) => (steps += more),
      onFinding: (finding) => findings.push(finding),
      onPrint: () => undefined,
    });
    const family = partial?.watch(this.family) ?? this.family;
    const program = withDevice((device) => this.runOn(device, family, tried, partial === undefined));
    const run = await runPromise(executor, program, this.options);
    this.meter.spent += prices.run + steps + prices.byte * bytesOf(this.family, tried.shape);
    if (run.outcome._tag === 'Right') partial?.settle(run.outcome.right, tried.inputs);
    const thinning = partial?.isMoot === true ? Infinity : (partial?.thinning ?? 1);
    return { ...run, findings, settings, steps, thinning };
  }

  async runOnGpu(tried: Case, gpu: Context): Promise<CaseRun> {
    const run = await gpu.keep((device) => this.runOn(device, this.family, tried), this.options);
    if (run.outcome._tag === 'Left' && run.outcome.left.tag === 'device-lost') this.lost.add(gpu);
    return run;
  }
}
