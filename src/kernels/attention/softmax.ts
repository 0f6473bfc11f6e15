/** The online softmax on blocks: weights are taken against each row's running maximum, and the sums follow it as it rises. */
import { type Accumulator, type Block, f32, make, type RowVector, Shader, type TileSums, u32 } from '../../index.js';
import type { Real } from '../common/packet.js';
import { NO_SCORE } from './masks.js';

/** Each row's running maximum, and the partial sums of its weights and of its weighted values. */
export type Running = { readonly maxima: RowVector; readonly totals: Block; readonly sums: TileSums };

/** The weights of a block of scores, and the state to which their products with the values are to be added. */
export type Weighed = { readonly weights: Block; readonly running: Running };

export const startOf = (scores: Accumulator, outputs: Accumulator): Running => ({
  maxima: scores.rowIndex.map(() => make(f32, NO_SCORE)),
  totals: scores.full(make(f32, 0)).partialSums(),
  sums: outputs.zeros,
});

/**
 * The fused multiply-add leaves the rounding error of `maximum * scale` in the exponent. Past 2^26 that could overflow a
 * weight, so such a row takes the power of two below `scale`, whose products are exact. Its scores are equal or
 * several units apart, and were rounded by as much.
 */
const exactScale = (maximum: Real, scale: Real): Real =>
  maximum
    .mul(scale)
    .abs()
    .lt(2 ** 26)
    .select(scale, scale.bitcast(u32).and(0x7f800000).bitcast(f32));

export function weightsOf(scores: Block, maxima: RowVector, scale: Real): Shader<Block> {
  const scales = maxima.map((maximum) => exactScale(maximum, scale));
  return scores.fma(scales, maxima.mul(scales).neg()).exp2().define();
}

export const rescaled = (outputs: Accumulator, sums: TileSums, factors: RowVector): Shader<TileSums> =>
  Shader.gen(function* () {
    return yield* outputs.from((yield* outputs.block(sums)).mul(factors));
  });

/** One step. The sums are rescaled last, since that waits for a product that is under way. */
export const weigh = (outputs: Accumulator, before: Running, scores: Block, scale: Real): Shader<Weighed> =>
  Shader.gen(function* () {
    const maxima = before.maxima.max(yield* scores.rowMax());
    const factors = before.maxima.sub(maxima).mul(scale).exp2();
    const weights = yield* weightsOf(scores, maxima, scale);
    const totals = yield* before.totals.fma(factors, weights.partialSums()).define();
    return { weights, running: { maxima, totals, sums: yield* rescaled(outputs, before.sums, factors) } };
  });
