/**
 * The derivatives of a whole program, by interpreting its commands. Each buffer that comes to hold a varied float gets a
 * shadow. Forward mode does to the shadows what each command does to the buffers. Reverse mode notes on a tape what undoes
 * that, and runs the notes last first.
 */
import {
  array,
  type BufferHandle,
  type Device,
  type DeviceBuffer,
  Gpu,
  type GpuBlock,
  gpuError,
  type GpuF,
  u32,
} from '../../../src/index.js';
import { annotate, showType } from '../../ir/index.js';
import { hasFloats } from '../floats.js';
import { forwardCommand, type TapeOptions } from '../run/commands.js';
import { derivativeRange } from '../run/dispatch.js';
import { copy, fill, overlap } from '../run/ranges.js';
import { Backward } from './backward.js';
import { type Annotation, interpreted } from './interpret.js';
import { nameOf, Pool } from './memory.js';
import { Activity, Shadows } from './shadows.js';

/** Buffers, each with the buffer of its derivative. */
export type DerivativePairs = readonly (readonly [buffer: DeviceBuffer, derivative: DeviceBuffer])[];

/** A program, or a function that makes one, such as a generator function. */
export type ProgramBody<A = unknown> = Gpu<A> | (() => GpuBlock<A>);

const isBuffer = (value: unknown): value is DeviceBuffer =>
  (value as Partial<DeviceBuffer> | undefined)?.range !== undefined;

function demandFloats(what: string, buffer: DeviceBuffer): void {
  if (!isBuffer(buffer) || !hasFloats(buffer.type))
    throw gpuError(
      'invalid-argument',
      `${what} must be a buffer of floats${isBuffer(buffer) ? `, and is ${showType(buffer.type)}` : ''}.`,
    );
}

/** The buffers that the pairs differentiate by, once the pairs are seen to be right. */
function buffersOf(pairs: DerivativePairs): Set<BufferHandle> {
  const given: unknown = pairs;
  if (!Array.isArray(given) || !given.every((pair) => Array.isArray(pair) && pair.length === 2))
    throw gpuError('invalid-argument', 'Give a list of pairs, each a buffer and its derivative: [[w, dw], [b, db]].');
  for (const [buffer, derivative] of pairs) {
    demandFloats('The first of a pair', buffer);
    derivativeRange(buffer.range.buffer.label ?? 'a buffer', buffer.type, buffer.size, derivative);
  }
  const all = pairs.flat();
  const twice = all.find((a, index) => all.slice(index + 1).some((b) => overlap(a.range, b.range)));
  if (twice !== undefined)
    throw gpuError(
      'aliasing',
      `The pairs name ${nameOf(twice.range.buffer)} twice. Each buffer and each derivative needs bytes of its own.`,
    );
  return new Set(pairs.map(([{ range }]) => range.buffer));
}

/**
 * Runs `body` with each pair's derivative as the shadow of its buffer: itself, if both are whole buffers, and else by
 * way of a copy.
 */
function* withPairs(
  shadows: Shadows,
  pairs: DerivativePairs,
  areZero: boolean,
  body: () => GpuBlock<unknown>,
): GpuBlock<void> {
  const isWhole = ({ range, size }: DeviceBuffer): boolean => size === range.buffer.size;
  const parts = pairs.filter((pair) => !pair.every(isWhole));
  for (const [{ range }, derivative] of pairs.filter((pair) => pair.every(isWhole))) {
    shadows.adopt(range.buffer, derivative.as(array(u32)));
    if (areZero) yield* shadows.clear(range);
  }
  function* move(isBack: boolean): GpuBlock<void> {
    for (const [{ range }, { range: given }] of parts) {
      const { range: own } = yield* shadows.of(range);
      const size = Math.min(own.size, given.size);
      const [from, to] = isBack ? [own, given] : [given, own];
      yield* copy({ ...from, size }, { ...to, size });
    }
  }
  if (!areZero) yield* move(false);
  yield* body();
  yield* move(true);
}

/** Runs a program in forward mode. Each pair's tangent goes from that of the buffer's first contents to that of its last. */
export function jvpProgram(device: Device, body: ProgramBody, tangents: DerivativePairs): Gpu<void> {
  const program = Gpu.region(body as Gpu<void>);
  return Gpu.region(function* () {
    const activity = new Activity();
    const shadows = new Shadows(new Pool(device), activity.scales);
    const wanted = buffersOf(tangents);
    for (const [{ range, type }] of tangents) activity.vary(range, type);
    yield* withPairs(shadows, tangents, false, () =>
      interpreted(program, activity, {
        perform(command) {
          if (command.tag === 'FreeBuffer' && !wanted.has(command.buffer)) shadows.drop(command.buffer);
          return Gpu.command<GpuF['tag']>(command);
        },
        *dispatch(command, varied) {
          yield* forwardCommand(device, command, yield* shadows.named(varied));
        },
        *copied(from, to) {
          yield* copy((yield* shadows.of(from)).range, (yield* shadows.of(to)).range);
        },
        settled: (range) => shadows.clear(range),
      }),
    );
  });
}

/** `loss` makes the gradients start as zeros, and its own as ones. */
function reversed(
  device: Device,
  body: ProgramBody,
  pairs: DerivativePairs,
  options?: TapeOptions,
  loss?: () => DeviceBuffer,
): Gpu<void> {
  const program = Gpu.region(body as Gpu<void>);
  return Gpu.region(function* () {
    const seeded = loss?.();
    const backward = new Backward(new Pool(device), options, buffersOf(pairs));
    const { activity, shadows, tape } = backward;
    for (const [{ range, type }] of pairs) activity.vary(range, type);
    try {
      yield* interpreted(program, activity, backward);
      if (seeded?.size !== 0 && seeded !== undefined && !activity.varied.meets(seeded.range))
        throw gpuError(
          'invalid-argument',
          'The loss does not depend on any buffer in by. The program must compute it from them.',
        );
      // The program may have read a buffer that now gets a gradient.
      for (const [, { range }] of pairs) yield* tape.rescue(range);
      yield* withPairs(shadows, pairs, seeded !== undefined, function* () {
        if (seeded !== undefined) {
          activity.vary(seeded.range, seeded.type);
          yield* fill(device, (yield* shadows.of(seeded.range)).range, 1);
        }
        yield* tape.reverse();
      });
    } finally {
      yield* tape.close();
    }
  });
}

/** Runs a program, and then takes each pair's gradient from that of the buffer's last contents to that of its first. */
export const vjpProgram = (
  device: Device,
  program: ProgramBody,
  gradients: DerivativePairs,
  options?: TapeOptions,
): Gpu<void> => reversed(device, program, gradients, options);

/** What `grad` differentiates, and by what. */
export interface GradOptions extends TapeOptions {
  /** The loss is the sum of the floats that the program leaves here. */
  readonly loss: DeviceBuffer;
  /** Each pair's second buffer gets the gradient by what the first held before the program. */
  readonly by: DerivativePairs;
}

/** Runs a program, and then writes the gradients of its loss. What the program makes is freed. */
export const grad = (device: Device, program: ProgramBody, options: GradOptions): Gpu<void> =>
  reversed(device, program, options.by, options, () => {
    const stray = Object.keys(options).find((name) => !['loss', 'by', 'tape'].includes(name));
    if (stray !== undefined)
      throw gpuError('invalid-argument', `grad has no option "${stray}". It takes loss, by and tape.`);
    demandFloats('loss', options.loss);
    return options.loss;
  });

const tell = (annotation: Annotation): Gpu<unknown> => annotate(annotation);

/**
 * Runs a program. Under reverse mode, only the buffers that it starts from are kept, and its commands run again in the backward
 * pass. Checkpoints may nest.
 */
export function checkpoint<A>(body: ProgramBody<A>): Gpu<A> {
  const program = typeof body === 'function' ? undefined : Gpu.map((value: A) => value)(body);
  return Gpu.gen(function* () {
    yield* tell({ tag: 'checkpoint', step: 1 });
    try {
      return yield* program ?? (body as () => GpuBlock<A>)();
    } finally {
      yield* tell({ tag: 'checkpoint', step: -1 });
    }
  });
}

/** Makes what a buffer holds now a constant: no derivative passes through it, and the host may read it. */
export const detach = (buffer: DeviceBuffer): Gpu<void> =>
  Gpu.gen(function* () {
    demandFloats('What is detached', buffer);
    yield* tell({ tag: 'detach', range: buffer.range });
  });
