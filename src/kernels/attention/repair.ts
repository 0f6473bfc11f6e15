/**
 * A masked key's weight is 0, but a product of tiles still multiplies its values by that, and 0 times a NaN or an infinity is
 * NaN. An invocation that this may have happened to computes its outputs again, one key at a time, and skips the masked ones.
 */
import {
  type Accumulator,
  type ArrayType,
  type Block,
  breakOut,
  type Exp,
  f32,
  type Float,
  fold,
  make,
  type RowVector,
  Shader,
  u32,
  when,
} from '../../index.js';
import { excess, HIDDEN, LEAST_TOTAL, MASKED, NO_SCORE, type Sequence, withMask } from './masks.js';
import type { Span } from './span.js';

type Index = Exp<'u32'>;
type Real = Exp<'f32'>;

/** By its bits, since a compiler may assume that every float is finite. */
export const isFinite = (value: Real): Exp<'bool'> => value.bitcast(u32).shl(1).lt(0xff000000);

/** `q`, `k` and `v` give a token's elements. */
export interface Head extends Readonly<Record<'q' | 'k' | 'v', (token: Index) => Exp<ArrayType<Float>>>> {
  readonly sequence: Sequence;
  readonly span: Span;
  readonly outputs: Accumulator;
  readonly headSize: number;
  /** Each row's query, within the sequence. */
  readonly queries: RowVector<'u32'>;
}

const valuesAt = ({ outputs, headSize, v }: Head, key: Index): Block<'f32', 'column'> =>
  outputs.columnIndex.map((column) =>
    v(key)
      .at(column.min(headSize - 1))
      .to(f32),
  );

/** Whether this invocation's columns hold a NaN or an infinity, in a key that was walked and that some query may not see. */
export function hasStrayValues(head: Head): Shader<Exp<'bool'>> {
  const { span, sequence } = head;
  const [first, end] = [span.keyAt(make(u32, 0)), span.keyAt(span.steps)];
  const skipped = sequence.mask === undefined ? excess(span.shared.end, span.shared.first) : make(u32, 0);
  return fold(excess(end.sub(first), skipped), make('bool', false), (found, nth) => {
    const key = first.add(nth).add(nth.lt(span.shared.first.sub(first)).select(0, skipped));
    return found.or(key.lt(sequence.keys).and(valuesAt(head, key).map(isFinite).not().anyHeld()));
  });
}

/** The outputs, by an online softmax over single keys. */
export const outputsByKey = (head: Head, scale: Real): Shader<Block> =>
  Shader.gen(function* () {
    const { sequence, span, outputs, headSize, q, k } = head;
    const { mask } = sequence;
    const rows = head.queries.min(sequence.queries.sub(1));
    const each = (value: number): RowVector => rows.map(() => make(f32, value));
    const start = { maxima: each(NO_SCORE), totals: each(0), sums: outputs.full(make(f32, 0)) };
    const last = yield* fold({ from: span.all.first, to: span.all.end }, start, function* (before, key) {
      // Keys that are seen can make every sum NaN, and then there is nothing to mend.
      yield* when(before.sums.map(isFinite).anyHeld().not(), breakOut());
      const dots = yield* fold(headSize, each(0), (sum, i) =>
        rows.map((row) => q(row).at(i).to(f32)).fma(k(key).at(i).to(f32), sum),
      );
      const added = rows.map((row) => mask?.data.at(row.mul(mask.stride).add(key)).to(f32) ?? make(f32, 0));
      const isSeen = span.sees(key).and(added.le(HIDDEN).not());
      const scores = isSeen.select(
        dots.zip(added, (dot, own) => withMask(dot, scale, own)),
        MASKED,
      );
      const maxima = before.maxima.max(scores);
      const [factors, weights] = [before.maxima.sub(maxima).exp2(), scores.sub(maxima).exp2()];
      const sums = isSeen.select(valuesAt(head, key).fma(weights, before.sums.mul(factors)), before.sums);
      return { maxima, totals: before.totals.fma(factors, weights), sums };
    });
    return last.sums.div(last.totals.max(LEAST_TOTAL));
  });
