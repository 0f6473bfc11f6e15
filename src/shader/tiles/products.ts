/** Tiles as `tileProduct` statements: swizzled tiles of f16 or bf16, and sums laid out as src/ir/operations/tiles.ts says. */
import { mapResult, pure } from '../../free/free.js';
import { bandRows, heldAt, heldColumn, heldRow, panelWidth, warpSize } from '../../ir/operations/tiles.js';
import { range } from '../../types/inspect.js';
import { array, type ArrayType, type Float } from '../../types/type.js';
import { indexed } from '../statements/address.js';
import type { Exp } from '../expressions/exp-types.js';
import { localIndex } from '../expressions/ids.js';
import { make } from '../expressions/make.js';
import { effect, effectValue } from '../program.js';
import { define } from '../statements/memory.js';
import type { TermPlace } from '../term.js';
import { pieceOf } from './piece.js';
import { acrossLanes, type HeldValues, type Strategy, type SumLayout } from './strategy.js';
import { plus, type Sides, Tile, type TileLayout } from './tile.js';

type Packed = Exp<ArrayType<'f32'>>;

function swizzledLayout({ rows, columns }: Sides): TileLayout {
  const width = panelWidth(columns);
  const indexOf: TileLayout['indexOf'] = (row, column) => {
    const piece = column
      .div(8)
      .xor(row.div(64 / width))
      .rem(width / 8);
    return column.div(width).mul(rows).add(row).mul(width).add(piece.mul(8)).add(column.rem(8));
  };
  return { length: rows * columns, pitch: width, indexOf, rowOf: (slot) => slot };
}

function packed<S extends Float>(values: HeldValues, element: S): Exp<ArrayType<S>> {
  const parts: Exp<'f32'>[] = [];
  values.forEach((line, row) =>
    line.forEach((value, column) => (parts[heldAt(row, column, line.length)] = value.to(element as 'f32'))),
  );
  return make(array(element as 'f32', parts.length), ...parts) as unknown as Exp<ArrayType<S>>;
}

function sumLayout(sides: Sides, invocations: number): SumLayout {
  const warps = invocations / warpSize;
  const firstRow = localIndex.div(warpSize).mul(bandRows).add(localIndex.div(4).rem(8));
  const rows = range(sides.rows / warps / 8).map((own) => plus(firstRow, heldRow(own, warps)));
  const firstColumn = localIndex.rem(4).mul(2);
  const columns = range(sides.columns / 4).map((own) => plus(firstColumn, heldColumn(own)));
  const type = array('f32', rows.length * columns.length);
  const zeros = make(type);
  const placeOf = ({ memory, start }: Tile): TermPlace => indexed(memory.array.address, start);
  return {
    kind: 'products',
    rows,
    columns,
    run: 2,
    zeros,
    hold: (values, _, element) => define(packed(values, element)),
    multiply: (left, right, sums, { overlap }) =>
      effectValue({
        kind: 'tileProduct',
        type,
        left: left instanceof Tile ? placeOf(left) : (left as Exp).term,
        right: placeOf(right),
        addend: sums === zeros ? undefined : (sums as Packed).term,
        shape: { ...sides, depth: right.rows },
        transposed: { left: left instanceof Tile && left.isTransposed, right: right.isTransposed },
        overlap: overlap === true ? overlap : undefined,
      }),
    values: (sums) =>
      mapResult(effectValue<ArrayType<'f32'>>({ kind: 'tileWait', type, sums: (sums as Packed).term }), (done) =>
        rows.map((_, row) => columns.map((_, column) => done.at(heldAt(row, column, columns.length)))),
      ),
    from: (values) => pure(packed(values, 'f32')),
    acrossRows: acrossLanes(4),
    store: (to, corner, values, width) =>
      effect({
        kind: 'tileStore',
        ...pieceOf(to.data.address, to, corner, sides),
        values: packed(values, to.data.type.element).term,
        width,
      }),
  };
}

export const products: Strategy = {
  layout: swizzledLayout,
  scratchBytes: () => 0,
  sums: (sides, invocations) => pure(sumLayout(sides, invocations)),
};
