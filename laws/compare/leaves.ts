/** The scalars of a buffer, by byte offset. The laws draw, compare and shrink buffers as bytes, whatever their type. */
import { isArray, isStruct, leafOf, partCount, partType } from '../../src/types/inspect.js';
import { layoutOf, offsetOf, partAt } from '../../src/types/layout.js';
import { viewOf } from '../../src/types/pack.js';
import type { Scalar, Type } from '../../src/types/type.js';

/** Calls `visit` with each offset at which two buffers of one length differ, until it gives true. It skips by words. */
export function someDifference(a: Uint8Array, b: Uint8Array, visit: (offset: number) => boolean): boolean {
  const [first, second, words] = [viewOf(a), viewOf(b), a.length - (a.length % 4)];
  for (let word = 0; word < a.length; word += 4) {
    if (word < words && first.getInt32(word, true) === second.getInt32(word, true)) continue;
    for (let at = word; at < Math.min(word + 4, a.length); at++) if (a[at] !== b[at] && visit(at)) return true;
  }
  return false;
}

export const sameBytes = (a: Uint8Array, b: Uint8Array): boolean =>
  a === b || (a.length === b.length && !someDifference(a, b, () => true));

/** Visits every scalar of a value at `offset` whose run-time-sized array has `length` elements. */
export function eachLeaf(
  type: Type,
  length: number,
  visit: (offset: number, scalar: Scalar) => void,
  offset = 0,
): void {
  const leaf = leafOf(type);
  if (leaf !== undefined) return visit(offset, leaf);
  const count = partCount(type) ?? length;
  if (isStruct(type))
    return type.fields.forEach((field, index) => eachLeaf(field.type, length, visit, offset + offsetOf(type, index)));
  const part = partType(type) as Type;
  const partLeaf = leafOf(part);
  const { stride } = layoutOf(type);
  for (let index = 0; index < count; index++)
    if (partLeaf === undefined) eachLeaf(part, length, visit, offset + index * stride);
    else visit(offset + index * stride, partLeaf);
}

/** The way to the scalar at an offset, as `[3].position[1]`. */
export function pathAt(type: Type, offset: number): string {
  if (leafOf(type) !== undefined) return '';
  const index = partAt(type, offset);
  const step = isStruct(type) ? `.${type.fields[index]?.name ?? ''}` : `[${index}]`;
  return step + pathAt(partType(type, index) as Type, offset - offsetOf(type, index));
}

/** Where a buffer's elements lie: those of the array that is, or ends, its type. Any other type is one element. */
export function elementsOf(type: Type, bytes: number): { start: number; stride: number; count: number } {
  const { size, stride, runtimeStride } = layoutOf(type);
  if (runtimeStride > 0)
    return { start: size, stride: runtimeStride, count: Math.floor((bytes - size) / runtimeStride) };
  return isArray(type) ? { start: 0, stride, count: type.length ?? 0 } : { start: 0, stride: size, count: 1 };
}
