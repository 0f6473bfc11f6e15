/** Tilings that are known to run well, ordered for a shape by a rough model of their time. */
import type { Abilities } from '../../index.js';
import { hasLargeMemory } from '../common/limits.js';
import { widthFor } from '../common/packet.js';
import { type MatmulShape, type MatmulTiling, tilings } from './tiling.js';

/** A tiling, and its relative speeds on a product that fills the card. */
interface Entry extends Pick<MatmulTiling, 'groupM' | 'groupN' | 'tileM' | 'tileN' | 'depth' | 'stages'> {
  readonly prefetch?: true;
  /** With rows aligned for wide loads, without, and with weights in blocks. */
  readonly speed: Readonly<Record<'aligned' | 'ragged' | 'blocks', number>>;
}

/** For products too small or too thin to fill a card with large tiles. */
// prettier-ignore
const smallTiles: readonly Entry[] = [
  { groupM: 16, groupN: 16, tileM: 8, tileN: 4, depth: 16, stages: 1, speed: { aligned: 39.5, ragged: 31, blocks: 34 } },
  { groupM: 8, groupN: 16, tileM: 8, tileN: 4, depth: 16, stages: 1, speed: { aligned: 39, ragged: 29, blocks: 34 } },
  { groupM: 16, groupN: 16, tileM: 4, tileN: 4, depth: 16, stages: 1, speed: { aligned: 34, ragged: 27, blocks: 28 } },
  { groupM: 16, groupN: 8, tileM: 4, tileN: 4, depth: 16, stages: 1, speed: { aligned: 33, ragged: 29, blocks: 25 } },
  { groupM: 16, groupN: 4, tileM: 4, tileN: 4, depth: 32, stages: 1, speed: { aligned: 19, ragged: 14, blocks: 15 } },
  { groupM: 16, groupN: 8, tileM: 4, tileN: 1, depth: 32, stages: 1, speed: { aligned: 9, ragged: 8, blocks: 8 } },
  { groupM: 32, groupN: 2, tileM: 1, tileN: 1, depth: 32, stages: 1, speed: { aligned: 2, ragged: 2, blocks: 2 } },
];

/** Measured on an H100 through CUDA, where a workgroup may have 227 KiB. */
// prettier-ignore
const deepTiles: readonly Entry[] = [
  { groupM: 16, groupN: 16, tileM: 16, tileN: 8, depth: 16, stages: 2, prefetch: true, speed: { aligned: 48.8, ragged: 30, blocks: 30 } },
  { groupM: 16, groupN: 16, tileM: 8, tileN: 8, depth: 16, stages: 2, prefetch: true, speed: { aligned: 47.4, ragged: 35, blocks: 38 } },
  { groupM: 8, groupN: 16, tileM: 16, tileN: 8, depth: 8, stages: 2, speed: { aligned: 47.2, ragged: 35, blocks: 43 } },
  { groupM: 16, groupN: 16, tileM: 8, tileN: 8, depth: 16, stages: 1, speed: { aligned: 46.5, ragged: 40, blocks: 43 } },
  { groupM: 16, groupN: 16, tileM: 8, tileN: 8, depth: 8, stages: 2, prefetch: true, speed: { aligned: 44.5, ragged: 41.2, blocks: 38 } },
  { groupM: 16, groupN: 16, tileM: 8, tileN: 8, depth: 32, stages: 2, speed: { aligned: 45.9, ragged: 33, blocks: 46 } },
  ...smallTiles,
];

/** Measured on it through WebGPU, which gives a multiprocessor less workgroup memory, so that shallower tiles win. */
// prettier-ignore
const shallowTiles: readonly Entry[] = [
  { groupM: 16, groupN: 8, tileM: 8, tileN: 16, depth: 8, stages: 2, speed: { aligned: 43.5, ragged: 34, blocks: 38 } },
  { groupM: 16, groupN: 16, tileM: 8, tileN: 8, depth: 16, stages: 1, speed: { aligned: 42, ragged: 34, blocks: 37 } },
  { groupM: 16, groupN: 16, tileM: 8, tileN: 8, depth: 8, stages: 2, speed: { aligned: 41, ragged: 38, blocks: 32 } },
  { groupM: 16, groupN: 16, tileM: 8, tileN: 8, depth: 32, stages: 1, speed: { aligned: 40, ragged: 34, blocks: 40 } },
  { groupM: 16, groupN: 16, tileM: 8, tileN: 8, depth: 8, stages: 1, speed: { aligned: 36, ragged: 32, blocks: 30 } },
  ...smallTiles,
];

/** Small tiles, which a software GPU also compiles quickly. Their speed follows their sums for each load. */
// prettier-ignore
const forSoftware: readonly Entry[] = [4, 8].flatMap((groupM) =>
  [2, 4, 8].flatMap((groupN) =>
    ([[2, 2], [4, 2], [4, 4], [8, 4]] as const).map(([tileM, tileN]): Entry => {
      const speed = (tileM * tileN) / (tileM + tileN) + (groupM + groupN) / 16;
      // Compiling takes time in proportion to depth, so only the largest gets 8.
      const depth = groupM * groupN * tileM === 512 ? 8 : 4;
      return { groupM, groupN, tileM, tileN, depth, stages: 1, speed: { aligned: speed, ragged: speed, blocks: speed } };
    }),
  ),
);

export function shortlist(shape: MatmulShape, abilities: Abilities): MatmulTiling[] {
  const { m, k, n, weights, xPadding, batches = 1, wTransposed = false, xTransposed = false } = shape;
  const { software, multiprocessors = software ? 1 : 132 } = abilities;
  const entries = software ? forSoftware : hasLargeMemory(abilities) ? deepTiles : shallowTiles;
  const alignment = widthFor(wTransposed ? m : k, xTransposed ? n : k, xPadding);
  const kind = weights !== 'F32' ? 'blocks' : alignment === 4 ? 'aligned' : 'ragged';
  const rated = entries.flatMap(({ groupM, groupN, tileM, tileN, depth, stages, prefetch = false, speed }) =>
    (software ? [1] : tilings.split).map((split) => {
      const [rows, columns] = [groupM * tileM, groupN * tileN];
      const perProcessor = Math.ceil(
        (Math.ceil(m / rows) * Math.ceil(n / columns) * batches * split) / multiprocessors,
      );
      // A multiprocessor hides its latencies only with about 2^15 sums in progress.
      const occupancy = software ? 1 : Math.min(1, 0.5 + 0.5 * Math.sqrt((perProcessor * rows * columns) / 2 ** 15));
      // Weights that are read only once come from memory, and a few workgroups cannot hide the wait.
      const fed = !software && n <= columns && perProcessor * rows * columns < 2 ** 14 ? 0.75 : 1;
      // A tile's prologue and epilogue, counted as extra columns of k. The largest tile runs alone, so nothing hides them.
      const ends = rows * columns > 2 ** 14 ? 96 : 48;
      // In picoseconds, taking speeds as TFLOP/s of 132 multiprocessors, and a second dispatch as 4 us at 1.5 TB/s.
      const multiply = (264 * perProcessor * rows * columns * (k / split + ends)) / (speed[kind] * occupancy * fed);
      const reduction = split === 1 ? 0 : 4e6 + 8 * split * batches * m * n;
      return {
        time: multiply + reduction,
        tiling: { groupM, groupN, tileM, tileN, depth, stages, unroll: !software, prefetch, split },
      };
    }),
  );
  return rated
    .sort((a, b) => a.time - b.time)
    .map(({ tiling }) => tiling)
    .slice(0, 24);
}
