/** Statements. A plain block only scopes names, so its statements join the list around it. */
import type {
  AssignElem,
  ConstElem,
  ExpressionElem,
  FunctionCallExpression,
  IfElem,
  LetElem,
  ReturnElem,
  Statement as Syntax,
  SwitchElem,
  VarElem,
} from 'wesl/core';
import { isConstructible, isVector, numericOf, sameType, scalarOf } from '../types/inspect.js';
import type { Statement } from '../ir/statement.js';
import type { Type } from '../types/type.js';
import { isMemory, member, partOfValue, stepInto, swizzleOf } from './expressions/access.js';
import type { Computed, Context, Known, Meaning, MemoryView, Value } from './context.js';
import { declare, deeper, emit, lookUp, nested } from './context.js';
import { applyBinary, type BinarySymbol, evaluate, test } from './expressions/expressions.js';
import { readFor, readLoop, readWhile } from './loops.js';
import { concrete, known, unify } from './expressions/numbers.js';
import { allowAttributes, attributeOf, localName, nameOf } from './syntax/parse.js';
import { type Positioned, refuse, unsupported } from './refusal.js';
import { typeNameOf, typeOf } from './declarations/types.js';
import {
  argumentOf,
  asValue,
  coerce,
  describe,
  idOf,
  knownOf,
  load,
  store,
  typeName,
  valueOf,
  variable,
} from './values.js';

export function constantOf(context: Context, node: ConstElem): Known {
  const { typeRef } = node.name;
  const value = knownOf(context, node.init ?? refuse(node, 'a const needs a value'));
  return typeRef === undefined ? value : coerce(value, typeOf(context, typeRef), node.init ?? node);
}

export const failedAssertion = 'this const_assert is false';

export function assertConstant(context: Context, condition: ExpressionElem): void {
  if (coerce(knownOf(context, condition), 'bool', condition).scalars[0] !== 1) refuse(condition, failedAssertion);
}

/** The type of a `var`, and its initial value if it has one. */
export function variableOf(
  context: Context,
  node: Pick<VarElem, 'name' | 'init' | 'start'>,
): { type: Type; initial?: Value } {
  const declared = node.name.typeRef === undefined ? undefined : typeOf(context, node.name.typeRef);
  if (node.init === undefined) return { type: declared ?? refuse(node, 'a var needs a type or a value') };
  const value = valueOf(context, node.init);
  const initial = declared === undefined ? concrete(value, node.init) : coerce(value, declared, node.init);
  return { type: declared ?? initial.type, initial };
}

function readVar(context: Context, node: VarElem): MemoryView {
  if (node.template?.some((word) => word.name !== 'function') === true)
    refuse(node, 'a var inside a function is in the function address space');
  const { type, initial } = variableOf(context, node);
  if (!isConstructible(type)) refuse(node, `a function's var cannot be ${typeName(type)}`);
  return variable(
    context,
    node,
    type,
    initial === undefined ? undefined : idOf(context, node, initial),
    localName(node),
  );
}

/** The value as a run-time one. */
function computed(context: Context, where: Positioned, value: Value): Computed {
  return { kind: 'computed', type: value.type, id: idOf(context, where, value) };
}

function readLet(context: Context, node: LetElem): Meaning {
  const declared = node.name.typeRef === undefined ? undefined : typeNameOf(context, node.name.typeRef);
  const argument = argumentOf(context, node.init ?? refuse(node, 'a let needs a value'));
  const { meaning } = argument;
  if (meaning.kind === 'handle' && declared?.kind !== 'type') return meaning;
  if (meaning.kind === 'pointer') {
    const fits =
      declared?.kind === 'pointer-type' && declared.space === meaning.space && sameType(declared.type, meaning.type);
    return declared === undefined || fits ? meaning : refuse(argument, `${describe(meaning)} is not the type declared`);
  }
  if (declared !== undefined && declared.kind !== 'type')
    refuse(argument, `${describe(meaning)} is not the type declared`);
  const given = asValue(argument);
  const value = computed(context, argument, declared === undefined ? given : coerce(given, declared.type, argument));
  const last = context.out.at(-1);
  if (last !== undefined && 'id' in last && last.id === value.id && last.label === undefined)
    context.out[context.out.length - 1] = { ...last, label: localName(node) } as Statement;
  return value;
}

/** Where an assignment goes: memory, or some components of a vector in memory. */
function targetOf(context: Context, node: ExpressionElem): { memory: MemoryView; picks?: readonly number[] } {
  let meaning: Meaning;
  if (node.kind === 'component-member-expression') {
    const base = evaluate(node.base, context);
    if (isMemory(base) && isVector(base.type) && node.access.name.length > 1) {
      const picks = swizzleOf(base.type, node.access.name, node.access);
      if (new Set(picks).size < picks.length) refuse(node.access, 'cannot assign to a component twice');
      return { memory: base, picks };
    }
    meaning = member(context, node.access, base, node.access.name);
  } else meaning = evaluate(node, context);
  if (meaning.kind === 'reference') return { memory: meaning };
  return refuse(
    node,
    meaning.kind === 'pointer' ? "cannot assign to a pointer: put '*' before it" : 'only a var can be assigned to',
  );
}

function readAssignment(context: Context, node: AssignElem): void {
  if (node.lhs.kind === 'phony') {
    const meaning = evaluate(node.rhs, context);
    if (meaning.kind === 'reference') load(context, node.rhs, meaning);
    else if (meaning.kind !== 'pointer' && meaning.kind !== 'handle') asValue({ meaning, start: node.rhs.start });
    return;
  }
  const { memory, picks } = targetOf(context, node.lhs);
  const symbol = node.op.value.slice(0, -1) as BinarySymbol | '';
  const before = (): Value =>
    picks === undefined
      ? load(context, node, memory)
      : (member(context, node, memory, picks.map((index) => 'xyzw'.charAt(index)).join('')) as Value);
  const value =
    symbol === ''
      ? valueOf(context, node.rhs)
      : applyBinary(context, { start: node.op.span[0] }, symbol, before(), valueOf(context, node.rhs));
  if (picks === undefined) return store(context, node, memory, value);
  const vector = coerce(value, numericOf(scalarOf(memory.type as 'vec2<f32>'), picks.length), node.rhs);
  for (const [from, to] of picks.entries())
    store(context, node, stepInto(memory, { member: to }), partOfValue(context, node, vector, from));
}

function readStep(context: Context, node: Positioned, target: ExpressionElem, symbol: '+' | '-'): void {
  const { memory, picks } = targetOf(context, target);
  if (picks !== undefined || (memory.type !== 'i32' && memory.type !== 'u32'))
    refuse(node, `'${symbol}${symbol}' needs an integer, not ${typeName(memory.type)}`);
  const stepped = applyBinary(context, node, symbol, load(context, node, memory), known(memory.type, [1]));
  store(context, node, memory, stepped);
}

/** Only the result of an atomic, or of a function without `@must_use`, may be dropped. */
function readCall(context: Context, call: FunctionCallExpression): void {
  const name = nameOf(call.function);
  const callee = lookUp(context, name, call);
  const mayDrop =
    callee?.kind === 'function' ? attributeOf(callee.declaration, 'must_use') === undefined : name.startsWith('atomic');
  if (evaluate(call, context).kind !== 'nothing' && !mayDrop) refuse(call, `the result of ${name} must be used`);
}

function blockOf(outer: Context, statements: readonly Syntax[]): Statement[] {
  const context = nested(outer);
  readStatements(context, statements);
  return context.out;
}

function readIf(context: Context, node: IfElem): void {
  const condition = test(context, node.condition);
  const then = blockOf(context, node.body.body);
  const otherwise = blockOf(context, node.else === undefined ? [] : [node.else]);
  emit(context, node, { kind: 'if', condition, then, otherwise });
}

function readSwitch(context: Context, node: SwitchElem): void {
  const labels = node.clauses.flatMap(({ selectors }) => selectors.filter((selector) => selector !== 'default'));
  const given = [valueOf(context, node.selector), ...labels.map((label) => knownOf(context, label))];
  const [first, ...rest] = unify(given, node);
  const selector = concrete(first as Value, node.selector);
  if (selector.type !== 'i32' && selector.type !== 'u32')
    refuse(node.selector, `a switch needs an integer, not ${describe(selector)}`);
  const numbers = new Map<ExpressionElem, number>();
  const seen = new Set<number>();
  for (const [index, label] of labels.entries()) {
    const number = Number(coerce(rest[index] as Known, selector.type, label).scalars[0]);
    if (seen.has(number)) refuse(label, `the case ${number} appears twice`);
    seen.add(number);
    numbers.set(label, number);
  }
  const id = idOf(context, node.selector, selector);
  const clauses = node.clauses.map(({ selectors, body }) => ({
    values: selectors.flatMap((label) => (label === 'default' ? [] : (numbers.get(label) ?? []))),
    isDefault: selectors.includes('default'),
    body: blockOf(context, body.body),
  }));
  const [fallback, second] = clauses.filter(({ isDefault }) => isDefault);
  if (fallback === undefined || second !== undefined) refuse(node, 'a switch needs exactly one default');
  const cases = clauses.filter(({ isDefault }) => !isDefault).map(({ values, body }) => ({ values, body }));
  emit(context, node, { kind: 'switch', selector: id, cases, otherwise: fallback.body });
}

function readReturn(context: Context, node: ReturnElem): void {
  const { frame } = context;
  const result = frame?.result;
  if (result === undefined && node.value !== undefined) refuse(node, 'this function returns no value');
  if (result !== undefined && node.value === undefined) refuse(node, `this function must return ${typeName(result)}`);
  if (result === undefined || node.value === undefined) frame?.exits.push({ context, where: node });
  else {
    const value = computed(context, node, coerce(valueOf(context, node.value), result, node.value));
    frame?.exits.push({ context, where: node, value });
  }
}

function readStatement(context: Context, node: Exclude<Syntax, { kind: 'block' }>): void {
  switch (node.kind) {
    case 'return':
      return readReturn(context, node);
    case 'break':
    case 'continue':
      if ('condition' in node && node.condition !== undefined) refuse(node, "'break if' must end a continuing block");
      return emit(context, node, { kind: node.kind });
    case 'var':
      return declare(context, localName(node), node.name, readVar(context, node));
    case 'let':
      return declare(context, localName(node), node.name, readLet(context, node));
    case 'const':
      return declare(context, localName(node), node.name, constantOf(context, node));
    case 'assign':
      return readAssignment(context, node);
    case 'increment':
    case 'decrement':
      return readStep(context, node, node.target, node.kind === 'increment' ? '+' : '-');
    case 'call':
      return readCall(context, node.call);
    case 'assert':
      return assertConstant(context, node.expression);
    case 'if':
      return readIf(context, node);
    case 'switch':
      return readSwitch(context, node);
    case 'for':
      return readFor(context, node, readStatements);
    case 'while':
      return readWhile(context, node, readStatements);
    case 'loop':
      return readLoop(context, node, readStatements);
    case 'empty':
      return;
    case 'continuing':
      return refuse(node, "'continuing' must end the body of a loop");
    case 'discard':
      return unsupported(node, "'discard' in a compute shader");
  }
}

/** Says whether the statements end in a jump. Those after one are read for their faults, and dropped. */
export function readStatements(context: Context, statements: readonly Syntax[]): boolean {
  let current = context;
  for (const node of statements) {
    const jumps = deeper(context.module, node, () => {
      allowAttributes(node, 'diagnostic');
      if (node.kind === 'block') return readStatements(nested(current, current.out), node.body);
      readStatement(current, node);
      return node.kind === 'return' || node.kind === 'break' || node.kind === 'continue';
    });
    if (jumps) current = { ...context, out: [] };
  }
  return current !== context;
}
