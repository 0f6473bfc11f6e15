/** `javascript.ts LIBRARY SIDE BATCH OPERATION`: prints the median milliseconds, on Dawn, of a square f32 matmul in tfjs or jax-js, or of a primitive or a training step in jax-js. */
import { createRequire } from 'node:module';
import { globals } from 'webgpu';
import { findGpu } from '../../interpreters/dawn/gpu.js';
import { at, timeOnHost } from '../measure.js';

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

/** The operation is `train` and the widths of the layers, and the side is the size of a batch. */
async function training(sizes: number[]): Promise<() => Promise<unknown>> {
  const { init, defaultDevice, jit, nn, numpy, valueAndGrad } = await import('@jax-js/jax');
  type Tensor = ReturnType<typeof numpy.zeros>;
  await init('webgpu');
  defaultDevice('webgpu');
  const uniform = (scale: number, ...shape: number[]): Tensor =>
    numpy.array(
      new Float32Array(shape.reduce((a, b) => a * b)).map(() => scale * (2 * Math.random() - 1)),
      { shape },
    );
  const classes = at(sizes, sizes.length - 1);
  const x = uniform(1, side, at(sizes, 0));
  const labels = numpy.array(new Int32Array(side).map(() => classes * Math.random()));
  const lossOf = (weights: Tensor[], input: Tensor, answers: Tensor): Tensor => {
    for (let i = 0; i < weights.length; i += 2)
      input = numpy.dot(i === 0 ? input : nn.relu(input), at(weights, i)).add(at(weights, i + 1));
    return nn
      .logSoftmax(input)
      .mul(nn.oneHot(answers, classes))
      .sum()
      .mul(-1 / side);
  };
  type State = [weights: Tensor[], means: Tensor[], squares: Tensor[], count: Tensor];
  const step = jit(([weights, means, squares, count]: State, input: Tensor, answers: Tensor): [State, Tensor] => {
    const [loss, gradients] = valueAndGrad(lossOf)(
      weights.map((w) => w.ref),
      input,
      answers,
    );
    const t = count.add(1);
    const m = gradients.map((g, i) => at(means, i).mul(0.9).add(g.ref.mul(0.1)));
    const v = gradients.map((g, i) => at(squares, i).mul(0.999).add(g.ref.mul(g).mul(0.001)));
    const corrected = (mean: Tensor, beta: number): Tensor => mean.ref.div(numpy.subtract(1, numpy.power(beta, t.ref)));
    const next = weights.map((w, i) =>
      w.sub(
        corrected(at(m, i), 0.9)
          .mul(1e-3)
          .div(numpy.sqrt(corrected(at(v, i), 0.999)).add(1e-8)),
      ),
    );
    return [[next, m, v, t], loss];
  });
  const first = sizes
    .slice(1)
    .flatMap((m, i) => [uniform(at(sizes, i) ** -0.5, at(sizes, i), m), uniform(at(sizes, i) ** -0.5, m)]);
  const zeros = (): Tensor[] => first.map(({ shape }) => numpy.zeros(shape));
  let state: State = [first, zeros(), zeros(), numpy.zeros([])];
  return async () => {
    const losses = Array.from({ length: batch }, () => {
      const [next, loss] = step(state, x.ref, labels.ref);
      state = next;
      return loss;
    });
    const last = losses.pop() as Tensor;
    for (const loss of losses) loss.dispose();
    if (!Number.isFinite((await last.data())[0])) throw new Error('The loss is not finite.');
  };
}

const [operation, ...sizes] = at(process.argv, 5).split(' ');
const task = await (library === 'tfjs' ? tfjs() : operation === 'train' ? training(sizes.map(Number)) : jax());
console.log((await timeOnHost(task, 5, 2)) / batch);
process.exit(0);
