/** The derivatives of one dispatch, with the arguments that `device.dispatch` takes. */
import {
  type Arguments,
  array,
  type BufferRange,
  type Command,
  type Device,
  type DeviceBuffer,
  f32,
  Gpu,
  gpuError,
  type Grid,
  sameType,
  type Source,
  type Type,
} from '../../../src/index.js';
import { filledSize, intercept, showType } from '../../ir/index.js';
import { type GradientType, gradientType, scaleOf } from '../floats.js';
import { type DerivativeRanges, forwardCommand, reverseCommand, type TapeOptions } from './commands.js';
import { isWritable, overlap, rangesIn } from './ranges.js';

type DerivativeOf<D> = D extends { readonly type: infer T extends Type }
  ? D extends { readonly count: number }
    ? readonly DeviceBuffer<GradientType<T>>[]
    : DeviceBuffer<GradientType<T>>
  : never;

/** For some of bindings `B`, by name, a buffer for the tangent or the gradient. */
export type DerivativeBuffers<B> = unknown extends B
  ? Readonly<Record<string, DeviceBuffer | readonly DeviceBuffer[] | undefined>>
  : { readonly [K in keyof B]?: DerivativeOf<B[K]> };

/** A buffer of zeros for the gradient or the tangent of another. */
export const zeroGradient = <T extends Type>(device: Device, of: DeviceBuffer<T>): Gpu<DeviceBuffer<GradientType<T>>> =>
  Gpu.gen(function* () {
    return (yield* device.zeros(array(f32), Math.ceil((scaleOf(of.type) * of.size) / 4))).as(gradientType(of.type));
  });

/** An array's length is no part of what must agree. */
const open = (type: Type): Type =>
  typeof type === 'object' && type.kind === 'array' ? { ...type, length: undefined } : type;

/** The range of a derivative, once it is seen to fit a value of that type and size. */
export function derivativeRange(name: string, type: Type, bytes: number, given: unknown): BufferRange {
  const [wanted, least] = [gradientType(type), scaleOf(type) * bytes];
  const { range, type: own, size = 0 } = (given ?? {}) as Partial<DeviceBuffer>;
  // A value of 16-bit floats may have been padded to a word.
  const isSized = size === least || (scaleOf(type) === 2 && Math.abs(size - least) === 4 && open(type) === type);
  if (
    range !== undefined &&
    own !== undefined &&
    isSized &&
    sameType(open(gradientType(own)), open(wanted)) &&
    scaleOf(own) === 1
  )
    return range;
  const got = own === undefined ? 'no buffer' : `${size} bytes of ${showType(own)}`;
  throw gpuError(
    'binding',
    `The derivative of "${name}" needs ${least} bytes of ${showType(wanted)}, and got ${got}. Make one with zeroGradient.`,
  );
}

function rangesFor({ pipeline, bindings }: Command<'Dispatch'>, derivatives: object): DerivativeRanges {
  const slots = pipeline.bindings ?? [];
  const given = Object.entries(derivatives).filter(([, buffers]) => buffers !== undefined);
  const named = given.map(([name, buffers]): [string, BufferRange[]] => {
    const index = slots.findIndex((slot) => slot.name === name);
    const [slot, bound] = [slots[index], bindings[index]];
    // Differentiation says what is wrong with the name.
    if (slot === undefined || !('type' in slot)) return [name, []];
    const sizes = bound?.kind === 'inline' ? [bound.bytes.length] : rangesIn(bound).map(filledSize);
    const all: unknown[] = [buffers].flat();
    return [name, sizes.map((size, element) => derivativeRange(name, slot.type, size, all[element]))];
  });
  const written = named.filter(([name]) => slots.some((slot) => slot.name === name && isWritable(slot)));
  for (const [name, own] of written)
    for (const [other, theirs] of named)
      if (other !== name && own.some((a) => theirs.some((b) => overlap(a, b))))
        throw gpuError(
          'aliasing',
          `"${name}" is written, so its derivative cannot be that of "${other}" too. Use two buffers.`,
        );
  return Object.fromEntries(named);
}

/** `device.dispatch`, which checks the arguments and folds a large grid, with another meaning for the dispatch itself. */
const instead = (dispatch: Gpu<void>, run: (command: Command<'Dispatch'>) => Gpu<void>): Gpu<void> =>
  intercept(dispatch, (command) => (command.tag === 'Dispatch' ? run(command) : undefined));

/**
 * A Jacobian-vector product. It dispatches the kernel, and with it changes the tangents of the buffers that it writes.
 * A buffer with no tangent is a constant.
 */
export const jvp = <B>(
  device: Device,
  source: Source<B>,
  args: NoInfer<Arguments<B>>,
  tangents: NoInfer<DerivativeBuffers<B>>,
  grid: Grid,
): Gpu<void> =>
  instead(device.dispatch(source, args, grid), (command) =>
    forwardCommand(device, command, rangesFor(command, tangents)),
  );

/**
 * A vector-Jacobian product: takes gradients from after a dispatch to before it. `args` must hold what they did before that
 * dispatch, and are not changed. An input's gradient is added to. That of an element which the kernel overwrites is used up.
 */
export const vjp = <B>(
  device: Device,
  source: Source<B>,
  args: NoInfer<Arguments<B>>,
  gradients: NoInfer<DerivativeBuffers<B>>,
  grid: Grid,
  options?: TapeOptions,
): Gpu<void> =>
  instead(device.dispatch(source, args, grid), (command) =>
    reverseCommand(device, command, rangesFor(command, gradients), options),
  );
