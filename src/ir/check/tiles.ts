/** The typing rule of a tile product. */
import { array, type Type } from '../../types/type.js';
import type { TileProduct } from '../statement.js';
import { bandRows, storedSides, warpSize } from '../operations/tiles.js';
import { expectType, refuse } from './refusal.js';
import type { Scope } from './scope.js';

export function checkTileProduct(product: TileProduct, scope: Scope): Type {
  const { rows, columns, depth } = product.shape;
  const { invocations } = scope;
  if (invocations % warpSize !== 0 || rows % ((invocations / warpSize) * bandRows) !== 0)
    refuse(`A tile product needs a multiple of ${warpSize} invocations, with ${bandRows} rows for each ${warpSize}`);
  if (![rows, columns, depth].every((side) => side > 0 && side <= 1024 && side % 16 === 0))
    refuse(`The sides of a tile product are multiples of 16, up to 1024, and not ${rows}, ${columns} and ${depth}`);
  for (const side of ['left', 'right'] as const) {
    const factor = product[side];
    if (typeof factor === 'number') {
      expectType('A held factor', scope.typeOf(factor), array('f16', (rows * depth) / invocations));
      continue;
    }
    const { type, within, global } = scope.memory(factor);
    const stored = storedSides(product, side);
    const fits = within?.stride === undefined && (within?.length ?? 0) >= stored.rows * stored.columns;
    if (global?.space !== 'workgroup' || factor.path.length !== 1 || type !== 'f16' || !fits)
      refuse(
        `A ${stored.rows} by ${stored.columns} tile lies at an index of a workgroup array of f16 that can hold it`,
      );
  }
  const sums = array('f32', (rows * columns) / invocations);
  if (product.addend !== undefined) expectType('The addend', scope.typeOf(product.addend), sums);
  return sums;
}
