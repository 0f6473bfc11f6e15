/**
 * Large reads, through a ring of page-locked (pinned) pieces. The bus is several times as fast as one core's copy out of
 * them, so Node's thread pool does that, a piece to a thread, while the card fills the next.
 */
import type { Stream } from './stream.js';

const pieceBytes = 2 ** 22;
/** One for each of the pool's four threads, one that waits for a thread, and one that the card is filling. */
const slotCount = 6;

export class Staging {
  private address: bigint | undefined;

  constructor(private readonly stream: Stream) {}

  /** The stream must be idle. `into` must be of a fixed length, since other threads write to it. */
  async read(address: number, into: Uint8Array): Promise<void> {
    const { stream } = this;
    const { library, handle } = stream;
    const copies: Promise<void>[] = [];
    try {
      for (let start = 0; start < into.length; start += pieceBytes) {
        const slot = (start / pieceBytes) % slotCount;
        await copies[slot];
        stream.enter();
        this.address ??= library.handle('cuMemHostAlloc', slotCount * pieceBytes, 0);
        const [pinned, part] = [this.address + BigInt(slot * pieceBytes), into.subarray(start, start + pieceBytes)];
        library.call('cuMemcpyDtoHAsync_v2', pinned, address + start, part.length, handle);
        library.call('cuStreamSynchronize', handle);
        copies[slot] = library.copyInBackground(part, pinned);
      }
    } finally {
      await Promise.all(copies);
    }
  }

  close(): void {
    if (this.address !== undefined) this.stream.library.raw.cuMemFreeHost(this.address);
  }
}
