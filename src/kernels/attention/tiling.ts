/** The tilings of attention, which of them can run, and which to try first. */
import { type Abilities, checkKernel, tileBytes, tileMethod } from '../../index.js';
import { flashKernel, type FlashPlan } from './flash.js';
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

export const planOf = (
  { element, headSize, causal }: AttentionShape,
  { invocations, rows, keys, schedule }: AttentionTiling,
  abilities: Abilities,
): FlashPlan => ({
  method: tileMethod(abilities, element),
  headSize,
  causal,
  stagesInRegisters: tileMethod(abilities, element).kind === 'products' && !abilities.asyncCopy,
  invocations,
  rows,
  keys,
  schedule,
});

/** More than a GPU gives an invocation. */
const MOST_SUMS = 208;

export function impossible(shape: AttentionShape, tiling: AttentionTiling, abilities: Abilities): string | undefined {
  const { invocations, rows, keys, schedule, split } = tiling;
  if (rows === 1)
    return invocations === 128 && keys === 16 && schedule === 'single'
      ? undefined
      : 'one row goes with 128 invocations, 16 keys and the single schedule';
  if (split !== 1) return 'only a single row is split into parts';
  if (rows % (invocations / 2) !== 0) return `${invocations} invocations need a multiple of ${invocations / 2} rows`;
  const plan = planOf(shape, tiling, abilities);
  const columns = Math.max(1, Math.ceil(shape.headSize / 16)) * 16;
  const sums = (rows * (columns + keys * (schedule === 'ahead' ? 2 : 1))) / invocations;
  if (sums > MOST_SUMS) return `an invocation would hold ${sums} sums, and the limit is ${MOST_SUMS}`;
  const bytes =
    tileBytes(plan.method, { rows, columns }) +
    tileBytes(plan.method, { rows: keys, columns, stages: schedule === 'single' ? 2 : 4 });
  const { workgroupMemory } = abilities.limits;
  if (bytes > workgroupMemory)
    return `its tiles take ${bytes} bytes, and the device's workgroupMemory limit is ${workgroupMemory}`;
  // Accumulators may take workgroup memory too.
  return shape.headSize === 0 ? undefined : checkKernel(flashKernel(plan), { abilities })[0]?.message;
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
