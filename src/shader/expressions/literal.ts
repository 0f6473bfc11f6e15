/** A number as the first operand, where JavaScript gives it no methods. */
import { isNumeric, scalarOf } from '../../types/inspect.js';
import { misuse } from '../../free/trace.js';
import type { Exp, Operand } from './exp-types.js';
import { applied, isExp } from './exp.js';
import type { Arithmetic, Bits, Floats, Numbers, WithScalar } from './shapes.js';
import { siteOf } from '../site.js';
import { broadcast } from '../term.js';

const arithmetic = ['add', 'sub', 'mul'] as const;
const numeric = ['div', 'rem', 'min', 'max'] as const;
const comparisons = ['eq', 'ne', 'lt', 'le', 'gt', 'ge'] as const;
const bitwise = ['and', 'or', 'xor', 'shl', 'shr'] as const;
const floating = ['pow', 'atan2', 'step'] as const;
const ternary = ['smoothstep', 'mix', 'fma', 'clamp'] as const;

type Methods<Names extends readonly string[], Method> = Readonly<Record<Names[number], Method>>;

/** The methods of an `Exp` that take other operands. The number takes its type from those. */
export type FirstOperand = Methods<typeof arithmetic, <T extends Arithmetic>(other: Exp<T>) => Exp<T>> &
  Methods<typeof numeric, <T extends Numbers>(other: Exp<T>) => Exp<T>> &
  Methods<typeof comparisons, <T extends Numbers>(other: Exp<T>) => Exp<WithScalar<T, 'bool'>>> &
  Methods<typeof bitwise, <T extends Bits>(other: Exp<T>) => Exp<T>> &
  Methods<typeof floating, <T extends Floats>(other: Exp<T>) => Exp<T>> &
  Methods<
    typeof ternary,
    (<T extends Floats>(second: Exp<T>, third: Operand<T>) => Exp<T>) &
      (<T extends Floats>(second: number, third: Exp<T>) => Exp<T>)
  >;

/** Puts a number first: `literal(1).sub(x)` is `1 - x`, in the type of `x`. */
export function literal(value: number | bigint): FirstOperand {
  const methods = [arithmetic, numeric, comparisons, bitwise, floating, ternary].flat().map((op) => {
    function method(...operands: unknown[]): Exp {
      const type = operands.find(isExp)?.type;
      if (type === undefined || !isNumeric(type))
        throw misuse(method, `literal(${value}).${op} needs an expression of numbers, to take its type from.`);
      const at = siteOf(method);
      return applied(op, broadcast(value, op === 'mul' ? scalarOf(type) : type, at), operands, at);
    }
    return [op, method];
  });
  return Object.fromEntries(methods) as FirstOperand;
}
