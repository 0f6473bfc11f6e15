/**
 * Undoes warp aggregation: a subgroup reduces a value, and its elected lane applies the result to an atomic with the
 * same operator. If every lane applies its own value, the atomic ends up the same, and nothing is left to emulate.
 */
import { Exit, exitsOf } from '../../ir/analysis/exits.js';
import type { Kernel } from '../../ir/kernel.js';
import type { Id, Statement, Subgroup } from '../../ir/statement.js';
import { symbolsOf } from '../../ir/analysis/symbols.js';
import { blocksOf, operandsOf, walkKernel } from '../../ir/traversal/walk.js';
import { rewrite } from '../rewrite.js';

export function undoAggregation(kernel: Kernel): Kernel {
  const { definitions } = symbolsOf(kernel);
  const uses = new Map<Id, number>();
  walkKernel(kernel, (statement) => {
    for (const id of operandsOf(statement)) uses.set(id, (uses.get(id) ?? 0) + 1);
  });
  const isShared = (id: Id, depth = 0): boolean => {
    const definition = definitions.get(id);
    if (definition?.kind === 'builtin') return definition.name === 'workgroupId';
    if (definition === undefined || depth > 4 || !['constant', 'member', 'apply'].includes(definition.kind))
      return false;
    return operandsOf(definition).every((operand) => isShared(operand, depth + 1));
  };
  const undone = new Set<Id>();

  function search(block: readonly Statement[]): void {
    /** The subgroup operations that the same lanes reached as reach the current statement, and that have one use. */
    const near = new Map<Id | undefined, Subgroup>();
    const isAggregated = (statement: Statement): boolean =>
      statement.kind === 'atomic'
        ? near.get(statement.args[0])?.op === statement.op &&
          !uses.has(statement.id) &&
          statement.place.path.every((step) => 'member' in step || isShared(step.index))
        : ['constant', 'builtin', 'member', 'apply'].includes(statement.kind);
    for (const statement of block) {
      if (statement.kind === 'subgroup' && uses.get(statement.id) === 1) near.set(statement.id, statement);
      if (
        statement.kind === 'if' &&
        near.get(statement.condition)?.op === 'elect' &&
        statement.otherwise.length === 0 &&
        statement.then.every(isAggregated)
      ) {
        undone.add(statement.condition);
        for (const inner of statement.then) if (inner.kind === 'atomic') undone.add(inner.args[0] as Id);
      }
      blocksOf(statement).forEach(search);
      if (exitsOf(statement) !== Exit.next) near.clear();
    }
  }

  for (const { body } of [...kernel.functions, kernel]) search(body);
  if (undone.size === 0) return kernel;
  return rewrite(kernel, (statement, emit) =>
    statement.kind === 'subgroup' && undone.has(statement.id)
      ? (statement.args[0] ?? emit.constant('bool', 1))
      : undefined,
  );
}
