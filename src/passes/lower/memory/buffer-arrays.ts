/** An array of buffers becomes one binding for each, in the same order, and an access becomes a switch over them. */
import type { Global, Kernel } from '../../../ir/kernel.js';
import type { Id, Statement, Step } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { range } from '../../../types/inspect.js';
import { rewrite } from '../../rewrite.js';

/** Async copies must have been lowered. */
export function lowerBufferArrays(kernel: Kernel): Kernel {
  const members = new Map<Id, Id[]>();
  let { nextId } = symbolsOf(kernel);
  const globals = kernel.globals.flatMap((global): Global[] => {
    if (!('count' in global) || global.count === undefined) return [global];
    const { count, ...slot } = global;
    // The first keeps the array's id, so that every root stays declared.
    const ids = range(count).map((i) => (i === 0 ? slot.id : nextId++));
    members.set(slot.id, ids);
    // The kernel need not write every buffer of an output.
    const access = slot.access === 'read' ? 'read' : 'read-write';
    return ids.map((id, i) => ({
      ...slot,
      id,
      access,
      name: `${slot.name}[${i}]`,
      label: undefined,
      binding: slot.binding + i,
    }));
  });
  if (members.size === 0) return kernel;

  return rewrite({ ...kernel, globals }, (statement, emit) => {
    const roots = 'place' in statement ? members.get(statement.place.root) : undefined;
    if (roots === undefined || !('place' in statement)) return undefined;
    const [first, ...path] = statement.place.path as [Step, ...Step[]];
    const gives = 'id' in statement && !(statement.kind === 'atomic' && statement.op === 'store');
    const access = (root: Id): Id | null => {
      const direct: Statement = { ...statement, place: { root, path } };
      if ('id' in direct) return emit.value(direct);
      emit.effect(direct);
      return null;
    };
    const fixed = 'member' in first ? first.member : emit.constantOf(first.index);
    const last = roots.at(-1) as Id;
    if ('member' in first || fixed !== undefined) return access(roots[Number(fixed)] ?? last);

    const result = gives ? emit.variable(statement.type) : undefined;
    const arm = (root: Id): Statement[] =>
      emit.block(() => {
        const value = access(root);
        if (result !== undefined) emit.store(result, value as Id);
      });
    // Past the last buffer, reads come from it, and writes are dropped so that they do not leave their own buffer.
    const reads = statement.kind === 'load' || statement.kind === 'length' || statement.kind === 'fragmentLoad';
    const cases = (reads ? roots.slice(0, -1) : roots).map((root, i) => ({ values: [i], body: arm(root) }));
    emit.effect({ kind: 'switch', selector: first.index, cases, otherwise: reads ? arm(last) : [] });
    return result === undefined ? null : emit.load(result);
  });
}
