/** WGSL's builtin functions, but for those of textures and subgroup matrices. */
import type { ExpressionElem } from 'wesl/core';
import { atomicArity, type AtomicOperator } from '../../ir/operations/effects.js';
import { type SubgroupOperator, subgroupSignatures } from '../../ir/operations/subgroup-operators.js';
import { type Operator, signatures } from '../../ir/operations/operators.js';
import { isArray, isAtomic, isConstructible, scalarOf } from '../../types/inspect.js';
import { apply, applyTyped, cast, noOverload } from './apply.js';
import { bitcast, record, split } from './construct.js';
import type { Argument, Context, Meaning, MemoryView, Value } from '../context.js';
import { define, emit, noteSubgroups } from '../context.js';
import { concrete, known } from './numbers.js';
import { type Positioned, refuse } from '../refusal.js';
import { typeOf } from '../declarations/types.js';
import { asValue, coerce, describe, idAs, idOf } from '../values.js';

export interface BuiltinCall extends Positioned {
  readonly name: string;
  readonly template: readonly ExpressionElem[];
  readonly args: readonly Argument[];
  readonly context: Context;
}

export type Builtin = (call: BuiltinCall) => Meaning;

export const nothing: Meaning = { kind: 'nothing' };

type Several = readonly [Argument, Argument, Argument, Argument, Argument];

/** The arguments, of which there must be `least` to `most`. The type does not tell how many there are. */
export function expectArguments(call: BuiltinCall, least: number, most = least): Several {
  const { name, args } = call;
  const expected = least === most ? least : `${least} or ${most}`;
  if (args.length < least || args.length > most)
    refuse(call, `${name} takes ${expected} arguments, but is given ${args.length}`);
  return args as Several;
}

export function pointerTo(argument: Argument, what: string, fits: (memory: MemoryView) => boolean): MemoryView {
  const { meaning } = argument;
  if (meaning.kind === 'pointer' && fits(meaning)) return meaning;
  return refuse(argument, `expected a pointer to ${what}, found ${describe(meaning)}`);
}

export const templateArgument = (call: BuiltinCall): ExpressionElem =>
  call.template[0] ?? refuse(call, `${call.name} needs a type in angle brackets`);

const valuesOf = ({ args }: BuiltinCall): Value[] => args.map(asValue);
const capitalised = (name: string): string => name.charAt(0).toUpperCase() + name.slice(1);

/** The IR's operators that WGSL spells with a symbol or in some other way. */
const notFunctions =
  /^(construct|convert|bitcast|index|add|sub|mul|div|rem|neg|eq|ne|[lg][te]|and|x?or|not|sh[lr]|frexp.*|modf.*)$/;

const pure = (Object.keys(signatures) as Operator[])
  .filter((op) => !notFunctions.test(op))
  .map((op): [string, Builtin] => [op, (call) => apply(call.context, call, op, valuesOf(call), op)]);

const atomics = (Object.keys(atomicArity) as AtomicOperator[]).map((op): [string, Builtin] => [
  `atomic${capitalised(op)}${op === 'compareExchange' ? 'Weak' : ''}`,
  (call) => {
    const { context } = call;
    const [target, ...operands] = expectArguments(call, atomicArity[op] + 1);
    const { place, type: atomicType } = pointerTo(target, 'an atomic', ({ type }) => isAtomic(type));
    const type = scalarOf(atomicType as 'atomic<u32>');
    const args = operands.map((operand) => idAs(context, operand, type));
    const weakness = op === 'compareExchange' ? ({ weak: true } as const) : {};
    const old = define(context, call, { kind: 'atomic', op, type, place, args, ...weakness });
    if (op !== 'compareExchange') return op === 'store' ? nothing : old;
    const exchanged = applyTyped(context, call, 'eq', [old, coerce(asValue(operands[0]), type, call)], 'bool');
    return record(context, call, 'atomic_compare_exchange_result', { old_value: old, exchanged });
  },
]);

const subgroups = (Object.keys(subgroupSignatures) as SubgroupOperator[]).map((op): [string, Builtin] => [
  op.startsWith('quad') ? op : `subgroup${capitalised(op)}`,
  (call) => {
    const { context, name } = call;
    noteSubgroups(context);
    // wgpu's ballot may leave out its predicate.
    const isBare = op === 'ballot' && call.args.length === 0;
    if (isBare) context.module.unportable.add('subgroups');
    const operands = (isBare ? [known('bool', [1])] : valuesOf(call)).map((value, position) => {
      if (position === 0) return concrete(value, call);
      const lane = concrete(value, call, 'u32');
      return lane.type === 'i32' ? cast(context, call, 'convert', lane, 'u32') : lane;
    });
    const type = subgroupSignatures[op](operands.map((operand) => operand.type));
    if (type === undefined) throw noOverload(call, name, valuesOf(call));
    const args = operands.map((operand) => idOf(context, call, operand));
    return define(context, call, { kind: 'subgroup', op, type, args });
  },
]);

const barriers = (['workgroup', 'storage', 'texture', 'subgroup'] as const).map((scope): [string, Builtin] => [
  `${scope}Barrier`,
  (call) => {
    expectArguments(call, 0);
    if (scope === 'subgroup') call.context.module.unportable.add('subgroups');
    emit(call.context, call, { kind: 'barrier', scope });
    return nothing;
  },
]);

const others: Record<string, Builtin> = {
  bitcast: (call) => {
    const [value] = expectArguments(call, 1);
    return bitcast(call.context, call, asValue(value), typeOf(call.context, templateArgument(call)));
  },
  frexp: (call) => split(call.context, call, 'frexp', valuesOf(call)),
  modf: (call) => split(call.context, call, 'modf', valuesOf(call)),
  arrayLength: (call) => {
    const [target] = expectArguments(call, 1);
    const { place } = pointerTo(
      target,
      'a run-time-sized array',
      ({ type }) => isArray(type) && type.length === undefined,
    );
    return define(call.context, call, { kind: 'length', type: 'u32', place });
  },
  workgroupUniformLoad: (call) => {
    const [target] = expectArguments(call, 1);
    const { place, type } = pointerTo(
      target,
      'workgroup memory',
      (memory) => memory.space === 'workgroup' && (isConstructible(memory.type) || isAtomic(memory.type)),
    );
    return define(call.context, call, { kind: 'uniformLoad', type: isAtomic(type) ? scalarOf(type) : type, place });
  },
};

export const coreBuiltins: readonly (readonly [string, Builtin])[] = [
  ...pure,
  ...atomics,
  ...subgroups,
  ...barriers,
  ...Object.entries(others),
];
