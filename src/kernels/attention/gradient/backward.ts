/**
 * Attention's backward pass, as in FlashAttention-2: each tile of scores is computed again and none is stored. A workgroup
 * owns a tile of one side, queries or keys, and walks the other, so no sum needs atomics. There are three passes:
 *
 * - `rows` finds each query's maximum, total and mean gradient. One log-sum-exp would lose the total beside a large maximum.
 * - `queries` gives the gradient of `q`, and of an additive mask.
 * - `keys` gives those of `k` and `v`, with every product transposed.
 */
import {
  accumulator,
  array,
  type ArrayType,
  atomic,
  type Block,
  f32,
  fold,
  inout,
  input,
  kernel,
  type Kernel,
  literal,
  make,
  memoised,
  output,
  type Ref,
  Shader,
  type ShaderBlock,
  type TileSums,
  u32,
  uniform,
  when,
} from '../../../index.js';
import { type Index, nanFrom, type Real } from '../../common/packet.js';
import { exponentOf, scalesFor } from '../../training/convert.js';
import { hidesKeys, LEAST_TOTAL, NO_SCORE, optionalBindings, sizesType, unlessInvalid } from '../masks.js';
import { hasInfinity } from './repair.js';
import {
  type BackwardPlan,
  type Handles,
  statisticsType,
  type WalkStep,
  unscaled,
  type Workgroup,
  workgroupOf,
} from './walk.js';

function bindingsOf(plan: BackwardPlan): object {
  const { element } = plan.method;
  const [factor, sums, isScaled] = [input(array(element)), output(array(f32)), element === 'f16'];
  const read = {
    statistics: input(statisticsType),
    ...(hidesKeys(plan) && { stray: uniform(u32) }),
    ...(isScaled && { exponent: uniform(u32) }),
  };
  const own = {
    rows: {
      found: output(statisticsType),
      ...(isScaled && { largest: inout(atomic(u32)) }),
      ...(plan.logSumExp && { dLogSumExp: input(array(f32)) }),
    },
    queries: { ...read, dq: sums, ...(plan.learnsMask && { dMask: inout(array(atomic(f32))) }) },
    keys: { ...read, dk: sums, dv: sums },
  };
  const shared = {
    sizes: uniform(sizesType),
    q: factor,
    k: factor,
    v: factor,
    dy: factor,
    ...(isScaled && { dyExponent: uniform(u32) }),
  };
  return { ...shared, ...optionalBindings({ ...plan, logSumExp: false }), ...own[plan.pass] };
}

/** Weights are at most 1, and f16 has more room for small ones if they are lifted. */
const LIFT = 2 ** 14;

function* findStatistics({ products, walk, rowOf, ownHead, first }: Workgroup, handles: Handles): ShaderBlock<void> {
  const { sizes, found, largest, dLogSumExp } = handles;
  const each = (value: number): Block<'f32', 'row'> => products.rowIndex.map(() => make(f32, value));
  const none = products.full(make(f32, 0)).partialSums();
  const start = { maxima: each(NO_SCORE), totals: none, sums: none, bounds: each(0) };
  const last = yield* walk(ownHead, start, function* (before, { scores: lazy, dWeights }) {
    const scores = yield* lazy.define();
    const maxima = before.maxima.max(yield* scores.rowMax());
    const [factors, weights] = [before.maxima.sub(maxima).exp2(), scores.sub(maxima).min(0).exp2()];
    return {
      maxima,
      totals: before.totals.fma(factors, weights.partialSums()),
      sums: before.sums.fma(factors, weights.mul(dWeights).partialSums()),
      bounds: largest === undefined ? before.bounds : before.bounds.max(yield* dWeights.abs().rowMax()),
    };
  });
  const inverses = (yield* last.totals.rowSum()).map((total) => literal(1).div(total.max(LEAST_TOTAL)));
  const ownRow = (own: Index): Index => rowOf(ownHead, first.add(own));
  // The gradient of a log-sum-exp by a score is that score's weight.
  const direct = products.rowIndex.map((own) => dLogSumExp?.at(ownRow(own)) ?? make(f32, 0));
  const means = (yield* last.sums.rowSum()).mul(inverses).sub(direct);
  for (const [part, values] of [last.maxima, inverses, means].entries())
    yield* values.forEachRow((value, own) =>
      when(first.add(own).lt(sizes.queries), found.at(ownRow(own)).at(part).store(value)),
    );
  if (largest !== undefined)
    yield* last.bounds.add(means.abs()).forEachRow((bound) => largest.atomicMax(exponentOf(bound)));
}

/** A tile's weights, and the gradients of its scores. */
function softmaxReversed(
  { statistics }: Handles,
  { queries, rowOf, isSeen, scores, dWeights }: WalkStep,
): Record<'weights' | 'dScores', Block> {
  const [maxima, inverses, means] = (['x', 'y', 'z'] as const).map((part) =>
    queries.map((query) => statistics.at(rowOf(query))[part]),
  ) as [Block, Block, Block];
  const weights = isSeen.select(scores.sub(maxima).min(0).exp2().mul(inverses), 0);
  return { weights, dScores: isSeen.select(weights.mul(dWeights.sub(means)), 0) };
}

function* addToMask(
  { sizes, dMask }: Handles,
  { batch, ownHead, part }: Workgroup,
  step: WalkStep,
  dScores: Block,
): ShaderBlock<void> {
  if (dMask === undefined) return;
  const own = dMask.offset(batch.mul(sizes.maskBatch).add(ownHead.mul(sizes.maskHead)));
  const additions: Shader<unknown>[] = [];
  const places = step.isSeen.and(part.eq(0)).select(step.queries.mul(sizes.maskQuery).add(step.keys), 2 ** 32 - 1);
  places.zip(dScores, (place, d) => (additions.push(when(place.ne(2 ** 32 - 1), own.at(place).atomicAdd(d))), d));
  for (const addition of additions) yield* addition;
}

export const backwardKernel = memoised((plan: BackwardPlan): Kernel => {
  const options = {
    name: `attention_reverse_${plan.pass}`,
    workgroup: [plan.invocations] as const,
    bindings: bindingsOf(plan) as Record<never, never>,
  };
  return kernel(options, function* (given) {
    const handles = given as Handles;
    const own = yield* workgroupOf(plan, handles);
    if (plan.pass === 'rows') return yield* findStatistics(own, handles);
    const { sizes, exponent, stray } = handles;
    const outputs = yield* accumulator(plan.method, { rows: plan.rows, columns: plan.width });
    const [up, lift] = exponent === undefined ? [1, 1] : [scalesFor(exponent).up, LIFT];
    function* store(
      to: Ref<ArrayType<'f32'>>,
      side: 'queries' | 'keys',
      sums: TileSums,
      first: Real,
      second: Real | number,
    ): ShaderBlock<void> {
      const values = (yield* outputs.block(sums)).mul(first).mul(second);
      // A NaN leaves the token to the repair.
      const unlessStray = (value: Real): Real =>
        stray === undefined ? value : hasInfinity(stray).select(nanFrom(stray), value);
      yield* outputs.store(
        own.matrixOf(to, side, own.ownHead),
        own.corner,
        values.map((value) => unlessInvalid(own.lengths, unlessStray(value))),
      );
    }
    const scale = sizes.scale.mul(Math.LN2);
    if (plan.pass === 'queries') {
      const { dq } = yield* own.walk(own.ownHead, { dq: outputs.zeros }, function* ({ dq }, step) {
        const dScores = yield* softmaxReversed(handles, step).dScores.define();
        yield* addToMask(handles, own, step, dScores);
        return { dq: yield* outputs.multiply(dScores.mul(up), step.tiles[0], dq) };
      });
      return yield* store(handles.dq, 'queries', dq, scale, unscaled(exponent));
    }
    const { dk, dv } = yield* fold(sizes.group, { dk: outputs.zeros, dv: outputs.zeros }, (before, nth) =>
      own.walk(own.ownHead.mul(sizes.group).add(nth), before, function* ({ dk, dv }, step) {
        const { weights, dScores } = softmaxReversed(handles, step);
        return {
          dv: yield* outputs.multiply(weights.mul(lift), step.tiles[1], dv),
          dk: yield* outputs.multiply(dScores.mul(up), step.tiles[0], dk),
        };
      }),
    );
    yield* store(handles.dk, 'keys', dk, scale, unscaled(exponent));
    return yield* store(handles.dv, 'keys', dv, make(f32, 1 / lift), unscaled(handles.dyExponent));
  });
});
