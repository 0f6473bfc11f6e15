/** WGSL's weak compare-exchange: which value says that one exchanged, and whether anything makes up for a failure. */
import type { Kernel } from '../../../../src/ir/kernel.js';
import type { Id, Statement } from '../../../../src/ir/statement.js';
import { blocksOf, operandsOf } from '../../../../src/ir/traversal/walk.js';

export interface WeakExchange {
  /** The comparison that stands for `exchanged`. */
  readonly exchanged: Id;
  readonly isInLoop: boolean;
  /** Whether anything reads `exchanged`. */
  readonly isHeeded: boolean;
}

/** By the id of the atomic. One whose comparison was optimised away is left out, and never fails. */
export function weakExchangesOf(kernel: Kernel): Map<Id, WeakExchange> {
  const users = new Map<Id, Statement[]>();
  const weak: Id[] = [];
  /** The atomics and the functions that a loop repeats. */
  const repeated = new Set<Id>();
  const scan = (body: readonly Statement[], isInLoop: boolean): void => {
    for (const statement of body) {
      for (const id of operandsOf(statement)) users.get(id)?.push(statement);
      const isWeak = statement.kind === 'atomic' && statement.weak === true;
      if (isWeak) weak.push(statement.id);
      if (isWeak && isInLoop) repeated.add(statement.id);
      if (isWeak || statement.kind === 'apply') users.set(statement.id, []);
      if (statement.kind === 'call' && isInLoop) repeated.add(statement.callee);
      for (const block of blocksOf(statement))
        scan(block, isInLoop || statement.kind === 'loop' || statement.kind === 'for');
    }
  };
  scan(kernel.body, false);
  for (const { id, body } of kernel.functions.toReversed()) scan(body, repeated.has(id));

  const usersOf = (id: Id): readonly Statement[] => users.get(id) ?? [];
  const dropsFlag = (user: Statement): boolean =>
    user.kind === 'apply' &&
    user.op === 'construct' &&
    usersOf(user.id).every((next) => next.kind === 'member' && next.index === 0);
  return new Map(
    weak.flatMap((id): [Id, WeakExchange][] => {
      const [first] = usersOf(id);
      if (first?.kind !== 'apply' || first.op !== 'eq') return [];
      return [[id, { exchanged: first.id, isInLoop: repeated.has(id), isHeeded: !usersOf(first.id).every(dropsFlag) }]];
    }),
  );
}
