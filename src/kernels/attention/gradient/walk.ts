/** What the passes of attention's backward pass share: a workgroup's own tile, and its walk over the other side's tiles of scores. */
import {
  accumulator,
  type Accumulator,
  array,
  type ArrayType,
  type Block,
  type Exp,
  f32,
  type Float,
  fold,
  make,
  type MatrixView,
  type Ref,
  type RowVector,
  Shader,
  type ShaderBlock,
  staged,
  type Tile,
  type TileCorner,
  type TileMethod,
  type TileSums,
  u32,
  vec,
  workgroupId,
  workgroupTile,
} from '../../../index.js';
import type { Index, Real } from '../../common/packet.js';
import { scalesFor } from '../../training/convert.js';
import { columnsFor } from '../flash.js';
import {
  excess,
  type Features,
  HIDDEN,
  MASKED,
  type Sequence,
  sequenceOf,
  type SharedHandles,
  withMask,
} from '../masks.js';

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

export interface Handles extends SharedHandles, Readonly<Record<'q' | 'k' | 'v' | 'dy', Exp<ArrayType<Float>>>> {
  /** In f16, `dy` is scaled, and so are the scores' gradients, each by the exponent of its largest. */
  readonly dyExponent?: Index;
  readonly exponent?: Index;
  /** What was found among the other side's factors, where some may be hidden. */
  readonly stray?: Index;
  readonly largest?: Ref<'atomic<u32>'>;
  readonly dLogSumExp?: Exp<ArrayType<'f32'>>;
  readonly statistics: Exp<typeof statisticsType>;
  readonly found: Ref<typeof statisticsType>;
  readonly dq: Ref<ArrayType<'f32'>>;
  readonly dk: Ref<ArrayType<'f32'>>;
  readonly dv: Ref<ArrayType<'f32'>>;
  readonly dMask?: Ref<ArrayType<'atomic<f32>'>>;
}

type Tiles = readonly [Tile, Tile];

/** One tile of scores, for one head. */
export interface WalkStep {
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
  readonly tiles: Tiles;
}

type Carried = Record<string, Block | RowVector | TileSums>;

/** What a workgroup owns: the tokens from `first` of one head, and one `part` of that head's columns. */
export interface Workgroup extends Readonly<Record<'batch' | 'ownHead' | 'first' | 'part', Index>> {
  readonly corner: TileCorner;
  /** Of its tokens' scores against one tile of the other side. */
  readonly products: Accumulator;
  readonly lengths: Sequence;
  /** The number of a query's row among all. One past the last has the last's. */
  readonly rowOf: (head: Index, query: Index) => Index;
  readonly matrixOf: <A>(data: A, side: 'queries' | 'keys', head: Index) => MatrixView<A>;
  /** Folds over the tiles of the other side that one head's queries see, or are seen by. */
  readonly walk: <B extends Carried>(
    head: Index,
    initial: B,
    body: (carried: B, step: WalkStep) => ShaderBlock<B>,
  ) => ShaderBlock<B>;
}

export function* workgroupOf(plan: BackwardPlan, handles: Handles): ShaderBlock<Workgroup> {
  const { method, rows, walked, width, headSize, stages } = plan;
  const [{ sizes }, ownsKeys, parts] = [handles, plan.pass === 'keys', Math.ceil(columnsFor(headSize) / width)];
  const heads = sizes.kvHeads.mul(sizes.group);
  const shares = plan.pass === 'rows' ? 1 : parts;
  const [first, part] = [workgroupId.x.div(shares).mul(rows), workgroupId.x.rem(shares)];
  const { y: ownHead, z: batch } = workgroupId;
  const tile = (count: number, label: string, copies = 1): Shader<Tile> =>
    workgroupTile(method, { rows: count, columns: width, stages: copies, label });
  const ownTiles = [yield* tile(rows, 'own'), yield* tile(rows, 'ownValues')] as const;
  const walkedTiles = [yield* tile(walked, 'walked', stages), yield* tile(walked, 'walkedValues', stages)] as const;
  const products = yield* accumulator(method, { rows, columns: walked });
  const lengths = yield* sequenceOf(plan, handles, batch, make(u32, 0));

  function rowOf(head: Index, query: Index): Index {
    const inside = query.min(sizes.queries.sub(1));
    return batch.mul(sizes.queries).add(inside).mul(heads).add(head);
  }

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
  function* stage(into: Tiles, side: 'queries' | 'keys', head: Index, corner: TileCorner): ShaderBlock<Tiles> {
    const [a, b] = side === 'keys' ? [handles.k, handles.v] : [handles.q, handles.dy];
    return [
      yield* staged(into[0], matrixOf(a, side, head), corner),
      yield* staged(into[1], matrixOf(b, side, head), corner),
    ];
  }
  const stageOwn = (column: Index): ShaderBlock<Tiles> =>
    stage(ownTiles, ownsKeys ? 'keys' : 'queries', ownHead, { row: first, column });
  const resident = parts === 1 ? yield* stageOwn(make(u32, 0)) : undefined;

  function* stepAt(sequence: Sequence, head: Index, start: Index): ShaderBlock<WalkStep> {
    let [dots, slopes, tiles]: [TileSums, TileSums, Tiles] = [products.zeros, products.zeros, walkedTiles];
    // The workgroup's own columns come last, so that their tiles are there for the gradients.
    for (let nth = 1; nth <= parts; nth++) {
      const column = parts === 1 ? make(u32, 0) : part.add(nth).rem(parts).mul(width);
      const own = resident ?? (yield* stageOwn(column));
      const [side, index] = ownsKeys ? ['queries' as const, head] : ['keys' as const, head.div(sizes.group)];
      tiles = yield* stage(walkedTiles, side, index, { row: start, column });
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
    return {
      queries,
      keys,
      rowOf: (query) => rowOf(head, query),
      isSeen,
      scores: isSeen.select(scores, MASKED),
      dWeights: isSeen.select(dWeights, 0),
      tiles,
    };
  }

  function* walk<B extends Carried>(
    head: Index,
    initial: B,
    body: (carried: B, step: WalkStep) => ShaderBlock<B>,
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
  return { products, lengths, batch, ownHead, first, part, corner, rowOf, matrixOf, walk };
}

export const unscaled = (exponent: Index | undefined): Real =>
  exponent === undefined ? make(f32, 1) : scalesFor(exponent).down;
