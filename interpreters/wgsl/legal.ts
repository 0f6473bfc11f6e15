/** What a kernel that WGSL can express looks like. It is apart from the passes, which a page with small kernels never loads. */
import { lacks, type Abilities } from '../../src/ir/abilities.js';
import { isAsyncCopying, isDebugging, needsSubgroups, packsBytes } from '../../src/ir/analysis/needs.js';
import { readsSubgroupId } from '../../src/ir/check/screening.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { symbolsOf } from '../../src/ir/analysis/symbols.js';
import { storesComponents } from '../../src/passes/lower/memory/component-stores.js';
import { mentions, someStatement } from '../../src/passes/lower/search.js';
import { isFragment, scalarIn } from '../../src/types/inspect.js';
import { isHalf } from '../../src/types/scalars.js';
import { isInfinityBits, SMALL } from './plain.js';

export interface Target {
  readonly abilities: Pick<Abilities, 'f16' | 'subgroupSize' | 'matrices' | 'missingExtensions'> &
    Partial<Pick<Abilities, 'limits' | 'software'>>;
  readonly debug?: boolean | undefined;
  /** Whether the compiler is known to take a bitcast between words and vectors of f16. */
  readonly halfBitcasts?: boolean;
  /** Whether it is known to take `workgroupUniformLoad` of an atomic. */
  readonly atomicUniformLoads?: boolean;
  /** See `WideOptions`. */
  readonly componentStores?: boolean;
  /**
   * The bindings, by position, that do not end at a whole vector or were padded, each with its elements of padding.
   * If this is absent, nothing is known about the sizes of bindings.
   */
  readonly ragged?: ReadonlyMap<number, number>;
}

/** Whether the kernel has something that may need lowering or that `rareRules` cannot print, or is large enough to optimise. */
export const needsPasses = (kernel: Kernel, { abilities, ragged }: Target): boolean =>
  symbolsOf(kernel).definitions.size > SMALL ||
  (ragged?.size ?? 0) > 0 ||
  storesComponents(kernel) ||
  kernel.globals.some(
    (global) =>
      global.space === 'texture' || global.space === 'sampler' || ('count' in global && global.count !== undefined),
  ) ||
  mentions(kernel, (type) => type === 'u64' || type === 'atomic<f32>' || isFragment(type) || isHalf(scalarIn(type))) ||
  someStatement(
    kernel,
    (each) =>
      isDebugging(each) ||
      isAsyncCopying(each) ||
      (abilities.software === true && isInfinityBits(each)) ||
      'sides' in each ||
      each.kind === 'uniformLoad' ||
      (each.kind === 'atomic' && each.op === 'compareExchange') ||
      ('view' in each && each.view !== undefined) ||
      (abilities.subgroupSize === undefined && needsSubgroups(each)) ||
      (lacks(abilities, 'subgroup_id') && readsSubgroupId(each)) ||
      (lacks(abilities, 'packed_4x8_integer_dot_product') && packsBytes(each)),
  );
