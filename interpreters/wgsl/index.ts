/** `isokernel/wgsl`: prints a kernel as WGSL. It is pure, and needs no GPU. */
import { either as E } from 'fp-ts';
import { kernelError, type GpuError } from '../../src/gpu/error.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { faultsOf } from '../../src/ir/check/index.js';
import { bindingsOf, type Kernel } from '../../src/ir/kernel.js';
import type { Target } from './legal.js';
import { legalise } from './legalise.js';
import { pipelineOf, type WgslPipeline } from './pipeline.js';
import { fullTextOf } from './on-demand/all-rules.js';

export type { LayoutEntry, WgslPipeline } from './pipeline.js';

/** Options for `printWgsl` and `wgslPipeline`. */
export interface WgslOptions {
  /**
   * The device to print for: its limits are checked, and what it lacks is rewritten. Without it, the text uses f16 and
   * subgroups if the kernel does, and matrix fragments become loops.
   */
  readonly abilities?: Abilities;
  /** Keeps `print` and `assert`, which write to one more storage buffer, after the last binding of group 0. */
  readonly debug?: boolean;
  /**
   * The bindings whose size will always be a multiple of 16 bytes, by position, with each buffer of an array apart. Those
   * with `wide` accesses can then be declared as vectors.
   */
  readonly wholeVectors?: readonly number[] | undefined;
}

const anyDevice: Target['abilities'] = { f16: true, subgroupSize: { min: 4, max: 128 }, matrices: [] };

/** Like `printWgsl`, with the bind group layouts, features and limits that the text needs. */
export function wgslPipeline(
  kernel: Kernel,
  { abilities, debug, wholeVectors }: WgslOptions = {},
): E.Either<GpuError, WgslPipeline> {
  const faults = faultsOf(kernel, abilities);
  if (faults.length > 0) return E.left(kernelError('refused', kernel.name, faults));
  const slots = bindingsOf(kernel).flatMap((slot) =>
    Array<unknown>(('count' in slot ? slot.count : undefined) ?? 1).fill(slot),
  );
  const ragged = wholeVectors && new Map([...slots.keys()].filter((i) => !wholeVectors.includes(i)).map((i) => [i, 0]));
  const legal = legalise(kernel, { abilities: abilities ?? anyDevice, debug, ragged });
  return E.right(pipelineOf(legal, fullTextOf(legal.kernel)));
}

/** The kernel as a WGSL module whose entry point is `main`, or why the checker refuses it. */
export const printWgsl = (kernel: Kernel, options?: WgslOptions): E.Either<GpuError, string> =>
  E.map(({ code }: WgslPipeline) => code)(wgslPipeline(kernel, options));
