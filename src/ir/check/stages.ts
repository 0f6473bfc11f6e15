/** The checker's stages, in order. The analyses are a parameter, so that a page loads them only if a kernel needs them. */
import type { Abilities } from '../abilities.js';
import type { Finding } from '../finding.js';
import type { Kernel } from '../kernel.js';
import type * as Analyses from './analyses.js';
import { hasDemands } from './screening.js';
import { checkLimits } from './limits.js';
import { checkStructure, type Checked } from './structure.js';

interface State extends Checked {
  readonly isDemanding: boolean;
  /** What the uniformity analysis found, once it has run. */
  divergences?: Finding[];
}

const cache = new WeakMap<Kernel, State>();

function checked(kernel: Kernel): State {
  let state = cache.get(kernel);
  if (state === undefined) {
    const structure = checkStructure(kernel);
    cache.set(kernel, (state = { ...structure, isDemanding: structure.findings.length === 0 && hasDemands(kernel) }));
  }
  return state;
}

export function checkWith(kernel: Kernel, abilities?: Abilities, analyses?: typeof Analyses): Finding[] {
  const state = checked(kernel);
  const needed = state.isDemanding ? analyses : undefined;
  const findings = needed === undefined ? state.findings : (state.divergences ??= needed.checkUniformity(kernel));
  return findings.length > 0 || abilities === undefined
    ? [...findings]
    : checkLimits(kernel, state.used, abilities, needed?.checkMissing);
}

/** What `checkKernel` gives. It waits only to load the analyses. */
export const checkLazily = (kernel: Kernel, abilities: Abilities): Finding[] | Promise<Finding[]> =>
  checked(kernel).isDemanding
    ? import('./analyses.js').then((analyses) => checkWith(kernel, abilities, analyses))
    : checkWith(kernel, abilities);
