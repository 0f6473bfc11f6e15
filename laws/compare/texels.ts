/** A texture's bytes as a buffer's type, so that they can be drawn and compared like any others. */
import { type TextureFormat, textureFormats } from '../../src/ir/operations/texture.js';
import { array, type Type, vec } from '../../src/types/type.js';

/** An array of texels. Channels that are not floats are packed in plain words. */
export function texelsOf(format: TextureFormat): Type {
  const { channels, bytes, encoding } = textureFormats[format];
  const [scalar, count] =
    encoding === 'float'
      ? ([bytes === 2 ? 'f16' : 'f32', channels] as const)
      : (['u32', (channels * bytes) / 4] as const);
  return array(count === 1 ? scalar : vec(count as 2 | 4, scalar));
}
