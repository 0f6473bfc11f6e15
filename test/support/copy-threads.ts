import { availableParallelism } from 'node:os';
import { expect } from 'vitest';
import { importKoffi } from '../../interpreters/native/koffi.js';
import { parallelCopy } from '../../interpreters/native/parallel-copy.js';

/** Waits for the threads that share large copies. Until they run, a transfer does without them. */
export async function copyThreads() {
  const koffi = await importKoffi();
  if (availableParallelism() > 1) await expect.poll(() => parallelCopy(koffi), { timeout: 30_000 }).toBeDefined();
}
