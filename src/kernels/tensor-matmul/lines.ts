/**
 * The walk along k on subgroup matrices. Loading half a cache line costs nearly as much as loading all of it, so a step is a
 * whole line, in two products. Its loads start a whole step early, and wait in registers.
 */
import {
  type Accumulator,
  type ArrayType,
  barrier,
  define,
  type Exp,
  f16,
  fold,
  Shader,
  type Tile,
  type TileSums,
  vec,
  when,
} from '../../index.js';
import { each, type Index } from '../common/packet.js';
import type { Factor } from './factors.js';
import { routeOf, type Run, type Source, type Target } from './routes.js';
import { lineLength, type Plan, tilesOf } from './tiling.js';

type Side = 'x' | 'w';
type Runs = Record<Side, readonly Run[]>;

/**
 * What is past the last row or column of the result is read as the last, since its sums are never stored. Only the step that
 * `mayEnd` gives zeros past k.
 */
function load(factor: Factor, { row, piece }: Source, step: Index, mayEnd: boolean): Shader<Run> {
  const { data, stride16, transposed, extent, k, batch, batches, first } = factor;
  const [start, along, length, stride] = transposed
    ? [
        batch
          .mul(k)
          .mul(stride16)
          .add(first.div(8).add(piece).min(stride16.sub(1))),
        row,
        k,
        stride16,
      ]
    : [batch.mul(extent).add(first).add(row).min(batches.mul(extent).sub(1)).mul(stride16), piece, stride16];
  const scaled = (count: Index): Index => (stride === undefined ? count : count.mul(stride));
  const at = (index: Index): Run => (data as Exp<ArrayType<'u32'>>).wide(index.mul(4), 4);
  const further = step.mul(transposed ? lineLength : lineLength / 8);
  if (!mayEnd) return define(at(start.add(scaled(along)).add(scaled(further))));
  const own = along.add(further);
  return define(own.lt(length).select(at(start.add(scaled(own.min(length.sub(1))))), 0));
}

function store({ tile }: Factor, { row, piece, stage, exists }: Target, run: Run): Shader<unknown> {
  const halves = (pattern: 'xy' | 'zw'): Exp<'vec4<f16>'> => run.swizzle(pattern).bitcast(vec(4, f16));
  const stored = (tile as Tile<'f16'>).stage(stage).storeRun({ row, column: piece.mul(8) }, halves('xy'), halves('zw'));
  return exists === undefined ? stored : when(exists, stored);
}

/** The sums of the steps from `from` to `to`, of which there is at least one. k is at least a line. */
export function productByLines(
  plan: Plan,
  result: Accumulator,
  factors: Record<Side, Factor>,
  { from, to }: { readonly from: Index; readonly to: Index },
): Shader<TileSums> {
  const sides: readonly Side[] = plan.turned ? ['w', 'x'] : ['x', 'w'];
  const forBoth = <A>(build: (side: Side) => A): Record<Side, A> => ({ x: build('x'), w: build('w') });
  const routes = forBoth((side) => routeOf(factors[side], tilesOf(plan)[side].stages === 2, plan.invocations));
  const fetch = (step: Index, mayEnd: boolean): Shader<Record<'now' | 'later', Runs>> =>
    Shader.gen(function* () {
      const runs: Runs = { x: [], w: [] };
      for (const side of sides)
        runs[side] = routes[side].deal(
          yield* each(routes[side].sources, (source) => load(factors[side], source, step, mayEnd)),
        );
      return { now: runs, later: forBoth((side) => runs[side].slice(routes[side].now.length)) };
    });
  const fill = (part: 'now' | 'later', runs: Runs): Shader<unknown> =>
    each(sides, (side) => each(routes[side][part], (target, i) => store(factors[side], target, runs[side][i] as Run)));
  const multiply = (stage: number, sums: TileSums, refill: Shader<unknown> | undefined): Shader<TileSums> => {
    const [left, right] = sides.map((side) => {
      const { tile, transposed } = factors[side];
      return transposed ? tile.stage(stage).transposed : tile.stage(stage);
    }) as [Tile, Tile];
    return result.multiply(left, right.transposed, sums, refill && { refill });
  };
  const isHalved = sides.some((side) => routes[side].later.length > 0);

  return Shader.gen(function* () {
    // The last line goes first, so that the loop has no edge along k. The loop's last step loads a line that nothing uses: a
    // branch would let a compiler move the loads down to their stores.
    const first = yield* fetch(to.sub(1), true);
    const lastWhole = yield* define(factors.x.k.div(lineLength).sub(1));
    yield* barrier();
    yield* fill('now', first.now);
    yield* barrier();
    const start = { sums: result.zeros, held: first.later };
    const end = yield* fold({ from, to, label: 'step' }, start, function* ({ sums, held }, step) {
      const next = yield* fetch(step.min(lastWhole), false);
      const halfway = yield* multiply(0, sums, isHalved ? fill('later', held) : undefined);
      return { sums: yield* multiply(1, halfway, fill('now', next.now)), held: next.later };
    });
    return end.sums;
  });
}
