/** Whether a statement needs something that a target may lack. */
import type { Apply, Statement } from '../statement.js';
import { kinds } from './kinds.js';

export const isDebugging = ({ kind }: Statement): boolean => kinds[kind].effect === 'report';

export const isAsyncCopying = ({ kind }: Statement): boolean =>
  kind === 'copyAsync' || kind === 'commitCopies' || kind === 'waitCopies';

export const needsSubgroups = (statement: Statement): boolean =>
  statement.kind === 'subgroup' || (statement.kind === 'builtin' && /^(lane|subgroup)/.test(statement.name));

export const packsBytes = (statement: Statement): statement is Apply =>
  statement.kind === 'apply' && /4x?[IU]8/.test(statement.op);
