/**
 * What a kernel should compute, in plain TypeScript over an arithmetic that the laws pass in. That arithmetic
 * carries a bound on the error of every result, so a specification never names a tolerance.
 */
import type { HostInput } from '../types/host.js';
import type { ArrayType, Atomic, Float, StructType, Type } from '../types/type.js';

/** The result of an `Arithmetic` operation: what any correct kernel may get lies within `error` of `value`. */
export interface Estimate {
  readonly value: number;
  readonly error: number;
}

/** A real number in a specification. A plain number, such as an input, is exact but for its rounding to the precision. */
export type Real = number | Estimate;

/** WGSL's functions of one float, and `erf`. */
type Unary =
  | 'neg'
  | 'abs'
  | 'sqrt'
  | 'inverseSqrt'
  | 'exp'
  | 'exp2'
  | 'log'
  | 'log2'
  | 'erf'
  | 'sin'
  | 'cos'
  | 'tan'
  | 'asin'
  | 'acos'
  | 'atan'
  | 'sinh'
  | 'cosh'
  | 'tanh'
  | 'asinh'
  | 'acosh'
  | 'atanh'
  | 'degrees'
  | 'radians'
  | 'fract'
  | 'saturate'
  | 'quantizeToF16';

/** WGSL's functions of two floats. `rem` is its `%`. */
type Binary = 'add' | 'sub' | 'mul' | 'div' | 'rem' | 'min' | 'max' | 'pow' | 'atan2' | 'step';

type Vector = ArrayLike<Real>;

/**
 * Floating-point operations at one precision, with the names, the order of arguments and the accuracy that WGSL gives
 * them. Terms that are added, whether by `sum` or by a chain of `add` and `sub`, may be added in any order. `x - x` is
 * exactly 0. Integers need none of this: compute them in plain JavaScript.
 *
 * A comparison gives a plain boolean and a rounding function a plain number, to branch on or to index with. Where
 * rounding errors could make it go either way, a kernel may follow either.
 */
export interface Arithmetic
  extends
    Readonly<Record<Unary, (x: Real) => Real>>,
    Readonly<Record<Binary, (a: Real, b: Real) => Real>>,
    Readonly<Record<'fma' | 'clamp' | 'mix' | 'smoothstep', (a: Real, b: Real, c: Real) => Real>>,
    Readonly<Record<'lt' | 'le' | 'gt' | 'ge' | 'eq' | 'ne', (a: Real, b: Real) => boolean>>,
    Readonly<Record<'floor' | 'ceil' | 'round' | 'trunc' | 'sign', (x: Real) => number>> {
  /** `term(0) + ... + term(count - 1)`. */
  readonly sum: (count: number, term: (index: number) => Real) => Real;
  /** A sum whose error does not grow with its length, as Kahan's algorithm claims. */
  readonly compensatedSum: (count: number, term: (index: number) => Real) => Real;
  readonly ldexp: (x: Real, exponent: number) => Real;
  readonly frexp: (x: Real) => { readonly fract: Real; readonly exp: number };
  readonly modf: (x: Real) => { readonly fract: Real; readonly whole: number };
  /** Vectors may have any length. */
  readonly dot: (a: Vector, b: Vector) => Real;
  readonly length: (vector: Vector) => Real;
  readonly distance: (a: Vector, b: Vector) => Real;
  readonly normalize: (vector: Vector) => Real[];
  readonly cross: (a: Vector, b: Vector) => Real[];
  readonly reflect: (incident: Vector, normal: Vector) => Real[];
  readonly refract: (incident: Vector, normal: Vector, ratio: Real) => Real[];
  readonly faceForward: (vector: Vector, incident: Vector, normal: Vector) => Real[];
  /** A matrix is a list of columns. */
  readonly determinant: (matrix: ArrayLike<Vector>) => Real;
  /** Allows a kernel to approximate the value, as by a polynomial: to within `absolute + relative * |x|`. */
  readonly approximate: (x: Real, allowance: { readonly absolute?: number; readonly relative?: number }) => Real;
  /** Allows a kernel to hold the value at this precision: `math.at('f16').held(p)`. Outputs need no such leave. */
  readonly held: (x: Real) => Real;
  /** The same arithmetic at another precision. */
  readonly at: (precision: Float) => Arithmetic;
}

/**
 * What a value of type `T` should be. `undefined` means that it must stay untouched, as the padding of a stride
 * must; `null` that it may be anything.
 */
export type Expected<T extends Type> =
  | undefined
  | null
  | (Type extends T
      ? unknown
      : T extends Float | Atomic<'f32'>
        ? Real
        : T extends `vec${string}`
          ? ArrayLike<Real | undefined | null>
          : T extends `mat${string}`
            ? ArrayLike<ArrayLike<Real>>
            : T extends ArrayType<infer E>
              ? ArrayLike<Expected<E>> | ((index: number) => Expected<E>)
              : T extends StructType<infer M>
                ? { readonly [K in keyof M]: Expected<M[K]> }
                : HostInput<T>);
