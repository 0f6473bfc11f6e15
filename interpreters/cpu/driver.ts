/** The evaluator as a device. Buffers are arrays of bytes, and all work is done at once, as it is given. */
import type { Bound, BufferRange, Workgroups } from '../../src/gpu/command.js';
import type { DispatchWork, Driver, ExecutorOptions, Work } from '../../src/gpu/executor/driver.js';
import { filledSize } from '../../src/gpu/executor/driver.js';
import { reportFindings } from '../../src/gpu/executor/findings.js';
import { gpuError } from '../../src/gpu/error.js';
import { assertGrid } from '../../src/gpu/executor/validate.js';
import { bindingsOf, type Kernel } from '../../src/ir/kernel.js';
import { textureBytes, viewAt } from '../../src/ir/operations/texture.js';
import { programOf } from './compile/program.js';
import { evaluate, memoryFor, type Resource } from './evaluate.js';
import type { Texture } from './machine/memory.js';
import type { LineTraffic } from './machine/traffic.js';
import { type DispatchSample, type PartialRead, Staleness } from './sample.js';
import { type EvaluatorOptions, settingsOf } from './settings.js';

/** What one dispatch moved through memory. */
export interface DispatchTraffic {
  /** The kernel's name. */
  readonly kernel: string;
  readonly lines: readonly LineTraffic[];
}

/** The options of `cpu`. */
export interface CpuOptions extends ExecutorOptions, EvaluatorOptions {
  /** Takes each dispatch's memory traffic and bank conflicts, which are counted only if this is given. */
  readonly onTraffic?: (traffic: DispatchTraffic) => void;
  /** Takes the steps that each dispatch took. */
  readonly onSteps?: (steps: number) => void;
  /** With `sample`: takes what the workgroups of each dispatch wrote. */
  readonly onSample?: (sample: DispatchSample) => void;
  /** With `sample`: takes each read of something that was only partly computed. Without it, such a read fails. */
  readonly onPartialRead?: (read: PartialRead) => void;
}

interface HostResources {
  readonly buffer: Uint8Array;
  readonly texture: Texture;
  readonly pipeline: Kernel;
  readonly recording: readonly Work<HostResources>[];
}

function allocate(size: number): Uint8Array {
  try {
    return new Uint8Array(size);
  } catch (cause) {
    throw gpuError('out-of-memory', `The host could not allocate ${size} bytes. Free other buffers first.`, cause);
  }
}

const bytesOf = ({ buffer, offset, size }: BufferRange<Uint8Array>): Uint8Array =>
  buffer.subarray(offset, offset + size);

function resourcesOf(bound: Bound<Uint8Array, Texture>): Resource[] {
  if (bound.kind === 'texture') {
    const view = viewAt(bound.texture, bound.level);
    const bytes = bound.texture.bytes.subarray(...view.range);
    // Only a level of texels smaller than a word can start inside one, and no kernel writes those.
    return [{ ...view, bytes: bytes.byteOffset % 4 === 0 ? bytes : bytes.slice() }];
  }
  if (bound.kind === 'sampler') return [bound.sampler];
  if (bound.kind === 'inline') return [{ bytes: new Uint8Array(bound.bytes) }];
  return (bound.kind === 'range' ? [bound] : bound.ranges).map((range) => ({
    bytes: bytesOf(range).subarray(0, filledSize(range)),
  }));
}

function gridOf(workgroups: Workgroups | BufferRange<Uint8Array>): Workgroups {
  if (!('kind' in workgroups)) return workgroups;
  const [x = 0, y = 0, z = 0] = new Uint32Array(bytesOf(workgroups).slice(0, 12).buffer);
  return [x, y, z];
}

export function cpuDriver(options: CpuOptions): Driver<HostResources> {
  const settings = settingsOf(options);
  const { abilities } = settings;
  const { onPrint = (line: string) => console.log(line), onTraffic, onSteps, onSample } = options;
  const staleness = settings.sample === undefined ? undefined : new Staleness(options.onPartialRead);

  function dispatch({ pipeline: kernel, bindings, workgroups }: DispatchWork<HostResources>): void {
    // Counts that skipped workgroups would have written are not known, so all of this grid is skipped too.
    const isKnown = !('kind' in workgroups) || staleness?.isStale(bytesOf(workgroups).subarray(0, 12)) !== true;
    const grid: Workgroups = isKnown ? gridOf(workgroups) : [0, 0, 0];
    if (!grid.includes(0)) assertGrid(grid, abilities.limits);
    const memories = bindingsOf(kernel).map((binding, i) =>
      resourcesOf(bindings[i] as Bound<Uint8Array, Texture>).map((resource) => memoryFor(binding, resource, false)),
    );
    const countsTraffic = onTraffic !== undefined;
    if (staleness !== undefined)
      for (const memory of memories.flat()) memory.coverage = staleness.coverageOf(memory.bytes);
    const job = { kernel, grid, memories, settings, print: onPrint, countsTraffic };
    const { findings, traffic, steps, finished } = evaluate(job);
    if (staleness !== undefined) {
      const written = memories.flat().flatMap(({ name, space, coverage }) => {
        if (space === undefined || coverage === undefined) return [];
        if (!isKnown) coverage.leaveIncomplete();
        return [{ buffer: name, ...coverage.commit() }];
      });
      onSample?.({ kernel: kernel.name, workgroups: grid[0] * grid[1] * grid[2], finished, written });
    }
    onSteps?.(steps);
    onTraffic?.({ kernel: kernel.name, lines: traffic });
    reportFindings(options, kernel.name, findings);
  }

  function run(work: Work<HostResources>): void {
    if (work.tag === 'dispatch') dispatch(work);
    else if (work.tag === 'copy') {
      bytesOf(work.to).set(bytesOf(work.from));
      staleness?.copy(bytesOf(work.to), bytesOf(work.from));
    } else {
      bytesOf(work.range).fill(0);
      staleness?.overwrite(bytesOf(work.range));
    }
  }

  function write(target: Uint8Array, offset: number, bytes: Uint8Array): void {
    target.set(bytes, offset);
    staleness?.overwrite(target.subarray(offset, offset + bytes.length));
  }

  const read = (bytes: Uint8Array): Uint8Array => staleness?.read(bytes) ?? bytes.slice();

  const replay = (recording: HostResources['recording']): void => recording.forEach(run);
  const nothingToDo = (): void => undefined;

  return {
    info: { backend: 'cpu', name: 'CPU evaluator', driver: 'isokernel', abilities },
    close: nothingToDo,
    // Zeros would hide a kernel that reads what it never wrote.
    newBuffer: (size, { uninitialized }) => (uninitialized === true ? allocate(size).fill(0xcd) : allocate(size)),
    freeBuffer: nothingToDo,
    writeBuffer: write,
    readBuffer: (buffer, offset, size) => read(buffer.subarray(offset, offset + size)),
    newTexture: (description) => ({ ...description, bytes: allocate(textureBytes(description)) }),
    freeTexture: nothingToDo,
    writeTexture: (texture, bytes) => write(texture.bytes, 0, bytes),
    readTexture: (texture) => read(texture.bytes),
    load(kernel) {
      programOf(kernel, settings.subgroupSize, settings.laneOrder);
      return kernel;
    },
    run,
    record: (work) => work,
    freeRecording: nothingToDo,
    replay,
    time(recording) {
      const start = performance.now();
      replay(recording);
      return performance.now() - start;
    },
    flush: nothingToDo,
  };
}
