/** Products with quantised weights, each on another copy of them so that the cache is cold. */
import { array, type DeviceBuffer, type Family, Gpu, type GpuBlock, pickTiling, runPromise, u32 } from 'isokernel';
import { type BlockType, blockTypes } from 'isokernel/formats';
import { linear, matvec } from 'isokernel/kernels';
import { fillBuffers } from '../../laws/sampled.js';
import { rateOf } from '../baselines.js';
import { besideCopy } from '../beside-copy.js';
import type { Bench, Case, Measurement } from '../case.js';
import { timeProgram } from '../measure.js';
import { bytesOf } from '../random-model.js';
import { repeatingInputs } from '../repeating.js';

const backends = ['webgpu', 'cuda'] as const;
const [M, K] = [14336, 4096];

/** Several times any card's L2 cache. */
const COLD_BYTES = 2 ** 28;

/** The milliseconds of one product at its default tiling. The result is checked at sampled outputs. */
const timeCold = <S extends { readonly m: number }, T, B>(
  { executor, software }: Bench,
  family: Family<S, T, B>,
  shape: NoInfer<S>,
): Promise<number> =>
  runPromise(
    executor,
    Gpu.withDevice(function* (device) {
      const given = repeatingInputs(family, shape, 'm', { names: ['w', 'x'], exact: true });
      const { buffers, verify } = yield* fillBuffers(device, family, shape, { samples: 64, given });
      const [{ w: original }, tiling] = [
        buffers as unknown as { w: DeviceBuffer },
        pickTiling(family, shape, device.abilities),
      ];
      const copies = [original];
      while (!software && copies.length * original.size < COLD_BYTES) {
        const copy = yield* device.zeros(array(u32), original.length);
        yield* original.copyTo(copy);
        copies.push(copy);
      }
      const milliseconds = yield* timeProgram(device, function* (): GpuBlock<void> {
        for (const w of copies) yield* family.program(device, { ...buffers, w }, shape, tiling);
      });
      const verdict = yield* verify;
      if (verdict.outcome !== 'passed')
        yield* Gpu.fail(new Error(`${family.name} was not shown right: ${JSON.stringify(verdict)}`));
      return milliseconds / copies.length;
    }),
  );

/** Enough copies of f16 weights for a cold cache. */
const F16_COPIES = 3;

const matvecCase = (name: string, activations: 'f32' | 'int8', others: readonly BlockType[]): Case => ({
  name,
  backends,
  async measure(bench) {
    const measure = async (weights: BlockType, m: number, k: number, variant?: string): Promise<Measurement> => {
      const milliseconds = await timeCold(bench, matvec.family, { m, k, weights, activations, accumulate: false });
      return besideCopy(bench, bytesOf(weights, m * k) + 4 * (m + k), milliseconds, variant);
    };
    if (bench.software) return [await measure('Q4_K', 256, K, `256x${K}`)];
    const main = await measure('Q4_K', M, K);
    if (!bench.neighbours) return [main];
    // Its rate is given in our bytes, so that the ratio is one of times.
    const time = await bench.baselines.time('torch_matvec_f16', { m: M, k: K, copies: F16_COPIES });
    const theirs = rateOf((F16_COPIES * bytesOf('Q4_K', M * K)) / 1e6, time);
    const rows = [main, { ...main, variant: 'PyTorch', baseline: 'PyTorch on f16 weights', baselineValue: theirs }];
    rows.push(await measure('Q4_K', K, M, `${K}x${M}`));
    for (const weights of others) rows.push(await measure(weights, M, K, weights));
    return rows;
  },
});

const matmulCase = (name: string, tokens: number, others: readonly number[]): Case => ({
  name,
  backends,
  async measure(bench) {
    async function measure(m: number, k: number, n: number, variant?: string): Promise<Measurement> {
      const plain = {
        activations: 'f16',
        input: 'f16',
        output: 'f16',
        norm: false,
        bias: false,
        accumulate: false,
      } as const;
      const work = (2 * m * k * n) / 1e9;
      const value = work / (await timeCold(bench, linear.family, { m, k, n, weights: 'Q4_K', ...plain }));
      const theirs = await bench.baselines.time('torch_linear_f16', { m, k, n, copies: F16_COPIES });
      return {
        variant,
        value,
        unit: 'TFLOP/s',
        baseline: 'cuBLAS on f16 weights',
        baselineValue: rateOf(F16_COPIES * work, theirs),
      };
    }
    if (bench.software) return [await measure(64, 512, Math.min(tokens, 64), '64x512')];
    const rows = [await measure(M, K, tokens)];
    if (!bench.neighbours) return rows;
    for (const n of others) rows.push(await measure(M, K, n, `${n} rows`));
    return [...rows, await measure(K, M, tokens, `${K}x${M}`)];
  },
});

export const cases: Case[] = [
  matvecCase(
    'matvec-q4_k',
    'f32',
    blockTypes.filter((type) => type !== 'Q4_K'),
  ),
  matvecCase('matvec-q4_k-int8', 'int8', ['Q4_0', 'Q8_0', 'Q6_K']),
  matmulCase('matmul-q4_k-thin', 8, [2, 16, 32]),
  matmulCase('matmul-q4_k-wide', 512, [64, 128, 2048]),
];
