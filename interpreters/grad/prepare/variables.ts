/**
 * Store-to-load forwarding. Reverse mode can compute a value again, but must save what it loads from a variable, so each
 * load whose value is known goes, and a variable that a loop only reads is loaded once, before it.
 */
import type { Kernel, Type } from '../../../src/index.js';
import { blocksOf, type Id, placeAt, rewrite, type Statement, walk } from '../../ir/index.js';
import { isLoop } from './structure.js';

const isSmall = (type: Type): boolean =>
  typeof type === 'string' || (type.kind === 'struct' && type.fields.every((field) => isSmall(field.type)));

function rootsIn(statement: Statement, kind: 'load' | 'store'): Set<Id> {
  const roots = new Set<Id>();
  walk([statement], (inner) => {
    if (inner.kind === kind) roots.add(inner.place.root);
  });
  return roots;
}

export function forwardStores(kernel: Kernel): Kernel {
  /** The small variables in scope, each with its value if that is known. */
  let known = new Map<Id, Id | undefined>();
  return rewrite(
    kernel,
    (statement, emit) => {
      if (statement.kind === 'variable' && isSmall(statement.type)) known.set(statement.id, statement.initial);
      else if (statement.kind === 'store' && known.has(statement.place.root))
        known.set(statement.place.root, statement.place.path.length === 0 ? statement.value : undefined);
      else if (statement.kind === 'load' && known.has(statement.place.root)) {
        const { root, path } = statement.place;
        const [value, members] = [known.get(root), path.flatMap((step) => ('member' in step ? [step.member] : []))];
        if (value !== undefined && members.length === path.length)
          return members.reduce((whole, index) => emit.member(whole, index), value);
        if (path.length === 0) known.set(root, statement.id);
      } else if (blocksOf(statement).length > 0) {
        const stored = [...rootsIn(statement, 'store')].filter((root) => known.has(root));
        const forget = (): void => stored.forEach((root) => known.set(root, undefined));
        if (isLoop(statement)) {
          for (const root of rootsIn(statement, 'load'))
            if (known.has(root) && known.get(root) === undefined) known.set(root, emit.load(placeAt(root)));
          forget();
        }
        emit.keep(statement);
        forget();
        return null;
      }
      return undefined;
    },
    {
      around(inside) {
        const outer = known;
        known = new Map(outer);
        inside();
        known = outer;
      },
    },
  );
}
