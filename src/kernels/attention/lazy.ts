/**
 * Flash attention's inner loop for subgroup matrices, whose sums can be rescaled only through workgroup memory. The running
 * maxima stay as they are until a weight would grow too large. A vote of the workgroup says when.
 */
import {
  array,
  choose,
  type Exp,
  laneId,
  pipeline,
  Shader,
  subgroup,
  subgroupId,
  u32,
  when,
  workgroupMemory,
} from '../../index.js';
import { times } from '../common/packet.js';
import { NO_SCORE } from './masks.js';
import { rescaled, type Running, startOf, weightsOf } from './softmax.js';
import type { Walk } from './walk.js';

/** Weights up to 2 to this power are safe in f16. */
const HEADROOM = 15;

/** Whether any invocation of the workgroup says so. A word for each subgroup takes a barrier less than an atomic. */
const vote = (condition: Exp<'bool'>, subgroups: number): Shader<Exp<'bool'>> =>
  Shader.gen(function* () {
    const votes = yield* workgroupMemory(array(u32, subgroups), { label: 'votes', uninitialized: true });
    const own = yield* subgroup.any(condition);
    yield* when(laneId.eq(0), votes.at(subgroupId.rem(subgroups)).store(own.to(u32)));
    const all = yield* votes.uniformLoad();
    return times(subgroups, (i) => all.at(i))
      .reduce((a, b) => a.or(b))
      .ne(0);
  });

/** If it `speculates`, a step is weighed before the vote, while the next tiles are on their way, and again if the maxima rise. */
export const walkLazily = (
  { element, steps, queries, keys, values, scores, outputs, masksAt, scale }: Walk,
  { subgroups, speculates }: { readonly subgroups: number; readonly speculates: boolean },
): Shader<Running> =>
  pipeline(steps, { k: keys, v: values(0) }, startOf(scores, outputs), function* (before, { k, v }, step) {
    const masked = yield* masksAt(step, false);
    const products = yield* masked(yield* scores.block(yield* scores.multiply(queries, k.transposed)));
    const raised = before.maxima.max(yield* products.rowMax());
    // A row that has seen no key has nothing to rescale.
    const kept = before.maxima.gt(NO_SCORE).select(before.maxima, raised);
    const rise = raised.sub(kept).mul(scale);
    const [overflows, factors] = [rise.gt(HEADROOM), rise.neg().exp2()];
    if (!speculates) {
      const { maxima, totals, sums } = yield* choose<Running>(
        yield* vote(overflows.anyHeld(), subgroups),
        function* () {
          return {
            maxima: raised,
            totals: before.totals.mul(factors),
            sums: yield* rescaled(outputs, before.sums, factors),
          };
        },
        { ...before, maxima: kept },
      );
      const weights = yield* weightsOf(products, maxima, scale);
      return { maxima, totals: totals.add(weights.partialSums()), sums: yield* outputs.multiply(weights, v, sums) };
    }
    const weights = yield* weightsOf(products, overflows.select(raised, kept), scale);
    const totals = yield* before.totals.add(weights.partialSums()).define();
    const held = yield* outputs.hold(weights, element);
    return yield* choose<Running>(
      yield* vote(overflows.anyHeld(), subgroups),
      function* () {
        const lowered = yield* weightsOf(products, raised, scale);
        const left = yield* outputs.hold(lowered, element);
        const sums = yield* outputs.multiply(left, v, yield* rescaled(outputs, before.sums, factors));
        return { maxima: raised, totals: before.totals.fma(factors, lowered.partialSums()), sums };
      },
      function* () {
        return { maxima: kept, totals, sums: yield* outputs.multiply(held, v, before.sums) };
      },
    );
  });
