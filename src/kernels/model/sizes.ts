/** What the model kernels and the matmuls check before they run, and how they view weights. Failures are thrown `GpuError`s. */
import { blockFormats, type BlockType, blockTypes, isBlockType } from '../../formats/blocks.js';
import type { ArrayType, DeviceBuffer } from '../../index.js';
import { type DeviceArray, elementOf, refuse } from '../collective/sizes.js';

export type Floats = DeviceBuffer<ArrayType<'f32'>>;

/** Each buffer is an array of that element, with at least so many, and all of them can be reached by a u32. */
export function demandArrays<K extends string>(
  kernel: string,
  buffers: Readonly<Record<NoInfer<K>, DeviceBuffer | undefined>>,
  needed: Readonly<Record<K, readonly [element: 'f32' | 'f16' | 'u32', length: number]>>,
): void {
  for (const [name, [element, length]] of Object.entries<(typeof needed)[K]>(needed)) {
    const buffer = buffers[name as K] ?? refuse(kernel, `the buffer ${name} is missing`);
    if (elementOf(kernel, name, buffer as DeviceArray) !== element)
      refuse(kernel, `${name} must be an array of ${element}`);
    demandBytes(kernel, name, buffer, (element === 'f16' ? 2 : 4) * length);
  }
}

function demandBytes(kernel: string, name: string, { size }: DeviceBuffer, bytes: number, as = ''): void {
  if (size < bytes) refuse(kernel, `${name} needs ${bytes} bytes${as} at this shape, and has ${size}`);
  if (bytes >= 2 ** 32)
    refuse(kernel, `${name} would take ${bytes} bytes, and the limit is 4 GiB. Work on it in slices`);
}

/**
 * How a matrix is stored: as its buffer's type says if that is an array of floats, and else as `weights` does. The
 * buffer must hold `rows` rows of whole blocks.
 */
export function demandWeights(
  kernel: string,
  name: string,
  buffer: DeviceBuffer | undefined,
  { weights: given, rows, columns }: { readonly weights: BlockType | undefined } & Record<'rows' | 'columns', number>,
): BlockType {
  if (buffer === undefined) return refuse(kernel, `the buffer ${name} is missing`);
  const { element } = buffer.type as Partial<ArrayType>;
  const typed = element === 'f32' ? 'F32' : element === 'f16' ? 'F16' : undefined;
  const weights =
    given ?? typed ?? refuse(kernel, `${name} is no array of f32 or f16, so weights must say what it holds`);
  if (!isBlockType(weights)) refuse(kernel, `weights must be one of ${blockTypes.join(', ')}; got ${String(weights)}`);
  const { elements, bytes } = blockFormats[weights];
  if (columns % elements !== 0)
    refuse(kernel, `a row of ${weights} must be a multiple of ${elements} long; got ${columns}`);
  if (weights !== (typed ?? weights))
    refuse(
      kernel,
      `weights is ${weights}, and ${name} is an array of ${element as string}. Pass raw blocks as an array of u32`,
    );
  if (rows * columns >= 2 ** 32) refuse(kernel, `${rows} by ${columns} weights are over the limit of 2^32`);
  demandBytes(kernel, name, buffer, ((rows * columns) / elements) * bytes, ` of ${weights}`);
  return weights;
}

/** The least length from `columns` up that is whole blocks. */
export const wholeBlocks = (weights: BlockType, columns: number): number =>
  Math.ceil(columns / blockFormats[weights].elements) * blockFormats[weights].elements;
