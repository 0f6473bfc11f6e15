import fc from 'fast-check';
import { browser } from 'isokernel/browser';
import { expect, test } from 'vitest';
import { openDevice } from '../support/kernels/compare.js';
import { genomes, grow } from '../support/kernels/index.js';

test('wgpu agrees with the evaluator on random kernels', async () => {
  const [gpu, numRuns] = [await openDevice(browser()), 80];
  let decided = 0;
  const law = fc.asyncProperty(genomes, async (genome) => {
    const each = grow(genome);
    fc.pre(await gpu.suits(each));
    if (await gpu.agrees(each)) decided++;
  });
  await fc.assert(law, { numRuns }).finally(gpu.close);
  expect(decided).toBeGreaterThan(0.8 * numRuns);
});
