/**
 * The product of block weights with several tokens, on matrix hardware. The weights are the left factor, and are decoded
 * straight into the registers that hold it. A step is cut into slices, so that one is decoded while another is multiplied.
 */
import type { DecodedWeights } from '../../../formats/index.js';
import {
  accumulator,
  array,
  type ArrayType,
  choose,
  copied,
  define,
  type Exp,
  f16,
  kernel,
  make,
  memoised,
  pipeline,
  type PipelineOperand,
  prefetched,
  type ShaderBlock,
  type Tile,
  type TileMethod,
  u32,
  unroll,
  vec,
  when,
  workgroupId,
  workgroupTile,
} from '../../../index.js';
import { type Index, packetAt, plus, type Real, times } from '../../common/packet.js';
import { arrived } from '../../common/prefetch.js';
import { rowsOf, rowsTogether } from '../hook.js';
import { finish, type Named, sumsTogether } from '../plan.js';
import { type Arrangement, depthOf, sourceColumn } from './arrangement.js';
import { loaded } from './pieces.js';
import { type Line, piecesAt, productBindings, type ProductPlan, type Sizes, valueReader } from './products.js';
import { streamed } from './streamed.js';

/** All that a kernel is specialised on. */
export interface TilesPlan extends ProductPlan {
  readonly method: TileMethod<'f16'>;
  readonly stages: number;
  readonly arrangement: Arrangement;
  /** Whether `x` is permuted as it is loaded. Otherwise it comes permuted, and padded to whole steps. */
  readonly gathers: boolean;
  /** Whether a workgroup takes all of a multiprocessor's registers, but for those of the warps that copy `x`. */
  readonly isAlone: boolean;
  /** Present if the weights are streamed through workgroup memory. */
  readonly chunks: number | undefined;
}

const halvesOf = (words: readonly Index[]): Exp<'f16'>[] =>
  [0, 2].flatMap((first) => {
    const four = make(vec(2, u32), ...words.slice(first, first + 2)).bitcast(vec(4, f16));
    return times(4, (i) => four.at(i));
  });

/** A step's activations through registers, permuted on the way. Tokens past the last repeat it. */
function gathered(
  { arrangement, ragged, tokens, stages }: TilesPlan,
  x: Exp<ArrayType<'u32'>>,
  { k, n }: Sizes,
  tiles: readonly Tile<'f16'>[],
): PipelineOperand<Tile<'f16'>[]> {
  const [{ run, slices }, { runs }] = [arrangement, tiles[0] as Tile<'f16'>];
  const width = (run * slices) / 2;
  return prefetched({
    stages,
    load: (step) =>
      unroll([runs.length, 8 / run], function* (i, part) {
        const { row, column } = runs[i] as Tile['runs'][number];
        const start = workgroupId.x.mul(tokens).add(row).min(n.sub(1)).mul(k.div(8)).mul(4);
        const source = sourceColumn(arrangement, step, plus(column, part * run));
        const index = start.add((ragged ? source.lt(k).select(source, 0) : source).div(2));
        const words = yield* define<'u32' | 'vec4<u32>'>(packetAt(x, index, width));
        const each = times(width, (word) => (width === 1 ? (words as Index) : (words as Exp<'vec4<u32>'>).at(word)));
        return ragged ? each.map((word) => source.lt(k).select(word, 0)) : each;
      }),
    store: (words, stage) =>
      unroll(slices, (slice) => {
        const own = words.map((parts) =>
          parts.flatMap((part) => part.slice((slice * run) / 2, ((slice + 1) * run) / 2)),
        );
        return (tiles[slice] as Tile<'f16'>).stage(stage).store(own.map(halvesOf));
      }),
    view: (stage) => tiles.map((tile) => tile.stage(stage)),
  });
}

export const byTilesKernel = memoised((plan: TilesPlan) => {
  const { method, invocations, rows, tokens, stages, arrangement, gathers, chunks, part } = plan;
  const [{ run, sharers, offsets, pieces, slices }, depth] = [arrangement, depthOf(arrangement)];
  const [together, bindings] = [sumsTogether(part), productBindings(plan, array(gathers ? u32 : f16))];

  // Workgroups that start early crowd onto the first multiprocessors with room, unless their registers leave none to spare.
  const isEarly = plan.isAlone || (gathers && pieces * offsets.length === 128);
  const hints = {
    ...(isEarly && { early: part.matrices.map(({ id }) => `w${id}`) }),
    // Decoding needs far more registers than the sums suggest.
    ...(plan.isAlone && { maxRegisters: 255 }),
  };

  return kernel({ name: 'quantised_matmul', workgroup: [invocations], bindings, hints }, function* (handles: Named) {
    const sizes = handles['sizes'] as Sizes;
    const { m, n } = sizes;
    const [firstToken, count] = [workgroupId.x.mul(tokens), m.div(rowsTogether(part.hook))];
    const first = yield* define(workgroupId.z.mul(sizes.share), { label: 'first' });
    const end = yield* define(first.add(sizes.share).min(sizes.steps), { label: 'end' });
    const tiles = yield* unroll(slices, () =>
      workgroupTile(method, { rows: tokens, columns: depth / slices, stages, label: 'xTile' }),
    );
    const result = yield* accumulator(method, { rows, columns: tokens });
    // Only CUDA has tile products.
    const valuesOf = yield* valueReader(plan, method.kind === 'products');
    const sharer = (result.columns[0] as Index).div(run);

    // Any row of the weights may stand at any row of the sums, so an invocation takes those that its hook wants together.
    const ownRow = result.rows[0] as Index;
    const rank = ownRow
      .div(16)
      .mul(32 / sharers)
      .add(ownRow.rem(32 / sharers));
    const groupsAt = (place: Index): Index[] =>
      times(result.rows.length / together, (i) =>
        plus(workgroupId.y.mul(rows / together).add(place), (i * invocations) / sharers),
      );
    // Rows past the last repeat it, and are not stored.
    const linesAt = (place: Index): Line[] =>
      groupsAt(place).flatMap((group) =>
        part.matrices.flatMap(({ id }) => rowsOf(part.hook, group.min(count.sub(1))).map((row) => ({ id, row }))),
      );
    const [groups, lines] = [groupsAt(rank), linesAt(rank)];
    const own = { lines, offsets, own: times(pieces, (i) => plus(sharer, i * sharers)), count: pieces * sharers };
    const runsAt = (step: Index, ahead?: readonly Exp[][]): DecodedWeights[] =>
      piecesAt(plan, handles, own, step, ahead);
    const stride = sizes.steps.mul(depth);
    const permuted = { data: handles['x'] as Exp<ArrayType<'f16'>>, stride, rows: n, columns: stride };
    const operands: PipelineOperand<Tile<'f16'> | Tile<'f16'>[]>[] = gathers
      ? [gathered(plan, handles['x'] as never, sizes, tiles)]
      : tiles.map((tile, i) =>
          copied(tile, permuted, (step) => ({ row: firstToken, column: plus(step.mul(depth), (i * depth) / slices) })),
        );

    const stream = chunks === undefined ? undefined : yield* streamed(plan, chunks, handles, own, linesAt);
    /** A step's pieces, and the words of the next, whose loads it starts. */
    function* advance(step: Index, before: Exp[][]): ShaderBlock<{ runs: DecodedWeights[]; words: Exp[][] }> {
      const next = step.add(1);
      if (stream === undefined)
        return { words: yield* choose(next.lt(end), () => loaded(runsAt(next)), before), runs: runsAt(step, before) };
      const runs = yield* stream.take(step);
      yield* when(next.lt(end), () => stream.copy(next));
      return { runs, words: [] };
    }

    if (stream !== undefined) yield* stream.copy(first);
    const firstWords = stream === undefined ? yield* loaded(runsAt(first)) : [];
    // Gathering the first activations already waits for these.
    const initial = { sums: result.zeros, words: gathers ? firstWords : yield* arrived(firstWords, n.gt(0)) };
    const last = yield* pipeline(
      { from: first, to: end },
      Object.fromEntries(operands.entries()),
      initial,
      function* (before, given, step) {
        const { runs, words } = yield* advance(step, before.words);
        let { sums } = before;
        for (const [slice, tile] of Object.values(given).flat().entries()) {
          const values = yield* unroll([lines.length, pieces], (row, i) =>
            valuesOf(runs[row * pieces + i] as DecodedWeights, (member) => Math.floor(member / run) % slices === slice),
          );
          // A product that outlived its step would need a third stage of gathered tiles, or a second set of registers.
          const overlap = slice < slices - 1 || (slices > 1 && !gathers);
          sums = yield* result.multiply(
            values.map((row) => row.flat()),
            tile.transposed,
            sums,
            { overlap },
          );
        }
        return { words, sums };
      },
    );

    const values = yield* result.values(last.sums);
    function* finishAll(guarded: boolean): ShaderBlock<void> {
      const below = (index: Index, limit: Index, body: () => ShaderBlock<unknown>): ShaderBlock<unknown> =>
        guarded ? when(index.lt(limit), body) : body();
      for (const [j, column] of result.columns.entries()) {
        const token = firstToken.add(column);
        yield* below(token, n, function* () {
          const scale = (handles['scales'] as Exp<ArrayType<'f32'>> | undefined)?.at(token);
          for (const [i, group] of groups.entries()) {
            const sums = values
              .slice(i * together, (i + 1) * together)
              .map((row) => scale?.mul(row[j] as Real) ?? (row[j] as Real));
            const at = { token: workgroupId.z.mul(n).add(token), rows: rowsOf(part.hook, group), m };
            yield* below(group, count, () => finish(part, handles, sums, at));
          }
        });
      }
    }
    if (tokens <= 32) return yield* finishAll(true);
    // A branch round each of a wide tile's stores would keep them from overlapping.
    const endOfGroups = workgroupId.y.add(1).mul(rows / together);
    const isWhole = firstToken.add(tokens).le(n).and(endOfGroups.le(count));
    yield* when(
      isWhole,
      () => finishAll(false),
      () => finishAll(true),
    );
  });
});
