/** `isokernel`: types, the shader language and `Gpu` programs. It is pure, and loads no back end. */

export { array, atomic, bf16, bool, f16, f32, fragment, i32, mat, struct, u32, u64, vec } from './types/type.js';
export type {
  ArrayType,
  Atomic,
  Float,
  Half,
  FragmentType,
  Integer,
  Matrix,
  Scalar,
  StructType,
  Type,
  Vector,
} from './types/type.js';
export type { Host, HostInput } from './types/host.js';
export { type Layout, layoutOf, std140 } from './types/layout.js';
export { sameType } from './types/inspect.js';
export { isFloat } from './types/scalars.js';
export { codecOf } from './types/codec.js';
export { pack, unpack } from './types/pack.js';

export type { Abilities, LanguageExtension, Limits, MatrixShape } from './ir/abilities.js';
export { checkKernel } from './ir/check/index.js';
export { kernelCodec } from './ir/json/codec.js';
export { hashKernel } from './ir/json/hash.js';
export { type Finding, type FindingKind, showFinding } from './ir/finding.js';
export { bindingsOf, type BindingSlot, type Hints, type Kernel } from './ir/kernel.js';
export type { SourceLocation } from './ir/statement.js';
export type { Sampler, StorageFormat, TextureFormat } from './ir/operations/texture.js';

export {
  type Bindings,
  type Handles,
  inout,
  input,
  output,
  sampledTexture,
  sampler,
  storageTexture,
  uniform,
} from './shader/bindings.js';
export type { Bundle, Container } from './shader/expressions/bundle.js';
export { capture, type Captured } from './shader/expressions/capture.js';
export { constantOf } from './shader/expressions/constant.js';
export {
  breakOut,
  choose,
  continueLoop,
  fold,
  forRange,
  loop,
  returnEarly,
  scope,
  switchOn,
  unroll,
  when,
  whileLoop,
} from './shader/statements/control.js';
export { assert, print, type PrintOptions } from './shader/statements/debug.js';
export { discard } from './shader/slips/discard.js';
export type { Exp, Index, Operand } from './shader/expressions/exp-types.js';
export { loadFragment, multiplyFragments, storeFragment } from './shader/statements/fragments.js';
export { fn, procedure } from './shader/functions.js';
export {
  globalId,
  laneId,
  localId,
  localIndex,
  splitSubgroup,
  subgroupCount,
  subgroupId,
  subgroupSize,
  workgroupCount,
  workgroupId,
} from './shader/expressions/ids.js';
export { kernel, type KernelOptions } from './shader/kernel.js';
export { type FirstOperand, literal } from './shader/expressions/literal.js';
export { make, table, type Value } from './shader/expressions/make.js';
export {
  barrier,
  commitCopies,
  copyAsync,
  define,
  pointer,
  privateMemory,
  registers,
  variable,
  waitCopies,
  workgroupMemory,
} from './shader/statements/memory.js';
export { Shader, type ShaderBlock, type ShaderBody, workgroupSize } from './shader/program.js';
export type { LoopRange } from './shader/statements/range.js';
export { type Combine, softmaxStep, subgroupReduce, workgroupReduce } from './shader/statements/reduce.js';
export type { Ref } from './shader/statements/ref.js';
export { subgroup } from './shader/statements/subgroup.js';
export type { Accumulator, HeldFactor, TileSums } from './shader/tiles/accumulator.js';
export type { Axis, Block, BlockOperand, RowVector } from './shader/tiles/block.js';
export type { HeldValues, MultiplyOptions } from './shader/tiles/strategy.js';
export {
  accumulator,
  accumulatorBytes,
  tileBytes,
  type TileMethod,
  tileMethod,
  type TileOptions,
  workgroupTile,
} from './shader/tiles/index.js';
export type { BatchAxis, TileCorner, MatrixView, Tile } from './shader/tiles/tile.js';
export {
  copied,
  pipeline,
  type PipelineOperand,
  type PipelineSteps,
  type Prefetch,
  prefetched,
  staged,
  type StepTiles,
} from './shader/tiles/pipeline.js';
export type { SampledTexture, StorageTexture } from './shader/statements/textures.js';

export type { Arguments } from './gpu/device/arguments.js';
export type { DeviceBuffer } from './gpu/device/buffer.js';
export { type Answer, type Command, type Executor, executor, type GpuF, type Handlers } from './gpu/command.js';
export type { Device } from './gpu/device/device.js';
export type { Grid } from './gpu/device/dispatch.js';
export { lastWritten } from './gpu/device/last-written.js';
export type { ExecutorOptions } from './gpu/executor/driver.js';
export { type GpuError, gpuError, isGpuError } from './gpu/error.js';
export { Gpu } from './gpu/gpu.js';
export type { GpuBlock } from './gpu/program.js';
export type { Recording } from './gpu/device/recording.js';
export { type GradientRule, type Gradients, type RuleBuffers, withRule } from './gpu/rule.js';
export { run, type RunOptions, runPromise } from './gpu/run.js';
export type { Source, WgslSource } from './ir/source.js';
export type { DeviceTexture, TextureLevel } from './gpu/device/texture.js';
export { compute, type ComputeOptions } from './gpu/arrays/compute.js';
export { type Context, type ContextOptions, openContext } from './gpu/context.js';
export { type Elements, elements } from './gpu/arrays/elements.js';

export * from './family/index.js';

// Inferred types mention these, so a project that emits declarations must be able to name them.
export type { Draw, Range } from './family/buffers.js';
export type { Choice, Point, PointOf } from './family/space.js';
export type { Winner } from './family/tuned.js';
export type { Free } from './free/free.js';
export type {
  BufferHandle,
  BufferRange,
  CommandTag,
  DeviceHandle,
  DeviceInfo,
  MemoryUsage,
  Outcome,
} from './gpu/command.js';
export type { Gpu as GpuProgram, GpuOperation } from './gpu/program.js';
export type { BufferBinding, SamplerBinding, TextureBinding } from './shader/bindings.js';
export type { ExpMembers, Expression } from './shader/expressions/exp-types.js';
export type { Reference, RefMembers } from './shader/statements/ref.js';
export type { SoftmaxState } from './shader/statements/reduce.js';
export type { Pointer } from './shader/statements/memory.js';
export type { ShaderF } from './shader/program.js';
