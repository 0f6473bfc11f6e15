/** Reads a buffer into the caller's array. A page loads this only if it does so. */
import { mapResult } from '../../free/free.js';
import type { SourceLocation } from '../../ir/statement.js';
import { isArray, leafOf, scalarIn, showType } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import { elementOf } from '../arrays/host-arrays.js';
import { blaming, gpuError, invalidArgument } from '../error.js';
import { type Gpu, send } from '../program.js';
import { bytesOf, type DeviceBuffer } from './buffer.js';

/** Whether the buffer's bytes mean the same in that kind of array. */
function suits(type: Type, target: ArrayBufferView): boolean {
  const kind = (target as Uint8Array)[Symbol.toStringTag] as string;
  if (['Uint8Array', 'Uint8ClampedArray', 'DataView'].includes(kind)) return true;
  const element = isArray(type) ? type.element : type;
  const scalar = kind === 'Float16Array' ? 'f16' : elementOf(target);
  return scalar !== undefined && scalar === (leafOf(element) ?? scalarIn(element));
}

/** The part of the target that the read fills. */
function roomFor({ type, size }: DeviceBuffer, target: ArrayBufferView): Uint8Array {
  const bytes = bytesOf(target);
  if (!suits(type, target))
    throw invalidArgument(
      `readInto does not convert ${showType(type)} for a ${target.constructor.name}. Use read, or give a Uint8Array for the bytes.`,
    );
  if (bytes.length < size)
    throw gpuError(
      'out-of-range',
      `The buffer's ${size} bytes do not fit in an array of ${bytes.length}. For a part, use slice(start, end).`,
    );
  return bytes.subarray(0, size);
}

export function readInto(source: DeviceBuffer, target: ArrayBufferView, site: SourceLocation): Gpu<void> {
  const room = (): Uint8Array => blaming(site, () => roomFor(source, target));
  const [into, { buffer, offset }, { size }] = [room(), source.range, source];
  const isWords = offset % 4 === 0 && size % 4 === 0;
  return mapResult(isWords ? send({ tag: 'ReadBuffer', buffer, offset, size, into }) : source.readBytes(), (bytes) => {
    // The array's memory may have been transferred meanwhile.
    const still = room();
    if (bytes !== into) still.set(bytes);
  });
}
