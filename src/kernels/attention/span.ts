/** The keys that a tile of queries walks, cut into tiles, and the masks of each. */
import {
  type Accumulator,
  type Block,
  choose,
  define,
  type Exp,
  f32,
  make,
  type RowVector,
  Shader,
  u32,
} from '../../index.js';
import type { Index } from '../common/packet.js';
import type { FlashPlan } from './flash.js';
import { excess, HIDDEN, MASKED, type Sequence, withMask } from './masks.js';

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
  /** A step's scores with its masks. With an additive one, they come back multiplied by `scale`. */
  readonly masked: (scores: Block, step: Index, isLater: boolean) => Shader<Block>;
}

export interface QueryTile {
  readonly sequence: Sequence;
  readonly firstQuery: Index;
  readonly scale: Exp<'f32'>;
  /** Of the tile's scores against one tile of keys. */
  readonly scores: Accumulator;
}

export const spanOf = (
  { method, rows, keys, keyLengths, causal, windowed }: FlashPlan,
  { sequence, firstQuery, scale, scores }: QueryTile,
): Shader<Span> =>
  Shader.gen(function* () {
    const lastQuery = firstQuery.add(rows - 1);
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
    const steps = yield* define(isEmpty.select(0, tiles), { label: 'steps' });
    const firstKey = yield* define(firstTile.mul(keys).sub(shift), { label: 'firstKey' });
    const keyAt: Span['keyAt'] = (step) => step.mul(keys).add(firstKey);
    const shared = { first: sequence.first(lastQuery), end: sequence.end(firstQuery) };
    // One unsigned comparison tests both ends of a range.
    const wholeStarts = yield* define(excess(shared.end.add(1), shared.first.add(keys)));
    const queries: RowVector<'u32'> = scores.rowIndex.add(firstQuery);
    const firsts = queries.map(sequence.first);
    const counts = queries.map(sequence.end).sub(firsts);
    return {
      steps,
      keyAt,
      all: { first, end: isEmpty.select(first, end) },
      shared,
      sees: (key) => firsts.map((own) => key.sub(own)).lt(counts),
      masked(raw, step, isLater) {
        const key = keyAt(step);
        const added = sequence.mask && scores.load(sequence.mask, { row: firstQuery, column: key }).to(f32);
        // The mask has no entries for rows past the last, which would then meet what it hides.
        const own = added && queries.lt(sequence.queries).select(added, HIDDEN);
        const whole = own === undefined ? raw : raw.zip(own, (score, mask) => withMask(score, scale, mask));
        if (isLater && !isBanded) return whole.define();
        return Shader.gen(function* () {
          const values = yield* whole.define();
          const cut = scores.columnIndex.sub(firsts.sub(key)).lt(counts).select(values, MASKED);
          // NVIDIA's Vulkan driver delays the next tiles' loads until after a branch, which costs more than a few selects.
          if (method.kind === 'fragments' && keys === 16) return yield* cut.define();
          return yield* choose(key.sub(shared.first).ge(wholeStarts), cut, values);
        });
      },
    };
  });
