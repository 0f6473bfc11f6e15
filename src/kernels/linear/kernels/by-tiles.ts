/**
 * The product of block weights with several tokens, on matrix hardware. The weights are the left factor, and are decoded
 * straight into the registers that hold it. An invocation decodes whole pieces, which are not the columns that it owns
 * there; but the order of a sum is free, so the tile of activations is permuted to match.
 */
import { type DecodedWeights, decodeWeights } from '../../../formats/index.js';
import {
  accumulator,
  array,
  type ArrayType,
  choose,
  copied,
  define,
  type Exp,
  f16,
  f32,
  input,
  kernel,
  make,
  memoised,
  pipeline,
  prefetched,
  type Shader,
  type ShaderBlock,
  struct,
  type Tile,
  type TileMethod,
  u32,
  uniform,
  unroll,
  vec,
  when,
  workgroupId,
  workgroupTile,
} from '../../../index.js';
import { plus, times } from '../../common/packet.js';
import { firstColumn, loaded, offsetAt, quantReader, type QuantReader } from './pieces.js';
import { finish, finishBindings, type Named, type PartPlan } from '../plan.js';

type Index = Exp<'u32'>;
type Real = Exp<'f32'>;

/** How the columns of one step are dealt to the invocations that share a row. */
export interface Arrangement {
  readonly run: number;
  readonly sharers: number;
  /** The columns of a piece, from its first. */
  readonly offsets: readonly number[];
  /** How many pieces an invocation takes of a row. */
  readonly pieces: number;
}

export const depthOf = ({ sharers, offsets, pieces }: Arrangement): number => sharers * offsets.length * pieces;

/** The column of `x` that belongs at a column of a step's tile. */
export function sourceColumn({ run, sharers, offsets, pieces }: Arrangement, step: Index, column: Index): Index {
  const [sharer, own] = [
    column.div(run).rem(sharers),
    column
      .div(run * sharers)
      .mul(run)
      .add(column.rem(run)),
  ];
  const within = firstColumn(own.div(offsets.length).mul(sharers).add(sharer), offsets).add(offsetAt(own, offsets));
  return firstColumn(step.mul(pieces * sharers), offsets).add(within);
}

/** All that a kernel is specialised on. */
export interface TilesPlan {
  readonly method: TileMethod<'f16'>;
  readonly invocations: number;
  readonly rows: number;
  readonly tokens: number;
  readonly stages: number;
  readonly arrangement: Arrangement;
  /** Whether `x` is permuted as it is loaded. Otherwise it comes permuted, and padded to whole steps. */
  readonly gathers: boolean;
  /** Whether the last step reaches past k. */
  readonly ragged: boolean;
  /** Whether each token's sums are multiplied by its entry of `scales`. */
  readonly scaled: boolean;
  /** Has one matrix, and no pairs. */
  readonly part: PartPlan;
}

/** Workgroup z takes `share` of the `steps`, and gives its sums as further tokens. */
const sizesType = struct({ m: u32, k: u32, n: u32, steps: u32, share: u32 }, { label: 'Sizes' });

/** The words of `x` that this invocation puts in a step's tile, four for each of its runs. Tokens past the last repeat it. */
function gathered(
  { arrangement, ragged, tokens }: TilesPlan,
  words: Exp<ArrayType<'u32'>>,
  { k, n }: Exp<typeof sizesType>,
  tile: Tile<'f16'>,
  step: Index,
): Shader<Exp<'vec4<u32>'>[]> {
  const { runs } = tile;
  return unroll(runs.length, (i) => {
    const { row, column } = runs[i] as Tile['runs'][number];
    const start = workgroupId.x.mul(tokens).add(row).min(n.sub(1)).mul(k.div(8)).mul(4);
    const parts = times(8 / arrangement.run, (part) => {
      const source = sourceColumn(arrangement, step, plus(column, part * arrangement.run));
      const index = start.add(source.div(2));
      const value = (arrangement.run === 2 ? words.at(index) : words.wide(index, (arrangement.run / 2) as 2)) as Index;
      return ragged ? source.lt(k).select(value, make(value.type)) : value;
    });
    return define(make(vec(4, u32), ...parts));
  });
}

const halvesOf = (words: Exp<'vec4<u32>'>): Exp<'f16'>[] =>
  [words.swizzle('xy'), words.swizzle('zw')].flatMap((pair) => {
    const four = pair.bitcast(vec(4, f16));
    return times(4, (i) => four.at(i));
  });

function* valuesOf({ subBlocks }: DecodedWeights, quantsOf: QuantReader): ShaderBlock<Real[]> {
  const values: Real[] = [];
  for (const subBlock of subBlocks) {
    const { members, scale, offset } = subBlock;
    for (const [i, quant] of (yield* quantsOf(subBlock)).entries())
      values[members[i] as number] = offset === undefined ? quant.mul(scale as Real) : quant.fma(scale as Real, offset);
  }
  return values;
}

export const byTilesKernel = memoised((plan: TilesPlan) => {
  const { method, invocations, rows, tokens, stages, arrangement, gathers, part } = plan;
  const [{ run, sharers, offsets, pieces }, depth] = [arrangement, depthOf(arrangement)];
  const { id, weights } = part.matrices[0] as PartPlan['matrices'][number];
  const bindings = {
    sizes: uniform(sizesType),
    x: input(array(gathers ? u32 : f16)),
    [`w${id}`]: input(array(u32)),
    ...(plan.scaled && { scales: input(array(f32)) }),
    ...finishBindings([part]),
  };

  return kernel({ name: 'quantised_matmul', workgroup: [invocations], bindings }, function* (handles: Named) {
    const sizes = handles['sizes'] as Exp<typeof sizesType>;
    const { m, k, n } = sizes;
    const corner = { token: workgroupId.x.mul(tokens), row: workgroupId.y.mul(rows) };
    const first = yield* define(workgroupId.z.mul(sizes.share), { label: 'first' });
    const end = yield* define(first.add(sizes.share).min(sizes.steps), { label: 'end' });
    const tile = yield* workgroupTile(method, { rows: tokens, columns: depth, stages, label: 'xTile' });
    const result = yield* accumulator(method, { rows, columns: tokens });
    const quantsOf = yield* quantReader(weights, invocations);
    const sharer = (result.columns[0] as Index).div(run);
    // Rows past the last repeat it, and are not stored.
    const starts = result.rows.map((row) => corner.row.add(row).min(m.sub(1)).mul(k));

    /** Each own row's pieces. Those past k read the row's first, and meet zeros in `x`. */
    const runsAt = (step: Index, ahead?: readonly Exp[][]): DecodedWeights[] => {
      const columns = times(pieces, (i) => firstColumn(plus(step.mul(pieces), i).mul(sharers).add(sharer), offsets));
      const inside = columns.map((column) => (plan.ragged ? column.lt(k).select(column, 0) : column));
      const words = handles[`w${id}`] as Exp<ArrayType<'u32'>>;
      return starts.flatMap((start, row) =>
        inside.map((column, i) => decodeWeights(words, weights, start, column, offsets, ahead?.[row * pieces + i])),
      );
    };
    function* factorAt(step: Index, ahead: readonly Exp[][]): ShaderBlock<Real[][]> {
      const runs = runsAt(step, ahead);
      const values = yield* unroll([starts.length, pieces], (row, i) =>
        valuesOf(runs[row * pieces + i] as DecodedWeights, quantsOf),
      );
      return values.map((row) => row.flat());
    }
    const stride = sizes.steps.mul(depth);
    const x = gathers
      ? prefetched({
          stages,
          load: (step) => gathered(plan, handles['x'] as never, sizes, tile, step),
          store: (words, stage) => tile.stage(stage).store(words.map(halvesOf)),
          view: (stage) => tile.stage(stage),
        })
      : copied(tile, { data: handles['x'] as Exp<ArrayType<'f16'>>, stride, rows: n, columns: stride }, (step) => ({
          row: corner.token,
          column: step.mul(depth),
        }));

    const initial = { sums: result.zeros, words: yield* loaded(runsAt(first)) };
    const { sums } = yield* pipeline({ from: first, to: end }, { x }, initial, function* (before, tiles, step) {
      const next = step.add(1);
      const words = yield* choose(next.lt(end), () => loaded(runsAt(next)), before.words);
      return {
        words,
        sums: yield* result.multiply(yield* factorAt(step, before.words), tiles.x.transposed, before.sums),
      };
    });

    const values = yield* result.values(sums);
    for (const [j, column] of result.columns.entries()) {
      const token = corner.token.add(column);
      yield* when(token.lt(n), function* () {
        const scale = (handles['scales'] as Exp<ArrayType<'f32'>> | undefined)?.at(token);
        for (const [i, own] of result.rows.entries()) {
          const [row, sum] = [corner.row.add(own), values[i]?.[j] as Real];
          const at = { token: workgroupId.z.mul(n).add(token), rows: [row] as const, m };
          yield* when(row.lt(m), () => finish(part, handles, [scale?.mul(sum) ?? sum], at));
        }
      });
    }
  });
});
