/**
 * The tilings for halves on subgroup matrices, and a model of their time that is fitted to measurements on an H100. There,
 * workgroups share a multiprocessor only if together they stay within one's limit of memory.
 */
import type { Abilities } from '../../index.js';
import { fastestFirst } from '../common/limits.js';
import { isByLines, isTurned, memoryOf, sidesOf, type TensorMatmulShape, type TensorMatmulTiling } from './tiling.js';

interface Entry extends Pick<TensorMatmulTiling, 'invocations' | 'rows' | 'columns' | 'depth' | 'stages'> {
  /** The nanoseconds of a step through all stages, for a workgroup that is alone. */
  readonly alone: number;
  /** The same for each of several that keep a multiprocessor busy. */
  readonly shared?: number;
}

const lines = { depth: 32, stages: 2 };

const entries: readonly Entry[] = [
  { invocations: 256, rows: 256, columns: 128, ...lines, alone: 1240 },
  { invocations: 256, rows: 128, columns: 192, ...lines, alone: 1050 },
  { invocations: 256, rows: 128, columns: 160, ...lines, alone: 920 },
  { invocations: 256, rows: 128, columns: 128, ...lines, alone: 870 },
  { invocations: 256, rows: 128, columns: 96, ...lines, alone: 780 },
  { invocations: 128, rows: 128, columns: 128, depth: 32, stages: 1, alone: 700, shared: 420 },
  { invocations: 128, rows: 64, columns: 96, ...lines, alone: 570, shared: 430 },
  { invocations: 128, rows: 64, columns: 64, depth: 64, stages: 1, alone: 520, shared: 350 },
  { invocations: 128, rows: 64, columns: 32, depth: 64, stages: 1, alone: 410, shared: 260 },
  { invocations: 128, rows: 64, columns: 16, depth: 128, stages: 1, alone: 570, shared: 420 },
];

const splits = [1, 2, 3, 4, 6, 8, 16];

/** In nanoseconds: a sum through the epilogue, a second dispatch, and a partial sum. */
const costs = { store: 0.15, dispatch: 2100, partial: 0.0025 };

function timeOf(
  shape: TensorMatmulShape,
  tiling: TensorMatmulTiling,
  { alone, shared = alone }: Entry,
  abilities: Abilities,
): number {
  const [{ m, k, n, batches }, { rows, columns, depth, stages, split }] = [shape, tiling];
  const { limits, multiprocessors = 132 } = abilities;
  const sides = sidesOf({ rows, columns, turned: isTurned(shape, tiling) });
  const each = Math.ceil((Math.ceil(n / sides.n) * Math.ceil(m / sides.m) * batches * split) / multiprocessors);
  const fitting = Math.max(1, Math.floor(limits.workgroupMemory / memoryOf(shape, tiling, abilities).bytes));
  const steps = Math.ceil(k / split / (depth * stages));
  const wave = (resident: number): number =>
    resident === 0 ? 0 : steps * Math.max(alone, resident * shared) + costs.store * resident * rows * columns;
  return (
    Math.floor(each / fitting) * wave(fitting) +
    wave(each % fitting) +
    (split === 1 ? 0 : costs.dispatch + costs.partial * split * batches * n * m)
  );
}

export function fragmentTilings(shape: TensorMatmulShape, abilities: Abilities): TensorMatmulTiling[] {
  const schedule = { overlap: false, prefetch: true, persistent: false };
  const candidates = entries.flatMap((entry) => {
    const { invocations, rows, columns, depth, stages } = entry;
    return splits.map((split) => ({
      entry,
      tiling: { invocations, rows, columns, depth, stages, ...schedule, split },
    }));
  });
  const suited = candidates.filter(({ tiling }) => tiling.stages === 1 || isByLines(shape, tiling, abilities));
  return fastestFirst(suited, ({ entry, tiling }) => timeOf(shape, tiling, entry, abilities)).map(
    ({ tiling }) => tiling,
  );
}
