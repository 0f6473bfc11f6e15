/** The effects of statements, and which of a checked kernel's may be shared, moved or dropped. */
import { isFragment } from '../../types/inspect.js';
import { cached } from '../cached.js';
import { isReadOnly, type Kernel } from '../kernel.js';
import { type Effects, kinds } from './kinds.js';
import type { Id, Statement } from '../statement.js';
import { blocksOf } from '../traversal/walk.js';

/** Which of one kernel's statements are pure. */
export interface Purity {
  /** Its value follows from its operands and the invocation alone, and it does nothing else. */
  readonly isPure: (statement: Statement) => boolean;
  /** It only defines a value, perhaps from mutable memory or other invocations: unused, it may go. */
  readonly isDroppable: (statement: Statement) => boolean;
  /** Calling it is pure: it changes and reads nothing mutable but its own variables. */
  readonly isPureFunction: (id: Id) => boolean;
}

const filling: Effects = { effect: 'read', scope: 'subgroup' };

/** What a statement itself does, and which invocations take part. Filling a fragment takes the whole subgroup. */
export const effectsOf = (statement: Statement): Effects =>
  statement.kind === 'apply' && statement.op === 'construct' && statement.args.length > 0 && isFragment(statement.type)
    ? filling
    : kinds[statement.kind];

/** Like `effectsOf`, but it knows which of the kernel's memory is read-only, and what its functions do. */
export const purityOf = /* @__PURE__ */ cached((kernel: Kernel): Purity => {
  const globals = new Set(kernel.globals.map(({ id }) => id));
  const readOnly = new Set(kernel.globals.filter(isReadOnly).map(({ id }) => id));
  const pureFunctions = new Set<Id>();

  function isPure(statement: Statement): boolean {
    // Zeros of a fragment take no other invocation, but stay where they are like any fragment.
    if (statement.kind === 'apply') return !isFragment(statement.type);
    if (statement.kind === 'load') return readOnly.has(statement.place.root);
    if (statement.kind === 'textureLoad') return readOnly.has(statement.texture);
    return statement.kind === 'call' ? pureFunctions.has(statement.callee) : effectsOf(statement).effect === 'none';
  }

  const keepsToItself = (statement: Statement): boolean =>
    isPure(statement) ||
    (statement.kind === 'load' || statement.kind === 'store'
      ? !globals.has(statement.place.root)
      : effectsOf(statement).effect === 'control' && blocksOf(statement).every((body) => body.every(keepsToItself)));
  for (const { id, body } of kernel.functions) if (body.every(keepsToItself)) pureFunctions.add(id);

  return {
    isPure,
    isDroppable: (statement) =>
      statement.kind === 'apply' || effectsOf(statement).effect === 'read' || isPure(statement),
    isPureFunction: (id) => pureFunctions.has(id),
  };
});
