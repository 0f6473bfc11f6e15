/** One, two or four f32 that move and compute together, so that a kernel can be written once for any of those widths. */
import { type ArrayType, type Exp, f32, make, type Ref, Shader, type ShaderBlock, vec } from '../../index.js';

export type Index = Exp<'u32'>;
export type Real = Exp<'f32'>;

/** One, two or four f32. */
export type Packet = 'f32' | 'vec2<f32>' | 'vec4<f32>';
export type PacketWidth = 1 | 2 | 4;

/** The widest packet whose width divides all of these. */
export const widthFor = (...counts: number[]): PacketWidth =>
  ([4, 2] as const).find((width) => counts.every((count) => count % width === 0)) ?? 1;

export const packetType = (width: PacketWidth): Packet => (width === 1 ? f32 : vec(width, f32));

export const packet = (values: readonly Exp<'f32'>[]): Exp<Packet> =>
  values.length === 1 ? (values[0] as Exp<'f32'>) : make(vec(values.length as 2 | 4, f32), ...values);

/** By name and not by `at`, which records where it was called, at a cost that shows in a large kernel's build. */
export function componentsOf(value: Exp<Packet>): Exp<'f32'>[] {
  if (value.type === f32) return [value as Exp<'f32'>];
  const whole = value as Exp<'vec4<f32>'>;
  return value.type === 'vec2<f32>' ? [whole.x, whole.y] : [whole.x, whole.y, whole.z, whole.w];
}

export const times = <A>(count: number, make: (index: number) => A): A[] =>
  Array.from({ length: count }, (_, index) => make(index));

/** Combines two lists of one length. */
export const zipWith = <A, B, C>(a: readonly A[], b: readonly B[], combine: (a: A, b: B) => C): C[] =>
  a.map((item, index) => combine(item, b[index] as B));

export const each = <A, B>(items: readonly A[], body: (item: A, index: number) => ShaderBlock<B>): Shader<B[]> =>
  Shader.traverseArray(body)(items);

/** The sum of one or more values, from the first on. */
export const summed = <A extends Real | Index | Exp<'i32'>>(values: readonly A[]): A =>
  values.reduce((a, b) => (a as Real).add(b as Real) as A);

/** `value + offset`, leaving no `+ 0` in the kernel. */
export const plus = (value: Exp<'u32'>, offset: Exp<'u32'> | number): Exp<'u32'> =>
  offset === 0 ? value : value.add(offset);

/** A NaN, made at run time since WGSL has no such constant. */
export const nanFrom = (word: Exp<'u32'>): Exp<'f32'> => word.or(0x7fc00000).bitcast(f32);

/** A packet of neighbours from `index` on. Its type is that of one, since the arithmetic is the same at every width. */
export function packetAt(data: Ref<ArrayType<'f32'>>, index: Exp<'u32'>, width: number): Ref<'f32'>;
export function packetAt<S extends 'f32' | 'f16' | 'bf16' | 'u32'>(
  data: Exp<ArrayType<S>>,
  index: Exp<'u32'>,
  width: number,
): Exp<S>;
export function packetAt(data: unknown, index: Exp<'u32'>, width: number): unknown {
  return width === 1
    ? (data as Exp<ArrayType<'f32'>>).at(index)
    : (data as Exp<ArrayType<'f32'>>).wide(index, width as 4);
}
