/** Host values to and from the little-endian bytes of a buffer. A value that does not fit its type is refused. */
import type { either as E } from 'fp-ts';
import type { Host, HostInput } from './host.js';
import { isArray, isHostShareable, isStruct, leafOf, partCount, partType, showType } from './inspect.js';
import { byteSize, layoutOf, offsetOf, runtimeLength } from './layout.js';
import { isHalf, scalarInfo, type ScalarInfo } from './scalars.js';
import type { Half, Scalar, Type } from './type.js';

/** Whether a host value is one of the scalar's, or for a float rounds to one without overflowing. */
export const fitsScalar = (scalar: Scalar, value: unknown): boolean => fits(scalarInfo[scalar], value);

function fits({ kind, size, round }: ScalarInfo, value: unknown): boolean {
  if (kind === 'bool') return typeof value === 'boolean';
  if (size === 8) return typeof value === 'bigint' && BigInt.asUintN(64, value) === value;
  if (typeof value !== 'number') return false;
  return kind === 'float' ? !Number.isFinite(value) || Number.isFinite(round(value)) : round(value) === value;
}

export const readScalar = (view: DataView, offset: number, scalar: Scalar): number | bigint =>
  scalarInfo[scalar].read(view, offset);

export const writeScalar = (view: DataView, offset: number, scalar: Scalar, value: number | bigint): void =>
  scalarInfo[scalar].write(view, offset, value);

/** The class of typed array that a host array of `type` has, if it has one. */
export function typedArrayOf(type: Type): ScalarInfo['HostArray'] {
  return isArray(type) ? infoOf(type.element)?.HostArray : undefined;
}

/** Whether that typed array's bytes are the buffer's bytes. */
export const isVerbatim = (type: Type): boolean =>
  isArray(type) && !isHalf(type.element) && typedArrayOf(type)?.BYTES_PER_ELEMENT === layoutOf(type).stride;

const isList = (value: unknown): value is ArrayLike<unknown> =>
  typeof value === 'object' &&
  value !== null &&
  Number.isInteger((value as ArrayLike<unknown>).length) &&
  (value as ArrayLike<unknown>).length >= 0;

const member = (value: unknown, name: string): unknown => (value as Record<string, unknown> | null | undefined)?.[name];

/** How many run-time elements a host value has. */
export function lengthOf(type: Type, value: unknown): number {
  if (isArray(type)) return type.length === undefined && isList(value) ? value.length : 0;
  const last = isStruct(type) ? type.fields.at(-1) : undefined;
  return last === undefined ? 0 : lengthOf(last.type, member(value, last.name));
}

const describe = (value: unknown): string =>
  isList(value)
    ? `${value.length} values`
    : typeof value === 'string'
      ? JSON.stringify(value)
      : typeof value === 'object' && value !== null
        ? 'an object'
        : String(value);

/** Why a view has no contents, if it has lost them. It then looks empty, and only its methods tell. */
export function detachedFault(view: ArrayBufferView): string | undefined {
  try {
    if (view.byteLength === 0) (view as Partial<Uint8Array>).at?.(0);
    return undefined;
  } catch {
    return 'the array is detached: its memory was transferred, or has been resized. Make the array again, or copy it first';
  }
}

const tagOf = (value: unknown): unknown => (value as { [Symbol.toStringTag]?: unknown } | null)?.[Symbol.toStringTag];

/** Why a value cannot stand for the numbers of a list: it holds bytes or the bits of floats, or is as likely to. */
export function rawFault(type: Type, value: unknown): string | undefined {
  const kind = tagOf(value);
  if (typeof kind !== 'string') return undefined;
  const asBytes = 'For bytes that have the layout already, use fromBytes or writeBytes';
  if (/ArrayBuffer|DataView/.test(kind)) return `expected ${showType(type)}, got bytes (${kind}). ${asBytes}`;
  if (!ArrayBuffer.isView(value)) return undefined;
  // Where the type fixes the count, that tells numbers from bytes. It cannot tell them from the bits of 16-bit floats.
  const isAmbiguous =
    (isHalf(partType(type)) && /nt(16|32)/.test(kind)) ||
    (partCount(type) === undefined && (kind.includes('8') || kind === 'Uint16Array'));
  return isAmbiguous
    ? `this ${kind} could hold the numbers of ${showType(type)}, or its raw bits. ${asBytes}; for numbers, convert it with ${typedArrayOf(type)?.name ?? 'Array'}.from`
    : detachedFault(value);
}

function infoOf(type: Type): ScalarInfo | undefined {
  const leaf = leafOf(type);
  return leaf && scalarInfo[leaf];
}

/** Writes the value, or answers with the path to what does not fit and why. A list looks up its scalar once. */
function write(view: DataView, offset: number, type: Type, value: unknown, leaf = infoOf(type)): string | undefined {
  if (leaf !== undefined) {
    if (!fits(leaf, value)) return `: expected ${leafOf(type) as Scalar}, got ${describe(value)}`;
    leaf.write(view, offset, value as number | bigint);
    return undefined;
  }
  if (isStruct(type)) {
    if (typeof value !== 'object' || value === null) return `: expected ${showType(type)}, got ${describe(value)}`;
    for (const [i, field] of type.fields.entries()) {
      const fault = write(view, offset + offsetOf(type, i), field.type, member(value, field.name));
      if (fault !== undefined) return `.${field.name}${fault}`;
    }
    return undefined;
  }
  const raw = rawFault(type, value);
  if (raw !== undefined) return `: ${raw}`;
  const part = partType(type);
  if (part === undefined || !isList(value) || value.length !== (partCount(type) ?? value.length))
    return `: expected ${showType(type)}, got ${describe(value)}`;
  const [{ stride }, partLeaf] = [layoutOf(type), infoOf(part)];
  for (let i = 0; i < value.length; i++) {
    const fault = write(view, offset + i * stride, part, value[i], partLeaf);
    if (fault !== undefined) return `[${i}]${fault}`;
  }
  return undefined;
}

const scratch = new DataView(new ArrayBuffer(64));

/**
 * The bytes of a value, with zeros for padding, or what is wrong with it. A typed array that already
 * has the layout is viewed, not copied.
 */
export function pack<T extends Type>(type: T, value: NoInfer<HostInput<T>>): E.Either<string, Uint8Array> {
  if (!isHostShareable(type)) return { _tag: 'Left', left: `${showType(type)} cannot be in a buffer` };
  const size = byteSize(type, lengthOf(type, value));
  const Typed = typedArrayOf(type);
  if (Typed !== undefined && isVerbatim(type) && value instanceof Typed && size > 0 && value.byteLength === size)
    return { _tag: 'Right', right: new Uint8Array(value.buffer, value.byteOffset, size) };
  const bytes = new Uint8Array(size);
  // Asking a small typed array for its buffer moves it off the heap, which costs more than the rest of a dispatch.
  const isSmall = size <= scratch.byteLength;
  if (isSmall) for (let i = 0; i < size; i++) scratch.setUint8(i, 0);
  const fault = write(isSmall ? scratch : new DataView(bytes.buffer), 0, type, value);
  if (isSmall) for (let i = 0; i < size; i++) bytes[i] = scratch.getUint8(i);
  return fault === undefined ? { _tag: 'Right', right: bytes } : { _tag: 'Left', left: `value${fault}` };
}

const halfTables: Partial<Record<Half, Float32Array>> = {};

/** Tensors of 16-bit floats are long, so they go through a lookup table. */
function readHalves(view: DataView, offset: number, stride: number, half: Half, values: Float32Array): void {
  const { fromBits } = scalarInfo[half];
  const table = (halfTables[half] ??= Float32Array.from({ length: 2 ** 16 }, (_, bits) => fromBits(bits)));
  for (let i = 0; i < values.length; i++) values[i] = table[view.getUint16(offset + i * stride, true)] as number;
}

function read(view: DataView, offset: number, type: Type, length: number): unknown {
  const leaf = infoOf(type);
  if (leaf !== undefined) return leaf.read(view, offset);
  if (isStruct(type))
    return Object.fromEntries(
      type.fields.map((field, i) => [field.name, read(view, offset + offsetOf(type, i), field.type, length)]),
    );
  const count = partCount(type) ?? length;
  const part = partType(type) as Type;
  const { stride } = layoutOf(type);
  const Typed = typedArrayOf(type);
  const values = (Typed === undefined ? [] : new Typed(count)) as unknown[];
  if (isVerbatim(type) && ArrayBuffer.isView(values))
    new Uint8Array(values.buffer).set(new Uint8Array(view.buffer, view.byteOffset + offset, count * stride));
  else if (values instanceof Float32Array && isHalf(part)) readHalves(view, offset, stride, part, values);
  else for (let i = 0; i < count; i++) values[i] = read(view, offset + i * stride, part, 0);
  return values;
}

/** The value that `bytes` hold, or why they hold none. A run-time-sized array takes as many elements as fit. */
export function unpack<T extends Type>(type: T, bytes: Uint8Array): E.Either<string, Host<T>> {
  if (!isHostShareable(type)) return { _tag: 'Left', left: `${showType(type)} cannot be in a buffer` };
  if (bytes.length < byteSize(type))
    return { _tag: 'Left', left: `${showType(type)} needs ${byteSize(type)} bytes, got ${bytes.length}` };
  return { _tag: 'Right', right: read(viewOf(bytes), 0, type, runtimeLength(type, bytes.length)) as Host<T> };
}

/** Like `unpack`, for bytes that nothing else holds: an array that has their layout takes them over, with no copy. */
export function adopt<T extends Type>(type: T, bytes: Uint8Array): E.Either<string, Host<T>> {
  const Typed =
    isVerbatim(type) &&
    bytes.buffer.byteLength === byteSize(type, runtimeLength(type, bytes.length)) &&
    bytes.length === bytes.buffer.byteLength
      ? typedArrayOf(type)
      : undefined;
  return Typed === undefined
    ? unpack(type, bytes)
    : { _tag: 'Right', right: new Typed(bytes.buffer as never) as Host<T> };
}

export const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
