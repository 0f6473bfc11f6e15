/**
 * Rewrites a checked kernel in one sweep, in source order, functions first. A rule sees each statement with its
 * operands already replaced, and may write others in its place. What a rule writes is not rewritten again.
 */
import { misuse } from '../free/trace.js';
import type { FunctionDefinition, Kernel } from '../ir/kernel.js';
import type { Id, Statement } from '../ir/statement.js';
import { mapBlocks, mapOperands } from '../ir/traversal/map.js';
import { carriedBy, operandsOf } from '../ir/traversal/walk.js';
import { Emitter } from './emitter.js';

export { placeAt } from './emitter.js';

/**
 * Answers `undefined` to keep the statement (after whatever the rule wrote), `null` to drop it, or the value that
 * takes its place. The blocks of a statement that is kept are rewritten next.
 */
export type Rule = (statement: Statement, emit: Rewriter) => Id | null | undefined;

/** Hooks for a pass that keeps state for each function or scope. */
export interface RewriteOptions {
  /** Runs at the start of each function and, with no `definition`, of the entry point. */
  readonly enter?: (emit: Rewriter, definition?: FunctionDefinition) => void;
  /** Wraps the rewriting of each list that stays a scope of its own: a function's body, or a block of `owner`. */
  readonly around?: (inside: () => void, owner?: Statement) => void;
}

const directly = (inside: () => void): void => inside();

/** What a rule writes with. It can also rewrite other statements in place, and replace values. */
export class Rewriter extends Emitter {
  private readonly replacements = new Map<Id, Id>();

  constructor(
    kernel: Kernel,
    private readonly rule: Rule,
    private readonly around: NonNullable<RewriteOptions['around']>,
  ) {
    super(kernel);
  }

  /** Makes later statements read `by` where they read `id`. */
  substitute(id: Id, by: Id): void {
    this.replacements.set(id, by);
  }

  readonly resolve = (id: Id): Id => this.replacements.get(id) ?? id;

  private readonly isReplaced = (id: Id): boolean => this.replacements.has(id);

  /** Rewrites statements into the current list. */
  statements(body: readonly Statement[]): void {
    for (const original of body) {
      const isStale = this.replacements.size > 0 && operandsOf(original).some(this.isReplaced);
      const statement = isStale ? mapOperands(original, this.resolve) : original;
      this.at = statement.at;
      const result = this.rule(statement, this);
      if (result === undefined) this.keep(statement);
      else if (result === null) continue;
      else if (typeof result !== 'number') throw misuse(rewrite, 'A rule must answer undefined, null or an id.');
      else if ('id' in statement && statement.id !== undefined) this.substitute(statement.id, result);
    }
  }

  /** Appends a statement, changed or not, with its blocks rewritten. The rule that calls this answers `null`. */
  keep(statement: Statement): void {
    this.declareIn(statement);
    const kept = mapBlocks(statement, (body) => this.block(() => this.around(() => this.statements(body), statement)));
    // Its blocks may have replaced the values that it reads after them.
    this.push(kept.kind === 'loop' || carriedBy(kept).length > 0 ? mapOperands(kept, this.resolve) : kept);
  }
}

/** The kernel with `rule` applied to every statement. Globals keep their order, and new ones follow. */
export function rewrite<B>(
  kernel: Kernel<B>,
  rule: Rule,
  { enter, around = directly }: RewriteOptions = {},
): Kernel<B> {
  const emit = new Rewriter(kernel, rule, around);
  const bodyOf = (definition?: FunctionDefinition): Statement[] =>
    emit.block(() => {
      for (const { id, type } of definition?.parameters ?? []) emit.declare(id, type);
      emit.at = (definition ?? kernel).at;
      enter?.(emit, definition);
      around(() => emit.statements((definition ?? kernel).body));
    });
  for (const definition of kernel.functions) emit.functions.push({ ...definition, body: bodyOf(definition) });
  const body = bodyOf();
  return { ...kernel, globals: emit.globals, functions: emit.functions, body };
}
