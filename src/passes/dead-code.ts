/**
 * Drops what no effect depends on: unused values, variables that are never read, empty branches and counted
 * loops, code after a jump, and functions that nothing calls. Globals stay, since they are the binding layout.
 */
import { Exit, exitsOf } from '../ir/analysis/exits.js';
import type { Kernel } from '../ir/kernel.js';
import { purityOf } from '../ir/analysis/purity.js';
import type { Id, Statement } from '../ir/statement.js';
import { mapBlocks } from '../ir/traversal/map.js';
import { blocksOf, operandsOf } from '../ir/traversal/walk.js';

/** A statement in its one position. */
interface Occurrence {
  readonly statement: Statement;
  readonly parent: Occurrence | undefined;
  blocks: Occurrence[][] | undefined;
  isLive: boolean;
}

export function dropDeadCode<B>(kernel: Kernel<B>): Kernel<B> {
  const { isDroppable } = purityOf(kernel);
  /** What a live use of an id brings to life: a value's definition, a variable's stores too, a function's effects. */
  const needs = new Map<Id, Occurrence[]>();

  function survey(body: readonly Statement[], effects: Occurrence[], parent?: Occurrence): Occurrence[] {
    const nodes: Occurrence[] = [];
    for (const statement of body) {
      const node: Occurrence = { statement, parent, blocks: undefined, isLive: false };
      nodes.push(node);
      if ('id' in statement && statement.id !== undefined) needs.set(statement.id, [node]);
      const blocks = blocksOf(statement);
      if (blocks.length > 0) node.blocks = blocks.map((block) => survey(block, effects, node));
      if (statement.kind === 'store') (needs.get(statement.place.root) ?? effects).push(node);
      else if (
        statement.kind === 'loop' ||
        !(blocks.length > 0 || statement.kind === 'variable' || isDroppable(statement))
      )
        effects.push(node);
      if ((exitsOf(statement) & Exit.next) === 0) break;
    }
    return nodes;
  }

  const functions = kernel.functions.map((definition) => {
    const effects: Occurrence[] = [];
    needs.set(definition.id, effects);
    return { definition, nodes: survey(definition.body, effects) };
  });
  const pending: Occurrence[] = [];
  const entry = survey(kernel.body, pending);

  const use = (id: Id): void => {
    const nodes = needs.get(id);
    if (nodes === undefined) return;
    needs.delete(id);
    for (const node of nodes) pending.push(node);
  };
  for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
    if (node.isLive) continue;
    node.isLive = true;
    const { statement, parent } = node;
    if (parent?.isLive === false) pending.push(parent);
    for (const id of operandsOf(statement)) use(id);
    if (statement.kind === 'load') use(statement.place.root);
    if (statement.kind === 'call') use(statement.callee);
  }

  function living(nodes: readonly Occurrence[]): Statement[] {
    const body: Statement[] = [];
    for (const { statement, blocks, isLive } of nodes) {
      let next = 0;
      if (isLive)
        body.push(blocks === undefined ? statement : mapBlocks(statement, () => living(blocks[next++] ?? [])));
    }
    return body;
  }

  return {
    ...kernel,
    functions: functions
      .filter(({ definition }) => !needs.has(definition.id))
      .map(({ definition, nodes }) => ({ ...definition, body: living(nodes) })),
    body: living(entry),
  };
}
