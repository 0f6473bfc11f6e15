/**
 * Ctrl-C. With no handler the process ends at once, even in the middle of a long dispatch on the evaluator, and the
 * system frees its devices. So there is one only while files are half made, to let `exit` listeners remove them.
 */
import { constants } from 'node:os';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

const exit = (signal: (typeof SIGNALS)[number]): never => process.exit(128 + constants.signals[signal]);

export async function cleaningUpOnInterrupt<A>(work: () => Promise<A>): Promise<A> {
  for (const signal of SIGNALS) process.on(signal, exit);
  try {
    return await work();
  } finally {
    for (const signal of SIGNALS) process.off(signal, exit);
  }
}
