/** A uniform load of an atomic becomes one of a plain word, which the first invocation copies it to. naga mistypes the former. */
import type { Kernel } from '../../../ir/kernel.js';
import type { Place } from '../../../ir/statement.js';
import { isAtomic } from '../../../types/inspect.js';
import { placeAt } from '../../emitter.js';
import { rewrite } from '../../rewrite.js';
import { someStatement } from '../search.js';
import { withU32 } from '../toolkit.js';

export const loadsUniformly = (kernel: Kernel): boolean => someStatement(kernel, ({ kind }) => kind === 'uniformLoad');

export function lowerAtomicUniformLoads(kernel: Kernel): Kernel {
  if (!loadsUniformly(kernel)) return kernel;
  let copy: Place | undefined;
  return rewrite(kernel, (statement, emit) => {
    if (statement.kind !== 'uniformLoad' || !isAtomic(emit.typeOf(statement.place))) return undefined;
    const { type, place } = statement;
    const word = (copy ??= placeAt(emit.global({ space: 'workgroup', type: 'u32', label: 'loaded' })));
    emit.effect({ kind: 'barrier', scope: 'workgroup' });
    emit.if(withU32(emit, 'eq', emit.builtin('localIndex'), 0), () =>
      emit.store(word, emit.bitcast('u32', emit.value({ kind: 'atomic', type, op: 'load', place, args: [] }))),
    );
    return emit.bitcast(type, emit.value({ kind: 'uniformLoad', type: 'u32', place: word }));
  });
}
