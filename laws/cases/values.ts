/** A case's bytes as the host values that a family's functions take. */
import {
  blocksOf,
  type BufferDescription,
  type BufferDescriptions,
  describedIn,
  typeOf,
} from '../../src/family/buffers.js';
import { blockFormats } from '../../src/formats/blocks.js';
import { decodeBlocks } from '../../src/formats/decode.js';
import { orInvalid } from '../../src/gpu/device/buffer.js';
import { unpack } from '../../src/types/pack.js';
import type { Bytes } from './inputs.js';

export function decode(description: BufferDescription, bytes: Uint8Array): unknown {
  const blocks = blocksOf(description);
  if (blocks === undefined) return orInvalid(unpack(typeOf(description), bytes), 'Cannot read a buffer');
  const format = blockFormats[blocks];
  const weights = decodeBlocks(blocks, bytes.subarray(0, bytes.length - (bytes.length % format.bytes)));
  return weights.subarray(0, 'length' in description ? description.length : undefined);
}

/** The values of the buffers that `bytes` has. Each is decoded when first read: a large output's sentinels never are. */
export function valuesOf(descriptions: BufferDescriptions, bytes: Bytes): never {
  const values = {};
  for (const [name, description] of describedIn(descriptions)) {
    const own = bytes[name];
    let value: unknown;
    if (own !== undefined)
      Object.defineProperty(values, name, { enumerable: true, get: () => (value ??= decode(description, own)) });
  }
  // Whatever types the family gave its functions, these are the values of them.
  return values as never;
}
