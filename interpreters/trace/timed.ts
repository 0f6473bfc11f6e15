/** Times device work on any executor, by running each command as a recording of its own. */
import { defer, mapResult } from '../../src/free/free.js';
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
import { frozen } from '../../src/gpu/device/recording.js';
import { type Gpu, onExit, region, send } from '../../src/gpu/program.js';
import { run } from '../../src/gpu/run.js';

/** A dispatch, a copy or a clear, and the milliseconds that the device took for it. */
export interface TimedCommand {
  readonly command: Recordable;
  readonly deviceTime: number;
}

type Work = Pick<Command<'Record'>, 'device' | 'commands'>;

/** All are recorded before any runs, so that a replay which is refused has changed nothing. */
const timeEach = ({ device, commands }: Work): Gpu<TimedCommand[]> =>
  region(
    defer(function* () {
      const [recordings, parts]: [RecordingHandle[], TimedCommand[]] = [[], []];
      for (const command of commands) {
        const recording = yield* send({ tag: 'Record', device, commands: [command] });
        yield* onExit(send({ tag: 'FreeRecording', recording }));
        recordings.push(recording);
      }
      for (const [i, recording] of recordings.entries())
        parts.push({ command: commands[i] as Recordable, deviceTime: yield* send({ tag: 'Time', recording }) });
      return parts;
    }),
  );

/** Executes commands as `inner` does, and reports the device's time for a dispatch, and for each command of a replay. */
export function timed(
  inner: Executor,
): (command: GpuF, report: (parts: readonly TimedCommand[]) => void) => Outcome<unknown> {
  const devices = new WeakMap<PipelineHandle, DeviceHandle>();
  const recordings = new WeakMap<RecordingHandle, Work>();

  /** What a command runs, if that is known. If not, the executor has something to say about it. */
  function workOf(command: GpuF): Work | undefined {
    if (command.tag === 'Replay') return recordings.get(command.recording);
    const device = command.tag === 'Dispatch' ? devices.get(command.pipeline) : undefined;
    return device && { device, commands: [command as Recordable] };
  }

  return (command, report) => {
    if (command.tag === 'Load')
      return run(inner)(mapResult(send<'Load'>(command), (made) => (devices.set(made, command.device), made)))();
    if (command.tag === 'Record') {
      const work = { device: command.device, commands: command.commands.map(frozen) };
      return run(inner)(mapResult(send<'Record'>(command), (made) => (recordings.set(made, work), made)))();
    }
    if (command.tag === 'FreeRecording') recordings.delete(command.recording);
    const work = workOf(command);
    if (work === undefined) return inner.execute(command);
    return run(inner)(mapResult(timeEach(work), report))();
  };
}
