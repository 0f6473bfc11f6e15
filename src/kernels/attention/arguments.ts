/** The options that both forms of attention take, and what is wrong with bad ones. Failures are thrown `GpuError`s. */
import type { ArrayType, DeviceBuffer, Float } from '../../index.js';
import { demandCounts, demandLengths, elementOf, refuse } from '../collective/sizes.js';
import { type HeadShape, MOST_HEAD_SIZE } from './shape.js';

/** The heads of an attention. */
export interface HeadOptions {
  /** 1 by default. */
  readonly batches?: number;
  readonly heads: number;
  /** Heads of keys and values, each shared by as many neighbouring query heads. By default, `heads`. */
  readonly kvHeads?: number;
  /** Up to 256. */
  readonly headSize: number;
  /** What scores are multiplied by: above 0, and `1 / sqrt(headSize)` by default. */
  readonly scale?: number;
}

export type Buffers = Readonly<Record<'q' | 'k' | 'v' | 'y', DeviceBuffer<ArrayType<'f32' | 'f16'>>>>;

/** Its `element` is that of the keys and values. `q` and `y` must hold `queryElement`, or else the same. */
export function headShapeOf(
  who: string,
  buffers: Buffers,
  { batches = 1, heads, kvHeads = heads, headSize, scale = 1 }: HeadOptions,
  [queries, keys]: readonly [number, number],
  queryElement?: Float,
): HeadShape {
  demandCounts(who, { batches, heads, kvHeads, headSize });
  if (headSize > MOST_HEAD_SIZE) refuse(who, `headSize is at most ${MOST_HEAD_SIZE}; got ${headSize}`);
  if (heads > 0 && heads % kvHeads !== 0)
    refuse(who, `heads must be a multiple of kvHeads; got ${heads} and ${kvHeads}`);
  if (!(scale >= 2 ** -24 && scale <= 2 ** 24))
    refuse(who, `scale must lie between 2^-24 and 2^24; got ${String(scale)}`);
  const element = elementOf(who, 'k', buffers.k);
  if (!['f16', 'f32'].includes(element)) refuse(who, 'k must be an array of f16 or of f32');
  for (const name of ['q', 'k', 'v', 'y'] as const) {
    const [wanted, rows] =
      name === 'k' || name === 'v' ? [element, keys * kvHeads] : [queryElement ?? element, queries * heads];
    const length = batches * rows * headSize;
    if (elementOf(who, name, buffers[name]) !== wanted) refuse(who, `${name} must be an array of ${wanted}`);
    if (length >= 2 ** 31) refuse(who, `${name} would have ${length} elements, and the limit is 2^31. Split the batch`);
    demandLengths(who, { [name]: [buffers[name], length] });
  }
  return { batches, keys, kvHeads, group: heads === 0 ? 0 : heads / kvHeads, headSize, element };
}
