/** Expressions. Operands are evaluated and loaded from left to right, and `&&` and `||` are branches. */
import type { BinaryExpression, ExpressionElem, FunctionCallExpression, UnaryExpression } from 'wesl/core';
import type { Operator } from '../../ir/operations/operators.js';
import { element, member } from './access.js';
import { apply, noOverload } from './apply.js';
import { coreBuiltins } from './builtins.js';
import { construct, constructInferred, infersItsType } from './construct.js';
import { type Context, deeper, emit, lookUp, type Meaning, nested, requireEnabled, type Value } from '../context.js';
import { matrixBuiltins } from './matrices.js';
import { leafOf, literal } from './numbers.js';
import { enumerantOf, type Named, nameOf, templateOf } from '../syntax/parse.js';
import { type Positioned, refuse, unsupported } from '../refusal.js';
import { textureBuiltins } from './textures.js';
import { predeclaredType } from '../declarations/types.js';
import { argumentOf, asValue, coerce, describe, idOf, load, store, valueOf, variable } from '../values.js';

const builtins = new Map([...coreBuiltins, ...Object.entries(textureBuiltins), ...Object.entries(matrixBuiltins)]);
const otherBuiltins =
  /^(print$|buffer(Length|View|ArrayView)$|textureAtomic|dpd[xy]|fwidth|textureSample(Bias|Compare)?$|subgroupMatrixScalar|atomicStore(Min|Max))/;

const binaryOperators = {
  '+': 'add',
  '-': 'sub',
  '*': 'mul',
  '/': 'div',
  '%': 'rem',
  '==': 'eq',
  '!=': 'ne',
  '<': 'lt',
  '<=': 'le',
  '>': 'gt',
  '>=': 'ge',
  '&': 'and',
  '|': 'or',
  '^': 'xor',
  '<<': 'shl',
  '>>': 'shr',
} as const satisfies Record<string, Operator>;

export type BinarySymbol = keyof typeof binaryOperators;

export function applyBinary(
  context: Context,
  where: Positioned,
  symbol: BinarySymbol,
  left: Value,
  right: Value,
): Value {
  if (symbol === '^' && leafOf(left.type) === 'bool') throw noOverload(where, "'^'", [left, right]);
  return apply(context, where, binaryOperators[symbol], [left, right], `'${symbol}'`);
}

export const conditionOf = (context: Context, node: ExpressionElem): Value =>
  coerce(valueOf(context, node), 'bool', node);

function shortCircuit(context: Context, node: BinaryExpression, isOr: boolean): Value {
  const left = conditionOf(context, node.left);
  if (left.kind === 'known') {
    if ((left.scalars[0] === 1) !== isOr) return conditionOf(context, node.right);
    // The right side is still read: it must be well typed, and the bindings that it names count as used.
    conditionOf({ ...nested(context), idle: true }, node.right);
    return left;
  }
  const result = variable(context, node, 'bool', left.id);
  const arm = nested(context);
  store(arm, node.right, result, conditionOf(arm, node.right));
  emit(context, node, { kind: 'if', condition: left.id, then: isOr ? [] : arm.out, otherwise: isOr ? arm.out : [] });
  return load(context, node, result);
}

function binary(context: Context, node: BinaryExpression): Value {
  const { value: symbol, span } = node.operator;
  if (symbol === '&&' || symbol === '||') return shortCircuit(context, node, symbol === '||');
  const [left, right] = [valueOf(context, node.left), valueOf(context, node.right)];
  return applyBinary(context, { start: span[0] }, symbol, left, right);
}

function unary(context: Context, node: UnaryExpression): Meaning {
  const symbol = node.operator.value;
  if (symbol === '&') {
    const target = context.module.evaluate(node.expression, context);
    if (target.kind === 'reference' && target.space !== 'constant') return { ...target, kind: 'pointer' };
    return refuse(node, "'&' needs a variable or a part of one");
  }
  if (symbol === '*') {
    const pointer = context.module.evaluate(node.expression, context);
    if (pointer.kind === 'pointer') return { ...pointer, kind: 'reference' };
    return refuse(node, `'*' needs a pointer, not ${describe(pointer)}`);
  }
  const value = valueOf(context, node.expression);
  if ((symbol === '!') !== (leafOf(value.type) === 'bool')) throw noOverload(node, `'${symbol}'`, [value]);
  return apply(context, node, symbol === '-' ? 'neg' : 'not', [value], `'${symbol}'`);
}

function named(context: Context, node: Named): Meaning {
  const name = nameOf(node);
  const declared = lookUp(context, name, node);
  if (declared !== undefined && templateOf(node).length > 0) refuse(node, `'${name}' takes no template arguments`);
  const meaning = declared ?? predeclaredType(context, node);
  if (meaning !== undefined) return meaning;
  if (otherBuiltins.test(name)) unsupported(node, name);
  if (builtins.has(name)) refuse(node, `${name} is a function, and needs arguments`);
  return refuse(node, `'${name}' is not declared${/^[A-Z][A-Z\d_]+$/.test(name) ? ': is a define missing?' : ''}`);
}

function call(context: Context, node: FunctionCallExpression): Meaning {
  const [name, template] = [nameOf(node.function), templateOf(node.function)];
  const isPredeclared = lookUp(context, name, node) === undefined;
  const builtin = isPredeclared ? builtins.get(name) : undefined;
  const isInferred = isPredeclared && template.length === 0 && infersItsType(name);
  const callee = builtin === undefined && !isInferred ? named(context, node.function) : undefined;
  const args = node.arguments.map((argument) => argumentOf(context, argument));
  if (builtin !== undefined) {
    if (template.length > 0 && !/^(bitcast|subgroupMatrix)/.test(name))
      refuse(node, `${name} takes no template arguments`);
    return builtin({ name, template, args, context, start: node.start });
  }
  if (callee === undefined) return constructInferred(context, node, name, args.map(asValue));
  if (callee.kind === 'type') return construct(context, node, callee.type, args.map(asValue));
  if (callee.kind === 'function') return context.module.invoke(callee.declaration, args, node, context);
  return refuse(node, `'${name}' cannot be called: it is ${describe(callee)}`);
}

export function evaluate(node: ExpressionElem, context: Context): Meaning {
  return deeper(context.module, node, (): Meaning => {
    switch (node.kind) {
      case 'literal':
        if (node.value.endsWith('h')) requireEnabled(context, node, 'f16', node.value);
        return literal(node.value, node);
      case 'ref':
      case 'type':
        return named(context, node);
      case 'parenthesized-expression':
        return context.module.evaluate(node.expression, context);
      case 'component-member-expression':
        return member(context, node.access, context.module.evaluate(node.base, context), node.access.name);
      case 'component-expression': {
        const base = context.module.evaluate(node.base, context);
        return element(context, node.access, base, valueOf(context, node.access), enumerantOf(node.base));
      }
      case 'unary-expression':
        return unary(context, node);
      case 'binary-expression':
        return binary(context, node);
      case 'call-expression':
        return call(context, node);
    }
  });
}

/** The id of a condition. */
export const test = (context: Context, node: ExpressionElem): number => idOf(context, node, conditionOf(context, node));
