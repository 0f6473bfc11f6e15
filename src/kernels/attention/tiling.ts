/** The tilings of attention, which of them can run, and which to try first. */
import { type Abilities, accumulatorBytes, tileBytes, tileMethod } from '../../index.js';
import { invocationsFault, memoryFault } from '../common/limits.js';
import { columnsFor, type FlashPlan } from './flash.js';
import { featuresOf } from './masks.js';
import type { AttentionShape } from './shape.js';
import { partCounts, partsFor } from './streaming.js';

/** A workgroup of `invocations` takes `rows` queries and `keys` keys at a time. With one row there are no tiles, and only `split` matters. */
export interface AttentionTiling extends Pick<FlashPlan, 'invocations' | 'rows' | 'keys' | 'schedule'> {
  /** How many parts a single row's keys are split into. */
  readonly split: number;
}

export const tilings = {
  invocations: [32, 64, 128, 256, 384],
  rows: [1, 16, 32, 64, 128, 192],
  keys: [16, 32, 64, 128],
  schedule: ['single', 'double', 'ahead'],
  split: partCounts,
} as const;

const streaming = (split: number): AttentionTiling => ({
  invocations: 128,
  rows: 1,
  keys: 16,
  schedule: 'single',
  split,
});

export function planOf(shape: AttentionShape, tiling: AttentionTiling, abilities: Abilities): FlashPlan {
  const [{ element, headSize }, { invocations, rows, keys, schedule }] = [shape, tiling];
  const method = tileMethod(abilities, element);
  // The sums, the scores and the weights, and some to spare: more where tiles pass through registers. A multiprocessor has 65536.
  const spare = method.kind === 'products' && !abilities.asyncCopy ? 128 : 48;
  const registers = (rows * (columnsFor(headSize) + keys * (schedule === 'ahead' ? 1.5 : 1.25))) / invocations + spare;
  const resident = Math.max(1, Math.min(4, Math.floor(65536 / invocations / registers)));
  return { ...featuresOf(shape), method, headSize, invocations, rows, keys, schedule, persistent: false, resident };
}

/** The workgroup memory that a plan's kernel takes. */
export function bytesOf({ method, headSize, invocations, rows, keys, schedule }: FlashPlan): number {
  const columns = columnsFor(headSize);
  const queries = tileBytes(method, { rows, columns });
  const weights = tileBytes(method, { rows, columns: keys, stages: schedule === 'ahead' ? 2 : 1 });
  // Subgroup matrices keep the queries in registers. Each of a workgroup's votes takes 16 bytes.
  const own = { products: queries, plain: queries + weights + 16, fragments: 48 }[method.kind];
  const walked = tileBytes(method, { rows: keys, columns, stages: schedule === 'single' ? 2 : 4 });
  return own + walked + accumulatorBytes(method, { rows, columns: keys }, invocations);
}

/** More than a GPU gives an invocation. */
const MOST_SUMS = 208;

export function impossible(shape: AttentionShape, tiling: AttentionTiling, abilities: Abilities): string | undefined {
  const { invocations, rows, keys, schedule, split } = tiling;
  if (rows === 1)
    return invocations === 128 && keys === 16 && schedule === 'single'
      ? undefined
      : 'one row goes with 128 invocations, 16 keys and the single schedule';
  if (split !== 1) return 'only a single row is split into parts';
  if (!(invocations % 32 === 0 && keys % 16 === 0 && invocations * rows * keys > 0))
    return 'invocations must be a multiple of 32, and keys one of 16';
  if (rows % (invocations / 2) !== 0) return `${invocations} invocations need a multiple of ${invocations / 2} rows`;
  const plan = planOf(shape, tiling, abilities);
  const columns = columnsFor(shape.headSize);
  const sums = (rows * (columns + keys)) / invocations;
  if (sums > MOST_SUMS) return `an invocation would hold ${sums} sums, and the limit is ${MOST_SUMS}`;
  return invocationsFault(invocations, abilities.limits) ?? memoryFault(bytesOf(plan), abilities.limits);
}

const tiled = (
  invocations: number,
  rows: number,
  keys: number,
  schedule: AttentionTiling['schedule'] = 'single',
): AttentionTiling => ({ invocations, rows, keys, schedule, split: 1 });

const small = [tiled(128, 64, 32), tiled(128, 64, 16), tiled(64, 32, 32), tiled(64, 32, 16), tiled(32, 16, 16)];

export function shortlist(shape: AttentionShape, abilities: Abilities): AttentionTiling[] {
  const byRow = streaming(partsFor(shape, abilities));
  const { kind } = tileMethod(abilities, shape.element);
  // Small heads leave room for two workgroups on a multiprocessor, if they take fewer keys.
  const widest = shape.headSize > 64 ? [tiled(256, 128, 128, 'double')] : [];
  const large = kind === 'products' ? [...widest, tiled(256, 128, 64, 'double'), tiled(128, 64, 64)] : [];
  // Fragments pay for several barriers at each tile of keys, so they take more keys where those fit.
  const longer = kind === 'fragments' && shape.headSize <= 64 ? [tiled(128, 64, 64)] : [];
  const tiles = abilities.software
    ? [tiled(32, 16, 16)]
    : [...large, ...longer, ...small].filter(({ rows }) => rows < 2 * shape.queries || rows <= 64);
  return shape.queries <= 4 ? [byRow, ...tiles] : [...tiles, byRow];
}
