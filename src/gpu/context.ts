/** A device that stays open across many programs, with its compiled kernels and whatever it was asked to keep. */
import type { taskEither as TE } from 'fp-ts';
import { callback, Free, take } from '../free/free.js';
import { discard } from '../shader/slips/discard.js';
import { onAbort } from './abort.js';
import { audited } from './audit.js';
import type { Executor } from './command.js';
import { Device } from './device/device.js';
import { type GpuError, gpuError } from './error.js';
import type { Contained, DeviceOptions } from './gpu.js';
import { type Gpu, type GpuBlock, send } from './program.js';
import {
  abortBy,
  type Environment,
  finalize,
  type Finalizers,
  inRegion,
  interpret,
  type RunOptions,
  settle,
  unwrap,
} from './run.js';

/** Options for opening a context. */
export interface ContextOptions extends DeviceOptions {
  /** Aborts every program that is running on the context, and closes it. */
  readonly signal?: AbortSignal;
}

type Job<A> = Gpu<A> | ((device: Device) => GpuBlock<A>);

/** An open device for an application. Any number of programs may run on it at once, and each fails alone. */
export interface Context extends AsyncDisposable, Disposable {
  readonly device: Device;
  /** Runs a program as a region: what it makes is freed when it ends. */
  readonly run: <A>(program: Job<A>, options?: RunOptions) => Contained<A, TE.TaskEither<GpuError, A>>;
  /** Like `run`, for those who prefer a promise. It rejects with the `GpuError`. */
  readonly runPromise: <A>(program: Job<A>, options?: RunOptions) => Contained<A, Promise<A>>;
  /** Like `runPromise`, but if the program succeeds, what it made lasts until its `free()` or the context's end. */
  readonly keep: <A>(program: Job<A>, options?: RunOptions) => Promise<A>;
  /**
   * Takes no more programs, waits for those that are running, and frees everything. `await using` calls it, and
   * `using` starts it. Calling it again gives the same promise.
   */
  readonly close: () => Promise<void>;
}

type Outside = Omit<Environment, 'finalizers'>;

/** On success the finalizers are dropped, not stored: closing a device frees whatever it still holds. */
async function keeping<A>(program: Gpu<A>, outside: Outside): Promise<A> {
  const finalizers: Finalizers = new Set();
  const outcome = await settle(interpret(program, { ...outside, finalizers }));
  if (outcome._tag === 'Left') await settle(finalize(finalizers));
  return unwrap(outcome);
}

/** Where the engine has no such symbol, compilers of `using` look in the registry. */
const wellKnown = <K extends 'dispose' | 'asyncDispose'>(name: K): SymbolConstructor[K] =>
  (Symbol as Partial<SymbolConstructor>)[name] ?? (Symbol.for(`Symbol.${name}`) as never);

/** Opens a device until `close`. It rejects with a `GpuError` if there is none to be had. */
export async function openContext(executor: Executor, { ordinal = 0, signal }: ContextOptions = {}): Promise<Context> {
  const handle = await inRegion(send({ tag: 'Open', ordinal }), { executor, abort: abortBy(signal) });
  const device = new Device(handle);
  const running = new Set<Promise<unknown>>();
  let closing: Promise<void> | undefined;

  async function start<A>(how: typeof keeping, job: Job<A>, options: RunOptions = {}): Promise<A> {
    if (closing !== undefined)
      throw signal?.aborted === true
        ? gpuError('aborted', 'The context was aborted.', signal.reason)
        : gpuError('released', 'The context is closed. Open another.');
    // A result that is kept may hold programs, since the buffers that they use outlive the run.
    const excuse = how === keeping ? discard : undefined;
    const { program, ledger } = audited(job instanceof Free ? job : callback(() => job(device), job), excuse);
    const outcome = settle(how(program, { executor, abort: abortBy(signal, options.signal), ledger }));
    running.add(outcome);
    return unwrap(await outcome.finally(() => running.delete(outcome)));
  }

  // A program that closes the context as it starts is among those running only a moment later.
  const close = (): Promise<void> =>
    (closing ??= Promise.resolve().then(async () => {
      await Promise.all(running);
      stopListening?.();
      return inRegion(send({ tag: 'Close', device: handle }), { executor });
    }));
  // Nobody waits for these, so a failure is left for a later `close()` to report.
  const startClosing = (): void => void settle(close());
  const stopListening = signal && onAbort(signal, startClosing);
  if (signal?.aborted === true) startClosing();

  const disposal = { [wellKnown('asyncDispose')]: close, [wellKnown('dispose')]: startClosing };
  return {
    ...(disposal as unknown as AsyncDisposable & Disposable),
    device,
    run(job, options) {
      take(job);
      return (() => settle(start(inRegion, job, options))) as never;
    },
    runPromise: (job, options) => start(inRegion, job, options) as never,
    keep: (job, options) => start(keeping, job, options),
    close,
  };
}
