/**
 * For bindings that had to be padded, as on WebGPU an empty one must be, and one that ends inside a word. `length` leaves
 * the padding out, and a store there is dropped: past the end of a slice, it is someone else's data.
 */
import type { Kernel } from '../../../ir/kernel.js';
import type { Id, Place, Step } from '../../../ir/statement.js';
import { isArray, partCount } from '../../../types/inspect.js';
import type { Emitter } from '../../emitter.js';
import { rewrite } from '../../rewrite.js';
import { indexOfStep, withU32 } from '../toolkit.js';

/** `excess` counts the elements of padding in each binding. */
export function lowerLengths(kernel: Kernel, excess: ReadonlyMap<Id, number>): Kernel {
  if (excess.size === 0) return kernel;
  const lengthOf = (emit: Emitter, place: Place): Id =>
    withU32(emit, 'sub', emit.length(place), excess.get(place.root) ?? 0);
  return rewrite(kernel, (statement, emit) => {
    if ((statement.kind !== 'length' && statement.kind !== 'store') || (excess.get(statement.place.root) ?? 0) === 0)
      return undefined;
    if (statement.kind === 'length') return lengthOf(emit, statement.place);
    const { root, path } = statement.place;
    const outer = path
      .map((_, depth): Place => ({ root, path: path.slice(0, depth) }))
      .find((place) => {
        const type = emit.typeOf(place);
        return isArray(type) && type.length === undefined;
      });
    if (outer === undefined) return undefined;
    const index = indexOfStep(emit, path[outer.path.length] as Step);
    const width = statement.view === 'wide' ? (partCount(emit.typeOf(statement.value)) as number) : 1;
    const last = withU32(emit, 'or', index, width - 1);
    emit.if(emit.apply('lt', last, lengthOf(emit, outer)), () => emit.push(statement));
    return null;
  });
}
