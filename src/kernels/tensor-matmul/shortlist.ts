/** Tilings that are known to run well on each kind of device, ordered for a shape by a rough model of their time. */
import { type Abilities, f16, tileMethod } from '../../index.js';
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
    [128, 64, 128, 32, 1, 0.7],
    [128, 64, 64, 32, 1, 0.5],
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

/** In multiply-adds of one multiprocessor: a tile's start and end for each sum, a second dispatch, and a partial sum. */
const costs = { ends: 300, dispatch: 8e6, partial: 1500 };

export function shortlist({ m, k, n, batches }: TensorMatmulShape, abilities: Abilities): TensorMatmulTiling[] {
  const { software, multiprocessors = software ? 1 : 128 } = abilities;
  const kind = kindOf(abilities);
  const rated = lists[kind].flatMap(([invocations, rows, columns, depth, stages, speed]) =>
    (software ? [1] : [1, 2, 4, 8, 16]).map((split) => {
      const waves = Math.ceil((Math.ceil(n / rows) * Math.ceil(m / columns) * batches * split) / multiprocessors);
      const multiply = (waves * rows * columns * (k / split + costs.ends)) / speed;
      const gather = split === 1 ? 0 : costs.dispatch + (costs.partial * split * batches * m * n) / multiprocessors;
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
          persistent: false,
          split,
        },
      };
    }),
  );
  return rated.sort((a, b) => a.time - b.time).map(({ tiling }) => tiling);
}
