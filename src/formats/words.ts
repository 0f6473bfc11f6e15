/** Weights as a kernel binds them. */
import { DeviceBuffer } from '../gpu/device/buffer.js';
import { roundUp } from '../types/layout.js';
import { array, type ArrayType, u32 } from '../types/type.js';

/**
 * The words that hold a buffer's weights, for an input. A slice of 16-bit floats may end inside a word, which
 * `as(array(u32))` leaves out. This takes that word, with whatever follows the slice in its upper half.
 */
export function weightWords(weights: DeviceBuffer): DeviceBuffer<ArrayType<'u32'>> {
  const { allocation, range } = weights;
  if (range.size % 4 === 0) return weights.as(array(u32));
  return new DeviceBuffer(
    { ...allocation, size: allocation.handle.size },
    array(u32),
    range.offset,
    roundUp(range.size, 4),
  );
}
