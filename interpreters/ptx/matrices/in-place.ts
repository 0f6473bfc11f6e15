/**
 * Finds the sums that can stay in their variable's registers from a load, through tile products, to the store that puts
 * them back or the wait that ends them. ptxas runs `wgmma` one at a time if anything copies a register that is in flight.
 */
import { Exit, exitsOf } from '../../../src/ir/analysis/exits.js';
import { cached } from '../../../src/ir/cached.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Id, Statement } from '../../../src/ir/statement.js';
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { placesOf } from '../../../src/ir/traversal/places.js';
import { blocksOf, holds, operandsOf, walkKernel } from '../../../src/ir/traversal/walk.js';

const names = (statement: Statement, variable: Id): boolean =>
  holds([statement], (inner) => placesOf(inner).some(({ root }) => root === variable));

/** The loads that need no copy, and the products that may overwrite their addend. */
export function sumsInPlace(kernel: Kernel): Set<Id> {
  const { definitions } = symbolsOf(kernel);
  const [found, sums, uses] = [new Set<Id>(), new Set<Id | undefined>(), new Map<Id, number>()];
  const bodies = [kernel.body, ...kernel.functions.map(({ body }) => body)];
  walkKernel(kernel, (statement) => {
    for (const id of operandsOf(statement)) uses.set(id, (uses.get(id) ?? 0) + 1);
    if (statement.kind === 'tileProduct' || statement.kind === 'tileWait')
      sums.add('sums' in statement ? statement.sums : statement.addend);
    bodies.push(...blocksOf(statement));
  });

  function chainFrom(load: Id, variable: Id, following: readonly Statement[]): Id[] {
    const chain = [load];
    for (const statement of following) {
      const last = chain.at(-1) as Id;
      if (uses.get(last) !== 1) break;
      if (statement.kind === 'tileWait' && statement.sums === load) return chain;
      const putsBack = statement.kind === 'store' && statement.value === last && statement.place.path.length === 0;
      if (putsBack && statement.place.root === variable) return chain;
      if (statement.kind === 'tileProduct' && statement.addend === last) chain.push(statement.id);
      else if (names(statement, variable) || exitsOf(statement) !== Exit.next) break;
    }
    return [];
  }

  for (const body of bodies)
    body.forEach((statement, position) => {
      if (statement.kind !== 'load' || !sums.has(statement.id) || statement.place.path.length > 0) return;
      const { root } = statement.place;
      if (definitions.has(root))
        for (const id of chainFrom(statement.id, root, body.slice(position + 1))) found.add(id);
    });
  return found;
}

/** The values that something other than a wait reads. Unless it is in place, such a product's sums are copied. */
export const readWithoutWaiting = cached((kernel: Kernel): Set<Id> => {
  const read = new Set<Id>();
  walkKernel(kernel, (statement) => {
    if (statement.kind !== 'tileWait') for (const id of operandsOf(statement)) read.add(id);
  });
  return read;
});
