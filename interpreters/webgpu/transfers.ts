/** Allocates on the device, and moves bytes between buffers and the host. */
import type { Eventually } from '../../src/gpu/command.js';
import { isGpuError, messageOf } from '../../src/gpu/error.js';
import type { Batch } from './batch.js';
import { checked, deviceLost } from './errors.js';
import type { LargeReads } from './on-demand/large-reads.js';
import type { Pool } from './pool.js';
import { Usage, type Buffer } from './resources.js';

/** Reads and writes up to this size share staging buffers. */
const SMALL = 2 ** 16;
const MOST_SPARE = 4;
/** Dawn uses its staging memory again for writes of this size, and allocates for each of 4 MiB or more. */
const PIECE = 2 ** 20;

/** Dawn for Node crashes on a view over shared memory. */
export const unshared = (bytes: Uint8Array): Uint8Array<ArrayBuffer> =>
  bytes.buffer instanceof ArrayBuffer ? (bytes as Uint8Array<ArrayBuffer>) : new Uint8Array(bytes);

/** Quicker ways to move large arrays than a page has. */
export interface HostCopies {
  /** Copies between two arrays of one length. */
  fill(to: Uint8Array, from: Uint8Array): void;
  /** Submits a write of the start of `bytes`, and answers with how many it took. */
  write(target: GPUBuffer, offset: number, bytes: Uint8Array): number;
  /** Frees the memory that it keeps. */
  drain(): void;
}

export class Transfers {
  readonly #spare: GPUBuffer[] = [];
  #large: LargeReads | undefined;

  constructor(
    private readonly batch: Batch,
    private readonly pool: Pool,
    private readonly copies?: HostCopies,
  ) {}

  /** Loads the code for large reads with the first large buffer, since a read that waited for it would lose its place. */
  async expect(size: number): Promise<void> {
    if (size <= SMALL || this.#large !== undefined) return;
    const loaded = await import('./on-demand/large-reads.js');
    this.#large ??= new loaded.LargeReads(this.batch, this.copies);
  }

  /** Freed memory comes back only once the device has caught up, so a failure is tried again after that. */
  async allocate<A>(create: (device: GPUDevice) => A): Promise<A> {
    const { batch } = this;
    const attempt = (): Promise<A> => checked(batch.device, () => create(batch.device));
    await batch.pace(0);
    const created = await attempt().catch(async (cause) => {
      if (!isGpuError(cause) || cause.tag !== 'out-of-memory') throw cause;
      this.pool.drain();
      this.destroy();
      await batch.finish();
      return attempt();
    });
    batch.assertAlive();
    return created;
  }

  writeBuffer(buffer: Buffer, offset: number, bytes: Uint8Array): Eventually<void> {
    const { batch } = this;
    if (buffer.batch === batch.number && !buffer.foreign && bytes.length <= SMALL)
      return this.#writeInBatch(buffer, offset, bytes);
    batch.beforeWrite(buffer);
    // A large write can fail for want of staging memory.
    if (buffer.foreign || bytes.length > SMALL)
      return checked(batch.device, () => this.#writeInPieces(buffer, offset, bytes)).then(() =>
        batch.pace(0, bytes.length),
      );
    batch.device.queue.writeBuffer(buffer.native, offset, unshared(bytes));
    return batch.pace(0, bytes.length + 1024);
  }

  /** Each piece is submitted, so that the bus moves it while the host copies the next. */
  #writeInPieces({ native }: Buffer, offset: number, bytes: Uint8Array): void {
    const { queue } = this.batch.device;
    for (let start = this.copies?.write(native, offset, bytes) ?? 0; start < bytes.length; start += PIECE) {
      if (start > 0) queue.submit([]);
      queue.writeBuffer(native, offset + start, unshared(bytes.subarray(start, start + PIECE)));
    }
  }

  /** The queue's own write would overtake the open batch, which would have to be submitted first. */
  #writeInBatch(buffer: Buffer, offset: number, bytes: Uint8Array): Eventually<void> {
    const { batch } = this;
    batch.assertAlive();
    batch.reserve(bytes.length);
    buffer.batch = batch.number;
    batch.transfers().copyBufferToBuffer(batch.arena, batch.stage(bytes, -1), buffer.native, offset, bytes.length);
    return batch.pace(1);
  }

  readBuffer({ native, foreign }: Buffer, offset: number, size: number, into?: Uint8Array): Promise<Uint8Array> {
    if (size > SMALL && this.#large !== undefined)
      return this.#large.read(native, offset, into ?? new Uint8Array(size));
    return this.read(size, foreign, (encoder, staging) => encoder.copyBufferToBuffer(native, offset, staging, 0, size));
  }

  /** The bytes that `copy` puts in a staging buffer, after all work so far. The copy is encoded before this returns. */
  async read(
    size: number,
    mayFail: boolean,
    copy: (encoder: GPUCommandEncoder, staging: GPUBuffer) => void,
  ): Promise<Uint8Array> {
    const { batch } = this;
    batch.assertAlive();
    let staging = size <= SMALL ? this.#spare.pop() : undefined;
    const isNew = staging === undefined;
    const encode = (): void => {
      staging ??= batch.device.createBuffer({
        size: Math.max(size, SMALL),
        usage: Usage.mapRead | Usage.copyTarget,
      });
      copy(batch.transfers(), staging);
    };
    const verdict = mayFail || isNew ? batch.apart(encode) : encode();
    const source = staging as GPUBuffer;
    let isKept = false;
    try {
      await batch.finish(async () => {
        const [accepted, mapped] = await Promise.allSettled([verdict, source.mapAsync(Usage.mapRead, 0, size)]);
        if (accepted.status === 'rejected') throw accepted.reason;
        // Nothing else makes a map of a valid buffer fail, and `lost` may resolve later than this.
        if (mapped.status === 'rejected') throw deviceLost(messageOf(mapped.reason));
      });
      const bytes = new Uint8Array(source.getMappedRange(0, size)).slice();
      source.unmap();
      isKept = size <= SMALL && this.#spare.length < MOST_SPARE;
      return bytes;
    } finally {
      if (isKept) this.#spare.push(source);
      else source.destroy();
    }
  }

  /** Destroys the staging buffers that are kept. */
  destroy(): void {
    for (const buffer of this.#spare.splice(0)) buffer.destroy();
    this.#large?.drain();
    this.copies?.drain();
  }
}
