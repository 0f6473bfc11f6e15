/** Atomic floats become atomic words, and their sums become compare-exchange loops. */
import type { Kernel } from '../../../ir/kernel.js';
import { rewrite } from '../../rewrite.js';
import { mentions } from '../search.js';
import { mapTypes, typeMapper, updateAtomically } from '../toolkit.js';

export function lowerFloatAtomics(kernel: Kernel): Kernel {
  if (!mentions(kernel, (type) => type === 'atomic<f32>')) return kernel;
  const map = typeMapper((type) => (type === 'atomic<f32>' ? 'atomic<u32>' : type));
  return rewrite(mapTypes(kernel, map), (statement, emit) => {
    if (statement.kind === 'uniformLoad' && emit.typeOf(statement.place) === 'atomic<u32>')
      return emit.bitcast(statement.type, emit.value({ ...statement, type: 'u32' }));
    if (statement.kind !== 'atomic' || statement.type !== 'f32') return undefined;
    const { op, place, args } = statement;
    const old =
      op === 'add' || op === 'sub'
        ? updateAtomically(emit, place, (bits) =>
            emit.bitcast('u32', emit.apply(op, emit.bitcast('f32', bits), ...args)),
          )
        : emit.value({ ...statement, type: 'u32', args: args.map((arg) => emit.bitcast('u32', arg)) });
    return op === 'store' ? null : emit.bitcast('f32', old);
  });
}
