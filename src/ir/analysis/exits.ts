/** WGSL's behaviour analysis: the ways in which control can leave a statement, whatever its conditions are. */
import { cached } from '../cached.js';
import type { Statement } from '../statement.js';
import { blocksOf } from '../traversal/walk.js';

/** The bits of a set of exits. */
export const Exit = { next: 1, break: 2, continue: 4, return: 8 } as const;

/** The bit of a jump, and 0 for any other statement. */
export const jumpOf = ({ kind }: Statement): number =>
  kind === 'break' || kind === 'continue' || kind === 'return' ? Exit[kind] : 0;

/** The jumps that end at a statement, from inside its blocks. */
export const caughtBy = ({ kind }: Statement): number =>
  kind === 'loop' || kind === 'for' ? Exit.break | Exit.continue : kind === 'switch' ? Exit.break : 0;

/** The exits of a list of statements. What follows one that never goes on to the next is not reached. */
export const exitsOfBody = /* @__PURE__ */ cached((body: readonly Statement[]): number => {
  let exits: number = Exit.next;
  for (const statement of body) if ((exits & Exit.next) !== 0) exits = (exits & ~Exit.next) | exitsOf(statement);
  return exits;
});

/** The exits of a statement: none for a loop that cannot end. */
export function exitsOf(statement: Statement): number {
  const { kind } = statement;
  if (kind !== 'if' && kind !== 'switch' && kind !== 'loop' && kind !== 'for' && kind !== 'block')
    return Math.max(jumpOf(statement), Exit.next);
  const inner = blocksOf(statement).reduce((exits, body) => exits | exitsOfBody(body), 0);
  if (kind === 'if' || kind === 'block') return inner;
  const broken = (inner & Exit.break) === 0 ? 0 : Exit.next;
  if (kind === 'switch') return (inner & ~Exit.break) | broken;
  const stops = kind === 'for' || (statement.breakIf !== undefined && exitsOfBody(statement.body) !== Exit.return);
  return (inner & Exit.return) | broken | (stops ? Exit.next : 0);
}
