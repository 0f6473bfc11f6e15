/** Operators over values that are known before the kernel runs. */
import type { Type } from '../../types/type.js';
import type { Operator } from '../operations/operators.js';
import { meaningOf, type ScalarValue } from './primitives.js';
import { type ScalarBuilder, scalarise } from './scalarise.js';

const values: ScalarBuilder<ScalarValue> = {
  constant: (_, value) => value,
  primitive: (op, type, [a = 0, b = 0, c = 0], result) => meaningOf(op, type, result)(a, b, c),
};

/**
 * The scalars that the evaluator would give for `op(args)`. A number cannot hold a NaN's payload, so
 * a caller that must keep bits leaves a NaN result unfolded.
 */
export const applyConstant = (
  op: Operator,
  argTypes: readonly Type[],
  resultType: Type,
  args: readonly (readonly ScalarValue[])[],
): ScalarValue[] => scalarise(op, argTypes, resultType, args, values);
