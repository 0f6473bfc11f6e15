/**
 * Replays and times recordings. A command buffer runs once only, and encoding a long recording can take most of the time that
 * the device needs to run it. So from its second replay on, the next is encoded while the device runs this one.
 */
import type { Eventually } from '../../../src/gpu/command.js';
import { ARENA_BYTES, type Batch, type Sealed } from '../batch.js';
import { encode, mayFail, type BoundWork } from '../encode.js';
import { scoped } from '../errors.js';
import type { Pool } from '../pool.js';
import type { Transfers } from '../transfers.js';
import { logs, Timer } from './timer.js';

type Steps = readonly BoundWork[];

/** Shorter recordings are not worth submits of their own. */
const LEAST_STEPS = 64;
/** A submit takes time for each command before the device starts, so parts start short and grow. */
const parts = { first: 32, growth: 6 };

/** Whether a step needs nothing from the host when it runs. */
const isPlain = (step: BoundWork): boolean =>
  !mayFail(step.work, step.set) && !logs(step) && !(step.work.tag === 'dispatch' && 'buffer' in step.work.workgroups);

export class Replayer {
  readonly #timer: Timer;
  /** The next replay of each recording that can be encoded ahead. It is empty after the first replay. */
  readonly #next = new WeakMap<Steps, readonly Sealed[]>();

  constructor(
    private readonly batch: Batch,
    transfers: Transfers,
    pool: Pool,
    private readonly run: (work: BoundWork['work'], set: BoundWork['set']) => Eventually<void>,
  ) {
    this.#timer = new Timer(batch, transfers, pool);
  }

  replay(steps: Steps): Eventually<void> {
    const [{ batch }, ready] = [this, this.#next.get(steps)];
    if (ready === undefined) {
      if (steps.length >= LEAST_STEPS && steps.every(isPlain)) this.#next.set(steps, []);
      return this.#stepwise(steps);
    }
    batch.assertAlive();
    batch.submit();
    for (const part of ready.length > 0 ? ready : this.#encoded(steps)) batch.send(part);
    this.#next.set(steps, this.#encoded(steps));
    return batch.pace(0);
  }

  time(steps: Steps): Eventually<number> {
    return this.#timer.time(steps, () => this.#stepwise(steps));
  }

  destroy(): void {
    this.#timer.destroy();
  }

  #stepwise(steps: Steps, from = 0): Eventually<void> {
    for (let i = from; i < steps.length; i++) {
      const { work, set } = steps[i] as BoundWork;
      const pending = this.run(work, set);
      if (pending !== undefined) return pending.then(() => this.#stepwise(steps, i + 1));
    }
  }

  /** No batch may be open. If the device objects to a part, it does so again when that is submitted. */
  #encoded(steps: Steps): Sealed[] {
    const { value, verdict } = scoped(this.batch.device, () => {
      const sealed: Sealed[] = [];
      let [due, count, bytes] = [parts.first, 0, 0];
      for (const { work, set } of steps) {
        const more = set?.arenaBytes ?? 0;
        if (count === due || bytes + more > ARENA_BYTES) {
          sealed.push(this.batch.seal());
          [due, count, bytes] = [due * parts.growth, 0, 0];
        }
        encode(this.batch, work, set);
        [count, bytes] = [count + 1, bytes + more];
      }
      return [...sealed, this.batch.seal()];
    });
    verdict.catch(() => undefined);
    return value;
  }
}
