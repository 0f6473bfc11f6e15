/** The library's rules, held to the fourth law. A software GPU is slow to compile, so it runs the networks of the examples instead. */
import * as kernels from 'isokernel/kernels';
import { check, showReport } from 'isokernel/laws';
import { expect, test } from 'vitest';
import { gpus, onNvidia } from '../support/backends.js';

const on = onNvidia ? gpus.map(({ executor }) => executor()) : [];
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
  const options = { on, shape, grad: true, tilings: 1, cases: onNvidia ? 2 : 1, budget: 2e5, subgroupSizes: [8] };
  const report = await check(kernels[name].family, options);
  expect(report.headline, showReport(report)).toMatch(/the gradient holds/);
});
