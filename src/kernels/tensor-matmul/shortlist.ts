/** Tilings that are known to run well on each kind of device, ordered for a shape by a rough model of their time. */
import { type Abilities, f16, tileMethod } from '../../index.js';
import { isCuda } from '../common/target.js';
import type { TensorMatmulShape, TensorMatmulTiling } from './tiling.js';

/** `speed` is relative, on a product large enough to fill the device. */
type Entry = readonly [
  invocations: number,
  rows: number,
  columns: number,
  depth: number,
  stages: number,
  speed: number,
];

const lists: Record<'warpgroups' | 'warps' | 'fragments' | 'plain' | 'software', readonly Entry[]> = {
  warpgroups: [
    [256, 128, 256, 64, 4, 1],
    [256, 256, 128, 64, 4, 0.95],
    [256, 128, 128, 64, 5, 0.85],
    [128, 64, 128, 64, 4, 0.72],
    [128, 64, 64, 64, 6, 0.52],
    [128, 64, 32, 128, 6, 0.35],
    [128, 64, 16, 64, 6, 0.15],
  ],
  warps: [
    [256, 256, 128, 32, 3, 1],
    [128, 128, 128, 32, 3, 0.95],
    [128, 128, 64, 32, 3, 0.8],
    [128, 64, 64, 64, 3, 0.6],
    [32, 16, 64, 64, 3, 0.25],
  ],
  fragments: [
    [128, 128, 128, 32, 1, 1],
    [128, 128, 64, 64, 1, 0.75],
    [128, 64, 64, 64, 1, 0.7],
    [128, 64, 64, 128, 1, 0.65],
    [128, 64, 32, 128, 1, 0.42],
    [32, 16, 64, 32, 1, 0.25],
  ],
  plain: [
    [256, 128, 128, 16, 1, 1],
    [128, 64, 64, 32, 1, 0.7],
    [32, 16, 32, 32, 1, 0.3],
  ],
  software: [
    [32, 32, 32, 16, 1, 1],
    [32, 16, 16, 16, 1, 0.7],
  ],
};

function kindOf(abilities: Abilities): keyof typeof lists {
  const { software, tileInvocations } = abilities;
  if (software) return 'software';
  if (tileInvocations !== undefined) return tileInvocations > 32 ? 'warpgroups' : 'warps';
  return tileMethod(abilities, f16).kind === 'plain' ? 'plain' : 'fragments';
}

/** The time of a multiply-add in each kind's best tiling, against Hopper's products. */
const slowness = { warpgroups: 1, warps: 2, fragments: 3, plain: 20, software: 1 };

/**
 * In multiply-adds of one multiprocessor: a tile's start and end for each sum, a second dispatch with its cleared
 * scratch, a partial sum, and decoding a weight.
 */
const costs = { ends: 300, dispatch: { cuda: 8e6, webgpu: 38e6 }, partial: 1500, decode: 200 };

export function shortlist(
  { m, k, n, batches, weights }: TensorMatmulShape,
  abilities: Abilities,
): TensorMatmulTiling[] {
  const { software, asyncCopy, multiprocessors = software ? 1 : 132 } = abilities;
  const kind = kindOf(abilities);
  const dispatch = costs.dispatch[isCuda(abilities) ? 'cuda' : 'webgpu'];
  const rated = lists[kind].flatMap(([invocations, rows, columns, depth, stages, speed]) =>
    (software ? [1] : [1, 2, 4, 8, 16]).map((split) => {
      const workgroups = Math.ceil(n / rows) * Math.ceil(m / columns) * batches * split;
      // Without async copies, a load's wait is hidden only by other workgroups or by a long product.
      const fewest = asyncCopy || software || depth >= 128 ? 1 : 1.6;
      const waves = Math.max(fewest, Math.ceil(workgroups / multiprocessors));
      // Each weight is decoded once for all of a tile's rows.
      const decoding = weights === 'F16' ? 0 : costs.decode / rows;
      const multiply =
        waves *
        rows *
        columns *
        (depth * Math.ceil(k / split / depth) + costs.ends) *
        (slowness[kind] / speed + decoding);
      const gather = split === 1 ? 0 : dispatch + (costs.partial * split * batches * m * n) / multiprocessors;
      return {
        time: multiply + gather,
        tiling: {
          invocations,
          rows,
          columns,
          depth,
          stages,
          overlap: kind === 'warpgroups',
          prefetch: kind === 'fragments',
          persistent: kind === 'warpgroups' && k <= 512,
          split,
        },
      };
    }),
  );
  return rated.sort((a, b) => a.time - b.time).map(({ tiling }) => tiling);
}
