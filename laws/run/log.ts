/**
 * Logs each dispatch of a program with what its bindings held before and after it, on any executor. So one dispatch
 * can be evaluated again from a device's own inputs, and error does not pile up along a program.
 */
import { viewAt } from '../../src/ir/operations/texture.js';
import { defer, each, mapResult, pure } from '../../src/free/free.js';
import type {
  Bound,
  BufferRange,
  Command,
  GpuF,
  PipelineHandle,
  Recordable,
  RecordingHandle,
  Workgroups,
} from '../../src/gpu/command.js';
import { type Gpu, type Interceptor, send } from '../../src/gpu/program.js';
import type { Source } from '../../src/ir/source.js';
import type { BindingSlot } from '../../src/ir/kernel.js';

/** One binding of a dispatch. It has bytes for each buffer of a buffer array, and none for a sampler. */
export interface Snapshot {
  readonly slot: BindingSlot | undefined;
  readonly bound: Bound;
  readonly before: readonly Uint8Array[];
  readonly after: readonly Uint8Array[];
}

export interface LoggedDispatch {
  readonly tag: 'Dispatch';
  readonly source: Source;
  readonly workgroups: Workgroups;
  readonly bindings: readonly Snapshot[];
}

/** Whatever else changes a buffer is logged as it is, so that bounds can be followed through it. */
export type Logged = LoggedDispatch | Command<'CopyBuffer' | 'ClearBuffer'>;

/** An executor may load a kernel of its own making. It is held to the one that it was given, which its handle may not have. */
const given = new WeakMap<PipelineHandle, Source>();

/** A `Load` whose source is the one that logs name. */
export const loadAsGiven = (command: Command<'Load'>): Gpu<PipelineHandle> =>
  mapResult(send<'Load'>(command), (pipeline) => (given.set(pipeline, command.source), pipeline));

export const isWritable = (slot: BindingSlot | undefined): boolean =>
  slot === undefined || ('access' in slot && slot.access !== 'read');

export const rangesOf = (bound: Bound): readonly BufferRange[] =>
  bound.kind === 'range' ? [bound] : bound.kind === 'ranges' ? bound.ranges : [];

const readRange = ({ buffer, offset, size, padding = 0 }: BufferRange): Gpu<Uint8Array> =>
  mapResult(send({ tag: 'ReadBuffer', buffer, offset, size }), (bytes) => bytes.subarray(0, size - padding));

function contentsOf(bound: Bound): Gpu<Uint8Array[]> {
  if (bound.kind === 'inline') return pure([bound.bytes.slice()]);
  if (bound.kind === 'texture')
    return mapResult(send({ tag: 'ReadTexture', texture: bound.texture }), (bytes) => [
      bytes.slice(...viewAt(bound.texture, bound.level).range),
    ]);
  return each(rangesOf(bound), readRange);
}

const logDispatch = (log: Logged[], command: Command<'Dispatch'>): Gpu<void> =>
  defer(function* () {
    const { pipeline, bindings, workgroups: grid } = command;
    const before = yield* each(bindings, contentsOf);
    const counts =
      'buffer' in grid ? new Uint32Array((yield* readRange({ ...grid, padding: 0 })).slice(0, 12).buffer) : grid;
    yield* send<'Dispatch'>(command);
    const snapshots = yield* each(bindings, function* (bound, index) {
      const [slot, held = []] = [pipeline.bindings?.[index], before[index]];
      return { slot, bound, before: held, after: isWritable(slot) ? yield* contentsOf(bound) : held };
    });
    const workgroups: Workgroups = [counts[0] ?? 0, counts[1] ?? 0, counts[2] ?? 0];
    if (!workgroups.includes(0))
      log.push({ tag: 'Dispatch', source: given.get(pipeline) ?? pipeline.source, workgroups, bindings: snapshots });
  });

/** Appends to `log`. A recording is replayed command by command, so it takes no time on the device's clock. */
export function logging(log: Logged[]): Interceptor {
  const recordings = new Map<RecordingHandle, readonly Recordable[]>();
  const perform = (command: Recordable): Gpu<unknown> =>
    command.tag === 'Dispatch'
      ? logDispatch(log, command)
      : mapResult(send<'CopyBuffer' | 'ClearBuffer'>(command), () => void log.push(command));
  return (command: GpuF) => {
    switch (command.tag) {
      case 'Dispatch':
      case 'CopyBuffer':
      case 'ClearBuffer':
        return perform(command);
      case 'Record':
        return mapResult(send<'Record'>(command), (made) => (recordings.set(made, command.commands), made));
      case 'Replay':
      case 'Time': {
        const commands = recordings.get(command.recording);
        return commands && mapResult(each(commands, perform), () => (command.tag === 'Time' ? 0 : undefined));
      }
      default:
        return undefined;
    }
  };
}
