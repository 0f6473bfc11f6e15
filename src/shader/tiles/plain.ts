/**
 * Tiles with no matrix hardware. The invocations form a grid, each keeps its sums in named values, and a product walks
 * the depth four at a time. Whatever passes between invocations goes through workgroup memory.
 */
import { defer, each, pure } from '../../free/free.js';
import { range } from '../../types/inspect.js';
import type { Float } from '../../types/type.js';
import { fold } from '../statements/control.js';
import type { Exp } from '../expressions/exp-types.js';
import { localIndex } from '../expressions/ids.js';
import { make } from '../expressions/make.js';
import { barrier, workgroupMemory } from '../statements/memory.js';
import type { Shader } from '../program.js';
import { scratch } from './scratch.js';
import type { HeldValues, SumLayout, Strategy } from './strategy.js';
import { arrayOf, plus, type Sides, Tile, type TileLayout } from './tile.js';

type Real = Exp<'f32'>;
const step = 4;

/**
 * Padding against bank conflicts: 16 bytes after each row start its neighbour in another bank. The banks span 8 such pieces,
 * so short rows are stored several at once. Those are free of conflicts if they are as many rows apart as a row has pieces.
 */
export function paddedLayout({ rows, columns }: Sides, element: Float): TileLayout {
  const piece = element === 'f32' ? 4 : 8;
  const [pitch, pieces] = [columns + piece, columns / piece];
  const together = 8 / pieces;
  const rowOf: TileLayout['rowOf'] = (slot) =>
    together === 2 || together === 4
      ? slot.div(8).mul(8).add(slot.rem(together).mul(pieces)).add(slot.rem(8).div(together))
      : slot;
  return { length: rows * pitch, pitch, indexOf: (row, column) => row.mul(pitch).add(column), rowOf };
}

/** An invocation's positions along one side, in runs of neighbours. */
export interface Positions {
  readonly positions: readonly Exp<'u32'>[];
  readonly run: number;
}

function positionsOf(side: number, sharers: number, rank: Exp<'u32'>): Positions {
  const count = side / sharers;
  const run = [4, 2].find((length) => count % length === 0) ?? 1;
  const first = rank.mul(run);
  return { run, positions: range(count).map((own) => plus(first, (own - (own % run)) * sharers + (own % run))) };
}

const loadRun = (tile: Tile, row: Exp<'u32'>, column: Exp<'u32'>, length: number): Shader<Real[]> =>
  defer(function* () {
    const [{ array: memory }, index] = [tile.memory, tile.indexOf(row, column)];
    if (length === 1) return [(yield* memory.at(index).load()).to('f32')];
    const packet = (yield* memory.wide(index, length as 4).load()).to('f32');
    return range(length).map((part) => packet.at(part));
  });

/** For each own position, the factors at `step` depths from `depth` on. */
const loadFactors = (
  tile: Tile,
  depthIsContiguous: boolean,
  { positions, run }: Positions,
  depth: Exp<'u32'>,
): Shader<Real[][]> =>
  defer(function* () {
    if (depthIsContiguous) return yield* each(positions, (position) => loadRun(tile, position, depth, step));
    const starts = positions.filter((_, own) => own % run === 0);
    const lines = yield* each(range(step), (further) =>
      each(starts, (start) => loadRun(tile, plus(depth, further), start, run)),
    );
    return positions.map((_, own) => lines.map((line) => line.flat()[own] as Real));
  });

/** The grid of invocations, which depends on their number alone. */
export interface Grid {
  readonly across: number;
  readonly rowsOf: (rows: number) => Positions;
  readonly columnsOf: (columns: number) => Positions;
}

export function gridOf(invocations: number): Grid {
  const across = Math.min(16, 2 ** Math.floor(Math.log2(invocations & -invocations) / 2));
  return {
    across,
    rowsOf: (rows) => positionsOf(rows, invocations / across, localIndex.div(across)),
    columnsOf: (columns) => positionsOf(columns, across, localIndex.rem(across)),
  };
}

/** Puts held values where every invocation can read them. Each call has memory of its own. */
export const spilled = (values: HeldValues, sides: Sides, element: Float, invocations: number): Shader<Tile> =>
  defer(function* () {
    const [layout, grid] = [paddedLayout(sides, element), gridOf(invocations)];
    const memory = yield* workgroupMemory(arrayOf(element, layout, 1), { label: 'factors', uninitialized: true });
    const tile = new Tile({ ...sides, element, array: memory, layout, stages: 1, stageStride: 0, invocations });
    // In a loop, other invocations may still be reading the factors of the last iteration.
    yield* barrier();
    for (const [own, row] of grid.rowsOf(sides.rows).positions.entries())
      for (const [position, column] of grid.columnsOf(sides.columns).positions.entries())
        yield* memory.at(tile.indexOf(row, column)).store((values[own]?.[position] as Real).to(element));
    yield* barrier();
    return tile;
  });

export function plainSums(sides: Sides, invocations: number): SumLayout {
  const { across, rowsOf, columnsOf } = gridOf(invocations);
  const [rows, columns] = [rowsOf(sides.rows), columnsOf(sides.columns)];
  const multiply: SumLayout['multiply'] = (given, right, sums) =>
    defer(function* () {
      const left = given as Tile;
      return yield* fold({ to: right.rows / step, label: 'depth' }, sums as HeldValues, function* (before, pass) {
        const a = yield* loadFactors(left, !left.isTransposed, rows, pass.mul(step));
        const b = yield* loadFactors(right, right.isTransposed, columns, pass.mul(step));
        return before.map((line, i) =>
          line.map((sum, j) =>
            (a[i] as Real[]).reduce((total, factor, k) => factor.fma(b[j]?.[k] as Real, total), sum),
          ),
        );
      });
    });
  const acrossRows: SumLayout['acrossRows'] = (partials, op) =>
    defer(function* () {
      const memory = yield* scratch('f32', sides.rows * across, 'partials');
      yield* barrier();
      yield* each(rows.positions, (row, own) =>
        memory.at(row.mul(across).add(localIndex.rem(across))).store(partials[own] as Real),
      );
      yield* barrier();
      const shared = yield* each(rows.positions, (row) =>
        each(range(across), (rank) => memory.at(plus(row.mul(across), rank)).load()),
      );
      return shared.map((line) => line.reduce((total, value) => total[op as 'add'](value)));
    });
  return {
    kind: 'plain',
    rows: rows.positions,
    columns: columns.positions,
    run: columns.run,
    hold: (values, depth, element) => spilled(values, { rows: sides.rows, columns: depth }, element, invocations),
    zeros: rows.positions.map(() => columns.positions.map(() => make('f32', 0))),
    multiply,
    values: (sums) => pure(sums as HeldValues),
    from: (values) => pure(values),
    acrossRows,
  };
}

export const plain: Strategy = {
  layout: paddedLayout,
  scratchBytes: ({ rows }, invocations) => 4 * rows * gridOf(invocations).across,
  sums: (sides, invocations) => pure(plainSums(sides, invocations)),
};
