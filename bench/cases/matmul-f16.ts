/** The matmul of halves with f32 sums: cubes beside cuBLAS and Triton, and real models' products beside PyTorch. */
import { tensorMatmul, type TensorMatmulShape } from 'isokernel/kernels';
import { rateOf } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { fastest, geometricMeanOf, timeInTurns } from '../measure.js';

/** `n` rows of `k` by `m` rows of weights. */
const product = (n: number, m: number, k: number, batches = 1): TensorMatmulShape => ({
  ...{ m, k, n, batches, weights: 'F16', input: 'f16', output: 'f16' },
  ...{ wTransposed: false, xTransposed: false, bias: false, relu: false },
});

const cube = (side: number): TensorMatmulShape => product(side, side, side);

const inBf16 = (shape: TensorMatmulShape): TensorMatmulShape => ({
  ...shape,
  weights: 'BF16',
  input: 'bf16',
  output: 'bf16',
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

const models: Record<string, TensorMatmulShape> = {
  'GPT-2 qkv, 4096 rows': product(4096, 2304, 768),
  'GPT-2 up, 1024 rows': product(1024, 3072, 768),
  'BERT down, 4096 rows': product(4096, 768, 3072),
  'BERT output, 512 rows': product(512, 768, 768),
  'ViT-L up, 1576 rows': product(1576, 4096, 1024),
  'Whisper output, 1500 rows': product(1500, 1280, 1280),
  'Llama 8B qkv, 2048 rows': product(2048, 6144, 4096),
  'Llama 8B qkv, 128 rows': product(128, 6144, 4096),
  'Llama 8B output, 256 rows': product(256, 4096, 4096),
  'Llama 8B output, 16 rows': product(16, 4096, 4096),
  'Llama 1B down, 64 rows': product(64, 2048, 8192),
  '16 experts of Qwen3 30B, 64 rows each': product(64, 768, 2048, 16),
  '64 products of 128 by 128 by 768': product(128, 128, 768, 64),
};

const workOf = ({ m, k, n, batches }: TensorMatmulShape): number => (2 * m * k * n * batches) / 1e9;

/** The baseline takes the fastest of these layouts of its weights: as ours are, or also as `k` rows. */
async function measure(
  bench: Bench,
  shape: TensorMatmulShape,
  variant?: string,
  layouts = [true, false],
): Promise<Measurement> {
  const { m, k, n, batches, input = 'f16' } = shape;
  const dtype = input === 'f16' ? 'float16' : 'bfloat16';
  const options = { samples: 128, turns: variant === undefined ? 3 : 1 };
  const { ours, theirs } = await timeInTurns(bench, tensorMatmul.family, shape, options, async (turn) => {
    const times: (number | null)[] = [];
    for (const transposed of layouts)
      times.push(await bench.baselines.time('cublas', { m, k, n, batches, dtype, transposed }, turn));
    return fastest(times);
  });
  return {
    variant,
    value: workOf(shape) / ours,
    unit: 'TFLOP/s',
    baseline: `cuBLAS ${input}`,
    baselineValue: rateOf(workOf(shape), theirs),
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
  {
    name: 'matmul-bf16',
    backends: ['cuda'],
    async measure(bench: Bench): Promise<Measurement[]> {
      const main = await measure(bench, inBf16(cube(4096)));
      return bench.neighbours ? [main, await measure(bench, inBf16(cube(8192)), '8192')] : [main];
    },
  },
  {
    name: 'matmul-f16-models',
    backends: ['webgpu', 'cuda'],
    async measure(bench: Bench): Promise<Measurement[]> {
      if (bench.software) return [await measure(bench, product(16, 64, 768, 2), '2 products of 16 by 64 by 768')];
      const rows: Measurement[] = [];
      for (const [variant, shape] of Object.entries(models))
        rows.push({ ...(await measure(bench, shape, variant, [true])), baseline: 'torch.matmul' });
      return [geometricMeanOf(rows), ...(bench.neighbours ? rows : [])];
    },
  },
];
