/**
 * The scalar primitives, to which every operator comes down, and their exact meaning.
 * A bool is 0 or 1, a u64 is a bigint, and every float operand and result is rounded to its type.
 * Where WGSL leaves a result open (NaN, infinities, subnormals), it is IEEE's.
 */
import { isFloat, isHalf, scalarInfo } from '../../types/scalars.js';
import { exponentOf, fusedMultiplyAdd, realFunctions } from '../../numerics/functions.js';
import type { Scalar } from '../../types/type.js';

/** The value of a scalar. */
export type ScalarValue = number | bigint;

/** A primitive over scalars of one type. */
export type Meaning<A = number> = (a: A, b: A, c: A) => A;

const scratch = new DataView(new ArrayBuffer(8));

function countOneBits(x: number): number {
  let count = 0;
  for (let rest = x | 0; rest !== 0; rest &= rest - 1) count++;
  return count;
}

function reverseBits(x: number): number {
  let reversed = 0;
  for (let bit = 0; bit < 32; bit++) reversed = (reversed << 1) | ((x >>> bit) & 1);
  return reversed;
}

const floatArithmetic = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  neg: (a) => -a,
  abs: Math.abs,
  /** A NaN loses to the other operand. */
  min: (a, b) => (a !== a ? b : b !== b ? a : Math.min(a, b)),
  max: (a, b) => (a !== a ? b : b !== b ? a : Math.max(a, b)),
} satisfies Record<string, Meaning>;

/** Before wrapping. The count of a shift is a u32, taken modulo the width. */
const wordArithmetic = {
  ...floatArithmetic,
  mul: Math.imul,
  div: (a, b) => (b === 0 ? a : a / b),
  rem: (a, b) => (b === 0 ? 0 : a % b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  not: (a) => ~a,
  shl: (a, b) => a << b,
  shr: (a, b) => (a < 0 ? a >> b : a >>> b),
  countLeadingZeros: Math.clz32,
  countOneBits,
  reverseBits,
} satisfies Record<string, Meaning>;

const longArithmetic: Partial<Record<Primitive, Meaning<bigint>>> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => (b === 0n ? a : a / b),
  rem: (a, b) => (b === 0n ? 0n : a % b),
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a < b ? b : a),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  not: (a) => ~a,
  shl: (a, b) => a << (BigInt(b) & 63n),
  shr: (a, b) => a >> (BigInt(b) & 63n),
};

/** These serve every type alike. */
const choices = {
  eq: (a, b) => (a === b ? 1 : 0),
  ne: (a, b) => (a !== b ? 1 : 0),
  lt: (a, b) => (a < b ? 1 : 0),
  le: (a, b) => (a <= b ? 1 : 0),
  /** `select(ifFalse, ifTrue, condition)` */
  select: (a, b, c) => (c === 0 ? a : b),
} satisfies Record<string, Meaning<ScalarValue>>;

/**
 * A scalar operation. Most have their operator's signature. The exceptions:
 * - `rem` is for integers alone.
 * - `convert` is between different types, neither of them bool.
 * - `bitcast` is between different 32-bit types, or between a 16-bit float and the low half of a u32.
 */
export type Primitive =
  | keyof typeof realFunctions
  | keyof typeof wordArithmetic
  | keyof typeof choices
  | 'fma'
  | 'frexpExp'
  | 'convert'
  | 'bitcast';

/** The range of a float's conversion to an integer. WGSL saturates at the last integer that both types have. */
export function saturation(from: Scalar, to: Scalar): [low: number, high: number] {
  const { least, greatest } = scalarInfo[from];
  return [Math.max(least, scalarInfo[to].least), Math.min(greatest, to === 'i32' ? 2147483520 : 4294967040)];
}

function conversion(from: Scalar, to: Scalar): Meaning<ScalarValue> {
  if (to === 'u64') return (x) => BigInt(x);
  if (from === 'u64') return (x) => Number(BigInt(x) & 0xffffffffn);
  const fit = scalarInfo[to].round;
  if (isFloat(to) || !isFloat(from)) return (x) => fit(x as number);
  const [low, high] = saturation(from, to);
  return (x) => fit(Math.max(low, Math.min(x as number, high)));
}

function reinterpretation(from: Scalar, to: Scalar): Meaning {
  if (isHalf(from)) return scalarInfo[from].toBits;
  if (isHalf(to)) return scalarInfo[to].fromBits;
  return (x) => {
    scalarInfo[from].write(scratch, 0, x);
    return scalarInfo[to].read(scratch, 0) as number;
  };
}

function numeric(op: Primitive, type: Exclude<Scalar, 'u64'>, result: Scalar): Meaning {
  const fit = scalarInfo[type].round;
  if (op === 'bitcast') return reinterpretation(type, result);
  if (op === 'fma') return (a, b, c) => fusedMultiplyAdd(a, b, c, fit);
  if (op === 'frexpExp') return exponentOf;
  const table = op in realFunctions ? realFunctions : isFloat(type) ? floatArithmetic : wordArithmetic;
  const exact = (table as Partial<Record<Primitive, Meaning>>)[op] as Meaning;
  return (a, b, c) => fit(exact(a, b, c));
}

/** What `op` computes when its first operand is a `type` and it gives a `result`. */
export function meaningOf(op: Primitive, type: Scalar, result: Scalar): Meaning<ScalarValue> {
  if (op in choices) return choices[op as keyof typeof choices];
  if (op === 'convert') return conversion(type, result);
  if (type !== 'u64') return numeric(op, type, result) as Meaning<ScalarValue>;
  const exact = longArithmetic[op] as Meaning<ScalarValue>;
  return (a, b, c) => BigInt.asUintN(64, exact(a, b, c) as bigint);
}
