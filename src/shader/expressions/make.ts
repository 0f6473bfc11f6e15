/** Values built from parts, and constant tables. */
import type { HostInput } from '../../types/host.js';
import {
  dimensionsOf,
  isArray,
  isMatrix,
  isScalar,
  isStruct,
  partCount,
  partType,
  showType,
} from '../../types/inspect.js';
import { lengthOf } from '../../types/pack.js';
import type {
  ArrayType,
  Component,
  FragmentType,
  Matrix,
  Members,
  Scalar,
  StructType,
  Type,
  Vector,
} from '../../types/type.js';
import { addressOf } from '../statements/address.js';
import type { Exp } from './exp-types.js';
import { expAt, expOf } from './exp.js';
import type { PartOf, ScalarOf } from './shapes.js';
import { type Site, siteOf } from '../site.js';
import { apply, broadcast, constant, type Draft, type Literal, type Term, termOf } from '../term.js';

/** A value of type `T`, or a literal that is taken as one. */
export type Value<T extends Type> = NoInfer<Exp<T>> | Literal;

type PartsOf<T extends Type> =
  T extends StructType<infer M extends Members>
    ? [members?: { readonly [K in keyof M]: Value<M[K]> }]
    : T extends Vector
      ? (Value<ScalarOf<T>> | Exp<Vector<ScalarOf<T> & Component>>)[]
      : T extends FragmentType
        ? [fill?: Value<T['element']>]
        : T extends Scalar
          ? [value?: Literal]
          : T extends Matrix
            ? Value<PartOf<T>>[] | Value<ScalarOf<T>>[]
            : Value<PartOf<T>>[];

function partsOf(type: Type, parts: readonly unknown[], at: Site): Term[] {
  if (isStruct(type) && parts[0] !== undefined)
    return type.fields.map((field) => broadcast((parts[0] as Record<string, unknown>)[field.name], field.type, at));
  const { rows = 0, columns = 0 } = isMatrix(type) ? dimensionsOf(type) : {};
  if (parts.length === rows * columns)
    return Array.from({ length: columns }, (_, i) =>
      constructed(partType(type) as Type, parts.slice(i * rows, (i + 1) * rows), at),
    );
  return isArray(type) || isMatrix(type)
    ? parts.map((part) => broadcast(part, partType(type) as Type, at))
    : parts.map((part) => termOf(part, type, at));
}

const constructed = (type: Type, parts: readonly unknown[], at: Site): Term =>
  apply('construct', partsOf(type, parts, at), at, type);

/**
 * A value of `type`. With no parts it is all zeros. A scalar takes a literal; a vector its components, shorter vectors,
 * or one scalar for all; a matrix its columns, or its scalars column by column; an array its elements; a struct a record;
 * a fragment one scalar for all.
 */
export function make<const T extends Type>(type: T, ...parts: NoInfer<PartsOf<T>> | [] | [Literal]): Exp<T> {
  const at = siteOf(make);
  const [first] = parts.length === 0 ? [0] : (parts as unknown[]);
  if (isScalar(type) && typeof first !== 'object' && first !== undefined)
    return expOf(constant(type, first as Literal, at));
  return expOf(constructed(type, parts, at));
}

function scalarsOf(type: Type, value: unknown): (number | bigint)[] {
  if (isScalar(type)) return [(termOf(value, type) as Draft<'constant'>).value];
  if (isStruct(type))
    return type.fields.flatMap((field) => scalarsOf(field.type, (value as Record<string, unknown>)[field.name]));
  const parts = Array.from(value as ArrayLike<unknown>);
  if (parts.length !== partCount(type))
    throw new TypeError(`${showType(type)} has ${partCount(type) ?? 0} parts, and got ${parts.length}.`);
  return parts.flatMap((part) => scalarsOf(partType(type) as Type, part));
}

/** A constant array, kept in the kernel, that can be indexed at run time. */
export function table<const E extends Type>(
  element: E,
  values: NoInfer<ArrayLike<HostInput<E>>>,
  { label }: { readonly label?: string } = {},
): Exp<ArrayType<E>> {
  const type: ArrayType = { kind: 'array', element, length: lengthOf({ kind: 'array', element }, values) };
  return expAt(addressOf({ kind: 'table', type, values: scalarsOf(type, values), label, at: siteOf(table) }));
}
