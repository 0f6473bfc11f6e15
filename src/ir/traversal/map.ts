/** Generic changes to statements, and a fold over them. They are apart from walk.ts, since a simple page needs only that. */
import { misuse } from '../../free/trace.js';
import type { Kernel } from '../kernel.js';
import { kinds } from '../analysis/kinds.js';
import type { Id, Statement, StatementOf } from '../statement.js';
import { blocksOf, fieldsOf } from './walk.js';

type Body = readonly Statement[];

/** The statement with each of `operandsOf` replaced. */
export function mapOperands<S extends Statement>(statement: S, replace: (id: Id) => Id): S {
  if (statement.kind === 'apply') return { ...statement, args: statement.args.map((id) => replace(id)) };
  const copy = { ...statement };
  for (const key of kinds[statement.kind].operands) {
    const operand = fieldsOf(statement)[key];
    if (operand === undefined) continue;
    fieldsOf(copy)[key] =
      typeof operand === 'number'
        ? replace(operand)
        : 'path' in operand
          ? {
              root: operand.root,
              path: operand.path.map((step) => ('index' in step ? { index: replace(step.index) } : step)),
            }
          : operand.map((id) => replace(id));
  }
  const { carried, results } = statement as Partial<StatementOf<'for'> & Omit<StatementOf<'if'>, 'kind'>>;
  if (carried !== undefined)
    return {
      ...copy,
      carried: carried.map((each) => ({ ...each, initial: replace(each.initial), next: replace(each.next) })),
    };
  if (results !== undefined)
    return {
      ...copy,
      results: results.map((each) => ({ ...each, then: replace(each.then), otherwise: replace(each.otherwise) })),
    };
  return copy;
}

/** The statement with each of `blocksOf` replaced. */
export function mapBlocks(statement: Statement, replace: (body: Body) => Body): Statement {
  if (statement.kind === 'if')
    return { ...statement, then: replace(statement.then), otherwise: replace(statement.otherwise) };
  if (statement.kind === 'switch')
    return {
      ...statement,
      cases: statement.cases.map(({ values, body }) => ({ values, body: replace(body) })),
      otherwise: replace(statement.otherwise),
    };
  if (statement.kind === 'loop')
    return { ...statement, body: replace(statement.body), continuing: replace(statement.continuing) };
  return statement.kind === 'for' || statement.kind === 'block'
    ? { ...statement, body: replace(statement.body) }
    : statement;
}

/** The kernel with the body of each function, and then of the entry point, replaced. */
export const mapBodies = <B>(kernel: Kernel<B>, replace: (body: Body) => Body): Kernel<B> => ({
  ...kernel,
  functions: kernel.functions.map((definition) => ({ ...definition, body: replace(definition.body) })),
  body: replace(kernel.body),
});

/**
 * A function for any of the kinds of statement, and a fallback for the rest. Each gets the results for the statements of
 * its `blocksOf`, or for a call those of its callee's body.
 */
export type Folder<R> = { readonly [K in Statement['kind']]?: (statement: StatementOf<K>, ...blocks: R[][]) => R } & {
  readonly otherwise: (statement: Statement, ...blocks: R[][]) => R;
};

/** A result for each statement of each function, by the function's id, and of the entry point. It works from the inside out. */
export function foldKernel<R>(kernel: Kernel, folder: Folder<R>): { functions: Map<Id, R[]>; body: R[] } {
  const unknown = Object.keys(folder).find((key) => key !== 'otherwise' && !(key in kinds));
  if (unknown !== undefined) throw misuse(foldKernel, `There is no statement of kind '${unknown}' to fold.`);
  if (!('otherwise' in folder)) throw misuse(foldKernel, 'A fold needs `otherwise`, since later versions add kinds.');
  const functions = new Map<Id, R[]>();
  const fold = (body: Body): R[] =>
    body.map((statement) => {
      const blocks =
        statement.kind === 'call' ? [functions.get(statement.callee) ?? []] : blocksOf(statement).map(fold);
      return ((folder[statement.kind] ?? folder.otherwise) as Folder<R>['otherwise'])(statement, ...blocks);
    });
  for (const { id, body } of kernel.functions) functions.set(id, fold(body));
  return { functions, body: fold(kernel.body) };
}
