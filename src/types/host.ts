/** The TypeScript types of what a buffer holds. */
import type { ArrayType, Atomic, Component, Float, StructType, Type, Width } from './type.js';

type Tuple<N, A> = N extends 2 ? [A, A] : N extends 3 ? [A, A, A] : [A, A, A, A];

/** The array that holds many values of type `E`: a typed array for scalars, with 16-bit floats widened to f32. */
export type HostArray<E extends Type> = E extends Float | Atomic<'f32'>
  ? Float32Array
  : E extends 'u32' | Atomic<'u32'>
    ? Uint32Array
    : E extends 'i32' | Atomic<'i32'>
      ? Int32Array
      : E extends 'u64'
        ? BigUint64Array
        : Host<E>[];

/** What reading a `T` gives. A vector is an array, a matrix an array of columns, a struct an object. */
export type Host<T extends Type> = Type extends T
  ? unknown
  : T extends 'u64'
    ? bigint
    : T extends 'bool'
      ? boolean
      : T extends Component | Atomic
        ? number
        : T extends `vec${infer N extends Width}<${infer S extends Component}>`
          ? Tuple<N, Host<S>>
          : T extends `mat${infer C extends Width}x${infer R extends Width}<${string}>`
            ? Tuple<C, Tuple<R, number>>
            : T extends ArrayType<infer E>
              ? HostArray<E>
              : T extends StructType<infer M>
                ? { -readonly [K in keyof M]: Host<M[K]> }
                : never;

/** What can be written as a `T`: like `Host`, with any array-like for an array, a vector or a matrix. */
export type HostInput<T extends Type> = Type extends T
  ? unknown
  : T extends 'u64' | Component | Atomic
    ? Host<T>
    : T extends `vec${string}`
      ? ArrayLike<number>
      : T extends `mat${string}`
        ? ArrayLike<ArrayLike<number>>
        : T extends ArrayType<infer E>
          ? ArrayLike<HostInput<E>>
          : T extends StructType<infer M>
            ? { readonly [K in keyof M]: HostInput<M[K]> }
            : never;
