/** Evaluates as many workgroups of one dispatch as a number of steps allows, edges first. */
import { type BoundedResult, evaluateBounded } from '../../interpreters/cpu/bounded.js';
import { isGpuError } from '../../src/gpu/error.js';
import type { Finding } from '../../src/ir/finding.js';
import { invocationsOf, type Kernel } from '../../src/ir/kernel.js';
import type { Grid } from '../capture/capture.js';
import type { Matched } from './resources.js';

export interface Evaluation extends BoundedResult {
  /** How many workgroups were to run. */
  readonly sample: number;
  /** Whether one took too many steps to go on. That is no finding, since it may end. */
  readonly wasCut: boolean;
}

/** The first and the last workgroup always run. */
const fewest = 2;

/** What starting a workgroup takes besides its instructions, in steps. */
const startup = 2000;

const isCut = ({ kind, message }: Finding): boolean => kind === 'step-limit' && message.includes('`stepLimit`');

export class Evaluator {
  /** Of all runs so far. */
  steps = 0;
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

  run(sample: number, subgroupSize: number, dispatchLimit = Infinity): Evaluation {
    const { kernel, grid: workgroups, seed, stepLimit } = this;
    const bindings = this.bindings.map(({ resource }) => resource);
    const result = evaluateBounded({
      kernel,
      workgroups,
      bindings,
      sample,
      subgroupSize,
      seed,
      stepLimit,
      dispatchLimit,
      laneOrder: 'rows',
    });
    const steps = result.steps + startup * sample;
    this.steps += steps;
    return {
      ...result,
      steps,
      sample,
      findings: result.findings.filter((each) => !isCut(each)),
      wasCut: result.findings.some(isCut),
    };
  }

  /** How many workgroups fit in `steps`, going by an earlier run. */
  fitting(steps: number, earlier: Evaluation): number {
    const each = Math.max(earlier.steps / earlier.sample, invocationsOf(this.kernel));
    return Math.min(this.workgroups, Math.floor(steps / each));
  }

  /** A run of `sample` workgroups, or of fewer if those at the edges prove to be cheaper than the rest. */
  widened(earlier: Evaluation, sample: number, subgroupSize: number, steps: number): Evaluation {
    for (let count = sample; count > earlier.sample && !earlier.wasCut; count = Math.floor(count / 4))
      try {
        return this.run(count, subgroupSize, 2 * steps);
      } catch (error) {
        if (!isGpuError(error) || error.tag !== 'limit') throw error;
      }
    return earlier;
  }

  within(steps: number, subgroupSize: number): Evaluation {
    const edges = this.run(Math.min(fewest, this.workgroups), subgroupSize);
    return this.widened(edges, this.fitting(steps, edges), subgroupSize, steps);
  }
}
