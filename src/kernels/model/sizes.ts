/** What the model kernels check before they run, and how they view weights. Failures are thrown `GpuError`s. */
import { blockFormats, type BlockType, blockTypes, isBlockType } from '../../formats/blocks.js';
import type { ArrayType, DeviceBuffer } from '../../index.js';
import { refuse } from '../collective/sizes.js';

export type Floats = DeviceBuffer<ArrayType<'f32'>>;

/** Each buffer has at least so many bytes, and all of them can be reached by a u32. */
export function demandBytes<K extends string>(
  kernel: string,
  buffers: Readonly<Record<NoInfer<K>, DeviceBuffer | undefined>>,
  needed: Readonly<Record<K, number>>,
): void {
  for (const [name, bytes] of Object.entries<number>(needed)) {
    const size = buffers[name as K]?.size ?? refuse(kernel, `the buffer ${name} is missing`);
    if (size < bytes) refuse(kernel, `${name} needs ${bytes} bytes at this shape, and has ${size}`);
    if (bytes >= 2 ** 32) refuse(kernel, `${name} would take ${bytes} bytes, and the limit is 4 GiB`);
  }
}

/** The bytes of `rows` rows of weights, which must be whole blocks. */
export function weightBytes(kernel: string, weights: BlockType, rows: number, columns: number): number {
  if (!isBlockType(weights)) refuse(kernel, `weights must be one of ${blockTypes.join(', ')}; got ${String(weights)}`);
  const { elements, bytes } = blockFormats[weights];
  if (columns % elements !== 0)
    refuse(kernel, `a row of ${weights} must be a multiple of ${elements} long; got ${columns}`);
  if (rows * columns >= 2 ** 32) refuse(kernel, `${rows} by ${columns} weights are over the limit of 2^32`);
  return ((rows * columns) / elements) * bytes;
}

/** The least length from `columns` up that is whole blocks. */
export const wholeBlocks = (weights: BlockType, columns: number): number =>
  Math.ceil(columns / blockFormats[weights].elements) * blockFormats[weights].elements;
