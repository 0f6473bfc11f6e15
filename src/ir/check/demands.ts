/** Which statements need uniform control flow, or something that a device may lack. */
import { isFragment } from '../../types/inspect.js';
import type { Kernel } from '../kernel.js';
import type { Statement } from '../statement.js';
import { walkKernel } from '../walk.js';

/** How widely something is the same: higher is less uniform. */
export const Spread = { workgroup: 0, subgroup: 1, invocation: 2 } as const;

export function demandOf(statement: Statement): number | undefined {
  const { kind } = statement;
  if (kind === 'barrier' || kind === 'uniformLoad' || kind === 'tileProduct' || kind === 'tileWait')
    return Spread.workgroup;
  const isCollective =
    kind === 'apply'
      ? statement.op === 'construct' && statement.args.length > 0 && isFragment(statement.type)
      : kind === 'fragmentLoad' || kind === 'fragmentStore' || kind === 'fragmentMultiply';
  return isCollective ? Spread.subgroup : undefined;
}

export const readsSubgroupId = (statement: Statement): boolean =>
  statement.kind === 'builtin' && (statement.name === 'subgroupId' || statement.name === 'subgroupCount');

const mayBeMissing = (statement: Statement): boolean =>
  statement.kind === 'subgroup' || statement.kind === 'textureLoad' || readsSubgroupId(statement);

export function hasDemands(kernel: Kernel): boolean {
  let found = false;
  walkKernel(kernel, (statement) => (found ||= demandOf(statement) !== undefined || mayBeMissing(statement)));
  return found;
}
