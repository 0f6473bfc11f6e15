/** Rewrites a checked kernel into one that has nothing that WGSL, or the device, lacks. */

import { lacks } from '../../src/ir/abilities.js';
import { withVariables } from '../../src/ir/traversal/carried.js';
import { bindingsOf, type BindingSlot, type Global, type Kernel } from '../../src/ir/kernel.js';
import type { Id } from '../../src/ir/statement.js';
import { lowerAsyncCopies } from '../../src/passes/lower/memory/async-copy.js';
import { lowerBufferArrays } from '../../src/passes/lower/memory/buffer-arrays.js';
import { DEBUG_LOG_BYTES, lowerDebug, type DebugOutput } from '../../src/passes/lower/debug.js';
import { lowerHalf, lowerHalfBitcasts, widenBf16Subgroups } from '../../src/passes/lower/types/halves.js';
import { lowerFloatAtomics } from '../../src/passes/lower/types/float-atomics.js';
import { lowerFragments } from '../../src/passes/lower/collective/fragments.js';
import { lowerComponentStores } from '../../src/passes/lower/memory/component-stores.js';
import { lowerLengths } from '../../src/passes/lower/memory/lengths.js';
import { lowerNarrowLoads } from '../../src/passes/lower/memory/narrow-loads.js';
import { overlaySums } from '../../src/passes/lower/memory/overlay.js';
import { lowerPackedBytes } from '../../src/passes/lower/types/packed-bytes.js';
import { someStatement } from '../../src/passes/lower/search.js';
import { lowerAtomicUniformLoads } from '../../src/passes/lower/collective/uniform-loads.js';
import { lowerSubgroupIds } from '../../src/passes/lower/collective/subgroup-ids.js';
import { lowerSubgroups } from '../../src/passes/lower/collective/subgroups.js';
import { lowerTiles } from '../../src/passes/lower/collective/tiles.js';
import { lowerTileLoads } from '../../src/passes/lower/pipeline/loads.js';
import { lowerTileStores } from '../../src/passes/lower/pipeline/stores.js';
import { lowerU64 } from '../../src/passes/lower/types/u64.js';
import { lowerWide } from '../../src/passes/lower/memory/wide.js';
import { lowerToWorkgroupBlock } from '../../src/passes/lower/memory/workgroup-block.js';
import { optimise } from '../../src/passes/optimise.js';
import type { Target } from './legal.js';
import { suitsMatrices } from './matrices.js';

export interface Legalised {
  readonly kernel: Kernel;
  /** If there is one, it is the last binding. */
  readonly log?: { readonly bytes: number; readonly decode: (log: Uint8Array) => DebugOutput } | undefined;
  /** The bindings with each buffer of an array apart: as the host sees them, and once scalars were made vectors. */
  readonly given: readonly BindingSlot[];
  readonly vectorised: readonly BindingSlot[];
}

/** Few formats can be both read and written, so a storage texture gets only the access that it uses. */
function withLeastAccess(kernel: Kernel): Kernel {
  const globals = kernel.globals.map((global): Global => {
    if (global.space !== 'texture' || global.access === 'read') return global;
    const isRead = someStatement(kernel, (each) => each.kind === 'textureLoad' && each.texture === global.id);
    return { ...global, access: isRead ? 'read-write' : 'write' };
  });
  return { ...kernel, globals };
}

export function legalise(
  original: Kernel,
  { abilities, debug, componentStores, halfBitcasts, atomicUniformLoads, ragged }: Target,
): Legalised {
  const { f16, subgroupSize } = abilities;
  const { kernel: debugged, decode } = lowerDebug(withVariables(original), debug === true);
  const staged = lowerTileStores(lowerTileLoads(debugged, { through: 'registers' }));
  // Where a pipeline's tiles start is known only once it is lowered.
  const matrices = suitsMatrices(staged, abilities) ? abilities.matrices : [];
  let kernel = lowerFragments(lowerAsyncCopies(lowerTiles(staged)), { matrices, subgroupSize });
  kernel = widenBf16Subgroups(kernel);
  if (subgroupSize === undefined) kernel = lowerSubgroups(kernel);
  else if (lacks(abilities, 'subgroup_id')) kernel = lowerSubgroupIds(kernel);
  if (lacks(abilities, 'packed_4x8_integer_dot_product')) kernel = lowerPackedBytes(kernel);
  kernel = lowerBufferArrays(kernel);
  const given = bindingsOf(kernel);
  const excess = new Map([...(ragged ?? [])].map(([position, count]) => [given[position]?.id as Id, count]));
  kernel = lowerU64(lowerFloatAtomics(lowerNarrowLoads(lowerLengths(kernel, excess))));
  if (atomicUniformLoads !== true) kernel = lowerAtomicUniformLoads(kernel);
  if (f16) kernel = overlaySums(kernel, abilities.limits?.workgroupMemory);
  kernel = lowerWide(kernel, { componentStores, isWhole: (id) => ragged !== undefined && !excess.has(id) });
  const vectorised = bindingsOf(kernel);
  kernel = lowerHalf(kernel, 'bf16', abilities.limits?.workgroupMemory);
  if (!f16) kernel = lowerHalf(kernel, 'f16', abilities.limits?.workgroupMemory);
  else if (halfBitcasts !== true) kernel = lowerHalfBitcasts(kernel);
  const log = decode && { bytes: DEBUG_LOG_BYTES, decode };
  kernel = lowerToWorkgroupBlock(lowerComponentStores(optimise(kernel)));
  return { kernel: withLeastAccess(kernel), log, given, vectorised };
}
