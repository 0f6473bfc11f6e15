/**
 * A workgroup as two halves that meet only at barriers. In lock step, atomics would always happen in the order of the
 * source. Here the seed picks where the cut is and which half runs ahead, so that a missing barrier between them shows.
 */
import type { Memory } from './memory.js';
import type { Stall } from './stall.js';
import { type Dispatch, type Runner, type Status, Workgroup } from './workgroup.js';

const canRun = ({ status }: Workgroup): boolean => status !== 'finished' && status !== 'waiting';

export class Halves implements Runner {
  status: Status = 'finished';
  stall: Stall | undefined = undefined;
  private ahead: Workgroup;
  private behind: Workgroup;

  /** The cut is at a multiple of `unit`, which is less than the workgroup. */
  constructor(
    private readonly dispatch: Dispatch,
    readonly memories: readonly Memory[],
    private readonly unit: number,
  ) {
    this.ahead = new Workgroup(dispatch, memories);
    this.behind = new Workgroup(dispatch, memories, this.ahead.clock);
    this.ahead.isHalf = this.behind.isHalf = true;
  }

  get index(): number {
    return this.ahead.index;
  }

  get steps(): number {
    return this.ahead.steps + this.behind.steps;
  }

  start(index: number): void {
    const { size } = this.ahead.lanes;
    const cut = this.unit * (1 + this.dispatch.random(Math.ceil(size / this.unit) - 1));
    this.ahead.start(index, 0, cut);
    this.behind.start(index, cut, size);
    this.shuffle();
  }

  resume(): void {
    do this.status = this.advance();
    while (this.status === 'running');
  }

  /** Runs one half as far as it goes. */
  private advance(): Status {
    if (!canRun(this.ahead)) this.swap();
    if (!canRun(this.ahead)) return this.meet();
    const { ahead, behind } = this;
    ahead.resume();
    if (ahead.status === 'yielded') this.swap();
    if (ahead.status === 'yielded' || !canRun(ahead)) return 'running';
    if (ahead.status !== 'stalled') return ahead.status;
    const own = ahead.stall as Stall;
    const other = behind.stall?.changes === own.changes ? behind.stall : undefined;
    this.swap();
    if (other === undefined && (canRun(behind) || (behind.status === 'waiting' && own.passesBarriers)))
      return 'running';
    this.stall = other?.polls === 'storage' ? other : own;
    return 'stalled';
  }

  private meet(): Status {
    const { ahead, behind } = this;
    const waiting = [ahead, behind].filter(({ status }) => status === 'waiting');
    if (waiting.length === 0) return 'finished';
    if (waiting.length === 2 && ahead.next === behind.next) ahead.passBarrier(behind);
    else for (const half of waiting) half.passBarrier();
    for (const half of waiting) half.status = 'suspended';
    ahead.hasReadStorageAtomic = behind.hasReadStorageAtomic ||= ahead.hasReadStorageAtomic;
    this.shuffle();
    return 'running';
  }

  private shuffle(): void {
    if (this.dispatch.random(2) === 0) this.swap();
  }

  private swap(): void {
    [this.ahead, this.behind] = [this.behind, this.ahead];
  }
}
