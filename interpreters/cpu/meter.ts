/** Counts a dispatch's work, and refuses a grid as soon as the workgroups so far show that the rest are too many. */
import { gpuError } from '../../src/gpu/error.js';
import type { Triple } from './machine/report.js';

/** What starting a workgroup takes besides its instructions, in steps. */
const startup = 256;

export class Meter {
  steps = 0;
  private ended = 0;

  /** Each of the `count` workgroups takes at least a step for each of its `invocations`. */
  constructor(
    private readonly kernel: string,
    private readonly grid: Triple,
    private readonly count: number,
    invocations: number,
    private readonly limit: number,
  ) {
    this.project(invocations);
  }

  /** Takes the steps of a workgroup that has ended. The first few may be unlike the rest, so they refuse nothing. */
  add(steps: number): void {
    this.steps += steps;
    const ended = ++this.ended;
    if (ended < this.count && (ended >= 16 || (ended >= 2 && this.steps >= 2e8))) this.project(this.steps / ended);
  }

  private project(stepsEach: number): void {
    const total = this.count * (stepsEach + startup);
    if (total <= this.limit) return;
    throw gpuError(
      'limit',
      `${this.kernel}: a grid of ${this.grid.join(' by ')} workgroups would take the evaluator about ${total.toExponential(0)} steps, and it allows a dispatch ${this.limit.toExponential()}. ` +
        'Check that the grid counts workgroups and not invocations. Otherwise use a smaller one, run it on a GPU, run only some workgroups with `sample`, or raise `dispatchLimit`.',
    );
  }
}
