/** The library's rules: each held to the fourth law on the evaluator, and all of them in one program on a card. */
import { array, elements, f16, f32, Gpu, runPromise, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { grad } from 'isokernel/grad';
import * as kernels from 'isokernel/kernels';
import { check, showReport } from 'isokernel/laws';
import { expect, test } from 'vitest';
import { gpus, onNvidia } from '../support/backends.js';
import { expectClose, floats, range } from './support.js';

const [off, flat] = [
  { xPadding: 0, yPadding: 0, relu: false },
  { rows: 3, columns: 10 },
];
const product = { m: 5, k: 3, n: 6, batches: 2, weights: 'F32', bias: true, input: 'f32', output: 'f32', ...off };
const plain = { window: 0, keyLengths: false, queryLengths: false, mask: 'none', logSumExp: false, causal: false };
const heads = { batches: 1, queries: 3, keys: 5, kvHeads: 1, group: 2, headSize: 3, element: 'f32', ...plain };
const halves = { m: 5, k: 3, n: 4, batches: 1, weights: 'F16', bias: true, relu: false, output: 'f32' };

/** These take the evaluator seconds, and are made of pieces that the others check. */
const slow = [
  ['matmul', { ...product, wTransposed: false, xTransposed: false, weights: 'Q4_0', k: 32, batches: 1 }],
  ['linear', { m: 3, k: 4, n: 2, weights: 'F16', activations: 'f32', input: 'f32', norm: true, accumulate: true }],
  ['gatedLinear', { m: 3, k: 4, n: 2, gate: 'F32', up: 'F16', activations: 'f32', input: 'f32', norm: true }],
  ['attention', { ...heads, element: 'f16', keyLengths: true }],
];

test.each([
  ...(onNvidia ? slow : []),
  ['matmul', { ...product, wTransposed: false, xTransposed: false }],
  [
    'matmul',
    { ...product, wTransposed: true, xTransposed: true, weights: 'F16', xPadding: 1, yPadding: 2, relu: true },
  ],
  ['tensorMatmul', { ...halves, wTransposed: false, xTransposed: false }],
  ['softmax', flat],
  ['rmsNorm', flat],
  ['layerNorm', flat],
  ['crossEntropy', flat],
  ['gelu', { length: 10 }],
  ['swiglu', { length: 12 }],
  ['rope', { tokens: 3, heads: 2, headSize: 6, rotated: 4 }],
  ['embed', { tokens: 7, rows: 3, columns: 5, weights: ['F32', 'F16'] }],
  ['reduce', { outer: 2, length: 40, inner: 3, axis: 'middle', operator: 'add' }],
  ['scan', { length: 40, operator: 'add' }],
  ['gather', { length: 20, source: 7, element: 'f32' }],
  ['scatter', { length: 20, target: 7 }],
  ['transpose', { rows: 3, columns: 5, batches: 2, element: ['f32', 'f16'] }],
  ['attention', { ...heads, causal: true, logSumExp: true }],
  ['attention', { ...heads, mask: 'f32', maskQueries: true, window: 2 }],
])('%s at %o', async (name, shape) => {
  const options = { on: [], shape, grad: true, tilings: 1, cases: onNvidia ? 2 : 1, budget: 2e5, subgroupSizes: [8] };
  const report = await check(kernels[name].family, options);
  expect(report.headline, showReport(report)).toMatch(/the gradient holds/);
});

const [rows, columns] = [24, 16];

/** A chain of layers that all read one buffer of weights, and the gradient of that. */
const network = Gpu.withDevice(function* (device) {
  const size = rows * columns;
  const weights = yield* device.buffer(
    floats,
    range(size).map((i) => Math.sin(i * i)),
  );
  const [gradient, loss] = [yield* device.zeros(floats, size), yield* device.zeros(floats, 1)];
  const ids = yield* device.buffer(
    array(u32),
    range(size).map((i) => (7 * i) % columns),
  );
  const [turns, sides] = [yield* device.buffer(floats, range(size).map(Math.cos)), { rows, columns }];
  const half = (x) =>
    elements(x)
      .map((own) => own.to(f16))
      .toBuffer(device);
  const layers = [
    (_, y) => kernels.embed(device, { table: weights, ids, y }, { ...sides, tokens: rows }),
    (x, y) => kernels.rmsNorm(device, { x, gain: weights, y }, sides),
    (x, y) => kernels.matmul(device, { w: weights, x, y, bias: weights }, { m: columns, k: columns, n: rows }),
    (x, y) => kernels.layerNorm(device, { x, gain: weights, bias: weights, y }, sides),
    (x, y) => kernels.swiglu(device, { gate: x, up: weights, y }),
    (x, y) => kernels.transpose(device, { x, y }, sides),
    (x, y) => kernels.softmax(device, { x, y }, sides),
    (x, y) => kernels.scan(device, { x, y }, { map: (own) => own.sub(1 / columns) }),
    (x, y) => kernels.gelu(device, { x, y }),
    function* (x, y) {
      yield* kernels.scatter(device, { x: weights, indices: ids, y: x }, { accumulate: true, length: rows });
      yield* kernels.rope(device, { x, positions: ids, turns }, { tokens: rows, heads: 1, headSize: columns });
      yield* kernels.tensorMatmul(
        device,
        { w: yield* half(weights), x: yield* half(x), y },
        { m: columns, k: columns, n: rows },
      );
    },
  ];
  function* forward() {
    let x = weights;
    for (const layer of layers) {
      const y = yield* device.zeros(array(f32), size);
      yield* layer(x, y);
      x = y;
    }
    yield* kernels.crossEntropy(device, { logits: x, labels: ids, loss }, sides);
  }
  yield* grad(device, forward, { loss, by: [[weights, gradient]] });
  return yield* gradient.read();
});

// A software GPU takes seconds to compile these, and trains the examples instead.
test.each(onNvidia ? gpus : [])(
  'a network of them has the same gradient on $name as on the evaluator',
  async ({ executor }) => {
    // An f16 may round the other way.
    expectClose(await runPromise(executor(), network), await runPromise(cpu(), network), 2 ** 9);
  },
);

test('qkv passes a gradient through its rotation to the weights, and cachedAttention refuses one for its cache', async () => {
  const program = (attends: boolean) =>
    Gpu.withDevice(function* (device) {
      const [w, x] = [yield* device.buffer(floats, [1, 2, 3, 4]), yield* device.buffer(floats, [5, 7])];
      const [positions, turns] = [yield* device.zeros(array(u32), 1), yield* device.buffer(floats, [0, 1])];
      const [q, k, v, y, dw] = yield* Gpu.traverseArray((length: number) => device.zeros(floats, length))([
        2, 2, 2, 2, 4,
      ]);
      const sizes = { heads: 1, headSize: 2, capacity: 1 };
      function* layer() {
        yield* kernels.qkv(device, { wq: w, wk: w, wv: w, x, positions, turns, q, k, v }, { ...sizes, width: 2 });
        if (attends) yield* kernels.cachedAttention(device, { q, k, v, positions, y }, sizes);
      }
      yield* grad(device, layer, { loss: k, by: [[w, dw]] });
      return [...(yield* dw.read())];
    });
  // A quarter turn takes (a, b) to (-b, a).
  expect(await runPromise(cpu(), program(false))).toEqual([5, 7, -5, -7]);
  await expect(runPromise(cpu(), program(true))).rejects.toThrow(/no gradient for its cache. Use attention/);
});

test('Adam follows its paper, with decay and a schedule, in a recording', async () => {
  const gradients = [
    [1, -2, 0],
    [3, 1, 0],
    [-1, 1, 0],
  ];
  const program = Gpu.withDevice(function* (device) {
    const [weights, gradient] = [yield* device.buffer(floats, [1, 2, 3]), yield* device.zeros(floats, 3)];
    const [state, schedule] = [yield* kernels.adamState(device, weights), yield* device.zeros(floats, 1)];
    const step = yield* device.record(
      kernels.adam(device, { weights, gradient, schedule, ...state }, { rate: 0.5, weightDecay: 0.1 }),
    );
    for (const [t, values] of gradients.entries()) {
      yield* gradient.write(values);
      yield* schedule.write([1 / (t + 1)]);
      yield* step.replay();
    }
    return yield* weights.read();
  });
  const wanted = [1, 2, 3].map((w, i) => {
    let [m, v] = [0, 0];
    for (const [t, { [i]: g }] of gradients.entries()) {
      [m, v] = [0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g];
      w -= (0.5 / (t + 1)) * (m / (1 - 0.9 ** (t + 1)) / (Math.sqrt(v / (1 - 0.999 ** (t + 1))) + 1e-8) + 0.1 * w);
    }
    return w;
  });
  expectClose(await runPromise(cpu(), program), wanted, 2 ** 20);
});

test('cross-entropy takes huge and masked logits, and refuses a label that is no class', async () => {
  const program = (answers: number[]) =>
    Gpu.withDevice(function* (device) {
      const logits = yield* device.buffer(floats, [1e30, 1e30, -Infinity, 0, 200, 0]);
      const [labels, loss, gradient] = [
        yield* device.buffer(array(u32), answers),
        yield* device.zeros(floats, 2),
        yield* device.zeros(floats, 6),
      ];
      const losses = kernels.crossEntropy(device, { logits, labels, loss }, { rows: 2, columns: 3, reduction: 'none' });
      yield* grad(device, losses, { loss, by: [[logits, gradient]] });
      return [yield* loss.read(), yield* gradient.read()];
    });
  const [losses, gradient] = await runPromise(cpu(), program([0, 2]));
  expectClose(losses, [Math.LN2, 200], 2 ** 20);
  expectClose(gradient, [-0.5, 0.5, 0, 0, 1, -1], 2 ** 20);
  await expect(runPromise(cpu(), program([0, 3]))).rejects.toThrow(/labels\[1\] is 3, and must be below 3/);
});
