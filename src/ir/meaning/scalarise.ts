/**
 * Any operator as scalar primitives, so that a back end without vectors needs one rule for each primitive.
 * A value is the flat list of its scalars: members and elements in order, matrices column by column.
 */
import {
  dimensionsOf,
  isArray,
  isAtomic,
  isFragment,
  isMatrix,
  isScalar,
  isStruct,
  scalarOf,
} from '../../types/inspect.js';
import type { Numeric, Scalar, Type } from '../../types/type.js';
import type { Operator } from '../operations/operators.js';
import { Arithmetic, literal, type ScalarBuilder } from './arithmetic.js';
import { componentwise, type ScalarFormula } from './componentwise.js';
import { chunks, geometry, matrixProduct } from './geometry.js';
import { type Formula, packing } from './packing.js';

export type { ScalarBuilder } from './arithmetic.js';
export type { Primitive, ScalarValue } from './primitives.js';

/** The type of each scalar in a value. */
export function scalarsOf(type: Type): Scalar[] {
  if (isAtomic(type)) return [scalarOf(type)];
  if (isFragment(type)) return Array<Scalar>(type.rows * type.columns).fill(type.element);
  if (isStruct(type)) return type.fields.flatMap((field) => scalarsOf(field.type));
  if (isArray(type))
    return Array<Scalar[]>(type.length ?? 0)
      .fill(scalarsOf(type.element))
      .flat();
  const { scalar, rows, columns } = dimensionsOf(type);
  return Array<Scalar>(rows * columns).fill(scalar);
}

/** A chain of selects, so that an index out of bounds gives the first part. */
function pick<V>(on: Arithmetic<V>, of: readonly V[], index: V, scalars: readonly Scalar[]): V[] {
  return chunks(of, scalars.length).reduce((chosen, part, i) => {
    const isIt = on.test('eq', index, literal(i));
    return scalars.map((scalar, k) => on.over(scalar).do('select', chosen[k] as V, part[k] as V, isIt));
  });
}

const whole = { ...geometry, ...packing };
const isIn = <T extends object>(table: T, op: Operator): op is Operator & keyof T => op in table;

/** The scalars of `op(args)`. The types must fit the operator's signature. */
export function scalarise<V>(
  op: Operator,
  argTypes: readonly Type[],
  resultType: Type,
  args: readonly (readonly V[])[],
  builder: ScalarBuilder<V>,
): V[] {
  const scalars = scalarsOf(resultType);
  const [first = [], second = [], third = []] = args;
  if (op === 'construct') {
    const given = args.flat();
    return scalars.map((scalar, i) => given[i] ?? given[0] ?? new Arithmetic(builder, scalar).constant(0));
  }
  if (op === 'index') return pick(new Arithmetic(builder, argTypes[1] as Scalar), first, second[0] as V, scalars);
  const on = new Arithmetic(builder, scalarOf(argTypes[0] as Numeric));
  if (isIn(whole, op)) return (whole[op] as Formula)(on, [first, second, third], argTypes, resultType);
  if (op === 'mul' && argTypes.some(isMatrix) && !argTypes.some(isScalar))
    return matrixProduct(on, [first, second, third], argTypes, resultType);
  return scalars.map((result, i) => {
    const operands = args.map((arg) => arg[arg.length === 1 ? 0 : i] as V);
    return (
      builder.own?.(op, on.type, operands, result) ??
      (isIn(componentwise, op)
        ? (componentwise[op] as ScalarFormula)(on, operands as [V, V, V, V], result)
        : builder.primitive(op, on.type, operands, result))
    );
  });
}
