/**
 * Wide loads from blocks that are not aligned. A run of bytes is covered by aligned loads, and the bytes that spill into
 * the last are masked into the place of those before the run in the first. So nothing is shifted, and the run is rotated.
 */
import type { Exp } from '../../shader/expressions/exp-types.js';
import { make } from '../../shader/expressions/make.js';
import { u32 } from '../../types/type.js';
import type { Bits, BlockFormat } from '../blocks.js';

type Word = Exp<'u32'>;

/** In each `run` of neighbours, the weight that is decoded at position `p` is the one at `(p - by) mod run`. */
export interface WeightRotation {
  readonly run: number;
  readonly by: Exp<'u32'>;
  /** `by` is a multiple of `step` and less than `unit`, which is also the bytes of a load. All are powers of two. */
  readonly step: number;
  readonly unit: number;
}

export const alignmentOf = (...bytes: number[]): number =>
  [16, 8, 4, 2].find((unit) => bytes.every((count) => count % unit === 0)) ?? 1;

/**
 * For the elements that `mask` spans from `index`, in rows whose bytes `alignment` divides. Undefined where it gains nothing,
 * or where the quants have more than `mostParts`, each of which takes the registers of two wide loads.
 */
export function rotationOf(
  { bytes, elements, quant, scale }: BlockFormat,
  index: Word,
  mask: number,
  alignment: number,
  mostParts: number,
): WeightRotation | undefined {
  const [run, start] = [alignmentOf(mask + 1), (quant.parts[0] as Bits).bit / 8];
  const [unit, step] = [alignmentOf(run, alignment), alignmentOf(bytes, start)];
  const turnsAlike = quant.parts.every(({ bit, steps }) => steps[0]?.stride === 8 && (bit / 8 - start) % 16 === 0);
  const gains = scale.length > 0 && quant.parts.length <= mostParts && turnsAlike && step < 4 && unit >= 4;
  return gains ? { run, step, unit, by: index.div(elements).mul(bytes).add(start).rem(unit) } : undefined;
}

/** Word `nth` of a rotated run, from that word of its first load and of its last. */
export function merged({ by }: WeightRotation, nth: number, first: Word, last: Word): Word {
  const spilled = by.max(4 * nth).sub(4 * nth);
  const kept = spilled.lt(4).select(make(u32, 0xffffffff).shl(spilled.mul(8)), 0);
  return first.xor(last).and(kept).xor(last);
}
