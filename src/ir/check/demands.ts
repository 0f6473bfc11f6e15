/** Which statements need uniform control flow. */
import { isFragment } from '../../types/inspect.js';
import type { Statement } from '../statement.js';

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
