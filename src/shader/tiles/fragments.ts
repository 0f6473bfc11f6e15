/**
 * Tiles as matrix fragments, for WebGPU's subgroup matrices. Bands of 16 rows are dealt to warps of 32 invocations, and a
 * warp's subgroups split each 16 by 16 block of a band. No invocation can see into a fragment, so values pass through
 * workgroup memory a few blocks at a time. There, two neighbouring lanes share a row, and take turns at runs of 4 columns.
 */
import { defer, each, pure } from '../../free/free.js';
import type { Abilities } from '../../ir/abilities.js';
import { bandRows, warpSize } from '../../ir/operations/tiles.js';
import { range } from '../../types/inspect.js';
import { type ArrayType, type Float, fragment, type FragmentType, vec } from '../../types/type.js';
import type { Exp } from '../expressions/exp-types.js';
import { loadFragment, multiplyFragments, storeFragment } from '../statements/fragments.js';
import { laneId, subgroupId } from '../expressions/ids.js';
import { make } from '../expressions/make.js';
import { barrier } from '../statements/memory.js';
import type { Shader } from '../program.js';
import type { Ref } from '../statements/ref.js';
import { subgroup } from '../statements/subgroup.js';
import { paddedLayout } from './plain.js';
import { scratch } from './scratch.js';
import type { HeldValues, SumLayout, Strategy } from './strategy.js';
import { type Count, plus, type Sides, Tile } from './tile.js';

type Result = Exp<FragmentType<'result', 'f32'>>;
type Left = Exp<FragmentType<'left', 'f16'>>;
/** By band, then by block. */
type Fragments<F = Result> = readonly (readonly F[])[];

const side = 16;
const run = 4;
/** The columns of a left factor that pass through workgroup memory at once. */
const heldAtOnce = 32;
const heldStride = heldAtOnce + 8;

/** Padding frees the exchange of bank conflicts, which is worth its memory only for sums that are read often. */
const exchangeStride = (columns: number, exchange: number | undefined): number =>
  exchange === undefined ? side : Math.min(columns, exchange) + 8;

/** The part of a block that one subgroup holds. */
const pieceOf = (lanes: number): Sides => ({ rows: lanes < 32 ? 8 : side, columns: lanes < 16 ? 8 : side });

/** The size of the device's subgroups, if it is fixed and they can multiply such pieces of f16 tiles. */
export function fragmentLanes({ subgroupSize, matrices, software }: Abilities): number | undefined {
  // Emulated matrices are no faster than plain tiles, and take many times as long to compile.
  if (software) return undefined;
  const lanes = subgroupSize?.min ?? 0;
  const { rows, columns } = pieceOf(lanes);
  const fits = matrices.some(
    ({ input, result, m, n, k }) =>
      input === 'f16' && result === 'f32' && rows % m === 0 && columns % n === 0 && side % k === 0,
  );
  return fits && lanes === subgroupSize?.max && lanes >= 8 && lanes <= warpSize ? lanes : undefined;
}

const chunksOf = <A>(items: readonly A[], length: number): A[][] =>
  range(Math.ceil(items.length / length)).map((chunk) => items.slice(chunk * length, (chunk + 1) * length));

function sumLayout(lanes: number, sides: Sides, invocations: number, exchange: number | undefined): SumLayout {
  const [piece, warps] = [pieceOf(lanes), invocations / warpSize];
  const [bands, blocks] = [range(sides.rows / warps / bandRows), range(sides.columns / side)];
  const type = fragment('result', 'f32', piece.rows, piece.columns);
  const leftType = fragment('left', 'f16', piece.rows, side);
  const piecesAcross = side / piece.columns;
  // The remainder changes nothing, but lets a driver drop its bounds checks.
  const group = subgroupId.rem(invocations / lanes);
  const corner = {
    row: group.div(piecesAcross).mul(piece.rows),
    column: group.rem(piecesAcross).mul(piece.columns),
  };
  const member = group.mul(lanes).add(laneId.rem(lanes));
  const own = { row: member.div(2), column: member.rem(2).mul(run) };
  const rows = bands.map((band) => plus(own.row, band * warps * bandRows));
  const columns = range(sides.columns / 2).map((nth) => plus(own.column, 2 * nth - (nth % run)));

  const factor = <U extends 'left' | 'right'>(
    use: U,
    tile: Tile,
    row: Exp<'u32'>,
    column: Exp<'u32'>,
  ): Shader<Exp<FragmentType<U, 'f16'>>> => {
    const { array: memory, layout } = (tile as Tile<'f16'>).memory;
    const start = memory.offset(tile.isTransposed ? tile.indexOf(column, row) : tile.indexOf(row, column));
    const loaded = use === 'left' ? leftType : fragment(use, 'f16', side, piece.columns);
    return loadFragment(loaded as FragmentType<U, 'f16'>, start, {
      stride: layout.pitch,
      order: tile.isTransposed ? 'column-major' : 'row-major',
    });
  };

  const ownRun = (stride: number, nth: number): Exp<'u32'> => plus(own.row.mul(stride).add(own.column), 2 * run * nth);
  const blockAt = <S extends Float>(memory: Ref<ArrayType<S>>, stride: number, column: Count, block: number) =>
    memory.offset(plus(plus(corner.row.mul(stride), column), block * side));

  /** Each band's values as fragments, `width` columns at a time. */
  const asFragments = <F extends FragmentType>(values: HeldValues, as: F, width: number, stride: number) =>
    each(values, function* (line) {
      const element = as.element as 'f32';
      const memory = yield* as.use === 'left'
        ? scratch(element, warps * bandRows * heldStride, 'factors')
        : scratch(element, warps * bandRows * stride, 'exchange');
      const chunks = yield* each(chunksOf(line, width / 2), function* (chunk) {
        // Other invocations may still be reading what was there before.
        yield* barrier();
        yield* each(chunksOf(chunk, run), (four, nth) => {
          const converted = four.map((value) => value.to(element));
          return memory.wide(ownRun(stride, nth), run).store(make(vec(run, element), ...converted));
        });
        yield* barrier();
        return yield* each(range((2 * chunk.length) / side), (block) =>
          loadFragment(as, blockAt(memory, stride, as.use === 'left' ? 0 : corner.column, block) as never, { stride }),
        );
      });
      return chunks.flat();
    });

  const width = Math.min(sides.columns, exchange ?? side);
  const stride = exchangeStride(sides.columns, exchange);

  return {
    kind: 'fragments',
    rows,
    columns,
    run,
    zeros: bands.map(() => blocks.map(() => make(type))),
    hold(values, depth) {
      const atOnce = Math.min(depth, heldAtOnce);
      return asFragments(values, leftType, atOnce, atOnce + 8);
    },
    multiply: (left, right, addend) =>
      defer(function* () {
        const sums = (addend as Fragments).map((line) => [...line]);
        for (const step of range(right.rows / side)) {
          const depth = make('u32', step * side);
          const lefts =
            left instanceof Tile
              ? yield* each(bands, (band) => factor('left', left, plus(corner.row, band * warps * bandRows), depth))
              : (left as Fragments<Left>).map((line) => line[step]);
          for (const block of blocks) {
            const loaded = yield* factor('right', right, depth, plus(corner.column, block * side));
            for (const [band, line] of sums.entries())
              line[block] = yield* multiplyFragments(lefts[band] as Left, loaded, line[block] as Result);
          }
        }
        return sums;
      }),
    values: (sums) =>
      each(sums as Fragments, function* (line) {
        const memory = yield* scratch('f32', warps * bandRows * stride, 'exchange');
        const values: Exp<'f32'>[] = [];
        for (const chunk of chunksOf(line, width / side)) {
          yield* barrier();
          yield* each(chunk, (sum, block) =>
            storeFragment(blockAt(memory, stride, corner.column, block), sum, { stride }),
          );
          yield* barrier();
          for (const four of yield* each(range(2 * chunk.length), (nth) =>
            memory.wide(ownRun(stride, nth), run).load(),
          ))
            values.push(four.x, four.y, four.z, four.w);
        }
        return values;
      }),
    from: (values) => asFragments(values, type, width, stride),
    acrossRows: (partials, op) =>
      each(partials, function* (partial) {
        return partial[op as 'add'](yield* subgroup.shuffleXor(partial, 1));
      }),
  };
}

export const fragments = (lanes: number): Strategy => ({
  layout: paddedLayout,
  scratchBytes: ({ columns }, invocations, { exchange }) =>
    (invocations / 2) * (4 * exchangeStride(columns, exchange) + 2 * heldStride),
  sums: (sides, invocations, { exchange }) => pure(sumLayout(lanes, sides, invocations, exchange)),
});
