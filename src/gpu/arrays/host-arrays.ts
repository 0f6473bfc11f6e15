/** The typed arrays whose elements are a scalar type's, byte for byte. */
import type { Scalar } from '../../types/type.js';

export type TypedArray = Float32Array | Int32Array | Uint32Array | BigUint64Array;

const scalars = new Map<unknown, Scalar>([
  ['Float32Array', 'f32'],
  ['Int32Array', 'i32'],
  ['Uint32Array', 'u32'],
  ['BigUint64Array', 'u64'],
]);

/** By its tag, so that an array from another realm is known too. */
export const elementOf = (value: unknown): Scalar | undefined =>
  ArrayBuffer.isView(value) ? scalars.get((value as TypedArray)[Symbol.toStringTag]) : undefined;
