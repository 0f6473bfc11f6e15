/** The tilings of attention, what each takes of a device, and which of them can run. */
import { type Abilities, accumulatorBytes, tileBytes, tileMethod } from '../../index.js';
import { invocationsFault, memoryFault, partialSumsFault } from '../common/limits.js';
import { widthFor } from '../common/packet.js';
import { splitFault, splits } from './decoding/program.js';
import { columnsFor, type FlashPlan } from './flash.js';
import { cachedHeads, featuresOf } from './masks.js';
import type { AttentionShape } from './shape.js';

/** A workgroup of `invocations` takes `rows` queries and `keys` keys at a time. With one row there are no tiles, and only `split` matters. */
export interface AttentionTiling extends Pick<FlashPlan, 'invocations' | 'rows' | 'keys' | 'schedule'> {
  /** How many workgroups share a row's keys. Above 1, a second dispatch merges their results. */
  readonly split: number;
}

export const tilings = {
  invocations: [32, 64, 128, 256, 384],
  rows: [1, 16, 32, 64, 128, 192],
  keys: [16, 32, 64, 80, 128],
  schedule: ['single', 'double', 'ahead'],
  split: splits,
} as const;

type Sizes = Omit<FlashPlan, 'persistent' | 'resident'>;

/** Whether the device has Hopper's warpgroups, and its bulk copies can take these heads. */
export const suitsBulkCopies = ({ element, headSize }: AttentionShape, abilities: Abilities): boolean =>
  tileMethod(abilities, element).kind === 'products' && abilities.tileInvocations === 128 && headSize % 8 === 0;

/** The workgroup memory that a plan's kernel takes. */
export function bytesOf(plan: Sizes): number {
  const { method, headSize, invocations, rows, keys, schedule, slices, exchange, paired } = plan;
  const [columns, stages] = [columnsFor(headSize), schedule === 'single' ? 1 : 2];
  const queries = tileBytes(method, { rows, columns, stages: plan.queryStages });
  const weights = tileBytes(method, { rows, columns: keys, stages: schedule === 'ahead' ? 2 : 1 });
  // Subgroup matrices keep the queries in registers. The rest is for a workgroup's votes.
  const own = { products: queries, plain: queries + weights + 32, fragments: 48 + 4 * plan.subgroups }[method.kind];
  const walked =
    tileBytes(method, { rows: keys, columns, stages }) +
    tileBytes(method, { rows: keys, columns: columnsFor(headSize / slices), stages });
  return own + walked + accumulatorBytes(method, { rows, columns: keys, exchange, paired }, invocations);
}

/** About how many registers an invocation needs on CUDA, if nothing is to spill. */
export function registersOf(plan: Sizes, abilities: Abilities, hasProducer: boolean): number {
  const { headSize, invocations, rows, keys, schedule, slices, mask } = plan;
  const [sums, scores] = [(rows * columnsFor(headSize / slices)) / invocations, (rows * keys) / invocations];
  const weights = schedule === 'ahead' ? scores / 2 : hasProducer ? 0 : scores / 4;
  const entries = scores / (plan.isMaskShared ? 2 : 1) / (mask !== 'f32' && plan.maskWidth > 1 ? 2 : 1);
  const masks = mask === 'none' ? 0 : hasProducer ? entries + (plan.causal || plan.windowed ? 32 : 16) : scores + 44;
  if (hasProducer) return sums + scores + weights + masks + 32;
  // With no async copies, tiles pass through registers.
  const passing = (keys * columnsFor(headSize) * (schedule === 'single' ? 0.5 : 1)) / invocations;
  return sums + scores + weights + masks + (abilities.asyncCopy ? 48 : passing + 96);
}

/** The registers that each invocation can have, if that many workgroups share a multiprocessor. A producer keeps 24 for each of 128. */
export const registerLimit = (invocations: number, resident: number, hasProducer: boolean): number =>
  Math.min(hasProducer ? 240 : 255, (65536 / resident - (hasProducer ? 24 * 128 : 0)) / invocations);

/** Over no more keys than this, waiting for a tile of queries is a large part of its time. */
const FEW_KEYS = 2048;

/** How many tiles of rows there are. */
export const itemsOf = (
  { batches, queries, kvHeads, group }: AttentionShape,
  { rows, packed }: Pick<FlashPlan, 'rows' | 'packed'>,
): number => batches * kvHeads * (packed ? Math.ceil((queries * group) / rows) : Math.ceil(queries / rows) * group);

export function planOf(shape: AttentionShape, tiling: AttentionTiling, abilities: Abilities): FlashPlan {
  const [{ element, headSize }, { invocations, rows, keys, schedule }] = [shape, tiling];
  const [method, { workgroupMemory }] = [tileMethod(abilities, element), abilities.limits];
  const onFragments = method.kind === 'fragments';
  // Where registers also hold tiles on their way in, they have room for half of a wide head's sums.
  const slices = headSize > 128 && method.kind === 'products' && !abilities.asyncCopy ? 2 : 1;
  // Packed rows are slower to load and store, so over few keys they must save more tiles.
  const packed =
    itemsOf(shape, { rows, packed: true }) < (shape.keys >= 512 ? 0.7 : 0.35) * itemsOf(shape, { rows, packed: false });
  const lean = {
    ...featuresOf(shape),
    method,
    headSize,
    invocations,
    rows,
    keys,
    schedule,
    slices,
    packed,
    maskWidth: shape.mask === 'none' || shape.keyLengths === true ? 1 : widthFor(shape.keys),
    isMaskShared: shape.mask !== 'none' && shape.maskQueries !== true && !(packed && shape.maskHeads === true),
    isSplit: tiling.split > 1,
    queryStages: 1,
    exchange: undefined,
    paired: false,
    subgroups: onFragments ? invocations / (abilities.subgroupSize?.min ?? 1) : 0,
  };
  // A large workgroup's barriers are dear, so it spends memory on having fewer.
  // Pairs halve the loads of keys and values, where registers have room for twice the queries.
  const paired = [96, 128].includes(columnsFor(headSize)) && keys % 32 === 0 && rows === invocations / 2;
  const roomy = { ...lean, paired, exchange: paired ? 16 : 32 };
  const sizes = onFragments && invocations >= 256 && bytesOf(roomy) <= workgroupMemory ? roomy : lean;

  const hasProducer = suitsBulkCopies(shape, abilities) && invocations % 128 === 0;
  const registers = registersOf(sizes, abilities, hasProducer);
  const fits = (count: number): boolean =>
    registers <= registerLimit(invocations, count, hasProducer) &&
    (!hasProducer || (count < 4 && count * (bytesOf(sizes) + 4096) <= workgroupMemory));
  // Items that are dealt in advance must cost the same, or ever less. Otherwise the hardware deals them better.
  const isEven =
    !(lean.keyLengths || lean.queryLengths) && (!lean.causal || cachedHeads(shape) === shape.batches * shape.kvHeads);
  // The widest heads leave no registers for a loop over items.
  const [persistent, resident] = [
    hasProducer && isEven && !lean.packed && !lean.isSplit && headSize <= 192,
    [4, 3, 2].find(fits) ?? 1,
  ];
  const isShort = !lean.causal && shape.keys <= FEW_KEYS;
  const buffered = { ...sizes, queryStages: 2 };
  // Outputs leave through workgroup memory, 64 columns at a time, and that matters more than early queries.
  const staging = rows * 64 * 2;
  const hasRoom = resident * (bytesOf(buffered) + staging + 2048) <= workgroupMemory;
  return { ...(persistent && isShort && hasRoom ? buffered : sizes), persistent, resident };
}

/** More than a GPU gives an invocation. */
const MOST_SUMS = 208;

export function impossible(shape: AttentionShape, tiling: AttentionTiling, abilities: Abilities): string | undefined {
  const { invocations, rows, keys, schedule, split } = tiling;
  if (rows === 1)
    return invocations === 128 && keys === 16 && schedule === 'single'
      ? splitFault(split)
      : 'one row goes with 128 invocations, 16 keys and the single schedule';
  if (!(invocations % 32 === 0 && keys % 16 === 0 && Math.min(invocations, rows, keys) > 0))
    return 'invocations must be a multiple of 32, and keys one of 16';
  if (rows % (invocations / 2) !== 0) return `${invocations} invocations need a multiple of ${invocations / 2} rows`;
  const sums = (rows * (columnsFor(shape.headSize) + keys)) / invocations;
  if (sums > MOST_SUMS) return `an invocation would hold ${sums} sums, and the limit is ${MOST_SUMS}`;
  const { limits } = abilities;
  const outputs = shape.batches * shape.queries * shape.kvHeads * shape.group * shape.headSize;
  return (
    splitFault(split) ??
    partialSumsFault(split, outputs, limits) ??
    invocationsFault(invocations, limits) ??
    memoryFault(bytesOf(planOf(shape, tiling, abilities)), limits)
  );
}
