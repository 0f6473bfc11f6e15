/**
 * The checker. What it accepts, every back end compiles and every pass may trust. It takes time in proportion to
 * the kernel, once for each kernel, and throws on nothing that has the shape of a `Kernel`.
 */
import type { Abilities } from '../abilities.js';
import type { Finding } from '../finding.js';
import type { Kernel } from '../kernel.js';
import { checkLimits } from './limits.js';
import { checkStructure, type Checked } from './structure.js';
import { checkUniformity } from './uniformity.js';

const cache = new WeakMap<Kernel, Checked>();

/** Why a kernel cannot run, or nothing if it can. With `abilities`, it is also held to that device's limits. */
export const checkKernel = (kernel: Kernel, { abilities }: { readonly abilities?: Abilities } = {}): Finding[] =>
  check(kernel, abilities);

export function check(kernel: Kernel, abilities?: Abilities): Finding[] {
  let checked = cache.get(kernel);
  if (checked === undefined) {
    checked = checkStructure(kernel);
    if (checked.findings.length === 0) checked = { ...checked, findings: checkUniformity(kernel) };
    cache.set(kernel, checked);
  }
  const { findings, used } = checked;
  return findings.length > 0 || abilities === undefined ? [...findings] : checkLimits(kernel, used, abilities);
}
