/** A texture as one workgroup sees it, and the values of its channels with their bounds. */
import type { TextureSlot } from '../../../../src/ir/kernel.js';
import type { MipLevel, TexelLayout } from '../../../../src/ir/operations/texture.js';
import { levelsOf, texelSize, textureFormats } from '../../../../src/ir/operations/texture.js';
import type { Id } from '../../../../src/ir/statement.js';
import { viewOf } from '../../../../src/types/pack.js';
import { scalarInfo } from '../../../../src/types/scalars.js';
import { skipped } from '../../machine/coverage.js';
import type { Memory, Texture } from '../../machine/memory.js';
import { Estimate } from '../../machine/shadows.js';
import type { Workgroup } from '../../machine/workgroup.js';
import type { Context } from '../context.js';
import { channelOffset, decodeChannel, scaleOf } from './texels.js';

export interface Image {
  readonly slot: TextureSlot;
  readonly memory: Memory;
  readonly layout: TexelLayout;
  /** In bytes. */
  readonly texelSize: number;
  readonly levels: readonly [MipLevel, ...MipLevel[]];
  readonly view: DataView;
}

export const slotOf = (context: Context, id: Id): TextureSlot => context.symbols.globals.get(id) as TextureSlot;

export const memoryOf = (context: Context, id: Id, { memories }: Workgroup): Memory =>
  memories[context.memories.get(id) as number] as Memory;

export function imageOf(context: Context, id: Id, group: Workgroup): Image {
  const memory = memoryOf(context, id, group);
  const texture = memory.texture as Texture;
  return {
    slot: slotOf(context, id),
    memory,
    layout: textureFormats[texture.format],
    texelSize: texelSize(texture.format),
    levels: levelsOf(texture) as [MipLevel],
    view: viewOf(memory.bytes),
  };
}

/** A texel's index, counted as the bytes go. */
export const texelIndex = ({ first, width, height }: MipLevel, x: number, y: number, plane: number): number =>
  first + (plane * height + y) * width + x;

export const ulp = scalarInfo.f32.epsilon;

const linearOf = (srgb: number): number => (srgb <= 0.04045 ? srgb / 12.92 : ((srgb + 0.055) / 1.055) ** 2.4);

/** Scratch space, which `readChannel` gives. */
export const channel = new Estimate();

export function readChannel({ dispatch }: Workgroup, image: Image, texel: number, index: number): Estimate {
  const { layout, memory } = image;
  if (index >= layout.channels) return channel.set(index === 3 ? 1 : 0);
  const offset = texel * image.texelSize + channelOffset(layout, index);
  const [stored, shadow] = [decodeChannel(layout, image.view, offset), memory.shadowAt(offset, 0)];
  const isSrgb = layout.srgb === true && index < 3;
  const value = isSrgb ? Math.fround(linearOf(stored)) : stored;
  if (!dispatch.bounded) return channel.set(value, shadow === skipped ? skipped : 0);
  if (shadow < 0 || scaleOf(layout) === 0) return channel.set(value, shadow);
  // A device's sRGB curve may be off by half a step of the stored value.
  return channel.set(
    value,
    isSrgb ? linearOf(stored + shadow + 0.5 / 255) - value : shadow + 3 * ulp * Math.abs(value),
  );
}
