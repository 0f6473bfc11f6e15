/** Memory layout, by WGSL's rules. A type has one layout; `std140` gives the padded type that uniforms need. */
import { dimensionsOf, isArray, isAtomic, isFragment, isMatrix, isStruct } from './inspect.js';
import { scalarInfo } from './scalars.js';
import type { ArrayType, Field, Scalar, Type } from './type.js';

/** Where a type's parts lie, in bytes. */
export interface Layout {
  readonly align: number;
  /** For a run-time-sized type, the bytes before its first run-time element. */
  readonly size: number;
  /** Between the elements of an array, the columns of a matrix or the components of a vector; else 0. */
  readonly stride: number;
  /** Of each member of a struct. */
  readonly offsets: readonly number[];
  /** Between the elements of the run-time-sized array that is, or ends, this type; else 0. */
  readonly runtimeStride: number;
}

export const roundUp = (value: number, multiple: number): number => Math.ceil(value / multiple) * multiple;

export const scalarSize = (scalar: Scalar): number => scalarInfo[scalar].size;

const plain = (align: number, size: number, stride = 0): Layout => ({
  align,
  size,
  stride,
  offsets: [],
  runtimeStride: 0,
});

function compute(type: Type): Layout {
  if (isAtomic(type)) return plain(4, 4);
  if (isFragment(type)) return plain(16, type.rows * type.columns * scalarSize(type.element));
  if (isArray(type)) {
    const element = layoutOf(type.element);
    const stride = type.stride ?? roundUp(element.size, element.align);
    return {
      ...plain(element.align, stride * (type.length ?? 0), stride),
      runtimeStride: type.length === undefined ? stride : 0,
    };
  }
  if (isStruct(type)) {
    let [align, end, runtimeStride] = [1, 0, 0];
    const offsets = type.fields.map((field) => {
      const member = layoutOf(field.type);
      const offset = roundUp(end, field.align ?? member.align);
      align = Math.max(align, field.align ?? member.align);
      end = offset + (field.size ?? member.size);
      runtimeStride = member.runtimeStride;
      return offset;
    });
    return { align, size: runtimeStride > 0 ? end : roundUp(end, align), stride: 0, offsets, runtimeStride };
  }
  const { scalar, rows, columns } = dimensionsOf(type);
  const bytes = scalarSize(scalar);
  const align = bytes * (rows === 3 ? 4 : rows);
  return isMatrix(type) ? plain(align, align * columns, align) : plain(align, bytes * rows, rows > 1 ? bytes : 0);
}

const named = new Map<string, Layout>();
const composite = new WeakMap<object, Layout>();

/** The layout of a type in a storage buffer (std430). For a uniform's, ask for that of `std140(type)`. */
export function layoutOf(type: Type): Layout {
  let layout = typeof type === 'string' ? named.get(type) : composite.get(type);
  if (layout !== undefined) return layout;
  layout = compute(type);
  if (typeof type === 'string') named.set(type, layout);
  else composite.set(type, layout);
  return layout;
}

/** The offset of a member, element, column or component. */
export const offsetOf = (type: Type, index: number): number =>
  isStruct(type) ? (layoutOf(type).offsets[index] ?? 0) : layoutOf(type).stride * index;

/** Bytes that the type takes with `length` run-time elements. */
export function byteSize(type: Type, length = 0): number {
  const { size, runtimeStride } = layoutOf(type);
  return size + runtimeStride * length;
}

export const lengthIn = ({ size, runtimeStride }: Layout, bytes: number): number =>
  runtimeStride === 0 ? 0 : Math.max(0, Math.floor((bytes - size) / runtimeStride));

/** How many run-time elements fit in `bytes`; 0 for a fixed-size type. */
export const runtimeLength = (type: Type, bytes: number): number => lengthIn(layoutOf(type), bytes);

function paddedArray(type: ArrayType): ArrayType {
  const element = std140(type.element);
  const inner = element === type.element ? type : { ...type, element };
  const stride = roundUp(Math.max(layoutOf(inner).stride, layoutOf(element).size), 16);
  return stride === layoutOf(inner).stride ? inner : { ...inner, stride };
}

/**
 * The type padded for a uniform buffer: array strides, and the offsets of nested arrays and structs,
 * become multiples of 16. Host values are unchanged. A type that needs no padding is returned itself.
 */
export function std140<T extends Type>(type: T): T {
  if (isArray(type)) return paddedArray(type) as T;
  if (!isStruct(type)) return type;
  let [end, free] = [0, 0];
  const fields = type.fields.map((original): Field => {
    const inner = std140(original.type);
    let field = inner === original.type ? original : { ...original, type: inner };
    const { align, size } = layoutOf(inner);
    if (field.size !== undefined && field.size < size) field = { ...field, size };
    let offset = roundUp(end, field.align ?? align);
    if (offset < free || (typeof inner === 'object' && offset % 16 !== 0)) {
      field = { ...field, align: 16 };
      offset = roundUp(end, 16);
    }
    end = offset + (field.size ?? size);
    free = isStruct(inner) ? offset + roundUp(size, 16) : end;
    return field;
  });
  return fields.every((field, i) => field === type.fields[i]) ? type : (Object.assign({}, type, { fields }) as T);
}

/** Which member or element of a type holds the byte at an offset. */
export function partAt(type: Type, offset: number): number {
  const { offsets, stride } = layoutOf(type);
  return isStruct(type) ? offsets.findLastIndex((start) => start <= offset) : Math.floor(offset / stride);
}
