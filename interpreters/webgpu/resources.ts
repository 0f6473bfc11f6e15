/** The driver's buffers and textures. */
import type { Eventually } from '../../src/gpu/command.js';
import type { TextureSlot } from '../../src/ir/kernel.js';

/** WebGPU's flags. Their named constants are globals, which Node does not have. */
export const Usage = {
  mapRead: 0x1,
  mapWrite: 0x2,
  copySource: 0x4,
  copyTarget: 0x8,
  index: 0x10,
  vertex: 0x20,
  uniform: 0x40,
  storage: 0x80,
  indirect: 0x100,
  queryResolve: 0x200,
} as const;

/** Can be bound in any way, and copied. */
export const GENERAL_USAGE = Usage.copySource | Usage.copyTarget | Usage.uniform | Usage.storage | Usage.indirect;

export interface Resource<Native extends { destroy(): void }> {
  /** Never used again, so that a cache keyed by it cannot go stale. */
  readonly id: number;
  readonly native: Native;
  readonly bytes: number;
  /** The caller's own: it may be destroyed, mapped or wrongly made, so the device has the last word on each use. */
  readonly foreign: boolean;
  /** The number of the last batch that used it. */
  batch: number;
  freed: boolean;
}

export type Buffer = Resource<GPUBuffer>;

export interface Texture extends Resource<GPUTexture> {
  readonly isUnfilterable: boolean;
  view(slot: TextureSlot, level: number | undefined): GPUTextureView;
  write(bytes: Uint8Array): Promise<void>;
  read(): Eventually<Uint8Array>;
}

let lastId = 0;

export const resource = <Native extends { destroy(): void }>(
  native: Native,
  bytes: number,
  foreign = false,
): Resource<Native> => ({
  id: ++lastId,
  native,
  bytes,
  foreign,
  batch: 0,
  freed: false,
});
