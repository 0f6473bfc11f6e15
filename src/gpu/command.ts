/**
 * `GpuF`: the commands that executors interpret, over bytes and opaque handles. Each behaves as if it waited
 * for the one before, though an executor may batch them until a read. Offsets and sizes are in bytes and are
 * multiples of 4; a binding's offset is a multiple of 256.
 */
import type { either as E } from 'fp-ts';
import type { Abilities } from '../ir/abilities.js';
import type { BindingSlot } from '../ir/kernel.js';
import type { Sampler, TextureDescription } from '../ir/operations/texture.js';
import type { GpuError } from './error.js';
import type { Source } from '../ir/source.js';

/** What a device is. */
export interface DeviceInfo {
  /** `cpu`, `webgpu`, `cuda`, or the name of a user's own executor. */
  readonly backend: string;
  readonly name: string;
  readonly driver: string;
  readonly abilities: Abilities;
}

/** An open device. */
export interface DeviceHandle extends DeviceInfo {
  readonly kind: 'device';
}

/** Bytes on a device. */
export interface BufferHandle {
  readonly kind: 'buffer';
  readonly size: number;
  readonly label?: string;
}

export type { TextureDescription };

/** A texture on a device. */
export interface TextureHandle extends TextureDescription {
  readonly kind: 'texture';
}

/** A loaded kernel. It lasts as long as its device. */
export interface PipelineHandle {
  readonly kind: 'pipeline';
  readonly source: Source;
  /** Absent for text that could not be read. */
  readonly bindings?: readonly BindingSlot[];
}

/** Commands recorded for replay. */
export interface RecordingHandle {
  readonly kind: 'recording';
}

/** A part of a buffer. */
export interface BufferRange<B = BufferHandle> {
  readonly kind: 'range';
  readonly buffer: B;
  readonly offset: number;
  readonly size: number;
  /** How many of its last bytes, up to 3, only fill a word. To a kernel they are out of bounds. */
  readonly padding?: number;
}

/** What a dispatch gives for one binding. `inline` bytes are for uniforms; `ranges` for a buffer array; `level` for one mip level alone. */
export type Bound<B = BufferHandle, T = TextureHandle> =
  | BufferRange<B>
  | { readonly kind: 'ranges'; readonly ranges: readonly BufferRange<B>[] }
  | { readonly kind: 'inline'; readonly bytes: Uint8Array }
  | { readonly kind: 'texture'; readonly texture: T; readonly level?: number }
  | { readonly kind: 'sampler'; readonly sampler: Sampler };

/** Uses of a buffer outside kernels. Every buffer can be bound, copied, and hold a dispatch's counts. */
export type BufferUsage = 'vertex' | 'index' | 'indirect';

/** How many workgroups run along each axis. */
export type Workgroups = readonly [number, number, number];

/** The operands of each command, and its answer. */
interface Signatures {
  Open: [{ ordinal: number }, DeviceHandle];
  /** Waits for the device, and frees what it still holds. */
  Close: [{ device: DeviceHandle }, undefined];
  /** The back end's own device, such as a `GPUDevice`, after submitting all work so far. */
  ExposeDevice: [{ device: DeviceHandle }, unknown];
  /** A buffer of zeros, or if it is `uninitialized` of any bytes. Its size may be 0. */
  NewBuffer: [
    { device: DeviceHandle; size: number; usage?: readonly BufferUsage[]; label?: string; uninitialized?: boolean },
    BufferHandle,
  ];
  FreeBuffer: [{ buffer: BufferHandle }, undefined];
  /** The bytes are copied before the command answers. */
  WriteBuffer: [{ buffer: BufferHandle; offset: number; bytes: Uint8Array }, undefined];
  /** `into` has `size` bytes. An executor may fill it and answer with it, in place of making an array. */
  ReadBuffer: [{ buffer: BufferHandle; offset: number; size: number; into?: Uint8Array }, Uint8Array];
  /** Between two different buffers, of ranges of one size. */
  CopyBuffer: [{ from: BufferRange; to: BufferRange }, undefined];
  ClearBuffer: [{ range: BufferRange }, undefined];
  /** Wraps the back end's own kind of buffer, such as a `GPUBuffer`. Freeing the handle leaves that alive. */
  AdoptBuffer: [{ device: DeviceHandle; native: unknown }, BufferHandle];
  /** The back end's own buffer, after submitting all work so far. */
  ExposeBuffer: [{ buffer: BufferHandle }, unknown];
  NewTexture: [{ device: DeviceHandle } & TextureDescription, TextureHandle];
  FreeTexture: [{ texture: TextureHandle }, undefined];
  WriteTexture: [{ texture: TextureHandle; bytes: Uint8Array }, undefined];
  ReadTexture: [{ texture: TextureHandle }, Uint8Array];
  Load: [{ device: DeviceHandle; source: Source }, PipelineHandle];
  /** `bindings` are in the pipeline's order. A range for `workgroups` holds three u32 counts. */
  Dispatch: [{ pipeline: PipelineHandle; bindings: readonly Bound[]; workgroups: Workgroups | BufferRange }, undefined];
  /** Keeps commands for replay, without running them. */
  Record: [{ device: DeviceHandle; commands: readonly Recordable[] }, RecordingHandle];
  FreeRecording: [{ recording: RecordingHandle }, undefined];
  Replay: [{ recording: RecordingHandle }, undefined];
  /** Replays, waits, and answers with the milliseconds that the device took. */
  Time: [{ recording: RecordingHandle }, number];
  /** Submits all work so far, and may wait for it. */
  Flush: [{ device: DeviceHandle; wait: boolean }, undefined];
  /** What the device holds now. */
  MemoryUsage: [{ device: DeviceHandle }, MemoryUsage];
}

/** Live resources, and the bytes of the buffers and textures among them. */
export interface MemoryUsage {
  readonly buffers: number;
  readonly textures: number;
  readonly recordings: number;
  readonly bytes: number;
}

/** A command's name. */
export type CommandTag = keyof Signatures;

/** The command of that name. */
export type Command<K extends CommandTag> = K extends unknown
  ? { readonly tag: K } & Readonly<Signatures[K][0]>
  : never;

/** What that command answers. */
export type Answer<K extends CommandTag> = Signatures[K][1];

/** Any command. The union is open: later versions add members. */
export type GpuF = Command<CommandTag>;

/** The commands that a recording can hold. */
export type Recordable = Command<'Dispatch' | 'CopyBuffer' | 'ClearBuffer'>;

/** A value, or a promise of one. */
export type Eventually<A> = A | Promise<A>;

/** An executor's reply. One that can reply at once should: a promise costs more than a small dispatch. */
export type Outcome<A> = Eventually<E.Either<GpuError, A>>;

/** An interpreter of commands. Making one opens nothing. */
export interface Executor {
  readonly name: string;
  readonly execute: (command: GpuF) => Outcome<unknown>;
}

/** A handler for any of the commands, which gives its `Answer` or another executor's, and a fallback for the rest. */
export type Handlers = { readonly [K in CommandTag]?: (command: Command<K>) => Outcome<unknown> } & {
  readonly otherwise: Executor['execute'];
};

/** An executor from a record of handlers. To wrap another, pass its `execute` as `otherwise`. */
export const executor = (name: string, handlers: Handlers): Executor => ({
  name,
  execute: (command) => ((handlers[command.tag] ?? handlers.otherwise) as Executor['execute'])(command),
});
