/**
 * Large transfers, through a ring of page-locked (pinned) pieces. The card's copy engine moves one piece while the host
 * copies another. Both directions block the thread, so they are for a stream that has nothing else to do.
 */
import type { Stream } from './stream.js';

/** Small enough to stay in the host's cache between the two copies. */
const pieceBytes = 2 ** 20;
const slotCount = 4;
const withoutTiming = 2;

/** A piece, and the event that follows the card's last use of it. */
interface Slot {
  readonly bytes: Uint8Array;
  readonly event: bigint;
}

export class Staging {
  private address: bigint | undefined;
  private readonly slots: Slot[] = [];

  constructor(private readonly stream: Stream) {}

  /** It has taken the bytes when it returns, though the last pieces may still be on their way. */
  upload(address: number, bytes: Uint8Array): void {
    const { library, handle } = this.stream;
    for (let start = 0; start < bytes.length; start += pieceBytes) {
      const [slot, part] = [this.idleSlot(start), bytes.subarray(start, start + pieceBytes)];
      slot.bytes.set(part);
      library.call('cuMemcpyHtoDAsync_v2', address + start, slot.bytes, part.length, handle);
      library.call('cuEventRecordWithFlags', slot.event, handle, 0);
    }
  }

  download(address: number, into: Uint8Array): void {
    const { library, handle } = this.stream;
    const sizeAt = (start: number): number => Math.min(pieceBytes, into.length - start);
    const ahead = (slotCount - 1) * pieceBytes;
    for (let start = -ahead; start < into.length; start += pieceBytes) {
      const next = start + ahead;
      if (next < into.length) {
        const { bytes, event } = this.slotAt(next);
        library.call('cuMemcpyDtoHAsync_v2', bytes, address + next, sizeAt(next), handle);
        library.call('cuEventRecordWithFlags', event, handle, 0);
      }
      if (start >= 0) into.set(this.idleSlot(start).bytes.subarray(0, sizeAt(start)), start);
    }
  }

  /** The stream must be idle. */
  close(): void {
    const { raw } = this.stream.library;
    for (const { event } of this.slots.splice(0)) raw.cuEventDestroy_v2(event);
    if (this.address !== undefined) raw.cuMemFreeHost(this.address);
  }

  private slotAt(start: number): Slot {
    const { library } = this.stream;
    this.address ??= library.handle('cuMemHostAlloc', slotCount * pieceBytes, 0);
    while (this.slots.length < slotCount)
      this.slots.push({
        bytes: library.bytesAt(this.address + BigInt(this.slots.length * pieceBytes), pieceBytes),
        event: library.handle('cuEventCreate', withoutTiming),
      });
    return this.slots[(start / pieceBytes) % slotCount] as Slot;
  }

  private idleSlot(start: number): Slot {
    const slot = this.slotAt(start);
    this.stream.library.call('cuEventSynchronize', slot.event);
    return slot;
  }
}
