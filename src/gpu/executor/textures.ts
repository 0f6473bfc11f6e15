/** WebGPU's rules for textures and samplers, held to on every back end. A page that has neither never loads this. */
import type { Limits } from '../../ir/abilities.js';
import type { SamplerSlot, TextureSlot } from '../../ir/kernel.js';
import type { Sampler, TextureDescription } from '../../ir/operations/texture.js';
import {
  addressModes,
  comparisons,
  filters,
  isArrayed,
  isCube,
  isDepthFormat,
  textureBytes,
  textureFormats,
  textureTypeName,
  viewAt,
  texelOf,
} from '../../ir/operations/texture.js';
import { viewOf } from '../../types/pack.js';
import type { Bound } from '../command.js';
import { gpuError, invalidArgument } from '../error.js';
import { type OpenDevice, resourceOf } from './registry.js';
import { assertWithin, misfit } from './validate.js';

export { textureBytes };

const multisampledFormats = /^((r|rg|rgba|bgra)(8(unorm(-srgb)?|[us]int)|16\w+)|r32float|depth\w+)$/;

/** What is wrong with a texture whose counts are whole numbers, if anything. */
export function shapeFault(texture: TextureDescription): string | undefined {
  const { width, height, format, dimension = '2d', depthOrArrayLayers: depth = 1 } = texture;
  const { mipLevelCount = 1, sampleCount = 1 } = texture;
  if (!['1d', '2d', '3d'].includes(dimension)) return `A texture's dimension is 1d, 2d or 3d; got ${dimension}`;
  if (dimension === '1d' && height * depth > 1) return 'A 1D texture has a height of 1, and one layer';
  if (dimension !== '2d' && isDepthFormat(format)) return 'A depth texture must be 2D';
  const longest = dimension === '1d' ? 1 : Math.max(width, height, dimension === '3d' ? depth : 1);
  const most = 32 - Math.clz32(longest);
  if (mipLevelCount > most) return `This texture's mipLevelCount can be at most ${most}; got ${mipLevelCount}`;
  if (sampleCount === 1) return undefined;
  if ((sampleCount as unknown) !== 4) return `A texture's sampleCount is 1 or 4; got ${sampleCount}`;
  if (dimension !== '2d' || depth * mipLevelCount > 1)
    return 'A multisampled texture is 2D, with one layer and one mip level';
  return multisampledFormats.test(format) ? undefined : `A texture of ${format} cannot be multisampled`;
}

/** The description alone, without the fields that are undefined. */
export function validDescription(given: TextureDescription, limits: Limits): TextureDescription {
  const { width, height, format, dimension, depthOrArrayLayers, mipLevelCount, sampleCount } = given;
  const counts = [
    ['side', width],
    ['side', height],
    ['depthOrArrayLayers', depthOrArrayLayers ?? 1],
    ['mipLevelCount', mipLevelCount ?? 1],
  ] as const;
  for (const [name, count] of counts) {
    if (!Number.isInteger(count) || count < 1)
      throw invalidArgument(`A texture's ${name} must be a whole number, 1 or more; got ${String(count)}.`);
    assertWithin(limits, 'textureSize', count, `A texture's ${name}`);
  }
  const fault = Object.hasOwn(textureFormats, format)
    ? shapeFault(given)
    : `Unknown texture format "${format}". There are ${Object.keys(textureFormats).join(', ')}`;
  if (fault !== undefined) throw invalidArgument(`${fault}.`);
  const optional = Object.entries({ dimension, depthOrArrayLayers, mipLevelCount, sampleCount });
  return { width, height, format, ...Object.fromEntries(optional.filter(([, value]) => value !== undefined)) };
}

export function assertFills(texture: TextureDescription, bytes: Uint8Array): void {
  const [{ width, height, format }, size] = [texture, textureBytes(texture)];
  if (bytes.length !== size)
    throw gpuError(
      'out-of-range',
      `This ${width} by ${height} ${format} texture takes ${size} bytes; got ${bytes.length}.`,
    );
  if (format !== 'depth32float') return;
  // WebGPU can write these only by drawing, which clamps them.
  for (let offset = 0, view = viewOf(bytes); offset < size; offset += 4) {
    const depth = view.getFloat32(offset, true);
    if (!(depth >= 0 && depth <= 1))
      throw gpuError('out-of-range', `A depth must be from 0 to 1, and texel ${offset / 4} is ${depth}.`);
  }
}

/** What a binding needs that the texture lacks, if anything. */
export function textureMisfit(slot: TextureSlot, texture: TextureDescription): string | undefined {
  const { width, height, format, dimension = '2d', depthOrArrayLayers: layers = 1 } = texture;
  if (slot.format === undefined ? texelOf(format) !== slot.texel : format !== slot.format)
    return `a texture of ${slot.format ?? slot.texel} texels, and got one of ${format}`;
  if (slot.depth === true && !isDepthFormat(format)) return `a depth texture, and got one of ${format}`;
  const wanted = slot.dimension === '1d' || slot.dimension === '3d' ? slot.dimension : '2d';
  if (dimension !== wanted) return `a texture whose dimension is ${wanted}, and got a ${dimension} one`;
  const [samples, { sampleCount = 1, mipLevelCount = 1 }] = [slot.multisampled === true ? 4 : 1, texture];
  if (sampleCount !== samples) return `a texture whose sampleCount is ${samples}, and got ${sampleCount}`;
  if (slot.format !== undefined && mipLevelCount > 1)
    return `one mip level, as texture.level(0) is, and got ${mipLevelCount}`;
  if (isCube(slot) && width !== height) return `a cube, whose faces are square, and got ${width} by ${height}`;
  const unit = isCube(slot) ? 6 : 1;
  if (dimension === '3d' || (isArrayed(slot) ? layers % unit === 0 : layers === unit)) return undefined;
  const count = `${isArrayed(slot) ? 'a multiple of ' : ''}${unit}`;
  return `a ${textureTypeName(slot)}, whose depthOrArrayLayers is ${count}, and got ${layers}`;
}

/** The values that each of a sampler's named fields may have. */
export const samplerChoices = {
  filter: filters,
  address: addressModes,
  minFilter: filters,
  mipmapFilter: filters,
  addressModeV: addressModes,
  addressModeW: addressModes,
  compare: Object.keys(comparisons),
} satisfies Partial<Record<keyof Sampler, readonly string[]>>;

export const samplerFields = [...Object.keys(samplerChoices), 'lodMinClamp', 'lodMaxClamp'] as (keyof Sampler)[];

/** What a binding needs that the sampler lacks, if anything. */
export function samplerMisfit({ sampling }: SamplerSlot, sampler: Partial<Sampler>): string | undefined {
  const { filter, address, minFilter, mipmapFilter, lodMinClamp = 0, lodMaxClamp = 32, compare } = sampler;
  if (filter === undefined || address === undefined)
    return "a sampler: { filter: 'nearest' | 'linear', address: 'clamp-to-edge' | 'repeat' | 'mirror-repeat' }";
  for (const [name, choices] of Object.entries<readonly unknown[]>(samplerChoices)) {
    const value = sampler[name as keyof Sampler];
    if (value !== undefined && !choices.includes(value))
      return `a sampler whose ${name} is ${choices.join(' or ')}, and got ${value}`;
  }
  if (![lodMinClamp, lodMaxClamp].every(Number.isFinite) || lodMinClamp < 0 || lodMaxClamp < lodMinClamp)
    return 'a sampler with 0 <= lodMinClamp <= lodMaxClamp';
  if ((sampling === 'comparison') !== (compare !== undefined))
    return compare === undefined
      ? "a comparison sampler: give it a compare, such as 'less'"
      : 'a sampler with no compare';
  if (sampling === 'non-filtering' && [filter, minFilter, mipmapFilter].includes('linear'))
    return 'a sampler whose filters are all nearest, since it reads a texture of integers or depths';
  return undefined;
}

export function resolveHandle(
  device: OpenDevice,
  slot: TextureSlot | SamplerSlot,
  bound: Bound,
): Bound<unknown, unknown> {
  if (slot.space === 'sampler') {
    const given: Partial<Sampler> = bound.kind === 'sampler' ? bound.sampler : {};
    const needs = samplerMisfit(slot, given);
    if (needs !== undefined) throw misfit(slot, needs);
    // Drivers get the known fields alone, in one order.
    const fields = samplerFields.flatMap((name) => (given[name] === undefined ? [] : [[name, given[name]]]));
    return { kind: 'sampler', sampler: Object.fromEntries(fields) as Sampler };
  }
  if (bound.kind !== 'texture') throw misfit(slot, 'a texture');
  const { native } = resourceOf('texture', bound.texture, device);
  const [{ level }, { mipLevelCount = 1 }] = [bound, bound.texture];
  if (level !== undefined && !(Number.isInteger(level) && level >= 0 && level < mipLevelCount))
    throw misfit(slot, `a mip level from 0 to ${mipLevelCount - 1}, and got ${level}`);
  const needs = textureMisfit(slot, viewAt(bound.texture, level));
  if (needs !== undefined) throw misfit(slot, needs);
  return { kind: 'texture', texture: native, level };
}
