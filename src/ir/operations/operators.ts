/**
 * The pure operators and their signatures. One that WGSL has as a function has WGSL's name, operand order and
 * meaning. Back ends key their tables by `Operator`, so a new one does not compile until each handles it.
 */
import {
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
  sameType,
  scalarOf,
  withScalar,
} from '../../types/inspect.js';
import { layoutOf } from '../../types/layout.js';
import { floatTypes as floats } from '../../types/scalars.js';
import type { Numeric, Scalar, Type, Vector } from '../../types/type.js';

/** The result type for these operand types, if they fit. Only the operators that take a `target` type read it. */
export type Signature = (args: readonly Type[], target?: Type) => Type | undefined;

export const words: readonly Scalar[] = ['i32', 'u32'];
const integers: readonly Scalar[] = [...words, 'u64'];
const signed: readonly Scalar[] = [...floats, 'i32'];
export const numbers32: readonly Scalar[] = [...floats, ...words];
const numbers: readonly Scalar[] = [...numbers32, 'u64'];
const everything: readonly Scalar[] = [...numbers, 'bool'];

/** Whether the type is a scalar or a vector over one of `scalars`. */
const isOver = (type: Type | undefined, scalars: readonly Scalar[]): type is Scalar | Vector =>
  type !== undefined && (isScalar(type) || isVector(type)) && scalars.includes(scalarOf(type));

/** `arity` operands of one scalar or vector type, then operands whose types follow from it. */
export const alike =
  (
    arity: number,
    scalars: readonly Scalar[],
    result: (type: Numeric) => Type | undefined = (type) => type,
    rest: (type: Numeric) => Type[] = () => [],
  ): Signature =>
  (args) => {
    const [first] = args;
    if (!isOver(first, scalars)) return undefined;
    const expected = [...Array<Type>(arity).fill(first), ...rest(first)];
    return args.length === expected.length && args.every((arg, i) => arg === expected[i]) ? result(first) : undefined;
  };

export const fixed =
  (result: Type, ...expected: Type[]): Signature =>
  (args) =>
    args.length === expected.length && args.every((arg, i) => arg === expected[i]) ? result : undefined;

const either =
  (...signatures: Signature[]): Signature =>
  (args, target) =>
    signatures.reduce<Type | undefined>((found, signature) => found ?? signature(args, target), undefined);

const vectorOnly = (type: Numeric): Type | undefined => (isVector(type) ? type : undefined);
const booleans = (type: Numeric): Type => withScalar(type, 'bool');
const pair =
  (rule: (a: Numeric, b: Numeric) => Type | undefined): Signature =>
  ([a, b, ...rest]) =>
    a !== undefined &&
    b !== undefined &&
    rest.length === 0 &&
    isNumeric(a) &&
    isNumeric(b) &&
    scalarOf(a) === scalarOf(b)
      ? rule(a, b)
      : undefined;

/** Two numbers of one type, or a vector and its scalar in either order. */
const arithmetic = pair((a, b) =>
  isOver(a, numbers) && isOver(b, numbers) ? (a === b || isScalar(b) ? a : isScalar(a) ? b : undefined) : undefined,
);
const additive = either(
  arithmetic,
  pair((a, b) => (isMatrix(a) && a === b ? a : undefined)),
);

const matrixProduct = pair((a, b) => {
  if (!isMatrix(a) && !isMatrix(b)) return undefined;
  if (isScalar(a) || isScalar(b)) return isScalar(a) ? b : a;
  const [left, right] = [dimensionsOf(a), dimensionsOf(b)];
  if (isVector(a)) return left.rows === right.rows ? numericOf(left.scalar, right.columns) : undefined;
  return left.columns === right.rows ? numericOf(left.scalar, left.rows, right.columns) : undefined;
});

const matrix =
  (rule: (scalar: Scalar, columns: number, rows: number) => Type | undefined): Signature =>
  ([m, ...rest]) =>
    m !== undefined && rest.length === 0 && isMatrix(m)
      ? rule(scalarOf(m), dimensionsOf(m).columns, dimensionsOf(m).rows)
      : undefined;

const cast =
  (allows: (from: Numeric, to: Numeric) => boolean): Signature =>
  ([from, ...rest], to) =>
    from !== undefined && to !== undefined && rest.length === 0 && isNumeric(from) && isNumeric(to) && allows(from, to)
      ? to
      : undefined;

function constructs(args: readonly Type[], target: Type): boolean {
  if (!isConstructible(target)) return false;
  if (args.length === 0) return true;
  if (isFragment(target)) return args.length === 1 && args[0] === target.element;
  if (isVector(target)) {
    const { scalar, rows } = dimensionsOf(target);
    const given = args.reduce((sum, arg) => sum + (isOver(arg, [scalar]) ? dimensionsOf(arg).rows : NaN), 0);
    return given === rows || given === 1;
  }
  return args.length === partCount(target) && args.every((arg, i) => sameType(arg, partType(target, i) as Type));
}

const float1 = alike(1, floats);
const float2 = alike(2, floats);
const float3 = alike(3, floats);
const bits1 = alike(1, words);
const logical = alike(2, [...integers, 'bool']);
const ordering = alike(2, numbers, booleans);
const equality = alike(2, everything, booleans);
const shift = alike(1, integers, undefined, (type) => [withScalar(type, 'u32')]);
const bitRange = (): Type[] => ['u32', 'u32'];

export const signatures = {
  /** No operands give zeros. One scalar fills a vector or a fragment. Else the parts in order; a vector's may be vectors. */
  construct: (args, target) => (target !== undefined && constructs(args, target) ? target : undefined),
  /** Between types of the same dimensions. u64 converts to and from u32 alone. */
  convert: cast((from, to) =>
    from === 'u64' || to === 'u64'
      ? [from, to].every((type) => type === 'u64' || type === 'u32')
      : withScalar(from, scalarOf(to)) === to,
  ),
  /** Between scalars and vectors of the same size, in whole words. u64 pairs with vec2<u32> alone, low word first. */
  bitcast: cast((from, to) =>
    from === 'u64' || to === 'u64'
      ? [from, to].every((type) => type === 'u64' || type === 'vec2<u32>')
      : isOver(from, numbers32) &&
        isOver(to, numbers32) &&
        layoutOf(from).size === layoutOf(to).size &&
        (from === to || layoutOf(to).size % 4 === 0),
  ),
  /** The element, column or component that a run-time index picks. Out of bounds it is like a load. */
  index: ([of, index, ...rest]) =>
    of !== undefined && !isStruct(of) && rest.length === 0 && (index === 'u32' || index === 'i32')
      ? partType(of)
      : undefined,
  /** `select(ifFalse, ifTrue, condition)`. Both operands are evaluated. */
  select: either(
    alike(2, everything, undefined, () => ['bool']),
    alike(2, everything, undefined, (type) => [booleans(type)]),
  ),

  add: additive,
  sub: additive,
  mul: either(arithmetic, matrixProduct),
  div: arithmetic,
  rem: arithmetic,
  neg: alike(1, signed),
  eq: equality,
  ne: equality,
  lt: ordering,
  le: ordering,
  gt: ordering,
  ge: ordering,
  /** These four are bitwise on integers, and eager on booleans. */
  and: logical,
  or: logical,
  xor: logical,
  not: alike(1, [...integers, 'bool']),
  /** The count is taken modulo the width in bits. */
  shl: shift,
  shr: shift,
  all: alike(1, ['bool'], () => 'bool'),
  any: alike(1, ['bool'], () => 'bool'),

  abs: alike(1, numbers32),
  sign: alike(1, signed),
  min: alike(2, numbers),
  max: alike(2, numbers),
  clamp: alike(3, numbers32),
  acos: float1,
  acosh: float1,
  asin: float1,
  asinh: float1,
  atan: float1,
  atanh: float1,
  atan2: float2,
  cos: float1,
  cosh: float1,
  sin: float1,
  sinh: float1,
  tan: float1,
  tanh: float1,
  degrees: float1,
  radians: float1,
  exp: float1,
  exp2: float1,
  log: float1,
  log2: float1,
  pow: float2,
  sqrt: float1,
  inverseSqrt: float1,
  ceil: float1,
  floor: float1,
  round: float1,
  trunc: float1,
  fract: float1,
  saturate: float1,
  fma: float3,
  step: float2,
  smoothstep: float3,
  mix: either(
    float3,
    alike(2, floats, undefined, (type) => [scalarOf(type)]),
  ),
  /** The members of WGSL's `frexp` and `modf` results. */
  frexpFract: float1,
  frexpExp: alike(1, floats, (type) => withScalar(type, 'i32')),
  modfFract: float1,
  modfWhole: float1,
  ldexp: alike(1, floats, undefined, (type) => [withScalar(type, 'i32')]),
  quantizeToF16: alike(1, ['f32']),

  dot: alike(2, numbers32, (type) => (isVector(type) ? scalarOf(type) : undefined)),
  cross: alike(2, floats, (type) => (dimensionsOf(type).rows === 3 ? type : undefined)),
  length: alike(1, floats, scalarOf),
  distance: alike(2, floats, scalarOf),
  normalize: alike(1, floats, vectorOnly),
  faceForward: alike(3, floats, vectorOnly),
  reflect: alike(2, floats, vectorOnly),
  refract: alike(2, floats, vectorOnly, (type) => [scalarOf(type)]),
  transpose: matrix((scalar, columns, rows) => numericOf(scalar, columns, rows)),
  determinant: matrix((scalar, columns, rows) => (columns === rows ? scalar : undefined)),

  countLeadingZeros: bits1,
  countTrailingZeros: bits1,
  countOneBits: bits1,
  firstLeadingBit: bits1,
  firstTrailingBit: bits1,
  reverseBits: bits1,
  extractBits: alike(1, words, undefined, bitRange),
  insertBits: alike(2, words, undefined, bitRange),
  dot4U8Packed: fixed('u32', 'u32', 'u32'),
  dot4I8Packed: fixed('i32', 'u32', 'u32'),

  pack4x8snorm: fixed('u32', 'vec4<f32>'),
  pack4x8unorm: fixed('u32', 'vec4<f32>'),
  pack4xI8: fixed('u32', 'vec4<i32>'),
  pack4xI8Clamp: fixed('u32', 'vec4<i32>'),
  pack4xU8: fixed('u32', 'vec4<u32>'),
  pack4xU8Clamp: fixed('u32', 'vec4<u32>'),
  pack2x16snorm: fixed('u32', 'vec2<f32>'),
  pack2x16unorm: fixed('u32', 'vec2<f32>'),
  pack2x16float: fixed('u32', 'vec2<f32>'),
  unpack4x8snorm: fixed('vec4<f32>', 'u32'),
  unpack4x8unorm: fixed('vec4<f32>', 'u32'),
  unpack4xI8: fixed('vec4<i32>', 'u32'),
  unpack4xU8: fixed('vec4<u32>', 'u32'),
  unpack2x16snorm: fixed('vec2<f32>', 'u32'),
  unpack2x16unorm: fixed('vec2<f32>', 'u32'),
  unpack2x16float: fixed('vec2<f32>', 'u32'),
} satisfies Record<string, Signature>;

/** A pure operator. The union is open: later versions add members. */
export type Operator = keyof typeof signatures;

/** The type of `op(args)`, or undefined if it has no such overload. */
export const resultType = (op: Operator, args: readonly Type[], target?: Type): Type | undefined =>
  (signatures[op] as Signature)(args, target);
