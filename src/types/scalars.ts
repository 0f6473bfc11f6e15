/**
 * The one table of scalar types. What depends on a scalar's size, kind, range or precision asks here, and a back end
 * keeps its own spellings in a `Record<Scalar, ...>`, so that a new scalar does not compile until each has a row for it.
 */
import { halfFormat, type HalfFormat } from './half.js';
import type { Float, Half, Integer, Scalar, Type } from './type.js';

export interface ScalarInfo {
  readonly kind: 'bool' | 'integer' | 'float';
  /** Bytes in memory, and so its alignment. */
  readonly size: number;
  /** Its finite range. */
  readonly least: number;
  readonly greatest: number;
  /** Rounds a number to a float's nearest value, ties to even, or wraps it to an integer's. A u64 is a bigint instead. */
  readonly round: (x: number) => number;
  /** The class of a host array of it. Its bytes are a buffer's only where the sizes agree. */
  readonly HostArray?:
    Float32ArrayConstructor | Int32ArrayConstructor | Uint32ArrayConstructor | BigUint64ArrayConstructor;
  /** Memory is little-endian. */
  readonly read: (view: DataView, offset: number) => number | bigint;
  write(view: DataView, offset: number, value: number | bigint): void;
}

export interface FloatInfo extends ScalarInfo {
  /** Significant bits, with the hidden one. */
  readonly bits: number;
  /** One unit in the last place is at most this share of a normal value. */
  readonly epsilon: number;
  /** Below this, a device may take a value for 0. */
  readonly leastNormal: number;
}

function float(size: number, bits: number): Omit<FloatInfo, 'round' | 'read' | 'write'> {
  const bias = 2 ** (8 * size - bits - 1) - 1;
  const epsilon = 2 ** (1 - bits);
  const greatest = (2 - epsilon) * 2 ** bias;
  const leastNormal = 2 ** (1 - bias);
  return { kind: 'float', size, bits, epsilon, leastNormal, least: -greatest, greatest, HostArray: Float32Array };
}

function half(bits: number): FloatInfo & HalfFormat {
  const format = halfFormat(bits - 1);
  return {
    ...float(2, bits),
    ...format,
    read: (view, offset) => format.fromBits(view.getUint16(offset, true)),
    write: (view, offset, value: number) => view.setUint16(offset, format.toBits(value), true),
  };
}

const word: ScalarInfo = {
  kind: 'integer',
  size: 4,
  least: 0,
  greatest: 2 ** 32 - 1,
  round: (x) => x >>> 0,
  HostArray: Uint32Array,
  read: (view, offset) => view.getUint32(offset, true),
  write: (view, offset, value: number) => view.setUint32(offset, value, true),
};

type Row<S> = S extends Half ? FloatInfo & HalfFormat : S extends Float ? FloatInfo : ScalarInfo;

export const scalarInfo: { readonly [S in Scalar]: Row<S> } = {
  u64: {
    kind: 'integer',
    size: 8,
    least: 0,
    greatest: 2 ** 64,
    round: Math.trunc,
    HostArray: BigUint64Array,
    read: (view, offset) => view.getBigUint64(offset, true),
    write: (view, offset, value: bigint) => view.setBigUint64(offset, value, true),
  },
  bool: { ...word, kind: 'bool', greatest: 1, round: (x) => x & 1, HostArray: undefined },
  i32: {
    ...word,
    least: -(2 ** 31),
    greatest: 2 ** 31 - 1,
    round: (x) => x | 0,
    HostArray: Int32Array,
    read: (view, offset) => view.getInt32(offset, true),
  },
  u32: word,
  f32: {
    ...float(4, 24),
    round: Math.fround,
    read: (view, offset) => view.getFloat32(offset, true),
    write: (view, offset, value: number) => view.setFloat32(offset, value, true),
  },
  f16: half(11),
  bf16: half(8),
};

export const scalarTypes = Object.keys(scalarInfo) as readonly Scalar[];

const infoOf = (type: Type | undefined): ScalarInfo | undefined =>
  typeof type === 'string' ? scalarInfo[type as Scalar] : undefined;

/** Whether a type is a float scalar. A vector of floats is not. */
export const isFloat = (type: Type | undefined): type is Float => infoOf(type)?.kind === 'float';
export const isHalf = (type: Type | undefined): type is Half => infoOf(type)?.size === 2;
export const isWord = (type: Type | undefined): type is Integer => type === 'i32' || type === 'u32';

export const floatTypes = scalarTypes.filter(isFloat);
