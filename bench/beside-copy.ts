/** A measurement of bytes moved, beside the device's copy bandwidth. */
import { rateOf } from './baselines.js';
import type { Bench, Measurement } from './case.js';

const COPIED = 2 ** 28;

export const besideCopy = async (
  bench: Bench,
  bytes: number,
  milliseconds: number,
  variant?: string,
): Promise<Measurement> => ({
  variant,
  value: bytes / 1e6 / milliseconds,
  unit: 'GB/s',
  baseline: 'copy',
  baselineValue: rateOf((8 * COPIED) / 1e6, await bench.baselines.time('device_copy', { count: COPIED })),
});
