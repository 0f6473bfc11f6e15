/** f16 attention beside PyTorch's kernels and Triton. A causal mask counts as half the work. */
import { attention } from 'isokernel/kernels';
import { rateOf } from '../baselines.js';
import type { Bench, Case, Measurement } from '../case.js';
import { geometricMeanOf, timeInTurns } from '../measure.js';

type Problem = Readonly<
  Record<'batches' | 'heads' | 'kvHeads' | 'queries' | 'keys' | 'size', number> & { causal: boolean }
>;

const problemOf = (
  batches: number,
  heads: number,
  tokens: number,
  size: number,
  rest: Partial<Problem> = {},
): Problem => ({
  batches,
  heads,
  kvHeads: heads,
  queries: tokens,
  keys: tokens,
  size,
  causal: false,
  ...rest,
});

const [main, emulated] = [problemOf(4, 32, 4096, 128), problemOf(1, 2, 128, 16)];

const neighbours: Record<string, Problem> = {
  causal: problemOf(1, 32, 4096, 128, { causal: true }),
  1024: problemOf(4, 32, 1024, 128),
  ragged: problemOf(1, 32, 4097, 128),
  'head-64': problemOf(1, 32, 4096, 64),
  'head-256': problemOf(1, 16, 4096, 256),
};

/** Llama 3 8B on a long prompt and on short ones, GPT-2, ViT-B/16, Whisper large's encoder, and SDXL's attention to its text. */
const models: Record<string, Problem> = {
  'llama-long': problemOf(1, 32, 4096, 128, { kvHeads: 8, causal: true }),
  'llama-short': problemOf(4, 32, 500, 128, { kvHeads: 8, causal: true }),
  gpt2: problemOf(8, 12, 1024, 64, { causal: true }),
  vit: problemOf(64, 12, 197, 64),
  whisper: problemOf(4, 20, 1500, 64),
  'sdxl-cross': problemOf(4, 10, 4096, 64, { keys: 77 }),
};

const workOf = ({ batches, heads, queries, keys, size, causal }: Problem): number =>
  ((causal ? 2 : 4) * batches * heads * queries * keys * size) / 1e9;

/** Over thousands of keys, small scores average the values to almost nothing, and then no output could be judged. */
const sharpened: typeof attention.family = {
  ...attention.family,
  buffers(shape) {
    const { q, ...rest } = attention.family.buffers(shape);
    return { ...rest, q: { ...q, range: [-16, 16] } };
  },
};

const peers = { cuDNN: 'CUDNN_ATTENTION', "PyTorch's flash attention": 'FLASH_ATTENTION', "PyTorch's default": null };

const peerTime = (bench: Bench, problem: Problem, peer: keyof typeof peers, turn?: number): Promise<number | null> =>
  bench.baselines.time('torch_attention', { ...problem, backend: peers[peer] }, turn);

async function measure(
  bench: Bench,
  problem: Problem,
  baseline: keyof typeof peers,
  variant?: string,
): Promise<Measurement> {
  const { heads, size, ...sizes } = problem;
  const shape = { ...sizes, group: heads / sizes.kvHeads, headSize: size, element: 'f16' } as const;
  const [work, options] = [workOf(problem), { samples: 16, turns: variant === undefined ? 3 : 1 }];
  const { ours, theirs } = await timeInTurns(bench, sharpened, shape, options, (turn) =>
    peerTime(bench, problem, baseline, turn),
  );
  return { variant, value: work / ours, unit: 'TFLOP/s', baseline, baselineValue: rateOf(work, theirs) };
}

export const cases: Case[] = [
  {
    name: 'attention-f16',
    backends: ['webgpu', 'cuda'],
    async measure(bench: Bench): Promise<Measurement[]> {
      if (bench.software) return [await measure(bench, emulated, 'cuDNN', '128')];
      const row = await measure(bench, main, 'cuDNN');
      if (!bench.neighbours) return [row];
      const [flash, { batches, heads, queries: tokens, size }] = ["PyTorch's flash attention" as const, main];
      const triton = await bench.baselines.time('triton_attention', { batches, heads, tokens, size });
      const rows = [
        row,
        {
          ...row,
          variant: 'flash',
          baseline: flash,
          baselineValue: rateOf(workOf(main), await peerTime(bench, main, flash)),
        },
        { ...row, variant: 'triton', baseline: 'Triton', baselineValue: rateOf(workOf(main), triton) },
      ];
      for (const [variant, problem] of Object.entries(neighbours))
        rows.push(await measure(bench, problem, 'cuDNN', variant));
      return rows;
    },
  },
  {
    name: 'attention-f16-models',
    backends: ['webgpu', 'cuda'],
    async measure(bench: Bench): Promise<Measurement[]> {
      const baseline = "PyTorch's default";
      if (bench.software) return [await measure(bench, { ...emulated, kvHeads: 1, keys: 77 }, baseline, 'cross')];
      const rows: Measurement[] = [];
      for (const [variant, problem] of Object.entries(models))
        rows.push(await measure(bench, problem, baseline, variant));
      return [geometricMeanOf(rows), ...(bench.neighbours ? rows : [])];
    },
  },
];
