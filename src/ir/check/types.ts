/** Whether a type is well formed, and a constant one of its values. Nothing else may look into a type before this. */
import {
  containsType,
  isArray,
  isAtomic,
  isConstructible,
  isNumeric,
  isRuntimeSized,
  isStruct,
  showType,
} from '../../types/inspect.js';
import { layoutOf, roundUp } from '../../types/layout.js';
import { fitsScalar } from '../../types/pack.js';
import { isFloat, scalarInfo } from '../../types/scalars.js';
import type { ArrayType, Scalar, StructType, Type } from '../../types/type.js';
import { expectCount, refuse } from './refusal.js';

const deepestType = 15;
const largestType = 2 ** 32 - 1;
/** WGSL compilers take longer arrays in storage buffers alone. */
const longestArray = 65535;
const largestValue = 2 ** 18;

const heights = new WeakMap<object, number>();

function checkArray({ element, length, stride }: ArrayType): void {
  if (length !== undefined) expectCount("An array's length", length, 1, largestType);
  if (isRuntimeSized(element)) refuse(`An array's elements need a fixed size, and ${showType(element)} has none`);
  const { size, align } = layoutOf(element);
  if (stride !== undefined && !(stride >= size && stride % align === 0))
    refuse(`An array's stride must be a multiple of ${align} from ${roundUp(size, align)}, not ${stride}`);
}

function checkStruct({ fields }: StructType): void {
  expectCount("A struct's member count", fields.length, 1, 1023);
  const names = new Set<string>();
  for (const [i, { name, type, align, size }] of fields.entries()) {
    if (names.has(name)) refuse(`A struct has two members called '${name}'`);
    names.add(name);
    if (isRuntimeSized(type) && (i < fields.length - 1 || !isArray(type) || size !== undefined))
      refuse(`Member '${name}' has no fixed size: only a run-time-sized array that ends a buffer's struct may`);
    const natural = layoutOf(type);
    if (align !== undefined && !(align >= natural.align && 2 ** (31 - Math.clz32(align)) === align))
      refuse(`The alignment of '${name}' must be a power of two from ${natural.align}, not ${align}`);
    if (size !== undefined) expectCount(`The size of '${name}'`, size, natural.size, largestType);
  }
}

/** Refuses a malformed type, and answers how many arrays and structs deep it is. */
export function checkType(type: Type, depth = 0): number {
  if (typeof type === 'string')
    return isNumeric(type) || isAtomic(type) ? 0 : refuse(`There is no type ${String(type)}`);
  let height = heights.get(type);
  if (depth + (height ?? 1) > deepestType) refuse(`A type nests more than ${deepestType} deep: flatten it`);
  if (height !== undefined) return height;
  const parts = isArray(type) ? [type.element] : isStruct(type) ? type.fields.map((field) => field.type) : [];
  height = 1 + parts.reduce((most, part) => Math.max(most, checkType(part, depth + 1)), 0);
  if (isArray(type)) checkArray(type);
  else if (isStruct(type)) checkStruct(type);
  else if (type.element === 'bf16') refuse('A fragment cannot hold bf16: use f16 or f32');
  else for (const side of [type.rows, type.columns]) expectCount("A fragment's side", side, 1, 256);
  if (layoutOf(type).size > largestType) refuse(`A type takes over 4 GiB: use a run-time-sized array`);
  heights.set(type, height);
  return height;
}

export function checkArrayLengths(type: Type): void {
  if (containsType(type, (part) => isArray(part) && (part.length ?? 0) > longestArray))
    refuse(`Outside a storage buffer an array holds at most ${longestArray} elements: ${showType(type)} is too long`);
}

const valueTypes = new WeakSet<object>();

/** Refuses a type that no value, and no variable of one invocation, can have. */
export function checkValueType(type: Type): void {
  if (isNumeric(type) || (typeof type === 'object' && valueTypes.has(type))) return;
  checkType(type);
  if (!isConstructible(type))
    refuse(
      `${showType(type)} cannot be a value: ` +
        (isRuntimeSized(type)
          ? 'take one element at a time'
          : 'atomics live in storage or workgroup memory, and take atomic operations'),
    );
  checkArrayLengths(type);
  if (layoutOf(type).size > largestValue)
    refuse(`${showType(type)} takes over ${largestValue} bytes in each invocation: keep it in a storage buffer`);
  if (typeof type === 'object') valueTypes.add(type);
}

function rangeOf(type: Scalar): string {
  const { least, greatest } = scalarInfo[type];
  if (isFloat(type)) return `${scalarInfo[type].bits} bits of precision, up to ${Number(greatest.toPrecision(8))}`;
  return type === 'u64' ? 'bigints from 0 to 2^64 - 1' : `whole numbers from ${least} to ${greatest}`;
}

export function checkConstant(type: Scalar, value: number | bigint): void {
  const fits =
    type === 'bool'
      ? value === 0 || value === 1
      : isFloat(type)
        ? typeof value === 'number' && Object.is(value, scalarInfo[type].round(value))
        : fitsScalar(type, value);
  if (!fits) refuse(`The literal ${value} does not fit ${type}, which holds ${rangeOf(type)}: change it or its type`);
}
