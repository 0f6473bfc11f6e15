/**
 * The checker. What it accepts, every back end compiles and every pass may trust. It takes time in proportion to
 * the kernel, once for each kernel, and throws on nothing that has the shape of a `Kernel`.
 */
import type { Abilities } from '../abilities.js';
import type { Finding } from '../finding.js';
import type { Kernel } from '../kernel.js';
import * as analyses from './on-demand/analyses.js';
import { checkWith } from './stages.js';

/** Why a kernel cannot run, or nothing if it can. With `abilities`, it is also held to that device's limits. */
export const checkKernel = (kernel: Kernel, { abilities }: { readonly abilities?: Abilities } = {}): Finding[] =>
  check(kernel, abilities);

export const check = (kernel: Kernel, abilities?: Abilities): Finding[] =>
  checkWith(kernel, abilities, analyses) as Finding[];

/** The findings that refuse a kernel, without its warnings. */
export const faultsOf = (kernel: Kernel, abilities?: Abilities): Finding[] =>
  check(kernel, abilities).filter(({ warning }) => warning !== true);
