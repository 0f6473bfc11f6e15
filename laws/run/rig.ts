/** The evaluator and the open GPUs of one check, and how a case is run on each. */
import type { either as E } from 'fp-ts';
import { cpu } from '../../interpreters/cpu/index.js';
import { type EvaluatorOptions, settingsOf } from '../../interpreters/cpu/settings.js';
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { defer } from '../../src/free/free.js';
import type { DeviceInfo, Executor } from '../../src/gpu/command.js';
import { type Context, openContext } from '../../src/gpu/context.js';
import type { Device } from '../../src/gpu/device.js';
import { type GpuError, messageOf } from '../../src/gpu/error.js';
import { withDevice } from '../../src/gpu/gpu.js';
import { attempt, type Gpu, intercept, send } from '../../src/gpu/program.js';
import { runPromise } from '../../src/gpu/run.js';
import { isWgsl, kernelOf, type Source } from '../../src/gpu/source.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { check } from '../../src/ir/check/index.js';
import type { Finding } from '../../src/ir/finding.js';
import { hashKernel } from '../../src/ir/hash.js';
import type { Bytes } from '../cases/inputs.js';
import { costOf, noTiles } from '../cases/shapes.js';
import { declaredTiles } from '../cases/tilings.js';
import { type CheckOptions, refuse } from '../options.js';
import type { Report } from '../report.js';
import { executeCase, type Results } from './execute.js';
import { type Logged, logging } from './log.js';
import { candidates } from './present.js';

/** One shape, tiling and set of inputs. */
export interface Case {
  readonly shape: Point;
  readonly tiling: Point;
  readonly inputs: Bytes;
  /** Picks the evaluator's schedule, and which outputs are sampled. */
  readonly seed: number;
  /** Too large for the evaluator: GPUs run it, and a sample of its outputs is checked. */
  readonly large: boolean;
}

/** What came of running a case once. */
export interface Run {
  readonly outcome: E.Either<GpuError, Results>;
  /** Why the tiling does not fit this device, if that is why it failed. */
  readonly unfit: string | undefined;
  readonly findings: readonly Finding[];
  readonly sources: readonly Source[];
  readonly log: readonly Logged[];
}

/** A kernel that only this device refuses does not fit it. That is no fault of the kernel's. */
function unfitness(error: GpuError, sources: readonly Source[], abilities: Abilities): string | undefined {
  if (error.tag === 'limit') return error.message;
  const last = sources.at(-1);
  const kernel = last === undefined ? undefined : kernelOf(last);
  if ((error.tag !== 'refused' && error.tag !== 'compile') || kernel === undefined) return undefined;
  const refusals = (given?: Abilities): Finding[] => check(kernel, given).filter(({ warning }) => warning !== true);
  return refusals().length > 0 ? undefined : refusals(abilities)[0]?.message;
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
  /** A family may build its kernels anew for every case. Equal ones are made one, and so are compiled once. */
  private readonly kernels = new Map<string, Source>();

  private constructor(
    readonly family: Family,
    readonly options: CheckOptions,
    readonly evaluator: DeviceInfo,
    readonly gpus: readonly Context[],
    readonly skipped: Report['skipped'],
  ) {}

  /** Opens the back ends for `body`, and closes them after it. */
  static async with<A>(family: Family, options: CheckOptions, body: (rig: Rig) => Promise<A>): Promise<A> {
    const opened: Context[] = [];
    const skipped: Report['skipped'][number][] = [];
    try {
      for (const executor of options.on ?? []) {
        opened.push(await openContext(executor));
        assertDistinct(executor, opened);
      }
      for (const { backend, executor } of options.on === undefined ? candidates : [])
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
      });
      const gpus = opened.filter((context) => !isEvaluator(context));
      return await body(new Rig(family, options, { backend: 'cpu', name, driver, abilities }, gpus, skipped));
    } finally {
      await Promise.allSettled(opened.map((context) => context.close()));
    }
  }

  /** The program with each kernel that it loads replaced by the first equal one, and added to `sources`. */
  interned<A>(program: Gpu<A>, sources: Source[] = []): Gpu<A> {
    return intercept(program, (command) => {
      if (command.tag !== 'Load') return undefined;
      let { source } = command;
      if (!isWgsl(source) && check(source).length === 0) {
        const hash = hashKernel(source);
        this.kernels.set(hash, (source = this.kernels.get(hash) ?? source));
      }
      sources.push(source);
      return send({ ...command, source });
    });
  }

  /** One whole tile may be more work than the usual step limit allows, so the limit grows with the costliest case. */
  makeRoomFor({ shape, tiling }: Case): void {
    const cost = costOf(this.family, shape, declaredTiles(this.family, shape, tiling) ?? noTiles);
    this.usualSteps = Math.max(this.usualSteps, stepsForWork * cost);
  }

  /** How the evaluator is set up to act as a device. */
  settingsAs(abilities: Abilities): EvaluatorOptions {
    const { assume, stepLimit = this.usualSteps } = this.options;
    return { abilities, assume, stepLimit };
  }

  evaluatorAs(abilities: Abilities, seed: number, onFinding: (finding: Finding) => void): Executor {
    return cpu({ ...this.settingsAs(abilities), seed, onFinding, onPrint: () => undefined });
  }

  private runOn(device: Device, tried: Case, findings: readonly Finding[]): Gpu<Run> {
    const sources: Source[] = [];
    const log: Logged[] = [];
    const program = this.interned(executeCase(device, this.family, tried, !tried.large), sources);
    return defer(function* () {
      const outcome = yield* attempt(tried.large ? program : intercept(program, logging(log)));
      const unfit = outcome._tag === 'Left' ? unfitness(outcome.left, sources, device.abilities) : undefined;
      return { outcome, unfit, findings, sources, log };
    });
  }

  evaluate(tried: Case, abilities: Abilities): Promise<Run> {
    const findings: Finding[] = [];
    const executor = this.evaluatorAs(abilities, tried.seed, (finding) => findings.push(finding));
    return runPromise(
      executor,
      withDevice((device) => this.runOn(device, tried, findings)),
      this.options,
    );
  }

  async runOnGpu(tried: Case, gpu: Context): Promise<Run> {
    const run = await gpu.keep((device) => this.runOn(device, tried, []), this.options);
    if (run.outcome._tag === 'Left' && run.outcome.left.tag === 'device-lost') this.lost.add(gpu);
    return run;
  }
}
