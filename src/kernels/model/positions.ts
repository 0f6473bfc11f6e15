/**
 * Positions that a kernel reads from a buffer. One past the end of its table or cache has no right answer. The host
 * refuses it where it wrote the position itself; otherwise the kernel asserts, and gives NaN.
 */
import { blamed, blaming } from '../../gpu/error.js';
import { demandBelow } from '../../gpu/device/index-limit.js';
import { type Exp, f32, type GpuBlock, type GpuError, gpuError } from '../../index.js';
import type { Site } from '../../shader/site.js';
import { type DeviceArray, refuse } from '../collective/sizes.js';

/** A NaN, made at run time since WGSL has no such constant. */
export const nanFrom = (word: Exp<'u32'>): Exp<'f32'> => word.or(0x7fc00000).bitcast(f32);

interface Room {
  readonly count: number;
  readonly limit: number;
  readonly remedy: string;
}

/** Refuses a position of `limit` or more among the first `count`. Bind the view that it gives, and replays are checked too. */
export function* positionsBelow(
  who: string,
  site: Site,
  positions: DeviceArray<'u32'>,
  { count, limit, remedy }: Room,
): GpuBlock<DeviceArray<'u32'>> {
  const indices = positions.slice(0, count);
  const fault = (at: number, value: number): GpuError =>
    blamed(
      site,
      gpuError('invalid-argument', `${who}: positions[${at}] is ${value}, and must be below ${limit}. ${remedy}.`),
    );
  yield* demandBelow({ indices, limit, fault });
  return indices;
}

/** The number of tokens or sequences where the option for it is left out: one, unless the buffers suggest more. */
export function oneUnlessAmbiguous(who: string, site: Site, option: string, ...room: number[]): 1 {
  const most = Math.floor(Math.min(...room));
  if (!(most > 1)) return 1;
  return blaming(site, () =>
    refuse(who, `the buffers have room for ${most} ${option}. Say how many there are, with ${option}`),
  );
}
