/** Operators on whole values. A few move bits between registers directly, and `scalarise` takes the rest apart. */
import { scalarise } from '../../../src/ir/meaning/scalarise.js';
import type { Operator } from '../../../src/ir/operations/operators.js';
import { isFragment, partCount, range, scalarOf } from '../../../src/types/inspect.js';
import { isHalf } from '../../../src/types/scalars.js';
import type { Numeric, Type } from '../../../src/types/type.js';
import type { Operand } from '../code.js';
import type { Scalars } from './scalars.js';
import { chooseValue, halvesOf, joinHalves, joinPairs, leavesOf, nth, partOf, type Value, zeros } from '../values.js';

/** Undefined leaves the operator to `scalarise`. */
type Rule = (scalars: Scalars, args: readonly Value[], types: readonly Type[], result: Type) => Value | undefined;

/** `construct` and `index` are here because their values may hold fragments, of which a lane has only a share. */
const rules: Partial<Record<Operator, Rule>> = {
  construct: ({ code }, args, _, result) => {
    const given = args.flat();
    if (given.length === 0) return zeros(code, result);
    const first = nth(given, 0);
    const filler: Operand = isFragment(result) && result.element === 'f16' ? joinHalves(code, first, first) : first;
    return given.length === 1 ? leavesOf(result).map(() => filler) : given;
  },
  index: ({ code }, args, types, result) => {
    const [whole, type, index] = [nth(args, 0), nth(types, 0), nth(nth(args, 1), 0)];
    return range(partCount(type) ?? 0)
      .map((part) => partOf(whole, type, part))
      .reduce((chosen, value, part) =>
        chooseValue(code, result, code.pure('pred', 'setp.eq.u32', index, `${part}`), value, chosen),
      );
  },
  bitcast: (scalars, args, types, result) => {
    const [from, to] = [scalarOf(nth(types, 0) as Numeric), scalarOf(result as Numeric)];
    if (isHalf(from) === isHalf(to)) return isHalf(from) ? nth(args, 0) : undefined;
    if (isHalf(from)) return joinPairs(scalars.code, nth(args, 0));
    return nth(args, 0).flatMap((word) => halvesOf(scalars.code, scalars.primitive('bitcast', from, [word], 'u32')));
  },
  pack2x16float: (scalars, args) => {
    const halves = nth(args, 0).map((single) => scalars.primitive('convert', 'f32', [single], 'f16'));
    return joinPairs(scalars.code, halves);
  },
  unpack2x16float: (scalars, args) =>
    halvesOf(scalars.code, nth(nth(args, 0), 0)).map((half) => scalars.primitive('convert', 'f16', [half], 'f32')),
};

export const applyOperator = (
  scalars: Scalars,
  op: Operator,
  args: readonly Value[],
  types: readonly Type[],
  result: Type,
): Value => rules[op]?.(scalars, args, types, result) ?? scalarise(op, types, result, args, scalars);
