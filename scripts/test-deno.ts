/** `npm run test:deno [-- vitest options]`: runs what test/deno/vitest.config.ts lists under Deno, on Deno's WebGPU. */
import { spawnSync } from 'node:child_process';
import { deno } from './deno.js';

const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/deno/vitest.config.ts'];
const { status, error } = spawnSync(deno.execPath, [...deno.execArgv, ...vitest, ...process.argv.slice(2)], {
  env: { ...deno.env, ISOKERNEL_BACKENDS: 'webgpu' },
  stdio: 'inherit',
});
if (error !== undefined) console.error(`Cannot run Deno: ${error.message}. Put it on the PATH, or run .ci/run once.`);
process.exitCode = error === undefined ? (status ?? 1) : 3;
