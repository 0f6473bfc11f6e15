/** Runs `Gpu` programs on an NVIDIA card, through its driver alone. Nothing native is loaded until a device is opened. */
import type { Executor } from '../../src/gpu/command.js';
import type { ExecutorOptions } from '../../src/gpu/executor/driver.js';
import { executorOf } from '../../src/gpu/executor/executor-of.js';
import { cardAt } from './card.js';
import { cudaDriver } from './driver.js';
import { defaultLibrary, libraryAt } from './library.js';

/** How to reach the driver, and what to do with `print` and `assert`. */
export interface CudaOptions extends ExecutorOptions {
  /** The name or path of the driver's library. The default is `ISOKERNEL_CUDA_LIBRARY`, or else the system's. */
  readonly library?: string;
}

/** The executor for NVIDIA cards of sm_75 (Turing) and later. */
export const cuda = (options: CudaOptions = {}): Executor =>
  executorOf('cuda', async (ordinal) =>
    cudaDriver(cardAt(await libraryAt(options.library ?? defaultLibrary()), ordinal), options),
  );
