/** The f32 matmul beside cuBLAS with TF32 off, in whichever layout of the weights cuBLAS runs faster. */
import { matmul, type MatmulShape } from 'isokernel/kernels';
import { rateOf } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { timeFamily } from '../measure.js';

type Sizes = readonly [m: number, k: number, n: number];

async function measure(
  bench: Bench,
  weights: MatmulShape['weights'],
  [m, k, n]: Sizes,
  variant?: string,
): Promise<Measurement> {
  const work = (2 * m * k * n) / 1e9;
  const ours = await timeFamily(bench, matmul.family, { m, k, n, weights, xPadding: 0, yPadding: 0 }, { samples: 128 });
  const [first, second] = [
    await bench.baselines.time('cublas', { m, k, n, transposed: true }),
    await bench.baselines.time('cublas', { m, k, n, transposed: false }),
  ];
  const theirs = first === null || second === null ? null : Math.min(first, second);
  return { variant, value: work / ours, unit: 'TFLOP/s', baseline: 'cuBLAS f32', baselineValue: rateOf(work, theirs) };
}

const cube = (side: number): Sizes => [side, side, side];

const matmulCase = (
  name: string,
  weights: MatmulShape['weights'],
  side: number,
  neighbours: Record<string, Sizes>,
): Case => ({
  name,
  backends: ['webgpu', 'cuda'],
  async measure(bench) {
    const small = 256 + (side % 2);
    if (bench.software) return [await measure(bench, weights, cube(small), String(small))];
    const rows = [await measure(bench, weights, cube(side))];
    for (const [variant, sizes] of bench.neighbours ? Object.entries(neighbours) : [])
      rows.push(await measure(bench, weights, sizes, variant));
    return rows;
  },
});

export const cases: Case[] = [
  matmulCase('matmul-f32', 'F32', 4096, {
    1024: cube(1024),
    2048: cube(2048),
    8192: cube(8192),
    thin: [4096, 4096, 64],
    tall: [256, 256, 65536],
  }),
  matmulCase('matmul-f32-ragged', 'F32', 4097, { 1025: cube(1025), 2047: cube(2047) }),
  matmulCase('matmul-q4_0', 'Q4_0', 4096, { 1024: cube(1024), thin: [4096, 4096, 64] }),
];
