/** Runs a dispatch of a kernel that prints or asserts, and reports its log. It comes with the passes, so a simple page never loads it. */
import type { ExecutorOptions } from '../../../src/gpu/executor/driver.js';
import { reportFindings } from '../../../src/gpu/executor/findings.js';
import type { Legalised } from '../../wgsl/legalise.js';
import type { Batch } from '../batch.js';
import type { Binder } from '../bindings.js';
import type { Transfers } from '../transfers.js';

type Parts = { readonly batch: Batch; readonly binder: Binder; readonly transfers: Transfers };

/** A kernel's log: its size, and how to run the commands that `encode` records and then report what they logged. */
export interface Log {
  readonly bytes: number;
  run(parts: Parts, options: ExecutorOptions, encode: () => void): Promise<void>;
}

export const logOf = (kernel: string, { bytes, decode }: NonNullable<Legalised['log']>): Log => ({
  bytes,
  async run({ batch, binder, transfers }, options, encode) {
    const buffer = binder.log(bytes);
    const verdict = batch.apart(() => {
      batch.transfers().clearBuffer(buffer.native);
      encode();
    });
    const [logged] = await Promise.all([transfers.readBuffer(buffer, 0, bytes), verdict]);
    const { lines, findings } = decode(logged);
    for (const line of lines) (options.onPrint ?? console.log)(line);
    reportFindings(options, kernel, findings);
  },
});
