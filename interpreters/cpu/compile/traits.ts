/** What a kernel does anywhere in its text, as far as that changes how it is run. */
import type { BuiltinName } from '../../../src/ir/effects.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Id, Statement } from '../../../src/ir/statement.js';
import { walkKernel } from '../../../src/ir/walk.js';
import type { Traits } from '../machine/workgroup.js';

const subgroupIds: readonly BuiltinName[] = ['laneId', 'subgroupId'];

const seesSubgroups = (statement: Statement): boolean =>
  statement.kind === 'builtin'
    ? subgroupIds.includes(statement.name)
    : statement.kind === 'barrier'
      ? statement.scope === 'subgroup'
      : statement.kind === 'subgroup' || statement.kind.startsWith('fragment');

/** The variable or the texture that a statement may change. */
export const targetOf = (statement: Statement): Id | undefined =>
  statement.kind === 'store' ||
  statement.kind === 'fragmentStore' ||
  (statement.kind === 'atomic' && statement.op !== 'load')
    ? statement.place.root
    : statement.kind === 'textureStore'
      ? statement.texture
      : undefined;

const known = new WeakMap<Kernel, Traits>();

export function traitsOf(kernel: Kernel): Traits {
  const cached = known.get(kernel);
  if (cached !== undefined) return cached;
  const traits = { hasSubgroupBarriers: false, seesSubgroups: false, targets: new Set<Id>() };
  walkKernel(kernel, (statement) => {
    if (statement.kind === 'apply' || statement.kind === 'constant') return;
    traits.hasSubgroupBarriers ||= statement.kind === 'barrier' && statement.scope === 'subgroup';
    traits.seesSubgroups ||= seesSubgroups(statement);
    const target = targetOf(statement);
    if (target !== undefined) traits.targets.add(target);
  });
  known.set(kernel, traits);
  return traits;
}
