/** One channel of a texel, to and from its bytes. */
import type { TexelLayout } from '../../../../src/ir/operations/texture.js';
import { scalarInfo } from '../../../../src/types/scalars.js';

/** The integer that stands for 1 in a normalised channel, or 0 if the channel is not normalised. */
export const scaleOf = ({ encoding, bytes }: TexelLayout): number =>
  encoding === 'unorm' ? 2 ** (8 * bytes) - 1 : encoding === 'snorm' ? 127 : 0;

/** Where in its texel a channel is kept, counting red, green, blue and alpha from 0. */
export const channelOffset = ({ bytes, bgra }: TexelLayout, channel: number): number =>
  bytes * (bgra === true && channel % 2 === 0 ? 2 - channel : channel);

export function decodeChannel(layout: TexelLayout, view: DataView, offset: number): number {
  const { bytes, encoding } = layout;
  if (encoding === 'float') return scalarInfo[bytes === 4 ? 'f32' : 'f16'].read(view, offset) as number;
  const bits =
    bytes === 4 ? view.getUint32(offset, true) : bytes === 2 ? view.getUint16(offset, true) : view.getUint8(offset);
  const spare = 32 - 8 * bytes;
  const integer = encoding === 'sint' || encoding === 'snorm' ? (bits << spare) >> spare : bits;
  return scaleOf(layout) === 0 ? integer : Math.fround(Math.max(integer / scaleOf(layout), -1));
}

/** A value outside the channel's range is clamped to it. */
export function encodeChannel(layout: TexelLayout, view: DataView, offset: number, value: number): void {
  const { bytes, encoding } = layout;
  if (encoding === 'float') return scalarInfo[bytes === 4 ? 'f32' : 'f16'].write(view, offset, value);
  const scale = scaleOf(layout);
  const high = scale > 0 ? scale : 2 ** (8 * bytes - (encoding === 'sint' ? 1 : 0)) - 1;
  const low = encoding === 'sint' ? -high - 1 : encoding === 'snorm' ? -high : 0;
  const integer = Math.max(low, Math.min(scale > 0 ? Math.floor(0.5 + scale * value) : value, high));
  if (bytes === 4) view.setUint32(offset, integer, true);
  else if (bytes === 2) view.setUint16(offset, integer, true);
  else view.setUint8(offset, integer);
}
