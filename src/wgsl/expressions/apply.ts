/** Applies a pure operator: picks its overload for abstract operands, and folds it if all of them are constants. */
import { applyConstant } from '../../ir/meaning/constant.js';
import { type Operator, resultType } from '../../ir/operations/operators.js';
import { isFloat } from '../../types/scalars.js';
import type { Scalar, Type } from '../../types/type.js';
import { applyAbstract, staysAbstract } from './abstract.js';
import { type Context, define, type Known, type Value } from '../context.js';
import { abstractFloats, canBecome, concrete, isAbstract, known, leafOf, unify } from './numbers.js';
import { orRefusal, type Positioned, Refusal, refuse } from '../refusal.js';
import { describe, idOf, typeName } from '../values.js';

/** Trailing operands whose scalar is fixed, whatever that of the others: how many come before them, and that scalar. */
const fixedOperands: Partial<Record<Operator, readonly [number, Scalar]>> = {
  shl: [1, 'u32'],
  shr: [1, 'u32'],
  ldexp: [1, 'i32'],
  select: [2, 'bool'],
  extractBits: [1, 'u32'],
  insertBits: [2, 'u32'],
};

export const allKnown = (values: readonly Value[]): values is readonly Known[] =>
  values.every(({ kind }) => kind === 'known');

const typesOf = (values: readonly Value[]): Type[] => values.map(({ type }) => type);

/** A constant must be finite. In idle code, where WGSL does not evaluate it, zeros stand in. */
function finite(context: Context, where: Positioned, result: Known): Known {
  if (result.scalars.every((scalar) => typeof scalar === 'bigint' || Number.isFinite(scalar))) return result;
  if (context.idle !== true) refuse(where, `this constant ${describe(result)} overflows or has no value`);
  const zero = result.abstract && leafOf(result.type) === 'i32' ? 0n : 0;
  return { ...result, scalars: result.scalars.map(() => zero) };
}

/** What WGSL refuses as soon as the right operand is a constant. */
function checkRightOperand(where: Positioned, op: Operator, [left, right]: readonly Value[]): void {
  if (left === undefined || right?.kind !== 'known' || isFloat(leafOf(right.type))) return;
  if ((op === 'div' || op === 'rem') && right.scalars.some((scalar) => Number(scalar) === 0))
    refuse(where, 'this divides an integer by a constant zero');
  const bits = left.type === 'u64' ? 64 : 32;
  if ((op === 'shl' || op === 'shr') && !isAbstract(left) && right.scalars.some((scalar) => scalar >= bits))
    refuse(where, `a constant shift must be less than ${bits}`);
}

/** Emits or folds an operator whose operands are concrete and fit it. */
export function applyTyped(
  context: Context,
  where: Positioned,
  op: Operator,
  args: readonly Value[],
  type: Type,
): Value {
  if (!allKnown(args))
    return define(context, where, { kind: 'apply', op, type, args: args.map((arg) => idOf(context, where, arg)) });
  const operands = args.map(({ scalars }) => scalars);
  return finite(context, where, known(type, applyConstant(op, typesOf(args), type, operands)));
}

function applyToAbstract(context: Context, where: Positioned, op: Operator, args: readonly Known[], type: Type): Value {
  const abstract = leafOf(type) !== 'bool';
  const exact = applyAbstract(op, args, type);
  if (exact !== undefined) return finite(context, where, known(type, exact, abstract));
  const narrowed = args.map((arg) => concrete(arg, where));
  return { ...(applyTyped(context, where, op, narrowed, type) as Known), abstract };
}

/** The readings of the operands, in WGSL's order of preference. One that a number does not fit is its refusal. */
function* overloads(
  op: Operator,
  free: readonly Value[],
  constant: boolean,
  where: Positioned,
): Generator<Value[] | Refusal> {
  const [first] = free;
  if (first === undefined || !isAbstract(first)) return yield [...free];
  const scalars = (['i32', 'u32', 'f32'] as const).filter((scalar) => free.every((arg) => canBecome(arg, scalar)));
  if (constant && scalars.includes('i32') && staysAbstract(op, 'i32')) yield [...free];
  if (constant && scalars.includes('f32') && staysAbstract(op, 'f32')) yield (free as Known[]).map(abstractFloats);
  for (const scalar of scalars) yield orRefusal(() => free.map((arg) => concrete(arg, where, scalar)));
}

/** `spelling` is the operator or function as the shader wrote it. */
export function apply(
  context: Context,
  where: Positioned,
  op: Operator,
  given: readonly Value[],
  spelling: string,
): Value {
  const [freeCount, fixedScalar] = fixedOperands[op] ?? [given.length, undefined];
  const fixed = given.slice(freeCount).map((arg) => concrete(arg, where, fixedScalar));
  let misfit: Refusal | undefined;
  for (const free of overloads(op, unify(given.slice(0, freeCount), where), allKnown(given), where)) {
    if (free instanceof Refusal) {
      misfit ??= free;
      continue;
    }
    const args = [...free, ...fixed];
    const type = resultType(op, typesOf(args));
    if (type === undefined) continue;
    if (context.idle !== true) checkRightOperand(where, op, args);
    return free.some(isAbstract) && allKnown(args)
      ? applyToAbstract(context, where, op, args, type)
      : applyTyped(context, where, op, args, type);
  }
  throw misfit ?? noOverload(where, spelling, given);
}

export const noOverload = (where: Positioned, spelling: string, given: readonly Value[]): Refusal =>
  new Refusal(`${spelling} does not take (${given.map(describe).join(', ')})`, where);

/** Applies `convert` or `bitcast`. */
export function cast(context: Context, where: Positioned, op: 'convert' | 'bitcast', value: Value, type: Type): Value {
  if (resultType(op, [value.type], type) === undefined)
    refuse(where, `cannot ${op} ${describe(value)} to ${typeName(type)}`);
  return value.type === type ? value : applyTyped(context, where, op, [value], type);
}
