/** The keys that a tile of queries walks, cut into tiles, and the masks of each. */
import {
  type Accumulator,
  type Block,
  choose,
  define,
  type Exp,
  f32,
  type Float,
  make,
  type RowVector,
  Shader,
  u32,
  workgroupCount,
  workgroupId,
} from '../../index.js';
import { type Index, plus } from '../common/packet.js';
import type { FlashPlan } from './flash.js';
import { excess, knownMultiple, MASKED, type Sequence, withMask } from './masks.js';
import type { Rows } from './rows.js';
import type { Walk } from './walk.js';

export interface Span {
  readonly steps: Index;
  /** The first key of a step's tile. That of the first may be negative, which wraps. */
  readonly keyAt: (step: Index) => Index;
  /** The keys that some query of the tile sees. */
  readonly all: { readonly first: Index; readonly end: Index };
  /** The keys that every query of the tile sees, unless an additive mask hides them. */
  readonly shared: { readonly first: Index; readonly end: Index };
  /** Whether each query sees a key, unless an additive mask hides it. */
  readonly sees: (key: Index) => RowVector<'bool'>;
  /** With an additive mask, scores come back multiplied by `scale`, and with the mask added as it is. */
  readonly masksAt: Walk['masksAt'];
}

export interface QueryTile {
  readonly sequence: Sequence;
  readonly own: Rows;
  /** Where a row of the additive mask starts. */
  readonly maskStart: (row: Index) => Index;
  readonly scale: Exp<'f32'>;
  /** Of the tile's scores against one tile of keys. */
  readonly scores: Accumulator;
}

export const spanOf = (
  { method, rows, keys, keyLengths, causal, windowed, isSplit, maskWidth, isMaskShared }: FlashPlan,
  { sequence, own, maskStart, scale, scores }: QueryTile,
): Shader<Span> =>
  Shader.gen(function* () {
    const [firstQuery, lastQuery] = [own.queryOf(own.first), own.queryOf(own.first.add(rows - 1))];
    const isBanded = causal || windowed;
    // Tiles that are lined up with the end of a sequence take in no padding, and only the first is ragged. A band's edge cuts
    // fewer tiles if they are lined up with the start.
    const shift =
      keyLengths || !isBanded ? make(u32, keys - 1).sub(sequence.keys.add(keys - 1).rem(keys)) : make(u32, 0);
    const [first, end] = [sequence.first(firstQuery), sequence.end(lastQuery)];
    const firstTile = first.add(shift).div(keys);
    const tiles = end
      .add(shift)
      .add(keys - 1)
      .div(keys)
      .sub(firstTile);
    const isEmpty = end.le(first).or(firstQuery.ge(sequence.queries));
    // Parts take equal shares of the tiles, so one that is left with none starts past the end.
    const share = tiles.add(workgroupCount.z.sub(1)).div(workgroupCount.z);
    const skipped = share.mul(workgroupId.z);
    const [ownFirst, ownTiles] = isSplit
      ? [firstTile.add(skipped), excess(tiles, skipped).min(share)]
      : [firstTile, tiles];
    const steps = yield* define(isEmpty.select(0, ownTiles), { label: 'steps' });
    const firstKey = yield* define(ownFirst.mul(keys).sub(shift), { label: 'firstKey' });
    const boundary = (tile: Index): Index => excess(tile.mul(keys), shift);
    const inPart = (key: Index): Index =>
      isSplit ? key.max(boundary(ownFirst)).min(boundary(ownFirst.add(steps))) : key;
    const keyAt: Span['keyAt'] = (step) => step.mul(keys).add(firstKey);
    const shared = { first: sequence.first(lastQuery), end: sequence.end(firstQuery) };
    // One unsigned comparison tests both ends of a range.
    const wholeStarts = yield* define(excess(shared.end.add(1), shared.first.add(keys)));
    const queries: RowVector<'u32'> = scores.rowIndex.add(own.first).map(own.queryOf);
    const firsts = queries.map(sequence.first);
    const counts = queries.map(sequence.end).sub(firsts);
    const lastRow = own.countFor(sequence.queries).max(1).sub(1);
    /** Rows past the last repeat its entries, and so do not meet what it hides. A tile that is whole needs no test of its columns. */
    const entriesAt = (key: Index, isWhole: boolean): Block<Float> | undefined => {
      if (sequence.mask === undefined) return undefined;
      const rowStart = (row: Index): Index => {
        const start = isMaskShared ? make(u32, 0) : maskStart(row.add(own.first).min(lastRow));
        return knownMultiple(plus(start, isWhole ? key : 0), maskWidth);
      };
      const matrix = { ...sequence.mask, rows, ...(isWhole && { columns: keys }) };
      return scores.load(matrix, { row: 0, column: isWhole ? 0 : key }, { width: maskWidth, rowStart });
    };
    return {
      steps,
      keyAt,
      all: { first: inPart(first), end: inPart(isEmpty.select(first, end)) },
      shared: { first: inPart(shared.first), end: inPart(shared.end) },
      sees: (key) => firsts.map((from) => key.sub(from)).lt(counts),
      masksAt: (step, isLater) =>
        Shader.gen(function* () {
          const [key, isWhole] = [keyAt(step), isLater && !isBanded];
          const loaded = entriesAt(key, isWhole);
          const entries = loaded && (yield* loaded.define());
          return (raw: Block) =>
            Shader.gen(function* () {
              const added = entries && raw.zip(entries, (score, entry) => withMask(score, scale, entry.to(f32), 1));
              const values = yield* (added ?? raw).define();
              if (isWhole) return values;
              const cut = scores.columnIndex.sub(firsts.sub(key)).lt(counts).select(values, MASKED);
              // NVIDIA's Vulkan driver delays the next tiles' loads until after a branch, which costs more than a few selects.
              if (method.kind === 'fragments' && keys === 16) return yield* cut.define();
              return yield* choose(key.sub(shared.first).ge(wholeStarts), cut, values);
            });
        }),
    };
  });
