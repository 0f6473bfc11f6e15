/** What a dispatch takes for a kernel's bindings: checked by the compiler where it can be, and always at run time. */
import type { BindingSlot, BufferSlot } from '../../ir/kernel.js';
import type { Sampler, TextureFormat, TexelOf } from '../../ir/operations/texture.js';
import type { HostInput } from '../../types/host.js';
import { isArray, isStruct, leafOf, showType } from '../../types/inspect.js';
import { layoutOf, offsetOf, roundUp } from '../../types/layout.js';
import { pack } from '../../types/pack.js';
import type { ArrayType, Atomic, StructType, Type } from '../../types/type.js';
import { bytesOf, DeviceBuffer } from './buffer.js';
import type { Bound, BufferRange } from '../command.js';
import { gpuError } from '../error.js';
import { isWgsl, type Source } from '../../ir/source.js';
import { DeviceTexture, type TextureLevel } from './texture.js';

/** The type with its atomics made plain. The bytes are the same. */
type Plain<T extends Type> = Type extends T
  ? Type
  : T extends Atomic<infer S>
    ? S
    : T extends ArrayType<infer E>
      ? ArrayType<Plain<E>>
      : T extends StructType<infer M>
        ? StructType<{ readonly [K in keyof M]: Plain<M[K]> }>
        : T;

type Atomised<T extends Type> = T extends ArrayType<infer S extends 'u32' | 'i32' | 'f32'> ? ArrayType<Atomic<S>> : T;
type BufferFor<T extends Type> = DeviceBuffer<T> | DeviceBuffer<Plain<T>> | DeviceBuffer<Atomised<T>>;
type FormatsOf<S> = { [F in TextureFormat]: TexelOf<F> extends S ? F : never }[TextureFormat];

export type Argument<D> = D extends { readonly type: infer T extends Type }
  ? D extends { readonly count: number }
    ? readonly BufferFor<T>[]
    : D extends { readonly space: 'uniform' }
      ? HostInput<T> | DeviceBuffer<T>
      : BufferFor<T>
  : D extends { readonly format: infer F extends TextureFormat }
    ? DeviceTexture<F> | TextureLevel<F>
    : D extends { readonly texel: infer S }
      ? DeviceTexture<FormatsOf<S>> | TextureLevel<FormatsOf<S>>
      : Sampler;

/**
 * Arguments for bindings `B`, by name or by position. A uniform takes a buffer or a host value.
 * The compiler cannot see the order of a record's keys, so positions are checked at run time.
 */
export type Arguments<B> = unknown extends B
  ? Readonly<Record<string, unknown>> | readonly unknown[]
  : { readonly [K in keyof B]: Argument<B[K]> } | readonly Argument<B[keyof B]>[];

/** Whether a buffer of one type can be bound as the other: the same scalars at the same offsets, for as long as both last. */
export function agrees(given: Type, wanted: Type): boolean {
  if (given === wanted) return true;
  if (isArray(given) && isArray(wanted))
    return (
      (given.element === wanted.element && given.stride === wanted.stride) ||
      (layoutOf(given).stride === layoutOf(wanted).stride && agrees(given.element, wanted.element))
    );
  if (isStruct(given) && isStruct(wanted))
    return (
      given.fields.length === wanted.fields.length &&
      wanted.fields.every(
        ({ name, type }, i) =>
          given.fields[i]?.name === name &&
          offsetOf(given, i) === offsetOf(wanted, i) &&
          agrees(given.fields[i].type, type),
      )
    );
  return (leafOf(given) ?? given) === (leafOf(wanted) ?? wanted);
}

/** A slice of f16 may end inside a word. */
const inWords = (range: BufferRange): BufferRange =>
  range.size % 4 === 0 ? range : { ...range, size: roundUp(range.size, 4), padding: 4 - (range.size % 4) };

function rangeFor(slot: BufferSlot, argument: unknown): BufferRange {
  if (!(argument instanceof DeviceBuffer))
    throw gpuError(
      'binding',
      `Binding "${slot.name}" needs a buffer of ${showType(slot.type)}. Make one with device.buffer.`,
    );
  const { type, range } = argument as DeviceBuffer;
  if (agrees(type, slot.type)) return inWords(range);
  const remedy =
    slot.space === 'uniform'
      ? 'A uniform has the layout of std140(type).'
      : 'To reinterpret its bytes, use buffer.as(type).';
  throw gpuError(
    'binding',
    `Binding "${slot.name}" needs ${showType(slot.type)}, and got a buffer of ${showType(type)}. ${remedy}`,
  );
}

export function bound(slot: BindingSlot, argument: unknown): Bound {
  if (argument === undefined || argument === null) throw gpuError('binding', `Binding "${slot.name}" is missing.`);
  if (slot.space === 'sampler') return { kind: 'sampler', sampler: { ...(argument as Sampler) } };
  if (slot.space === 'texture') {
    const { of, level } = (argument instanceof DeviceTexture ? { of: argument } : argument) as Partial<TextureLevel>;
    if (of instanceof DeviceTexture) return { kind: 'texture', texture: of.handle, level };
    throw gpuError('binding', `Binding "${slot.name}" needs a texture. Make one with device.texture.`);
  }
  if (slot.count !== undefined && Array.isArray(argument))
    return { kind: 'ranges', ranges: argument.map((each) => rangeFor(slot, each)) };
  if (slot.space === 'storage' || argument instanceof DeviceBuffer) return rangeFor(slot, argument);
  const packed = pack(slot.type, argument);
  if (packed._tag === 'Left') throw gpuError('binding', `Binding "${slot.name}" got a wrong ${packed.left}.`);
  return { kind: 'inline', bytes: packed.right.length % 4 === 0 ? packed.right : bytesOf(packed.right, true) };
}

const refusal = (source: Source, slots: readonly BindingSlot[], fault: string): Error =>
  gpuError(
    'binding',
    `Kernel "${source.name}" ${fault}. Its bindings are: ${slots.map(({ name }) => name).join(', ')}.`,
  );

const isKnown = (source: Source, slots: readonly BindingSlot[], key: string): boolean =>
  slots.some(({ name }) => name === key) || (isWgsl(source) && source.unused?.includes(key) === true);

/** What was given for each slot, by name or by position. A missing name gives undefined. */
export function inOrder(source: Source, slots: readonly BindingSlot[], given: object): readonly unknown[] {
  if (Array.isArray(given)) {
    if (given.length === slots.length) return given;
    throw refusal(source, slots, `has ${slots.length} bindings, and got ${given.length}`);
  }
  if (
    typeof given !== 'object' ||
    (given as unknown) === null ||
    given instanceof DeviceBuffer ||
    ArrayBuffer.isView(given)
  )
    throw refusal(source, slots, 'takes a record or an array of its bindings');
  for (const key in given) if (!isKnown(source, slots, key)) throw refusal(source, slots, `has no binding "${key}"`);
  return slots.map(({ name }) => (given as Record<string, unknown>)[name]);
}

/** The usual case, which needs no search: a record whose keys are the slots' names, in their order. */
function boundAsDeclared(slots: readonly BindingSlot[], given: object): Bound[] | undefined {
  let count = 0;
  for (const key in given) if (slots[count++]?.name !== key) return undefined;
  if (count === 0 || count !== slots.length) return undefined;
  const bindings = new Array<Bound>(count);
  count = 0;
  for (const key in given) bindings[count] = bound(slots[count++] as BindingSlot, given[key as keyof object]);
  return bindings;
}

/** The bindings of a `Dispatch`, in the pipeline's order. `slots` may leave out some that the caller adds. */
export function bindArguments(source: Source, slots: readonly BindingSlot[] | undefined, given: object): Bound[] {
  if (slots === undefined) {
    if (Array.isArray(given) && given.every((each) => each instanceof DeviceBuffer))
      return given.map(({ range }) => range);
    throw gpuError(
      'binding',
      `The bindings of "${source.name}" could not be read. Pass an array of buffers, by position.`,
    );
  }
  const usual = Array.isArray(given) ? undefined : boundAsDeclared(slots, given);
  if (usual !== undefined) return usual;
  const values = inOrder(source, slots, given);
  return slots.map((slot, i) => bound(slot, values[i]));
}
