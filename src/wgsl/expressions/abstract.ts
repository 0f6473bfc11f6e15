/**
 * Operators on abstract numbers: 64-bit integers and doubles, component by component. WGSL asks no more than f32's
 * accuracy of the float operators that are missing here, so the caller folds those as f32.
 */
import type { Operator } from '../../ir/operations/operators.js';
import { realFunctions } from '../../numerics/functions.js';
import { isMatrix } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import type { Known } from '../context.js';
import { leafOf, scalarCount } from './numbers.js';

type Table<N> = Partial<Record<Operator, (a: N, b: N, c: N) => N | number>>;

const ordered = <N extends number | bigint>(): Table<N> => ({
  eq: (a, b) => Number(a === b),
  ne: (a, b) => Number(a !== b),
  lt: (a, b) => Number(a < b),
  le: (a, b) => Number(a <= b),
  gt: (a, b) => Number(a > b),
  ge: (a, b) => Number(a >= b),
  min: (a, b) => (b < a ? b : a),
  max: (a, b) => (b > a ? b : a),
  clamp: (a, low, high) => (a < low ? low : a > high ? high : a),
  select: (a, b, condition) => (Number(condition) === 0 ? a : b),
});

/** A shift by 64 already moves every bit out. */
const count = (bits: bigint): bigint => (bits > 64n ? 64n : bits);

const integers: Table<bigint> = {
  ...ordered<bigint>(),
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => (b === 0n ? NaN : a / b),
  rem: (a, b) => (b === 0n ? NaN : a % b),
  neg: (a) => -a,
  abs: (a) => (a < 0n ? -a : a),
  sign: (a) => BigInt(Math.sign(Number(a))),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  not: (a) => ~a,
  shl: (a, b) => a << count(b),
  shr: (a, b) => a >> count(b),
};

const asInMath = ['abs', 'sign', 'ceil', 'floor', 'trunc', 'sqrt', 'exp', 'log', 'log2', 'pow', 'atan2'] as const;
const trigonometry = ['sin', 'cos', 'tan', 'asin', 'acos', 'atan', 'sinh', 'cosh', 'tanh'] as const;

const floats: Table<number> = {
  ...ordered<number>(),
  ...Object.fromEntries([...asInMath, ...trigonometry].map((name) => [name, Math[name]])),
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  rem: (a, b) => a % b,
  neg: (a) => -a,
  round: realFunctions.round,
  fract: (a) => a - Math.floor(a),
  exp2: (a) => 2 ** a,
  ldexp: (a, b) => a * 2 ** b,
  inverseSqrt: (a) => 1 / Math.sqrt(a),
};

/** Whether WGSL gives the operator an abstract overload for operands of this scalar. */
export const staysAbstract = (op: Operator, scalar: 'i32' | 'f32'): boolean =>
  scalar === 'i32' ? op in integers || op === 'dot' : !/^(pack|quantize|frexpExp)/.test(op);

/** The scalars of the result, if the operator is one of ours. NaN stands for an integer that has no value. */
export function applyAbstract(op: Operator, args: readonly Known[], result: Type): Known['scalars'] | undefined {
  const isInteger = leafOf((args[0] as Known).type) === 'i32';
  const at = (index: number): (number | bigint)[] =>
    args.map(({ scalars }) => (isInteger ? BigInt : Number)(scalars[index % scalars.length] ?? 0));
  const checked = (value: number | bigint): number | bigint =>
    typeof value === 'bigint' && BigInt.asIntN(64, value) !== value ? NaN : value;
  if (isInteger && op === 'dot') {
    const terms = (args[0] as Known).scalars.map((_, index) => (at(index) as bigint[]).reduce((a, b) => a * b));
    return [checked(terms.reduce((a, b) => a + b))];
  }
  const apply = (isInteger ? integers : floats)[op] as ((...args: (number | bigint)[]) => number | bigint) | undefined;
  if (apply === undefined || (op === 'mul' && args.some(({ type }) => isMatrix(type)))) return undefined;
  return Array.from({ length: scalarCount(result) }, (_, index) => checked(apply(...at(index))));
}
