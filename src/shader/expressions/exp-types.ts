/** The type of expressions, and the methods that take one apart or convert it. */
import type {
  ArrayType,
  Component,
  Members,
  Numeric,
  Scalar,
  StructType,
  Type,
  Vector,
  Width,
} from '../../types/type.js';
import type { Address } from '../statements/address.js';
import type { BasicOperators, BitOperators, FloatOperators, GeometricOperators } from './operator-types.js';
import type {
  Booleans,
  Indexable,
  MemberName,
  Numbers,
  PartOf,
  ScalarOf,
  Struct,
  Swizzle,
  Swizzled,
  WithScalar,
} from './shapes.js';
import type { Literal, Term } from '../term.js';

/** What can stand beside an `Exp<T>`: another, a scalar that is repeated for each component, or a JavaScript number. */
export type Operand<T extends Type> = Exp<NoInfer<T | ScalarOf<T>>> | number | bigint;

/** An index into an array, a vector or a matrix. */
export type Index = Exp<'u32'> | Exp<'i32'> | number;

/** A struct may have a member of the same name, so it must not be ruled out. */
export type Absent<T> = T extends StructType ? unknown : undefined;

type ComponentOf<T, N extends Width> = T extends Vector<Component, N> ? Exp<ScalarOf<T>> : Absent<T>;

/** A struct's members as properties. One that has a method's name hides that method, which a struct has no use for. */
export type ExpMembers<M extends Members> = { readonly [K in MemberName<M>]: Exp<M[K]> };

/**
 * A pure value of type `T` in a kernel. It means the same wherever it is used, and is computed once however often
 * that is. A read-only binding is one too: its parts are loaded where they are first needed.
 */
export type Exp<V extends Type = Type> = Expression<V> & (V extends Struct<infer M> ? ExpMembers<M> : unknown);

/** What every expression has. */
export interface Expression<out V extends Type>
  extends BasicOperators<V>, FloatOperators, GeometricOperators, BitOperators {
  readonly type: V;
  /** @internal */
  readonly term: Term;
  /** @internal */
  readonly address?: Address;
  /** A vector's first component. */
  readonly x: ComponentOf<V, Width>;
  /** A vector's second component. */
  readonly y: ComponentOf<V, Width>;
  /** A vector's third component. */
  readonly z: ComponentOf<V, 3 | 4>;
  /** A vector's fourth component. */
  readonly w: ComponentOf<V, 4>;
  /** The number of an array's elements. */
  readonly length: V extends ArrayType ? Exp<'u32'> : Absent<V>;
  /** Several components of a vector, such as `'zyx'`. */
  swizzle<T extends Vector, const P extends Swizzle<T>>(this: Exp<T>, pattern: P): Exp<Swizzled<T, P>>;
  /** An array's element. */
  at<E extends Type>(this: Exp<ArrayType<E>>, index: Index): Exp<E>;
  /** A matrix's column or a vector's component. */
  at<T extends Indexable>(this: Exp<T>, index: Index): Exp<PartOf<T>>;
  /** A struct's member by its name, which may be any: `type`, `field`, `term` and `address` are no properties. */
  field<M extends Members, K extends keyof M & string>(this: Exp<StructType<M>>, name: K): Exp<M[K]>;
  /** A pointer into a read-only array: its element 0 is this one's element `count`. */
  offset<E extends Type>(this: Exp<ArrayType<E>>, count: Index): Exp<ArrayType<E>>;
  /** `width` elements of a read-only array in one load. The index is a multiple of `width`. */
  wide<S extends Component, const N extends 2 | 4>(this: Exp<ArrayType<S>>, index: Index, width: N): Exp<Vector<S, N>>;
  /** The byte at an offset in bytes into a read-only array of words. */
  byte(this: Exp<ArrayType<'u32'>>, offset: Index): Exp<'u32'>;
  /** The 16 bits at an even offset in bytes into a read-only array of words. */
  short(this: Exp<ArrayType<'u32'>>, offset: Index): Exp<'u32'>;
  /** Converted, by component, to another scalar type. Floats truncate and saturate. */
  to<T extends Numeric, const S extends Scalar>(this: Exp<T>, scalar: S): Exp<WithScalar<T, S>>;
  /** The same bits as another type of the same size. */
  bitcast<const U extends Numbers>(this: Exp<Numbers>, type: U): Exp<U>;
  /** `this ? ifTrue : ifFalse`, by component for a vector. Both are evaluated; `choose` evaluates one. */
  select<T extends Type>(this: Exp<Booleans>, ifTrue: Exp<T>, ifFalse: Operand<T> | boolean): Exp<T>;
  /** The same, with a literal first. Two numbers are f32, unless `type` gives the result another type. */
  select<C extends Booleans, const T extends Type = WithScalar<C, 'f32'>>(
    this: Exp<C>,
    ifTrue: Literal,
    ifFalse: Exp<T> | Literal,
    type?: T,
  ): Exp<NoInfer<T>>;
}
