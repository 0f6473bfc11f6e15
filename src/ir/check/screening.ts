/** Which statements need the analyses. It is apart from them, since a plain page never loads those. */
import { isFragment } from '../../types/inspect.js';
import { kinds } from '../analysis/kinds.js';
import type { Statement } from '../statement.js';

export const readsSubgroupId = (statement: Statement): boolean =>
  statement.kind === 'builtin' && (statement.name === 'subgroupId' || statement.name === 'subgroupCount');

/** Whether a statement may need uniform control flow, or something that a device lacks. It errs towards yes. */
export const mayDemand = (statement: Statement): boolean =>
  'scope' in kinds[statement.kind] ||
  'texture' in statement ||
  (statement.kind === 'apply' && isFragment(statement.type)) ||
  (statement.kind === 'builtin' && /^(?:lane|subgroup)(?:Id|Count)/.test(statement.name));
