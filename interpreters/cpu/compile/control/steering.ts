/** What steers a loop: a backward slice from its branches and effects. A count that only leaves the loop is not in it. */
import { effectsOf } from '../../../../src/ir/analysis/purity.js';
import type { For, Id, Loop, Statement } from '../../../../src/ir/statement.js';
import type { Symbols } from '../../../../src/ir/analysis/symbols.js';
import { operandsOf, walk } from '../../../../src/ir/traversal/walk.js';
import type { LoopState } from '../../machine/stall.js';
import { slotsOf } from '../assembler.js';
import type { Local, Value } from '../context.js';

/** These matter only if the value or the variable that they define does. */
const isEffectless = (statement: Statement): boolean =>
  statement.kind === 'variable' || ['none', 'read'].includes(effectsOf(statement).effect);

/** All that a loop runs, in the functions that it calls too. */
function statementsIn(loop: Statement, { functions }: Symbols): Statement[] {
  const statements: Statement[] = [];
  const called = new Set<Id>();
  const add = (statement: Statement): void => {
    statements.push(statement);
    if (statement.kind !== 'call' || called.has(statement.callee)) return;
    called.add(statement.callee);
    walk(functions.get(statement.callee)?.body ?? [], add);
  };
  walk([loop], add);
  return statements;
}

/** `counter` is that of a `for`. Registers must have their slots. */
export function stateOf(loop: Loop | For, counter: Value, symbols: Symbols, locals: ReadonlyMap<Id, Local>): LoopState {
  const statements = statementsIn(loop, symbols).reverse();
  const needed = new Set<Id>();
  const matters = (statement: Statement): boolean =>
    statement.kind === 'store' && locals.has(statement.place.root)
      ? needed.has(statement.place.root)
      : isEffectless(statement)
        ? needed.has((statement as { readonly id: Id }).id)
        : statement.kind !== 'print';
  for (let size = -1; size < needed.size;) {
    size = needed.size;
    for (const statement of statements.filter(matters)) {
      for (const id of operandsOf(statement)) needed.add(id);
      if (statement.kind === 'load') needed.add(statement.place.root);
    }
  }
  const carried = new Set(statements.flatMap((each) => (each.kind === 'store' ? [each.place.root] : [])));
  for (const statement of statements) if (statement.kind === 'variable') carried.delete(statement.id);
  const registers = [...carried].flatMap((id) => (needed.has(id) ? (locals.get(id)?.registers ?? []) : []));
  const polled = statements.flatMap((each) =>
    each.kind === 'atomic' && needed.has(each.id) ? [symbols.globals.get(each.place.root)?.space] : [],
  );
  return {
    slots: slotsOf([...counter, ...registers]),
    polls: polled.includes('storage') ? 'storage' : polled.length > 0 ? 'workgroup' : undefined,
  };
}
