/** Evaluates as many workgroups of one dispatch as a number of steps allows, edges first. */
import { type BoundedResult, evaluateBounded } from '../../interpreters/cpu/bounded.js';
import { evaluate, memoryFor } from '../../interpreters/cpu/evaluate.js';
import { type EvaluatorOptions, settingsOf } from '../../interpreters/cpu/settings.js';
import { isGpuError } from '../../src/gpu/error.js';
import type { Finding } from '../../src/ir/finding.js';
import { invocationsOf, type Kernel } from '../../src/ir/kernel.js';
import type { Grid } from '../capture/capture.js';
import type { Matched } from './resources.js';

type Result = Pick<BoundedResult, 'outputs' | 'findings' | 'undecided' | 'steps' | 'roundings' | 'finished'>;

export interface Evaluation extends Result {
  /** How many workgroups ran to their end, if that is more than those with bounds. */
  readonly checked?: number;
  /** How many workgroups were to run. */
  readonly sample: number;
  /** Whether one took too many steps to go on. That is no finding, since it may end. */
  readonly wasCut: boolean;
}

/** The first and the last workgroup always run. */
const fewest = 2;

/** What starting a workgroup takes besides its instructions, in steps. */
const startup = 2000;

/** What a float operation's error bound takes, in steps. */
const stepsPerBound = 12;

const isCut = ({ kind, message }: Finding): boolean => kind === 'step-limit' && message.includes('`stepLimit`');

export class Evaluator {
  /** Of all runs so far. */
  steps = 0;
  /** What checking this dispatch costs, however small the budget. */
  leastSteps = 0;
  readonly workgroups: number;

  constructor(
    readonly kernel: Kernel,
    private readonly grid: Grid,
    readonly bindings: readonly Matched[],
    private readonly seed: number,
    private readonly stepLimit: number,
  ) {
    this.workgroups = grid[0] * grid[1] * grid[2];
  }

  private settingsFor(sample: number, subgroupSize: number, dispatchLimit = Infinity): EvaluatorOptions {
    return { sample, subgroupSize, seed: this.seed, stepLimit: this.stepLimit, dispatchLimit, laneOrder: 'rows' };
  }

  /** Its `steps` are what it takes with bounds. */
  private entered(result: Result, sample: number, isBounded: boolean): Evaluation {
    const [plain, bounds] = [result.steps + startup * sample, stepsPerBound * result.roundings];
    this.steps += plain + (isBounded ? bounds : 0);
    const findings = result.findings.filter((each) => !isCut(each));
    return { ...result, steps: plain + bounds, sample, findings, wasCut: result.findings.some(isCut) };
  }

  run(sample: number, subgroupSize: number, dispatchLimit = Infinity): Evaluation {
    const { kernel, grid: workgroups } = this;
    const bindings = this.bindings.map(({ resource }) => resource);
    const settings = this.settingsFor(sample, subgroupSize, dispatchLimit);
    return this.entered(evaluateBounded({ kernel, workgroups, bindings, ...settings }), sample, true);
  }

  /** The first and the last workgroup with no error bounds, which take most of the time. It gives findings and no outputs. */
  private edges(subgroupSize: number): Evaluation {
    const { kernel, grid } = this;
    const memories = this.bindings.map(({ slot, resource }) => [
      memoryFor(slot, 'bytes' in resource ? { ...resource, bytes: new Uint8Array(resource.bytes) } : resource, false),
    ]);
    const settings = settingsOf(this.settingsFor(fewest, subgroupSize));
    const { findings, steps, roundings, finished } = evaluate({
      kernel,
      grid,
      memories,
      settings,
      print: () => undefined,
    });
    return this.entered({ findings, steps, roundings, finished, outputs: [] }, fewest, false);
  }

  /** How many workgroups fit in `steps`, going by an earlier run. */
  fitting(steps: number, earlier: Evaluation): number {
    const each = Math.max(earlier.steps / earlier.sample, invocationsOf(this.kernel));
    return Math.min(this.workgroups, Math.floor(steps / each));
  }

  /** A run of `sample` workgroups, or of fewer if those at the edges prove to be cheaper than the rest, but of more than `least`. */
  widened(least: number, sample: number, subgroupSize: number, steps: number): Evaluation | undefined {
    for (let count = sample; count > least; count = Math.floor(count / 4))
      try {
        return this.run(count, subgroupSize, 2 * steps);
      } catch (error) {
        if (!isGpuError(error) || error.tag !== 'limit') throw error;
      }
    return undefined;
  }

  /** The edges are checked whatever they cost. If they cost more than `steps`, only the first is given bounds. */
  within(steps: number, subgroupSize: number): Evaluation {
    const edges = this.workgroups === 1 ? this.run(1, subgroupSize) : this.edges(subgroupSize);
    this.leastSteps = edges.steps;
    if (this.workgroups === 1 || edges.wasCut) return edges;
    const sample = this.fitting(steps, edges);
    if (sample >= fewest) return this.widened(fewest, sample, subgroupSize, steps) ?? this.run(fewest, subgroupSize);
    const first = this.run(1, subgroupSize);
    return { ...first, findings: [...edges.findings, ...first.findings], checked: edges.finished };
  }
}
