/**
 * NVIDIA's Vulkan compiler can take a small local or private array of vectors, or a matrix, for a table of constants
 * though one component is stored to later. A load by a run-time index then sees that store early, or though it never
 * runs. A store of the whole vector is compiled correctly. Every such store is widened, whatever its value and the
 * array's other stores, since the driver may find that those are constant or dead.
 */
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { cached } from '../../../ir/cached.js';
import type { Kernel } from '../../../ir/kernel.js';
import type { Id, Place, Statement, Step, Store } from '../../../ir/statement.js';
import { placeType, rootType } from '../../../ir/traversal/walk.js';
import { isVector, partCount, range } from '../../../types/inspect.js';
import type { Type } from '../../../types/type.js';
import { rewrite } from '../../rewrite.js';
import { someStatement } from '../search.js';

const parentOf = ({ root, path }: Place): Place => ({ root, path: path.slice(0, -1) });

/** The types of the local and private variables that some load reads by a run-time index. */
const indexedIn = cached((kernel: Kernel) => {
  const { definitions, globals } = symbolsOf(kernel);
  const varies = (step: Step): boolean => 'index' in step && definitions.get(step.index)?.kind !== 'constant';
  const types = new Map<Id, Type>();
  someStatement(kernel, (each) => {
    if (each.kind !== 'load' || !each.place.path.some(varies)) return false;
    const { root } = each.place;
    const [local, global] = [definitions.get(root), globals.get(root)];
    if (local?.kind === 'variable') types.set(root, local.type);
    else if (global?.space === 'private') types.set(root, rootType(global) as Type);
    return false;
  });
  return types;
});

function isAtRisk(kernel: Kernel, statement: Statement): statement is Store {
  if (statement.kind !== 'store' || statement.place.path.length < 2) return false;
  const type = indexedIn(kernel).get(statement.place.root);
  return type !== undefined && isVector(placeType(type, parentOf(statement.place)) as Type);
}

export const storesComponents = (kernel: Kernel): boolean => someStatement(kernel, (each) => isAtRisk(kernel, each));

export function lowerComponentStores(kernel: Kernel): Kernel {
  if (!storesComponents(kernel)) return kernel;
  return rewrite(kernel, (statement, emit) => {
    if (!isAtRisk(kernel, statement)) return undefined;
    const { place, value } = statement;
    const vector = parentOf(place);
    const [type, old, step] = [emit.typeOf(vector), emit.load(vector), place.path.at(-1) as Step];
    const fixed = 'member' in step ? step.member : emit.constantOf(step.index);
    const components = range(partCount(type) as number).map((i) => {
      if (fixed !== undefined || 'member' in step) return i === fixed ? value : emit.member(old, i);
      return emit.apply(
        'select',
        emit.member(old, i),
        value,
        emit.apply('eq', emit.convert('u32', step.index), emit.u32(i)),
      );
    });
    emit.store(vector, emit.construct(type, components));
    return null;
  });
}
