/**
 * Runs a family's program on a back end that only takes notes. Commands reach it validated, as they reach any driver. Every
 * number in them is set aside as a quantity, so two runs that differ only in those have one outline.
 */
import {
  type Abilities,
  array,
  type BufferDescription,
  type BufferRange,
  type Context,
  type Family,
  Gpu,
  gpuError,
  hashKernel,
  type Kernel,
  bindingsOf,
  layoutOf,
  openContext,
  type Point,
  type Type,
} from '../../src/index.js';
import { bufferSize, type Driver, executorOf, walkKernel, type Work } from '../ir/index.js';

/** A position in a rehearsal's `quantities`. */
export type Quantity = number;

/** The caller's buffer of a name, or the nth that the program made. */
export type BufferId = string | number;

export interface Part {
  readonly of: BufferId;
  readonly offset: Quantity;
  readonly size: Quantity;
}

/** Bytes from the host, as 32-bit words. */
export interface Words {
  readonly words: readonly Quantity[];
}

export type Action =
  | {
      readonly tag: 'make';
      readonly memory: number;
      readonly label: string;
      readonly size: Quantity;
      readonly isZeroed: boolean;
    }
  | { readonly tag: 'free'; readonly memory: number }
  | {
      readonly tag: 'dispatch';
      readonly kernel: string;
      readonly bindings: readonly (Part | Words)[];
      readonly workgroups: Part | readonly Quantity[];
    }
  | { readonly tag: 'copy'; readonly from: Part | Words; readonly to: Part }
  | { readonly tag: 'clear'; readonly part: Part };

export interface Rehearsal {
  /** The size of each of the caller's buffers. */
  readonly sizes: Readonly<Record<string, Quantity>>;
  readonly actions: readonly Action[];
  readonly quantities: readonly number[];
  /** Equal for rehearsals that differ only in their quantities. */
  readonly outline: string;
}

/** The bytes that a rehearsal takes from the host, for uniforms and for copies. */
export const hostWordsIn = ({ actions }: Rehearsal): Words[] =>
  actions
    .flatMap((action) => (action.tag === 'dispatch' ? action.bindings : action.tag === 'copy' ? [action.from] : []))
    .filter((each) => 'words' in each);

export const typeOf = (description: BufferDescription): Type =>
  'input' in description
    ? description.input
    : 'output' in description
      ? description.output
      : 'inout' in description
        ? description.inout
        : description.parameter;

interface Own {
  readonly buffer: BufferId;
  readonly texture: never;
  readonly pipeline: Kernel;
  readonly recording: readonly Work<Own>[];
}

/** A module with more than these is no longer one to read. */
const most = { actions: 10_000, quantities: 2 ** 18 };

function refuse(what: string): never {
  throw gpuError('unsupported', `${what}, which an emitted module cannot do.`);
}

function takesLength(kernel: Kernel): boolean {
  let found = false;
  walkKernel(kernel, ({ kind }) => (found ||= kind === 'length'));
  return found;
}

/** The executors stand in for these with other buffers and other text. */
function assertBindable(kernel: Kernel, position: number, { size, padding = 0 }: BufferRange<BufferId>): void {
  const slot = bindingsOf(kernel)[position];
  if (slot === undefined || !('type' in slot)) return;
  const layout = layoutOf(slot.type);
  if (size < layout.size + layout.runtimeStride) refuse(`It binds an empty array as "${slot.name}"`);
  if (padding > 0 && layout.runtimeStride > 0 && takesLength(kernel))
    refuse(`It binds an odd number of 16-bit values as "${slot.name}"`);
}

class Notes {
  readonly actions: Action[] = [];
  readonly quantities: number[] = [];
  readonly sizes: Record<string, Quantity> = {};
  /** The name of the caller's buffer that is being made, if one is. */
  making: string | undefined;
  private made = 0;

  readonly quantity = (value: number): Quantity => this.quantities.push(value) - 1;

  part({ buffer, offset, size }: Omit<BufferRange<BufferId>, 'kind'>): Part {
    return { of: buffer, offset: this.quantity(offset), size: this.quantity(size) };
  }

  words(bytes: Uint8Array): Words {
    if (this.quantities.length + bytes.length / 4 > most.quantities) refuse('It writes more than 1 MiB from the host');
    return { words: Array.from(new Uint32Array(bytes.slice().buffer), this.quantity) };
  }

  note(action: Action): void {
    if (this.actions.push(action) > most.actions) refuse(`It takes more than ${most.actions} commands`);
  }

  make(bytes: number, label: string, isZeroed: boolean): BufferId {
    const size = this.quantity(bytes);
    if (this.making !== undefined) this.sizes[this.making] = size;
    else this.note({ tag: 'make', memory: ++this.made, label, size, isZeroed });
    return this.making ?? this.made;
  }

  run(work: Work<Own>): void {
    if (work.tag === 'clear') return this.note({ tag: 'clear', part: this.part(work.range) });
    if (work.tag === 'copy') return this.note({ tag: 'copy', from: this.part(work.from), to: this.part(work.to) });
    const bindings = work.bindings.flatMap((bound, position): (Part | Words)[] => {
      if (bound.kind === 'inline') return [this.words(bound.bytes)];
      const ranges =
        bound.kind === 'range' ? [bound] : bound.kind === 'ranges' ? bound.ranges : refuse('It binds a sampler');
      for (const range of ranges) assertBindable(work.pipeline, position, range);
      return ranges.map((range) => this.part(range));
    });
    const workgroups = 'buffer' in work.workgroups ? this.part(work.workgroups) : work.workgroups.map(this.quantity);
    this.note({ tag: 'dispatch', kernel: hashKernel(work.pipeline), bindings, workgroups });
  }
}

/** Rehearses one family, at one tiling, for a device with given abilities. */
export class Stage {
  /** By hash. */
  readonly kernels = new Map<string, Kernel>();
  private notes = new Notes();
  private context: Promise<Context> | undefined;

  constructor(
    readonly family: Family,
    private readonly tiling: Point,
    private readonly abilities: Abilities,
  ) {}

  /** It fails with a `GpuError` if the family, the tiling or a module cannot take this shape. */
  async rehearse(shape: Point, parameters: Readonly<Record<string, unknown>>): Promise<Rehearsal> {
    const { family, tiling, abilities } = this;
    const adjusted = family.adjust?.(shape) ?? shape;
    const isValid =
      Object.keys(shape).every((name) => adjusted[name] === shape[name]) && family.where?.(shape) !== false;
    const fault = isValid ? family.impossible?.(shape, tiling, abilities) : 'it does not accept this shape';
    if (fault !== undefined) throw gpuError('invalid-argument', `${family.name} cannot run: ${fault}.`);
    const notes = (this.notes = new Notes());
    const context = await (this.context ??= openContext(executorOf('webgpu', () => this.driver())));
    await context.runPromise(function* (device) {
      const buffers: Record<string, unknown> = { ...parameters };
      for (const [name, description] of Object.entries(family.buffers(shape))) {
        if (description === undefined || 'parameter' in description) continue;
        notes.making = name;
        buffers[name] = (yield* device.zeros(array('f16'), Math.ceil(bufferSize(description) / 2))).as(
          typeOf(description),
        );
      }
      notes.making = undefined;
      yield* Gpu.gen(() => family.program(device, buffers as never, shape, tiling));
    });
    const { sizes, actions, quantities } = notes;
    return { sizes, actions, quantities, outline: JSON.stringify([sizes, actions]) };
  }

  private driver(): Driver<Own> {
    const nothing = (): undefined => undefined;
    const noTextures = (): never => refuse('It makes a texture');
    return {
      info: { backend: 'webgpu', name: 'An emitted module', driver: '', abilities: this.abilities },
      ignoresLines: true,
      newBuffer: (size, { label = 'scratch', uninitialized }) => this.notes.make(size, label, uninitialized !== true),
      freeBuffer: (memory) => void (typeof memory === 'number' && this.notes.actions.push({ tag: 'free', memory })),
      writeBuffer: (buffer, offset, bytes) =>
        this.notes.note({
          tag: 'copy',
          from: this.notes.words(bytes),
          to: this.notes.part({ buffer, offset, size: bytes.length }),
        }),
      readBuffer: () => refuse('It reads a buffer on the host'),
      load: (kernel) => (this.kernels.set(hashKernel(kernel), kernel), kernel),
      run: (work) => this.notes.run(work),
      record: (work) => work,
      replay: (recording) => recording.forEach((work) => this.notes.run(work)),
      time: () => refuse('It times the device'),
      newTexture: noTextures,
      writeTexture: noTextures,
      readTexture: noTextures,
      freeTexture: nothing,
      freeRecording: nothing,
      flush: nothing,
      close: nothing,
    };
  }
}
