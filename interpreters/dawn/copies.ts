/**
 * Large transfers whose host side several threads share. The queue copies a write on one thread, so these go through
 * staging buffers that are kept mapped. Making one costs as much as ten writes save, so only a buffer that is written
 * again and again gets them, and not one that is loaded once.
 */
import type { Koffi } from '../native/koffi.js';
import { copyWherePaying } from '../native/parallel-copy.js';
import { Usage } from '../webgpu/resources.js';
import type { HostCopies } from '../webgpu/transfers.js';

const PIECE = 2 ** 23;
/** 256 MiB of the host's memory. */
const MOST_STAGING = 32;

export class ThreadedCopies implements HostCopies {
  private readonly copyFor: ReturnType<typeof copyWherePaying>;
  private readonly written = new WeakSet<GPUBuffer>();
  private readonly staging = new Set<GPUBuffer>();

  constructor(
    private readonly device: GPUDevice,
    private readonly koffi: Koffi,
  ) {
    this.copyFor = copyWherePaying(koffi);
  }

  fill(to: Uint8Array, from: Uint8Array): void {
    const copy = this.copyFor(to.length);
    if (copy === undefined) to.set(from);
    else copy(this.koffi.address(to), this.koffi.address(from), to.length);
  }

  write(target: GPUBuffer, offset: number, bytes: Uint8Array): number {
    if (bytes.length < PIECE) return 0;
    const { device, koffi } = this;
    const [copy, isRewritten] = [this.copyFor(bytes.length), this.written.has(target)];
    this.written.add(target);
    let start = 0;
    for (; copy !== undefined && start + PIECE <= bytes.length; start += PIECE) {
      const staging = this.mapped(isRewritten);
      if (staging === undefined) break;
      copy(koffi.address(staging.getMappedRange()), koffi.address(bytes) + BigInt(start), PIECE);
      staging.unmap();
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(staging, 0, target, offset + start, PIECE);
      device.queue.submit([encoder.finish()]);
      staging.mapAsync(Usage.mapWrite).catch(() => this.drop(staging));
    }
    return start;
  }

  drain(): void {
    for (const staging of this.staging) this.drop(staging);
  }

  private mapped(mayCreate: boolean): GPUBuffer | undefined {
    for (const staging of this.staging) if (staging.mapState === 'mapped') return staging;
    if (!mayCreate || this.staging.size === MOST_STAGING) return undefined;
    const usage = Usage.mapWrite | Usage.copySource;
    const made = this.device.createBuffer({ size: PIECE, usage, mappedAtCreation: true });
    this.staging.add(made);
    return made;
  }

  private drop(staging: GPUBuffer): void {
    if (this.staging.delete(staging)) staging.destroy();
  }
}
