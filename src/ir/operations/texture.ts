/**
 * Texel formats, the shapes of textures, and samplers. A texture's bytes go level by level, then plane by plane, then row
 * by row, with no padding. A plane is a layer, a cube's face, a 3D texture's slice, or a multisampled one's sample.
 */
import type { SamplerSlot, TextureSlot } from '../kernel.js';

/** How a format keeps a texel: `channels` of `bytes` each. Missing channels read as 0, and a missing alpha as 1. */
export interface TexelLayout {
  readonly channels: 1 | 2 | 4;
  readonly bytes: 1 | 2 | 4;
  readonly encoding: 'unorm' | 'snorm' | 'uint' | 'sint' | 'float';
  /** Blue is kept first, and red third. */
  readonly bgra?: true;
  /** Colours are kept in sRGB, and read as linear. */
  readonly srgb?: true;
}

const format = (
  channels: TexelLayout['channels'],
  bytes: TexelLayout['bytes'],
  encoding: TexelLayout['encoding'],
): TexelLayout => ({ channels, bytes, encoding });

/** The formats that a storage texture can have: WebGPU's core ones, and bgra8unorm. */
export const storageFormats = {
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
  bgra8unorm: { ...format(4, 1, 'unorm'), bgra: true } as TexelLayout,
};

export const textureFormats = {
  ...storageFormats,
  r8unorm: format(1, 1, 'unorm'),
  r8snorm: format(1, 1, 'snorm'),
  r8uint: format(1, 1, 'uint'),
  r8sint: format(1, 1, 'sint'),
  rg8unorm: format(2, 1, 'unorm'),
  rg8snorm: format(2, 1, 'snorm'),
  rg8uint: format(2, 1, 'uint'),
  rg8sint: format(2, 1, 'sint'),
  r16uint: format(1, 2, 'uint'),
  r16sint: format(1, 2, 'sint'),
  r16float: format(1, 2, 'float'),
  rg16uint: format(2, 2, 'uint'),
  rg16sint: format(2, 2, 'sint'),
  rg16float: format(2, 2, 'float'),
  'rgba8unorm-srgb': { ...format(4, 1, 'unorm'), srgb: true } as TexelLayout,
  'bgra8unorm-srgb': { ...format(4, 1, 'unorm'), bgra: true, srgb: true } as TexelLayout,
  depth32float: format(1, 4, 'float'),
  depth16unorm: format(1, 2, 'unorm'),
};

/** A format that a storage texture can have. */
export type StorageFormat = keyof typeof storageFormats;

/** The scalar type that a kernel sees in texels of a format. */
export type TexelOf<F extends TextureFormat> = F extends `${string}uint`
  ? 'u32'
  : F extends `${string}sint`
    ? 'i32'
    : 'f32';

export const texelOf = <F extends TextureFormat>(name: F): TexelOf<F> =>
  (name.endsWith('uint') ? 'u32' : name.endsWith('sint') ? 'i32' : 'f32') as TexelOf<F>;

export const isStorageFormat = (name: string): name is StorageFormat => Object.hasOwn(storageFormats, name);

export const isDepthFormat = (name: TextureFormat): boolean => name.startsWith('depth');

/** A texel format, by its WebGPU name. */
export type TextureFormat = keyof typeof textureFormats;

export const texelSize = (name: TextureFormat): number => textureFormats[name].channels * textureFormats[name].bytes;

/** A texture's extent and format, in WebGPU's words. */
export interface TextureDescription {
  readonly width: number;
  readonly height: number;
  readonly format: TextureFormat;
  /** `2d` by default. Arrays and cubes are 2D textures with layers, six to a cube. */
  readonly dimension?: '1d' | '2d' | '3d';
  /** 1 by default. */
  readonly depthOrArrayLayers?: number;
  /** 1 by default. */
  readonly mipLevelCount?: number;
  /** 1 by default. */
  readonly sampleCount?: 1 | 4;
}

export interface MipLevel {
  readonly width: number;
  readonly height: number;
  readonly planes: number;
  /** How many texels come before it. */
  readonly first: number;
}

export function levelsOf(texture: TextureDescription): MipLevel[] {
  const { dimension, depthOrArrayLayers: depth = 1, mipLevelCount = 1, sampleCount = 1 } = texture;
  let texels = 0;
  return Array.from({ length: mipLevelCount }, (_, level) => {
    const halved = (side: number): number => Math.max(1, side >> level);
    const [width, height, first] = [halved(texture.width), halved(texture.height), texels];
    const planes = dimension === '3d' ? halved(depth) : depth * sampleCount;
    texels += width * height * planes;
    return { width, height, planes, first };
  });
}

export const texelCount = (texture: TextureDescription): number =>
  levelsOf(texture).reduce((sum, { width, height, planes }) => sum + width * height * planes, 0);

export const textureBytes = (texture: TextureDescription): number => texelCount(texture) * texelSize(texture.format);

/** One mip level as a texture by itself, and where its bytes lie. Without a `level`, the whole texture. */
export function viewAt(
  texture: TextureDescription,
  level: number | undefined,
): TextureDescription & { readonly range: [start: number, end: number] } {
  const chosen = level === undefined ? undefined : levelsOf(texture)[level];
  if (chosen === undefined) return { ...texture, range: [0, textureBytes(texture)] };
  const { width, height, planes, first } = chosen;
  const view = { ...texture, width, height, mipLevelCount: 1, depthOrArrayLayers: planes / (texture.sampleCount ?? 1) };
  const start = first * texelSize(texture.format);
  return { ...view, range: [start, start + textureBytes(view)] };
}

type Viewed = Pick<TextureSlot, 'dimension'>;

export const isArrayed = ({ dimension }: Viewed): boolean => dimension === '2d-array' || dimension === 'cube-array';

export const isCube = ({ dimension }: Viewed): boolean => dimension === 'cube' || dimension === 'cube-array';

/** How many components its size has. */
export const sidesOf = ({ dimension }: Viewed): 1 | 2 | 3 => (dimension === '1d' ? 1 : dimension === '3d' ? 3 : 2);

/** How many components its coordinates have. A cube's are a direction. */
export const axesOf = (slot: Viewed): 1 | 2 | 3 => (isCube(slot) ? 3 : sidesOf(slot));

/** The name of a binding's type in WGSL, without its template. */
export const textureTypeName = ({ dimension, format, depth, multisampled }: Partial<TextureSlot>): string =>
  [
    'texture',
    format && 'storage',
    depth && 'depth',
    multisampled && 'multisampled',
    dimension?.replace('-', '_') ?? '2d',
  ]
    .filter((part) => part !== undefined)
    .join('_');

export const filters = ['nearest', 'linear'] as const;
export const addressModes = ['clamp-to-edge', 'repeat', 'mirror-repeat'] as const;

/** Each takes the reference first, and then the texel. */
export const comparisons = {
  never: () => false,
  less: (a, b) => a < b,
  equal: (a, b) => a === b,
  'less-equal': (a, b) => a <= b,
  greater: (a, b) => a > b,
  'not-equal': (a, b) => a !== b,
  'greater-equal': (a, b) => a >= b,
  always: () => true,
} satisfies Record<string, (reference: number, texel: number) => boolean>;

/** A sampler: plain data, passed to a dispatch. The optional fields are WebGPU's. */
export interface Sampler {
  readonly filter: 'nearest' | 'linear';
  readonly address: 'clamp-to-edge' | 'repeat' | 'mirror-repeat';
  /** For levels of detail above 0. By default it is `filter`. */
  readonly minFilter?: Sampler['filter'];
  /** Between mip levels. By default it is `nearest`. */
  readonly mipmapFilter?: Sampler['filter'];
  /** By default it is `address`. */
  readonly addressModeV?: Sampler['address'];
  /** By default it is `address`. */
  readonly addressModeW?: Sampler['address'];
  /** 0 by default. */
  readonly lodMinClamp?: number;
  /** 32 by default. */
  readonly lodMaxClamp?: number;
  /** Makes it a comparison sampler. */
  readonly compare?: keyof typeof comparisons;
}

/** A sampler that suits a binding, for when nothing says which. */
export const usualSampler = ({ sampling }: SamplerSlot): Sampler => ({
  filter: sampling === 'non-filtering' ? 'nearest' : 'linear',
  address: 'clamp-to-edge',
  ...(sampling === 'comparison' && { compare: 'less' }),
});

/** A texture that suits a binding, for when only its first two sides are known. */
export function textureFor(
  slot: TextureSlot,
  width: number,
  height: number,
  format: TextureFormat,
): TextureDescription {
  const { dimension, multisampled } = slot;
  return {
    width,
    height,
    format,
    ...((dimension === '1d' || dimension === '3d') && { dimension }),
    ...(isCube(slot) && { depthOrArrayLayers: 6 }),
    ...(multisampled === true && { sampleCount: 4 }),
  };
}
