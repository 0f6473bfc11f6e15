/**
 * Finds a loop that cannot end by itself, by Brent's cycle detection: if all that steers it is as it was some passes
 * ago, and no memory has changed since, then only another invocation can end it.
 */
import type { Workgroup } from './workgroup.js';

/** What steers a loop. */
export interface LoopState {
  /** The registers that it carries from pass to pass. */
  readonly slots: Int32Array;
  /** Where the atomics lie that it reads. */
  readonly polls: 'storage' | 'workgroup' | undefined;
}

/** A loop that goes round in vain until the dispatch's count of `changes` moves. */
export interface Stall extends Pick<LoopState, 'polls'> {
  readonly site: number;
  readonly lane: number;
  readonly changes: number;
  readonly passesBarriers: boolean;
}

/** One run of one loop. */
export class LoopWatch {
  passes = 0;
  private changes = -1;
  private barriers = 0;
  private snapshot: number[] | undefined = undefined;
  private age = 0;
  private lifetime = 1;

  /** Call it at the end of a pass. */
  stallOf(group: Workgroup, site: number, { slots, polls }: LoopState): Stall | undefined {
    const { changes } = group.dispatch;
    const isQuiet = this.changes === changes || this.changes < 0;
    this.changes = changes;
    if (!isQuiet) {
      this.snapshot = undefined;
      this.lifetime = 1;
    } else if (this.isRepeated(group, slots)) {
      return { site, lane: group.lanes.low, polls, changes, passesBarriers: group.barriers !== this.barriers };
    } else if (this.snapshot === undefined || ++this.age >= this.lifetime) {
      if (this.snapshot !== undefined) this.lifetime *= 2;
      this.age = 0;
      this.barriers = group.barriers;
      this.snapshot = [group.lanes.count];
      const { list, count } = group.lanes;
      for (const slot of slots)
        for (let k = 0; k < count; k++) this.snapshot.push(group.registers.word(slot, list[k] as number));
    }
    return undefined;
  }

  /** Invocations only ever leave a loop, so the same count means the same ones. */
  private isRepeated({ registers, lanes: { list, count } }: Workgroup, slots: Int32Array): boolean {
    const { snapshot } = this;
    if (snapshot?.[0] !== count) return false;
    let position = 1;
    for (const slot of slots)
      for (let k = 0; k < count; k++)
        if (registers.word(slot, list[k] as number) !== snapshot[position++]) return false;
    return true;
  }
}

const waiting = 'spin-waits here, on an atomic';

/** What a stall means, by who might end it. */
export const stallFindings = {
  undeclared: {
    kind: 'spin-wait',
    message: `${waiting} that another workgroup must change. WebGPU promises no forward progress, so that one may never run, even if it started first. Use two dispatches, or do its work here after a few tries. For CUDA alone, declare \`waitsOnWorkgroups\`.`,
  },
  unstarted: {
    kind: 'spin-wait',
    warning: true,
    message: `${waiting} that a workgroup which has not started must change. No device promises an order of starting: number the workgroups by a ticket, from an atomic add, and wait only for lower ones.`,
  },
  storage: {
    kind: 'spin-wait',
    message: `${waiting} that nothing still running will change, so the dispatch never ends. Workgroups do not all run at once, and invocations of one may run in lock step. Use two dispatches, or a barrier.`,
  },
  workgroup: {
    kind: 'spin-wait',
    message: `${waiting} that another invocation of its workgroup must change. They may run in lock step, and then that one never does. Wait with a barrier instead.`,
  },
  endless: {
    kind: 'step-limit',
    message:
      'is in an endless loop: a pass changes nothing that could end it. Check that its counter advances. It cannot wait for another invocation through plain memory.',
  },
} as const;
