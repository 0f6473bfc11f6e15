/**
 * The walk along k for tiles whose rows are half a cache line. Loading half a line costs nearly as much as loading all of it,
 * so a step loads whole lines into registers, and they pass through the tiles in two turns. An invocation has 8 neighbours
 * of a row, and gives 4 of them to each turn. That permutes k alike in both factors, which leaves their product as it is.
 */
import {
  type Accumulator,
  type ArrayType,
  barrier,
  choose,
  define,
  type Exp,
  f16,
  fold,
  Shader,
  type Tile,
  type TileSums,
  vec,
} from '../../index.js';
import { each, type Index } from '../common/packet.js';
import type { Factor } from './factors.js';

type Pairs = Exp<'vec2<u32>'>[][];

/** Rows past the last are read as the last, and their sums are never stored. */
function loadLines(factor: Factor, step: Index): Shader<Exp<'vec4<u32>'>[]> {
  const { tile, data, stride16, extent, batch, batches } = factor;
  const [words, rows, first] = [
    data as Exp<ArrayType<'u32'>>,
    batches.mul(extent),
    batch.mul(extent).add(factor.first),
  ];
  return each(tile.quads, ({ row, column }) => {
    const start = first.add(row).min(rows.sub(1)).mul(stride16).add(column.div(4));
    return define(words.wide(start.add(step.mul(8)).mul(4), 4));
  });
}

/** The sums of `left * transpose(right)` over the lines from `from` to `to`, of which there is at least one. */
export function productByLines(
  result: Accumulator,
  factors: readonly [left: Factor, right: Factor],
  { from, to }: { readonly from: Index; readonly to: Index },
): Shader<TileSums> {
  const [left, right] = [factors[0].tile, factors[1].tile.transposed];
  const load = (step: Index): Shader<{ now: Pairs; later: Pairs }> =>
    Shader.gen(function* () {
      const lines = yield* each(factors, (factor) => loadLines(factor, step));
      const part = (pattern: 'xy' | 'zw'): Pairs => lines.map((own) => own.map((four) => four.swizzle(pattern)));
      return { now: part('xy'), later: part('zw') };
    });
  const fill = (pairs: Pairs): Shader<unknown> =>
    each(factors, ({ tile }, i) =>
      (tile as Tile<'f16'>).storeQuads((pairs[i] ?? []).map((pair) => pair.bitcast(vec(4, f16)))),
    );
  const turn = (sums: TileSums, next: Pairs): Shader<TileSums> =>
    result.multiply(left, right, sums, { refill: fill(next) });

  return Shader.gen(function* () {
    const first = yield* load(from);
    yield* barrier();
    yield* fill(first.now);
    yield* barrier();
    const end = yield* fold(
      { from, to, label: 'step' },
      { sums: result.zeros, held: first.later },
      function* (before, step) {
        const sums = yield* turn(before.sums, before.held);
        // The branch also keeps a compiler from mixing the turns, for which there are too few registers.
        return yield* choose(
          step.add(1).lt(to),
          function* () {
            const { now, later } = yield* load(step.add(1));
            return { sums: yield* turn(sums, now), held: later };
          },
          { sums, held: before.held },
        );
      },
    );
    return yield* result.multiply(left, right, end.sums);
  });
}
