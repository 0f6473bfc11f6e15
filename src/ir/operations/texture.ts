/** Texel formats and samplers. Textures are 2D with one mip level, and their bytes go row by row with no padding. */

/** How a format keeps a texel: `channels` of `bytes` each. Missing channels read as 0, and a missing alpha as 1. */
export interface TexelLayout {
  readonly channels: 1 | 2 | 4;
  readonly bytes: 1 | 2 | 4;
  readonly encoding: 'unorm' | 'snorm' | 'uint' | 'sint' | 'float';
}

const format = (
  channels: TexelLayout['channels'],
  bytes: TexelLayout['bytes'],
  encoding: TexelLayout['encoding'],
): TexelLayout => ({ channels, bytes, encoding });

/** WebGPU's core storage formats. */
export const textureFormats = {
  rgba8unorm: format(4, 1, 'unorm'),
  rgba8snorm: format(4, 1, 'snorm'),
  rgba8uint: format(4, 1, 'uint'),
  rgba8sint: format(4, 1, 'sint'),
  rgba16uint: format(4, 2, 'uint'),
  rgba16sint: format(4, 2, 'sint'),
  rgba16float: format(4, 2, 'float'),
  r32uint: format(1, 4, 'uint'),
  r32sint: format(1, 4, 'sint'),
  r32float: format(1, 4, 'float'),
  rg32uint: format(2, 4, 'uint'),
  rg32sint: format(2, 4, 'sint'),
  rg32float: format(2, 4, 'float'),
  rgba32uint: format(4, 4, 'uint'),
  rgba32sint: format(4, 4, 'sint'),
  rgba32float: format(4, 4, 'float'),
};

/** A texel format, by its WebGPU name. */
export type TextureFormat = keyof typeof textureFormats;

/** The scalar type that a kernel sees in texels of a format. */
export type TexelOf<F extends TextureFormat> = F extends `${string}uint`
  ? 'u32'
  : F extends `${string}sint`
    ? 'i32'
    : 'f32';

export function texelOf<F extends TextureFormat>(name: F): TexelOf<F> {
  const { encoding } = textureFormats[name];
  return (encoding === 'uint' ? 'u32' : encoding === 'sint' ? 'i32' : 'f32') as TexelOf<F>;
}

export const texelSize = (name: TextureFormat): number => textureFormats[name].channels * textureFormats[name].bytes;

/** A sampler: plain data, passed to a dispatch. */
export interface Sampler {
  readonly filter: 'nearest' | 'linear';
  readonly address: 'clamp-to-edge' | 'repeat' | 'mirror-repeat';
}
