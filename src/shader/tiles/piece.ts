/** A matrix and a corner as the operands of a `tileLoad` or a `tileStore`. */
import { type Address, indexed } from '../statements/address.js';
import { type Draft, type Term, termOf } from '../term.js';
import type { Count, MatrixView, Sides, TileCorner } from './tile.js';

const termsOf = (...counts: Count[]): Term[] => counts.map((count) => termOf(count, 'u32'));

export function pieceOf(
  data: Address,
  { stride, rows, columns, batches = [] }: MatrixView<unknown>,
  { row, column }: TileCorner,
  sides: Sides,
): Pick<Draft<'tileLoad'>, 'place' | 'extents' | 'strides' | 'corner' | 'sides'> {
  return {
    place: indexed(data, 0),
    extents: termsOf(columns, rows, ...batches.map(({ count }) => count)),
    strides: termsOf(stride, ...batches.map((batch) => batch.stride)),
    corner: termsOf(column, row, ...batches.map(({ index }) => index)),
    sides,
  };
}
