/** The operators of an expression. Each method is limited by the type of `this`, which keeps compiler errors short. */
import type { Component, Float, Integer, Matrix, Type, Vector, Width } from '../../types/type.js';
import type { Exp, Operand } from './exp-types.js';
import type {
  Arithmetic,
  Bits,
  Booleans,
  Factor,
  Floats,
  Integers,
  Numbers,
  Numbers32,
  Over,
  Product,
  ScalarOf,
  Selectable,
  Signed,
  Transposed,
  WithScalar,
  Words,
} from './shapes.js';

/**
 * An operand, or beside a scalar `V` a vector of `N` of those. `N` is inferred only then, and is otherwise `never`: an
 * overload would do the same, and triple the length of every error.
 */
type Beside<T extends Type, V, N extends Width> = Operand<T> | Exp<Vector<V & Component, N>>;

type Wider<T extends Type, V, N extends Width> = Exp<[N] extends [never] ? T : Vector<V & Component, NoInfer<N>>>;

/** Arithmetic, comparison and logic. */
export interface BasicOperators<out V extends Type> {
  /** `+`. Integers wrap. Here and in the next four, a scalar on either side goes with each component of a vector. */
  add<T extends Arithmetic, N extends Width = never>(this: Exp<T>, other: Beside<T, V, N>): Wider<T, V, N>;
  /** `-`. Integers wrap. */
  sub<T extends Arithmetic, N extends Width = never>(this: Exp<T>, other: Beside<T, V, N>): Wider<T, V, N>;
  /** `*`, by component. For products of matrices, see `matmul`. */
  mul<T extends Arithmetic, N extends Width = never, C extends Width = never, R extends Width = never>(
    this: Exp<T>,
    other: Beside<T, V, N> | Exp<Matrix<Extract<V, Float>, C, R>>,
  ): [C] extends [never] ? Wider<T, V, N> : Exp<Matrix<Extract<V, Float>, NoInfer<C>, NoInfer<R>>>;
  /** `/`. Integers round toward zero, and `x / 0` is `x`. */
  div<T extends Numbers, N extends Width = never>(this: Exp<T>, other: Beside<T, V, N>): Wider<T, V, N>;
  /** `%`, with the dividend's sign. For integers `x % 0` is 0. */
  rem<T extends Numbers, N extends Width = never>(this: Exp<T>, other: Beside<T, V, N>): Wider<T, V, N>;
  /** Unary `-`. */
  neg<T extends Signed>(this: Exp<T>): Exp<T>;
  /** `==`, by component. */
  eq<T extends Selectable>(this: Exp<T>, other: Operand<T> | boolean): Exp<WithScalar<T, 'bool'>>;
  /** `!=`, by component. */
  ne<T extends Selectable>(this: Exp<T>, other: Operand<T> | boolean): Exp<WithScalar<T, 'bool'>>;
  /** `<`, by component. */
  lt<T extends Numbers>(this: Exp<T>, other: Operand<T>): Exp<WithScalar<T, 'bool'>>;
  /** `<=`, by component. */
  le<T extends Numbers>(this: Exp<T>, other: Operand<T>): Exp<WithScalar<T, 'bool'>>;
  /** `>`, by component. */
  gt<T extends Numbers>(this: Exp<T>, other: Operand<T>): Exp<WithScalar<T, 'bool'>>;
  /** `>=`, by component. */
  ge<T extends Numbers>(this: Exp<T>, other: Operand<T>): Exp<WithScalar<T, 'bool'>>;
  /** `&`, on integers or booleans. Both sides are evaluated. */
  and<T extends Bits>(this: Exp<T>, other: Operand<T> | boolean): Exp<T>;
  /** `|`, on integers or booleans. Both sides are evaluated. */
  or<T extends Bits>(this: Exp<T>, other: Operand<T> | boolean): Exp<T>;
  /** `^`, on integers or booleans. Both sides are evaluated. */
  xor<T extends Bits>(this: Exp<T>, other: Operand<T> | boolean): Exp<T>;
  /** `~` on integers, `!` on booleans. */
  not<T extends Bits>(this: Exp<T>): Exp<T>;
  /** `<<`. The count is taken modulo the width. */
  shl<T extends Integers>(this: Exp<T>, count: Exp<'u32'> | Operand<WithScalar<T, 'u32'>>): Exp<T>;
  /** `>>`, which keeps the sign of an i32. The count is taken modulo the width. */
  shr<T extends Integers>(this: Exp<T>, count: Exp<'u32'> | Operand<WithScalar<T, 'u32'>>): Exp<T>;
  /** Whether every component is true. */
  all<T extends Booleans>(this: Exp<T>): Exp<'bool'>;
  /** Whether some component is true. */
  any<T extends Booleans>(this: Exp<T>): Exp<'bool'>;
  /** The magnitude. */
  abs<T extends Numbers32>(this: Exp<T>): Exp<T>;
  /** -1, 0 or 1. */
  sign<T extends Signed>(this: Exp<T>): Exp<T>;
  /** The lesser, by component. */
  min<T extends Numbers>(this: Exp<T>, other: Operand<T>): Exp<T>;
  /** The greater, by component. */
  max<T extends Numbers>(this: Exp<T>, other: Operand<T>): Exp<T>;
  /** `min(max(this, low), high)`. */
  clamp<T extends Numbers32>(this: Exp<T>, low: Operand<T>, high: Operand<T>): Exp<T>;
}

/** WGSL's functions of floats. The first operand is `this`. */
export interface FloatOperators {
  /** The inverse cosine. */
  acos<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The inverse hyperbolic cosine. */
  acosh<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The inverse sine. */
  asin<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The inverse hyperbolic sine. */
  asinh<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The inverse tangent. */
  atan<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The inverse hyperbolic tangent. */
  atanh<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The cosine of radians. */
  cos<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The hyperbolic cosine. */
  cosh<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The sine of radians. */
  sin<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The hyperbolic sine. */
  sinh<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The tangent of radians. */
  tan<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The hyperbolic tangent. */
  tanh<T extends Floats>(this: Exp<T>): Exp<T>;
  /** Radians as degrees. */
  degrees<T extends Floats>(this: Exp<T>): Exp<T>;
  /** Degrees as radians. */
  radians<T extends Floats>(this: Exp<T>): Exp<T>;
  /** e to this power. */
  exp<T extends Floats>(this: Exp<T>): Exp<T>;
  /** 2 to this power. */
  exp2<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The natural logarithm. */
  log<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The logarithm to base 2. */
  log2<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The square root. */
  sqrt<T extends Floats>(this: Exp<T>): Exp<T>;
  /** 1 over the square root. */
  inverseSqrt<T extends Floats>(this: Exp<T>): Exp<T>;
  /** Rounded up. */
  ceil<T extends Floats>(this: Exp<T>): Exp<T>;
  /** Rounded down. */
  floor<T extends Floats>(this: Exp<T>): Exp<T>;
  /** Rounded to the nearest whole number, ties to even. */
  round<T extends Floats>(this: Exp<T>): Exp<T>;
  /** Rounded toward zero. */
  trunc<T extends Floats>(this: Exp<T>): Exp<T>;
  /** `this - floor(this)`. */
  fract<T extends Floats>(this: Exp<T>): Exp<T>;
  /** Clamped to [0, 1]. */
  saturate<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The `f` of `this = f * 2^e`, with a magnitude in [0.5, 1). */
  frexpFract<T extends Floats>(this: Exp<T>): Exp<T>;
  /** `this - trunc(this)`. */
  modfFract<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The whole part that goes with `modfFract`. */
  modfWhole<T extends Floats>(this: Exp<T>): Exp<T>;
  /** The `e` that goes with `frexpFract`. */
  frexpExp<T extends Floats>(this: Exp<T>): Exp<WithScalar<T, 'i32'>>;
  /** `this * 2^exponent`. */
  ldexp<T extends Floats>(this: Exp<T>, exponent: Operand<WithScalar<T, 'i32'>>): Exp<T>;
  /** The angle of the point (`x`, this). */
  atan2<T extends Floats>(this: Exp<T>, x: Operand<T>): Exp<T>;
  /** This, which must not be negative, to a power. */
  pow<T extends Floats>(this: Exp<T>, exponent: Operand<T>): Exp<T>;
  /** `this * factor + addend`, perhaps with one rounding. */
  fma<T extends Floats>(this: Exp<T>, factor: Operand<T>, addend: Operand<T>): Exp<T>;
  /** With this as the edge: 1 where `x` has reached it, else 0. */
  step<T extends Floats>(this: Exp<T>, x: Operand<T>): Exp<T>;
  /** With this as the low edge: the smooth rise from 0 to 1 at `x`. */
  smoothstep<T extends Floats>(this: Exp<T>, high: Operand<T>, x: Operand<T>): Exp<T>;
  /** `this * (1 - weight) + other * weight`. */
  mix<T extends Floats>(this: Exp<T>, other: Operand<T>, weight: Operand<T>): Exp<T>;
  /** Rounded to the nearest f16, as an f32. */
  quantizeToF16<T extends Over<'f32'>>(this: Exp<T>): Exp<T>;
}

/** Vectors and matrices. */
export interface GeometricOperators {
  /** The dot product. */
  dot<T extends Vector<Float | Integer>>(this: Exp<T>, other: Operand<T>): Exp<ScalarOf<T>>;
  /** The cross product. */
  cross<T extends Vector<Float, 3>>(this: Exp<T>, other: Operand<T>): Exp<T>;
  /** The Euclidean length: WGSL's `length`. */
  magnitude<T extends Floats>(this: Exp<T>): Exp<ScalarOf<T>>;
  /** The magnitude of the difference. */
  distance<T extends Floats>(this: Exp<T>, other: Operand<T>): Exp<ScalarOf<T>>;
  /** The unit vector in this direction. */
  normalize<T extends Vector<Float>>(this: Exp<T>): Exp<T>;
  /** This if `dot(incident, normal)` is negative, else its opposite. */
  faceForward<T extends Vector<Float>>(this: Exp<T>, incident: Operand<T>, normal: Operand<T>): Exp<T>;
  /** This ray, reflected at a surface. */
  reflect<T extends Vector<Float>>(this: Exp<T>, normal: Operand<T>): Exp<T>;
  /** This ray, refracted at a surface. */
  refract<T extends Vector<Float>>(this: Exp<T>, normal: Operand<T>, ratio: Operand<ScalarOf<T>>): Exp<T>;
  /** The product of a matrix with a matrix or a vector, or of a vector with a matrix. */
  matmul<T extends Matrix | Vector<Float>, U extends Factor<T>>(this: Exp<T>, other: Exp<U>): Exp<Product<T, U>>;
  /** Rows as columns. */
  transpose<T extends Matrix>(this: Exp<T>): Exp<Transposed<T>>;
  /** The determinant. */
  determinant<T extends Matrix<Float, 2, 2> | Matrix<Float, 3, 3> | Matrix<Float, 4, 4>>(
    this: Exp<T>,
  ): Exp<ScalarOf<T>>;
}

/** Bits, and values packed into words. */
export interface BitOperators {
  /** Zeros above the highest one; 32 for 0. */
  countLeadingZeros<T extends Words>(this: Exp<T>): Exp<T>;
  /** Zeros below the lowest one; 32 for 0. */
  countTrailingZeros<T extends Words>(this: Exp<T>): Exp<T>;
  /** How many bits are set. */
  countOneBits<T extends Words>(this: Exp<T>): Exp<T>;
  /** The position of the highest bit unlike the sign; all ones if there is none. */
  firstLeadingBit<T extends Words>(this: Exp<T>): Exp<T>;
  /** The position of the lowest one; all ones for 0. */
  firstTrailingBit<T extends Words>(this: Exp<T>): Exp<T>;
  /** The bits in reverse order. */
  reverseBits<T extends Words>(this: Exp<T>): Exp<T>;
  /** `count` bits from `offset` up, sign-extended for an i32. */
  extractBits<T extends Words>(this: Exp<T>, offset: Operand<'u32'>, count: Operand<'u32'>): Exp<T>;
  /** This, with `count` bits from `offset` up replaced by the lowest of `bits`. */
  insertBits<T extends Words>(this: Exp<T>, bits: Operand<T>, offset: Operand<'u32'>, count: Operand<'u32'>): Exp<T>;
  /** The dot product of four unsigned bytes with four. */
  dot4U8Packed(this: Exp<'u32'>, other: Operand<'u32'>): Exp<'u32'>;
  /** The dot product of four signed bytes with four. */
  dot4I8Packed(this: Exp<'u32'>, other: Operand<'u32'>): Exp<'i32'>;
  /** Packs four values in [-1, 1] as signed bytes, the first lowest. */
  pack4x8snorm(this: Exp<'vec4<f32>'>): Exp<'u32'>;
  /** The inverse of `pack4x8snorm`. */
  unpack4x8snorm(this: Exp<'u32'>): Exp<'vec4<f32>'>;
  /** Packs four values in [0, 1] as bytes, the first lowest. */
  pack4x8unorm(this: Exp<'vec4<f32>'>): Exp<'u32'>;
  /** The inverse of `pack4x8unorm`. */
  unpack4x8unorm(this: Exp<'u32'>): Exp<'vec4<f32>'>;
  /** Packs four signed bytes, the first lowest. */
  pack4xI8(this: Exp<'vec4<i32>'>): Exp<'u32'>;
  /** Like `pack4xI8`, but clamps what does not fit. */
  pack4xI8Clamp(this: Exp<'vec4<i32>'>): Exp<'u32'>;
  /** The inverse of `pack4xI8`. */
  unpack4xI8(this: Exp<'u32'>): Exp<'vec4<i32>'>;
  /** Packs four unsigned bytes, the first lowest. */
  pack4xU8(this: Exp<'vec4<u32>'>): Exp<'u32'>;
  /** Like `pack4xU8`, but clamps what does not fit. */
  pack4xU8Clamp(this: Exp<'vec4<u32>'>): Exp<'u32'>;
  /** The inverse of `pack4xU8`. */
  unpack4xU8(this: Exp<'u32'>): Exp<'vec4<u32>'>;
  /** Packs two values in [-1, 1] as signed 16-bit integers, the first lowest. */
  pack2x16snorm(this: Exp<'vec2<f32>'>): Exp<'u32'>;
  /** The inverse of `pack2x16snorm`. */
  unpack2x16snorm(this: Exp<'u32'>): Exp<'vec2<f32>'>;
  /** Packs two values in [0, 1] as 16-bit integers, the first lowest. */
  pack2x16unorm(this: Exp<'vec2<f32>'>): Exp<'u32'>;
  /** The inverse of `pack2x16unorm`. */
  unpack2x16unorm(this: Exp<'u32'>): Exp<'vec2<f32>'>;
  /** Packs two f16 values, the first lowest. */
  pack2x16float(this: Exp<'vec2<f32>'>): Exp<'u32'>;
  /** The inverse of `pack2x16float`. */
  unpack2x16float(this: Exp<'u32'>): Exp<'vec2<f32>'>;
}
