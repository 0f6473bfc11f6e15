/** One dispatch from host values to host values. */
import { defer, each, mapResult, pure } from '../free/free.js';
import { type BindingSlot, bindingsOf } from '../ir/kernel.js';
import type { Host, HostInput } from '../types/host.js';
import { isArray } from '../types/inspect.js';
import { layoutOf } from '../types/layout.js';
import { pack } from '../types/pack.js';
import { array, type ArrayType, type StructType, type Type } from '../types/type.js';
import { type Argument, inOrder } from './arguments.js';
import { DeviceBuffer } from './buffer.js';
import type { Device } from './device.js';
import type { Grid } from './dispatch.js';
import { gpuError } from './error.js';
import { inDevice } from './gpu.js';
import { elementOf } from './host-arrays.js';
import type { Gpu } from './program.js';
import { isWgsl, type Source } from './source.js';

type HostArgument<D> = D extends { readonly count: number }
  ? Argument<D>
  : D extends { readonly space: 'storage'; readonly type: infer T extends Type; readonly access: infer A }
    ? Argument<D> | HostInput<T> | (A extends 'read' ? never : T extends ArrayType | StructType ? number : never)
    : Argument<D>;

/** Like `Arguments`, but a buffer may be a host value. A writable array may be a number: that many zeros. */
export type HostArguments<B> = unknown extends B
  ? Readonly<Record<string, unknown>> | readonly unknown[]
  : { readonly [K in keyof B]: HostArgument<B[K]> } | readonly HostArgument<B[keyof B]>[];

type Written<D> = D extends { readonly count: number } | { readonly access: 'read' }
  ? never
  : D extends { readonly type: infer T extends Type }
    ? T
    : never;

/** What the writable buffers among bindings `B` hold, by name. */
export type Results<B> = unknown extends B
  ? Record<string, unknown>
  : { -readonly [K in keyof B as [Written<B[K]>] extends [never] ? never : K]: Host<Written<B[K]>> };

/** Options for `compute`. */
export interface ComputeOptions {
  /** By default, an invocation for each element of the first writable array. */
  readonly grid?: Grid;
  /** By default, one is opened for the purpose. */
  readonly device?: Device;
}

/** Text that could not be read has its buffers at bindings 0, 1 and so on, and may write any of them. */
function slotsByPosition({ name }: Source, args: object): BindingSlot[] {
  const scalars = Array.isArray(args) ? args.map(elementOf) : [undefined];
  return scalars.map((scalar, binding) => {
    if (scalar === undefined)
      throw gpuError(
        'binding',
        `The bindings of "${name}" could not be read. Pass an array of typed arrays, by position.`,
      );
    return { name: String(binding), group: 0, binding, space: 'storage', type: array(scalar), access: 'read-write' };
  });
}

function upload(device: Device, slot: BindingSlot, value: unknown): Gpu<unknown> {
  if (slot.space !== 'storage' || slot.count !== undefined || value === undefined || value instanceof DeviceBuffer)
    return pure(value);
  const options = { label: slot.name };
  if (typeof value === 'number' && typeof slot.type === 'object' && slot.access !== 'read')
    return device.zeros(slot.type, value, options);
  const packed = pack(slot.type, value);
  if (packed._tag === 'Left') throw gpuError('binding', `Binding "${slot.name}" got a wrong ${packed.left}.`);
  return device.fromBytes(slot.type, packed.right, options);
}

/** Makes buffers of host values, dispatches a kernel once, and reads those that it can write. */
export const compute = <B>(
  source: Source<B>,
  args: NoInfer<HostArguments<B>>,
  { grid, device }: ComputeOptions = {},
): Gpu<Results<B>> =>
  inDevice(device, function* (on) {
    yield* on.load(source);
    const slots = (isWgsl(source) ? source.bindings : bindingsOf(source)) ?? slotsByPosition(source, args);
    const values = inOrder(source, slots, args);
    const bound = yield* each(slots, (slot, i) => defer(() => upload(on, slot, values[i])));
    const written = slots.flatMap((slot, i) => {
      const buffer = bound[i];
      return slot.space === 'storage' && slot.access !== 'read' && buffer instanceof DeviceBuffer
        ? [{ name: slot.name, buffer: buffer as DeviceBuffer }]
        : [];
    });
    const invocations = written.find(({ buffer }) => isArray(buffer.type) || layoutOf(buffer.type).runtimeStride > 0)
      ?.buffer.length;
    if (grid === undefined && invocations === undefined && !bound.includes(undefined))
      throw gpuError(
        'invalid-argument',
        `Kernel "${source.name}" writes no array to take its grid from. Give { grid }.`,
      );
    yield* on.dispatch<unknown>(source, bound, grid ?? { invocations: invocations ?? 0 });
    const results = yield* each(written, ({ name, buffer }) => mapResult(buffer.read(), (value) => [name, value]));
    return Object.fromEntries(results) as Results<B>;
  });
