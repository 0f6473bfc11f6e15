/** How textures and samplers are laid out and bound. It comes with the passes, so a simple page never loads it. */
import type { Bound } from '../../../src/gpu/command.js';
import type { BindingSlot, SamplerSlot, TextureSlot } from '../../../src/ir/kernel.js';
import type { Buffer, Texture } from '../resources.js';

type Argument = Bound<Buffer, Texture>;

/** `plain` is for a texture that cannot be filtered, or a sampler that does not filter. */
export function entryOf(slot: TextureSlot | SamplerSlot, plain: boolean): Partial<GPUBindGroupLayoutEntry> {
  if (slot.space === 'sampler') return { sampler: { type: slot.sampling ?? (plain ? 'non-filtering' : 'filtering') } };
  const { dimension: viewDimension, multisampled = false } = slot;
  if (slot.format !== undefined) {
    const access = slot.access === 'read-write' ? slot.access : (`${slot.access}-only` as const);
    return { storageTexture: { format: slot.format, access, viewDimension } };
  }
  const sampleTypes = {
    f32: plain || multisampled ? 'unfilterable-float' : 'float',
    i32: 'sint',
    u32: 'uint',
  } as const;
  return {
    texture: { sampleType: slot.depth === true ? 'depth' : sampleTypes[slot.texel], viewDimension, multisampled },
  };
}

const isUnfilterable = (each: Argument): boolean => each.kind === 'texture' && each.texture.isUnfilterable;

const isPlain = (each: Argument): boolean =>
  isUnfilterable(each) || (each.kind === 'sampler' && !Object.values(each.sampler).includes('linear'));

/** The positions that need a `plain` entry. There are none unless some texture cannot be filtered. */
export const plainAmong = (args: readonly Argument[]): number[] =>
  args.some(isUnfilterable) ? args.flatMap((each, i) => (isPlain(each) ? [i] : [])) : [];

export function resourceOf(
  device: GPUDevice,
  argument: Extract<Argument, { readonly kind: 'texture' | 'sampler' }>,
  slot: BindingSlot | undefined,
): GPUBindingResource {
  if (argument.kind === 'texture') return argument.texture.view(slot as TextureSlot, argument.level);
  const { filter, address, ...rest } = argument.sampler;
  return device.createSampler({
    magFilter: filter,
    minFilter: filter,
    addressModeU: address,
    addressModeV: address,
    addressModeW: address,
    ...rest,
  });
}
