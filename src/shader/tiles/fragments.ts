/**
 * Tiles as matrix fragments, for WebGPU's subgroup matrices. Bands of 16 rows are dealt to warps of 32 invocations, and a
 * warp's subgroups split each 16 by 16 block of a band. No invocation can see into a fragment, so values pass through
 * workgroup memory a block at a time. There, two neighbouring lanes share a row, and take 8 columns each.
 */
import { defer, each, pure } from '../../free/free.js';
import type { Abilities } from '../../ir/abilities.js';
import { bandRows, warpSize } from '../../ir/operations/tiles.js';
import { range } from '../../types/inspect.js';
import { array, type ArrayType, type Float, fragment, type FragmentType, vec } from '../../types/type.js';
import type { Exp } from '../expressions/exp-types.js';
import { loadFragment, multiplyFragments, storeFragment } from '../statements/fragments.js';
import { laneId, subgroupId } from '../expressions/ids.js';
import { make } from '../expressions/make.js';
import { barrier, workgroupMemory } from '../statements/memory.js';
import type { Shader } from '../program.js';
import type { Ref } from '../statements/ref.js';
import { subgroup } from '../statements/subgroup.js';
import { type HeldValues, runsOf, type SumLayout, type Strategy } from './accumulator.js';
import { paddedLayout } from './plain.js';
import { arrayOf, plus, type Sides, Tile } from './tile.js';

type Result = Exp<FragmentType<'result', 'f32'>>;
/** By band, then by block. */
type Fragments = readonly (readonly Result[])[];

const side = 16;
const run = 8;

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

const storeRun = <S extends Float>(
  memory: Ref<ArrayType<S>>,
  index: Exp<'u32'>,
  values: readonly Exp<'f32'>[],
): Shader<unknown> =>
  each([0, 4], (first) => {
    const four = make(vec(4, 'f32'), ...values.slice(first, first + 4)).to(memory.type.element as 'f32');
    return memory.wide(plus(index, first), 4).store(four as never);
  });

function sumLayout(lanes: number, sides: Sides, invocations: number, exchange: Ref<ArrayType<'f32'>>): SumLayout {
  const [piece, warps] = [pieceOf(lanes), invocations / warpSize];
  const [bands, blocks] = [range(sides.rows / warps / bandRows), range(sides.columns / side)];
  const type = fragment('result', 'f32', piece.rows, piece.columns);
  const piecesAcross = side / piece.columns;
  // The remainder changes nothing, but lets a driver drop its bounds checks.
  const group = subgroupId.rem(invocations / lanes);
  const corner = {
    row: group.div(piecesAcross).mul(piece.rows),
    column: group.rem(piecesAcross).mul(piece.columns),
  };
  const member = group.mul(lanes).add(laneId);
  const own = { row: member.div(2), column: member.rem(2).mul(run) };
  const rows = bands.map((band) => plus(own.row, band * warps * bandRows));
  const columns = blocks.flatMap((block) => range(run).map((column) => plus(own.column, block * side + column)));
  const [exchanged, ownStart] = [exchange.offset(corner.row.mul(side).add(corner.column)), member.mul(run)];

  const factor = <U extends 'left' | 'right'>(
    use: U,
    tile: Tile,
    row: Exp<'u32'>,
    column: Exp<'u32'>,
  ): Shader<Exp<FragmentType<U, 'f16'>>> => {
    const { array: memory, layout } = (tile as Tile<'f16'>).memory;
    const start = memory.offset(tile.isTransposed ? tile.indexOf(column, row) : tile.indexOf(row, column));
    const loaded = use === 'left' ? fragment(use, 'f16', piece.rows, side) : fragment(use, 'f16', side, piece.columns);
    return loadFragment(loaded as FragmentType<U, 'f16'>, start, {
      stride: layout.pitch,
      order: tile.isTransposed ? 'column-major' : 'row-major',
    });
  };

  const spilled = (values: HeldValues, depth: number): Shader<Tile> =>
    defer(function* () {
      const held = { rows: sides.rows, columns: depth };
      const layout = paddedLayout(held, 'f16');
      const memory = yield* workgroupMemory(arrayOf('f16', layout, 1), { label: 'factors', uninitialized: true });
      // In a loop, other invocations may still be reading the factors of the last iteration.
      yield* barrier();
      for (const [band, row] of rows.entries())
        for (const block of range(depth / side))
          yield* storeRun(
            memory,
            layout.indexOf(row, plus(own.column, block * side)),
            values[band]?.slice(block * run) ?? [],
          );
      yield* barrier();
      return new Tile({ ...held, element: 'f16', array: memory, layout, stages: 1, invocations });
    });

  return {
    rows,
    columns,
    zeros: bands.map(() => blocks.map(() => make(type))),
    multiply: (given, right, addend) =>
      defer(function* () {
        const left = given instanceof Tile ? given : yield* spilled(given, right.rows);
        const sums = (addend as Fragments).map((line) => [...line]);
        for (const step of range(right.rows / side)) {
          const depth = make('u32', step * side);
          const lefts = yield* each(bands, (band) =>
            factor('left', left, plus(corner.row, band * warps * bandRows), depth),
          );
          for (const block of blocks) {
            const loaded = yield* factor('right', right, depth, plus(corner.column, block * side));
            for (const [band, line] of sums.entries())
              line[block] = yield* multiplyFragments(
                lefts[band] as (typeof lefts)[number],
                loaded,
                line[block] as Result,
              );
          }
        }
        return sums;
      }),
    values: (sums) =>
      each(sums as Fragments, function* (line) {
        const values: Exp<'f32'>[] = [];
        for (const block of line) {
          yield* barrier();
          yield* storeFragment(exchanged, block, { stride: side });
          yield* barrier();
          for (const four of yield* each([0, 4], (first) => exchange.wide(plus(ownStart, first), 4).load()))
            values.push(four.x, four.y, four.z, four.w);
        }
        return values;
      }),
    from: (values) =>
      each(values, (line) =>
        each(blocks, function* (block) {
          yield* barrier();
          yield* storeRun(exchange, ownStart, line.slice(block * run));
          yield* barrier();
          return yield* loadFragment(type, exchanged, { stride: side });
        }),
      ),
    acrossRows: (partials, op) =>
      each(partials, function* (partial) {
        return partial[op as 'add'](yield* subgroup.shuffleXor(partial, 1));
      }),
    runs: (values, width) => pure(runsOf(columns, values, width)),
  };
}

export const fragments = (lanes: number): Strategy => ({
  layout: paddedLayout,
  sums: (sides, invocations) =>
    defer(function* () {
      const exchange = yield* workgroupMemory(array('f32', invocations * run), {
        label: 'exchange',
        uninitialized: true,
      });
      return sumLayout(lanes, sides, invocations, exchange);
    }),
});
