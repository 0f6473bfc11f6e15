/** Kernels as PTX, the assembly language that NVIDIA's driver compiles. Printing is pure and runs anywhere. */
import { either as E } from 'fp-ts';
import { type GpuError, isGpuError, kernelError } from '../../src/gpu/error.js';
import { faultsOf } from '../../src/ir/check/index.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { legalise, printModule } from './module.js';
import { abilitiesOf, type PtxArch, targetNamed } from './target.js';

export type { PtxArch } from './target.js';

/** How to print. */
export interface PtxOptions {
  /** The oldest architecture that the text must run on. The default, `sm_75`, runs on every card. */
  readonly arch?: PtxArch;
  /** Keeps `print` and `assert`, which then write to one more buffer after the kernel's own. */
  readonly debug?: boolean;
  /** On `sm_90a` a pipeline's tiles come by bulk copies, whose tensor maps are further parameters. `false` leaves them to `cp.async`. */
  readonly tensorMaps?: boolean;
}

/** A kernel as a PTX module with one entry point, or why the checker refuses it for that architecture. */
export function printPtx(
  kernel: Kernel,
  { arch = 'sm_75', debug = false, tensorMaps = true }: PtxOptions = {},
): E.Either<GpuError, string> {
  try {
    const target = targetNamed(arch);
    const faults = faultsOf(kernel, abilitiesOf(target));
    if (faults.length > 0) return E.left(kernelError('refused', kernel.name, faults));
    return E.right(printModule(legalise(kernel, target, debug, tensorMaps ? {} : { only: [] }), target).text);
  } catch (cause) {
    if (isGpuError(cause)) return E.left(cause);
    throw cause;
  }
}
