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

/**
 * Floating-point operations at one precision, with WGSL's accuracy. Terms that are added, whether by `sum` or by a
 * chain of `add` and `sub`, may be added in any order. `x - x` is exactly 0. Integers need none of this: compute them
 * in plain JavaScript.
 */
export interface Arithmetic {
  readonly add: (a: Real, b: Real) => Real;
  readonly sub: (a: Real, b: Real) => Real;
  readonly mul: (a: Real, b: Real) => Real;
  readonly div: (a: Real, b: Real) => Real;
  /** `term(0) + ... + term(count - 1)`. */
  readonly sum: (count: number, term: (index: number) => Real) => Real;
  readonly neg: (x: Real) => Real;
  readonly abs: (x: Real) => Real;
  readonly min: (a: Real, b: Real) => Real;
  readonly max: (a: Real, b: Real) => Real;
  /** A branch. If the bounds of `a` and `b` overlap, the case is undecided. */
  readonly lt: (a: Real, b: Real) => boolean;
  readonly floor: (x: Real) => Real;
  readonly sqrt: (x: Real) => Real;
  readonly inverseSqrt: (x: Real) => Real;
  readonly exp: (x: Real) => Real;
  readonly exp2: (x: Real) => Real;
  readonly log: (x: Real) => Real;
  readonly log2: (x: Real) => Real;
  readonly pow: (base: Real, exponent: Real) => Real;
  readonly sin: (x: Real) => Real;
  readonly cos: (x: Real) => Real;
  readonly tanh: (x: Real) => Real;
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
