/**
 * When a consumer waits for each tile of a ring, and when it hands the stage back: just before the first product that reads
 * it, and as soon as the last is known to be done. Every stage is back before the load that needs it, so nothing can hang.
 */
import { Exit, exitsOf } from '../../../src/ir/analysis/exits.js';
import { effectsOf } from '../../../src/ir/analysis/purity.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Id, Place, Statement, TileLoad, TileProduct } from '../../../src/ir/statement.js';
import { placesOf } from '../../../src/ir/traversal/places.js';
import { blocksOf, holds, operandsOf } from '../../../src/ir/traversal/walk.js';
import { endsProducts, isTileLoad, overlaps, stagesOf } from '../../../src/passes/lower/pipeline/steps.js';

type Body = readonly Statement[];

/** The life of one load's tile, by statements of the load's own block. */
export interface Life {
  readonly load: TileLoad;
  /** The wait comes before it. */
  readonly first: Statement;
  /** The release comes after it. */
  readonly last: Statement;
  /** A product still reads the tile there, and must be waited for. */
  readonly drains?: true;
  /** A product still reads it when the step ends: it is released after that statement of the next step, or after the loop. */
  readonly lag?: { readonly until: Statement; readonly loop: Statement };
}

/** A warpgroup has its turn from before one product until another has been issued. */
export interface Turn {
  readonly first: Statement;
  readonly last: Statement;
}

export interface Schedule {
  readonly lives: readonly Life[];
  readonly turns: readonly Turn[];
  /** Waits for a product that a later one has already ended. They let that later one go on. */
  readonly idle: ReadonlySet<Statement>;
}

export const startsAt = ({ path: [step] }: Place, id: Id): boolean =>
  step !== undefined && 'index' in step && step.index === id;

const isProduct = (statement: Statement): statement is TileProduct => statement.kind === 'tileProduct';

function idleWaits(body: Body, roots: ReadonlySet<Id>): Statement[] {
  const waitsFor = (statement: Statement | undefined, product: TileProduct): boolean =>
    statement?.kind === 'tileWait' && statement.sums === product.id;
  const order = body.filter((statement) => holds([statement], endsProducts));
  return order.filter((wait, position) => {
    const [earlier, later] = [order[position - 2], order[position - 1]];
    if (earlier?.kind !== 'tileProduct' || later?.kind !== 'tileProduct' || !waitsFor(wait, earlier)) return false;
    const next = order[position + 1] as Statement;
    const between = body.slice(body.indexOf(later), body.indexOf(next));
    return (
      waitsFor(next, later) &&
      placesOf(later).every(({ root }) => roots.has(root)) &&
      between.every((each) => exitsOf(each) === Exit.next) &&
      !holds(between, (each) => operandsOf(each).includes(later.id))
    );
  });
}

/** Nothing between the two products may wait for another warpgroup. */
function turnIn(body: Body): Turn | undefined {
  const start = body.findIndex(isProduct);
  const first = body[start];
  if (first === undefined) return undefined;
  let last = first;
  for (const statement of body.slice(start + 1)) {
    if (!overlaps(last)) break;
    if (isProduct(statement)) last = statement;
    else if (!['none', 'read'].includes(effectsOf(statement).effect)) break;
  }
  return { first, last };
}

/** A load of these arrays that has no life in the schedule cannot go through a ring. */
export function scheduleOf(kernel: Kernel, roots: ReadonlySet<Id>): Schedule {
  const [lives, turns, idle]: [Life[], Turn[], Set<Statement>] = [[], [], new Set()];
  const ends = (statement: Statement): boolean => endsProducts(statement) && !idle.has(statement);
  const leavesProduct = (statement: Statement): boolean =>
    overlaps(statement) ||
    blocksOf(statement).some(
      (block) =>
        holds(block, overlaps) &&
        (block.some((each) => exitsOf(each) !== Exit.next) ||
          block.slice(Math.max(0, block.findLastIndex(ends))).some(leavesProduct)),
    );

  function lifeOf(load: TileLoad, body: Body, owner: Statement | undefined): Life | undefined {
    const reloads = (each: Statement): boolean => each !== load && isTileLoad(each) && each.to.root === load.to.root;
    const reads = (each: Statement): boolean => placesOf(each).some((place) => startsAt(place, load.id));
    const after = body.slice(body.indexOf(load));
    const end = after.findIndex((each) => holds([each], reloads));
    const step = end < 0 ? after : after.slice(0, end);
    if (holds(after.slice(step.length), reads)) return undefined;
    const uses = step.filter((each) => holds([each], reads));
    const [first = load, used = load] = [uses[0], uses.at(-1)];
    const last = leavesProduct(used) ? step.slice(step.indexOf(used) + 1).find(ends) : used;
    const isStraight = (list: Body): boolean => list.every((each) => exitsOf(each) === Exit.next);
    if (!isStraight(step.slice(0, step.indexOf(last ?? used) + 1))) return undefined;
    if (last !== undefined) return { load, first, last };
    const until = body.find(ends);
    const lags = owner?.kind === 'for' && stagesOf(kernel, load) > 1 && isStraight(body) && !holds(body, reloads);
    return lags && until !== undefined
      ? { load, first, last: used, lag: { until, loop: owner } }
      : { load, first, last: used, drains: true };
  }

  function survey(body: Body, owner?: Statement): void {
    for (const wait of idleWaits(body, roots)) idle.add(wait);
    for (const statement of body) for (const block of blocksOf(statement)) survey(block, statement);
    const loads = body.filter(isTileLoad).filter(({ to }) => roots.has(to.root));
    lives.push(...loads.flatMap((load) => lifeOf(load, body, owner) ?? []));
    const turn = owner?.kind === 'for' && loads.some((load) => load.turns) ? turnIn(body) : undefined;
    if (turn !== undefined) turns.push(turn);
  }
  survey(kernel.body);
  return { lives, turns, idle };
}
