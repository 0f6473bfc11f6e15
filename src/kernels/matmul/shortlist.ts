/** Tilings that are known to run well, ordered for a shape by a rough model of their time. */
import type { Abilities } from '../../index.js';
import type { MatmulShape, MatmulTiling } from './tiling.js';

type Entry = readonly [
  groupM: number,
  groupN: number,
  tileM: number,
  tileN: number,
  tileK: number,
  stages: number,
  speed: number,
];

/** `speed` is relative, on a product large enough to fill a card. */
const forCards: readonly Entry[] = [
  [16, 16, 8, 8, 16, 2, 1],
  [16, 16, 8, 8, 8, 2, 0.95],
  [16, 16, 8, 8, 8, 1, 0.85],
  [16, 8, 8, 8, 16, 2, 0.93],
  [16, 16, 8, 4, 16, 2, 0.8],
  [8, 16, 8, 4, 16, 2, 0.75],
  [16, 16, 4, 4, 16, 1, 0.6],
  [16, 8, 4, 4, 32, 2, 0.55],
  [16, 4, 4, 4, 32, 1, 0.45],
  [16, 8, 4, 1, 32, 1, 0.2],
  [32, 2, 1, 1, 32, 1, 0.05],
];

/** Small tiles, which a software GPU also compiles quickly. */
const forSoftware: readonly Entry[] = [4, 8].flatMap((groupM) =>
  [2, 4, 8].flatMap((groupN) =>
    [4, 8].flatMap((tileM) =>
      [2, 4].map((tileN): Entry => [
        groupM,
        groupN,
        tileM,
        tileN,
        groupN === 8 ? 8 : 4,
        1,
        (tileM * tileN) / (tileM + tileN) + groupM / 16 + groupN / 16,
      ]),
    ),
  ),
);

export function shortlist(
  { m, k, n }: MatmulShape,
  { software, multiprocessors = software ? 1 : 128 }: Abilities,
): MatmulTiling[] {
  const rated = (software ? forSoftware : forCards).flatMap(([groupM, groupN, tileM, tileN, tileK, stages, speed]) =>
    (software ? [1] : [1, 2, 4, 8, 16]).map((split) => {
      const [rows, columns] = [groupM * tileM, groupN * tileN];
      const perProcessor = Math.ceil((Math.ceil(m / rows) * Math.ceil(n / columns) * split) / multiprocessors);
      // A multiprocessor hides its latencies only with about 512 invocations at once.
      const filled = software
        ? 1
        : Math.min(1, 0.3 + (0.7 * Math.sqrt(perProcessor * groupM * groupN)) / Math.sqrt(512));
      const multiply = (perProcessor * rows * columns * (k / split + 3 * tileK)) / (speed * filled);
      const gather = split === 1 ? 0 : 5e5 + (60 * split * m * n) / multiprocessors;
      return {
        time: multiply + gather,
        tiling: { groupM, groupN, tileM, tileN, tileK, stages, unroll: !software, split },
      };
    }),
  );
  return rated
    .sort((a, b) => a.time - b.time)
    .map(({ tiling }) => tiling)
    .slice(0, 24);
}
