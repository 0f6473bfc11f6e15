/** The options that both forms of attention take, and what is wrong with bad ones. Failures are thrown `GpuError`s. */
import { demandCounts, refuse } from '../common/arguments.js';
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

export function headSizesOf(
  { batches = 1, heads, kvHeads = heads, headSize, scale = 1 }: HeadOptions,
  keys: number,
): Omit<HeadShape, 'element'> {
  demandCounts({ batches, heads, kvHeads, headSize });
  if (headSize > MOST_HEAD_SIZE) refuse(`headSize is at most ${MOST_HEAD_SIZE}; got ${headSize}`);
  if (heads > 0 && heads % kvHeads !== 0) refuse(`heads must be a multiple of kvHeads; got ${heads} and ${kvHeads}`);
  if (!(scale >= 2 ** -24 && scale <= 2 ** 24)) refuse(`scale must lie between 2^-24 and 2^24; got ${String(scale)}`);
  return { batches, keys, kvHeads, group: heads === 0 ? 0 : heads / kvHeads, headSize };
}

/** The buffers that were given, to be bound. */
export const present = <B extends object>(buffers: B): B =>
  Object.fromEntries(Object.entries(buffers).filter(([, each]) => each !== undefined)) as B;
