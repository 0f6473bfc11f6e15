/** Turns a program into a list of device work, so that it is interpreted once and replayed many times. */
import { andThen, asVoid, defer, each, mapResult, pure } from '../../free/free.js';
import { siteOf } from '../../shader/site.js';
import { borrowing, withOwnBytes } from './borrow.js';
import type { BufferHandle, BufferRange, DeviceHandle, GpuF, Recordable, RecordingHandle } from '../command.js';
import { blaming, gpuError } from '../error.js';
import { type Demand, limitsIn } from './index-limit.js';
import { withUniforms } from './new-uniforms.js';
import { type Gpu, intercept, onExit, raise, region, send } from '../program.js';

/** Recorded work. It lasts, with the scratch buffers that its program made, until the region that made it ends. */
export class Recording {
  private changed: ((values: object) => readonly Recordable[]) | undefined;

  /** @internal */
  constructor(
    private readonly handle: RecordingHandle,
    private readonly releases: readonly Gpu<void>[],
    private readonly limits: readonly Demand[],
  ) {}

  /**
   * Runs the work again, on what its buffers hold now. Uniforms given as host values are those of the recording, unless
   * `uniforms` has a value for this one replay under their name.
   */
  replay(uniforms?: Readonly<Record<string, unknown>>): Gpu<void> {
    const replay = (): Gpu<void> => send({ tag: 'Replay', recording: this.handle });
    if (uniforms === undefined) return this.checked(replay);
    const site = siteOf(this.replay);
    return defer(() => {
      const commands = recorded.get(this.handle);
      // It was freed, which the executor will say.
      if (commands === undefined) return replay();
      const changed = blaming(site, () => (this.changed ??= withUniforms(commands))(uniforms));
      return this.checked(() => asVoid(each(changed, (command) => send<Recordable['tag']>(command))));
    });
  }

  /** Replays it, and gives the milliseconds that the device took. */
  time(): Gpu<number> {
    return send({ tag: 'Time', recording: this.handle });
  }

  /** Frees it and its scratch buffers now, ahead of its region. */
  free(): Gpu<void> {
    return asVoid(each(this.releases.toReversed(), (release) => release));
  }

  private checked(run: () => Gpu<void>): Gpu<void> {
    if (this.limits.length === 0) return run();
    const checks = each(this.limits, ({ check }) => check());
    return andThen(checks, run);
  }
}

interface Tape {
  readonly device: DeviceHandle;
  readonly commands: Recordable[];
  /** Of everything that must last as long as the recording. */
  readonly releases: Gpu<void>[];
  /** Its scratch buffers, and whether each is free. Work runs in order, so later work can take over a free one. */
  readonly scratch: Map<BufferHandle, boolean>;
}

/** What each live recording holds, so that its replay can be part of another. */
const recorded = new WeakMap<RecordingHandle, readonly Recordable[]>();

const whole = (buffer: BufferHandle): BufferRange => ({ kind: 'range', buffer, offset: 0, size: buffer.size });

/** A recording must not see later changes to the host's arrays. */
export const frozen = (command: Recordable): Recordable =>
  command.tag !== 'Dispatch' ? command : { ...command, bindings: command.bindings.map(withOwnBytes) };

const postpone = ({ releases }: Tape, release: Gpu<unknown>): Gpu<void> =>
  mapResult(onExit(release), (early) => void releases.push(early));

function scratchFor(tape: Tape, command: Extract<GpuF, { tag: 'NewBuffer' }>): Gpu<BufferHandle> | undefined {
  if (command.usage !== undefined) return undefined;
  return defer(function* () {
    let [buffer] = [...tape.scratch].find(([{ size }, isFree]) => isFree && size === command.size) ?? [];
    if (buffer === undefined) {
      buffer = yield* send<'NewBuffer'>(command);
      yield* postpone(tape, send({ tag: 'FreeBuffer', buffer }));
    }
    tape.scratch.set(buffer, false);
    return buffer;
  });
}

function capture(tape: Tape, command: GpuF): Gpu<unknown> | undefined {
  const { device, commands } = tape;
  switch (command.tag) {
    case 'Dispatch':
    case 'CopyBuffer':
    case 'ClearBuffer':
      commands.push(frozen(command));
      return pure(undefined);
    case 'NewBuffer':
      if (command.uninitialized === true) return scratchFor(tape, command);
      // A new buffer holds zeros, so it must at every replay too.
      return mapResult(send<'NewBuffer'>(command), (buffer) => {
        commands.push({ tag: 'ClearBuffer', range: whole(buffer) });
        return buffer;
      });
    case 'WriteBuffer':
      return borrowing(function* (borrow) {
        const { buffer, offset } = command;
        const [loan, size] = [borrow(command.bytes), command.bytes.length];
        const staging = yield* send({ tag: 'NewBuffer', device, size });
        yield* postpone(tape, send({ tag: 'FreeBuffer', buffer: staging }));
        yield* send({ tag: 'WriteBuffer', buffer: staging, offset: 0, bytes: loan.end() });
        commands.push({ tag: 'CopyBuffer', from: whole(staging), to: { kind: 'range', buffer, offset, size } });
      });
    case 'FreeBuffer':
      return tape.scratch.has(command.buffer)
        ? pure(void tape.scratch.set(command.buffer, true))
        : postpone(tape, send<'FreeBuffer'>(command));
    case 'Replay': {
      const inner = recorded.get(command.recording);
      if (inner === undefined)
        return raise(gpuError('released', 'The recording was freed. Make it in a region that outlasts its last use.'));
      for (const each of inner) commands.push(each);
      return pure(undefined);
    }
    case 'Flush':
      return pure(undefined);
    case 'Load':
    case 'MemoryUsage':
      return undefined;
  }
  return raise(gpuError('unsupported', `${command.tag} cannot be recorded. Do it before or after the recording.`));
}

export const record = (device: DeviceHandle, program: Gpu<unknown>): Gpu<Recording> =>
  defer(function* () {
    const tape: Tape = { device, commands: [], releases: [], scratch: new Map() };
    yield* intercept(region(program), (command) => capture(tape, command));
    const recording = yield* send({ tag: 'Record', device, commands: tape.commands });
    const release = mapResult(send({ tag: 'FreeRecording', recording }), () => recorded.delete(recording));
    yield* postpone(tape, release);
    recorded.set(recording, tape.commands);
    return new Recording(recording, tape.releases, limitsIn(tape.commands));
  });
