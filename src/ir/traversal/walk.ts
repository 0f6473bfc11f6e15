/** Generic traversals of statements, so that a pass names only the kinds that it cares about. */
import { array, type Type } from '../../types/type.js';
import { partType } from '../../types/inspect.js';
import type { Global, Kernel } from '../kernel.js';
import { kinds } from '../analysis/kinds.js';
import type { BranchResult, Carried, Id, Place, Statement } from '../statement.js';

type Operand = Id | readonly Id[] | Place | undefined;
export const fieldsOf = (statement: Statement): Record<string, Operand> =>
  statement as unknown as Record<string, Operand>;

const none = [] as const;

/** The values that a loop carries, or that a branch gives. */
export const carriedBy = (statement: Statement): readonly (Carried | BranchResult)[] =>
  (statement.kind === 'for' ? statement.carried : statement.kind === 'if' ? statement.results : none) ?? none;

/** Calls `each` on every value or variable that a statement itself defines, for its blocks or for what follows. */
export function eachDefined(statement: Statement, each: (id: Id, type: Type | undefined) => void): void {
  const { id, type } = statement as { readonly id?: Id; readonly type?: Type };
  if (id !== undefined) each(id, type);
  for (const value of carriedBy(statement)) {
    each(value.id, value.type);
    if ('result' in value) each(value.result, value.type);
  }
}

/**
 * The values that a statement itself reads, indices included. Some are defined in its blocks, and read after them: a
 * loop's `breakIf` and each `next`, and a branch's results.
 */
export function operandsOf(statement: Statement): Id[] {
  if (statement.kind === 'apply') return [...statement.args];
  const ids: Id[] = [];
  for (const key of kinds[statement.kind].operands) {
    const operand = fieldsOf(statement)[key];
    if (typeof operand === 'number') ids.push(operand);
    else if (operand === undefined) continue;
    else if ('path' in operand) {
      for (const step of operand.path) if ('index' in step) ids.push(step.index);
    } else for (const id of operand) ids.push(id);
  }
  for (const value of carriedBy(statement))
    ids.push(...('next' in value ? [value.initial, value.next] : [value.then, value.otherwise]));
  return ids;
}

type Body = readonly Statement[];

/** The lists of statements directly inside a statement, in source order. */
export function blocksOf(statement: Statement): Body[] {
  const { kind } = statement;
  if (kind === 'if') return [statement.then, statement.otherwise];
  if (kind === 'switch') return [...statement.cases.map(({ body }) => body), statement.otherwise];
  if (kind === 'loop') return [statement.body, statement.continuing];
  return kind === 'for' || kind === 'block' ? [statement.body] : [];
}

/** Visits every statement at any depth, each before those inside it. */
export function walk(body: Body, each: (statement: Statement) => void): void {
  for (const statement of body) {
    each(statement);
    if (statement.kind !== 'apply') for (const block of blocksOf(statement)) walk(block, each);
  }
}

/** Whether any statement at any depth passes the test. */
export const holds = (body: Body, test: (statement: Statement) => boolean): boolean =>
  body.some((statement) => test(statement) || blocksOf(statement).some((block) => holds(block, test)));

/** Visits every statement of the functions and then of the entry point. */
export function walkKernel(kernel: Kernel, each: (statement: Statement) => void): void {
  for (const { body } of kernel.functions) walk(body, each);
  walk(kernel.body, each);
}

/** The type at which a place's path starts. A buffer array looks like an array of its buffers. */
export const rootType = (global: Global): Type | undefined =>
  !('type' in global)
    ? undefined
    : 'count' in global && global.count !== undefined
      ? array(global.type, global.count)
      : global.type;

/** The type that a path leads to. */
export const placeType = (root: Type | undefined, { path }: Pick<Place, 'path'>): Type | undefined =>
  path.reduce<Type | undefined>(
    (type, step) => (type === undefined ? undefined : partType(type, 'member' in step ? step.member : 0)),
    root,
  );
