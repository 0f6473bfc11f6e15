/** One dispatch from host values to host values. */
import { each, mapResult, pure } from '../../free/free.js';
import { type BindingSlot, isBufferSlot } from '../../ir/kernel.js';
import { siteOf } from '../../shader/site.js';
import type { Host, HostInput } from '../../types/host.js';
import { isArray } from '../../types/inspect.js';
import { layoutOf } from '../../types/layout.js';
import { pack, unpack } from '../../types/pack.js';
import { array, type ArrayType, type StructType, type Type } from '../../types/type.js';
import { type Argument, inOrder } from '../device/arguments.js';
import { borrowing, type Loan } from '../device/borrow.js';
import { DeviceBuffer, orInvalid, packedFrom } from '../device/buffer.js';
import { defaultInvocations } from './default-grid.js';
import type { Device } from '../device/device.js';
import type { Grid } from '../device/dispatch.js';
import { blaming, eagerly, gpuError, invalidArgument } from '../error.js';
import { inDevice } from '../gpu.js';
import { elementOf } from './host-arrays.js';
import type { Gpu } from '../program.js';
import { kernelOf, slotsOf, type Source } from '../../ir/source.js';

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
  /** By default, an invocation for each element of the arrays that `globalId.x` indexes. Where that is a guess, it must be given. */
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

/** Takes a host value as it is now, and gives what turns it into an argument once there is a device. */
function take(
  slot: BindingSlot,
  value: unknown,
  borrow: (bytes: Uint8Array) => Loan,
): (device: Device) => Gpu<unknown> {
  if (!isBufferSlot(slot) || slot.count !== undefined || value === undefined || value instanceof DeviceBuffer)
    return () => pure(value);
  const options = { label: slot.name };
  if (typeof value === 'number' && typeof slot.type === 'object' && slot.access !== 'read')
    return (device) => device.zeros(slot.type, value, options);
  const packed = pack(slot.type, value);
  if (packed._tag === 'Left') throw gpuError('binding', `Binding "${slot.name}" got a wrong ${packed.left}.`);
  if (slot.space === 'uniform') {
    const copy = orInvalid(unpack(slot.type, packed.right), `Binding "${slot.name}"`);
    return () => pure(copy);
  }
  const loan = borrow(packedFrom(value, packed.right));
  return (device) => device.fromBytes(slot.type, loan.end(), options);
}

interface Storage {
  readonly name: string;
  readonly buffer: DeviceBuffer;
  readonly isWritten: boolean;
}

function gridFor(source: Source, buffers: readonly Storage[]): Grid {
  const kernel = kernelOf(source);
  if (kernel === undefined) throw invalidArgument(`"${source.name}" could not be read. Give { grid: { workgroups } }.`);
  const arrays = buffers
    .filter(({ buffer }) => isArray(buffer.type) || layoutOf(buffer.type).runtimeStride > 0)
    .map(({ name, buffer, isWritten }) => ({ name, length: buffer.length, isWritten }));
  return { invocations: defaultInvocations(kernel, arrays) };
}

/** Makes buffers of host values, dispatches a kernel once, and reads those that it can write. */
export function compute<B>(
  source: Source<B>,
  args: NoInfer<HostArguments<B>>,
  { grid, device }: ComputeOptions = {},
): Gpu<Results<B>> {
  const site = siteOf(compute);
  return borrowing((borrow) => {
    const taken = eagerly(() => {
      const slots = slotsOf(source) ?? slotsByPosition(source, args);
      return inOrder(source, slots, args).map((value, i) => {
        const slot = slots[i] as BindingSlot;
        return { slot, upload: take(slot, value, borrow) };
      });
    });
    return inDevice(device, function* (on) {
      yield* on.load(source);
      const given = blaming(site, taken);
      const bound = yield* each(given, ({ upload }) => upload(on));
      const buffers = given.flatMap(({ slot }, i): Storage[] => {
        const buffer = bound[i];
        return slot.space === 'storage' && buffer instanceof DeviceBuffer
          ? [{ name: slot.name, buffer, isWritten: slot.access !== 'read' }]
          : [];
      });
      // A missing binding is the dispatch's to name.
      const extent =
        grid ?? (bound.includes(undefined) ? { workgroups: 0 } : blaming(site, () => gridFor(source, buffers)));
      yield* on.dispatch<unknown>(source, bound, extent);
      const written = buffers.filter(({ isWritten }) => isWritten);
      const results = yield* each(written, ({ name, buffer }) => mapResult(buffer.read(), (value) => [name, value]));
      return Object.fromEntries(results) as Results<B>;
    });
  });
}
