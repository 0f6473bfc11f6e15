/**
 * The types of the shader language, as plain data. Scalars, vectors, matrices and atomics are
 * their WGSL spellings, so they compare with `===` and give short compiler errors. Compare the
 * rest with `sameType`.
 */

/** A 16-bit floating-point scalar type. */
export type Half = 'f16' | 'bf16';
/** A floating-point scalar type. */
export type Float = 'f32' | Half;
/** A 32-bit integer scalar type. */
export type Integer = 'i32' | 'u32';
/** A scalar type that vectors can hold. */
export type Component = Float | Integer | 'bool';
/** Any scalar type. */
export type Scalar = Component | 'u64';
/** The length of a vector, or of a side of a matrix. */
export type Width = 2 | 3 | 4;
/** A vector type. */
export type Vector<S extends Component = Component, N extends Width = Width> = `vec${N}<${S}>`;
/** A matrix type of `C` columns and `R` rows. */
export type Matrix<S extends Float = Float, C extends Width = Width, R extends Width = Width> = `mat${C}x${R}<${S}>`;
/** An atomic type. It lives in workgroup or storage memory and is never a value. */
export type Atomic<S extends Integer | 'f32' = Integer | 'f32'> = `atomic<${S}>`;
/** A scalar, a vector or a matrix. */
export type Numeric = Scalar | Vector | Matrix;

/** An array. Without a `length` it is run-time sized, and ends a storage binding. */
export interface ArrayType<E extends Type = Type> {
  readonly kind: 'array';
  readonly element: E;
  readonly length?: number;
  /** Bytes between elements, where that is more than the element needs. */
  readonly stride?: number;
}

/** A member of a struct. `align` and `size` are WGSL's `@align` and `@size`. */
export interface Field {
  readonly name: string;
  readonly type: Type;
  readonly align?: number;
  readonly size?: number;
}

/** Member types by name. */
export interface Members {
  readonly [name: string]: Type;
}

/** A struct. Its `label` names it in emitted text and is no part of its identity. */
export interface StructType<M extends Members = Members> {
  readonly kind: 'struct';
  readonly fields: readonly Field[];
  readonly label?: string;
  /** Only for the TypeScript compiler: never present. */
  readonly _members?: M;
}

/** The place of a fragment in `result = left * right + result`. */
export type FragmentUse = 'left' | 'right' | 'result';

/** A matrix that the invocations of one subgroup hold between them: WGSL's subgroup matrix. */
export interface FragmentType<U extends FragmentUse = FragmentUse, S extends Float = Float> {
  readonly kind: 'fragment';
  readonly use: U;
  readonly element: S;
  readonly rows: number;
  readonly columns: number;
}

/** Any type that a value or a piece of memory can have. */
export type Type = Numeric | Atomic | ArrayType | StructType | FragmentType;

/** The boolean type. It cannot be in a buffer. */
export const bool = 'bool';
/** Wrapping 32-bit signed integers. */
export const i32 = 'i32';
/** Wrapping 32-bit unsigned integers. */
export const u32 = 'u32';
/** Wrapping 64-bit unsigned integers; `bigint` on the host. */
export const u64 = 'u64';
/** IEEE single precision. */
export const f32 = 'f32';
/** IEEE half precision. A device without it computes in f32 and rounds. */
export const f16 = 'f16';
/** bfloat16: the range of f32 with 8 bits of precision. Each operation is computed in f32 and rounded to nearest even. */
export const bf16 = 'bf16';

/** The type of vectors of `width` components. */
export const vec = <const N extends Width, const S extends Component>(width: N, component: S): Vector<S, N> =>
  `vec${width}<${component}>`;

/** The type of matrices of `columns` by `rows`, stored column by column. */
export const mat = <const C extends Width, const R extends Width, const S extends Float>(
  columns: C,
  rows: R,
  component: S,
): Matrix<S, C, R> => `mat${columns}x${rows}<${component}>`;

/** The type of atomic memory holding a `scalar`. */
export const atomic = <const S extends Integer | 'f32'>(scalar: S): Atomic<S> => `atomic<${scalar}>`;

/** Layouts are remembered by a type's identity, so the arrays that host code names for every dispatch are made once. */
const simpleArrays: Record<string, ArrayType> = /* @__PURE__ */ Object.create(null);

/** The type of arrays of `element`; run-time sized when `length` is left out. */
export const array = <const E extends Type>(element: E, length?: number): ArrayType<E> =>
  length !== undefined
    ? { kind: 'array', element, length }
    : typeof element === 'string'
      ? ((simpleArrays[element] ??= { kind: 'array', element }) as ArrayType<E>)
      : { kind: 'array', element };

/** The type of structs with these members, in this order. */
export const struct = <const M extends Members>(
  members: M,
  options: { readonly label?: string } = {},
): StructType<M> => ({
  kind: 'struct',
  fields: Object.entries(members).map(([name, type]) => ({ name, type })),
  ...(options.label !== undefined && { label: options.label }),
});

/** The type of matrix fragments of `rows` by `columns`. */
export const fragment = <const U extends FragmentUse, const S extends Float>(
  use: U,
  element: S,
  rows: number,
  columns: number,
): FragmentType<U, S> => ({ kind: 'fragment', use, element, rows, columns });
