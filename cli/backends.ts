/** The back ends by name. One that the user named must be there; otherwise those that are missing are listed as skipped. */
import { noAdapterError } from '../interpreters/dawn/gpu.js';
import { ensureAdapter } from '../interpreters/dawn/install.js';
import { pure } from '../src/free/free.js';
import { type DeviceInfo, executor, type Executor } from '../src/gpu/command.js';
import type { ExecutorOptions } from '../src/gpu/executor/driver.js';
import type { GpuError } from '../src/gpu/error.js';
import { withDevice } from '../src/gpu/gpu.js';
import { run } from '../src/gpu/run.js';
import { cleaningUpOnInterrupt } from './interrupt.js';
import { abilitiesOf } from './limits.js';
import { type Backend, BACKENDS, type Options } from './options.js';
import { notify } from './terminal.js';

export async function executorFor(
  backend: Backend,
  options: Options,
  handlers: ExecutorOptions = {},
): Promise<Executor> {
  if (backend === 'cpu') {
    const { cpu } = await import('../interpreters/cpu/index.js');
    const { assume, accept, seed, dispatchLimit } = options;
    return cpu({ ...handlers, abilities: abilitiesOf(options), assume, accept, seed, dispatchLimit });
  }
  const gpu =
    backend === 'webgpu'
      ? (await import('../interpreters/dawn/index.js')).dawn(handlers)
      : (await import('../interpreters/cuda/index.js')).cuda(handlers);
  const { device: ordinal = 0 } = options;
  return executor(gpu.name, { Open: (open) => gpu.execute({ ...open, ordinal }) as never, otherwise: gpu.execute });
}

export interface Present {
  readonly backend: Backend;
  readonly info: DeviceInfo;
}

export interface Missing {
  readonly backend: Backend;
  readonly error: GpuError;
}

const describeDevice = withDevice(({ handle: { backend, name, driver, abilities } }) =>
  pure({ backend, name, driver, abilities }),
);

export async function openBackend(backend: Backend, options: Options): Promise<Present | Missing> {
  if (backend === 'webgpu' && options.install === true) {
    const installed = await cleaningUpOnInterrupt(() => ensureAdapter(notify));
    if (installed._tag === 'Left') return { backend, error: noAdapterError(installed.left) };
  }
  const opened = await run(await executorFor(backend, options))(describeDevice)();
  return opened._tag === 'Left' ? { backend, error: opened.left } : { backend, info: opened.right };
}

/** The back ends of --on, or else all that there are. */
export async function findBackends(options: Options): Promise<{ present: Present[]; missing: Missing[] }> {
  const [present, missing]: [Present[], Missing[]] = [[], []];
  for (const backend of options.on ?? BACKENDS) {
    const opened = await openBackend(backend, options);
    if (!('error' in opened)) present.push(opened);
    else if (options.on === undefined) missing.push(opened);
    else throw opened.error;
  }
  const [firstMissing] = missing;
  // Naming a device asks for a GPU.
  if (options.device !== undefined && firstMissing !== undefined && present.length === 1) throw firstMissing.error;
  return { present, missing };
}
