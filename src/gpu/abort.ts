/** Waiting on abort signals. A signal gets one listener however many programs wait on it, since Node warns past ten. */
import { type GpuError, gpuError } from './error.js';

const waiters = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `listener` when the signal aborts. Gives the function that stops waiting. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const known = waiters.get(signal);
  const listeners = known ?? new Set();
  if (known === undefined) {
    waiters.set(signal, listeners);
    signal.addEventListener('abort', () => listeners.forEach((each) => each()), { once: true });
  }
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** The failure that the first aborted signal calls for, if there is one. */
export function abortOf(signals: readonly AbortSignal[]): GpuError | undefined {
  for (const signal of signals)
    if (signal.aborted) return gpuError('aborted', 'The program was aborted.', signal.reason);
  return undefined;
}

/** Runs a task, and stops waiting for it when a signal aborts. */
export async function untilAborted<A>(task: () => Promise<A>, signals: readonly AbortSignal[]): Promise<A> {
  let stops: (() => void)[] = [];
  try {
    return await new Promise<A>((resolve, reject) => {
      stops = signals.map((signal) => onAbort(signal, () => reject(abortOf(signals))));
      Promise.resolve(task()).then(resolve, reject);
    });
  } finally {
    for (const stop of stops) stop();
  }
}
