/**
 * `npm run test:gpu [-- --memcheck] [vitest options]`: runs every test that takes its back ends from
 * test/support/backends.ts on an NVIDIA card, through both CUDA and WebGPU. With `--memcheck` it runs them on CUDA alone,
 * under compute-sanitizer. It fails if the card is missing.
 */
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { either as E } from 'fp-ts';
import { type Executor, Gpu, run } from 'isokernel';
import { cuda } from 'isokernel/cuda';
import { dawn } from 'isokernel/dawn';

const memcheck = process.argv.includes('--memcheck');
const options = process.argv.slice(2).filter((argument) => argument !== '--memcheck');
const vitest = ['node_modules/vitest/vitest.mjs', 'related', '--run', 'test/support/backends.ts', ...options];

function stop(message: string): never {
  console.error(message);
  process.exit(3);
}

async function requireNvidia(executor: Executor): Promise<void> {
  const found = await run(executor)(Gpu.withDevice(({ handle }) => Gpu.of(`${handle.name} (${handle.driver})`)))();
  if (E.isLeft(found)) stop(found.left.message);
  if (executor.name !== 'cuda' && !/nvidia/i.test(found.right))
    stop(`WebGPU is on ${found.right}, and not on an NVIDIA card.`);
  console.log(`${executor.name}: ${found.right}`);
}

function statusOf(command: string, args: readonly string[], backends: string): number {
  const env = { ISOKERNEL_BACKENDS: backends, ...process.env, ISOKERNEL_GPU: '1' };
  const { status, error } = spawnSync(command, args, { env, stdio: 'inherit' });
  return error === undefined ? (status ?? 1) : stop(`Cannot run ${command}: ${error.message}`);
}

/** Calls that are meant to fail, such as an allocation that is too big, are not memory errors. */
function sanitized(): number {
  const folder = mkdtempSync(join(tmpdir(), 'memcheck-'));
  const flags = [
    '--tool=memcheck',
    '--target-processes=all',
    '--report-api-errors=no',
    // It holds memory for each launch until the next wait, which the tests of flat memory would take for a leak.
    '--force-synchronization-limit=1000',
    `--log-file=${join(folder, '%p')}`,
  ];
  const status = statusOf('compute-sanitizer', [...flags, process.execPath, ...vitest], 'cuda');
  const report = readdirSync(folder)
    .map((name) => readFileSync(join(folder, name), 'utf8'))
    .join('');
  rmSync(folder, { recursive: true });
  console.log(report);
  const summaries = report.match(/ERROR SUMMARY: \d+/g) ?? [];
  return summaries.length > 0 && summaries.every((summary) => summary.endsWith(': 0')) ? status : 1;
}

for (const executor of memcheck ? [cuda()] : [cuda(), dawn()]) await requireNvidia(executor);
process.exitCode = memcheck ? sanitized() : statusOf(process.execPath, vitest, 'cpu,webgpu,cuda');
