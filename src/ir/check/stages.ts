/** The checker's stages, in order. The analyses are a parameter, so that a page loads them only if a kernel needs them. */
import type { Abilities } from '../abilities.js';
import type { Finding } from '../finding.js';
import type { Kernel } from '../kernel.js';
import type * as Analyses from './on-demand/analyses.js';
import { checkLimits } from './limits.js';
import { checkStructure, type Checked } from './structure.js';

const cache = new WeakMap<Kernel, Checked>();

/** The findings, or undefined for a kernel that needs the analyses where they are not given. */
export function checkWith(kernel: Kernel, abilities?: Abilities, analyses?: typeof Analyses): Finding[] | undefined {
  const known = cache.get(kernel);
  let checked = known ?? checkStructure(kernel, analyses);
  const needed = checked.isDemanding ? analyses : undefined;
  if (checked.isDemanding && needed === undefined) return undefined;
  if (known === undefined && needed !== undefined && checked.findings.length === 0)
    checked = { ...checked, findings: needed.checkUniformity(kernel) };
  cache.set(kernel, checked);
  const { findings, used } = checked;
  return findings.length > 0 || abilities === undefined
    ? [...findings]
    : checkLimits(kernel, used, abilities, needed?.checkMissing);
}

let loaded: typeof Analyses | undefined;

/** What `checkKernel` gives. It waits only to load the analyses. */
export const checkLazily = (kernel: Kernel, abilities: Abilities): Finding[] | Promise<Finding[]> =>
  checkWith(kernel, abilities, loaded) ??
  import('./on-demand/analyses.js').then((analyses) => checkWith(kernel, abilities, (loaded = analyses)) as Finding[]);
