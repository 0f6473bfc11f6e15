/**
 * The floats inside a type. A derivative is a flat list with one f32 for each of them, in order, and lies in a buffer as
 * `gradientType` says.
 */
import { isFloat, layoutOf, type ArrayType, type Scalar, type StructType, type Type } from '../../src/index.js';
import { type Emitter, type Id, isStruct, partCount, partType, scalarOf } from '../ir/index.js';

/** One entry for each float of a value. `undefined` is a zero that needs no arithmetic. */
export type Derivatives = readonly (Id | undefined)[];

/** Whether any scalar, vector, matrix or atomic inside a type passes the test. */
export const hasPart = (type: Type, test: (part: Extract<Type, string>) => boolean): boolean =>
  typeof type === 'string'
    ? test(type)
    : type.kind === 'struct'
      ? type.fields.some((field) => hasPart(field.type, test))
      : hasPart(type.element, test);

/** Whether a type holds any float, and so can have a gradient. */
export const hasFloats = (type: Type): boolean => hasPart(type, (part) => isFloat(scalarOf(part)));

export const hasAtomics = (type: Type): boolean => hasPart(type, (part) => part.startsWith('atomic'));

/** How many bytes of gradient there are for each byte of a buffer. */
export const scaleOf = (type: Type): 1 | 2 =>
  hasPart(type, (part) => isFloat(scalarOf(part)) && layoutOf(scalarOf(part)).size === 2) ? 2 : 1;

/** Equal for two types that read the same bytes as the same floats, whatever their names and lengths. */
export function floatLayoutOf(type: Type): string {
  const [only, ...others] = ['f32', 'f16', 'bf16'].filter((float) => hasPart(type, (part) => scalarOf(part) === float));
  if (others.length === 0 || typeof type === 'string') return only ?? '';
  if (type.kind !== 'struct') return floatLayoutOf(type.element);
  const { offsets } = layoutOf(type);
  const fields = type.fields.flatMap((field, index) =>
    hasFloats(field.type) ? [`${floatLayoutOf(field.type)} at ${offsets[index]}`] : [],
  );
  return `{ ${fields.join(', ')} }`;
}

export const partsOf = (type: Type): Type[] =>
  Array.from({ length: partCount(type) ?? 0 }, (_, index) => partType(type, index) as Type);

export function floatCount(type: Type): number {
  if (partCount(type) === 0) return Number(hasFloats(type));
  return floatsBefore(type, partCount(type) ?? 0);
}

/** How many floats the parts before that one hold. */
export const floatsBefore = (type: Type, index: number): number =>
  isStruct(type)
    ? type.fields.slice(0, index).reduce((sum, field) => sum + floatCount(field.type), 0)
    : index * floatCount(partType(type) as Type);

function widened(type: Type, scale: number): Type {
  if (typeof type === 'string')
    return type.startsWith('atomic') ? scalarOf(type) : (type.replace(/b?f16/, 'f32') as Type);
  if (type.kind === 'fragment') return type;
  const { stride, offsets, size, align } = layoutOf(type);
  if (type.kind === 'array') {
    const plain = { kind: 'array', element: widened(type.element, scale), length: type.length } as const;
    return layoutOf(plain).stride === scale * stride ? plain : { ...plain, stride: scale * stride };
  }
  const fields = type.fields.map((field, index) => {
    const own = { ...field, type: widened(field.type, scale) };
    if (scale === 1) return own;
    const isOpen = layoutOf(field.type).runtimeStride > 0;
    const room = scale * ((offsets[index + 1] ?? size) - (offsets[index] ?? 0));
    return {
      name: own.name,
      type: own.type,
      align: index === 0 ? scale * align : undefined,
      size: isOpen ? undefined : room,
    };
  });
  return { kind: 'struct', fields };
}

/** The type of a gradient with respect to a `T`. */
export type GradientType<T extends Type> = Type extends T
  ? Type
  : T extends 'f16' | 'bf16' | 'atomic<f32>'
    ? 'f32'
    : T extends `atomic<${infer S extends Scalar}>`
      ? S
      : T extends `${infer Shape}<${'f16' | 'bf16'}>`
        ? Extract<`${Shape}<f32>`, Type>
        : T extends ArrayType<infer E>
          ? ArrayType<GradientType<E>>
          : T extends StructType<infer M>
            ? StructType<{ readonly [K in keyof M]: GradientType<M[K]> }>
            : T;

/**
 * The type of a buffer's gradient or tangent: the same, with every float an f32 and no atomics. If it has 16-bit floats,
 * every offset is doubled. Its integers mean nothing.
 */
export const gradientType = <const T extends Type>(type: T): GradientType<T> =>
  (scaleOf(type) === 1 && !hasAtomics(type) ? type : widened(type, scaleOf(type))) as GradientType<T>;

/** The scalars of a value, in order. */
export const split = (emit: Emitter, value: Id): Id[] =>
  partCount(emit.typeOf(value)) === 0
    ? [value]
    : partsOf(emit.typeOf(value)).flatMap((_, index) => split(emit, emit.member(value, index)));

/** The value whose scalars `next` gives, in order. */
export const assemble = (emit: Emitter, type: Type, next: (scalar: Scalar) => Id): Id =>
  partCount(type) === 0
    ? next(type as Scalar)
    : emit.construct(
        type,
        partsOf(type).map((part) => assemble(emit, part, next)),
      );

export const sum = (emit: Emitter, a: Id | undefined, b: Id | undefined): Id | undefined =>
  a === undefined ? b : b === undefined ? a : emit.apply('add', a, b);
