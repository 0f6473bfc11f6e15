/**
 * Each scalar primitive as PTX, with WGSL's meaning: guarded division, masked shifts, saturating conversions.
 * Float sums and products carry no rounding mode, which lets ptxas fuse them, as WGSL allows. Those of bf16 carry
 * one, since they are rounded after each operation everywhere.
 */
import { Arithmetic, type ScalarBuilder } from '../../../src/ir/meaning/arithmetic.js';
import { saturation, type Primitive, type ScalarValue } from '../../../src/ir/meaning/primitives.js';
import type { Operator } from '../../../src/ir/operations/operators.js';
import { isFloat, isHalf, isWord, scalarInfo } from '../../../src/types/scalars.js';
import { nearestBf16, roundedToOdd } from '../../../src/ir/meaning/bf16.js';
import type { Half, Scalar } from '../../../src/types/type.js';
import type { Code, Operand } from '../code.js';
import type { Integers } from './integers.js';
import { formulas } from './transcendental.js';
import { banks, choose, float, halvesOf, inRegister, joinHalves, literal, suffixes } from '../values.js';

/** Only as many operands as the primitive takes are there. */
type Operands = readonly [Operand, Operand, Operand];
type Rule = (scalars: Scalars, type: Scalar, args: Operands, result: Scalar) => Operand;

const typed =
  (name: string): Rule =>
  ({ code }, type, args) =>
    code.pure(banks[type], `${name}.${suffixes[type]}`, ...args);

const bitwise =
  (name: string): Rule =>
  ({ code }, type, args) =>
    code.pure(banks[type], `${name}.${banks[type]}`, ...args);

const single =
  (opcode: string): Rule =>
  ({ code }, _, args) =>
    code.pure('b32', opcode, ...args);

const rounding =
  (mode: string): Rule =>
  ({ code }, _, [x]) =>
    code.pure('b32', `cvt.${mode}.f32.f32`, inRegister(code, 'f32', x));

const arithmetic =
  (op: 'add' | 'sub' | 'mul'): Rule =>
  (scalars, type, args, result) => {
    if (isWord(type)) return scalars.integers[op](args[0], args[1]);
    const name = type === 'bf16' ? `${op}.rn` : op === 'mul' && type === 'u64' ? 'mul.lo' : op;
    return typed(name)(scalars, type, args, result);
  };

const extreme =
  (op: 'min' | 'max'): Rule =>
  (scalars, type, args, result) =>
    type === 'i32' ? scalars.integers.signed(op, args[0], args[1]) : typed(op)(scalars, type, args, result);

const comparison =
  (test: 'eq' | 'ne' | 'lt' | 'le'): Rule =>
  ({ code }, type, args) => {
    // A NaN is unequal to everything, which takes the unordered test.
    const name = test === 'ne' && isFloat(type) ? 'neu' : test;
    if (type !== 'bool') return code.pure('pred', `setp.${name}.${suffixes[type]}`, ...args);
    const differ = code.pure('pred', 'xor.pred', ...args);
    return test === 'ne' ? differ : code.pure('pred', 'not.pred', differ);
  };

function byConstant(
  { code, integers }: Scalars,
  op: 'div' | 'rem',
  type: Scalar,
  dividend: Operand,
  divisor: number,
): Operand {
  if (op === 'rem' && type === 'u32' && (divisor & (divisor - 1)) === 0)
    return code.pure('b32', 'and.b32', dividend, `${divisor - 1}`);
  let quotient = integers.divide(type === 'u32' ? dividend : integers.abs(dividend), divisor);
  if (type === 'i32') {
    const isNegative = code.pure('pred', 'setp.lt.s32', dividend, '0');
    quotient = choose(code, type, isNegative, integers.sub('0', quotient), quotient);
  }
  return op === 'div' ? quotient : code.pure('b32', 'sub.s32', dividend, integers.scale(quotient, divisor));
}

/** Dividing by 1 instead gives WGSL's quotient and remainder both for a divisor of 0 and for the one overflow. */
const division =
  (op: 'div' | 'rem'): Rule =>
  (scalars, type, [dividend, divisor]) => {
    const { code, integers } = scalars;
    const suffix = suffixes[type];
    if (type === 'f32') return code.pure('b32', 'div.full.f32', dividend, divisor);
    const known = isWord(type) ? integers.constant(divisor) : undefined;
    if (known !== undefined && known > 0 && (type === 'u32' || known < 2 ** 31))
      return byConstant(scalars, op, type, dividend, known);
    const equals = (operand: Operand, value: number): Operand =>
      code.pure('pred', `setp.eq.${suffix}`, operand, `${value}`);
    let undefinedResult = equals(divisor, 0);
    if (type === 'i32') {
      const overflows = code.pure('pred', 'and.pred', equals(dividend, -(2 ** 31)), equals(divisor, -1));
      undefinedResult = code.pure('pred', 'or.pred', undefinedResult, overflows);
    }
    return code.pure(banks[type], `${op}.${suffix}`, dividend, choose(code, type, undefinedResult, '1', divisor));
  };

/** PTX clamps a count that WGSL wraps. */
const shift =
  (op: 'shl' | 'shr'): Rule =>
  ({ code, integers }, type, [x, count]) => {
    const mask = type === 'u64' ? 63 : 31;
    const known = integers.constant(count);
    if (op === 'shl' && isWord(type) && known !== undefined) return integers.scale(x, 1 << known);
    const wrapped = known === undefined ? code.pure('b32', 'and.b32', count, `${mask}`) : `${known & mask}`;
    return code.pure(banks[type], `${op}.${op === 'shl' ? banks[type] : suffixes[type]}`, x, wrapped);
  };

/** Through f32, of which a bf16 is the high half. */
function convertBf16(scalars: Scalars, from: Scalar, x: Operand, to: Scalar): Operand {
  const { code } = scalars;
  const [on, single] = [new Arithmetic(scalars, from), new Arithmetic(scalars, 'f32')];
  if (from === 'bf16') return single.convert(joinHalves(code, literal(code, from, 0), x), to);
  const wide = isWord(from) ? roundedToOdd(on, x) : on.convert(x, 'f32');
  if (scalars.sm < 80) return halvesOf(code, nearestBf16(single, wide))[1];
  return code.pure('b16', 'cvt.rn.bf16.f32', inRegister(code, 'f32', wide));
}

const convert: Rule = (scalars, from, [x], to) => {
  const { code } = scalars;
  if (isWord(from) && isWord(to)) return x;
  if (from === 'bf16' || to === 'bf16') return convertBf16(scalars, from, x, to);
  const cvt = (mode: string, source: Scalar, operand: Operand): Operand =>
    code.pure(banks[to], `cvt${mode}.${suffixes[to]}.${suffixes[source]}`, inRegister(code, source, operand));
  if (from === 'u64' || to === 'u64' || (from === 'f16' && to === 'f32')) return cvt('', from, x);
  if (!isWord(to)) return cvt('.rn', from, x);
  const whole = cvt('.rzi', from, x);
  const [low, high] = saturation(from, to);
  const capped = code.pure('b32', `min.${suffixes[to]}`, whole, literal(code, to, high));
  return low > scalarInfo[to].least ? code.pure('b32', 'max.s32', capped, `${low}`) : capped;
};

const bitcast: Rule = ({ code }, from, [x], to) => {
  const bits = inRegister(code, from, x);
  if (isHalf(from)) return code.pure('b32', 'cvt.u32.u16', bits);
  return isHalf(to) ? code.pure('b16', 'cvt.u16.u32', bits) : bits;
};

const fromFormulas = Object.fromEntries(
  Object.entries(formulas).map(([op, formula]): [string, Rule] => [
    op,
    (scalars, _, [x, y]) => formula(new Arithmetic(scalars, 'f32'), x, y),
  ]),
) as Record<keyof typeof formulas, Rule>;

const rules: Record<Primitive, Rule> = {
  ...fromFormulas,
  add: arithmetic('add'),
  sub: arithmetic('sub'),
  mul: arithmetic('mul'),
  div: division('div'),
  rem: division('rem'),
  fma: typed('fma.rn'),
  neg: (scalars, type, args, result) =>
    isWord(type) ? scalars.integers.sub('0', args[0]) : typed('neg')(scalars, type, args, result),
  abs: (scalars, type, args, result) =>
    isWord(type) ? scalars.integers.abs(args[0]) : typed('abs')(scalars, type, args, result),
  min: extreme('min'),
  max: extreme('max'),
  eq: comparison('eq'),
  ne: comparison('ne'),
  lt: comparison('lt'),
  le: comparison('le'),
  select: ({ code }, type, [no, yes, test]) => choose(code, type, test, yes, no),
  and: bitwise('and'),
  or: bitwise('or'),
  xor: bitwise('xor'),
  not: bitwise('not'),
  shl: shift('shl'),
  shr: shift('shr'),
  countLeadingZeros: bitwise('clz'),
  countOneBits: bitwise('popc'),
  reverseBits: bitwise('brev'),
  ceil: rounding('rpi'),
  floor: rounding('rmi'),
  round: rounding('rni'),
  trunc: rounding('rzi'),
  // Keeping subnormal powers would triple the cost of every softmax, and WGSL lets them go.
  exp2: single('ex2.approx.ftz.f32'),
  log2: single('lg2.approx.f32'),
  sqrt: single('sqrt.approx.f32'),
  inverseSqrt: single('rsqrt.approx.f32'),
  convert,
  bitcast,
};

const since = (sm: number, ...ops: Primitive[]): [Primitive, number][] => ops.map((op) => [op, sm]);

/** The first architecture that does each primitive on a 16-bit float itself. The rest is done in f32 and rounded. */
const nativeSince: Record<Half, ReadonlyMap<Primitive, number>> = {
  f16: new Map(since(75, 'select', 'convert', 'bitcast', 'fma', 'neg', 'add', 'sub', 'mul', 'eq', 'ne', 'lt', 'le')),
  bf16: new Map([
    ...since(75, 'select', 'convert', 'bitcast'),
    ...since(80, 'fma', 'neg', 'abs', 'min', 'max'),
    ...since(90, 'add', 'sub', 'mul', 'eq', 'ne', 'lt', 'le'),
  ]),
};

export class Scalars implements ScalarBuilder<Operand> {
  constructor(
    readonly code: Code,
    readonly integers: Integers,
    /** The target's compute capability, times ten. */
    readonly sm: number,
  ) {}

  constant(type: Scalar, value: ScalarValue): Operand {
    return literal(this.code, type, value);
  }

  primitive(op: Primitive, type: Scalar, args: readonly Operand[], result: Scalar = type): Operand {
    if (!isHalf(type) || this.sm >= (nativeSince[type].get(op) ?? Infinity))
      return rules[op](this, type, args as Operands, result);
    const widened = args.map((arg, position) =>
      op === 'ldexp' && position === 1 ? arg : this.primitive('convert', type, [arg], 'f32'),
    );
    if (result !== type) return this.primitive(op, 'f32', widened, result);
    return this.primitive('convert', 'f32', [this.primitive(op, 'f32', widened)], type);
  }

  own(op: Operator, type: Scalar, args: readonly Operand[], result: Scalar): Operand | undefined {
    const { code } = this;
    if (op === 'saturate' && type === 'f32') return code.pure('b32', 'add.sat.f32', ...args, float(0));
    if (op === 'firstLeadingBit') return code.pure('b32', `bfind.${suffixes[type]}`, ...args);
    if (op !== 'dot4I8Packed' && op !== 'dot4U8Packed') return undefined;
    const inRegisters = args.map((arg) => inRegister(code, type, arg));
    const weights = op === 'dot4U8Packed' ? this.integers.constant(args[1] as Operand) : undefined;
    if (weights !== undefined) return this.integers.weighBytes(inRegisters[0] as Operand, weights);
    return code.pure('b32', `dp4a.${suffixes[result]}.${suffixes[result]}`, ...inRegisters, '0');
  }
}
