/**
 * Wide loads from blocks that are not aligned. A run of bytes is covered by aligned loads, and the bytes that spill into
 * the last are masked into the place of those before the run in the first. So nothing is shifted, and the run is rotated.
 */
import type { Exp } from '../../shader/expressions/exp-types.js';
import { make } from '../../shader/expressions/make.js';
import { range } from '../../types/inspect.js';
import { u32 } from '../../types/type.js';
import type { Bits, BlockFormat } from '../blocks.js';

type Word = Exp<'u32'>;

/** In each `run` of neighbours, the weight that is decoded at position `p` is the one at `(p - by) mod run`. */
export interface WeightRotation {
  readonly run: number;
  readonly by: Exp<'u32'>;
  /** `by` is a multiple of `step` and less than `unit`. All are powers of two. Under a `step` of 4, a load is `unit` bytes. */
  readonly step: number;
  readonly unit: number;
  /** Every row's decoding uses these. `define` them before a loop over rows, or it may work them out in each pass. */
  readonly masks: readonly Exp<'u32'>[];
}

export const alignmentOf = (...bytes: number[]): number =>
  [16, 8, 4, 2].find((unit) => bytes.every((count) => count % unit === 0)) ?? 1;

/**
 * Whether the loads of a rotated block start with the one that holds its scale, which then needs none of its own. That is
 * no more loads where the block is a scale of one or two bytes and then whole runs.
 */
export const loadsScale = ({ bytes, elements, quant }: BlockFormat, mask: number, unit: number): boolean =>
  unit === 16 && mask + 1 === elements && quant.parts[0]?.bit === 8 * alignmentOf(bytes);

/**
 * Where runs are read word by word, neighbouring pieces start at different words. That costs nothing, and their activations,
 * which must be rotated to match, then come from different banks of the cache.
 */
const staggered = (index: Word): WeightRotation => ({
  run: 16,
  step: 4,
  unit: 16,
  by: index.div(128).rem(4).mul(4),
  masks: [],
});

/** For the elements that `mask` spans from `index`, in rows whose bytes `alignment` divides. Undefined where it gains nothing. */
export function rotationOf(
  format: BlockFormat,
  index: Word,
  mask: number,
  alignment: number,
): WeightRotation | undefined {
  const { bytes, elements, quant, scale } = format;
  const [run, start] = [alignmentOf(mask + 1), (quant.parts[0] as Bits).bit / 8];
  // Wide loads of two parts would take too many registers.
  const [unit, step] = [alignmentOf(run, alignment, quant.parts.length > 1 ? 4 : 16), alignmentOf(bytes, start)];
  const turnsAlike = quant.parts.every(({ bit, steps }) => steps[0]?.stride === 8 && (bit / 8 - start) % 16 === 0);
  if (scale.length === 0 || !turnsAlike) return undefined;
  if (step === 4 && run === 16 && elements > 128) return staggered(index);
  if (step >= 4 || unit < 4) return undefined;
  const by = index.div(elements).mul(bytes).add(start).rem(unit);
  const from = loadsScale(format, mask, unit) ? by.add(15).rem(16).add(1) : by;
  return { run, step, unit, by, masks: range(unit / 4).map((nth) => bytesFrom(from, nth)) };
}

/** The bytes of a load's word `nth` that lie at `by` or later. */
function bytesFrom(by: Word, nth: number): Word {
  const spilled = by.max(4 * nth).sub(4 * nth);
  return spilled.lt(4).select(make(u32, 0xffffffff).shl(spilled.mul(8)), 0);
}

/** Word `nth` of a rotated run, from that word of its first load and of its last. */
export const merged = ({ masks }: WeightRotation, nth: number, first: Word, last: Word): Word =>
  first
    .xor(last)
    .and(masks[nth] as Word)
    .xor(last);
