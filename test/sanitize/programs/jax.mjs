/** Thirty operations of jax-js, and their results. */
import { defaultDevice, grad, init, nn, numpy as np, random } from '@jax-js/jax';

await init('webgpu');
defaultDevice('webgpu');

const of = (...shape) =>
  np.array(
    Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => Math.sin(i * 7.3 + shape.length)),
    { shape },
  );

const operations = {
  matmul: () => np.matmul(of(5, 7), of(7, 3)),
  matmulLarger: () => np.matmul(of(2, 16, 32), of(2, 32, 16)),
  dot: () => np.dot(of(70), of(70)),
  outer: () => np.outer(of(3), of(5)),
  add: () => np.add(of(5, 7), of(7)),
  multiply: () => np.multiply(of(8, 4), of(8, 4)),
  divide: () => np.divide(of(9), 3),
  exp: () => np.exp(of(33)),
  log: () => np.log(of(33).add(2)),
  sqrt: () => np.sqrt(np.abs(of(33))),
  sin: () => np.sin(of(33)),
  tanh: () => np.tanh(of(33)),
  relu: () => nn.relu(of(33)),
  sigmoid: () => nn.sigmoid(of(33)),
  softmax: () => nn.softmax(of(3, 10)),
  sum: () => np.sum(of(3, 70), 1),
  mean: () => np.mean(of(3, 70), 0),
  max: () => np.max(of(3, 70), 1),
  argmax: () => np.argmax(of(3, 20), 1),
  cumsum: () => np.cumsum(of(20)),
  transpose: () => np.transpose(of(5, 19)).mul(2),
  concatenate: () => np.concatenate([of(2, 3), of(2, 4)], 1),
  pad: () =>
    np
      .pad(of(3, 3), [
        [1, 1],
        [2, 0],
      ])
      .add(1),
  flip: () => np.flip(of(4, 5), 1).add(1),
  where: () => np.where(np.greater(of(9), 0), of(9), 0),
  take: () => of(5, 7).slice(np.array([4, 0, 2], { dtype: np.int32 })),
  sort: () => np.sort(of(37)),
  argsort: () => np.argsort(of(37)),
  uniform: () => random.uniform(random.key(1), [10]),
  grad: () => grad((x) => np.sum(np.sin(x.ref).mul(x)))(of(9)),
};

for (const [name, operation] of Object.entries(operations)) console.log(name, String(await operation().data()));
