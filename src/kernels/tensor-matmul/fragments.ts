/**
 * The tilings for halves on subgroup matrices. Tiles pass through registers, so a step waits for its loads unless another
 * workgroup shares the multiprocessor, and then the two are bound by how fast it can load. The model of their time is fitted
 * to measurements on an H100, where workgroups share a multiprocessor only if together they stay within one's limit of memory.
 */
import type { Abilities } from '../../index.js';
import { fastestFirst } from '../common/limits.js';
import {
  isByLines,
  isTurned,
  lineLength,
  memoryOf,
  sidesOf,
  type TensorMatmulShape,
  type TensorMatmulTiling,
  tilings,
} from './tiling.js';

const tiles = [
  { rows: 128, columns: 128, depth: 32 },
  { rows: 128, columns: 160, depth: 32 },
  { rows: 128, columns: 96, depth: 32 },
  { rows: 128, columns: 128, depth: 64 },
  { rows: 64, columns: 96, depth: 64 },
  { rows: 64, columns: 64, depth: 64 },
  { rows: 64, columns: 32, depth: 64 },
  { rows: 64, columns: 16, depth: 128 },
];

/** In picoseconds. */
const costs = {
  /** A step of a workgroup that is alone, and each element that it loads. */
  alone: { step: 27e4, element: 44 },
  /** An element, once workgroups keep the loads busy. Rows of less than a cache line cost more. */
  shared: { lines: 29, halfLines: 40 },
  /** A sum, through the epilogue. */
  store: 200,
  /** A second dispatch, and a partial sum. */
  split: { dispatch: 6e6, partial: 3.2 },
};

function timeOf(shape: TensorMatmulShape, tiling: TensorMatmulTiling, abilities: Abilities): number {
  const [{ m, k, n, batches }, { rows, columns, depth, split }] = [shape, tiling];
  const { limits, multiprocessors = 132 } = abilities;
  const sides = sidesOf({ rows, columns, turned: isTurned(shape, tiling) });
  const each = Math.ceil((Math.ceil(n / sides.n) * Math.ceil(m / sides.m) * batches * split) / multiprocessors);
  const fitting = Math.max(1, Math.floor(limits.workgroupMemory / memoryOf(shape, tiling, abilities).tiles));
  const [resident, elements] = [Math.min(each, fitting), (rows + columns) * depth];
  const hasLines = depth >= lineLength || isByLines(shape, tiling, abilities);
  const step = Math.hypot(
    costs.alone.step + costs.alone.element * elements,
    resident * elements * (hasLines ? costs.shared.lines : costs.shared.halfLines),
  );
  return (
    Math.ceil(each / fitting) * (Math.ceil(k / split / depth) * step + costs.store * resident * rows * columns) +
    (split === 1 ? 0 : costs.split.dispatch + costs.split.partial * split * batches * n * m)
  );
}

export function fragmentTilings(shape: TensorMatmulShape, abilities: Abilities): TensorMatmulTiling[] {
  const schedule = { invocations: 128, stages: 1, overlap: false, prefetch: true, persistent: false };
  const candidates = tiles.flatMap((tile) => tilings.split.map((split) => ({ ...schedule, ...tile, split })));
  return fastestFirst(candidates, (tiling) => timeOf(shape, tiling, abilities));
}
