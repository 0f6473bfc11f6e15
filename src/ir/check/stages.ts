/** The checker's stages, in order. The uniformity analysis is a parameter, so that a page loads it only if a kernel needs it. */
import type { Abilities } from '../abilities.js';
import type { Finding } from '../finding.js';
import type { Kernel } from '../kernel.js';
import { hasDemands } from './demands.js';
import { checkLimits } from './limits.js';
import { checkStructure, type Checked } from './structure.js';

/** `isWhole` is false while the uniformity analysis is still to run. */
const cache = new WeakMap<Kernel, Checked & { readonly isWhole: boolean }>();

function checked(kernel: Kernel, analyse?: (kernel: Kernel) => Finding[]): Checked & { readonly isWhole: boolean } {
  let state = cache.get(kernel);
  if (state === undefined) {
    const structure = checkStructure(kernel);
    state = { ...structure, isWhole: structure.findings.length > 0 || !hasDemands(kernel) };
  }
  if (!state.isWhole && analyse !== undefined) state = { ...state, findings: analyse(kernel), isWhole: true };
  cache.set(kernel, state);
  return state;
}

export function checkWith(kernel: Kernel, abilities?: Abilities, analyse?: (kernel: Kernel) => Finding[]): Finding[] {
  const { findings, used } = checked(kernel, analyse);
  return findings.length > 0 || abilities === undefined ? [...findings] : checkLimits(kernel, used, abilities);
}

/** What `checkKernel` gives. It waits only to load the uniformity analysis. */
export const checkLazily = (kernel: Kernel, abilities: Abilities): Finding[] | Promise<Finding[]> =>
  checked(kernel).isWhole
    ? checkWith(kernel, abilities)
    : import('./uniformity.js').then(({ checkUniformity }) => checkWith(kernel, abilities, checkUniformity));
