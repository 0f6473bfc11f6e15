/** What attention computes, and what its kernels share. Every buffer is `batches` by tokens by heads by `headSize`. */
import { type Arithmetic, type Exp, f32, type Float, type Real, struct, u32 } from '../../index.js';
import { times } from '../common/packet.js';

/** The sizes that every form of attention has. */
export interface HeadShape {
  readonly batches: number;
  readonly keys: number;
  readonly kvHeads: number;
  /** How many query heads share one head of keys and values. */
  readonly group: number;
  readonly headSize: number;
  readonly element: 'f32' | 'f16';
}

/** One problem of `attention`. */
export interface AttentionShape extends HeadShape {
  readonly queries: number;
  readonly causal: boolean;
}

export const MOST_HEAD_SIZE = 256;

/** `scale` includes the factor that makes `exp2` an `exp`. */
export const sizesType = struct(
  { batches: u32, queries: u32, keys: u32, kvHeads: u32, group: u32, scale: f32 },
  { label: 'Sizes' },
);

export const sizesOf = (
  { batches, queries, keys, kvHeads, group, headSize }: Omit<AttentionShape, 'causal'>,
  scale = headSize ** -0.5,
): Record<'batches' | 'queries' | 'keys' | 'kvHeads' | 'group' | 'scale', number> => ({
  batches,
  queries,
  keys,
  kvHeads,
  group,
  scale: scale * Math.LOG2E,
});

/** WGSL need not keep infinities. A masked score is far below the initial running maximum, so its weight is 0 even then. */
export const NO_SCORE = -(2 ** 99);
export const MASKED = -(2 ** 100);

/** How many keys a query sees under a causal mask, which lines the last query up with the last key. */
export const visibleTo = (query: Exp<'u32'>, sizes: Exp<typeof sizesType>): Exp<'u32'> =>
  query.add(1).add(sizes.keys).max(sizes.queries).sub(sizes.queries).min(sizes.keys);

type Numbers = ArrayLike<number>;

/** Each output element. `visible` counts a query's keys, and `weights` is the precision in which they may meet the values. */
export function attended(
  math: Arithmetic,
  { q, k, v }: { readonly q: Numbers; readonly k: Numbers; readonly v: Numbers },
  { queries, keys, kvHeads, group, headSize }: Omit<AttentionShape, 'causal'>,
  visible: (batch: number, query: number) => number,
  weights: Float,
): (index: number) => Real {
  const softmaxOf = (row: number): ((column: number) => Real) => {
    const token = Math.floor(row / group / kvHeads);
    const batch = Math.floor(token / queries);
    const count = visible(batch, token % queries);
    if (count === 0) return () => 0;
    const startOf = (key: number): number =>
      ((batch * keys + key) * kvHeads + (Math.floor(row / group) % kvHeads)) * headSize;
    const scores = times(count, (key) => {
      const dot = math.sum(headSize, (i) => math.mul(q[row * headSize + i] as number, k[startOf(key) + i] as number));
      return math.mul(dot, headSize ** -0.5);
    });
    const greatest = scores.reduce((a, b) => math.max(a, b));
    const powers = scores.map((score) => math.exp(math.sub(score, greatest)));
    const total = math.sum(count, (key) => powers[key] as Real);
    const held = powers.map((power) => math.at(weights).held(power));
    return (column) =>
      math.div(
        math.sum(count, (key) => math.mul(held[key] as Real, v[startOf(key) + column] as number)),
        total,
      );
  };
  let last: { readonly row: number; readonly at: (column: number) => Real } | undefined;
  return (index) => {
    const row = Math.floor(index / headSize);
    if (last?.row !== row) last = { row, at: softmaxOf(row) };
    return last.at(index % headSize);
  };
}
