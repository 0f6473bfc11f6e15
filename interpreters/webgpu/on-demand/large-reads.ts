/**
 * Large reads, in pieces. Each has a staging buffer and a submit of its own, so the bus moves one while the host copies
 * another. Making a staging buffer costs many times what reading it does, so they are kept. All the pieces are submitted
 * before the call returns, so the read keeps its place in the queue.
 */
import { gpuError, messageOf } from '../../../src/gpu/error.js';
import type { Batch } from '../batch.js';
import { deviceLost } from '../errors.js';
import { Usage } from '../resources.js';

const PIECE = 2 ** 24;
/** Of the host's memory. */
const MOST_KEPT_BYTES = 2 ** 28;

/** Waits for all of them, and then fails as the first that failed. */
async function allDone(promises: readonly Promise<unknown>[]): Promise<void> {
  for (const outcome of await Promise.allSettled(promises)) if (outcome.status === 'rejected') throw outcome.reason;
}

export class LargeReads {
  /** The least recently used first. */
  private kept: GPUBuffer[] = [];

  constructor(
    private readonly batch: Batch,
    private readonly copies: { fill(to: Uint8Array, from: Uint8Array): void } = { fill: (to, from) => to.set(from) },
  ) {}

  async read(source: GPUBuffer, offset: number, into: Uint8Array): Promise<Uint8Array> {
    this.batch.assertAlive();
    const pieces = Array.from({ length: Math.ceil(into.length / PIECE) }, (_, i) =>
      this.readPiece(source, offset + i * PIECE, into.subarray(i * PIECE, (i + 1) * PIECE)),
    );
    await this.batch.finish(() => allDone(pieces));
    return into;
  }

  /** Destroys the kept buffers, and those in use as they come back. */
  drain(): void {
    for (const staging of this.kept) staging.destroy();
    this.kept = [];
  }

  private async readPiece(source: GPUBuffer, offset: number, into: Uint8Array): Promise<void> {
    const { batch, kept } = this;
    const { length } = into;
    const position = kept.findLastIndex(({ size }) => size >= length);
    let [found] = position < 0 ? [] : kept.splice(position, 1);
    const verdict = batch.apart(() => {
      const size = 2 ** Math.ceil(Math.log2(length));
      found ??= batch.device.createBuffer({ size, usage: Usage.mapRead | Usage.copyTarget });
      batch.transfers().copyBufferToBuffer(source, offset, found, 0, length);
    });
    const staging = found as GPUBuffer;
    let isKept = false;
    try {
      const mapped = staging.mapAsync(Usage.mapRead, 0, length);
      await allDone([verdict, mapped.catch((cause) => Promise.reject(deviceLost(messageOf(cause))))]);
      if (into.length < length) throw gpuError('invalid-argument', 'The array was detached or shrunk during the read.');
      this.copies.fill(into, new Uint8Array(staging.getMappedRange(0, length)));
      staging.unmap();
      isKept = kept === this.kept;
    } finally {
      if (isKept) kept.push(staging);
      else staging.destroy();
    }
    while (kept.reduce((bytes, { size }) => bytes + size, 0) > MOST_KEPT_BYTES) kept.shift()?.destroy();
  }
}
