/** Submits a racy dispatch, and runs until it is told to stop. */
import common from './common.cjs';

common.submit(await common.open(navigator.gpu), common.racy, 'swap');
process.on('SIGTERM', () => process.exit(9));
setInterval(() => undefined, 1000);
console.log('ready');
