/** The line that a `print` statement gives, which is the same on every back end. */
import { isStruct, partCount, partType } from '../../types/inspect.js';
import { isFloat } from '../../types/scalars.js';
import type { Scalar, Type } from '../../types/type.js';

/** The fewest digits that single precision reads back as the value. */
function showFloat(value: number): string {
  for (let precision = 1; precision < 10 && !Number.isInteger(value); precision++)
    if (Math.fround(Number(value.toPrecision(precision))) === value)
      return String(Number(value.toPrecision(precision)));
  return Object.is(value, -0) ? '-0' : String(value);
}

function showValue(type: Type, next: (scalar: Scalar) => number | bigint): string {
  const parts = Array.from({ length: partCount(type) ?? 0 }, (_, i) => showValue(partType(type, i) as Type, next));
  if (parts.length > 0) return isStruct(type) ? `{${parts.join(', ')}}` : `(${parts.join(', ')})`;
  const value = next(type as Scalar);
  return type === 'bool' ? String(value !== 0) : isFloat(type) ? showFloat(Number(value)) : String(value);
}

/** `next` gives the scalars of the arguments, in order. */
export const printedLine = (
  parts: readonly string[],
  types: readonly Type[],
  next: (scalar: Scalar) => number | bigint,
): string => parts.map((part, i) => part + (types[i] === undefined ? '' : showValue(types[i], next))).join('');
