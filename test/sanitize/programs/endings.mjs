/** Ends in every way, in child processes and workers, and prints how each did. */
import { execFile, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import { create } from 'webgpu';
import common from './common.cjs';

const script = fileURLToPath(new URL('ending.cjs', import.meta.url));
for (const how of ['exit', 'crashPending', 'kill', 'killPending']) {
  const { status, signal, stdout } = spawnSync(process.execPath, [script, how], how === 'exit' ? { env: {} } : {});
  console.log(how, status, signal, String(stdout));
}
console.log('destroy', ...(await once(execFile(process.execPath, [script, 'destroy'], { env: {} }), 'exit')));
console.log('worker', ...(await once(new Worker(script, { workerData: 'worker', env: {} }), 'exit')));
globalThis.gpu = create([]);
common.submit(await common.open(globalThis.gpu), common.racy, 'parent');
process.exitCode = 5;
