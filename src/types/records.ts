/** Records that are made name by name, in the order of the names. */
import type { StructType, Type } from './type.js';

export const mapValues = <A, B>(
  record: Readonly<Record<string, A>>,
  make: (value: A, name: string) => B,
): Record<string, B> => Object.fromEntries(Object.entries(record).map(([name, value]) => [name, make(value, name)]));

/** A value for each member of a struct. */
export const mapMembers = <B>(
  { fields }: StructType,
  make: (type: Type, name: string, index: number) => B,
): Record<string, B> => Object.fromEntries(fields.map(({ type, name }, index) => [name, make(type, name, index)]));
