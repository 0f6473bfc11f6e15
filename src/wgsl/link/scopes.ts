/**
 * In WGSL a local's scope begins after its declaration, and a parameter's at the function's body. `wesl` begins both at the
 * name, so in `let n = n + 1` it would miss the global `n`, and another module's could take its place.
 */
import type { DeclIdent, Scope, WeslAST } from 'wesl/core';
import { nodesIn } from '../syntax/parse.js';

type Item = Scope['contents'][number];

function startOf(item: Item | undefined): number {
  if (item === undefined) return Infinity;
  if (item.kind === 'ref') return item.refIdentElem.start;
  return item.kind === 'decl' ? (item.declElem?.start ?? Infinity) : startOf(item.contents[0]);
}

/** Moves each local past the names that its own declaration uses. */
export function delayLocals({ rootScope, moduleElem }: WeslAST): void {
  const bodies = new Map(
    nodesIn(moduleElem).flatMap((node) =>
      node.kind === 'fn' ? node.params.map(({ name }) => [name.decl.ident, node.body.start] as const) : [],
    ),
  );
  const beginningOf = (local: DeclIdent): number => bodies.get(local) ?? local.declElem?.end ?? 0;

  function reorder(scope: Scope): void {
    const ordered: Item[] = [];
    let waiting: DeclIdent[] = [];
    for (const item of scope.contents) {
      if (waiting[0] !== undefined && beginningOf(waiting[0]) <= startOf(item)) {
        ordered.push(...waiting);
        waiting = [];
      }
      if ('contents' in item) reorder(item);
      (item.kind === 'decl' && !item.isGlobal ? (waiting as Item[]) : ordered).push(item);
    }
    scope.contents = [...ordered, ...waiting];
  }
  reorder(rootScope);
}
