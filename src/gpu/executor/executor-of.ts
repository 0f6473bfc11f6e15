/** Makes an executor from a driver. Validation is all here, so every back end refuses the same things in the same words. */
import type { either as E } from 'fp-ts';
import { checkLazily } from '../../ir/check/stages.js';
import { isBufferSlot } from '../../ir/kernel.js';
import type {
  Answer,
  Command,
  CommandTag,
  Eventually,
  Executor,
  GpuF,
  PipelineHandle,
  Recordable,
  RecordingHandle,
} from '../command.js';
import type { Driver, Resources, Work } from './driver.js';
import { asGpuError, type GpuError, gpuError, invalidArgument, kernelError } from '../error.js';
import { withOwnBytes } from '../device/borrow.js';
import type * as PipelineCache from './pipeline-cache.js';
import {
  deviceOf,
  type OpenDevice,
  register,
  registerDevice,
  release,
  type Resource,
  resourceOf,
  type TextureRules,
} from './registry.js';
import { isWgsl, slotsOf, type Source } from '../../ir/source.js';
import { assertCount, assertRange, assertWithin, usesOf, workOf } from './validate.js';

const then = <A, B>(value: Eventually<A>, f: (value: A) => B): Eventually<B> =>
  value instanceof Promise ? value.then(f) : f(value);
const nothing = (): undefined => undefined;
const done = (value: Eventually<void>): Eventually<undefined> => then(value, nothing);

const textureRules = async (device: OpenDevice): Promise<TextureRules> =>
  (device.textures ??= await import('./textures.js'));

async function compile(device: OpenDevice, source: Source): Promise<PipelineHandle> {
  const { driver } = device;
  if (slotsOf(source)?.every(isBufferSlot) === false) await textureRules(device);
  const handleOf = (native: unknown): PipelineHandle =>
    register(device, { kind: 'pipeline', source, bindings: slotsOf(source) }, native);
  if (isWgsl(source) && driver.loadWgsl !== undefined) return handleOf(await driver.loadWgsl(source));
  const reading = isWgsl(source) ? source.reading : ({ _tag: 'Right', right: source } as const);
  if (reading._tag === 'Left') throw kernelError('refused', source.name, reading.left);
  const checking = checkLazily(reading.right, driver.info.abilities);
  // The evaluator finds an absent lane as it runs, and says which.
  const faults = (checking instanceof Promise ? await checking : checking).filter(
    ({ warning, kind }) => warning !== true && (kind !== 'inactive-lane' || driver.info.backend !== 'cpu'),
  );
  if (faults.length > 0) throw kernelError('refused', source.name, faults);
  return handleOf(await driver.load(reading.right));
}

const pipelinesKept = 256;
let cache: typeof PipelineCache | undefined;

function load(device: OpenDevice, source: Source): Eventually<PipelineHandle> {
  if (typeof source !== 'object' || (source as unknown) === null || !('body' in source || 'text' in source))
    throw invalidArgument('Expected a kernel, or WGSL text from readWgsl.');
  // Only kernels of one name can be equal, so many pages never need the code that compares them.
  if (cache === undefined && device.recent.some((each) => each.source.name === source.name))
    return import('./pipeline-cache.js').then((loaded) => {
      cache = loaded;
      return load(device, source);
    });
  const afresh = (): Promise<PipelineHandle> => compile(device, source);
  const entry = { source, pipeline: cache?.sharedPipeline(device, source, afresh) ?? afresh() };
  if (device.recent.push(entry) > pipelinesKept) device.recent.shift();
  return then(entry.pipeline, (pipeline) => (entry.pipeline = pipeline));
}

function runOn(resource: Resource, command: Recordable): Eventually<undefined> {
  const { device } = resource;
  const work = workOf(device, command, resource);
  return work === undefined ? undefined : done(device.driver.run(work));
}

/** A recording keeps the bytes that its inline uniforms had when it was made. */
const frozen = (work: Work<Resources>): Work<Resources> =>
  work.tag !== 'dispatch' ? work : { ...work, bindings: work.bindings.map(withOwnBytes) };

function replayable(handle: RecordingHandle): Resource {
  const recording = resourceOf('recording', handle);
  for (const used of recording.uses ?? []) resourceOf(used.kind, used);
  return recording;
}

type Operations = { readonly [K in Exclude<CommandTag, 'Open'>]: (command: Command<K>) => Eventually<Answer<K>> };

const operations: Operations = {
  async Close(command) {
    const device = deviceOf(command.device);
    device.closed = true;
    try {
      for (const [handle, resource] of [...device.live].reverse()) release(handle, resource);
    } finally {
      await device.driver.close();
    }
    return undefined;
  },
  ExposeDevice({ device }) {
    const { driver } = deviceOf(device);
    if (driver.exposeDevice !== undefined) return driver.exposeDevice();
    throw gpuError('unsupported', `The ${device.backend} back end has no device to hand out.`);
  },
  NewBuffer({ device: handle, size, usage, label, uninitialized }) {
    const device = deviceOf(handle);
    assertCount(size, "A buffer's size");
    if (size % 4 !== 0) throw gpuError('misaligned', `A buffer's size must be a multiple of 4; got ${size}.`);
    assertWithin(handle.abilities.limits, 'bufferSize', size, "A buffer's size");
    const unknown = usage?.find((flag) => !['vertex', 'index', 'indirect'].includes(flag));
    if (unknown !== undefined)
      throw invalidArgument(`Unknown buffer usage "${unknown}". There are vertex, index and indirect.`);
    return then(device.driver.newBuffer(size, { usage, label, uninitialized }), (native) =>
      register(device, { kind: 'buffer', size, label }, native),
    );
  },
  FreeBuffer: ({ buffer }) => release(buffer, resourceOf('buffer', buffer)),
  WriteBuffer({ buffer, offset, bytes }) {
    const { device, native } = resourceOf('buffer', buffer);
    assertRange(buffer, offset, bytes.length);
    return bytes.length === 0 ? undefined : done(device.driver.writeBuffer(native, offset, bytes));
  },
  ReadBuffer({ buffer, offset, size, into }) {
    const { device, native } = resourceOf('buffer', buffer);
    assertRange(buffer, offset, size);
    if (size === 0) return new Uint8Array();
    return device.driver.readBuffer(native, offset, size, into?.length === size ? into : undefined);
  },
  CopyBuffer: (command) => runOn(resourceOf('buffer', command.to.buffer), command),
  ClearBuffer: (command) => runOn(resourceOf('buffer', command.range.buffer), command),
  AdoptBuffer({ device: handle, native }) {
    const device = deviceOf(handle);
    const adopted = device.driver.adoptBuffer?.(native);
    if (adopted === undefined)
      throw gpuError(
        'unsupported',
        `The ${handle.backend} back end cannot adopt buffers. Write the data to a new one.`,
      );
    return register(device, { kind: 'buffer', size: adopted.size }, adopted.buffer);
  },
  ExposeBuffer({ buffer }) {
    const { device, native } = resourceOf('buffer', buffer);
    if (device.driver.exposeBuffer !== undefined) return device.driver.exposeBuffer(native);
    throw gpuError(
      'unsupported',
      `The ${device.driver.info.backend} back end has no buffer to hand out. Read the data instead.`,
    );
  },
  async NewTexture(command) {
    const rules = await textureRules(deviceOf(command.device));
    const device = deviceOf(command.device);
    const description = rules.validDescription(command, command.device.abilities.limits);
    return register(device, { kind: 'texture', ...description }, await device.driver.newTexture(description));
  },
  FreeTexture: ({ texture }) => release(texture, resourceOf('texture', texture)),
  WriteTexture({ texture, bytes }) {
    const { device, native } = resourceOf('texture', texture);
    device.textures?.assertFills(texture, bytes);
    return done(device.driver.writeTexture(native, bytes));
  },
  ReadTexture({ texture }) {
    const { device, native } = resourceOf('texture', texture);
    return device.driver.readTexture(native);
  },
  Load: ({ device, source }) => load(deviceOf(device), source),
  Dispatch: (command) => runOn(resourceOf('pipeline', command.pipeline), command),
  Record({ device: handle, commands }) {
    const device = deviceOf(handle);
    const work = commands.flatMap((command) => workOf(device, command) ?? []).map(frozen);
    const uses = [...new Set(commands.flatMap(usesOf).map(({ resource }) => resource))];
    return then(device.driver.record(work), (native) => register(device, { kind: 'recording' }, native, uses));
  },
  FreeRecording: ({ recording }) => release(recording, resourceOf('recording', recording)),
  Replay({ recording }) {
    const { device, native } = replayable(recording);
    return done(device.driver.replay(native));
  },
  Time({ recording }) {
    const { device, native } = replayable(recording);
    return device.driver.time(native);
  },
  Flush: ({ device, wait }) => done(deviceOf(device).driver.flush(wait)),
  MemoryUsage({ device }) {
    const usage = { buffers: 0, textures: 0, recordings: 0, bytes: 0 };
    const { live, textures } = deviceOf(device);
    for (const handle of live.keys()) {
      if (handle.kind !== 'pipeline') usage[`${handle.kind}s`]++;
      if (handle.kind === 'buffer') usage.bytes += handle.size;
      if (handle.kind === 'texture') usage.bytes += (textures as TextureRules).textureBytes(handle);
    }
    return usage;
  },
};

const right = (value: unknown): E.Either<GpuError, unknown> => ({ _tag: 'Right', right: value });
const finished = right(undefined);
const left = (cause: unknown): E.Either<GpuError, unknown> => ({ _tag: 'Left', left: asGpuError('driver', cause) });

/** The executor that opens a driver for each `Open`. */
export function executorOf<R extends Resources>(
  name: string,
  open: (ordinal: number) => Eventually<Driver<R>>,
): Executor {
  const answer = (command: GpuF): unknown => {
    // By far the commonest command gets a call that the engine can inline.
    if (command.tag === 'Dispatch') return operations.Dispatch(command);
    if (command.tag !== 'Open') {
      const operation = operations[command.tag] as ((command: GpuF) => unknown) | undefined;
      if (operation === undefined) throw gpuError('unsupported', `The ${name} back end has no command ${command.tag}.`);
      return operation(command);
    }
    assertCount(command.ordinal, "A device's ordinal");
    return then(open(command.ordinal), registerDevice);
  };
  return {
    name,
    execute(command) {
      try {
        const value = answer(command);
        return value === undefined ? finished : value instanceof Promise ? value.then(right, left) : right(value);
      } catch (cause) {
        return left(cause);
      }
    },
  };
}
