/** Type-level arithmetic on the shader language's types. Each union has a name, to keep compiler errors short. */
import type {
  ArrayType,
  Component,
  Float,
  Integer,
  Matrix,
  Members,
  Scalar,
  Type,
  Vector,
  Width,
} from '../../types/type.js';

/** A scalar, or any vector of it. */
export type Over<S extends Component> = S | Vector<S>;
export type Floats = Over<Float>;
export type Words = Over<Integer>;
export type Integers = Words | 'u64';
export type Signed = Floats | Over<'i32'>;
export type Numbers32 = Floats | Words;
export type Numbers = Numbers32 | 'u64';
export type Booleans = Over<'bool'>;
export type Bits = Integers | Booleans;
export type Selectable = Numbers | Booleans;
export type Arithmetic = Numbers | Matrix;
export type Indexable = ArrayType | Vector | Matrix;

/** The scalar type inside a vector or a matrix. */
export type ScalarOf<T> = T extends Scalar ? T : T extends `${string}<${infer S extends Scalar}>` ? S : never;

/** The same dimensions over scalar `S`. */
export type WithScalar<T, S extends Scalar> = T extends Scalar
  ? S
  : T extends `vec${infer N extends Width}<${string}>`
    ? Vector<S & Component, N>
    : T extends `mat${infer C extends Width}x${infer R extends Width}<${string}>`
      ? Matrix<S & Float, C, R>
      : never;

/** An array's element, a matrix's column or a vector's component. */
export type PartOf<T> =
  T extends ArrayType<infer E>
    ? E
    : T extends `mat${Width}x${infer R extends Width}<${infer S extends Float}>`
      ? Vector<S, R>
      : ScalarOf<T>;

/** Matches a struct type by its `kind` alone, so that TypeScript can rule out an array of elements that it does not know. */
export interface Struct<M extends Members> {
  readonly kind: 'struct';
  readonly _members?: M;
}

/** The members that are properties too: all but those whose names an expression or a reference needs for itself. */
export type MemberName<M, Taken = never> = string extends keyof M
  ? never
  : Exclude<keyof M, 'type' | 'field' | 'term' | 'address' | Taken>;

export type Transposed<T> = T extends `mat${infer C extends Width}x${infer R extends Width}<${infer S extends Float}>`
  ? Matrix<S, R, C>
  : never;

/** What can stand to the right of `T` in a matrix product. */
export type Factor<T> = T extends `mat${infer C extends Width}x${Width}<${infer S extends Float}>`
  ? Vector<S, C> | Matrix<S, Width, C>
  : T extends `vec${infer N extends Width}<${infer S extends Float}>`
    ? Matrix<S, Width, N>
    : never;

export type Product<A, B> = B extends `mat${infer C extends Width}x${Width}<${infer S extends Float}>`
  ? A extends `mat${Width}x${infer R extends Width}<${string}>`
    ? Matrix<S, C, R>
    : Vector<S, C>
  : PartOf<A>;

type Letter<T> =
  T extends Vector<Component, 2> ? 'x' | 'y' : T extends Vector<Component, 3> ? 'x' | 'y' | 'z' : 'x' | 'y' | 'z' | 'w';
type Pair<T> = `${Letter<T>}${Letter<T>}`;

/** The patterns that pick two to four components of vector `T`. */
export type Swizzle<T> = Pair<T> | `${Pair<T>}${Letter<T>}` | `${Pair<T>}${Pair<T>}`;

export type Swizzled<T extends Type, P> = Vector<
  ScalarOf<T> & Component,
  P extends Pair<T> ? 2 : P extends `${Pair<T>}${Letter<T>}` ? 3 : 4
>;
