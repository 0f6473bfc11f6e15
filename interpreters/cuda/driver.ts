/** One open CUDA device: a stream of its own in the card's primary context. */
import type { Eventually } from '../../src/gpu/command.js';
import { type Driver, type ExecutorOptions, reportFindings } from '../../src/gpu/driver.js';
import { gpuError } from '../../src/gpu/error.js';
import { texelSize } from '../../src/ir/texture.js';
import { DEBUG_LOG_BYTES } from '../../src/passes/lower/debug.js';
import type { Card } from './card.js';
import { Memory } from './memory.js';
import { Pipeline } from './pipeline.js';
import { Recording } from './recording.js';
import { Stream } from './stream.js';
import { type CudaBuffer, type CudaTexture, type CudaWork, frozen, prepare, whole } from './work.js';

/** Work cut into graphs after each kernel that logs, since its log is read before anything else runs. */
interface Recorded {
  readonly parts: readonly { readonly graph: Recording; readonly logging?: Pipeline }[];
  readonly owned: readonly number[];
}

interface CudaResources {
  readonly buffer: CudaBuffer;
  readonly texture: CudaTexture;
  readonly pipeline: Pipeline;
  readonly recording: Recorded;
}

const loggerOf = (work: CudaWork): Pipeline | undefined =>
  work.tag === 'dispatch' && work.pipeline.decode !== undefined ? work.pipeline : undefined;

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

export function cudaDriver(card: Card, options: ExecutorOptions): Driver<CudaResources> {
  const stream = new Stream(card);
  const memory = new Memory(stream);
  const pipelines: Pipeline[] = [];
  let log: CudaBuffer | undefined;

  const freeAll = (addresses: readonly number[]): void => addresses.forEach((address) => memory.free(address));
  const free = ({ address, adopted }: CudaBuffer): void => {
    if (adopted !== true) stream.release(() => memory.free(address));
  };

  function stepsOf(work: CudaWork, owned: number[]): (() => void)[] {
    if (work.tag !== 'dispatch' || work.pipeline.decode === undefined) return [prepare(stream, memory, work, owned)];
    const range = whole((log ??= { address: memory.allocate(DEBUG_LOG_BYTES), size: DEBUG_LOG_BYTES }));
    const logged: CudaWork[] = [
      { tag: 'clear', range },
      { ...work, bindings: [...work.bindings, range] },
    ];
    return logged.map((each) => prepare(stream, memory, each, owned));
  }

  async function report(pipeline: Pipeline | undefined): Promise<void> {
    if (pipeline?.decode === undefined || log === undefined) return;
    const { lines, findings } = pipeline.decode(await memory.read(log.address, log.size));
    for (const line of lines) (options.onPrint ?? console.log)(line);
    reportFindings(options, pipeline.kernel.name, findings);
  }

  function run(work: CudaWork): Eventually<void> {
    const owned: number[] = [];
    try {
      for (const step of stepsOf(work, owned)) step();
    } finally {
      freeAll(owned);
    }
    const logging = loggerOf(work);
    return logging === undefined ? undefined : report(logging);
  }

  function record(list: readonly CudaWork[]): Recorded {
    const [parts, owned]: [Recorded['parts'][number][], number[]] = [[], []];
    let steps: (() => void)[] = [];
    try {
      for (const work of list) {
        steps.push(...stepsOf(frozen(work), owned));
        if (loggerOf(work) === undefined) continue;
        parts.push({ graph: new Recording(stream, steps), logging: loggerOf(work) });
        steps = [];
      }
    } catch (cause) {
      freeAll(owned);
      throw cause;
    }
    return { parts: steps.length === 0 ? parts : [...parts, { graph: new Recording(stream, steps) }], owned };
  }

  async function time({ parts }: Recorded): Promise<number> {
    let total = 0;
    await stream.idle();
    for (const { graph, logging } of parts) {
      stream.enter();
      total += await graph.time();
      await report(logging);
    }
    return total;
  }

  const replay = (recorded: Recorded): Eventually<void> =>
    recorded.parts.some(({ logging }) => logging !== undefined)
      ? time(recorded).then(() => undefined)
      : recorded.parts[0]?.graph.replay();

  async function close(): Promise<void> {
    try {
      await stream.idle();
    } finally {
      stream.enter();
      if (log !== undefined) memory.free(log.address);
      for (const pipeline of pipelines) pipeline.unload();
      memory.close();
      card.library.raw.cuStreamDestroy_v2(stream.handle);
    }
  }

  return {
    info: card.info,
    close: () => stream.inOrder(close),
    newBuffer: (size) => stream.inOrder(() => ({ address: memory.zeroed(size), size })),
    freeBuffer: free,
    writeBuffer: ({ address }, offset, bytes) => stream.inOrder(() => memory.write(address + offset, bytes)),
    readBuffer: ({ address }, offset, size) => stream.inOrder(() => memory.read(address + offset, size)),
    adoptBuffer,
    exposeBuffer: ({ address, size }) => stream.inOrder(() => ({ address: BigInt(address), size })),
    exposeDevice: () => ({ context: card.context, stream: stream.handle }),
    newTexture(description) {
      const size = description.width * description.height * texelSize(description.format);
      return stream.inOrder(() => ({ ...description, address: memory.zeroed(size), size }));
    },
    freeTexture: free,
    writeTexture: ({ address }, bytes) => stream.inOrder(() => memory.write(address, bytes)),
    readTexture: ({ address, size }) => stream.inOrder(() => memory.read(address, size)),
    load: (kernel) =>
      stream.inOrder(() => {
        const pipeline = new Pipeline(card, kernel, options.debug === true);
        pipelines.push(pipeline);
        return pipeline;
      }),
    run: (work) => stream.inOrder(() => run(work)),
    record: (list) => stream.inOrder(() => record(list)),
    freeRecording: ({ parts, owned }) =>
      stream.release(() => {
        for (const { graph } of parts) graph.free();
        freeAll(owned);
      }),
    replay: (recorded) => stream.inOrder(() => replay(recorded)),
    time: (recorded) => stream.inOrder(() => time(recorded)),
    flush: (wait) => stream.inOrder(() => (wait ? stream.idle() : undefined)),
  };
}
