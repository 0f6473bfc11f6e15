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
  type Exp,
  f32,
  type Float,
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
  staged,
  type Tile,
  type TileMethod,
  type TileSums,
  u32,
  uniform,
  vec,
  when,
  workgroupId,
  workgroupTile,
} from '../../../index.js';
import { exponentOf, scalesFor } from '../../training/convert.js';
import { columnsFor } from '../flash.js';
import {
  excess,
  type Features,
  HIDDEN,
  LEAST_TOTAL,
  MASKED,
  NO_SCORE,
  optionalBindings,
  type Sequence,
  sequenceOf,
  type SharedHandles,
  sizesType,
  unlessInvalid,
  withMask,
} from '../masks.js';

type Index = Exp<'u32'>;
type Real = Exp<'f32'>;

/** A workgroup owns `rows` tokens, walks `walked` at a time, and takes a head's columns `width` at a time. */
export interface BackwardTiling extends Readonly<
  Record<'invocations' | 'rows' | 'walked' | 'width' | 'stages', number>
> {
  readonly method: TileMethod;
}

export interface BackwardPlan extends Features, BackwardTiling {
  readonly pass: 'rows' | 'queries' | 'keys';
  readonly headSize: number;
  readonly learnsMask: boolean;
}

/** For each query: its greatest score, 1 over its total weight, and the weighted mean of its weights' gradients. */
export const statisticsType = array(vec(4, f32));

interface Handles extends SharedHandles, Readonly<Record<'q' | 'k' | 'v' | 'dy', Exp<ArrayType<Float>>>> {
  /** In f16, `dy` is scaled, and so are the scores' gradients, each by the exponent of its largest. */
  readonly dyExponent?: Index;
  readonly exponent?: Index;
  readonly largest?: Ref<'atomic<u32>'>;
  readonly dLogSumExp?: Exp<ArrayType<'f32'>>;
  readonly statistics: Exp<typeof statisticsType>;
  readonly found: Ref<typeof statisticsType>;
  readonly dq: Ref<ArrayType<'f32'>>;
  readonly dk: Ref<ArrayType<'f32'>>;
  readonly dv: Ref<ArrayType<'f32'>>;
  readonly dMask?: Ref<ArrayType<'atomic<f32>'>>;
}

function bindingsOf(plan: BackwardPlan): object {
  const [factor, sums, isScaled] = [
    input(array(plan.method.element)),
    output(array(f32)),
    plan.method.element === 'f16',
  ];
  const read = { statistics: input(statisticsType), ...(isScaled && { exponent: uniform(u32) }) };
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

/** One tile of scores, for one head. */
interface Step {
  readonly sequence: Sequence;
  readonly queries: Block<'u32'>;
  readonly keys: Block<'u32'>;
  /** The number of each query's row among all. */
  readonly rowOf: (query: Index) => Index;
  readonly isSeen: Block<'bool'>;
  /** In the units of `exp2`. */
  readonly scores: Block;
  /** The gradients of the weights. */
  readonly dWeights: Block;
  /** The walked side's factors of those two, at this workgroup's columns. */
  readonly tiles: readonly [Tile, Tile];
}

/** Weights are at most 1, and f16 has more room for small ones if they are lifted. */
const LIFT = 2 ** 14;

function* workgroupOf(plan: BackwardPlan, handles: Handles) {
  const { method, rows, walked, width, headSize, stages } = plan;
  const [{ sizes }, ownsKeys, parts] = [handles, plan.pass === 'keys', Math.ceil(columnsFor(headSize) / width)];
  const heads = sizes.kvHeads.mul(sizes.group);
  const shares = plan.pass === 'rows' ? 1 : parts;
  const [first, part, ownHead, batch] = [
    workgroupId.x.div(shares).mul(rows),
    workgroupId.x.rem(shares),
    workgroupId.y,
    workgroupId.z,
  ];
  const tile = (count: number, label: string, copies = 1): Shader<Tile> =>
    workgroupTile(method, { rows: count, columns: width, stages: copies, label });
  const ownTiles = [yield* tile(rows, 'own'), yield* tile(rows, 'ownValues')] as const;
  const walkedTiles = [yield* tile(walked, 'walked', stages), yield* tile(walked, 'walkedValues', stages)] as const;
  const products = yield* accumulator(method, { rows, columns: walked });
  const lengths = yield* sequenceOf(plan, handles, batch, make(u32, 0));

  /** Tokens past the sequence's length are padding, which may hold anything, so they are read as zeros. */
  const matrixOf = <A>(data: A, side: 'queries' | 'keys', head: Index) => {
    const count = side === 'keys' ? sizes.kvHeads : heads;
    const stride = count.mul(headSize);
    const batches = [
      { index: head, count, stride: headSize },
      { index: batch, count: sizes.batches, stride: stride.mul(sizes[side]) },
    ];
    return { data, stride, rows: lengths[side], columns: headSize, batches };
  };
  function* stage(
    into: readonly [Tile, Tile],
    side: 'queries' | 'keys',
    head: Index,
    row: Index,
    column: Index,
  ): ShaderBlock<[Tile, Tile]> {
    const [a, b] = side === 'keys' ? [handles.k, handles.v] : [handles.q, handles.dy];
    return [
      yield* staged(into[0], matrixOf(a, side, head), { row, column }),
      yield* staged(into[1], matrixOf(b, side, head), { row, column }),
    ];
  }
  const stageOwn = (column: Index): ShaderBlock<[Tile, Tile]> =>
    stage(ownTiles, ownsKeys ? 'keys' : 'queries', ownHead, first, column);
  const resident = parts === 1 ? yield* stageOwn(make(u32, 0)) : undefined;

  function* stepAt(sequence: Sequence, head: Index, start: Index): ShaderBlock<Step> {
    let [dots, slopes, tiles]: [TileSums, TileSums, Step['tiles']] = [products.zeros, products.zeros, walkedTiles];
    // The workgroup's own columns come last, so that their tiles are there for the gradients.
    for (let nth = 1; nth <= parts; nth++) {
      const column = parts === 1 ? make(u32, 0) : part.add(nth).rem(parts).mul(width);
      const own = resident ?? (yield* stageOwn(column));
      tiles = yield* stage(
        walkedTiles,
        ownsKeys ? 'queries' : 'keys',
        ownsKeys ? head : head.div(sizes.group),
        start,
        column,
      );
      dots = yield* products.multiply(own[0], tiles[0].transposed, dots);
      slopes = yield* products.multiply(own[1], tiles[1].transposed, slopes);
    }
    const [down, across] = [products.rowIndex.add(first), products.columnIndex.add(start)];
    const [downs, acrosses] = [down.zip(across, (own) => own), down.zip(across, (_, other) => other)];
    const [queries, keys] = ownsKeys ? [acrosses, downs] : [downs, acrosses];
    const inBand = queries.zip(keys, (query, key) =>
      query
        .lt(sequence.queries)
        .and(key.ge(sequence.first(query)))
        .and(key.lt(sequence.end(query))),
    );
    const { mask } = sequence;
    const added =
      mask && inBand.select(queries.mul(mask.stride).add(keys), 0).map((index) => mask.data.at(index).to(f32));
    const raw = yield* products.block(dots);
    const isSeen = added === undefined ? inBand : inBand.and(added.le(HIDDEN).not());
    const scores =
      added === undefined ? raw.mul(sizes.scale) : raw.zip(added, (dot, own) => withMask(dot, sizes.scale, own));
    const dWeights = (yield* products.block(slopes)).mul(unscaled(handles.dyExponent));
    const rowOf = (query: Index): Index =>
      batch
        .mul(sizes.queries)
        .add(query.min(sizes.queries.sub(1)))
        .mul(heads)
        .add(head);
    return {
      sequence,
      queries,
      keys,
      rowOf,
      isSeen,
      scores: isSeen.select(scores, MASKED),
      dWeights: isSeen.select(dWeights, 0),
      tiles,
    };
  }

  /** Folds over the tiles of the other side that one head's queries see, or are seen by. */
  function* walk<B extends Record<string, Block | Block<'f32', 'row'> | TileSums>>(
    head: Index,
    initial: B,
    body: (carried: B, step: Step) => ShaderBlock<B>,
  ): ShaderBlock<B> {
    const sequence = yield* sequenceOf(plan, handles, batch, head);
    const { queries, keys } = sequence;
    const [from, to] = ownsKeys
      ? [
          plan.causal || plan.windowed ? excess(first.add(queries), keys.add(sizes.ahead)) : make(u32, 0),
          plan.windowed ? excess(first.add(rows).add(queries).add(sizes.behind), keys).min(queries) : queries,
        ]
      : [sequence.first(first), sequence.end(first.add(rows - 1))];
    const steps = first.lt(ownsKeys ? keys : queries).select(
      excess(to, from)
        .add(walked - 1)
        .div(walked),
      0,
    );
    return yield* fold({ to: steps, label: 'step' }, initial, function* (carried, step) {
      return yield* body(carried, yield* stepAt(sequence, head, step.mul(walked).add(from)));
    });
  }
  const corner = { row: first, column: part.mul(width) };
  return { products, lengths, batch, ownHead, first, part, corner, matrixOf, walk };
}

const unscaled = (exponent: Index | undefined): Real =>
  exponent === undefined ? make(f32, 1) : scalesFor(exponent).down;

type Workgroup = ReturnType<typeof workgroupOf> extends Generator<unknown, infer W> ? W : never;

function* findStatistics({ products, walk, batch, ownHead, first }: Workgroup, handles: Handles): ShaderBlock<void> {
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
  const heads = sizes.kvHeads.mul(sizes.group);
  const rowOf = (own: Index): Index =>
    batch
      .mul(sizes.queries)
      .add(first.add(own).min(sizes.queries.sub(1)))
      .mul(heads)
      .add(ownHead);
  // The gradient of a log-sum-exp by a score is that score's weight.
  const direct = products.rowIndex.map((own) => dLogSumExp?.at(rowOf(own)) ?? make(f32, 0));
  const means = (yield* last.sums.rowSum()).mul(inverses).sub(direct);
  for (const [part, values] of [last.maxima, inverses, means].entries())
    yield* values.forEachRow((value, own) =>
      when(first.add(own).lt(sizes.queries), found.at(rowOf(own)).at(part).store(value)),
    );
  if (largest !== undefined)
    yield* last.bounds.add(means.abs()).forEachRow((bound) => largest.atomicMax(exponentOf(bound)));
}

/** A tile's weights, and the gradients of its scores. */
function softmaxReversed(
  { statistics }: Handles,
  { queries, rowOf, isSeen, scores, dWeights }: Step,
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
  step: Step,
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
    const { sizes, exponent } = handles;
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
      yield* outputs.store(
        own.matrixOf(to, side, own.ownHead),
        own.corner,
        values.map((value) => unlessInvalid(own.lengths, value)),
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
