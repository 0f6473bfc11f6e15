/** One-row products on devices that keep subnormals, where quants are multiplied as their bits lie. */
import { array, f32, Gpu, runPromise, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { blockSize, decodeBlocks } from 'isokernel/formats';
import { matvec } from 'isokernel/kernels';
import 'isokernel/vitest';
import { describe, expect, test } from 'vitest';
import { randomFrom } from '../../laws/random.js';
import { randomBlocks } from '../../src/formats/random.js';
import { gpus, onNvidia } from '../support/backends.js';

const evaluators = { f32: { subnormals: true }, halves: { subnormalHalves: true } };
const places = [
  ...Object.entries(evaluators).map(([name, abilities]) => ({ name, executor: () => cpu({ abilities }) })),
  ...(onNvidia ? gpus : []),
];
const tiling = { invocations: 8, rows: 2, piece: 64, atOnce: 1, prefetch: true };
const [m, k] = [2, 768];

describe.each(places)('with the subnormals of $name', ({ name, executor }) => {
  async function products(weights, tokens) {
    const bytes = randomBlocks(weights, (m * k) / blockSize(weights).elements, randomFrom(1));
    const program = Gpu.withDevice(function* (device) {
      const [w, y, sums] = [yield* device.fromBytes(array(u32), bytes), yield* device.zeros(array(f32), m), []];
      for (const x of tokens) {
        yield* matvec(device, { w, x: yield* device.buffer(array(f32), x), y }, { m, k, weights, tiling });
        sums.push([...(yield* y.read())]);
      }
      return sums;
    });
    return { values: decodeBlocks(weights, bytes), sums: await runPromise(executor(), program) };
  }
  const around = (power) => Float32Array.from({ length: k }, (_, i) => 2 ** power * Math.sin(i * i + 1));

  test.each(['Q2_K', 'Q3_K', 'Q4_K', 'Q5_1'] as const)('%s loses nothing to tiny or huge activations', async (type) => {
    const tokens = [-100, 0, 2, 105].map(around);
    const { values, sums } = await products(type, tokens);
    for (const [token, x] of tokens.entries())
      for (const [row, sum] of sums[token].entries()) {
        const terms = Array.from(x, (each, i) => each * values[row * k + i]);
        const size = terms.reduce((total, term) => total + Math.abs(term), 0);
        expect(Math.abs(terms.reduce((rest, term) => rest - term, sum)) / size).toBeLessThan(2 ** -22);
      }
  });

  test.each(['Q4_0', 'Q5_0', 'Q6_K', 'Q8_0'] as const)(
    '%s ignores a huge activation at a weight of zero',
    async (type) => {
      const {
        values,
        sums: [[plain]],
      } = await products(type, [around(0)]);
      const column = values.indexOf(0);
      expect(column).toBeGreaterThanOrEqual(0);
      expect(column).toBeLessThan(k);
      expect((await products(type, [around(0).with(column, 1e8)])).sums[0][0]).toBe(plain);
    },
  );

  // WGSL leaves these open.
  test.runIf(name in evaluators)('activations that are not finite give no finite sum', async () => {
    expect((await products('Q3_K', [around(0).with(70, NaN)])).sums).toEqual([[NaN, NaN]]);
    await expect(products('Q3_K', [around(0).with(70, Infinity)])).rejects.toThrow(/non-finite/);
  });
});

test.each([
  ['Q2_K', 512],
  ['Q3_K', 512],
  ['Q3_K', 768],
  ['Q4_1', 96],
] as const)('matvec holds parity through subnormal halves on %s, with k = %d', (weights, k) =>
  expect(matvec.family).toHoldParity({
    on: onNvidia ? gpus.map(({ executor }) => executor()) : [],
    abilities: evaluators.halves,
    cases: onNvidia ? 8 : 1,
    budget: 2e5,
    subgroupSizes: [32],
    shape: { weights, k, m: 3, activations: f32 },
    tilings: [tiling],
  }),
);
