/** `isokernel/ir`: what an analysis, a pass, a printer or a back end is written with. It is pure, and loads no back end. */

// Kernels as data.
export type { Binding, FunctionDefinition, Global } from '../../src/ir/kernel.js';
export type { BranchResult, Carried, Id, Place, Statement, StatementOf } from '../../src/ir/statement.js';
export type { AtomicOperator, BuiltinName } from '../../src/ir/operations/effects.js';
export type { SubgroupOperator } from '../../src/ir/operations/subgroup-operators.js';
export { type Operator, resultType } from '../../src/ir/operations/operators.js';
export { applyConstant } from '../../src/ir/meaning/constant.js';
export { type ScalarBuilder, scalarise } from '../../src/ir/meaning/scalarise.js';
export { offsetOf } from '../../src/types/layout.js';
export { isStruct, partCount, partType, scalarOf, showType } from '../../src/types/inspect.js';

// Reading them.
export { type Folder, foldKernel, mapBlocks, mapOperands } from '../../src/ir/traversal/map.js';
export { placesOf } from '../../src/ir/traversal/places.js';
export { blocksOf, operandsOf, walk, walkKernel } from '../../src/ir/traversal/walk.js';
export { type Symbols, symbolsOf } from '../../src/ir/analysis/symbols.js';
export { Exit, exitsOf, exitsOfBody } from '../../src/ir/analysis/exits.js';
export type { Effects } from '../../src/ir/analysis/kinds.js';
export { effectsOf, type Purity, purityOf } from '../../src/ir/analysis/purity.js';

// Changing them.
export { Emitter, placeAt } from '../../src/passes/emitter.js';
export { rewrite, type RewriteOptions, type Rewriter, type Rule } from '../../src/passes/rewrite.js';
export { withVariables } from '../../src/ir/traversal/carried.js';
export { withoutTiles } from '../../src/passes/lower/plain.js';
export { kernelError } from '../../src/gpu/error.js';
export { optimise } from '../../src/passes/optimise.js';

// Interpreting a Shader.
export { expOf } from '../../src/shader/expressions/exp.js';
export { interpretShader, type ShaderHandlers } from '../../src/shader/interpret.js';
export { handlesOf } from '../../src/shader/kernel.js';
export { programOf, type ShaderAnswer, type ShaderOperation } from '../../src/shader/program.js';
export { placeholder, type Term, termOf, type TermPlace } from '../../src/shader/term.js';

// Interpreting a Gpu program.
export { sizeOf as bufferSize } from '../../src/family/buffers.js';
export { annotate, intercept, type Interceptor } from '../../src/gpu/program.js';
export type { RuleAnnotation, RuleAnswer } from '../../src/gpu/rule.js';

// Back ends.
export { portableLimits } from '../../src/ir/abilities.js';
export type { Bound, TextureDescription } from '../../src/gpu/command.js';
export { type Driver, filledSize, type Resources, type Work } from '../../src/gpu/executor/driver.js';
export { reportFindings } from '../../src/gpu/executor/findings.js';
export { executorOf } from '../../src/gpu/executor/executor-of.js';
