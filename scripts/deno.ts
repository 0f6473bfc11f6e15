/** How to start Deno with its own WebGPU, which is wgpu and naga as in Firefox, on the software GPU that Dawn uses. */
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cacheFolder, setting, softwareGpus } from '../interpreters/dawn/software.js';

const cached = join(cacheFolder(), 'deno/bin/deno');
const [software] = setting('VK_DRIVER_FILES') === undefined ? softwareGpus() : [];

/** Options for `fork`. Deno is the one that `.ci/run` caches, or else the one on the PATH. */
export const deno = {
  execPath: existsSync(cached) ? cached : 'deno',
  execArgv: ['run', '--allow-all', '--no-lock', '--sloppy-imports'],
  env: {
    ...process.env,
    // As a variable, it reaches the processes that Deno forks too.
    DENO_UNSTABLE_WEBGPU: '1',
    DENO_NO_UPDATE_CHECK: '1',
    ...(software !== undefined && { DENO_WEBGPU_BACKEND: 'vulkan', VK_DRIVER_FILES: software.manifest }),
    ...(software?.loader !== undefined && { LD_LIBRARY_PATH: dirname(software.loader) }),
  },
};
