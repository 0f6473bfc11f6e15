/** One open CUDA device: a stream of its own in the card's primary context. */
import type { Driver, ExecutorOptions } from '../../src/gpu/executor/driver.js';
import { gpuError } from '../../src/gpu/error.js';
import { textureBytes } from '../../src/ir/operations/texture.js';
import { assertEmulated } from '../ptx/memory/textures.js';
import type { Card } from './card.js';
import type { CudaBuffer, CudaResources } from './launch.js';
import { Allocator } from './memory.js';
import { Stream } from './stream.js';
import { type Recording, Runner } from './work.js';

function adoptBuffer(native: unknown): { buffer: CudaBuffer; size: number } {
  const { address, size } = (native ?? {}) as { address?: unknown; size?: unknown };
  const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;
  if (typeof address !== 'bigint' || !isCount(Number(address)) || !isCount(size))
    throw gpuError(
      'invalid-argument',
      'The cuda back end adopts device memory given as { address: bigint, size: number }.',
    );
  if (address % 16n !== 0n || size % 4 !== 0)
    throw gpuError(
      'misaligned',
      `Adopted memory needs an address that is a multiple of 16, and a size that is one of 4.`,
    );
  return { buffer: { address: Number(address), size, adopted: true }, size };
}

export function cudaDriver(card: Card, options: ExecutorOptions): Driver<CudaResources & { recording: Recording }> {
  const stream = new Stream(card);
  const memory = new Allocator(stream);
  const runner = new Runner(stream, memory, options);

  function free({ address, adopted }: CudaBuffer): void {
    if (adopted !== true) stream.release(() => memory.free(address));
  }

  async function close(): Promise<void> {
    try {
      await stream.idle();
    } finally {
      await runner.close();
      stream.enter();
      memory.close();
      card.library.raw.cuStreamDestroy_v2(stream.handle);
    }
  }

  return {
    info: card.info,
    close: () => stream.inOrder(close),
    newBuffer: (size, { uninitialized }) =>
      stream.inOrder(() => ({ address: uninitialized === true ? memory.allocate(size) : memory.zeroed(size), size })),
    freeBuffer: free,
    writeBuffer: ({ address }, offset, bytes) => memory.write(address + offset, bytes),
    readBuffer: ({ address }, offset, size, into) => stream.inOrder(() => memory.read(address + offset, size, into)),
    adoptBuffer,
    exposeBuffer: ({ address, size }) => stream.inOrder(() => ({ address: BigInt(address), size })),
    exposeDevice: () => ({ context: card.context, stream: stream.handle }),
    newTexture(description) {
      assertEmulated(description);
      const size = textureBytes(description);
      return stream.inOrder(() => ({ ...description, address: memory.zeroed(size), size }));
    },
    freeTexture: free,
    writeTexture: ({ address }, bytes) => memory.write(address, bytes),
    readTexture: ({ address, size }) => stream.inOrder(() => memory.read(address, size)),
    ignoresLines: options.debug !== true,
    load: (kernel) => runner.load(kernel),
    run: (work) => runner.submit(work),
    record: (list) => stream.inOrder(() => runner.record(list)),
    freeRecording: (recording) => stream.release(() => runner.free(recording)),
    replay: (recording) => stream.inOrder(() => runner.replay(recording)),
    time: (recording) => stream.inOrder(() => runner.time(recording)),
    flush: (wait) => stream.inOrder(() => (wait ? stream.idle() : undefined)),
  };
}
