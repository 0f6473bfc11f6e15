/** What attention computes. Every buffer is `batches` by tokens by heads by `headSize`. */
import type { Arithmetic, Float, Real } from '../../index.js';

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
export interface AttentionShape extends Omit<HeadShape, 'element'> {
  readonly element: Float;
  readonly queries: number;
  readonly causal: boolean;
  /** A query sees only the keys that are fewer than this many tokens away. 0, the default, is no window. */
  readonly window?: number;
  /** Whether each sequence has its own number of keys, and of queries. */
  readonly keyLengths?: boolean;
  readonly queryLengths?: boolean;
  /** The elements of the additive mask. */
  readonly mask?: 'none' | Float;
  /** Whether that mask differs from one sequence, head or query to the next. */
  readonly maskBatches?: boolean;
  readonly maskHeads?: boolean;
  readonly maskQueries?: boolean;
  /** Whether each row's log-sum-exp is written. */
  readonly logSumExp?: boolean;
}

export const MOST_HEAD_SIZE = 256;

type Numbers = ArrayLike<number>;
type Inputs = Readonly<Record<'q' | 'k' | 'v', Numbers>>;
type Sizes = Omit<HeadShape, 'element'> & { readonly queries: number };

/** A key that a query sees, and what is added to its score. */
export interface Seen {
  readonly key: number;
  readonly added?: number | undefined;
}

/** A row's outputs, and the logarithm of its sum of exponentials, if it sees any key. */
interface Softmax {
  readonly at: (column: number) => Real;
  readonly logSum?: () => Real;
}

/** Each row, of one query and one head. `weights` is the precision in which they may meet the values. */
export function softmaxRows(
  math: Arithmetic,
  { q, k, v }: Inputs,
  { queries, keys, kvHeads, group, headSize }: Sizes,
  seenBy: (batch: number, query: number, head: number) => readonly Seen[],
  weights: Float,
): (row: number) => Softmax {
  const softmaxOf = (row: number): Softmax => {
    const [token, head] = [Math.floor(row / group / kvHeads), row % (kvHeads * group)];
    const batch = Math.floor(token / queries);
    const seen = seenBy(batch, token % queries, head);
    if (seen.length === 0) return { at: () => 0 };
    const starts = seen.map(({ key }) => ((batch * keys + key) * kvHeads + Math.floor(head / group)) * headSize);
    const scores = starts.map((start, nth) => {
      const dot = math.sum(headSize, (i) => math.mul(q[row * headSize + i] as number, k[start + i] as number));
      const [score, added] = [math.mul(dot, headSize ** -0.5), seen[nth]?.added];
      return added === undefined ? score : math.add(score, added);
    });
    const greatest = scores.reduce((a, b) => math.max(a, b));
    const powers = scores.map((score) => math.exp(math.sub(score, greatest)));
    const total = math.sum(seen.length, (nth) => powers[nth] as Real);
    const held = powers.map((power) => math.at(weights).held(power));
    const sumAt = (column: number): Real =>
      math.sum(seen.length, (nth) => math.mul(held[nth] as Real, v[(starts[nth] as number) + column] as number));
    return { at: (column) => math.div(sumAt(column), total), logSum: () => math.add(greatest, math.log(total)) };
  };
  let last: { readonly row: number; readonly softmax: Softmax } | undefined;
  return (row) => (last = last?.row === row ? last : { row, softmax: softmaxOf(row) }).softmax;
}
