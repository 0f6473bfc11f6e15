/** Runs and records dispatches, copies and clears on one stream. The caller sees to their order. */
import type { BufferRange, Eventually } from '../../src/gpu/command.js';
import type { ExecutorOptions, Work } from '../../src/gpu/executor/driver.js';
import { reportFindings } from '../../src/gpu/executor/findings.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { DEBUG_LOG_BYTES } from '../../src/passes/lower/debug.js';
import { copyDispatches, copyKernel, suitsKernel } from './copy.js';
import { Graph } from './graph.js';
import {
  type CudaBuffer,
  type CudaResources,
  type Dispatch,
  type Given,
  launch,
  launchEarly,
  startOf,
  tryLaunch,
} from './launch.js';
import { statuses } from './errors.js';
import type { Allocator } from './memory.js';
import { Overlap } from './overlap.js';
import { type Loaded, Pipeline, type Variant } from './pipeline.js';
import type { Stream } from './stream.js';

type CudaWork = Work<CudaResources>;

/** Only enqueues, so it can run while a graph is being captured. */
type Enqueue = () => void;

/** Work cut into graphs after each kernel that logs, since its log is read before anything else runs. */
export interface Recording {
  readonly parts: { readonly graph: Graph; readonly logging?: Pipeline }[];
  /** The memory of uniforms that are too big to be parameters. */
  readonly owned: number[];
}

const whole = (buffer: CudaBuffer): BufferRange<CudaBuffer> => ({
  kind: 'range',
  buffer,
  offset: 0,
  size: buffer.size,
});

const loggerOf = (work: CudaWork): Pipeline | undefined =>
  work.tag === 'dispatch' && work.pipeline.decode !== undefined ? work.pipeline : undefined;

function needsMemory({ pipeline, bindings }: Dispatch): boolean {
  for (let position = 0; position < bindings.length; position++)
    if (bindings[position]?.kind === 'inline' && pipeline.usual[position] === undefined) return true;
  return pipeline.decode !== undefined;
}

/** The compiled code that a dispatch can be launched with as it is. */
const readyVariant = (work: Dispatch): Variant | undefined =>
  needsMemory(work) ? undefined : work.pipeline.find(work.bindings, work.workgroups);

/** What a launch may answer when the thread has another context, or none. */
const foreignContext: readonly number[] = [
  statuses.invalidValue,
  statuses.invalidContext,
  statuses.invalidHandle,
  statuses.contextDestroyed,
];

export class Runner {
  private readonly code = new Set<Loaded>();
  private readonly loads = new Set<Promise<unknown>>();
  /** Unloads a pipeline that no handle, recording or cache holds, once its last launch has ended. */
  private readonly garbage = new FinalizationRegistry<Loaded>((loaded) =>
    this.stream.release(() => (this.code.has(loaded) ? this.stream.idle().then(() => this.unload(loaded)) : undefined)),
  );
  private copier: Pipeline | undefined;
  private log: CudaBuffer | undefined;

  constructor(
    private readonly stream: Stream,
    private readonly memory: Allocator,
    private readonly options: ExecutorOptions,
  ) {}

  /** Needs no place in the stream's order, so several kernels can compile at once. */
  async load(kernel: Kernel): Promise<Pipeline> {
    const pipeline = new Pipeline(this.stream, kernel, this.options.debug === true);
    const compiling = pipeline.compile(pipeline.usual);
    this.code.add(pipeline.loaded);
    this.garbage.register(pipeline, pipeline.loaded);
    this.loads.add(compiling);
    await compiling.finally(() => this.loads.delete(compiling));
    return pipeline;
  }

  /**
   * Runs work in its turn. Setting the context is a large part of a small launch, and it is seldom another's: so a launch
   * tries without, and the driver refuses it if it is.
   */
  submit(work: CudaWork): Eventually<void> {
    const { stream } = this;
    const variant = work.tag === 'dispatch' && stream.isFree ? readyVariant(work) : undefined;
    const status = variant === undefined ? undefined : tryLaunch(stream, variant, work as Dispatch);
    if (status === undefined || foreignContext.includes(status)) return stream.inOrder(this.run, work);
    return stream.library.check('cuLaunchKernel', status);
  }

  private readonly run = (work: CudaWork): Eventually<void> => {
    if (work.tag !== 'dispatch') return this.move(work);
    const variant = readyVariant(work);
    return variant === undefined ? this.prepareAndRun(work) : launch(this.stream, variant, work);
  };

  async record(list: readonly CudaWork[]): Promise<Recording> {
    const recording: Recording = { parts: [], owned: [] };
    const overlap = new Overlap();
    let steps: Enqueue[] = [];
    try {
      for (const work of list) {
        steps.push(...(await this.prepare(work, recording.owned, overlap)));
        if (loggerOf(work) === undefined) continue;
        overlap.interrupt();
        recording.parts.push({ graph: new Graph(this.stream, steps), logging: loggerOf(work) });
        steps = [];
      }
    } catch (cause) {
      this.free(recording);
      throw cause;
    }
    if (steps.length > 0) recording.parts.push({ graph: new Graph(this.stream, steps) });
    return recording;
  }

  replay(recording: Recording): Eventually<void> {
    const [first] = recording.parts;
    return first?.logging === undefined ? first?.graph.replay() : this.time(recording).then(() => undefined);
  }

  async time({ parts }: Recording): Promise<number> {
    let total = 0;
    await this.stream.idle();
    for (const { graph, logging } of parts) {
      this.stream.enter();
      total += await graph.time();
      await this.report(logging);
    }
    return total;
  }

  free({ parts, owned }: Recording): void {
    this.stream.enter();
    for (const { graph } of parts) graph.free();
    for (const address of owned) this.memory.free(address);
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.loads);
    this.free({ parts: [], owned: this.log === undefined ? [] : [this.log.address] });
    for (const loaded of this.code) this.unload(loaded);
  }

  private unload(loaded: Loaded): void {
    this.code.delete(loaded);
    for (const { handle } of loaded) this.stream.library.raw.cuLibraryUnload(handle);
  }

  private move(work: Exclude<CudaWork, Dispatch>): void {
    if (work.tag === 'clear') this.memory.clear(startOf(work.range), work.range.size);
    else this.memory.copy(startOf(work.to), startOf(work.from), work.from.size);
  }

  private async prepareAndRun(work: Dispatch): Promise<void> {
    const owned: number[] = [];
    try {
      const steps = await this.prepare(work, owned);
      this.stream.enter();
      for (const step of steps) step();
    } finally {
      this.free({ parts: [], owned });
    }
    await this.report(loggerOf(work));
  }

  /** Compiles and allocates what the work needs. New memory is added to `owned`. */
  private async prepare(work: CudaWork, owned: number[], overlap?: Overlap): Promise<Enqueue[]> {
    if (work.tag === 'dispatch') return this.prepareDispatch(work, owned, overlap);
    overlap?.interrupt();
    if (work.tag === 'clear' || !suitsKernel(work.from, work.to)) return [() => this.move(work)];
    this.copier ??= await this.load(copyKernel());
    return copyDispatches(this.copier, work.from, work.to).map((dispatch) => () => void this.run(dispatch));
  }

  private async prepareDispatch(work: Dispatch, owned: number[], overlap?: Overlap): Promise<Enqueue[]> {
    const { stream, memory } = this;
    const { pipeline } = work;
    stream.enter();
    const bindings = work.bindings.map((given, position): Given => {
      if (given.kind !== 'inline' || pipeline.usual[position] === 'by-value') return given;
      const address = memory.allocate(given.bytes.length);
      owned.push(address);
      memory.upload(address, given.bytes);
      return whole({ address, size: given.bytes.length });
    });
    const steps: Enqueue[] = [];
    if (pipeline.decode !== undefined) {
      const range = whole((this.log ??= { address: memory.allocate(DEBUG_LOG_BYTES), size: DEBUG_LOG_BYTES }));
      bindings.push(range);
      overlap?.interrupt();
      steps.push(() => this.move({ tag: 'clear', range }));
    }
    const variant =
      pipeline.find(bindings, work.workgroups) ??
      (await pipeline.compile(
        bindings.map((given, position) => pipeline.specificOf(given, position)),
        'buffer' in work.workgroups,
        pipeline.restrictionsOf(bindings, work.workgroups),
      ));
    const start = overlap?.admit(work, variant.early) === true ? launchEarly : launch;
    return [...steps, () => start(stream, variant, { ...work, bindings })];
  }

  private async report(pipeline: Pipeline | undefined): Promise<void> {
    const { log, options } = this;
    if (pipeline?.decode === undefined || log === undefined) return;
    const { lines, findings } = pipeline.decode(await this.memory.read(log.address, log.size));
    for (const line of lines) (options.onPrint ?? console.log)(line);
    reportFindings(options, pipeline.kernel.name, findings);
  }
}
