/**
 * Positions that a kernel reads from a buffer. One past the end of its table or cache has no right answer. The host
 * refuses it where it wrote the position itself; otherwise the kernel asserts, and gives NaN.
 */
import { lastWritten } from '../../gpu/last-written.js';
import { type Exp, f32, Gpu, type GpuBlock } from '../../index.js';
import { type DeviceArray, refuse } from '../collective/sizes.js';

/** A NaN, made at run time since WGSL has no such constant. */
export const nanFrom = (word: Exp<'u32'>): Exp<'f32'> => word.or(0x7fc00000).bitcast(f32);

/** Refuses a position of `limit` or more among the first `count`. It waits for the device only to confirm a fault. */
export function* demandPositions(
  who: string,
  positions: DeviceArray<'u32'>,
  { count, limit, remedy }: { readonly count: number; readonly limit: number; readonly remedy: string },
): GpuBlock<void> {
  const firstPast = (values: Uint32Array): number => values.findIndex((value, i) => i < count && value >= limit);
  if (firstPast(new Uint32Array(lastWritten(positions.range))) < 0) return;
  // A recording cannot read, and its positions are those of each replay.
  const read = yield* Gpu.attempt(positions.read());
  if (read._tag === 'Left') return;
  const at = firstPast(read.right);
  if (at >= 0) refuse(who, `positions[${at}] is ${read.right[at]}, and must be below ${limit}. ${remedy}`);
}

/** The number of tokens or sequences where the option for it is left out: one, unless the buffers suggest more. */
export function oneUnlessAmbiguous(who: string, option: string, ...room: number[]): 1 {
  const most = Math.floor(Math.min(...room));
  return most > 1
    ? refuse(who, `the buffers have room for ${most} ${option}. Say how many there are, with ${option}`)
    : 1;
}
