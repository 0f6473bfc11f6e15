/** Checks in the program's own thread. Captures wait in a queue, so that checking can be kept out of the program's calls. */
import type { Capture } from './capture/capture.js';
import { allLanded } from './capture/readback.js';
import type { Watcher } from './capture/watch.js';
import { assertOptions, checker, type CheckingOptions } from './check/checker.js';
import { Ledger } from './report/ledger.js';

/** With more bytes than this waiting, they are checked at once. */
const mostWaiting = 2 ** 27;

const bytesIn = ({ bindings, shader }: Capture): number =>
  bindings.reduce(
    (sum, bound) => sum + ('before' in bound ? bound.before.length + (bound.after?.length ?? 0) : 0),
    2 ** 14 + shader.code.length,
  );

export interface Session {
  readonly watcher: Watcher;
  readonly ledger: Ledger;
  /** Checks all that has been submitted. */
  readonly settle: () => Promise<void>;
}

/** `schedule` is told when the queue stops being empty, and may call back to have it checked. */
export function sessionOf(options: CheckingOptions, schedule: (check: () => void) => unknown): Session {
  assertOptions(options);
  const ledger = new Ledger();
  const { take, count } = checker(ledger, options);
  const queue: Capture[] = [];
  let waiting = 0;
  function check(): void {
    waiting = 0;
    for (let next; (next = queue.shift()) !== undefined;) take(next);
  }
  function enqueue(capture: Capture): void {
    if (queue.push(capture) === 1) schedule(check);
    if ((waiting += bytesIn(capture)) > mostWaiting) check();
  }
  return {
    ledger,
    watcher: { sink: { take: enqueue, count }, budget: options.budget ?? 1 },
    settle: () => allLanded().then(check),
  };
}
