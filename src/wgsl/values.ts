/** From meanings to values and ids: the load rule, conversion to an expected type, and constants as statements. */
import type { ExpressionElem } from 'wesl/core';
import type { Id } from '../ir/statement.js';
import { isArray, isConstructible, isScalar, isStruct, partCount, sameType, showType } from '../types/inspect.js';
import type { Type } from '../types/type.js';
import type { Argument, Computed, Context, Known, Meaning, MemoryView, Value } from './context.js';
import { define, emit, freshId, spend } from './context.js';
import { concrete, isAbstract, leafOf, partOf } from './expressions/numbers.js';
import { type Positioned, refuse } from './refusal.js';
import { type Attributed, attributeOf } from './syntax/parse.js';

export const typeName = (type: Type): string => (isStruct(type) ? (type.label ?? showType(type)) : showType(type));

/** The type of a value, or else what kind of thing it is, for messages. */
export function describe(meaning: Meaning): string {
  if (meaning.kind === 'known' && meaning.abstract)
    return showType(meaning.type).replace('i32', 'abstract-int').replace('f32', 'abstract-float');
  if (isValue(meaning) || meaning.kind === 'reference') return typeName(meaning.type);
  if (meaning.kind === 'pointer') return `ptr<${meaning.space}, ${typeName(meaning.type)}>`;
  if (meaning.kind === 'handle') return `a ${meaning.handle.space}`;
  return meaning.kind === 'function' ? 'a function' : meaning.kind === 'nothing' ? 'a call with no result' : 'a type';
}

export const isValue = (meaning: Meaning): meaning is Value => meaning.kind === 'known' || meaning.kind === 'computed';

export function load(context: Context, where: Positioned, { type, place }: MemoryView): Computed {
  if (!isConstructible(type))
    refuse(where, `${typeName(type)} cannot be read as a value: it is or holds an atomic or a run-time-sized array`);
  return define(context, where, { kind: 'load', type, place });
}

/** Evaluates an expression and loads it if it is a reference, so that later side effects cannot change it. */
export function argumentOf(context: Context, node: ExpressionElem): Argument {
  const meaning = context.module.evaluate(node, context);
  return { start: node.start, meaning: meaning.kind === 'reference' ? load(context, node, meaning) : meaning };
}

export const asValue = ({ meaning, start }: Argument): Value =>
  isValue(meaning) ? meaning : refuse({ start }, `expected a value, found ${describe(meaning)}`);

export const valueOf = (context: Context, node: ExpressionElem): Value => asValue(argumentOf(context, node));

/** The value as that type, which it must have or convert to by itself. */
export function coerce<V extends Value>(value: V, type: Type, where: Positioned): V | Known {
  const converted = concrete(value, where, leafOf(type));
  if (!isAbstract(converted) && sameType(converted.type, type)) return converted;
  return refuse(where, `expected ${typeName(type)}, found ${describe(value)}`);
}

/** A concrete constant as read-only memory. */
export function tableOf(context: Context, where: Positioned, { type, scalars }: Known, label?: string): MemoryView {
  const { module } = context;
  let id = module.tables.get(scalars);
  if (id === undefined) {
    module.tables.set(scalars, (id = freshId(module)));
    const named = label === undefined ? {} : { label };
    module.globals.push({ id, space: 'constant', type, values: scalars, ...named, at: module.locate(where) });
  }
  return { kind: 'reference', type, place: { root: id, path: [] }, space: 'constant', writable: false };
}

/** Arrays with more scalars than this are loaded from a table, not built one constant at a time. */
const largestBuilt = 64;

/** The id of a value, which is first emitted if it is a constant. */
export function idOf(context: Context, where: Positioned, given: Value): Id {
  const value = concrete(given, where);
  if (value.kind === 'computed') return value.id;
  const { type, scalars } = value;
  if (isScalar(type)) return define(context, where, { kind: 'constant', type, value: scalars[0] ?? 0 }).id;
  spend(context.module, where, scalars.length >> 8);
  const isZero = scalars.every((scalar) => Object.is(scalar, 0));
  if (!isZero && isArray(type) && scalars.length > largestBuilt)
    return load(context, where, tableOf(context, where, value)).id;
  const length = isZero ? 0 : (partCount(type) ?? 0);
  const args = Array.from({ length }, (_, index) => idOf(context, where, partOf(value, index)));
  return define(context, where, { kind: 'apply', op: 'construct', type, args }).id;
}

/** The id of an expression's value, which must be of that type. */
export const idAs = (context: Context, argument: Argument, type: Type): Id =>
  idOf(context, argument, coerce(asValue(argument), type, argument));

export function store(context: Context, where: Positioned, target: MemoryView, value: Value): void {
  if (!target.writable) refuse(where, `cannot assign to read-only ${target.space} memory`);
  if (!isConstructible(target.type))
    refuse(where, `cannot assign to ${typeName(target.type)}: it is or holds an atomic or a run-time-sized array`);
  context.frame?.written.add(target.place.root);
  const id = idOf(context, where, coerce(value, target.type, where));
  emit(context, where, { kind: 'store', place: target.place, value: id });
}

export function localAt(root: Id, type: Type): MemoryView {
  return { kind: 'reference', type, place: { root, path: [] }, space: 'function', writable: true };
}

/** Declares a function-scope variable. */
export function variable(context: Context, where: Positioned, type: Type, initial?: Id, label?: string): MemoryView {
  const { id } = define(context, where, {
    kind: 'variable',
    type,
    ...(initial === undefined ? {} : { initial }),
    ...(label === undefined ? {} : { label }),
  });
  return localAt(id, type);
}

export function knownOf(context: Context, node: ExpressionElem): Known {
  const value = valueOf(context, node);
  return value.kind === 'known' ? value : refuse(node, 'expected a constant, but this is only known at run time');
}

/** The value of a constant integer that is at least `least`. */
export function integerOf(context: Context, node: ExpressionElem, what: string, least: number): number {
  const value = knownOf(context, node);
  if (value.type !== 'i32' && value.type !== 'u32') refuse(node, `${what} must be an integer, not ${describe(value)}`);
  const number = Number(value.scalars[0]);
  return number >= least ? number : refuse(node, `${what} must be at least ${least}, but is ${number}`);
}

/** The argument of an attribute such as `@binding`, if the node has it. */
export function integerAttribute(context: Context, node: Attributed, name: string, least = 0): number | undefined {
  const argument = attributeOf(node, name)?.[0];
  return argument && integerOf(context, argument, `@${name}`, least);
}
