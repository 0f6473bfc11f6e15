/**
 * For a device that has subgroups and does not number them. Each subgroup marks its least `localIndex` in a bit set,
 * and its id is the number of marks below its own. This assumes nothing of how invocations are dealt to subgroups,
 * and gives the same ids on every run. `emulationOf` counts the memory that it takes.
 */
import { readsSubgroupId } from '../../../ir/check/screening.js';
import { invocationsOf, type Kernel } from '../../../ir/kernel.js';
import type { Id } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { array } from '../../../types/type.js';
import type { Emitter } from '../../emitter.js';
import { placeAt, rewrite } from '../../rewrite.js';
import { someStatement } from '../search.js';
import { withU32 } from '../toolkit.js';

/** The subgroup's id and, with `counts`, the number of subgroups as a uniform value. */
function numberSubgroups(emit: Emitter, counts: boolean): Id[] {
  const words = Math.ceil(invocationsOf(emit.kernel) / 32);
  const marks = emit.global({ space: 'workgroup', type: array('atomic<u32>', words), label: 'subgroup_marks' });
  const own = emit.builtin('localIndex');
  const least = emit.value({ kind: 'subgroup', type: 'u32', op: 'min', args: [own] });
  const word = withU32(emit, 'div', least, 32);
  const bit = emit.apply('shl', emit.u32(1), withU32(emit, 'rem', least, 32));
  emit.if(emit.apply('eq', own, least), () =>
    emit.value({ kind: 'atomic', type: 'u32', op: 'or', place: placeAt(marks, word), args: [bit] }),
  );
  emit.effect({ kind: 'barrier', scope: 'workgroup' });
  const marksAt = (index: Id): Id =>
    emit.value({ kind: 'atomic', type: 'u32', op: 'load', place: placeAt(marks, index), args: [] });
  const marksBefore = (end: Id): Id => {
    const sum = emit.variable('u32', undefined, 'marks');
    emit.for(emit.u32(0), end, (index) =>
      emit.store(sum, emit.apply('add', emit.load(sum), emit.apply('countOneBits', marksAt(index)))),
    );
    return emit.load(sum);
  };
  const nearer = emit.apply('countOneBits', emit.apply('and', marksAt(word), withU32(emit, 'sub', bit, 1)));
  const id = emit.apply('add', marksBefore(word), nearer);
  if (!counts) return [id];
  const place = placeAt(emit.global({ space: 'workgroup', type: 'u32', label: 'subgroup_count' }));
  emit.if(withU32(emit, 'eq', own, 0), () => emit.store(place, marksBefore(emit.u32(words))));
  return [id, emit.value({ kind: 'uniformLoad', type: 'u32', place })];
}

/** The entry point works the values out, and passes them down as arguments, which keeps the count uniform. */
export function lowerSubgroupIds(kernel: Kernel): Kernel {
  if (!someStatement(kernel, readsSubgroupId)) return kernel;
  const counts = someStatement(kernel, (each) => each.kind === 'builtin' && each.name === 'subgroupCount');
  const labels = counts ? ['subgroup_id', 'subgroup_count'] : ['subgroup_id'];
  let { nextId } = symbolsOf(kernel);
  const functions = kernel.functions.map((definition) => ({
    ...definition,
    parameters: [...definition.parameters, ...labels.map((label) => ({ id: nextId++, type: 'u32' as const, label }))],
  }));
  let values: Id[] = [];
  return rewrite(
    { ...kernel, functions },
    (statement, emit) => {
      if (statement.kind === 'builtin' && readsSubgroupId(statement))
        return values[Number(statement.name === 'subgroupCount')];
      if (statement.kind !== 'call') return undefined;
      emit.keep({ ...statement, args: [...statement.args, ...values] });
      return null;
    },
    {
      enter(emit, definition) {
        values = definition?.parameters.slice(-labels.length).map(({ id }) => id) ?? numberSubgroups(emit, counts);
      },
    },
  );
}
