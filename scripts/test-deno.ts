/**
 * `npm run test:deno [-- vitest options]`: runs the language tests, the CTS values, the library and random kernels under
 * Deno, on its WebGPU. Files that are named take the place of those.
 */
import { spawnSync } from 'node:child_process';
import { deno } from './deno.js';

const suite = [
  'test/language/',
  'test/cts/cts.test.ts',
  'test/kernels/',
  'test/passes/random.test.ts',
  'test/host/edges.test.ts',
];

const options = process.argv.slice(2);
const files = options.some((option) => option.startsWith('test/')) ? [] : suite;
const vitest = ['node_modules/vitest/vitest.mjs', 'run', ...files, ...options];
const env = { ...deno.env, ISOKERNEL_BACKENDS: 'webgpu' };
const { status, error } = spawnSync(deno.execPath, [...deno.execArgv, ...vitest], { env, stdio: 'inherit' });
if (error !== undefined) console.error(`Cannot run Deno: ${error.message}. Put it on the PATH, or run .ci/run once.`);
process.exitCode = error === undefined ? (status ?? 1) : 3;
