/**
 * Device memory, and copies to and from the host. Buffers come from a stream-ordered pool where the card has them,
 * so scratch memory costs no wait. Addresses are plain numbers: a GPU's address space is far below 2^53.
 */
import { setImmediate } from 'node:timers/promises';
import type { Eventually } from '../../src/gpu/command.js';
import { statuses } from './errors.js';
import { Staging } from './staging.js';
import type { Stream } from './stream.js';

/** Up to this size the driver takes a write's bytes at once, without waiting for earlier work. */
const smallWrite = 64 * 1024;
/** A longer transfer lets the event loop turn after each piece of this size. */
const piece = 64 * 1024 * 1024;
/** About how many bytes the host copies in a millisecond. */
const hostCopyRate = 5e6;
/** The share of the card's memory that the pool keeps for reuse once it is freed. */
const keptShare = 1 / 8;

const [pinned, onDevice, releaseThreshold] = [1, 1, 4];

export class Allocator {
  private pool: bigint | undefined;
  private readonly result = new BigUint64Array(1);

  private readonly staging: Staging;

  constructor(private readonly stream: Stream) {
    this.staging = new Staging(stream);
  }

  private createPool(): bigint {
    const { library, card } = this.stream;
    // A CUmemPoolProps: the kind of allocation, its handle types, its location, and then zeros.
    const properties = new Int32Array(22);
    properties.set([pinned, 0, onDevice, card.device]);
    this.pool = library.handle('cuMemPoolCreate', properties);
    const kept = BigInt(Math.floor(card.info.abilities.limits.bufferSize * keptShare));
    library.call('cuMemPoolSetAttribute', this.pool, releaseThreshold, BigUint64Array.of(kept));
    return this.pool;
  }

  /** Memory with any contents. An empty buffer has address 0, which no guard lets a kernel reach. */
  allocate(size: number): number {
    const { library, handle, card } = this.stream;
    if (size === 0) return 0;
    if (!card.hasMemoryPools) return Number(library.handle('cuMemAlloc_v2', size));
    const pool = this.pool ?? this.createPool();
    let status = library.raw.cuMemAllocFromPoolAsync(this.result, size, pool, handle);
    if (status === statuses.outOfMemory) {
      // What the pool keeps may be in pieces too small to use.
      library.call('cuStreamSynchronize', handle);
      library.call('cuMemPoolTrimTo', pool, 0);
      status = library.raw.cuMemAllocFromPoolAsync(this.result, size, pool, handle);
    }
    library.check('cuMemAllocFromPoolAsync', status);
    return Number(this.result[0]);
  }

  zeroed(size: number): number {
    const address = this.allocate(size);
    try {
      this.clear(address, size);
    } catch (cause) {
      this.free(address);
      throw cause;
    }
    return address;
  }

  /** Takes effect after the work before it, and never throws. */
  free(address: number): void {
    const { library, handle } = this.stream;
    if (address === 0) return;
    if (this.pool !== undefined) library.raw.cuMemFreeAsync(address, handle);
    else {
      library.raw.cuStreamSynchronize(handle);
      library.raw.cuMemFree_v2(address);
    }
  }

  clear(address: number, size: number): void {
    if (size > 0) this.stream.library.call('cuMemsetD32Async', address, 0, size / 4, this.stream.handle);
  }

  copy(to: number, from: number, size: number): void {
    this.stream.library.call('cuMemcpyDtoDAsync_v2', to, from, size, this.stream.handle);
  }

  upload(address: number, bytes: Uint8Array): void {
    const { library, handle } = this.stream;
    if (!this.staging.upload(address, bytes))
      library.call('cuMemcpyHtoDAsync_v2', address, bytes, bytes.length, handle);
  }

  private download(address: number, bytes: Uint8Array): void {
    const { library, handle } = this.stream;
    if (!this.staging.download(address, bytes))
      library.call('cuMemcpyDtoHAsync_v2', bytes, address, bytes.length, handle);
  }

  /**
   * Takes its turn in the stream. The caller may change `bytes` as soon as this returns, so they go to the driver now or
   * are copied. A large upload would block the thread behind earlier work, so it goes now only if the device is idle.
   */
  write(address: number, bytes: Uint8Array): Eventually<void> {
    const { stream } = this;
    const isSmall = bytes.length <= smallWrite;
    if (stream.isFree && (isSmall || stream.idlesWithin(bytes.length / hostCopyRate)))
      return stream.inOrder(() => this.upload(address, bytes));
    const kept = new Uint8Array(bytes);
    return stream.inOrder(() =>
      isSmall ? this.upload(address, kept) : this.transfer(kept, (part, offset) => this.upload(address + offset, part)),
    );
  }

  async read(address: number, size: number, bytes: Uint8Array = new Uint8Array(size)): Promise<Uint8Array> {
    await this.transfer(bytes, (part, offset) => this.download(address + offset, part));
    return bytes;
  }

  /** A copy with pageable memory blocks the thread, so it starts only when the device has nothing else to do. */
  private async transfer(bytes: Uint8Array, move: (part: Uint8Array, offset: number) => void): Promise<void> {
    const { stream } = this;
    await stream.idle();
    for (let offset = 0; offset < bytes.length; offset += piece) {
      if (offset > 0) await setImmediate();
      stream.enter();
      move(bytes.subarray(offset, offset + piece), offset);
      stream.library.call('cuStreamSynchronize', stream.handle);
    }
  }

  close(): void {
    this.staging.close();
    if (this.pool !== undefined) this.stream.library.raw.cuMemPoolDestroy(this.pool);
  }
}
