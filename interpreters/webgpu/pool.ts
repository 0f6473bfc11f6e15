/**
 * Keeps freed buffers for the next request of the same size. Scratch memory in a loop then costs a clear, where a new
 * buffer costs an allocation in the driver, a wait for its verdict, and new bind groups.
 */
import type { Eventually } from '../../src/gpu/command.js';
import type { Batch } from './batch.js';
import { encode } from './encode.js';
import { type Buffer, GENERAL_USAGE } from './resources.js';

const MOST_BUFFERS = 64;
const MOST_BYTES = 2 ** 28;

export class Pool {
  /** The last freed is the first taken, so a program that runs again gets the same buffers in the same roles. */
  readonly #kept: Buffer[] = [];
  #bytes = 0;
  readonly #exposed = new WeakSet<Buffer>();
  #unencoded = 0;

  constructor(private readonly batch: Batch) {}

  /** A buffer for general use, if one of this size is kept. */
  take(size: number, label: string, uninitialized = false): Buffer | undefined {
    const position = this.#kept.findLastIndex(({ bytes }) => bytes === size);
    if (position < 0) return undefined;
    this.batch.assertAlive();
    const buffer = this.#remove(position);
    buffer.freed = false;
    buffer.native.label = label;
    if (!uninitialized)
      encode(this.batch, { tag: 'clear', range: { kind: 'range', buffer, offset: 0, size } }, undefined);
    return buffer;
  }

  free(buffer: Buffer): void {
    const { bytes, foreign, native } = buffer;
    const isOursAlone = !foreign && !this.#exposed.has(buffer) && this.#unencoded === 0;
    if (!isOursAlone || bytes === 0 || bytes > MOST_BYTES || native.usage !== GENERAL_USAGE)
      return this.batch.free(buffer);
    buffer.freed = true;
    this.#kept.push(buffer);
    this.#bytes += bytes;
    while (this.#kept.length > MOST_BUFFERS || this.#bytes > MOST_BYTES) this.batch.free(this.#remove(0));
  }

  /** Someone else holds it from now on, so it is destroyed when it is freed. */
  expose(buffer: Buffer): GPUBuffer {
    this.#exposed.add(buffer);
    return buffer.native;
  }

  /** Work that waits before it is encoded may outlive its buffers, and must not find them in another program's hands. */
  during<A>(work: Eventually<A>): Eventually<A> {
    if (!(work instanceof Promise)) return work;
    this.#unencoded++;
    return work.finally(() => this.#unencoded--);
  }

  drain(): void {
    while (this.#kept.length > 0) this.batch.free(this.#remove(0));
  }

  #remove(position: number): Buffer {
    const [buffer] = this.#kept.splice(position, 1) as [Buffer];
    this.#bytes -= buffer.bytes;
    return buffer;
  }
}
