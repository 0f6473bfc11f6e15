/** What a kernel does anywhere in its text, as far as that changes how it is run. */
import { cached } from '../../../src/ir/cached.js';
import type { AtomicOperator, BuiltinName } from '../../../src/ir/operations/effects.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import { effectsOf } from '../../../src/ir/analysis/purity.js';
import type { Id, Statement } from '../../../src/ir/statement.js';
import { walkKernel } from '../../../src/ir/traversal/walk.js';
import type { Traits } from '../machine/workgroup.js';
import { families } from './atomics/atomic-order.js';

const subgroupIds: readonly BuiltinName[] = ['laneId', 'subgroupId'];

const seesSubgroups = (statement: Statement): boolean =>
  statement.kind === 'builtin'
    ? subgroupIds.includes(statement.name)
    : statement.kind === 'barrier'
      ? statement.scope === 'subgroup'
      : ['active', 'subgroup'].includes(effectsOf(statement).scope ?? '');

/** The variable or the texture that a statement may change. */
const targetOf = (statement: Statement): Id | undefined =>
  statement.kind === 'store' ||
  statement.kind === 'fragmentStore' ||
  (statement.kind === 'atomic' && statement.op !== 'load')
    ? statement.place.root
    : statement.kind === 'textureStore'
      ? statement.texture
      : undefined;

export const traitsOf = cached((kernel: Kernel): Traits => {
  const found = { hasSubgroupBarriers: false, seesSubgroups: false, prints: false, targets: new Set<Id>() };
  const atomics = new Map<Id, AtomicOperator[]>();
  walkKernel(kernel, (statement) => {
    if (statement.kind === 'apply' || statement.kind === 'constant') return;
    if (statement.kind === 'atomic')
      atomics.set(statement.place.root, [...new Set(atomics.get(statement.place.root)), statement.op]);
    found.prints ||= statement.kind === 'print';
    found.hasSubgroupBarriers ||= statement.kind === 'barrier' && statement.scope === 'subgroup';
    found.seesSubgroups ||= seesSubgroups(statement);
    const target = targetOf(statement);
    if (target !== undefined) found.targets.add(target);
  });
  const isCleared = (ops: readonly AtomicOperator[]): boolean =>
    ops.some((op) => op === 'store' || op === 'exchange') &&
    ops.some((op) => op !== 'load' && families[op] !== 'replace');
  return {
    ...found,
    hasAtomics: atomics.size > 0,
    mixesAtomics: [...atomics.values()].some((ops) => ops.length > 1),
    clearedAtomics: new Set([...atomics].flatMap(([root, ops]) => (isCleared(ops) ? [root] : []))),
  };
});
