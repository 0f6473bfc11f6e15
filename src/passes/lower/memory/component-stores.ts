/**
 * NVIDIA's Vulkan compiler can take a small local or private array of vectors, or a matrix, for a table of constants
 * though one component is stored to later. A load by a run-time index then sees that store early, or though it never
 * runs. A store of the whole vector is compiled correctly. Every such store is widened, whatever its value and the
 * array's other stores, since the driver may find that those are constant or dead.
 */
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { cached } from '../../../ir/cached.js';
import type { Kernel } from '../../../ir/kernel.js';
import type { Id, Statement, Step, Store } from '../../../ir/statement.js';
import { placeType, rootType } from '../../../ir/traversal/walk.js';
import { isVector, partCount, range } from '../../../types/inspect.js';
import type { Type } from '../../../types/type.js';
import { someStatement } from '../search.js';
import { lowerEach, parentOf, statementsWhere, withU32 } from '../toolkit.js';

/** The types of the local and private variables that some load reads by a run-time index. */
const indexedIn = cached((kernel: Kernel) => {
  const { definitions, globals } = symbolsOf(kernel);
  const varies = (step: Step): boolean => 'index' in step && definitions.get(step.index)?.kind !== 'constant';
  const types = new Map<Id, Type>();
  for (const { place } of statementsWhere(kernel, (each) => each.kind === 'load')) {
    if (!place.path.some(varies)) continue;
    const [local, global] = [definitions.get(place.root), globals.get(place.root)];
    if (local?.kind === 'variable') types.set(place.root, local.type);
    else if (global?.space === 'private') types.set(place.root, rootType(global) as Type);
  }
  return types;
});

function isAtRisk(kernel: Kernel, statement: Statement): statement is Store {
  if (statement.kind !== 'store' || statement.place.path.length < 2) return false;
  const type = indexedIn(kernel).get(statement.place.root);
  return type !== undefined && isVector(placeType(type, parentOf(statement.place)) as Type);
}

export const storesComponents = (kernel: Kernel): boolean => someStatement(kernel, (each) => isAtRisk(kernel, each));

export function lowerComponentStores(kernel: Kernel): Kernel {
  const isOurs = (statement: Statement): statement is Store => isAtRisk(kernel, statement);
  return lowerEach(kernel, isOurs, ({ place, value }, emit) => {
    const vector = parentOf(place);
    const [type, old, step] = [emit.typeOf(vector), emit.load(vector), place.path.at(-1) as Step];
    const fixed = 'member' in step ? step.member : emit.constantOf(step.index);
    const components = range(partCount(type) as number).map((i) => {
      if (fixed !== undefined || 'member' in step) return i === fixed ? value : emit.member(old, i);
      const kept = emit.member(old, i);
      return emit.apply('select', kept, value, withU32(emit, 'eq', emit.convert('u32', step.index), i));
    });
    emit.store(vector, emit.construct(type, components));
    return null;
  });
}
