/**
 * The derivatives of a whole program, by interpreting its commands. Each buffer that comes to hold a varied float gets a
 * shadow. Forward mode does to the shadows what each command does to the buffers. Reverse mode notes what undoes that, with
 * copies of what each adjoint will read, and runs the notes last first.
 */
import {
  bindingsOf,
  type BufferHandle,
  type BufferRange,
  type Command,
  type Device,
  type DeviceBuffer,
  Gpu,
  gpuError,
  type GpuF,
} from '../../../src/index.js';
import { type Bound, intercept, showType } from '../../ir/index.js';
import { hasFloats, scaleOf } from '../floats.js';
import { outputsOf } from '../kernels.js';
import { adjointOf, type DerivativeRanges, forwardCommand, reverseCommand, type TapeOptions } from './commands.js';
import { derivativeRange } from './dispatch.js';
import { addInto, clear, copy, copyOf, overlap, rangesIn, sizeOf, snapshot, zeros } from './ranges.js';

/** Buffers, each with the buffer of its derivative. */
export type DerivativePairs = readonly (readonly [buffer: DeviceBuffer, derivative: DeviceBuffer])[];

const nameOf = ({ buffer }: BufferRange): string =>
  buffer.label === undefined ? 'A buffer' : `The buffer "${buffer.label}"`;

class Shadows {
  private readonly known = new Map<
    BufferHandle,
    { readonly scale: number; readonly whole: BufferRange; readonly varied: BufferRange[] }
  >();

  constructor(private readonly device: Device) {}

  /** How many bytes of shadow a range has for each of its own, if any of it may be varied. */
  scaleAt(range: BufferRange): number | undefined {
    const shadow = this.known.get(range.buffer);
    return shadow?.varied.some((each) => overlap(each, range)) === true ? shadow.scale : undefined;
  }

  /** The shadow of a range, which is varied from now on. */
  *of(range: BufferRange, scale: number) {
    const shadow = this.known.get(range.buffer) ?? {
      scale,
      whole: yield* zeros(this.device, scale * range.buffer.size),
      varied: [],
    };
    this.known.set(range.buffer, shadow);
    if (shadow.scale !== scale)
      throw gpuError(
        'unsupported',
        `${nameOf(range)} is used for both 16-bit and 32-bit floats, so it has no gradient. Use two buffers.`,
      );
    if (!shadow.varied.some(({ offset, size }) => offset === range.offset && size === range.size))
      shadow.varied.push(range);
    return { ...shadow.whole, offset: scale * range.offset, size: scale * sizeOf(range) };
  }

  /** The shadows of a dispatch's varied buffers, and of those that it makes varied. */
  *at({ pipeline: { source, bindings: slots }, bindings }: Command<'Dispatch'>) {
    const varied = bindings.flatMap((bound, index) => {
      const range = rangesIn(bound).find((each) => this.scaleAt(each) !== undefined);
      const slot = slots?.[index];
      if (range !== undefined && slot !== undefined && 'type' in slot && !hasFloats(slot.type))
        throw gpuError(
          'unsupported',
          `"${source.name}" takes floats that need a gradient as "${slot.name}", which is ${showType(slot.type)}, and bits have no derivative. Bind them as floats.`,
        );
      return range === undefined ? [] : [slot?.name ?? ''];
    });
    const names = varied.length === 0 ? [] : [...varied, ...(yield* Gpu.fromEither(outputsOf(source, varied)))];
    const named: [string, BufferRange[]][] = [];
    for (const [index, slot] of (slots ?? []).entries()) {
      if (!names.includes(slot.name) || !('type' in slot)) continue;
      const ranges: BufferRange[] = [];
      for (const range of rangesIn(bindings[index])) ranges.push(yield* this.of(range, scaleOf(slot.type)));
      named.push([slot.name, ranges]);
    }
    return named;
  }
}

/** What a mode does about each kind of change, given the shadows. All but `dispatch` leave the change itself to the caller. */
interface Mode {
  dispatch(command: Command<'Dispatch'>, shadows: DerivativeRanges): Gpu<void>;
  copy(from: BufferRange, to: BufferRange): Gpu<void>;
  clear(range: BufferRange): Gpu<void>;
}

function interpreted<A>(program: Gpu<A>, shadows: Shadows, mode: Mode): Gpu<A> {
  const recordings = new Map<unknown, Command<'Record'>['commands']>();

  function* overwrite(range: BufferRange) {
    const scale = shadows.scaleAt(range);
    if (scale !== undefined) yield* mode.clear(yield* shadows.of(range, scale));
  }

  const perform = (command: GpuF): Gpu<unknown> =>
    Gpu.gen(function* () {
      switch (command.tag) {
        case 'Dispatch': {
          const named = yield* shadows.at(command);
          if (named.length > 0) return yield* mode.dispatch(command, Object.fromEntries(named));
          break;
        }
        case 'CopyBuffer': {
          const scale = shadows.scaleAt(command.from);
          if (scale === undefined) yield* overwrite(command.to);
          else yield* mode.copy(yield* shadows.of(command.from, scale), yield* shadows.of(command.to, scale));
          break;
        }
        case 'ClearBuffer':
          yield* overwrite(command.range);
          break;
        case 'WriteBuffer':
          // The shadow's commands may wait, and the caller's array may change meanwhile.
          yield* Gpu.command<'WriteBuffer'>(command);
          return yield* overwrite({
            kind: 'range',
            buffer: command.buffer,
            offset: command.offset,
            size: command.bytes.length,
          });
        case 'ReadBuffer':
        case 'ExposeBuffer': {
          const range: BufferRange = { kind: 'range', offset: 0, size: command.buffer.size, ...command };
          if (shadows.scaleAt(range) === undefined) break;
          throw gpuError(
            'unsupported',
            `${nameOf(range)} needs a gradient and is read by the host, where no derivative can follow it. Read it after the differentiated program.`,
          );
        }
        case 'Record': {
          const recording = yield* Gpu.command<'Record'>(command);
          recordings.set(recording, command.commands);
          return recording;
        }
        case 'Replay':
        case 'Time': {
          const commands = recordings.get(command.recording);
          if (commands === undefined)
            throw gpuError(
              'unsupported',
              'A recording that was made outside a differentiated program cannot be replayed in it. Run its program there.',
            );
          for (const each of commands) yield* perform(each);
          return command.tag === 'Time' ? 0 : undefined;
        }
      }
      return yield* Gpu.command<GpuF['tag']>(command);
    });
  return intercept(program, perform);
}

function* paired(shadows: Shadows, pairs: DerivativePairs) {
  const ranges: [shadow: BufferRange, given: BufferRange][] = [];
  for (const [{ range, type, size }, derivative] of pairs) {
    const given = derivativeRange(range.buffer.label ?? 'a buffer', type, size, derivative);
    ranges.push([{ ...(yield* shadows.of(range, scaleOf(type))), size: given.size }, given]);
  }
  return ranges;
}

/** Runs a program in forward mode. Each pair's tangent goes from that of the buffer's first contents to that of its last. */
export const jvpProgram = (device: Device, program: Gpu<unknown>, tangents: DerivativePairs): Gpu<void> =>
  Gpu.region(function* () {
    const shadows = new Shadows(device);
    const ranges = yield* paired(shadows, tangents);
    for (const [shadow, given] of ranges) yield* copy(given, shadow);
    yield* interpreted(program, shadows, {
      dispatch: (command, named) => forwardCommand(device, command, named),
      copy,
      clear,
    });
    for (const [shadow, given] of ranges) yield* copy(shadow, given);
  });

/** Runs a program, and then takes each pair's gradient from that of the buffer's last contents to that of its first. */
export const vjpProgram = (
  device: Device,
  program: Gpu<unknown>,
  gradients: DerivativePairs,
  options?: TapeOptions,
): Gpu<void> =>
  Gpu.region(function* () {
    const shadows = new Shadows(device);
    const ranges = yield* paired(shadows, gradients);
    const undo: (() => Gpu<void>)[] = [];
    const note = (...steps: (() => Gpu<void>)[]): Gpu<void> => Gpu.of(void undo.push(...steps));
    yield* interpreted(program, shadows, {
      dispatch: (command, named) =>
        Gpu.gen(function* () {
          const needed = bindingsOf((yield* adjointOf(command, Object.keys(named))).kernel);
          const bindings: Bound[] = [];
          for (const [index, bound] of command.bindings.entries()) {
            const slot = needed.find(({ name }) => name === command.pipeline.bindings?.[index]?.name);
            bindings.push(slot === undefined ? bound : yield* snapshot(device, bound));
          }
          const workgroups =
            'buffer' in command.workgroups ? yield* copyOf(device, command.workgroups) : command.workgroups;
          yield* note(() => reverseCommand(device, { ...command, bindings, workgroups }, named, options));
          yield* Gpu.command<'Dispatch'>(command);
        }),
      copy: (from, to) =>
        note(
          () => clear(to),
          () => addInto(device, to, from),
        ),
      clear: (range) => note(() => clear(range)),
    });
    for (const [shadow, given] of ranges) yield* copy(given, shadow);
    for (const step of undo.toReversed()) yield* step();
    for (const [shadow, given] of ranges) yield* copy(shadow, given);
  });
