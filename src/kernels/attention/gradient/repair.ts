/**
 * A hidden pair's score has a gradient of 0, but a product of tiles still multiplies the other token by that, and 0 times a
 * NaN is NaN. So a token whose gradient is not finite gets it again, one pair at a time, from the pairs that count.
 * WGSL leaves 0 times an infinity undefined, so where a factor is infinite no product is trusted, and every token is redone.
 */
import {
  array,
  type ArrayType,
  atomic,
  type Device,
  type DeviceBuffer,
  type Exp,
  f32,
  type Float,
  fold,
  forRange,
  globalId,
  type GpuBlock,
  inout,
  input,
  kernel,
  type Kernel,
  make,
  memoised,
  type Ref,
  returnEarly,
  type Shader,
  u32,
  uniform,
  when,
} from '../../../index.js';
import type { DeviceArray } from '../../common/arguments.js';
import type { Index, Real } from '../../common/packet.js';
import {
  type Features,
  featuresOf,
  HIDDEN,
  optionalBindings,
  sequenceOf,
  sizesOf,
  sizesType,
  withMask,
} from '../masks.js';
import { isFinite } from '../repair.js';
import type { AttentionShape } from '../shape.js';
import { type Handles, statisticsType, unscaled } from './walk.js';

type Token = Exp<ArrayType<Float>>;

type Side = 'queries' | 'keys';

/** Bits of what a search finds. */
const [NOT_FINITE, INFINITE] = [1, 2];

export const hasInfinity = (stray: Index): Exp<'bool'> => stray.and(INFINITE).ne(0);

const searchKernel = memoised((features: Features, side: Side, element: Float, headSize: number): Kernel => {
  const bindings = {
    ...{ sizes: uniform(sizesType), x: input(array(element)), found: inout(atomic(u32)) },
    ...optionalBindings(features),
  };
  return kernel({ name: 'attention_search', workgroup: [128], bindings }, (handles) => {
    const { sizes, x, found } = handles;
    const tokens = globalId.x.div(sizes.kvHeads.mul(side === 'keys' ? 1 : sizes.group).mul(headSize));
    const [token, batch] = [tokens.rem(sizes[side]), tokens.div(sizes[side])];
    return when(batch.lt(sizes.batches), () => {
      const value = x.at(globalId.x).to(f32);
      return when(isFinite(value).not(), function* () {
        const lengths = yield* sequenceOf(features, handles, batch, make(u32, 0));
        const kind = value.bitcast(u32).shl(9).eq(0).select(INFINITE, NOT_FINITE, u32);
        yield* when(token.lt(lengths[side]), found.atomicOr(kind));
      });
    });
  });
});

/** A u32 that is not 0 if a NaN or an infinity is among one side's tokens in any of `all`. Padding does not count. */
export function* strayAmong(
  device: Device,
  shape: AttentionShape,
  side: Side,
  all: readonly DeviceArray<Float>[],
  lengths: object,
): GpuBlock<DeviceBuffer> {
  const { batches, kvHeads, group, headSize } = shape;
  const features: Features = { ...featuresOf(shape), mask: 'none', logSumExp: false };
  const invocations = batches * shape[side] * kvHeads * (side === 'keys' ? 1 : group) * headSize;
  const found = yield* device.zeros(atomic(u32));
  for (const x of all)
    yield* device.dispatch(
      searchKernel(features, side, x.type.element, headSize),
      { sizes: sizesOf(shape), x, found, ...lengths },
      { invocations },
    );
  return found.as(u32);
}

/** `stray` is that of the other side's factors. An invocation takes one head of one token of its side. */
export const repairKernel = memoised((features: Features, side: Side, element: Float, headSize: number): Kernel => {
  const [factor, sums, ownsKeys] = [input(array(element)), inout(array(f32)), side === 'keys'];
  const bindings: object = {
    ...{ sizes: uniform(sizesType), q: factor, k: factor, v: factor, dy: factor, statistics: input(statisticsType) },
    stray: uniform(u32),
    ...(element === 'f16' && { dyExponent: uniform(u32) }),
    ...optionalBindings({ ...features, logSumExp: false }),
    ...(ownsKeys ? { dk: sums, dv: sums } : { dq: sums }),
  };
  const options = { name: `attention_repair_${side}`, workgroup: [64] as const };
  return kernel({ ...options, bindings: bindings as Record<never, never> }, (given) => {
    const handles = given as Handles & { readonly stray: Index };
    const { sizes, statistics } = handles;
    const heads = sizes.kvHeads.mul(sizes.group);
    const [row, ownHeads] = [globalId.x, ownsKeys ? sizes.kvHeads : heads];
    const [ownHead, tokens] = [row.rem(ownHeads), row.div(ownHeads)];
    const [token, batch] = [tokens.rem(sizes[side]), tokens.div(sizes[side])];
    const [own, values] = (ownsKeys ? [handles.dk, handles.dv] : [handles.dq]).map((all) =>
      all.offset(row.mul(headSize)),
    ) as [Ref<ArrayType<'f32'>>, Ref<ArrayType<'f32'>>?];
    const results = values === undefined ? [own] : [own, values];
    const dot = (a: Token, b: Token): Shader<Real> =>
      fold(headSize, make(f32, 0), (sum, i) => a.at(i).to(f32).fma(b.at(i).to(f32), sum));
    const add = (to: Ref<ArrayType<'f32'>>, from: Token, by: Real): Shader<unknown> =>
      forRange(headSize, (i) => to.at(i).addAssign(from.at(i).to(f32).mul(by)));

    const countFinite = (): Shader<Index> =>
      fold(headSize, make(u32, 0), function* (count, i) {
        for (const result of results) count = count.add(isFinite(yield* result.at(i).load()).select(1, 0, u32));
        return count;
      });

    function* addPair(head: Index, query: Index, key: Index, added: Real) {
      const queryRow = batch.mul(sizes.queries).add(query).mul(heads).add(head);
      const keyRow = batch.mul(sizes.keys).add(key).mul(sizes.kvHeads).add(head.div(sizes.group));
      const [q, dy] = [handles.q.offset(queryRow.mul(headSize)), handles.dy.offset(queryRow.mul(headSize))];
      const [k, v] = [handles.k.offset(keyRow.mul(headSize)), handles.v.offset(keyRow.mul(headSize))];
      const [{ x: maximum, y: inverse, z: mean }, down] = [statistics.at(queryRow), unscaled(handles.dyExponent)];
      const score = withMask(yield* dot(q, k), sizes.scale, added);
      const weight = score.sub(maximum).min(0).exp2().mul(inverse);
      const dScore = weight.mul((yield* dot(dy, v)).mul(down).sub(mean));
      yield* add(own, ownsKeys ? q : k, dScore.mul(sizes.scale.mul(Math.LN2)));
      if (values !== undefined) yield* add(values, dy, weight.mul(down));
      // Pairs that count can make every sum NaN, and then there is nothing to mend.
      yield* when(isFinite(dScore).not(), function* () {
        yield* when((yield* countFinite()).eq(0), returnEarly());
      });
    }

    return when(handles.stray.ne(0).and(batch.lt(sizes.batches)), function* () {
      const { isValid } = yield* sequenceOf(features, handles, batch, make(u32, 0));
      const isSound = (yield* countFinite()).eq(results.length * headSize);
      // The NaN of a length out of range must stay.
      yield* when(isSound.not().and(isValid ?? true), function* () {
        for (const result of results) yield* forRange(headSize, (i) => result.at(i).store(0));
        yield* forRange(ownsKeys ? sizes.group : 1, function* (nth) {
          const head = ownsKeys ? ownHead.mul(sizes.group).add(nth) : ownHead;
          const { queries, keys, first, end, mask } = yield* sequenceOf(features, handles, batch, head);
          yield* forRange(ownsKeys ? queries : keys, (other) => {
            const [query, key] = ownsKeys ? [other, token] : [token, other];
            const added = mask?.data.at(query.mul(mask.stride).add(key)).to(f32) ?? make(f32, 0);
            const isSeen = key
              .ge(first(query))
              .and(key.lt(end(query)))
              .and(query.lt(queries))
              .and(added.le(HIDDEN).not());
            return when(isSeen, () => addPair(head, query, key, added));
          });
        });
      });
    });
  });
});
