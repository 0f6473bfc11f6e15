/** `javascript.ts LIBRARY SIDE BATCH OPERATION`: prints the median milliseconds, on Dawn, of a square f32 matmul in tfjs or jax-js, or of a primitive in jax-js. */
import { createRequire } from 'node:module';
import { globals } from 'webgpu';
import { findGpu } from '../../interpreters/dawn/gpu.js';
import { timeOnHost } from '../measure.js';

const [library, side, batch] = [process.argv[2], Number(process.argv[3]), Number(process.argv[4])];
const found = await findGpu();
if (found._tag === 'Left') throw new Error(found.left.reason);
Object.assign(globalThis, globals);
Object.defineProperty(globalThis, 'navigator', { value: { gpu: found.right, userAgent: '' }, configurable: true });

const random = (): Float32Array<ArrayBuffer> => new Float32Array(side * side).map(() => 2 * Math.random() - 1);

async function tfjs(): Promise<() => Promise<unknown>> {
  const require = createRequire(import.meta.url);
  const tf = require('@tensorflow/tfjs-core') as typeof import('@tensorflow/tfjs-core');
  require('@tensorflow/tfjs-backend-webgpu');
  if (!(await tf.setBackend('webgpu'))) throw new Error('tfjs could not start on WebGPU.');
  const [a, b] = [tf.tensor2d(random(), [side, side]), tf.tensor2d(random(), [side, side])];
  return async () => {
    for (let i = 1; i < batch; i++) tf.matMul(a, b).dispose();
    const corner = tf.tidy(() => tf.slice(tf.matMul(a, b), [0, 0], [1, 1]));
    await corner.data();
    corner.dispose();
  };
}

async function jax(): Promise<() => Promise<unknown>> {
  const { init, defaultDevice, numpy } = await import('@jax-js/jax');
  await init('webgpu');
  defaultDevice('webgpu');
  const [a, b] = [numpy.array(random(), { shape: [side, side] }), numpy.array(random(), { shape: [side, side] })];
  const operations = {
    matmul: () => numpy.matmul(a.ref, b.ref),
    map: () => a.ref.mul(2),
    sum: () => a.ref.sum(),
    // A bare transpose is a view, which moves nothing.
    transpose: () => a.ref.transpose().mul(2),
    scan: () => numpy.cumsum(a.ref),
    sort: () => numpy.argsort(a.ref.reshape([-1])),
  };
  return async () => {
    const products = Array.from({ length: batch }, operations[process.argv[5] as keyof typeof operations]);
    await Promise.all(products.map((product) => product.blockUntilReady()));
    await Promise.all(products.map((product) => product.reshape([-1]).slice(0).data()));
  };
}

console.log((await timeOnHost(await (library === 'tfjs' ? tfjs() : jax()), 5, 2)) / batch);
process.exit(0);
