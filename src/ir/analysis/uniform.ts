/** How widely a statement's value is the same, and how widely its control flow must be, for every analysis of divergence. */
import type { BuiltinName } from '../operations/effects.js';
import type { SubgroupOperator } from '../operations/subgroup-operators.js';
import { type Global, isReadOnly } from '../kernel.js';
import { effectsOf } from './purity.js';
import type { Id, Statement } from '../statement.js';

/** Uniformity levels: across what something is the same. A higher one is less uniform. */
export const Level = { workgroup: 0, subgroup: 1, invocation: 2 } as const;

const builtinLevels: Record<BuiltinName, number> = {
  workgroupId: Level.workgroup,
  workgroupCount: Level.workgroup,
  subgroupSize: Level.workgroup,
  subgroupCount: Level.workgroup,
  subgroupId: Level.subgroup,
  globalId: Level.invocation,
  localId: Level.invocation,
  localIndex: Level.invocation,
  laneId: Level.invocation,
};

/** Votes, reductions and broadcasts give every lane the same result. */
const agrees = (op: SubgroupOperator): boolean => /^(all|any|ballot|add|mul|min|max|and|or|xor|broadcast.*)$/.test(op);

/** The variable or the texture that a load reads. */
export const memoryOf = (statement: Statement): Id | undefined =>
  statement.kind === 'load' ? statement.place.root : statement.kind === 'textureLoad' ? statement.texture : undefined;

/**
 * The level of a statement's value whatever its operands are, or undefined if it is just as uniform as they are. `global`
 * is its `memoryOf`, unless the caller follows what that holds.
 */
export function levelOf(statement: Statement, global: Global | undefined): number | undefined {
  if (statement.kind === 'builtin') return builtinLevels[statement.name];
  if (statement.kind === 'subgroup') return agrees(statement.op) ? Level.subgroup : Level.invocation;
  const differs =
    statement.kind === 'atomic' || statement.kind === 'tileProduct' || (global !== undefined && !isReadOnly(global));
  return differs ? Level.invocation : undefined;
}

/** The level that the control flow at a statement must have, if any. */
export function demandOf(statement: Statement): number | undefined {
  const { scope } = effectsOf(statement);
  return scope === undefined || scope === 'active' ? undefined : Level[scope];
}
