/**
 * Finds the store of a persistent matmul, whose epilogue can overlap the next tile. The kernel must have one product, of two
 * rings, and one store: only then is it known how many registers are free to hold the results meanwhile.
 */
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Id, Statement, TileStore } from '../../../src/ir/statement.js';
import { placesOf } from '../../../src/ir/traversal/places.js';
import { walkKernel } from '../../../src/ir/traversal/walk.js';
import { overlaps } from '../../../src/passes/lower/pipeline/steps.js';

/** A store whose last `buffers` of staging memory wait in registers, and leave one after each `product` of the next tile. */
export interface Deferred {
  readonly store: TileStore;
  readonly product: Statement;
  /** The loop round the product, which comes before the store in its block. What is left at its end leaves then. */
  readonly steps: Statement;
  readonly buffers: number;
}

export function deferredOf(
  kernel: Kernel,
  roots: ReadonlySet<Id>,
  stores: readonly TileStore[],
  buffers: number,
): Deferred | undefined {
  const [[store], products] = [stores, [] as Statement[]];
  if (store === undefined || stores.length > 1 || buffers < 1) return undefined;
  let before: readonly Statement[] = [];
  walkKernel(kernel, (statement) => {
    if (statement.kind === 'tileProduct') products.push(statement);
    if (statement.kind === 'for' && statement.body.includes(store))
      before = statement.body.slice(0, statement.body.indexOf(store));
  });
  const [product] = products;
  if (product === undefined || products.length > 1 || !overlaps(product)) return undefined;
  const steps = before.find((each) => each.kind === 'for' && each.body.includes(product));
  const isOfRings = placesOf(product).filter(({ root }) => roots.has(root)).length === 2;
  return steps !== undefined && isOfRings ? { store, product, steps, buffers } : undefined;
}
