/** Questions about types: their kind, their parts, their identity and their names in messages. */
import { isFloat, scalarTypes } from './scalars.js';
import {
  type ArrayType,
  type Atomic,
  type Component,
  type FragmentType,
  mat,
  type Matrix,
  type Numeric,
  type Scalar,
  type StructType,
  type Type,
  vec,
  type Vector,
  type Width,
} from './type.js';

/** A scalar is 1 by 1, and a vector is one column. */
export interface Dimensions {
  readonly scalar: Scalar;
  readonly columns: number;
  readonly rows: number;
}

const widths = [2, 3, 4] as const;
const dimensions = new Map<Type, Dimensions>();
for (const scalar of scalarTypes) {
  dimensions.set(scalar, { scalar, columns: 1, rows: 1 });
  if (scalar === 'u64') continue;
  for (const rows of widths) {
    dimensions.set(vec(rows, scalar), { scalar, columns: 1, rows });
    if (!isFloat(scalar)) continue;
    for (const columns of widths) dimensions.set(mat(columns, rows, scalar), { scalar, columns, rows });
  }
}

export const numericTypes = (): Numeric[] => [...dimensions.keys()] as Numeric[];

export const isNumeric = (type: Type): type is Numeric => dimensions.has(type);
export const isScalar = (type: Type): type is Scalar => dimensions.get(type)?.rows === 1;
export const isMatrix = (type: Type): type is Matrix => (dimensions.get(type)?.columns ?? 1) > 1;
export const isVector = (type: Type): type is Vector => isNumeric(type) && !isScalar(type) && !isMatrix(type);
export const isAtomic = (type: Type): type is Atomic =>
  type === 'atomic<u32>' || type === 'atomic<i32>' || type === 'atomic<f32>';
export const isArray = (type: Type): type is ArrayType => typeof type === 'object' && type.kind === 'array';
/** Whether a type is a struct. */
export const isStruct = (type: Type): type is StructType => typeof type === 'object' && type.kind === 'struct';
export const isFragment = (type: Type): type is FragmentType => typeof type === 'object' && type.kind === 'fragment';

export const dimensionsOf = (type: Numeric): Dimensions => dimensions.get(type) as Dimensions;

/** The scalar inside a numeric or atomic type. */
export const scalarOf = (type: Numeric | Atomic): Scalar =>
  isAtomic(type) ? (type.slice(7, -1) as Scalar) : dimensionsOf(type).scalar;

/** The scalar inside a type that is numeric, and undefined for any other. */
export const scalarIn = (type: Type | undefined): Scalar | undefined => dimensions.get(type as Type)?.scalar;

/** The scalar that a type is, or that it holds as an atomic. */
export const leafOf = (type: Type): Scalar | undefined =>
  isScalar(type) ? type : isAtomic(type) ? scalarOf(type) : undefined;

/** The inverse of `dimensionsOf`. The caller sees to it that such a type exists. */
export const numericOf = (scalar: Scalar, rows = 1, columns = 1): Numeric =>
  rows === 1
    ? scalar
    : columns === 1
      ? vec(rows as Width, scalar as Component)
      : mat(columns as Width, rows as Width, scalar as 'f32');

/** The same dimensions over another scalar. */
export const withScalar = (type: Numeric, scalar: Scalar): Numeric => {
  const { rows, columns } = dimensionsOf(type);
  return numericOf(scalar, rows, columns);
};

/** 0 to `count - 1`, such as the indices of a type's parts. */
export const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

/** How many members, elements, columns or components a type has; undefined if run-time sized, 0 if it has no parts. */
export function partCount(type: Type): number | undefined {
  if (isArray(type)) return type.length;
  if (isStruct(type)) return type.fields.length;
  if (isMatrix(type)) return dimensionsOf(type).columns;
  return isVector(type) ? dimensionsOf(type).rows : 0;
}

/** The type of a part. Only a struct's depends on `index`. */
export function partType(type: Type, index = 0): Type | undefined {
  if (isArray(type)) return type.element;
  if (isStruct(type)) return type.fields[index]?.type;
  if (isMatrix(type)) return numericOf(scalarOf(type), dimensionsOf(type).rows);
  return isVector(type) ? scalarOf(type) : undefined;
}

/** Whether the type, or any array element or struct member inside it, passes the test. */
export const containsType = (type: Type, test: (part: Type) => boolean): boolean =>
  test(type) ||
  (isArray(type) && containsType(type.element, test)) ||
  (isStruct(type) && type.fields.some((field) => containsType(field.type, test)));

export const isRuntimeSized = (type: Type): boolean =>
  containsType(type, (part) => isArray(part) && part.length === undefined);

/** Whether a value can have this type. */
export const isConstructible = (type: Type): boolean => !isRuntimeSized(type) && !containsType(type, isAtomic);

/** Whether a buffer can hold this type. */
export function isHostShareable(type: Type): boolean {
  if (typeof type === 'string') return scalarIn(type) !== 'bool';
  if (isArray(type)) return isHostShareable(type.element);
  return isStruct(type) ? type.fields.every((field) => isHostShareable(field.type)) : !isFragment(type);
}

const names = new WeakMap<object, string>();

/** The type as messages spell it. Two types are the same exactly when they are spelt the same. */
export function showType(type: Type): string {
  if (typeof type === 'string') return type;
  let name = names.get(type);
  if (name === undefined) names.set(type, (name = spell(type)));
  return name;
}

const attribute = (name: string, value: number | undefined): string =>
  value === undefined ? '' : `@${name}(${value}) `;

function spell(type: ArrayType | StructType | FragmentType): string {
  if (type.kind === 'fragment') return `fragment<${type.use}, ${type.element}, ${type.rows}, ${type.columns}>`;
  if (type.kind === 'array')
    return `${attribute('stride', type.stride)}array<${showType(type.element)}${type.length === undefined ? '' : `, ${type.length}`}>`;
  const fields = type.fields.map(({ name, type, align, size }) => {
    const quoted = /^\w+$/.test(name) ? name : JSON.stringify(name);
    return `${attribute('align', align)}${attribute('size', size)}${quoted}: ${showType(type)}`;
  });
  return `{ ${fields.join(', ')} }`;
}

/** Whether two types are equal, with the same layout. Labels do not count. */
export const sameType = (a: Type, b: Type): boolean => a === b || showType(a) === showType(b);
