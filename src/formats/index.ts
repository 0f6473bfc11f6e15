/** Files of tensors (GGUF, safetensors, .npy and .npz), and GGML's block types. Runs in Node and in browsers. */
export { type BlockType, blockTypes } from './blocks.js';
export { decodeBlocks } from './decode.js';
export { FormatError } from './error.js';
export type { WeightRotation } from './in-kernel/rotation.js';
export { parseJson } from './json.js';
export { encodeNpy } from './npy.js';
export { type OpenOptions, openTensors } from './open.js';
export type { ByteSource, FileInput } from './source.js';
export type { MetadataValue, Tensor, TensorFile } from './tensor.js';
export type { SubnormalInteger } from './in-kernel/fields.js';
export {
  blockLevels,
  blockSize,
  type DecodedWeights,
  decodeWeights,
  type SubBlock,
  weightOffsets,
  weightRows,
  type WeightRows,
  workgroupWeights,
  type WorkgroupWeights,
} from './weights.js';
export { weightWords } from './words.js';
export { readWgsl, type ReadWgslOptions } from '../wgsl/read.js';
export type { IncludeResolver } from '../wgsl/syntax/preprocess.js';
