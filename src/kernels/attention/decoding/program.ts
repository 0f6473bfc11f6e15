/** Runs flash decoding, for `cachedAttention` and for an `attention` of few queries: its tilings, and its one or two dispatches. */
import { type Abilities, type Device, type Float, type Gpu } from '../../../index.js';
import type { DeviceArray, Floats } from '../../common/arguments.js';
import { hasLargeMemory, widestWorkgroup } from '../../common/limits.js';
import { times } from '../../common/packet.js';
import { featuresOf, sizesOf } from '../masks.js';
import type { AttentionShape, HeadShape } from '../shape.js';
import { decodingKernel, type DecodingPlan, keysType, runOf } from './kernel.js';
import { inParts } from './merge.js';

/** How a cached attention is cut up. All but `split` are upper limits, which the head's size and the device may lower. */
export interface CachedAttentionTiling {
  /** How many workgroups share a query's keys. Above 1, a second dispatch merges their results. */
  readonly split: number;
  /** A workgroup's invocations: 128 by default. */
  readonly invocations?: number;
  /** How many query heads read the keys that they share together: 4 by default. */
  readonly heads?: number;
  /** How many keys a team of lanes loads together: 4 by default. */
  readonly atOnce?: number;
}

export const splits = [1, 2, 3, 4, 6, 8, 12, 16, 32, 48, 64, 128] as const;

export const splitFault = (split: number): string | undefined =>
  split > 16 && split % 16 !== 0 ? 'a split above 16 must be a multiple of 16' : undefined;

/** The most values of queries that a lane holds, with as many sums; and the most of keys, with as many values. */
const MOST_HELD = 64;

const powerBelow = (limit: number): number => 2 ** Math.max(0, Math.floor(Math.log2(limit)));

/** The most heads of a group, up to a limit, into which it divides evenly. */
const headsOf = (group: number, limit: number): number =>
  times(limit, (i) => i + 1).findLast((count) => group % count === 0) ?? 1;

function planOf(
  shape: AttentionShape,
  { split, invocations = 128, heads: mostHeads = 4, atOnce = 4 }: CachedAttentionTiling,
  { subgroupSize, limits }: Abilities,
): Omit<DecodingPlan, 'isCache'> {
  const { headSize, group, element } = shape;
  const run = runOf(headSize, element);
  const lanes = Math.min(subgroupSize?.min ?? 1, 2 ** Math.ceil(Math.log2(headSize / run)));
  const held = run * Math.ceil(headSize / run / lanes);
  const heads = headsOf(group, Math.min(mostHeads, Math.floor(MOST_HELD / held)));
  const teams = Math.min(
    Math.min(invocations, widestWorkgroup(limits)) / lanes,
    limits.workgroupMemory / (4 * heads * (headSize + 2)),
  );
  return {
    ...featuresOf(shape),
    headSize,
    element,
    maskHeads: shape.maskHeads === true,
    lanes,
    heads,
    split,
    invocations: lanes * powerBelow(teams),
    atOnce: powerBelow(Math.min(atOnce, MOST_HELD / held)),
  };
}

/** The keys that a wide workgroup takes in one pass, at the commonest head size. */
const PASS = 128;

export function decodingShortlist(
  { batches, queries = 1, keys, kvHeads, group }: Omit<HeadShape, 'element'> & { readonly queries?: number },
  abilities: Abilities,
): [Required<CachedAttentionTiling>, ...Required<CachedAttentionTiling>[]] {
  if (abilities.software) return [{ split: keys >= 32 ? 2 : 1, invocations: 32, heads: 2, atOnce: 1 }];
  const { multiprocessors = 132 } = abilities;
  const rows = batches * queries * kvHeads * group;
  const splitUpTo = (limit: number): number => splits.findLast((parts) => parts <= limit) ?? 1;
  // Heads share their loads only as far as that leaves each multiprocessor a pass. A group with no small divisor goes whole.
  const passes = Math.max(1, Math.round((rows * keys) / (PASS * multiprocessors)));
  const heads = headsOf(group, Math.min(passes, group === 5 || group === 7 ? 8 : 4));
  const share = (multiprocessors * heads) / rows;
  // A large workgroup memory holds three narrow workgroups, and a smaller one two, which need more loads under way.
  const isRoomy = hasLargeMemory(abilities);
  const narrow = {
    split: splitUpTo(Math.min(keys / 32, (isRoomy ? 3 : 2) * share)),
    invocations: 128,
    heads,
    atOnce: (isRoomy || share < 1 ? 4 : 8) / (heads > 4 ? 2 : 1),
  };
  // One or two heads take few registers, so a multiprocessor has room for more loads than narrow workgroups start.
  if (share < 1 && heads <= 2 && keys >= 4 * PASS)
    return [{ ...narrow, invocations: heads === 1 && share > 0.4 ? 512 : 256 }];
  if (share < 1) return [narrow];

  // One wide workgroup on each multiprocessor leaves few parts to merge. Slow dispatches make a merge dearer.
  if (heads === 1 && keys <= (abilities.fastDispatch === true ? 2 : 4) * PASS)
    return [{ split: 1, invocations: keys > 2 * PASS ? 1024 : 512, heads, atOnce: 4 }, narrow];
  const split = splitUpTo(Math.min(Math.ceil(keys / PASS), share));
  const isDeep = !isRoomy && heads === 4 && keys >= 8 * PASS * split;
  const wide = { split, invocations: isDeep || heads > 4 ? 256 : 512, heads, atOnce: isDeep ? 8 : 4 };
  return split < 0.7 * share && keys > 4 * PASS * split ? [narrow, wide] : [wide, narrow];
}

interface Buffers extends Readonly<Record<'q' | 'k' | 'v' | 'y', DeviceArray<Float>>> {
  readonly positions?: DeviceArray<'u32'>;
  readonly logSumExp?: Floats | undefined;
}

export function* decode(
  device: Device,
  { k, v, y, logSumExp, ...others }: Buffers,
  shape: AttentionShape,
  tiling: CachedAttentionTiling,
  scale?: number,
): Generator<Gpu<unknown>, void> {
  const [{ batches, queries, kvHeads, group, headSize }, { split }] = [shape, tiling];
  const rows = batches * queries * kvHeads * group;
  if (rows * headSize === 0) return;
  const plan = { ...planOf(shape, tiling, device.abilities), isCache: others.positions !== undefined };
  const inputs = { sizes: sizesOf(shape, scale), k: k.as(keysType(plan)), v: v.as(keysType(plan)), ...others };
  yield* inParts(device, { rows, headSize, split }, { y, logSumExp }, (written) =>
    device.dispatch(decodingKernel(plan), { ...inputs, ...written } as never, {
      workgroups: [rows / plan.heads, split],
    }),
  );
}
