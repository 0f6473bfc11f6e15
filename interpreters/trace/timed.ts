/** Times device work on any executor, by running each command as a recording of its own. */
import { defer, each, mapResult } from '../../src/free/free.js';
import type {
  Command,
  DeviceHandle,
  Executor,
  GpuF,
  Outcome,
  PipelineHandle,
  Recordable,
  RecordingHandle,
} from '../../src/gpu/command.js';
import { type Gpu, onExit, region, send } from '../../src/gpu/program.js';
import { run } from '../../src/gpu/run.js';

/** A dispatch, a copy or a clear, and the milliseconds that the device took for it. */
export interface TimedCommand {
  readonly command: Recordable;
  readonly deviceTime: number;
}

const timeOne = (device: DeviceHandle, command: Recordable): Gpu<TimedCommand> =>
  region(
    defer(function* () {
      const recording = yield* send({ tag: 'Record', device, commands: [command] });
      yield* onExit(send({ tag: 'FreeRecording', recording }));
      return { command, deviceTime: yield* send({ tag: 'Time', recording }) };
    }),
  );

/** Executes commands as `inner` does, and reports the device's time for a dispatch, and for each command of a replay. */
export function timed(
  inner: Executor,
): (command: GpuF, report: (parts: readonly TimedCommand[]) => void) => Outcome<unknown> {
  const devices = new WeakMap<PipelineHandle, DeviceHandle>();
  const recordings = new WeakMap<RecordingHandle, Command<'Record'>>();

  /** What a command runs, if that is known. If not, the executor has something to say about it. */
  function workOf(command: GpuF): Pick<Command<'Record'>, 'device' | 'commands'> | undefined {
    if (command.tag === 'Replay') return recordings.get(command.recording);
    const device = command.tag === 'Dispatch' ? devices.get(command.pipeline) : undefined;
    return device && { device, commands: [command as Recordable] };
  }

  return (command, report) => {
    if (command.tag === 'Load')
      return run(inner)(mapResult(send<'Load'>(command), (made) => (devices.set(made, command.device), made)))();
    if (command.tag === 'Record')
      return run(inner)(mapResult(send<'Record'>(command), (made) => (recordings.set(made, command), made)))();
    if (command.tag === 'FreeRecording') recordings.delete(command.recording);
    const work = workOf(command);
    if (work === undefined) return inner.execute(command);
    return run(inner)(
      mapResult(
        each(work.commands, (part) => timeOne(work.device, part)),
        report,
      ),
    )();
  };
}
