/**
 * The layouts of a `tileProduct`. They are those of NVIDIA's matrix instructions, stated without subgroups.
 *
 * Held matrices: each 32 invocations, by `localIndex`, are a warp, and bands of 16 rows are dealt to the warps in turn.
 * In a band, member `m` of a warp owns rows `m / 4` and `m / 4 + 8`, and of every 8 columns the pair from `2 * (m % 4)`.
 *
 * Tiles in memory: the columns are cut into panels, which follow each other, each row by row. Within a panel's row, the
 * pieces of 8 elements are permuted by the row's number, so that a piece of each of 8 rows lies in different banks.
 */

export const warpSize = 32;
export const bandRows = 16;

export const panelWidth = (columns: number): number => Math.min(64, columns & -columns);

/** How far an invocation's `own`th row is from its first, and likewise its `own`th column. */
export const heldRow = (own: number, warps: number): number => (own >> 1) * warps * bandRows + 8 * (own & 1);
export const heldColumn = (own: number): number => 8 * (own >> 1) + (own & 1);

/** The position in an invocation's array of the value at one of its own rows and one of its `own` columns. */
export const heldAt = (row: number, column: number, own: number): number =>
  2 * own * (row >> 1) + 4 * (column >> 1) + 2 * (row & 1) + (column & 1);

/** The rows and columns of a factor as it lies in memory. */
export function storedSides(
  { shape, transposed }: { readonly shape: TileShape; readonly transposed: Readonly<Record<Side, boolean>> },
  side: Side,
): TileSides {
  const [rows, columns] = side === 'left' ? [shape.rows, shape.depth] : [shape.depth, shape.columns];
  return transposed[side] ? { rows: columns, columns: rows } : { rows, columns };
}

/** The elements that a loaded tile takes in its array. */
export const tileLength = ({ sides, pitch }: { readonly sides: TileSides; readonly pitch?: number }): number =>
  sides.rows * (pitch ?? sides.columns);

/** The rows and columns of a tile: multiples of 16. */
export interface TileSides {
  readonly rows: number;
  readonly columns: number;
}

export type Side = 'left' | 'right';

/** A product of `rows` by `depth` and `depth` by `columns`: multiples of 16. */
export interface TileShape {
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;
}
