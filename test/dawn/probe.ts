/** Run as a process of its own: opens Dawn, installing a driver first if asked to, and prints what it got. */
import { dawn } from '../../interpreters/dawn/index.js';
import { ensureAdapter } from '../../interpreters/dawn/install.js';
import { Gpu } from '../../src/gpu/gpu.js';
import { run } from '../../src/gpu/run.js';
import { array } from '../../src/types/type.js';

const installed = process.argv.includes('--install') ? await ensureAdapter(() => undefined) : undefined;
const roundTrip = Gpu.withDevice(function* (device) {
  const buffer = yield* device.buffer(array('u32'), [1, 2, 3]);
  yield* Gpu.fromPromise(async () => globalThis.gc?.());
  return [...(yield* buffer.read())];
});
const result = await run(dawn())(roundTrip)();
globalThis.gc?.();
console.log(
  JSON.stringify({
    values: result._tag === 'Right' ? result.right : undefined,
    error: result._tag === 'Left' ? `${result.left.tag}: ${result.left.message}` : undefined,
    install: installed?._tag === 'Left' ? installed.left.reason : undefined,
    leaked: process.env['VK_DRIVER_FILES'],
  }),
);
