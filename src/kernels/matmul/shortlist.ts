/** Tilings that are known to run well, ordered for a shape by a rough model of their time. */
import type { Abilities } from '../../index.js';
import { widthFor } from '../common/packet.js';
import { isCuda } from '../common/target.js';
import { type MatmulShape, type MatmulTiling, tilings } from './tiling.js';

type Cut = readonly [groupM: number, groupN: number, tileM: number, tileN: number, depth: number, stages: number];

/** Relative, on a product that fills the card: with rows aligned for wide loads, without, and with weights in blocks. */
type Speeds = readonly [aligned: number, ragged: number, blocks: number];

type Entry = readonly [Cut, Speeds, prefetch?: true];

/** For products too small or too thin to fill a card with large tiles. */
// prettier-ignore
const smallTiles: readonly Entry[] = [
  [[16, 16, 8, 4, 16, 1], [39.5, 31, 34]],
  [[8, 16, 8, 4, 16, 1], [39, 29, 34]],
  [[16, 16, 4, 4, 16, 1], [34, 27, 28]],
  [[16, 8, 4, 4, 16, 1], [33, 29, 25]],
  [[16, 4, 4, 4, 32, 1], [19, 14, 15]],
  [[16, 8, 4, 1, 32, 1], [9, 8, 8]],
  [[32, 2, 1, 1, 32, 1], [2, 2, 2]],
];

// prettier-ignore
const forCuda: readonly Entry[] = [
  [[16, 16, 16, 8, 16, 2], [48.8, 30, 30], true],
  [[16, 16, 8, 8, 16, 2], [47.4, 35, 38], true],
  [[8, 16, 16, 8, 8, 2], [47.2, 35, 43]],
  [[16, 16, 8, 8, 16, 1], [46.5, 40, 43]],
  [[16, 16, 8, 8, 8, 2], [44.5, 41.2, 38], true],
  [[16, 16, 8, 8, 32, 2], [45.9, 33, 46]],
  ...smallTiles,
];

/** WebGPU gives a multiprocessor less workgroup memory, so shallower tiles win. */
// prettier-ignore
const forWebgpu: readonly Entry[] = [
  [[16, 8, 8, 16, 8, 2], [43.5, 34, 38]],
  [[16, 16, 8, 8, 16, 1], [42, 34, 37]],
  [[16, 16, 8, 8, 8, 2], [41, 38, 32]],
  [[16, 16, 8, 8, 32, 1], [40, 34, 40]],
  [[16, 16, 8, 8, 8, 1], [36, 32, 30]],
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
      return [[groupM, groupN, tileM, tileN, depth, 1], [speed, speed, speed]];
    }),
  ),
);

export function shortlist({ m, k, n, weights, xPadding }: MatmulShape, abilities: Abilities): MatmulTiling[] {
  const { software, multiprocessors = software ? 1 : 132 } = abilities;
  const entries = software ? forSoftware : isCuda(abilities) ? forCuda : forWebgpu;
  const kind = weights !== 'F32' ? 2 : widthFor(k, xPadding) === 4 ? 0 : 1;
  const rated = entries.flatMap(([[groupM, groupN, tileM, tileN, depth, stages], speeds, prefetch = false]) =>
    (software ? [1] : tilings.split).map((split) => {
      const [rows, columns] = [groupM * tileM, groupN * tileN];
      const perProcessor = Math.ceil((Math.ceil(m / rows) * Math.ceil(n / columns) * split) / multiprocessors);
      // A multiprocessor hides its latencies only with about 2^15 sums in progress.
      const filled = software ? 1 : Math.min(1, 0.5 + 0.5 * Math.sqrt((perProcessor * rows * columns) / 2 ** 15));
      // Weights that are read only once come from memory, and a few workgroups cannot hide the wait.
      const fed = !software && n <= columns && perProcessor * rows * columns < 2 ** 14 ? 0.75 : 1;
      // A tile's start and end, as so much more of k. The largest has no neighbour to overlap them with.
      const ends = rows * columns > 2 ** 14 ? 96 : 48;
      // In picoseconds, taking speeds as TFLOP/s of 132 multiprocessors, and a second dispatch as 4 us at 1.5 TB/s.
      const multiply = (264 * perProcessor * rows * columns * (k / split + ends)) / (speeds[kind] * filled * fed);
      const gather = split === 1 ? 0 : 4e6 + 8 * split * m * n;
      return {
        time: multiply + gather,
        tiling: { groupM, groupN, tileM, tileN, depth, stages, unroll: !software, prefetch, split },
      };
    }),
  );
  return rated
    .sort((a, b) => a.time - b.time)
    .map(({ tiling }) => tiling)
    .slice(0, 24);
}
