/** What a kernel that WGSL can express looks like. It is apart from the lowerings, which most pages never need to load. */
import type { Abilities } from '../../src/ir/abilities.js';
import type { Global, Kernel } from '../../src/ir/kernel.js';
import {
  isAsyncCopying,
  isDebugging,
  isHalf,
  mentions,
  needsSubgroups,
  someStatement,
} from '../../src/passes/lower/search.js';
import { isFragment } from '../../src/types/inspect.js';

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

export const needsLowering = (kernel: Kernel, { abilities, ragged }: Target): boolean =>
  (ragged?.size ?? 0) > 0 ||
  kernel.globals.some((global) => 'count' in global && global.count !== undefined) ||
  mentions(
    kernel,
    (type) => type === 'u64' || type === 'atomic<f32>' || isFragment(type) || (!abilities.f16 && isHalf(type)),
  ) ||
  someStatement(
    kernel,
    (each) =>
      isDebugging(each) ||
      isAsyncCopying(each) ||
      ('view' in each && each.view !== undefined) ||
      (abilities.subgroupSize === undefined && needsSubgroups(each)),
  );

/** Few formats can be both read and written, so a storage texture gets only the access that it uses. */
function withLeastAccess(kernel: Kernel, global: Global): Global {
  if (global.space !== 'texture' || global.access === 'read') return global;
  const isRead = someStatement(kernel, (each) => each.kind === 'textureLoad' && each.texture === global.id);
  return { ...global, access: isRead ? 'read-write' : 'write' };
}

/** The last steps before printing, for a kernel that needs no more lowering. */
export function polished(kernel: Kernel): Kernel {
  const optimised = kernel;
  return { ...optimised, globals: optimised.globals.map((global) => withLeastAccess(optimised, global)) };
}
