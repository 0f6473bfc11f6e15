/** Positions in a tile and in its matrix, as the statements that compute them. */
import { invocationsOf } from '../../../ir/kernel.js';
import { bandRows, panelWidth, warpSize } from '../../../ir/operations/tiles.js';
import type { Id, MatrixPiece, Place, TileLoad } from '../../../ir/statement.js';
import type { Emitter } from '../../emitter.js';
import { digit, splitPlace, sum, withU32 } from '../toolkit.js';

export interface Position {
  readonly row: Id;
  readonly column: Id;
}

/** The index of an element from its tile's start. */
export function indexInTile(
  emit: Emitter,
  { sides, pitch }: Pick<TileLoad, 'sides' | 'pitch'>,
  row: Id,
  column: Id,
): Id {
  if (pitch !== undefined) return sum(emit, withU32(emit, 'mul', row, pitch), column);
  const width = panelWidth(sides.columns);
  const line = sum(emit, withU32(emit, 'mul', withU32(emit, 'div', column, width), sides.rows), row);
  const turn = withU32(emit, 'mul', withU32(emit, 'div', row, 64 / width), 8);
  return sum(emit, withU32(emit, 'mul', line, width), withU32(emit, 'rem', emit.apply('xor', column, turn), width));
}

/** The first element that this invocation holds of a product's sums. */
export function firstHeld(emit: Emitter): Position {
  const [invocation, warps] = [emit.builtin('localIndex'), invocationsOf(emit.kernel) / warpSize];
  return {
    row: sum(emit, digit(emit, invocation, warpSize, warps, bandRows), digit(emit, invocation, 4, 8)),
    column: digit(emit, invocation, 1, 4, 2),
  };
}

/** A piece's matrix, by positions that count from the piece's corner. */
export interface Window {
  readonly array: Place;
  readonly indexOf: (position: Position) => Id;
  readonly hasRow: (row: Id) => Id;
  readonly hasColumn: (column: Id) => Id;
  readonly isInside: (position: Position) => Id;
  /** How many columns the matrix has from that one on. */
  readonly columnsFrom: (column: Id) => Id;
}

export function windowOf(emit: Emitter, { place, extents, strides, corner }: MatrixPiece): Window {
  const [array, start] = splitPlace(emit, place);
  const [columns, ownRows, ...counts] = extents as [Id, Id, ...Id[]];
  const [left, top, ...batches] = corner as [Id, Id, ...Id[]];
  const rows = batches.reduce(
    (outer, batch, axis) => emit.apply('select', emit.u32(0), outer, emit.apply('lt', batch, counts[axis] as Id)),
    ownRows,
  );
  const offsets = strides.map((stride, axis) => emit.apply('mul', corner[axis + 1] as Id, stride));
  const origin = sum(emit, start, ...offsets, left);
  const hasRow = (row: Id): Id => emit.apply('lt', sum(emit, top, row), rows);
  const hasColumn = (column: Id): Id => emit.apply('lt', sum(emit, left, column), columns);
  return {
    array,
    // The part that changes from step to step comes last, so that the rest can leave the loop.
    indexOf: ({ row, column }) => sum(emit, emit.apply('mul', row, strides[0] as Id), column, origin),
    hasRow,
    hasColumn,
    isInside: ({ row, column }) => emit.apply('and', hasRow(row), hasColumn(column)),
    columnsFrom: (column) => emit.apply('sub', columns, emit.apply('min', sum(emit, left, column), columns)),
  };
}
