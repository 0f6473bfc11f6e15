/** Turns a program into a list of device work, so that it is interpreted once and replayed many times. */
import { defer, pure } from '../free/free.js';
import type { BufferHandle, BufferRange, DeviceHandle, GpuF, Recordable, RecordingHandle } from './command.js';
import { gpuError } from './error.js';
import { type Gpu, intercept, onExit, raise, region, send } from './program.js';

/** Recorded work. It lasts, with the scratch buffers that its program made, until the region that made it ends. */
export class Recording {
  /** @internal */
  constructor(private readonly handle: RecordingHandle) {}

  /** Runs the work again, on what its buffers hold now. Uniforms given as host values are those of the recording. */
  replay(): Gpu<void> {
    return send({ tag: 'Replay', recording: this.handle });
  }

  /** Replays it, and gives the milliseconds that the device took. */
  time(): Gpu<number> {
    return send({ tag: 'Time', recording: this.handle });
  }
}

const whole = (buffer: BufferHandle): BufferRange => ({ kind: 'range', buffer, offset: 0, size: buffer.size });

/** A recording must not see later changes to the host's arrays. */
const frozen = (command: Recordable): Recordable =>
  command.tag !== 'Dispatch'
    ? command
    : {
        ...command,
        bindings: command.bindings.map((bound) =>
          bound.kind === 'inline' ? { ...bound, bytes: bound.bytes.slice() } : bound,
        ),
      };

function capture(device: DeviceHandle, commands: Recordable[], command: GpuF): Gpu<unknown> | undefined {
  switch (command.tag) {
    case 'Dispatch':
    case 'CopyBuffer':
    case 'ClearBuffer':
      commands.push(frozen(command));
      return pure(undefined);
    case 'NewBuffer':
      // A new buffer holds zeros, so it must at every replay too.
      return defer(function* () {
        const buffer = yield* send<'NewBuffer'>(command);
        commands.push({ tag: 'ClearBuffer', range: whole(buffer) });
        return buffer;
      });
    case 'WriteBuffer':
      return defer(function* () {
        const { buffer, offset, bytes } = command;
        const staging = yield* send({ tag: 'NewBuffer', device, size: bytes.length });
        yield* onExit(send({ tag: 'FreeBuffer', buffer: staging }));
        yield* send({ tag: 'WriteBuffer', buffer: staging, offset: 0, bytes });
        commands.push({
          tag: 'CopyBuffer',
          from: whole(staging),
          to: { kind: 'range', buffer, offset, size: bytes.length },
        });
      });
    case 'FreeBuffer':
      return onExit(send<'FreeBuffer'>(command));
    case 'Flush':
      return pure(undefined);
    case 'Load':
    case 'Usage':
      return undefined;
    default:
      return raise(gpuError('unsupported', `${command.tag} cannot be recorded. Do it before or after the recording.`));
  }
}

export const record = (device: DeviceHandle, program: Gpu<unknown>): Gpu<Recording> =>
  defer(function* () {
    const commands: Recordable[] = [];
    yield* intercept(region(program), (command) => capture(device, commands, command));
    const recording = yield* send({ tag: 'Record', device, commands });
    yield* onExit(send({ tag: 'FreeRecording', recording }));
    return new Recording(recording);
  });
