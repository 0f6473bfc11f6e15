/** The line that a `print` statement gives, which is the same on every back end. */
import { isStruct, partCount, partType } from '../../types/inspect.js';
import { isFloat } from '../../types/scalars.js';
import type { Scalar, Type } from '../../types/type.js';

/** The number with the fewest digits that `round` reads back as the value. */
export function fewestDigits(value: number, round = Math.fround): number {
  for (let digits = 1; digits < 10; digits++)
    if (round(Number(value.toPrecision(digits))) === value) return Number(value.toPrecision(digits));
  return value;
}

const showFloat = (value: number): string =>
  Object.is(value, -0) ? '-0' : String(Number.isInteger(value) ? value : fewestDigits(value));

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
