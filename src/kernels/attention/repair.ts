/**
 * A masked key's weight is 0, but a product of tiles still multiplies its values by that, and 0 times a NaN or an infinity is
 * NaN. Where that may have happened, the outputs are computed again, one key at a time, without the masked ones.
 */
import {
  type Accumulator,
  type ArrayType,
  atomic,
  type Block,
  breakOut,
  type Exp,
  f32,
  type Float,
  fold,
  localIndex,
  make,
  type RowVector,
  Shader,
  u32,
  when,
  workgroupMemory,
} from '../../index.js';
import { componentsOf, type Index, type Real, times, widthFor } from '../common/packet.js';
import { excess, HIDDEN, LEAST_TOTAL, MASKED, NO_SCORE, type Sequence, withMask } from './masks.js';
import type { Span } from './span.js';

/** By its bits, since a compiler may assume that every float is finite. */
export const isFinite = (value: Real): Exp<'bool'> => value.bitcast(u32).shl(1).lt(0xff000000);

/** `q` gives a row's elements, and `k` and `v` a token's. */
export interface Head extends Readonly<Record<'q' | 'k' | 'v', (token: Index) => Exp<ArrayType<Float>>>> {
  readonly sequence: Sequence;
  readonly span: Span;
  readonly outputs: Accumulator;
  readonly headSize: number;
  /** The tile's rows. Those past the sequence's last repeat it. */
  readonly rows: RowVector<'u32'>;
  readonly maskStart: (row: Index) => Index;
  /** Each output's column, within the head. */
  readonly columns: Block<'u32', 'column'>;
}

const valuesAt = ({ columns, headSize, v }: Head, key: Index): Block<'f32', 'column'> =>
  columns.map((column) =>
    v(key)
      .at(column.min(headSize - 1))
      .to(f32),
  );

/** Whether any invocation of the workgroup says so. `epoch` rises from one call to the next, and is never 0. */
export const anyOf = (condition: Exp<'bool'>, epoch: Index): Shader<Exp<'bool'>> =>
  Shader.gen(function* () {
    const latest = yield* workgroupMemory(atomic(u32), { label: 'latest' });
    yield* when(condition, latest.atomicMax(epoch));
    return (yield* latest.uniformLoad()).eq(epoch);
  });

/** Loads that an invocation starts together. */
const AT_ONCE = 8;

/**
 * Whether a NaN or an infinity is among the values of the keys that were walked and that some query may not see. The invocations
 * share the search, and each answers for its part.
 */
export function hasStrayValues({ span, sequence, headSize, v }: Head, invocations: number): Shader<Exp<'bool'>> {
  const width = widthFor(headSize);
  const [first, packets] = [span.keyAt(make(u32, 0)), headSize / width];
  const skipped = sequence.mask === undefined ? excess(span.shared.end, span.shared.first) : make(u32, 0);
  const count = excess(span.keyAt(span.steps).sub(first), skipped).mul(packets);
  const isStray = (position: Index): Exp<'bool'>[] => {
    const [nth, column] = [position.div(packets), position.rem(packets).mul(width)];
    const key = first.add(nth).add(nth.lt(span.shared.first.sub(first)).select(0, skipped));
    // Tiles reach past the sequence's ends, where they hold zeros.
    const [values, exists] = [v(key.min(sequence.keys.sub(1))), key.lt(sequence.keys)];
    const loaded = width === 1 ? values.at(column).to(f32) : values.wide(column, width).to(f32);
    return componentsOf(loaded).map((value) => exists.and(isFinite(value).not()));
  };
  return fold({ from: localIndex, to: count, step: AT_ONCE * invocations }, make('bool', false), (found, start) =>
    times(AT_ONCE, (i) => start.add(i * invocations).min(count.sub(1)))
      .flatMap(isStray)
      .reduce((a, b) => a.or(b), found),
  );
}

/** The outputs, by an online softmax over single keys. */
export const outputsByKey = (head: Head, scale: Real): Shader<Block> =>
  Shader.gen(function* () {
    const { sequence, span, outputs, headSize, rows, maskStart, q, k } = head;
    const { mask } = sequence;
    const each = (value: number): RowVector => rows.map(() => make(f32, value));
    const start = { maxima: each(NO_SCORE), totals: each(0), sums: outputs.full(make(f32, 0)) };
    const last = yield* fold({ from: span.all.first, to: span.all.end }, start, function* (before, key) {
      // Keys that are seen can make every sum NaN, and then there is nothing to mend.
      yield* when(before.sums.map(isFinite).anyHeld().not(), breakOut());
      const dots = yield* fold(headSize, each(0), (sum, i) =>
        rows.map((row) => q(row).at(i).to(f32)).fma(k(key).at(i).to(f32), sum),
      );
      const added = rows.map((row) => mask?.data.at(maskStart(row).add(key)).to(f32) ?? make(f32, 0));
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
