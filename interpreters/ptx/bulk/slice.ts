/**
 * The program of a producer warp: a backward slice of the kernel, with some tile loads and whatever decides their operands
 * and whether they run. One thread runs it, ahead of the workgroup, so it may read only what is constant for a workgroup.
 */
import { caughtBy, jumpOf } from '../../../src/ir/analysis/exits.js';
import { purityOf } from '../../../src/ir/analysis/purity.js';
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { cached, remembered } from '../../../src/ir/cached.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Id, Statement } from '../../../src/ir/statement.js';
import { mapBlocks } from '../../../src/ir/traversal/map.js';
import { placesOf } from '../../../src/ir/traversal/places.js';
import { blocksOf, operandsOf } from '../../../src/ir/traversal/walk.js';

type Body = readonly Statement[];

interface Dependences {
  readonly parents: ReadonlyMap<Statement, Statement>;
  /** The stores to each local variable. */
  readonly stores: ReadonlyMap<Id, readonly Statement[]>;
  /** The jumps that land at the end of each statement, and under `undefined` the returns. */
  readonly jumps: ReadonlyMap<Statement | undefined, readonly Statement[]>;
}

const dependencesOf = cached((kernel: Kernel): Dependences => {
  const parents = new Map<Statement, Statement>();
  const [stores, jumps] = [new Map<Id, Statement[]>(), new Map<Statement | undefined, Statement[]>()];
  const survey = (body: Body, around: Body): void => {
    for (const statement of body) {
      if (around[0] !== undefined) parents.set(statement, around[0]);
      if (statement.kind === 'store') remembered(stores, statement.place.root, () => []).push(statement);
      const jump = jumpOf(statement);
      const target = around.find((outer) => (caughtBy(outer) & jump) !== 0);
      if (jump !== 0) remembered(jumps, target, () => []).push(statement);
      for (const block of blocksOf(statement)) survey(block, [statement, ...around]);
    }
  };
  survey(kernel.body, []);
  return { parents, stores, jumps };
});

/** Those statements of the entry point, and all that they depend on. */
function closureOf(kernel: Kernel, wanted: readonly (Statement | undefined)[]): Set<Statement> {
  const [{ parents, stores, jumps }, { definitions }] = [dependencesOf(kernel), symbolsOf(kernel)];
  const [found, pending] = [new Set<Statement>(), [...wanted, ...(jumps.get(undefined) ?? [])]];
  while (pending.length > 0) {
    const statement = pending.pop();
    if (statement === undefined || found.has(statement)) continue;
    found.add(statement);
    const variables = placesOf(statement).flatMap(({ root }) => (definitions.has(root) ? [root] : []));
    pending.push(
      parents.get(statement),
      ...[...operandsOf(statement), ...variables].map((id) => definitions.get(id)),
      ...variables.flatMap((root) => stores.get(root) ?? []),
      ...(jumps.get(statement) ?? []),
    );
  }
  return found;
}

/** Whether any one thread would compute it as the whole workgroup does. */
function isCommon(kernel: Kernel, statement: Statement): boolean {
  if (statement.kind === 'builtin') return statement.name.startsWith('workgroup');
  if (statement.kind === 'call') return false;
  const isLocal = 'place' in statement && symbolsOf(kernel).definitions.has(statement.place.root);
  return (
    purityOf(kernel).isPure(statement) ||
    (isLocal && (statement.kind === 'load' || statement.kind === 'store')) ||
    statement.kind === 'variable' ||
    jumpOf(statement) !== 0 ||
    blocksOf(statement).length > 0
  );
}

/** Whether one thread on its own can tell when the statement runs, and the values of those of its operands. */
export function isForeseeable(kernel: Kernel, statement: Statement, operands: readonly Id[]): boolean {
  const { definitions } = symbolsOf(kernel);
  const wanted = [dependencesOf(kernel).parents.get(statement), ...operands.map((id) => definitions.get(id))];
  return [...closureOf(kernel, wanted)].every((each) => isCommon(kernel, each));
}

export function sliceOf(kernel: Kernel, loads: Body): Body {
  const kept = closureOf(kernel, loads);
  const pruned = (body: Body): Body =>
    body.filter((statement) => kept.has(statement)).map((statement) => mapBlocks(statement, pruned));
  return pruned(kernel.body);
}

/** Tells whether a value is the same in each `cluster` neighbouring workgroups along x, when it is the same within each. */
export function commonTo(kernel: Kernel, cluster: number): (id: Id) => boolean {
  const [{ definitions }, { isPure }, known] = [symbolsOf(kernel), purityOf(kernel), new Map<Id, boolean>()];
  const axisOf = (id: Id | undefined): number | undefined => {
    const member = definitions.get(id ?? -1);
    if (member?.kind !== 'member') return undefined;
    const vector = definitions.get(member.of);
    return vector?.kind === 'builtin' && vector.name === 'workgroupId' ? member.index : undefined;
  };
  function compute(id: Id): boolean {
    const statement = definitions.get(id) as Statement;
    if (statement.kind === 'builtin') return statement.name !== 'workgroupId';
    if ((axisOf(id) ?? 0) > 0) return true;
    if (statement.kind === 'apply' && statement.op === 'div' && axisOf(statement.args[0]) === 0) {
      const divisor = definitions.get(statement.args[1] as Id);
      return divisor?.kind === 'constant' && Number(divisor.value) % cluster === 0 && divisor.value > 0;
    }
    return (statement.kind === 'for' || isPure(statement)) && operandsOf(statement).every(isShared);
  }
  const isShared = (id: Id): boolean => remembered(known, id, () => compute(id));
  return isShared;
}
