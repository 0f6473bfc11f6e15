/** Ends in every way, in child processes and workers, and prints how each did. */
import { execFile, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { create } from 'webgpu';
import common from './common.cjs';

const script = new URL('ending.cjs', import.meta.url).pathname;
for (const how of ['exit', 'exitPending', 'crashPending', 'kill', 'killPending', 'destroy']) {
  const { status, signal, stdout } = spawnSync(process.execPath, [script, how], how === 'exit' ? { env: {} } : {});
  console.log(how, status, signal, String(stdout));
}
console.log('idle', ...(await once(execFile(process.execPath, [script, 'idle'], { env: {} }), 'exit')));
console.log('worker', ...(await once(new Worker(script, { workerData: 'worker', env: {} }), 'exit')));
globalThis.gpu = create([]);
common.submit(await common.open(globalThis.gpu), common.racy, 'parent');
process.exitCode = 5;
