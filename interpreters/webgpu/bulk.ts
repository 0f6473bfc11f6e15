/**
 * Large reads and writes, in pieces. Each piece has a staging buffer and a submit of its own, so the bus moves one while the
 * host copies another. Making a staging buffer costs many times what filling it does, so they are kept. All of a transfer
 * is submitted before its call returns: it keeps its place in the queue, and a write has taken its bytes by then.
 */
import { messageOf } from '../../src/gpu/error.js';
import type { Batch } from './batch.js';
import { deviceLost, outOfMemory } from './errors.js';
import { type Buffer, Usage } from './resources.js';

const PIECE = 2 ** 22;
/** For each direction: 256 MiB of the host's memory. */
const MOST_KEPT = 64;

const piecesOf = (length: number): { readonly start: number; readonly size: number }[] =>
  Array.from({ length: Math.ceil(length / PIECE) }, (_, i) => ({
    start: i * PIECE,
    size: Math.min(PIECE, length - i * PIECE),
  }));

/** Waits for all of them, and then fails as the first that failed. */
async function allDone(promises: readonly Promise<unknown>[]): Promise<void> {
  for (const outcome of await Promise.allSettled(promises)) if (outcome.status === 'rejected') throw outcome.reason;
}

/** WebGPU throws, where it would otherwise report, if there is no memory for a mapped buffer. */
function mappedPiece(device: GPUDevice): GPUBuffer {
  try {
    return device.createBuffer({ size: PIECE, usage: Usage.mapWrite | Usage.copySource, mappedAtCreation: true });
  } catch (cause) {
    throw outOfMemory(messageOf(cause));
  }
}

export class Bulk {
  /** Those for writing are mapped already. */
  private kept = { write: [] as GPUBuffer[], read: [] as GPUBuffer[] };

  constructor(private readonly batch: Batch) {}

  async write(target: Buffer, offset: number, bytes: Uint8Array): Promise<void> {
    const { batch, kept } = this;
    batch.assertAlive();
    const pieces = piecesOf(bytes.length).map(({ start, size }) => {
      let staging = kept.write.pop();
      const verdict = batch.apart(() => {
        staging ??= mappedPiece(batch.device);
        new Uint8Array(staging.getMappedRange(0, size)).set(bytes.subarray(start, start + size));
        staging.unmap();
        batch.transfers().copyBufferToBuffer(staging, 0, target.native, offset + start, size);
      });
      const used = staging as GPUBuffer;
      const mapped = verdict.then(() => used.mapAsync(Usage.mapWrite));
      return {
        verdict,
        back: mapped.then(
          () => this.keep(kept, 'write', used),
          () => used.destroy(),
        ),
      };
    });
    await allDone(pieces.map(({ verdict }) => verdict));
    // Staging memory is what the host is ahead by, and the next write needs it back.
    const pending = batch.pace(0, pieces.length * PIECE);
    if (pending !== undefined) await allDone([pending, ...pieces.map(({ back }) => back)]);
  }

  async read(source: GPUBuffer, offset: number, into: Uint8Array): Promise<Uint8Array> {
    const { batch, kept } = this;
    batch.assertAlive();
    const pieces = piecesOf(into.length).map(async ({ start, size }) => {
      let staging = kept.read.pop();
      const verdict = batch.apart(() => {
        staging ??= batch.device.createBuffer({ size: PIECE, usage: Usage.mapRead | Usage.copyTarget });
        batch.transfers().copyBufferToBuffer(source, offset + start, staging, 0, size);
      });
      const used = staging as GPUBuffer;
      try {
        const mapped = used.mapAsync(Usage.mapRead, 0, size).catch((cause) => {
          throw deviceLost(messageOf(cause));
        });
        await allDone([verdict, mapped]);
        into.set(new Uint8Array(used.getMappedRange(0, size)), start);
        used.unmap();
        this.keep(kept, 'read', used);
      } catch (cause) {
        used.destroy();
        throw cause;
      }
    });
    await batch.finish(() => allDone(pieces));
    return into;
  }

  /** Destroys the kept buffers, and those in use as they come back. */
  drain(): void {
    for (const staging of [...this.kept.write, ...this.kept.read]) staging.destroy();
    this.kept = { write: [], read: [] };
  }

  private keep(kept: Bulk['kept'], use: 'write' | 'read', staging: GPUBuffer): void {
    if (kept === this.kept && kept[use].length < MOST_KEPT) kept[use].push(staging);
    else staging.destroy();
  }
}
