/**
 * The rows of a workgroup's tile. They are one head's queries, unless they are packed: then each query has a row for every head
 * of a group, so that a few queries fill a tile and read their keys once.
 */
import {
  type ArrayType,
  barrier,
  type Exp,
  type Float,
  make,
  type MatrixView,
  Shader,
  type Tile,
  type TileCorner,
  u32,
} from '../../index.js';
import { type Index, plus, times, widthFor } from '../common/packet.js';
import type { SharedHandles } from './masks.js';
import { placeOf } from './order.js';

export interface Rows {
  readonly batch: Index;
  /** That of row 0. */
  readonly head: Index;
  /** The tile's first row. */
  readonly first: Index;
  /** How many rows that many queries have. */
  readonly countFor: (queries: Index) => Index;
  readonly queryOf: (row: Index) => Index;
  /** How far a row is from row 0, where queries and heads are that far apart. */
  readonly startOf: (row: Index, query: Index, head: Index | number) => Index;
}

export const rowsOf = (sizes: SharedHandles['sizes'], rows: number, packed: boolean, item: Index): Shader<Rows> =>
  Shader.gen(function* () {
    const { batches, queries, kvHeads, group, section } = sizes;
    if (!packed) {
      const place = yield* placeOf(sizes, rows, item);
      return { ...place, countFor: (count) => count, queryOf: (row) => row, startOf: (row, query) => row.mul(query) };
    }
    const groups = {
      batches,
      queries: queries.mul(group),
      kvHeads,
      group: make(u32, 1),
      section: section.div(group).max(1),
    };
    const place = yield* placeOf(groups, rows, item);
    return {
      ...place,
      head: place.head.mul(group),
      countFor: (count) => count.mul(group),
      queryOf: (row) => row.div(group),
      startOf: (row, query, head) => row.div(group).mul(query).add(row.rem(group).mul(head)),
    };
  });

/** Fills a tile with rows that start anywhere, and with zeros past the matrix's edges. */
export const gathered = (
  tile: Tile,
  { data, rows, columns }: Pick<MatrixView<Exp<ArrayType<Float>>>, 'data' | 'rows'> & { readonly columns: number },
  corner: TileCorner,
  rowStart: (row: Index) => Index,
): Shader<Tile> =>
  Shader.gen(function* () {
    const [elements, width] = [data as Exp<ArrayType<'f32'>>, widthFor(columns)];
    const runAt = (row: Index, first: Index): Exp<'f32'>[] =>
      times(8 / width, (nth) => plus(first, nth * width)).flatMap((column) => {
        const inside = row.lt(rows).and(column.lt(columns));
        const index = inside.select(rowStart(row).add(column), 0);
        if (width === 1) return [inside.select(elements.at(index), 0)];
        const values = inside.select(elements.wide(index, width as 4), 0);
        return times(width, (part) => values.at(part));
      });
    yield* tile.store(tile.runs.map(({ row, column }) => runAt(row.add(corner.row), column)));
    yield* barrier();
    return tile;
  });
