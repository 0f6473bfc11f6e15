/** Whether the default laws, on the evaluator alone, show a family to be wrong. */
import { check, type CheckOptions } from '../../laws/index.js';
import type { Family } from '../../src/family/family.js';

/** Shrinking starts when a law has been broken, and is not needed here. An undecided law has shown nothing. */
export async function isCaught(family: Family, seed: number, options: CheckOptions = {}): Promise<boolean> {
  const broken = new AbortController();
  const checking = check(family, {
    ...options,
    on: [],
    seed,
    signal: broken.signal,
    onProgress: ({ phase }) => void (phase === 'shrink' && broken.abort()),
  });
  return checking.then(
    ({ failures }) => failures.some(({ kind }) => kind === 'wrong' || kind === 'error'),
    (cause: unknown) => broken.signal.aborted || Promise.reject(cause as Error),
  );
}
