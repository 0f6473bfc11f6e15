/**
 * Drops what no effect depends on: unused values, variables that are never read, empty branches and counted
 * loops, code after a jump, and functions that nothing calls. Globals stay, since they are the binding layout.
 */
import { Exit, exitsOf } from '../ir/exits.js';
import type { Kernel } from '../ir/kernel.js';
import { purityOf } from '../ir/purity.js';
import type { Id, Statement } from '../ir/statement.js';
import { mapBlocks } from '../ir/map.js';
import { blocksOf, operandsOf } from '../ir/walk.js';

/** A statement in its one position. */
interface Site {
  readonly statement: Statement;
  readonly parent: Site | undefined;
  blocks: Site[][] | undefined;
  isLive: boolean;
}

export function dropDeadCode<B>(kernel: Kernel<B>): Kernel<B> {
  const { isDroppable } = purityOf(kernel);
  /** What a live use of an id brings to life: a value's definition, a variable's stores too, a function's effects. */
  const needs = new Map<Id, Site[]>();

  function survey(body: readonly Statement[], effects: Site[], parent?: Site): Site[] {
    const sites: Site[] = [];
    for (const statement of body) {
      const site: Site = { statement, parent, blocks: undefined, isLive: false };
      sites.push(site);
      if ('id' in statement && statement.id !== undefined) needs.set(statement.id, [site]);
      const blocks = blocksOf(statement);
      if (blocks.length > 0) site.blocks = blocks.map((block) => survey(block, effects, site));
      if (statement.kind === 'store') (needs.get(statement.place.root) ?? effects).push(site);
      else if (
        statement.kind === 'loop' ||
        !(blocks.length > 0 || statement.kind === 'variable' || isDroppable(statement))
      )
        effects.push(site);
      if ((exitsOf(statement) & Exit.next) === 0) break;
    }
    return sites;
  }

  const functions = kernel.functions.map((definition) => {
    const effects: Site[] = [];
    needs.set(definition.id, effects);
    return { definition, sites: survey(definition.body, effects) };
  });
  const pending: Site[] = [];
  const entry = survey(kernel.body, pending);

  const use = (id: Id): void => {
    const sites = needs.get(id);
    if (sites === undefined) return;
    needs.delete(id);
    for (const site of sites) pending.push(site);
  };
  for (let site = pending.pop(); site !== undefined; site = pending.pop()) {
    if (site.isLive) continue;
    site.isLive = true;
    const { statement, parent } = site;
    if (parent?.isLive === false) pending.push(parent);
    for (const id of operandsOf(statement)) use(id);
    if (statement.kind === 'load') use(statement.place.root);
    if (statement.kind === 'call') use(statement.callee);
  }

  function living(sites: readonly Site[]): Statement[] {
    const body: Statement[] = [];
    for (const { statement, blocks, isLive } of sites) {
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
      .map(({ definition, sites }) => ({ ...definition, body: living(sites) })),
    body: living(entry),
  };
}
