/** The f16 matmul with f32 sums, beside cuBLAS in whichever layout of the weights it runs faster, and beside Triton. */
import { tensorMatmul, type TensorMatmulShape } from 'isokernel/kernels';
import { rateOf } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { timeFamily } from '../measure.js';

const cube = (side: number): TensorMatmulShape => ({
  ...{ m: side, k: side, n: side, batches: 1, weights: 'F16', output: 'f16' },
  ...{ wTransposed: false, xTransposed: false, bias: false, relu: false },
});

const neighbours: Record<string, TensorMatmulShape> = {
  1024: cube(1024),
  2048: cube(2048),
  8192: cube(8192),
  ragged: cube(4097),
  thin: { ...cube(4096), n: 64 },
  tall: { ...cube(256), n: 65536 },
  transposed: { ...cube(4096), wTransposed: true, xTransposed: true },
  q4_0: { ...cube(4096), weights: 'Q4_0' },
};

const workOf = ({ m, k, n }: TensorMatmulShape): number => (2 * m * k * n) / 1e9;

async function measure(bench: Bench, shape: TensorMatmulShape, variant?: string): Promise<Measurement> {
  const { m, k, n } = shape;
  const ours = await timeFamily(bench, tensorMatmul.family, shape, { samples: 128 });
  const theirs: (number | null)[] = [];
  for (const transposed of [true, false])
    theirs.push(await bench.baselines.time('cublas', { m, k, n, dtype: 'float16', transposed }));
  const best = theirs.includes(null) ? null : Math.min(...(theirs as number[]));
  return {
    variant,
    value: workOf(shape) / ours,
    unit: 'TFLOP/s',
    baseline: 'cuBLAS f16',
    baselineValue: rateOf(workOf(shape), best),
  };
}

export const cases: Case[] = [
  {
    name: 'matmul-f16',
    backends: ['webgpu', 'cuda'],
    async measure(bench: Bench): Promise<Measurement[]> {
      if (bench.software) return [await measure(bench, cube(256), '256')];
      const main = await measure(bench, cube(4096));
      if (!bench.neighbours) return [main];
      const triton = rateOf(workOf(cube(4096)), await bench.baselines.time('triton_matmul', { side: 4096 }));
      const rows = [main, { ...main, variant: 'triton', baseline: 'Triton f16', baselineValue: triton }];
      for (const [variant, shape] of Object.entries(neighbours)) rows.push(await measure(bench, shape, variant));
      return rows;
    },
  },
];
