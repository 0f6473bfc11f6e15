/** The typing rules of tile products, loads and stores. */
import { isFloat, isHalf, scalarInfo } from '../../../types/scalars.js';
import { array, type Float, type Type } from '../../../types/type.js';
import type { MatrixPiece, TileLoad, TileProduct, TileStore } from '../../statement.js';
import { bandRows, storedSides, tileLength, warpSize } from '../../operations/tiles.js';
import { expectType, refuse } from '../refusal.js';
import type { Scope } from '../scope.js';

function expectBands(what: string, rows: number, { invocations }: Scope): void {
  if (invocations % warpSize !== 0 || rows % ((invocations / warpSize) * bandRows) !== 0)
    refuse(`A ${what} needs a multiple of ${warpSize} invocations, with ${bandRows} rows for each ${warpSize}`);
}

function expectSides(what: string, sides: readonly number[]): void {
  if (!sides.every((side) => side > 0 && side <= 1024 && side % 16 === 0))
    refuse(
      `The sides of a ${what} are multiples of 16, up to 1024, and not ${sides.slice(0, -1).join(', ')} and ${sides.at(-1)}`,
    );
}

export function checkTileProduct(product: TileProduct, scope: Scope): Type {
  const { rows, columns, depth } = product.shape;
  const { invocations } = scope;
  expectBands('tile product', rows, scope);
  expectSides('tile product', [rows, columns, depth]);
  const element = scope.memory(product.right).type === 'bf16' ? 'bf16' : 'f16';
  for (const side of ['left', 'right'] as const) {
    const factor = product[side];
    if (typeof factor === 'number') {
      expectType('A held factor', scope.typeOf(factor), array(element, (rows * depth) / invocations));
      continue;
    }
    const { type, within, global } = scope.memory(factor);
    const stored = storedSides(product, side);
    const fits = within?.stride === undefined && (within?.length ?? 0) >= stored.rows * stored.columns;
    if (global?.space !== 'workgroup' || factor.path.length !== 1 || type !== element || !fits)
      refuse(
        `A ${stored.rows} by ${stored.columns} tile lies at an index of a workgroup array of ${element} that can hold it`,
      );
  }
  const sums = array('f32', (rows * columns) / invocations);
  if (product.addend !== undefined) expectType('The addend', scope.typeOf(product.addend), sums);
  return sums;
}

/** Gives the matrix's element type. */
function checkPiece({ place, extents, strides, corner, sides }: MatrixPiece, scope: Scope, writes: boolean): Float {
  const { type, within, global } = scope.memory(place, writes);
  if (within === undefined || within.stride !== undefined || !isFloat(type))
    refuse("A tile's matrix lies at an index of an unpadded array of floats");
  if (!writes && (global?.space !== 'storage' || global.access !== 'read'))
    refuse('A tile is loaded from a read-only storage array');
  const axes = extents.length;
  if (axes < 2 || axes > 5 || corner.length !== axes || strides.length !== axes - 1)
    refuse(
      "A tile's matrix has columns, rows and up to three axes of batches, each with an extent and a position, and all but the first with a stride",
    );
  for (const id of [...extents, ...strides, ...corner])
    expectType("A matrix's sizes and a tile's corner", scope.typeOf(id), 'u32');
  expectSides('tile', [sides.rows, sides.columns]);
  return type;
}

export function checkTileLoad(load: TileLoad, scope: Scope): Type {
  const { to, sides, pitch } = load;
  const element = checkPiece(load, scope, false);
  if (pitch === undefined ? !isHalf(element) : pitch < sides.columns || (pitch * scalarInfo[element].size) % 16 !== 0)
    refuse(
      "A tile's pitch is a multiple of 16 bytes that holds its columns, and only a tile of f16 or bf16 can do without one",
    );
  const { type, global } = scope.memory(to, true);
  const { element: held, length = 0, stride } = typeof type === 'object' && type.kind === 'array' ? type : array(type);
  const fits = held === element && stride === undefined && length >= tileLength(load);
  if (global?.space !== 'workgroup' || to.path.length > 0 || !fits)
    refuse(
      `A ${sides.rows} by ${sides.columns} tile of a matrix of ${element} is loaded into a workgroup array of ${element} that can hold it`,
    );
  return 'u32';
}

export function checkTileStore(store: TileStore, scope: Scope): undefined {
  const { values, sides, width } = store;
  const element = checkPiece(store, scope, true);
  expectBands('tile store', sides.rows, scope);
  const share = array(element, (sides.rows * sides.columns) / scope.invocations);
  expectType('The stored values', scope.typeOf(values), share);
  if (![1, 2, 4].includes(width)) refuse(`A tile store's width is 1, 2 or 4, not ${width}`);
}
