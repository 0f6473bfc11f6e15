/** f16 attention beside PyTorch's flash attention, cuDNN and Triton. A causal mask counts as half the work. */
import { attention } from 'isokernel/kernels';
import { rateOf } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { timeFamily } from '../measure.js';

type Problem = Readonly<Record<'batches' | 'heads' | 'tokens' | 'size', number> & { causal: boolean }>;

const main: Problem = { batches: 4, heads: 32, tokens: 4096, size: 128, causal: false };

const neighbours: Record<string, Problem> = {
  causal: { ...main, batches: 1, causal: true },
  1024: { ...main, tokens: 1024 },
  ragged: { ...main, batches: 1, tokens: 4097 },
  'head-64': { ...main, batches: 1, size: 64 },
  'head-256': { ...main, batches: 1, heads: 16, size: 256 },
};

const workOf = ({ batches, heads, tokens, size, causal }: Problem): number =>
  ((causal ? 2 : 4) * batches * heads * tokens * tokens * size) / 1e9;

/** Over thousands of keys, small scores average the values to almost nothing, and then no output could be judged. */
const sharpened: typeof attention.family = {
  ...attention.family,
  buffers(shape) {
    const { q, ...rest } = attention.family.buffers(shape);
    return { ...rest, q: { ...q, range: [-16, 16] } };
  },
};

async function measure(bench: Bench, problem: Problem, variant?: string): Promise<Measurement> {
  const { batches, heads, tokens, size, causal } = problem;
  const shape = {
    batches,
    queries: tokens,
    keys: tokens,
    kvHeads: heads,
    group: 1,
    headSize: size,
    element: 'f16',
    causal,
  } as const;
  const value = workOf(problem) / (await timeFamily(bench, sharpened, shape, { samples: 16 }));
  const theirs = await bench.baselines.time('torch_attention', { ...problem, backend: 'FLASH_ATTENTION' });
  return {
    variant,
    value,
    unit: 'TFLOP/s',
    baseline: "PyTorch's flash attention",
    baselineValue: rateOf(workOf(problem), theirs),
  };
}

export const cases: Case[] = [
  {
    name: 'attention-f16',
    backends: ['webgpu', 'cuda'],
    async measure(bench: Bench): Promise<Measurement[]> {
      if (bench.software)
        return [await measure(bench, { ...main, batches: 1, heads: 2, tokens: 128, size: 16 }, '128')];
      const row = await measure(bench, main);
      if (!bench.neighbours) return [row];
      const { causal, ...sizes } = main;
      const others = {
        cuDNN: await bench.baselines.time('torch_attention', { ...sizes, causal, backend: 'CUDNN_ATTENTION' }),
        Triton: await bench.baselines.time('triton_attention', sizes),
      };
      const rows = [row];
      for (const [baseline, time] of Object.entries(others))
        rows.push({ ...row, variant: baseline.toLowerCase(), baseline, baselineValue: rateOf(workOf(main), time) });
      for (const [variant, problem] of Object.entries(neighbours)) rows.push(await measure(bench, problem, variant));
      return rows;
    },
  },
];
