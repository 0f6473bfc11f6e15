/**
 * The tilings for halves on Hopper. Bulk copies make every width of tile about as good as the next, so the best is the one
 * whose tiles fill whole waves of multiprocessors. The model of their time is fitted to measurements on an H100.
 */
import type { Abilities } from '../../index.js';
import { isTurned, sidesOf, type TensorMatmulShape, type TensorMatmulTiling, tilings } from './tiling.js';

/** Each is in the time that the tensor cores take for one multiply-add, roughly. */
const costs = {
  /** An element of a tile, for the workgroup that loads it, and for the L2 cache that all share. */
  load: { own: 150, shared: 45 },
  /** A row of a tile past the matrix's edge is zeroed far more slowly than one is copied. */
  padding: 900,
  /** A sum, through the epilogue. It takes longer in boxes of only 16 columns. */
  store: 1060,
  /** A second dispatch, and a partial sum. */
  split: { dispatch: 4e7, partial: 36 },
};

/** Workgroup memory that the stages leave for barriers, and for each warp's stores. */
const spareBytes = { barriers: 1024, warp: 2048 };

function timeOf(shape: TensorMatmulShape, tiling: TensorMatmulTiling, multiprocessors: number): number {
  const [{ m, k, n, batches }, { rows, columns, depth, split }] = [shape, tiling];
  const sides = sidesOf({ rows, columns, turned: isTurned(shape, tiling) });
  const waves = (Math.ceil(n / sides.n) * Math.ceil(m / sides.m) * batches * split) / multiprocessors;
  const length = depth * Math.ceil(k / split / depth);
  // One wave lasts as long as its slowest tile. Over more, the tiles at the edges are evened out.
  const paddingOf = (extent: number, side: number): number =>
    (side * Math.ceil(extent / side) - extent) / (waves > 1 ? Math.ceil(extent / side) : 1);
  const padding = paddingOf(n, sides.n) + paddingOf(m, sides.m);
  const step = Math.max(rows * columns + costs.load.own * (rows + columns), costs.padding * padding);
  return (
    Math.ceil(waves) * (length * step + costs.store * rows * columns * (columns % 32 === 0 ? 1 : 1.5)) +
    waves * length * costs.load.shared * (rows + columns) +
    (split === 1 ? 0 : costs.split.dispatch + costs.split.partial * split * batches * n * m)
  );
}

export function hopperTilings(shape: TensorMatmulShape, abilities: Abilities): TensorMatmulTiling[] {
  const { limits, multiprocessors = 132 } = abilities;
  const rated = [64, 128].flatMap((rows) =>
    tilings.columns.flatMap((columns) => {
      // A tile that is stored across k is copied in panels, which are slow when narrow.
      const isAcross = isTurned(shape, { rows, columns }) ? shape.xTransposed : shape.wTransposed;
      if (isAcross && columns > 64 && columns % 64 !== 0) return [];
      const [invocations, depth] = [2 * rows, rows + columns <= 160 && shape.k >= 256 ? 128 : 64];
      const room = limits.workgroupMemory - spareBytes.barriers - (invocations / 32) * spareBytes.warp;
      const stages = Math.min(8, Math.floor(room / (2 * depth * (rows + columns))));
      return tilings.split.map((split) => {
        const tiling = {
          invocations,
          rows,
          columns,
          depth,
          stages,
          split,
          overlap: true,
          prefetch: false,
          persistent: true,
        };
        return { tiling, time: timeOf(shape, tiling, multiprocessors) };
      });
    }),
  );
  return rated
    .sort((a, b) => a.time - b.time)
    .slice(0, 32)
    .map(({ tiling }) => tiling);
}
