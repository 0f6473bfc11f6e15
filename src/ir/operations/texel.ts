/** What a kernel sees of a texel format. It is apart from the table of formats, which a simple page never loads. */
import type { TextureFormat } from './texture.js';

/** The scalar type that a kernel sees in texels of a format. */
export type TexelOf<F extends TextureFormat> = F extends `${string}uint`
  ? 'u32'
  : F extends `${string}sint`
    ? 'i32'
    : 'f32';

export const texelOf = <F extends TextureFormat>(name: F): TexelOf<F> =>
  (name.endsWith('uint') ? 'u32' : name.endsWith('sint') ? 'i32' : 'f32') as TexelOf<F>;
