/** An executor that watches another. It answers at once whenever the other does, and changes no result. */
import type { either as E } from 'fp-ts';
import type { CommandTag, Executor, GpuF, Outcome } from '../../src/gpu/command.js';
import { type GpuError, gpuError } from '../../src/gpu/error.js';
import { timed, type TimedCommand } from './timed.js';

/** One command, as it went. Times are in milliseconds. */
export interface TraceEntry {
  readonly command: GpuF;
  /** When it was sent, from the making of the trace. */
  readonly start: number;
  /** How long the host waited for its answer; absent until it has one. */
  readonly duration?: number;
  /** How long the device took, for a dispatch or a replay under `timings`. */
  readonly deviceTime?: number;
  /** For a replay under `timings`: each dispatch, copy and clear in it. */
  readonly parts?: readonly TimedCommand[];
  readonly error?: GpuError;
}

/** What the device did for the kernels of one name. A recording's copies and clears count as `(copy)` and `(clear)`. */
export interface KernelTime {
  readonly name: string;
  readonly calls: number;
  /** Milliseconds, in all. */
  readonly deviceTime: number;
}

/** Options for `trace`. */
export interface TraceOptions {
  /** False keeps only the counts, so that memory stays flat. An entry holds its command, written bytes included. */
  readonly entries?: boolean;
  /** Times each dispatch on the device, in a replay too. Each is then waited for, so the program as a whole runs slower. */
  readonly timings?: boolean;
  /** Fails a command in place of running it, with the error given or, for `true`, one tagged `driver`. `index` counts from 0. */
  readonly fail?: (command: GpuF, index: number) => GpuError | boolean | undefined;
}

/** An executor, and what has gone through it. */
export interface Trace extends Executor {
  /** In the order of sending. */
  readonly entries: readonly TraceEntry[];
  /** How many commands of each name were sent, those that failed included. */
  readonly counts: Readonly<Partial<Record<CommandTag, number>>>;
  /** Under `timings`, the device's time by kernel, the greatest first. */
  readonly kernels: readonly KernelTime[];
}

type Entry = { -readonly [K in keyof TraceEntry]: TraceEntry[K] };

/** Wraps an executor to record, count, time or fail its commands. */
export function trace(inner: Executor, options: TraceOptions = {}): Trace {
  const origin = performance.now();
  const entries: Entry[] = [];
  const counts: Partial<Record<CommandTag, number>> = {};
  const forward = options.timings === true ? timed(inner) : (command: GpuF) => inner.execute(command);
  const totals = new Map<string, KernelTime>();
  let sent = 0;

  function note(entry: Entry, parts: readonly TimedCommand[]): void {
    entry.deviceTime = parts.reduce((sum, { deviceTime }) => sum + deviceTime, 0);
    if (entry.command.tag === 'Replay') entry.parts = parts;
    for (const { command, deviceTime } of parts) {
      const name =
        command.tag === 'Dispatch' ? command.pipeline.source.name : command.tag === 'CopyBuffer' ? '(copy)' : '(clear)';
      const before = totals.get(name) ?? { calls: 0, deviceTime: 0 };
      totals.set(name, { name, calls: before.calls + 1, deviceTime: before.deviceTime + deviceTime });
    }
  }

  function answer(entry: Entry): Outcome<unknown> {
    const index = sent++;
    const failure = options.fail?.(entry.command, index) ?? false;
    if (failure === false) return forward(entry.command, (parts) => note(entry, parts));
    const error =
      failure === true ? gpuError('driver', `The trace failed command ${index}, a ${entry.command.tag}.`) : failure;
    return { _tag: 'Left', left: error };
  }

  function execute(command: GpuF): Outcome<unknown> {
    const entry: Entry = { command, start: performance.now() - origin };
    counts[command.tag] = (counts[command.tag] ?? 0) + 1;
    if (options.entries !== false) entries.push(entry);
    const finish = (outcome: E.Either<GpuError, unknown>): E.Either<GpuError, unknown> => {
      entry.duration = performance.now() - origin - entry.start;
      if (outcome._tag === 'Left') entry.error = outcome.left;
      return outcome;
    };
    const outcome = answer(entry);
    return outcome instanceof Promise ? outcome.then(finish) : finish(outcome);
  }

  return {
    name: inner.name,
    execute,
    entries,
    counts,
    get kernels() {
      return [...totals.values()].sort((a, b) => b.deviceTime - a.deviceTime);
    },
  };
}
