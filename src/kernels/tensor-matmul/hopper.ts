/**
 * The tilings for halves on Hopper. Bulk copies make every width of tile about as good as the next, so the best is the one
 * whose tiles fill whole waves of multiprocessors. The model of their time is fitted to measurements on an H100.
 */
import type { Abilities } from '../../index.js';
import { fastestFirst } from '../common/limits.js';
import {
  isClustered,
  isTurned,
  sidesOf,
  staysUpright,
  type TensorMatmulShape,
  type TensorMatmulTiling,
  tilings,
} from './tiling.js';

/** Each is in the time that the tensor cores take for one multiply-add, roughly. */
const costs = {
  /** An element of a tile, for the workgroup that loads it. */
  own: 64,
  /** An element of each factor, for the L2 cache that all share. Neighbours read the same tile of `w`, which costs less. */
  x: 55,
  w: 7.3,
  /** The same for low tiles that each load their own part of k. */
  unshared: 20,
  /** How many times longer `w` takes to load across k in panels of 32 columns. */
  panels: { alone: 1.65, clustered: 1.3 },
  /** A byte of a product that does not fit in that cache. */
  memory: 1.7,
  /** A sum, through the epilogue; and how many times longer it takes in boxes of only 16 columns, and from a turned tile. */
  store: 560,
  narrow: 1.1,
  turned: 3.4,
  /** Split-k's second dispatch, which after 16 rows or fewer has next to nothing to wait for; and a partial sum. */
  dispatch: { usual: 1e7, thin: 3e6 },
  partial: 15,
};

const cacheBytes = 4e7;

/** Workgroup memory that the stages leave for barriers, and for each warp's stores. */
const spareBytes = { barriers: 1024, warp: 2048 };

function timeOf(shape: TensorMatmulShape, tiling: TensorMatmulTiling, abilities: Abilities): number {
  const [{ m, k, n, batches }, { rows, columns, depth, split }] = [shape, tiling];
  const { multiprocessors = 132 } = abilities;
  const isUpright = isTurned(shape, tiling) && staysUpright(shape, tiling, abilities);
  const turned = isTurned(shape, tiling) && !isUpright;
  const sides = sidesOf({ rows, columns, turned });
  const waves = (Math.ceil(n / sides.n) * Math.ceil(m / sides.m) * batches * split) / multiprocessors;
  const length = depth * Math.ceil(k / split / depth);
  const rowsOfX = isUpright ? 16 * Math.ceil(n / 16) : sides.n;
  const clustered = isClustered(shape, tiling, abilities);
  const panels =
    shape.wTransposed && sides.m > 64 && sides.m % 64 !== 0 ? costs.panels[clustered ? 'clustered' : 'alone'] : 1;
  const isUnshared = split > 1 && rows === 64 && n > rows && !clustered;
  const step = Math.max(rows * columns, costs.own * (rowsOfX + sides.m * panels));
  const store = costs.store * rows * columns * (turned ? costs.turned : columns % 32 === 0 ? 1 : costs.narrow);
  const tiles =
    Math.ceil(waves) * (length * step + store) +
    waves * length * (costs.x * rowsOfX + costs[isUnshared ? 'unshared' : 'w'] * sides.m);
  const bytes = 2 * batches * (m * k + n * k + n * m);
  const memory = bytes > cacheBytes ? costs.memory * bytes : 0;
  const dispatch = costs.dispatch[n <= 16 ? 'thin' : 'usual'];
  const reduction = split === 1 ? 0 : dispatch + costs.partial * split * batches * n * m;
  // The slower of the two decides, and the other breaks ties.
  return (tiles ** 4 + memory ** 4) ** 0.25 + reduction;
}

export function hopperTilings(shape: TensorMatmulShape, abilities: Abilities): TensorMatmulTiling[] {
  const { limits } = abilities;
  const candidates = [64, 128, 192].flatMap((rows) =>
    tilings.columns.flatMap((columns) => {
      const turned = isTurned(shape, { rows, columns });
      // A tile that is stored across k is copied in panels, which are slow when narrow, and more so past the matrix's edge.
      const panel = !turned && shape.m % columns === 0 ? 32 : 64;
      if ((turned ? shape.xTransposed : shape.wTransposed) && columns > 32 && columns % panel !== 0) return [];
      // Three warpgroups have the registers for 192 columns each.
      if (rows === 192 && (turned || columns > 192)) return [];
      const [invocations, depth] = [2 * rows, rows + columns <= 128 && shape.k >= 256 ? 128 : 64];
      const room = limits.workgroupMemory - spareBytes.barriers - (invocations / 32) * spareBytes.warp;
      const stages = Math.min(8, Math.floor(room / (2 * depth * (rows + columns))));
      const fixed = { invocations, rows, columns, depth, stages, overlap: true, prefetch: false, persistent: true };
      return [1, 2, 3, 4, 5, 6, 8, 16].map((split) => ({ ...fixed, split }));
    }),
  );
  return fastestFirst(candidates, (tiling) => timeOf(shape, tiling, abilities)).slice(0, 32);
}
