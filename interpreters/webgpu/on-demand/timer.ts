/** Times recorded work, in milliseconds. */
import type { Eventually } from '../../../src/gpu/command.js';
import type { Batch } from '../batch.js';
import { encode, type BoundWork } from '../encode.js';
import type { Pool } from '../pool.js';
import { Usage } from '../resources.js';
import type { Transfers } from '../transfers.js';

export const logs = ({ work }: BoundWork): boolean => work.tag === 'dispatch' && work.pipeline.log !== undefined;

export class Timer {
  private queries: { readonly querySet: GPUQuerySet; readonly resolved: GPUBuffer } | undefined;

  constructor(
    private readonly batch: Batch,
    private readonly transfers: Transfers,
    private readonly pool: Pool,
  ) {}

  /** `replay` runs the steps, for when the device's own clock cannot time them. */
  time(steps: readonly BoundWork[], replay: () => Eventually<void>): Eventually<number> {
    return this.batch.device.features.has('timestamp-query') && !steps.some(logs)
      ? this.onDevice(steps)
      : this.pool.during(this.onHost(replay));
  }

  /** From the start of the first pass to the end of the last. Copies at either end lie between empty passes. */
  private async onDevice(steps: readonly BoundWork[]): Promise<number> {
    const { batch } = this;
    const { querySet, resolved } = (this.queries ??= {
      querySet: batch.device.createQuerySet({ type: 'timestamp', count: 2 }),
      resolved: batch.device.createBuffer({ size: 16, usage: Usage.queryResolve | Usage.copySource }),
    });
    const bytes = await this.transfers.read(16, true, (_, staging) => {
      batch.timestamps = { querySet, beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 };
      batch.pass();
      batch.timestamps = { querySet, endOfPassWriteIndex: 1 };
      for (const { work, set } of steps) encode(batch, work, set);
      batch.pass();
      batch.timestamps = undefined;
      batch.transfers().resolveQuerySet(querySet, 0, 2, resolved, 0);
      batch.transfers().copyBufferToBuffer(resolved, 0, staging, 0, 16);
    });
    const [start = 0n, end = 0n] = new BigUint64Array(bytes.buffer);
    return Math.max(0, Number(end - start)) / 1e6;
  }

  private async onHost(replay: () => Eventually<void>): Promise<number> {
    await this.batch.finish();
    const start = performance.now();
    await replay();
    await this.batch.finish();
    return performance.now() - start;
  }

  destroy(): void {
    this.queries?.querySet.destroy();
    this.queries?.resolved.destroy();
  }
}
