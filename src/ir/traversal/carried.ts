/**
 * Takes a kernel out of SSA form: each value that a loop or a branch carries becomes a local variable, with a store where
 * a path gives it and a load where it is read. Every id of the kernel keeps its meaning.
 */
import { cached } from '../cached.js';
import type { Kernel } from '../kernel.js';
import type { Id, Statement } from '../statement.js';
import { mapBlocks, mapBodies } from './map.js';
import { carriedBy, eachDefined, holds, walkKernel } from './walk.js';

/** Above every id in the kernel. Nothing else reads this form's symbol table, which would take far longer to make. */
function nextIdOf(kernel: Kernel): Id {
  let next = 0;
  const note = (id: Id): void => void (next = Math.max(next, id + 1));
  for (const { id } of [...kernel.globals, ...kernel.functions, ...kernel.functions.flatMap((each) => each.parameters)])
    note(id);
  walkKernel(kernel, (statement) => eachDefined(statement, note));
  return next;
}

function lowered<B>(kernel: Kernel<B>): Kernel<B> {
  let nextId = nextIdOf(kernel);

  function lowerAll(body: readonly Statement[]): Statement[] {
    const result: Statement[] = [];
    for (const original of body) {
      const statement = mapBlocks(original, lowerAll);
      if (carriedBy(statement).length === 0) result.push(statement);
      else for (const each of lower(statement)) result.push(each);
    }
    return result;
  }

  function lower(statement: Statement): Statement[] {
    const { at } = statement;
    const [before, after, first, second]: [Statement[], Statement[], Statement[], Statement[]] = [[], [], [], []];
    for (const value of carriedBy(statement)) {
      const { id, type, label } = value;
      const place = { root: nextId++, path: [] };
      const load = (id: Id): Statement => ({ kind: 'load', id, type, place, at });
      const store = (value: Id): Statement => ({ kind: 'store', place, value, at });
      const inLoop = 'next' in value;
      before.push({ kind: 'variable', id: place.root, type, label, initial: inLoop ? value.initial : undefined, at });
      first.push(inLoop ? load(id) : store(value.then));
      if (!inLoop || value.next !== id) second.push(store(inLoop ? value.next : value.otherwise));
      after.push(load(inLoop ? value.result : id));
    }
    if (statement.kind === 'for')
      before.push({ ...statement, carried: undefined, body: first.concat(statement.body, second) });
    if (statement.kind === 'if')
      before.push({
        ...statement,
        results: undefined,
        then: statement.then.concat(first),
        otherwise: statement.otherwise.concat(second),
      });
    return before.concat(after);
  }

  return mapBodies(kernel, lowerAll);
}

const plainOf = /* @__PURE__ */ cached((kernel: Kernel) =>
  [...kernel.functions, kernel].some(({ body }) => holds(body, (each) => carriedBy(each).length > 0))
    ? lowered(kernel)
    : kernel,
);

/** The same kernel with no `carried` and no `results`, for a target that has variables. It must have passed the checker. */
export const withVariables = <B>(kernel: Kernel<B>): Kernel<B> => plainOf(kernel) as Kernel<B>;
