/** Matches what was bound with the shader's bindings, in the forms that the evaluator takes. */
import type { BoundedResource } from '../../interpreters/cpu/bounded.js';
import { channelOffset, encodeChannel } from '../../interpreters/cpu/compile/memory/texels.js';
import type { Binding, BufferSlot, TextureSlot } from '../../src/ir/kernel.js';
import {
  type Sampler,
  texelSize,
  textureBytes,
  type TextureDescription,
  type TextureFormat,
  textureFormats,
} from '../../src/ir/operations/texture.js';
import { isRuntimeSized } from '../../src/types/inspect.js';
import { byteSize, roundUp, runtimeLength } from '../../src/types/layout.js';
import { viewOf } from '../../src/types/pack.js';
import { type Bound, type Capture, type Contents, mostBytes, reasons, type ViewShape } from '../capture/capture.js';

export interface Matched {
  readonly slot: Binding;
  /** The program's label for the buffer or the view. */
  readonly label: string;
  readonly resource: BoundedResource;
  /** What the device left there. */
  readonly after?: Uint8Array;
  /** Whether the evaluator has no bounds for how the device filters this texture, or with this sampler. */
  readonly isApproximate?: boolean;
}

/** A binding may be longer than its type, as a padded uniform is. The shader sees whole elements only. */
function bufferOf({ type }: BufferSlot, { before, after }: Contents): Pick<Matched, 'resource' | 'after'> {
  const size = byteSize(type, isRuntimeSized(type) ? runtimeLength(type, before.length) : 0);
  const fitted = (bytes: Uint8Array): Uint8Array => {
    if (bytes.length >= size) return bytes.subarray(0, size);
    const padded = new Uint8Array(roundUp(size, 4));
    padded.set(bytes);
    return padded.subarray(0, size);
  };
  return { resource: { bytes: fitted(before) }, after: after && fitted(after) };
}

/** A format that holds the loaded texels without loss: the texture's own, or else one of 32 bits a channel. */
function formatFor({ depth }: TextureSlot, { format, texel, isSwizzled }: ViewShape): TextureFormat {
  if (Object.hasOwn(textureFormats, format) && !format.endsWith('srgb') && !isSwizzled) return format as TextureFormat;
  return depth === true
    ? 'depth32float'
    : ({ f32: 'rgba32float', u32: 'rgba32uint', i32: 'rgba32sint' } as const)[texel];
}

function encoded(loaded: Uint8Array, texel: ViewShape['texel'], format: TextureFormat): Uint8Array {
  const [layout, size, count] = [textureFormats[format], texelSize(format), loaded.length / 16];
  const bytes = new Uint8Array(count * size);
  const [from, to] = [viewOf(loaded), viewOf(bytes)];
  const read = ({ f32: 'getFloat32', u32: 'getUint32', i32: 'getInt32' } as const)[texel];
  for (let at = 0; at < count; at++)
    for (let channel = 0; channel < layout.channels; channel++)
      encodeChannel(layout, to, at * size + channelOffset(layout, channel), from[read](16 * at + 4 * channel, true));
  return bytes;
}

function descriptionOf(shape: ViewShape, format: TextureFormat): TextureDescription {
  const { width, height, depthOrArrayLayers, mipLevelCount, sampleCount } = shape;
  const dimension = shape.dimension === '1d' || shape.dimension === '3d' ? shape.dimension : '2d';
  return { width, height, depthOrArrayLayers, mipLevelCount, dimension, sampleCount, format };
}

/** A shader cannot tell what a write-only texture held, so one that could not be read back is evaluated as zeros. */
function blankFor(slot: Binding, shape: ViewShape | undefined): BoundedResource | undefined {
  if (slot.space !== 'texture' || slot.access !== 'write' || slot.format === undefined || shape === undefined)
    return undefined;
  const description = descriptionOf(shape, slot.format);
  const size = textureBytes(description);
  return size > mostBytes ? undefined : { ...description, bytes: new Uint8Array(size) };
}

function textureOf(
  slot: TextureSlot,
  { shape, before, after }: Bound & { kind: 'texture' },
): Omit<Matched, 'slot' | 'label'> {
  const format = slot.format ?? formatFor(slot, shape);
  const bytes = encoded(before, shape.texel, format);
  return {
    resource: { ...descriptionOf(shape, format), bytes },
    after: after === before ? bytes : after && encoded(after, shape.texel, format),
    isApproximate: format !== shape.format,
  };
}

const samplerOf = (given: GPUSamplerDescriptor): Sampler => ({
  filter: given.magFilter ?? 'nearest',
  minFilter: given.minFilter ?? 'nearest',
  mipmapFilter: given.mipmapFilter,
  address: given.addressModeU ?? 'clamp-to-edge',
  addressModeV: given.addressModeV ?? 'clamp-to-edge',
  addressModeW: given.addressModeW ?? 'clamp-to-edge',
  lodMinClamp: given.lodMinClamp,
  lodMaxClamp: given.lodMaxClamp,
  compare: given.compare,
});

/** What is bound to a binding, or why that is not known. */
export function matchBinding(slot: Binding, { bindings, immediates }: Capture): Matched | string {
  if (slot.space === 'uniform' && slot.immediate === true)
    return { slot, label: '', ...bufferOf(slot, { before: immediates }) };
  const bound = bindings.find(({ group, binding }) => group === slot.group && binding === slot.binding);
  if (bound === undefined) return reasons.early;
  const { label } = bound;
  if (bound.kind === 'unread') {
    const resource = blankFor(slot, bound.shape);
    return resource ? { slot, label, resource } : `${slot.name} could not be read back: ${bound.reason}`;
  }
  if (bound.kind === 'sampler')
    return {
      slot,
      label,
      resource: samplerOf(bound.descriptor),
      isApproximate: (bound.descriptor.maxAnisotropy ?? 1) > 1,
    };
  return {
    slot,
    label,
    ...(bound.kind === 'texture' ? textureOf(slot as TextureSlot, bound) : bufferOf(slot as BufferSlot, bound)),
  };
}
