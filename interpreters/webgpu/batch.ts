/**
 * Gathers work into one command buffer until something needs its result, and keeps memory flat meanwhile.
 *
 * - Only work that is known to be valid joins a batch. So if one fails even so, the device is given up: every later
 *   wait fails, and nobody reads stale data. So it is if the device skips an indirect dispatch.
 * - Inline uniforms go to an arena that is written just before each submit. The queue keeps order, so one arena serves all.
 */
import type { BufferRange, Eventually } from '../../src/gpu/command.js';
import { asGpuError, type GpuError } from '../../src/gpu/error.js';
import { roundUp } from '../../src/types/layout.js';
import { deviceLost, scoped } from './errors.js';
import type { GridWatch } from './on-demand/grid-watch.js';
import { Usage, type Buffer, type Resource } from './resources.js';

export const ARENA_BYTES = 2 ** 20;
/** Enough to hide the cost of a submit, and few enough that the device starts while the host goes on. */
const MOST_COMMANDS = 512;
/** After a wait the device is idle, so batches start this short and grow. */
const FIRST_COMMANDS = 32;
/** A grid of this many workgroups is worth a submit of its own to an idle device. */
const LARGE_GRID = 512;
/** Of freed resources and staged writes, which hold memory until the device has caught up. */
const MOST_HELD_BYTES = 2 ** 26;
const MOST_IN_FLIGHT = 8;

/** Submits a batch that is already encoded. It can do so once. */
export type Sealed = () => void;

export class Batch {
  /** Counts batches. */
  number = 1;
  readonly arena: GPUBuffer;
  /** What is set on the open pass, so that it is not set again. */
  bound: object | undefined;
  pipeline: GPUComputePipeline | undefined;
  /** While work is being timed, the queries that each pass writes. */
  timestamps: GPUComputePassTimestampWrites | undefined;
  /** Must be set before the first indirect dispatch. */
  grids: GridWatch | undefined;
  #encoder: GPUCommandEncoder | undefined;
  #openPass: GPUComputePassEncoder | undefined;
  readonly #staged = new Uint8Array(ARENA_BYTES);
  #stagedBytes = 0;
  #commands = 0;
  #due = FIRST_COMMANDS;
  #heldBytes = 0;
  readonly #doomed: { destroy(): void }[] = [];
  #unawaited = 0;
  #checkpoint: Promise<unknown> = Promise.resolve();
  #verdicts: Promise<unknown> = Promise.resolve();
  readonly #status: { failure?: GpuError } = {};

  constructor(readonly device: GPUDevice) {
    this.arena = device.createBuffer({ size: ARENA_BYTES, usage: Usage.uniform | Usage.copySource | Usage.copyTarget });
    watch(device, this.#status);
  }

  assertAlive(): void {
    if (this.#status.failure !== undefined) throw this.#status.failure;
  }

  /** The encoder, outside any pass. */
  transfers(): GPUCommandEncoder {
    this.#openPass?.end();
    this.#openPass = this.bound = this.pipeline = undefined;
    return (this.#encoder ??= this.device.createCommandEncoder());
  }

  pass(): GPUComputePassEncoder {
    return (this.#openPass ??= this.transfers().beginComputePass(
      this.timestamps && { timestampWrites: this.timestamps },
    ));
  }

  /** Has the counts of the indirect dispatch that comes next held to the device's limit. */
  watchGrid(counts: BufferRange<Buffer>): void {
    (this.grids as GridWatch).note(this.pass(), counts);
    this.bound = this.pipeline = undefined;
  }

  /** Starts a new batch unless the arena has room for this much. */
  reserve(bytes: number): void {
    if (this.#stagedBytes + bytes > ARENA_BYTES) this.submit();
  }

  /** The offset in the arena of a copy of `bytes`. It is `previous`, from this batch, if that holds the same. */
  stage(bytes: Uint8Array, previous: number): number {
    let same = previous < 0 ? -1 : 0;
    while (same >= 0 && same < bytes.length) same = this.#staged[previous + same] === bytes[same] ? same + 1 : -1;
    if (same >= 0) return previous;
    const offset = this.#stagedBytes;
    this.#staged.set(bytes, offset);
    this.#stagedBytes += roundUp(bytes.length, 256);
    return offset;
  }

  /** Makes way for a write by the queue, which would otherwise overtake this batch's uses of the resource. */
  beforeWrite(target: Resource<GPUBuffer | GPUTexture>): void {
    this.assertAlive();
    if (target.batch === this.number) this.submit();
  }

  /** Destroys a resource once the work that uses it is submitted. */
  free(target: Resource<GPUBuffer | GPUTexture>): void {
    target.freed = true;
    if (target.foreign) return;
    if (target.batch > 0) this.#heldBytes += target.bytes;
    if (target.batch === this.number) this.#doomed.push(target.native);
    else target.native.destroy();
  }

  /** Counts commands, the bytes that they hold and their grid. Answers with a promise if the host is too far ahead. */
  pace(commands: number, bytes = 0, workgroups = 0): Eventually<void> {
    this.#heldBytes += bytes;
    this.#commands += commands;
    if (this.#commands >= this.#due || (this.#due === FIRST_COMMANDS && workgroups >= LARGE_GRID)) {
      this.submit();
      this.#due = Math.min(4 * this.#due, MOST_COMMANDS);
    }
    if (this.#heldBytes > MOST_HELD_BYTES) return this.finish();
    if (this.#unawaited < MOST_IN_FLIGHT) return undefined;
    const earlier = this.#checkpoint;
    this.#unawaited = 0;
    this.#checkpoint = this.device.queue.onSubmittedWorkDone().catch(() => undefined);
    return earlier.then(() => this.assertAlive());
  }

  /** Ends this batch without submitting it. */
  seal(): Sealed {
    const { queue } = this.device;
    const [commands, staged] = [this.transfers().finish(), this.#staged.slice(0, this.#stagedBytes)];
    this.#encoder = undefined;
    this.#stagedBytes = this.#commands = 0;
    this.number++;
    return () => {
      if (staged.length > 0) queue.writeBuffer(this.arena, 0, staged);
      queue.submit([commands]);
    };
  }

  send(sealed: Sealed): void {
    this.#dependOn(this.#alone(sealed));
  }

  submit(): void {
    if (this.#encoder !== undefined) this.send(() => this.seal()());
  }

  /** Submits what `encode` adds apart from all else, so that if the device refuses it, only its caller fails. */
  apart(encode: () => void): Promise<void> {
    this.submit();
    return this.#alone(() => {
      encode();
      this.seal()();
    });
  }

  /** Submits, and waits for `done`, which is by default the end of all work. Fails if any work so far has. */
  async finish(done = (): Promise<unknown> => this.device.queue.onSubmittedWorkDone()): Promise<void> {
    this.assertAlive();
    this.submit();
    this.#heldBytes = this.#unawaited = 0;
    this.#due = FIRST_COMMANDS;
    const [outcome] = await Promise.allSettled([done(), this.#verdicts]);
    this.assertAlive();
    if (outcome.status === 'rejected') throw outcome.reason;
  }

  destroy(): void {
    this.arena.destroy();
    this.grids?.destroy();
  }

  /** Gives the device up if the promise is rejected. */
  #dependOn(promise: Promise<void>): void {
    const verdict = promise.catch((cause) => (this.#status.failure ??= asGpuError('driver', cause)));
    this.#verdicts = this.#verdicts.then(() => verdict);
  }

  #alone(submit: () => void): Promise<void> {
    const { verdict } = scoped(this.device, submit);
    if (this.grids?.hasNews === true) this.#dependOn(this.grids.verdict());
    for (const native of this.#doomed.splice(0)) native.destroy();
    this.#unawaited++;
    return verdict;
  }
}

/** Apart from the class, so that an adopted device, which outlives the batch, holds on to the status alone. */
function watch(device: GPUDevice, status: { failure?: GpuError }): void {
  void device.lost.then(({ message }) => (status.failure = deviceLost(message)));
}
