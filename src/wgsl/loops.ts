/**
 * Loops. The IR's `continuing` cannot see the body's declarations as WGSL's can, so what it needs of them passes
 * through variables. A `for` that merely counts becomes the IR's counted loop, whose range the passes know.
 */
import type { ExpressionElem, ForElem, LoopElem, Statement as Syntax, WhileElem } from 'wesl/core';
import { isReadOnly } from '../ir/kernel.js';
import type { Id, Statement } from '../ir/statement.js';
import { mapBlocks, mapOperands } from '../ir/traversal/map.js';
import { placesOf } from '../ir/traversal/places.js';
import { operandsOf, walk } from '../ir/traversal/walk.js';
import { assemble } from './expressions/construct.js';
import { type Context, declare, emit, freshId, nested, spend, type Value } from './context.js';
import { test } from './expressions/expressions.js';
import { concrete, known } from './expressions/numbers.js';
import { enumerantOf, localName, nodesIn } from './syntax/parse.js';
import type { Positioned } from './refusal.js';
import { idOf, load, localAt, store, valueOf, variable } from './values.js';

/** Reads statements into a context. It is passed in because statements hold loops. */
export type ReadStatements = (context: Context, statements: readonly Syntax[]) => void;

function emitLoop(context: Context, where: Positioned, body: Statement[], continuing: Statement[], breakIf?: Id): void {
  const needed = new Set(breakIf === undefined ? [] : [breakIf]);
  walk(continuing, (statement) => {
    for (const id of operandsOf(statement)) needed.add(id);
    for (const { root } of placesOf(statement)) needed.add(root);
  });
  // The body stays the same list, since a `return` at its end is added only once the whole function has been read.
  const [inside, after] = [nested(context, body), nested(context)];
  const reloaded = new Map<Id, Id>();
  for (const statement of body.splice(0)) {
    if (!('id' in statement) || statement.id === undefined || statement.type === undefined || !needed.has(statement.id))
      inside.out.push(statement);
    else if (statement.kind === 'variable') {
      const { initial, ...declaration } = statement;
      const { id, type } = declaration;
      context.out.push(declaration);
      const value: Value =
        initial === undefined ? assemble(inside, where, type, []) : { kind: 'computed', type, id: initial };
      store(inside, where, localAt(id, type), value);
    } else {
      const carrier = variable(context, where, statement.type);
      inside.out.push(statement);
      store(inside, where, carrier, { kind: 'computed', type: statement.type, id: statement.id });
      reloaded.set(statement.id, load(after, where, carrier).id);
    }
  }
  const current = (id: Id): Id => reloaded.get(id) ?? id;
  const renamed = (statements: readonly Statement[]): Statement[] =>
    statements.map((statement) => mapBlocks(mapOperands(statement, current), renamed));
  emit(context, where, {
    kind: 'loop',
    body: inside.out,
    continuing: [...after.out, ...(reloaded.size === 0 ? continuing : renamed(continuing))],
    ...(breakIf === undefined ? {} : { breakIf: current(breakIf) }),
  });
}

export function readLoop(context: Context, node: LoopElem, read: ReadStatements): void {
  const statements = node.body.body;
  const last = statements.at(-1);
  const tail = last?.kind === 'continuing' ? last : undefined;
  const body = nested(context);
  read(body, tail === undefined ? statements : statements.slice(0, -1));
  const continuing = nested(body);
  const steps = tail?.body.body ?? [];
  const final = steps.at(-1);
  const condition = final?.kind === 'break' ? final.condition : undefined;
  read(continuing, condition === undefined ? steps : steps.slice(0, -1));
  emitLoop(context, node, body.out, continuing.out, condition === undefined ? undefined : test(continuing, condition));
}

/** A `while`, or a `for` whose initialiser has been read. */
export function readWhile(context: Context, node: WhileElem | ForElem, read: ReadStatements): void {
  const [body, continuing] = [nested(context), nested(context)];
  if (node.condition !== undefined) {
    const stop = nested(body);
    emit(stop, node.condition, { kind: 'break' });
    emit(body, node.condition, { kind: 'if', condition: test(body, node.condition), then: [], otherwise: stop.out });
  }
  read(body, node.body.body);
  if (node.kind === 'for' && node.update !== undefined) read(continuing, [node.update]);
  emit(context, node, { kind: 'loop', body: body.out, continuing: continuing.out });
}

const unwrapped = (node: ExpressionElem): ExpressionElem =>
  node.kind === 'parenthesized-expression' ? unwrapped(node.expression) : node;

const isNamed = (node: ExpressionElem, name: string): boolean => enumerantOf(unwrapped(node)) === name;

function mayChange({ module }: Context, node: Syntax, name: string): boolean {
  const nodes = nodesIn(node);
  spend(module, node, nodes.length >> 2);
  return nodes.some((inner) => {
    if (inner.kind === 'assign') return inner.lhs.kind !== 'phony' && isNamed(inner.lhs, name);
    if (inner.kind === 'increment' || inner.kind === 'decrement') return isNamed(inner.target, name);
    return inner.kind === 'unary-expression' && inner.operator.value === '&' && isNamed(inner.expression, name);
  });
}

/** The bound and the step of `for (var name = …; name < bound; name += step)`, if the loop has that form. */
function countingOf(node: ForElem, name: string): { bound: ExpressionElem; step?: ExpressionElem } | undefined {
  const { update } = node;
  const condition = node.condition === undefined ? undefined : unwrapped(node.condition);
  if (condition?.kind !== 'binary-expression' || condition.operator.value !== '<') return undefined;
  if (!isNamed(condition.left, name)) return undefined;
  const bound = condition.right;
  if (update?.kind === 'increment' && isNamed(update.target, name)) return { bound };
  if (update?.kind !== 'assign' || update.lhs.kind === 'phony' || !isNamed(update.lhs, name)) return undefined;
  const sum = unwrapped(update.rhs);
  if (update.op.value === '+=') return { bound, step: sum };
  const isSum = update.op.value === '=' && sum.kind === 'binary-expression' && sum.operator.value === '+';
  return isSum && isNamed(sum.left, name) ? { bound, step: sum.right } : undefined;
}

const isInvariant = ({ module }: Context, statement: Statement): boolean =>
  statement.kind === 'load'
    ? module.globals.some((global) => global.id === statement.place.root && isReadOnly(global))
    : ['constant', 'apply', 'member', 'length'].includes(statement.kind);

/** Reads a `for` whose initialiser has been read as a counted loop, and says whether it is one. */
function readCounted(context: Context, node: ForElem, read: ReadStatements): boolean {
  const declaration = context.out.at(-1);
  if (node.init?.kind !== 'var' || declaration?.kind !== 'variable' || declaration.initial === undefined) return false;
  const { type, initial: from } = declaration;
  const name = localName(node.init);
  const counting = type === 'i32' || type === 'u32' ? countingOf(node, name) : undefined;
  if (counting === undefined || mayChange(context, node.body, name)) return false;
  const ahead = nested(context);
  const [to, step] = [counting.bound, counting.step].map((part) => {
    const value = part === undefined ? known(type, [1]) : concrete(valueOf(ahead, part), part, type as 'u32');
    return value.type === type ? idOf(ahead, part ?? node, value) : undefined;
  });
  if (to === undefined || step === undefined || !ahead.out.every((statement) => isInvariant(context, statement)))
    return false;
  context.out.pop();
  for (const statement of ahead.out) context.out.push(statement);
  const id = freshId(context.module);
  const header = nested(context);
  declare(header, name, node, { kind: 'computed', type, id });
  const body = nested(header);
  read(body, node.body.body);
  emit(context, node, { kind: 'for', id, type, label: name, from, to, step, body: body.out });
  return true;
}

export function readFor(outer: Context, node: ForElem, read: ReadStatements): void {
  const context = nested(outer, outer.out);
  if (node.init !== undefined) read(context, [node.init]);
  if (!readCounted(context, node, read)) readWhile(context, node, read);
}
