/** Times dispatches on any executor, by running each as a recording of its own. */
import { defer } from '../../src/free/free.js';
import type { Command, DeviceHandle, Executor, GpuF, Outcome, PipelineHandle } from '../../src/gpu/command.js';
import { type Gpu, onExit, send } from '../../src/gpu/program.js';
import { run } from '../../src/gpu/run.js';

type Report = (milliseconds: number) => void;

/** Executes commands as `inner` does, and reports the device's time for each dispatch and replay. */
export function timed(inner: Executor): (command: GpuF, report: Report) => Outcome<unknown> {
  const devices = new WeakMap<PipelineHandle, DeviceHandle>();

  const load = (command: Command<'Load'>): Gpu<PipelineHandle> =>
    defer(function* () {
      const pipeline = yield* send<'Load'>(command);
      devices.set(pipeline, command.device);
      return pipeline;
    });

  const replay = ({ recording }: Pick<Command<'Replay'>, 'recording'>, report: Report): Gpu<void> =>
    defer(function* () {
      report(yield* send({ tag: 'Time', recording }));
    });

  const dispatch = (command: Command<'Dispatch'>, device: DeviceHandle, report: Report): Gpu<void> =>
    defer(function* () {
      const recording = yield* send({ tag: 'Record', device, commands: [command] });
      yield* onExit(send({ tag: 'FreeRecording', recording }));
      yield* replay({ recording }, report);
    });

  return (command, report) => {
    if (command.tag === 'Load') return run(inner)(load(command))();
    if (command.tag === 'Replay') return run(inner)(replay(command, report))();
    if (command.tag !== 'Dispatch') return inner.execute(command);
    const device = devices.get(command.pipeline);
    return device === undefined ? inner.execute(command) : run(inner)(dispatch(command, device, report))();
  };
}
