/** Which kernels need the analyses. It is apart from them, since a plain page never loads those. */
import { isFragment } from '../../types/inspect.js';
import type { Kernel } from '../kernel.js';
import type { Statement } from '../statement.js';
import { walkKernel } from '../walk.js';

export const readsSubgroupId = (statement: Statement): boolean =>
  statement.kind === 'builtin' && (statement.name === 'subgroupId' || statement.name === 'subgroupCount');

/** Whether a statement may need uniform control flow, or something that a device lacks. It errs towards yes. */
const mayDemand = (statement: Statement): boolean =>
  /^(barrier|uniformLoad|tile|fragment|subgroup|texture)/.test(statement.kind) ||
  (statement.kind === 'apply' && isFragment(statement.type)) ||
  readsSubgroupId(statement);

export function hasDemands(kernel: Kernel): boolean {
  let found = kernel.waitsOnWorkgroups === true;
  walkKernel(kernel, (statement) => (found ||= mayDemand(statement)));
  return found;
}
