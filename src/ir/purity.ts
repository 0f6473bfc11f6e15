/** Which statements of a checked kernel may be shared, moved or dropped. */
import { isFragment } from '../types/inspect.js';
import { isReadOnly, type Kernel } from './kernel.js';
import type { Id, Statement } from './statement.js';
import { blocksOf } from './walk.js';

export interface Purity {
  /** Its value follows from its operands and the invocation alone, and it does nothing else. */
  readonly isPure: (statement: Statement) => boolean;
  /** It only defines a value, perhaps from mutable memory or other invocations: unused, it may go. */
  readonly isDroppable: (statement: Statement) => boolean;
  /** Calling it is pure: it changes and reads nothing mutable but its own variables. */
  readonly isPureFunction: (id: Id) => boolean;
}

const always = new Set<Statement['kind']>(['constant', 'builtin', 'member', 'length', 'textureSize', 'textureSample']);
const reads = new Set<Statement['kind']>([
  'apply',
  'load',
  'textureLoad',
  'subgroup',
  'fragmentLoad',
  'fragmentMultiply',
]);
const control = new Set<Statement['kind']>([
  'variable',
  'if',
  'switch',
  'loop',
  'for',
  'block',
  'break',
  'continue',
  'return',
]);

const cache = new WeakMap<Kernel, Purity>();

export function purityOf(kernel: Kernel): Purity {
  const known = cache.get(kernel);
  if (known !== undefined) return known;
  const globals = new Set(kernel.globals.map(({ id }) => id));
  const readOnly = new Set(kernel.globals.filter(isReadOnly).map(({ id }) => id));
  const pureFunctions = new Set<Id>();

  function isPure(statement: Statement): boolean {
    // Filling a fragment takes the whole subgroup.
    if (statement.kind === 'apply') return !isFragment(statement.type);
    if (statement.kind === 'load') return readOnly.has(statement.place.root);
    if (statement.kind === 'textureLoad') return readOnly.has(statement.texture);
    return statement.kind === 'call' ? pureFunctions.has(statement.callee) : always.has(statement.kind);
  }

  const keepsToItself = (statement: Statement): boolean =>
    isPure(statement) ||
    (statement.kind === 'load' || statement.kind === 'store'
      ? !globals.has(statement.place.root)
      : control.has(statement.kind) && blocksOf(statement).every((body) => body.every(keepsToItself)));
  for (const { id, body } of kernel.functions) if (body.every(keepsToItself)) pureFunctions.add(id);

  const purity: Purity = {
    isPure,
    isDroppable: (statement) => reads.has(statement.kind) || isPure(statement),
    isPureFunction: (id) => pureFunctions.has(id),
  };
  cache.set(kernel, purity);
  return purity;
}
