/** A texture on a device. */
import { defer } from '../../free/free.js';
import type { TextureFormat } from '../../ir/operations/texture.js';
import { bytesOf } from './buffer.js';
import type { TextureHandle } from '../command.js';
import { type Gpu, send } from '../program.js';

/** One mip level of a texture, which a dispatch takes in the place of a texture. */
export interface TextureLevel<F extends TextureFormat = TextureFormat> {
  readonly of: DeviceTexture<F>;
  readonly level: number;
}

/**
 * A texture. It is freed when the region that made it ends. Its bytes go by mip level, then by layer, slice or sample,
 * then by row, with no padding.
 */
export class DeviceTexture<F extends TextureFormat = TextureFormat> {
  /** @internal */
  constructor(
    readonly handle: TextureHandle & { readonly format: F },
    private readonly release: Gpu<void>,
  ) {}

  /** The texels, once all earlier commands are done. */
  readBytes(): Gpu<Uint8Array> {
    return send({ tag: 'ReadTexture', texture: this.handle });
  }

  /** Overwrites every texel. */
  writeBytes(view: ArrayBufferView): Gpu<void> {
    return defer(() => send({ tag: 'WriteTexture', texture: this.handle, bytes: bytesOf(view) }));
  }

  /** One mip level, to bind by itself. A dispatch may read one level of a texture and write another. */
  level(level: number): TextureLevel<F> {
    return { of: this, level };
  }

  /** Frees it now, ahead of its region. */
  free(): Gpu<void> {
    return defer(() => this.release);
  }
}
