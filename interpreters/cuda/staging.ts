/**
 * Large transfers, double-buffered through page-locked (pinned) memory: the card moves one piece while several threads
 * copy the other. The driver's own staging copies on one thread. Both directions block, so the stream must be idle.
 */
import { type Copy, copyWherePaying } from '../native/parallel-copy.js';
import type { Stream } from './stream.js';

const piece = 2 ** 23;

export class Staging {
  private readonly copyFor: ReturnType<typeof copyWherePaying>;
  private pinned: bigint | undefined;

  constructor(private readonly stream: Stream) {
    this.copyFor = copyWherePaying(stream.library.koffi);
  }

  /** False, with nothing done, if the driver should stage it. The last piece may still be on its way. */
  upload(address: number, bytes: Uint8Array): boolean {
    const { library, handle } = this.stream;
    return this.through(bytes, (copy, host) => {
      for (let start = 0; start < bytes.length; start += piece) {
        const size = Math.min(piece, bytes.length - start);
        copy(this.slotAt(start), host + BigInt(start), size);
        library.call('cuStreamSynchronize', handle);
        library.call('cuMemcpyHtoDAsync_v2', address + start, this.slotAt(start), size, handle);
      }
    });
  }

  /** False, with nothing done, if the driver should stage it. */
  download(address: number, bytes: Uint8Array): boolean {
    const { library, handle } = this.stream;
    const sizeAt = (start: number): number => Math.min(piece, bytes.length - start);
    return this.through(bytes, (copy, host) => {
      for (let start = -piece, next = 0; start < bytes.length; start = next, next += piece) {
        library.call('cuStreamSynchronize', handle);
        if (next < bytes.length)
          library.call('cuMemcpyDtoHAsync_v2', this.slotAt(next), address + next, sizeAt(next), handle);
        if (start >= 0) copy(host + BigInt(start), this.slotAt(start), sizeAt(start));
      }
    });
  }

  close(): void {
    if (this.pinned !== undefined) this.stream.library.raw.cuMemFreeHost(this.pinned);
  }

  private slotAt(start: number): bigint {
    return (this.pinned as bigint) + BigInt(start % (2 * piece));
  }

  private through(bytes: Uint8Array, move: (copy: Copy, host: bigint) => void): boolean {
    const { library } = this.stream;
    const copy = bytes.length >= piece ? this.copyFor(bytes.length) : undefined;
    if (copy === undefined) return false;
    if (this.pinned === undefined) {
      const result = new BigUint64Array(1);
      // The system may have none to give, which is no reason to fail.
      if (library.raw.cuMemHostAlloc(result, 2 * piece, 0) !== 0) return false;
      [this.pinned] = result;
    }
    move(copy, library.addressOf(bytes));
    return true;
  }
}
