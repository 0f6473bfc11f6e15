/** Rewrites a checked kernel into one that has nothing that WGSL, or the device, lacks. */
import type { Abilities } from '../../src/ir/abilities.js';
import { bindingsOf, type Binding, type Global, type Kernel } from '../../src/ir/kernel.js';
import type { Id } from '../../src/ir/statement.js';
import { lowerAsyncCopies } from '../../src/passes/lower/async-copy.js';
import { lowerBufferArrays } from '../../src/passes/lower/buffer-arrays.js';
import { lowerDebug, type Debugged } from '../../src/passes/lower/debug.js';
import { lowerF16 } from '../../src/passes/lower/f16.js';
import { lowerFloatAtomics } from '../../src/passes/lower/float-atomics.js';
import { lowerFragments } from '../../src/passes/lower/fragments.js';
import { lowerLengths } from '../../src/passes/lower/lengths.js';
import { lowerNarrowLoads } from '../../src/passes/lower/narrow-loads.js';
import { lowerSubgroups } from '../../src/passes/lower/subgroups.js';
import { someStatement } from '../../src/passes/lower/toolkit.js';
import { lowerU64 } from '../../src/passes/lower/u64.js';
import { lowerWide } from '../../src/passes/lower/wide.js';

export interface Target {
  readonly abilities: Pick<Abilities, 'f16' | 'subgroupSize' | 'matrices'>;
  readonly debug?: boolean | undefined;
  /** See `WideOptions`. */
  readonly componentStores?: boolean;
  /**
   * The bindings, by position, that do not end at a whole vector or were padded, each with its elements of padding.
   * If this is absent, nothing is known about the sizes of bindings.
   */
  readonly ragged?: ReadonlyMap<number, number>;
}

export interface Legalised extends Debugged {
  /** The bindings with each buffer of an array apart: as the host sees them, and once scalars were made vectors. */
  readonly given: readonly Binding[];
  readonly vectorised: readonly Binding[];
}

/** Few formats can be both read and written, so a storage texture gets only the access that it uses. */
function withLeastAccess(kernel: Kernel, global: Global): Global {
  if (global.space !== 'texture' || global.access === 'read') return global;
  const isRead = someStatement(kernel, (each) => each.kind === 'textureLoad' && each.texture === global.id);
  return { ...global, access: isRead ? 'read-write' : 'write' };
}

export function legalise(original: Kernel, { abilities, debug, componentStores, ragged }: Target): Legalised {
  const { f16, subgroupSize } = abilities;
  // Subgroup matrices need every subgroup to be full, which WGSL knows only from the workgroup's width.
  const matrices = original.workgroup[0] % (subgroupSize?.max ?? Infinity) === 0 ? abilities.matrices : [];
  const { kernel: debugged, decode } = lowerDebug(original, debug === true);
  let kernel = lowerFragments(lowerAsyncCopies(debugged), { matrices, subgroupSize });
  kernel = lowerBufferArrays(subgroupSize === undefined ? lowerSubgroups(kernel) : kernel);
  const given = bindingsOf(kernel);
  const excess = new Map([...(ragged ?? [])].map(([position, count]) => [given[position]?.id as Id, count]));
  kernel = lowerU64(lowerFloatAtomics(lowerNarrowLoads(lowerLengths(kernel, excess))));
  kernel = lowerWide(kernel, { componentStores, isWhole: (id) => ragged !== undefined && !excess.has(id) });
  const vectorised = bindingsOf(kernel);
  const optimised = f16 ? kernel : lowerF16(kernel);
  const globals = optimised.globals.map((global) => withLeastAccess(optimised, global));
  return { kernel: { ...optimised, globals }, decode, given, vectorised };
}
