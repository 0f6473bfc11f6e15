/** Submits one racy dispatch, whose variable is named after the way in which the program then ends. */
const { open, racy, submit } = require('./common.cjs');

const how = require('node:worker_threads').workerData ?? process.argv[2];
const pending = (device) => device.createBuffer({ size: 4, usage: GPUBufferUsage.MAP_READ }).mapAsync(GPUMapMode.READ);

open(navigator.gpu).then((device) => {
  if (how.endsWith('Pending')) pending(device).then(() => console.log('mapped'));
  submit(device, racy.replaceAll('pair', how), how);
  if (how.startsWith('exit')) process.exit(7);
  if (how.startsWith('kill')) process.kill(process.pid, 'SIGKILL');
  if (how === 'destroy') device.destroy();
  if (how.startsWith('crash')) throw new Error('crashed');
});
