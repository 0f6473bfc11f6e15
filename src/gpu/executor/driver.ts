/**
 * What a back end implements. `executorOf` validates every command first, so a driver sees only live resources
 * of its own, aligned ranges inside their buffers, bindings that fit, and grids within its limits. It never sees
 * an empty read, write, copy, clear or grid, but buffers and bound ranges may be empty. A driver fails by throwing
 * a `GpuError`, and several programs may call it at once.
 */
import type { Finding } from '../../ir/finding.js';
import type { Kernel } from '../../ir/kernel.js';
import type {
  Bound,
  BufferRange,
  BufferUsage,
  DeviceInfo,
  Eventually,
  TextureDescription,
  Workgroups,
} from '../command.js';
import type { WgslSource } from '../../ir/source.js';

/** A driver's own types. */
export interface Resources {
  readonly buffer: unknown;
  readonly texture: unknown;
  readonly pipeline: unknown;
  readonly recording: unknown;
}

export interface DispatchWork<R extends Resources> {
  readonly tag: 'dispatch';
  readonly pipeline: R['pipeline'];
  readonly bindings: readonly Bound<R['buffer'], R['texture']>[];
  /** Counts read from a buffer may be over the limit. Then all of them run, or this or the next wait fails. */
  readonly workgroups: Workgroups | BufferRange<R['buffer']>;
}

/** The bytes of a bound range that a kernel may reach. */
export const filledSize = ({ size, padding = 0 }: BufferRange<unknown>): number => size - padding;

/** Device work, to be run now or recorded. */
export type Work<R extends Resources> =
  | DispatchWork<R>
  | { readonly tag: 'copy'; readonly from: BufferRange<R['buffer']>; readonly to: BufferRange<R['buffer']> }
  | { readonly tag: 'clear'; readonly range: BufferRange<R['buffer']> };

/** One open device. Work takes effect in the order given, and a free takes effect after the work before it. */
export interface Driver<R extends Resources = Resources> {
  readonly info: DeviceInfo;
  /** Waits for all work and lets the device go. Every resource but pipelines has been freed. */
  close(): Eventually<void>;
  /** It holds zeros, or any bytes if it may be `uninitialized`. */
  newBuffer(
    size: number,
    options: { readonly usage?: readonly BufferUsage[]; readonly label?: string; readonly uninitialized?: boolean },
  ): Eventually<R['buffer']>;
  freeBuffer(buffer: R['buffer']): void;
  /** `bytes` may be any view, over shared memory too, and may change once this returns, before any promise settles. */
  writeBuffer(buffer: R['buffer'], offset: number, bytes: Uint8Array): Eventually<void>;
  /** Answers with bytes that nothing else holds, or else fills `into`, which has `size` bytes, and answers with that. */
  readBuffer(buffer: R['buffer'], offset: number, size: number, into?: Uint8Array): Eventually<Uint8Array>;
  adoptBuffer?(native: unknown): { readonly buffer: R['buffer']; readonly size: number };
  exposeBuffer?(buffer: R['buffer']): unknown;
  exposeDevice?(): unknown;
  newTexture(description: TextureDescription): Eventually<R['texture']>;
  freeTexture(texture: R['texture']): void;
  writeTexture(texture: R['texture'], bytes: Uint8Array): Eventually<void>;
  readTexture(texture: R['texture']): Eventually<Uint8Array>;
  /** Says that no pipeline reports a label or a line as it runs, so kernels that differ only in those can share one. */
  readonly ignoresLines?: boolean;
  /** The checker has accepted the kernel for this device. Equal kernels share the pipeline, until it is garbage. */
  load(kernel: Kernel): Eventually<R['pipeline']>;
  /** For a device that runs WGSL text itself. Without it, `load` gets the reading. */
  loadWgsl?(source: WgslSource): Eventually<R['pipeline']>;
  run(work: Work<R>): Eventually<void>;
  /** The list may be empty. */
  record(work: readonly Work<R>[]): Eventually<R['recording']>;
  freeRecording(recording: R['recording']): void;
  replay(recording: R['recording']): Eventually<void>;
  /** Replays and waits. Answers in milliseconds, by the device's own clock if it has one. */
  time(recording: R['recording']): Eventually<number>;
  flush(wait: boolean): Eventually<void>;
}

/** Options that every executor takes. */
export interface ExecutorOptions {
  /** Takes findings, which then do not fail the program. */
  readonly onFinding?: (finding: Finding) => void;
  /** Takes the lines that kernels `print`. By default they go to `console.log`. */
  readonly onPrint?: (line: string) => void;
  /** Makes a GPU run `print` and `assert`. The evaluator always does. */
  readonly debug?: boolean;
}
