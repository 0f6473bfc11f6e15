/** `isokernel/wgsl`: prints a kernel as WGSL. It is pure, and needs no GPU. */
import { either as E } from 'fp-ts';
import { kernelError, type GpuError } from '../../src/gpu/error.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { faultsOf } from '../../src/ir/check/index.js';
import type { Kernel } from '../../src/ir/kernel.js';
import type { Target } from './legal.js';
import { legalise } from './legalise.js';
import { fullTextOf } from './all-rules.js';

/** Options for `printWgsl`. */
export interface WgslOptions {
  /**
   * The device to print for: its limits are checked, and what it lacks is rewritten. Without it, the text uses f16 and
   * subgroups if the kernel does, and matrix fragments become loops.
   */
  readonly abilities?: Abilities;
  /** Keeps `print` and `assert`, which write to one more storage buffer, after the last binding of group 0. */
  readonly debug?: boolean;
}

const anyDevice: Target['abilities'] = { f16: true, subgroupSize: { min: 4, max: 128 }, matrices: [] };

/** The kernel as a WGSL module whose entry point is `main`, or why the checker refuses it. */
export function printWgsl(kernel: Kernel, { abilities, debug }: WgslOptions = {}): E.Either<GpuError, string> {
  const faults = faultsOf(kernel, abilities);
  if (faults.length > 0) return E.left(kernelError('refused', kernel.name, faults));
  return E.right(fullTextOf(legalise(kernel, { abilities: abilities ?? anyDevice, debug }).kernel));
}
