/** `isokernel/kernels`: the kernel library. Each kernel is a function that gives a `Gpu` program, with its `family`. */
export { matmul, type MatmulBuffers, type MatmulOptions } from './matmul/matmul.js';
export type { MatmulShape, MatmulTiling } from './matmul/tiling.js';
export type { Monoid, Operator } from './collective/operator.js';
export { argmax, type AxisOptions, reduce, type ReduceOptions } from './reduce.js';
export { scan, type ScanOptions } from './scan.js';
export { type ActivationOptions, gelu, swiglu } from './model/activation.js';
export { embed, type EmbedOptions } from './model/embed.js';
export { writeCache, type WriteCacheOptions } from './model/cache.js';
export { matvec, type MatvecOptions } from './linear/matvec.js';
export { linear, type LinearBuffers, type LinearOptions } from './linear/linear.js';
export { gatedLinear, type GatedLinearBuffers, type GatedLinearOptions } from './linear/gated.js';
export { qkv, type QkvBuffers, type QkvOptions } from './linear/qkv.js';
export { project, type Projection, type ProjectOptions } from './linear/project.js';
export { type HookPlace, type LinearHook, linearHook } from './linear/hook.js';
export type { LinearTiling, MatvecTiling } from './linear/tiling.js';
export { layerNorm, type NormOptions, rmsNorm } from './model/norm.js';
export { rope, type RopeOptions } from './model/rope.js';
export { ropeTable, type RopeTableOptions } from './model/rope-table.js';
export { type RowOptions, softmax } from './model/softmax.js';
export { sort, type SortOptions } from './sort/sort.js';
export { histogram, type HistogramOptions } from './histogram.js';
export { compact, type CompactOptions } from './compact.js';
export { gather, scatter, type ScatterOptions } from './gather.js';
export { transpose, type TransposeOptions } from './transpose.js';
export { random, randomBits, type RandomOptions } from './random.js';
export { crossEntropy, type CrossEntropyOptions, type CrossEntropyShape } from './training/cross-entropy.js';
export {
  adam,
  type AdamBuffers,
  type AdamOptions,
  type AdamShape,
  type AdamState,
  adamState,
} from './training/adam.js';
export type { Epilogue } from './matmul/epilogue.js';
export { tensorMatmul, type TensorMatmulBuffers, type TensorMatmulOptions } from './tensor-matmul/tensor-matmul.js';
export type { TensorMatmulShape, TensorMatmulTiling } from './tensor-matmul/tiling.js';
export { attention, type AttentionBuffers, type AttentionOptions } from './attention/attention.js';
export { cachedAttention, type CachedAttentionOptions } from './attention/cached.js';
export type { CachedAttentionTiling } from './attention/decoding/program.js';
export type { AttentionShape } from './attention/shape.js';
export type { AttentionTiling } from './attention/tiling.js';

// Pieces of these kernels, for your own.
export { type TeamShape, Teams, teamShape } from './collective/teams.js';
export type { Packet } from './common/packet.js';
export {
  type Row,
  rowFamily,
  type RowInputs,
  rowProgram,
  type RowShape,
  type RowTerm,
  type RowTiling,
} from './model/rows.js';

// The families' types mention these, so a project that emits declarations must be able to name them.
export type { CachedAttentionShape } from './attention/cached.js';
export type { HeadShape } from './attention/shape.js';
export type { PrimitiveTiling } from './collective/tile.js';
export type { ActivationShape } from './model/activation.js';
export type { EmbedShape } from './model/embed.js';
export type { FlatTiling } from './model/flat.js';
export type { CacheShape } from './model/cache.js';
export type { GatedLinearShape } from './linear/gated.js';
export type { LinearShape } from './linear/linear.js';
export type { MatvecShape } from './linear/matvec.js';
export type { QkvShape } from './linear/qkv.js';
export type { RopeShape } from './model/rope.js';
export type { ScanTiling } from './scan.js';
export type { SortTiling } from './sort/sort.js';
export type { TransposeTiling } from './transpose.js';
