/** Runs a case on the evaluator with only a few workgroups of each dispatch, and keeps of its outputs what they settled. */
import type { CpuOptions } from '../../interpreters/cpu/driver.js';
import type { PartialRead } from '../../interpreters/cpu/sample.js';
import type { Family } from '../../src/family/family.js';
import { defer } from '../../src/free/free.js';
import { gpuError } from '../../src/gpu/error.js';
import type { Bytes } from '../cases/inputs.js';
import type { Results } from './execute.js';

/** The first and the last, their neighbours, the corners of a grid, and a few others. */
export const sampledWorkgroups = 32;

export class PartialRun {
  /** Whether the program itself read what skipped workgroups would have written, so that the run shows nothing. */
  isMoot = false;
  /** Of the largest dispatch: how many workgroups it had for each one that ran. */
  thinning = 1;
  private isDownloading = false;
  private readonly reads = new WeakMap<ArrayBufferLike, PartialRead['exact']>();

  readonly options: CpuOptions = {
    sample: sampledWorkgroups,
    onSample: ({ workgroups }) => {
      this.thinning = Math.max(this.thinning, workgroups / sampledWorkgroups);
    },
    onPartialRead: ({ bytes, exact }) => {
      this.reads.set(bytes.buffer, exact);
      if (this.isDownloading) return;
      this.isMoot = true;
      throw gpuError('failed', 'The program reads what was not computed.');
    },
  };

  watch(family: Family): Family {
    const finish = (): void => void (this.isDownloading = true);
    return {
      ...family,
      *program(...parameters) {
        yield* defer(() => family.program(...parameters));
        finish();
      },
    };
  }

  /** Whatever is not as a whole run would leave it is put back as it was before the run. */
  settle(results: Results, inputs: Bytes): void {
    for (const [name, bytes] of Object.entries(results.outputs)) {
      const exact = this.reads.get(bytes.buffer);
      let from = 0;
      for (const [start, end] of exact === undefined ? [] : [...exact, [bytes.length, bytes.length] as const]) {
        if (from < start) bytes.set((inputs[name] as Uint8Array).subarray(from, Math.min(start, bytes.length)), from);
        from = end;
      }
    }
  }
}
