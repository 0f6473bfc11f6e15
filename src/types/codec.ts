/** The io-ts codec of a type's host values, for data that comes from JSON or from a user. */
import * as t from 'io-ts';
import type { Host } from './host.js';
import { isAtomic, isHostShareable, isScalar, isStruct, partCount, partType, scalarOf, showType } from './inspect.js';
import { fitsScalar, rawFault, typedArrayOf } from './pack.js';
import type { Scalar, Type } from './type.js';

const special = /^(NaN|-?Infinity|-0)$/;

/** What JSON cannot hold as a number is a string: a u64's digits, "NaN", "Infinity", "-Infinity" and "-0". */
function scalarCodec(scalar: Scalar): t.Mixed {
  const fits = (value: unknown): value is number | bigint => fitsScalar(scalar, value);
  const parse = (input: unknown): unknown => {
    if (scalar !== 'u64') return typeof input === 'string' && special.test(input) ? Number(input) : input;
    const isWhole = Number.isSafeInteger(input) || (typeof input === 'string' && /^\d{1,20}$/.test(input));
    return isWhole ? BigInt(input as string) : input;
  };
  return new t.Type<number | bigint, number | string>(
    scalar,
    fits,
    (input, context) => {
      const value = parse(input);
      return fits(value) ? t.success(value) : t.failure(input, context);
    },
    (value) =>
      Object.is(value, -0) ? '-0' : typeof value === 'number' && Number.isFinite(value) ? value : String(value),
  );
}

function listCodec(type: Type): t.Mixed {
  const parts = t.array(anyCodec(partType(type) as Type));
  const Typed = typedArrayOf(type);
  const listOf = (input: unknown): unknown[] | undefined => {
    const isList = Array.isArray(input) || (ArrayBuffer.isView(input) && 'length' in input);
    const list = isList && rawFault(type, input) === undefined ? Array.from(input as ArrayLike<unknown>) : undefined;
    return list?.length === (partCount(type) ?? list?.length) ? list : undefined;
  };
  return new t.Type<ArrayLike<unknown>, unknown[]>(
    showType(type),
    (input): input is ArrayLike<unknown> => input instanceof (Typed ?? Array) && parts.is(listOf(input)),
    (input, context) => {
      const list = listOf(input);
      if (list === undefined) return t.failure(input, context);
      const decoded = parts.validate(list, context);
      return decoded._tag === 'Left' || Typed === undefined ? decoded : t.success(new Typed(decoded.right as never));
    },
    (value) => parts.encode(Array.from(value)),
  );
}

function anyCodec(type: Type): t.Mixed {
  if (isScalar(type) || isAtomic(type)) return scalarCodec(scalarOf(type));
  if (!isStruct(type)) return listCodec(type);
  const members = Object.fromEntries(type.fields.map((field) => [field.name, anyCodec(field.type)]));
  return t.strict(members, showType(type));
}

/**
 * The codec of the values that a buffer of this type holds. It decodes JSON or host values, refusing any that
 * does not fit, and encodes to JSON. It throws for a type that no buffer can hold.
 */
export function codecOf<T extends Type>(type: T): t.Type<Host<T>, unknown> {
  if (!isHostShareable(type)) throw new TypeError(`${showType(type)} cannot be in a buffer, so it has no codec`);
  return anyCodec(type);
}
