/** A buffer's bytes as a host value that is decoded only where it is read, so that a large one costs no more memory. */
import { isStruct, leafOf, partCount, partType } from '../../src/types/inspect.js';
import { layoutOf, offsetOf, runtimeLength } from '../../src/types/layout.js';
import { isVerbatim, readScalar, typedArrayOf, viewOf } from '../../src/types/pack.js';
import type { Type } from '../../src/types/type.js';
import { mapMembers } from '../../src/types/records.js';

/** A read-only array whose elements are computed each time that they are read. A short one is an ordinary array. */
export function lazyList<A>(length: number, at: (index: number) => A): readonly A[] {
  if (length <= 64) {
    const list: A[] = [];
    for (let index = 0; index < length; index++) list.push(at(index));
    return list;
  }
  const has = (key: string | symbol): boolean => typeof key === 'string' && Number(key) < length;
  return new Proxy<A[]>([], {
    has: (target, key) => has(key) || key in target,
    get: (target, key) =>
      key === 'length' ? length : has(key) ? at(Number(key)) : (Reflect.get(target, key) as unknown),
  });
}

export function lazyValueOf(whole: Type, bytes: Uint8Array): unknown {
  const [view, length] = [viewOf(bytes), runtimeLength(whole, bytes.length)];
  function read(type: Type, offset: number): unknown {
    const leaf = leafOf(type);
    if (leaf !== undefined) return readScalar(view, offset, leaf);
    if (isStruct(type)) return mapMembers(type, (part, _, index) => read(part, offset + offsetOf(type, index)));
    const [count, part, { stride }] = [partCount(type) ?? length, partType(type) as Type, layoutOf(type)];
    const Typed = isVerbatim(type) ? typedArrayOf(type) : undefined;
    const start = bytes.byteOffset + offset;
    if (Typed !== undefined && start % stride === 0) return new Typed(bytes.buffer as ArrayBuffer, start, count);
    return lazyList(count, (index) => read(part, offset + index * stride));
  }
  return read(whole, 0);
}

/** The lengths of a type's nested arrays, matrices and vectors, with `length` for one of run-time size. */
export const dimensionsOf = (type: Type | undefined, length = 0): number[] =>
  type === undefined || partType(type) === undefined
    ? []
    : [partCount(type) ?? length, ...dimensionsOf(partType(type))];
