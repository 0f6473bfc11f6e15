/** The typing rules of the common statements. A rule answers with the type of the value that its statement defines. */
import { isArray, isAtomic, isScalar, scalarOf, showType } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import { atomicAllows, atomicArity, builtinTypes } from '../operations/effects.js';
import { resultType } from '../operations/operators.js';
import type { Id, Load, StatementTable } from '../statement.js';
import { expectCount, expectType, nameOf, refuse } from './refusal.js';
import { memberType, type Pointee, type Scope } from './scope.js';
import { checkConstant } from './types.js';

export type TypingRules = StatementTable<Type | undefined, [Scope]>;

export const noOverload = (op: string, args: readonly Type[], target?: Type): never =>
  refuse(
    `There is no ${op} of (${args.slice(0, 17).map(showType).join(', ')})` +
      `${target === undefined ? '' : ` to ${showType(target)}`}: no operand is converted unless you convert it`,
  );

const targeted = new Set(['construct', 'convert', 'bitcast']);

function viewed({ type, within }: Pointee, view: Load['view'], wanted: Type): Type {
  if (view === undefined) return type;
  if (within === undefined || within.stride !== undefined || !isScalar(type))
    refuse(`A ${view} access needs an index into an unpadded array of scalars`);
  if (view === 'wide') expectType('A wide access', wanted, `vec2<${type}>` as Type, `vec4<${type}>` as Type);
  else expectType(`The element under a ${view} load`, type, 'u32');
  return view === 'wide' ? wanted : type;
}

const nothing = (): undefined => undefined;

export const condition = (statement: { readonly condition: Id }, scope: Scope): undefined =>
  void expectType('A condition', scope.typeOf(statement.condition), 'bool');

export const commonRules = {
  constant({ type, value }) {
    if (!isScalar(type)) refuse(`A constant must be a scalar, not ${showType(type)}`);
    checkConstant(type, value);
    return type;
  },
  builtin: ({ name }) => builtinTypes[name],
  apply({ op, args, type }, scope) {
    const types = args.map(scope.typeOf);
    if (args.length > 32767) refuse(`A constructor takes at most 32767 operands, not ${args.length}: use a buffer`);
    return resultType(op, types, type) ?? noOverload(op, types, targeted.has(op) ? type : undefined);
  },
  member: ({ of, index }, scope) => memberType(scope.typeOf(of), index),
  length({ place }, scope) {
    const { type } = scope.memory(place);
    return isArray(type) && type.length === undefined
      ? 'u32'
      : refuse(`${showType(type)} is not a run-time-sized array`);
  },
  load: ({ place, view, type }, scope) => viewed(scope.memory(place), view, type),
  store({ place, view, value }, scope) {
    const memory = scope.memory(place, true);
    const type = scope.typeOf(value);
    expectType('The stored value', type, viewed(memory, view, type));
  },
  variable({ type, initial }, scope) {
    if (initial !== undefined) expectType('The initial value', scope.typeOf(initial), type);
    return type;
  },
  atomic({ op, place, args }, scope) {
    const { type } = scope.memory(place, op !== 'load');
    if (!isAtomic(type)) refuse(`An atomic ${op} needs atomic memory, not ${showType(type)}`);
    const types = args.map(scope.typeOf);
    const fits =
      atomicAllows(type, op) && types.length === atomicArity[op] && types.every((arg) => arg === scalarOf(type));
    return fits ? scalarOf(type) : noOverload(op, [type, ...types]);
  },
  barrier: nothing,
  if: condition,
  switch({ selector, cases }, scope) {
    const type = scope.typeOf(selector);
    expectType('A selector', type, 'u32', 'i32');
    const seen = new Set<number>();
    for (const { values } of cases) {
      if (values.length === 0) refuse('A case needs a value');
      for (const value of values) {
        checkConstant(type as 'u32', value);
        if (seen.has(value)) refuse(`A switch has case ${value} twice`);
        seen.add(value);
      }
    }
    expectCount('The number of cases', seen.size, 0, 16382);
  },
  loop: nothing,
  for({ type, from, to, step, carried = [] }, scope) {
    for (const each of carried) expectType('A carried value', scope.typeOf(each.initial), each.type);
    expectType("A loop's counter", type, 'u32', 'i32');
    for (const bound of [from, to, step]) expectType("A loop's bounds and step", scope.typeOf(bound), type);
    return type;
  },
  block: nothing,
  break: nothing,
  continue: nothing,
  return: nothing,
  call({ callee, args, id, type }, scope) {
    const definition = scope.callee(callee);
    const { parameters, result } = definition;
    const name = nameOf(definition, 'the function');
    if (args.length !== parameters.length)
      refuse(`A call of ${name} needs ${parameters.length} arguments, not ${args.length}`);
    for (const [i, parameter] of parameters.entries())
      expectType(`Argument ${i + 1} of ${name}`, scope.typeOf(args[i] as Id), parameter.type);
    if ((id === undefined) !== (result === undefined) || (type === undefined) !== (result === undefined))
      refuse(`A call has an id and a type exactly when ${name} has a result`);
    return result;
  },
} satisfies Partial<TypingRules>;
