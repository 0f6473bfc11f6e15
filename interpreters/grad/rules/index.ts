/** What the two modes share for statements that compute a value from others: which float flows where, and by what rule. */
import type { Emitter, Id, StatementOf } from '../../ir/index.js';
import { floatCount, floatsBefore } from '../floats.js';
import { refuse, remedy } from '../refusal.js';
import { rulesOf, Site } from './partials.js';
import { subgroupRule } from './subgroups.js';

/** How one float of an operand bears on one float of the result. Without a `map`, it is copied. */
export interface Term {
  readonly operand: Id;
  readonly from: number;
  readonly to: number;
  readonly map?: (d: Id) => Id;
}

export type Computed = StatementOf<'apply' | 'member' | 'subgroup' | 'call'>;

const copies = (operand: Id, count: number, from: number, to: number): Term[] =>
  Array.from({ length: count }, (_, index) => ({ operand, from: from + index, to: to + index }));

/** `primal` gives a value as it was when the statement ran. */
export function termsOf(
  emit: Emitter,
  statement: Computed,
  mode: 'forward' | 'reverse',
  primal: (id: Id) => Id,
): Term[] {
  const count = floatCount(statement.type ?? 'u32');
  if (statement.kind === 'call') return statement.args.slice(1).flatMap((like) => copies(like, count, 0, 0));
  if (statement.kind === 'member')
    return copies(statement.of, count, floatsBefore(emit.typeOf(statement.of), statement.index), 0);
  const { args } = statement;
  if (statement.op === 'construct') {
    const sources = args.flatMap((arg) => copies(arg, floatCount(emit.typeOf(arg)), 0, 0));
    return Array.from({ length: count }, (_, to) => ({ ...((sources[to] ?? sources[0]) as Term), to }));
  }
  const rules = statement.kind === 'apply' ? rulesOf(statement.op) : [subgroupRule(statement.op, mode, args.slice(1))];
  const lacking = (): never =>
    refuse(emit.kernel, statement.at, `There is no derivative of ${statement.op}. ${remedy}`);
  const site = new Site(emit, statement, primal);
  return (rules ?? [undefined]).map((rule, index) => ({
    operand: args[index] as Id,
    from: 0,
    to: 0,
    map: (d) => (rule ?? lacking())(site, d),
  }));
}
