/** Thirty operations of tfjs, and their results. */
const tf = require('@tensorflow/tfjs-core');
require('@tensorflow/tfjs-backend-webgpu');

const of = (...shape) =>
  tf.tensor(
    Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => Math.sin(i * 7.3 + shape.length)),
    shape,
  );
const ints = (...values) => tf.tensor1d(values, 'int32');

const operations = {
  matMul: () => tf.matMul(of(2, 5, 7), of(2, 7, 3)),
  matMulLarger: () => tf.matMul(of(2, 33, 35), of(2, 35, 34)),
  add: () => tf.add(of(5, 7), of(7)),
  mul: () => tf.mul(of(8, 4), of(8, 4)),
  div: () => tf.div(of(9), tf.scalar(3)),
  exp: () => tf.exp(of(33)),
  tanh: () => tf.tanh(of(33)),
  sigmoid: () => tf.sigmoid(of(33)),
  relu: () => tf.relu(of(33)),
  isNaN: () => tf.isNaN(tf.tensor1d([1, NaN, Infinity])),
  maximum: () => tf.maximum(tf.tensor1d([1, NaN, -Infinity]), tf.scalar(0)),
  sum: () => tf.sum(of(3, 70), 1),
  mean: () => tf.mean(of(3, 70), 1),
  max: () => tf.max(of(3, 70), 1),
  argMax: () => tf.argMax(of(3, 70), 1),
  softmax: () => tf.softmax(of(3, 10)),
  transpose: () => tf.transpose(of(5, 19)),
  concat: () => tf.concat([of(2, 3), of(2, 4)], 1),
  slice: () => tf.slice(of(5, 7), [1, 2], [3, 4]),
  gather: () => tf.gather(of(5, 7), ints(4, 0, 2)),
  pad: () =>
    tf.pad(of(3, 3), [
      [1, 1],
      [2, 0],
    ]),
  tile: () => tf.tile(of(2, 3), [2, 2]),
  reverse: () => tf.reverse(of(4, 5), 1),
  cumsum: () => tf.cumsum(of(8)),
  where: () => tf.where(tf.greater(of(9), 0), of(9), tf.zeros([9])),
  oneHot: () => tf.oneHot(ints(1, 0, 3), 4),
  scatterND: () => tf.scatterND(tf.tensor2d([1, 3, 1], [3, 1], 'int32'), of(3), [5]),
  maxPool: () => tf.maxPool(of(1, 6, 6, 2), 2, 2, 'valid'),
  depthwiseConv2d: () => tf.depthwiseConv2d(of(1, 5, 5, 2), of(3, 3, 2, 1), 1, 'same'),
  resizeBilinear: () => tf.image.resizeBilinear(of(1, 3, 3, 2), [5, 4]),
};

async function main() {
  // Small tensors would otherwise be left to a CPU back end.
  tf.env().set('WEBGPU_CPU_FORWARD', false);
  await tf.setBackend('webgpu');
  for (const [name, operation] of Object.entries(operations)) console.log(name, String(await operation().data()));
}

void main();
