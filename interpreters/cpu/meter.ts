/** Counts a dispatch's work, and refuses a grid as soon as the workgroups so far show that the rest are too many. */
import { gpuError } from '../../src/gpu/error.js';
import type { Dispatch } from './machine/workgroup.js';

/** What starting a workgroup takes besides its instructions, in steps. */
const startup = 256;

/** The clock keeps an entry for each start and each barrier, and a longer array would end the process. */
const mostTicks = 1.1e8;

export class Meter {
  steps = 0;
  private ended = 0;

  /** `count` workgroups of the grid are to run. Each takes at least a step for each invocation. */
  constructor(
    private readonly kernel: string,
    private readonly dispatch: Dispatch,
    private readonly count: number,
    private readonly limit: number,
  ) {
    this.project(dispatch.program.indices.length, 1);
  }

  /** Takes the steps of a workgroup that has ended. The first few may be unlike the rest, so they refuse nothing. */
  add(steps: number): void {
    this.steps += steps;
    const ended = ++this.ended;
    if (ended < this.count && (ended >= 16 || (ended >= 2 && this.steps >= 2e8)))
      this.project(this.steps / ended, Math.floor(this.dispatch.owners.length / ended));
  }

  private project(stepsEach: number, ticksEach: number): void {
    const { count, limit } = this;
    const steps = count * (stepsEach + startup);
    if (steps <= limit && count * ticksEach <= mostTicks) return;
    const excess =
      steps > limit
        ? `would take the evaluator about ${steps.toExponential(0)} steps, and its \`dispatchLimit\` is ${limit.toExponential()}`
        : `has more than the ${mostTicks.toExponential()} workgroups and barriers that the evaluator can follow`;
    throw gpuError(
      'limit',
      `${this.kernel}: a grid of ${this.dispatch.grid.join(' by ')} workgroups ${excess}. Check that it counts workgroups and not invocations. ` +
        'Otherwise use a smaller one, run it on a GPU, or run only some of its workgroups with `sample`.',
    );
  }
}
