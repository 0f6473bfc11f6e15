/** Value constructors, conversions and `bitcast`. */
import { resultType } from '../../ir/operations/operators.js';
import {
  containsType,
  dimensionsOf,
  isConstructible,
  isFragment,
  isMatrix,
  isNumeric,
  isScalar,
  isStruct,
  isVector,
  numericOf,
  partCount,
  partType,
  withScalar,
} from '../../types/inspect.js';
import { scalarInfo } from '../../types/scalars.js';
import { array, type Numeric, type Type } from '../../types/type.js';
import { allKnown, applyTyped, cast, noOverload } from './apply.js';
import { type Context, define, type Known, spend, type Value } from '../context.js';
import { abstractFloats, canBecome, concrete, isAbstract, known, leafOf, scalarCount, unify } from './numbers.js';
import { limits, type Positioned, refuse } from '../refusal.js';
import { shapeOf, withinLimits } from '../declarations/types.js';
import { coerce, describe, idOf, typeName } from '../values.js';

/** Builds a value from parts that are known to fit it. A constant stays abstract if its parts are. */
export function assemble(context: Context, where: Positioned, type: Type, parts: readonly Value[]): Value {
  const count = scalarCount(type);
  if (!allKnown(parts) || containsType(type, isFragment) || (parts.length === 0 && count > limits.scalars)) {
    const args = parts.map((part) => idOf(context, where, part));
    return define(context, where, { kind: 'apply', op: 'construct', type, args });
  }
  if (count > limits.scalars) refuse(where, `this constant has more than ${limits.scalars} scalars`);
  spend(context.module, where, count >> 4);
  const scalars = parts.flatMap((part) => part.scalars);
  const filled = scalars.length === count ? scalars : Array<number | bigint>(count).fill(scalars[0] ?? 0);
  return known(type, filled, parts.some(isAbstract));
}

function convert(context: Context, where: Positioned, value: Value, type: Numeric): Value {
  const { scalar } = dimensionsOf(type);
  if (isScalar(type) && canBecome(value, scalar)) return concrete(value, where, scalar);
  if (value.kind !== 'known' || !value.abstract || resultType('convert', [value.type], type) === undefined)
    return cast(context, where, 'convert', value, type);
  if (canBecome(value, scalar)) return concrete(value, where, scalar);
  const { least, greatest } = scalarInfo[scalar];
  const convertOne = (number: number): number =>
    scalar === 'bool' ? Number(number !== 0) : Math.min(Math.max(Math.trunc(number), least), greatest) + 0;
  return known(type, value.scalars.map(Number).map(convertOne));
}

/** A vector or matrix from operands that are already over its scalar. */
function numeric(
  context: Context,
  where: Positioned,
  type: Numeric,
  parts: readonly Value[],
  given: readonly Value[],
): Value {
  const { scalar, rows, columns } = dimensionsOf(type);
  const column = numericOf(scalar, rows);
  const pieces =
    isMatrix(type) && parts.length === rows * columns && parts.every((part) => part.type === scalar)
      ? Array.from({ length: columns }, (_, i) =>
          assemble(context, where, column, parts.slice(i * rows, (i + 1) * rows)),
        )
      : parts;
  const types = pieces.map((piece) => piece.type);
  if (types.length === 1 && types[0] === type) return pieces[0] as Value;
  if (isScalar(type) || resultType('construct', types, type) === undefined) throw noOverload(where, type, given);
  return assemble(context, where, type, pieces);
}

/** `T(args)` */
export function construct(context: Context, where: Positioned, type: Type, args: readonly Value[]): Value {
  if (!isConstructible(type)) refuse(where, `${typeName(type)} has no constructor`);
  const [first] = args;
  if (first === undefined) return assemble(context, where, type, []);
  if (isNumeric(type)) {
    const { scalar } = dimensionsOf(type);
    if (args.length === 1 && isNumeric(first.type) && isScalar(first.type) === isScalar(type))
      return convert(context, where, first, type);
    const parts = args.map((arg) => concrete(arg, where, scalar));
    return numeric(context, where, type, parts, args);
  }
  const count = isFragment(type) ? 1 : partCount(type);
  if (args.length !== count) refuse(where, `${typeName(type)} takes ${count} values, but is given ${args.length}`);
  const parts = args.map((arg, i) => coerce(arg, isFragment(type) ? type.element : (partType(type, i) as Type), where));
  return assemble(context, where, type, parts);
}

/** `vec3(args)`, `mat2x2(args)` or `array(args)`, unless the name is none of those. */
export function constructInferred(context: Context, where: Positioned, name: string, args: readonly Value[]): Value {
  const shape = shapeOf(name);
  let parts = unify(args, where);
  if (shape !== undefined && parts.length === 0 && shape.columns === 1) parts = [known('i32', [0n], true)];
  const first = parts[0] ?? refuse(where, `${name}() needs a type in angle brackets, or a value`);
  if (shape === undefined) {
    const misfit = parts.find(({ type }) => typeName(type) !== typeName(first.type));
    if (misfit !== undefined) refuse(where, `an array cannot hold both ${describe(first)} and ${describe(misfit)}`);
    return assemble(context, where, withinLimits(array(first.type, parts.length), where), parts);
  }
  if (shape.columns > 1 && parts.every(isAbstract)) parts = (parts as Known[]).map(abstractFloats);
  const scalar = leafOf((parts[0] as Value).type);
  const type = scalar === undefined ? undefined : numericOf(scalar, shape.rows, shape.columns);
  if (type === undefined || !isNumeric(type)) throw noOverload(where, name, args);
  return numeric(context, where, type, parts, args);
}

export const infersItsType = (name: string): boolean => /^(array|vec[234]|mat[234]x[234])$/.test(name);

export function bitcast(context: Context, where: Positioned, value: Value, type: Type): Value {
  const unsigned =
    value.kind === 'known' && value.scalars.some((scalar) => typeof scalar === 'bigint' && scalar >= 2 ** 31);
  return cast(context, where, 'bitcast', unsigned ? concrete(value, where, 'u32') : concrete(value, where), type);
}

/** The struct that a builtin returns. */
export function record(
  context: Context,
  where: Positioned,
  label: string,
  members: Readonly<Record<string, Value>>,
): Value {
  const fields = Object.entries(members).map(([name, { type }]) => ({ name, type }));
  return assemble(context, where, { kind: 'struct', fields, label }, Object.values(members));
}

/** `frexp` or `modf` */
export function split(context: Context, where: Positioned, name: 'frexp' | 'modf', args: readonly Value[]): Value {
  const operands = args.map((arg) => concrete(arg, where, 'f32'));
  const type = resultType(
    'modfFract',
    operands.map((operand) => operand.type),
  );
  if (type === undefined || isStruct(type) || !(isScalar(type) || isVector(type))) throw noOverload(where, name, args);
  const fract = applyTyped(context, where, `${name}Fract`, operands, type);
  const rest: Record<string, Value> =
    name === 'frexp'
      ? { exp: applyTyped(context, where, 'frexpExp', operands, withScalar(type, 'i32')) }
      : { whole: applyTyped(context, where, 'modfWhole', operands, type) };
  return record(context, where, `${name}_result`, { fract, ...rest });
}
