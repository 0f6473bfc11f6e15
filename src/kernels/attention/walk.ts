/** Flash attention's inner loop, in its two forms: a tile of queries meets one tile of keys and values at each step. */
import {
  type Accumulator,
  type Block,
  type Exp,
  f32,
  type Float,
  type HeldFactor,
  make,
  pipeline,
  type PipelineOperand,
  Shader,
  type Tile,
} from '../../index.js';
import type { Index } from '../common/packet.js';
import { type Running, startOf, weigh, type Weighed } from './softmax.js';

export interface Walk {
  readonly element: Float;
  readonly steps: Index;
  readonly queries: Tile | HeldFactor;
  readonly keys: PipelineOperand<Tile>;
  /** The values of the step that is `lag` before the pipeline's. */
  readonly values: (lag: number) => PipelineOperand<Tile>;
  readonly scores: Accumulator;
  readonly outputs: Accumulator;
  /** Starts to load a step's masks, and gives what applies them to its scores. `isLater` promises that the step is not the first. */
  readonly masksAt: (step: Index, isLater: boolean) => Shader<(scores: Block) => Shader<Block>>;
  /** What is left to multiply those by, for `exp2`. */
  readonly scale: Exp<'f32'>;
}

export const walk = ({ steps, queries, keys, values, scores, outputs, masksAt, scale }: Walk): Shader<Running> =>
  pipeline(steps, { k: keys, v: values(0) }, startOf(scores, outputs), function* (before, { k, v }, step) {
    const masked = yield* masksAt(step, false);
    const products = yield* scores.block(yield* scores.multiply(queries, k.transposed));
    const { weights, running } = yield* weigh(outputs, before, yield* masked(products), scale);
    return { ...running, sums: yield* outputs.multiply(weights, v, running.sums) };
  });

/** The same with the values a step late, as in FlashAttention-3: both products start together, and the second hides the softmax. */
export const walkAhead = (loop: Walk): Shader<Running> =>
  Shader.gen(function* () {
    const { element, steps, queries, keys, values, scores, outputs, masksAt, scale } = loop;
    // Weights wait for the next step in the factors' type. As f32 they would be copied out of the way of its scores.
    const rounded = ({ weights, running }: Weighed) => ({ weights: weights.to(element), running });
    const start = { weights: scores.full(make(f32, 0)), running: startOf(scores, outputs) };
    const first = yield* pipeline(1, { k: keys }, rounded(start), function* (_, { k }, step) {
      const masked = yield* masksAt(step, false);
      const products = yield* scores.block(yield* scores.multiply(queries, k.transposed));
      return rounded(yield* weigh(outputs, start.running, yield* masked(products), scale));
    });
    const later = { from: 1, to: steps.max(1), turns: true };
    const last = yield* pipeline(later, { k: keys, v: values(1) }, first, function* (before, { k, v }, step) {
      const masked = yield* masksAt(step, true);
      const weights = yield* outputs.hold(before.weights, element);
      const products = yield* scores.multiply(queries, k.transposed, scores.zeros, { overlap: true });
      const sums = yield* outputs.multiply(weights, v, before.running.sums, { overlap: true });
      const own = yield* masked(yield* scores.block(products));
      return rounded(yield* weigh(outputs, { ...before.running, sums }, own, scale));
    });
    const final = { from: later.to, to: later.to.add(1) };
    return yield* pipeline(final, { v: values(1) }, last.running, function* (running, { v }) {
      return { ...running, sums: yield* outputs.multiply(last.weights, v, running.sums) };
    });
  });
