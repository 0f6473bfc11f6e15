/** Tilings that are known to run well on each kind of device, ordered for a shape by a rough model of their time. */
import { type Abilities, type TileMethod, tileMethod } from '../../index.js';
import { fastestFirst } from '../common/limits.js';
import { decodingShortlist, splits } from './decoding/program.js';
import { columnsFor } from './flash.js';
import type { AttentionShape } from './shape.js';
import {
  type AttentionTiling,
  bytesOf,
  itemsOf,
  planOf,
  registerLimit,
  registersOf,
  suitsBulkCopies,
} from './tiling.js';

type Kind = TileMethod['kind'];
type Sides = Omit<AttentionTiling, 'split'>;

/** `speed` is relative, over many keys. Starting and storing a tile of queries takes as long as `ends` more keys would. */
type Entry = Sides & Readonly<Record<'speed' | 'ends', number>>;

/** For heads of up to 64, or 80 on fragments, and for wider ones. The figures for warpgroups and fragments are fitted to an H100. */
const lists = {
  warpgroups: {
    narrow: [
      { invocations: 384, rows: 192, keys: 128, schedule: 'ahead', speed: 1, ends: 162 },
      { invocations: 512, rows: 256, keys: 64, schedule: 'ahead', speed: 0.96, ends: 194 },
      { invocations: 256, rows: 128, keys: 128, schedule: 'ahead', speed: 0.92, ends: 196 },
      { invocations: 256, rows: 128, keys: 80, schedule: 'double', speed: 0.84, ends: 132 },
      { invocations: 128, rows: 64, keys: 128, schedule: 'ahead', speed: 0.9, ends: 151 },
      { invocations: 128, rows: 64, keys: 64, schedule: 'ahead', speed: 0.915, ends: 172 },
    ],
    wide: [
      { invocations: 384, rows: 192, keys: 96, schedule: 'ahead', speed: 1.04, ends: 210 },
      { invocations: 256, rows: 128, keys: 128, schedule: 'ahead', speed: 1, ends: 285 },
      { invocations: 256, rows: 128, keys: 80, schedule: 'ahead', speed: 0.94, ends: 270 },
      { invocations: 256, rows: 128, keys: 64, schedule: 'ahead', speed: 0.9, ends: 260 },
      { invocations: 128, rows: 64, keys: 64, schedule: 'ahead', speed: 0.78, ends: 170 },
      { invocations: 256, rows: 128, keys: 32, schedule: 'ahead', speed: 0.6, ends: 200 },
    ],
  },
  warps: {
    narrow: [
      { invocations: 256, rows: 128, keys: 64, schedule: 'double', speed: 1, ends: 100 },
      { invocations: 128, rows: 64, keys: 64, schedule: 'single', speed: 0.8, ends: 100 },
    ],
    wide: [
      { invocations: 256, rows: 128, keys: 128, schedule: 'double', speed: 1, ends: 100 },
      { invocations: 256, rows: 128, keys: 64, schedule: 'double', speed: 0.9, ends: 100 },
      { invocations: 128, rows: 64, keys: 64, schedule: 'single', speed: 0.7, ends: 100 },
    ],
  },
  fragments: {
    narrow: [
      { invocations: 128, rows: 128, keys: 32, schedule: 'single', speed: 1, ends: 90 },
      { invocations: 128, rows: 64, keys: 64, schedule: 'single', speed: 0.62, ends: 90 },
    ],
    wide: [
      { invocations: 256, rows: 128, keys: 32, schedule: 'single', speed: 1, ends: 100 },
      { invocations: 256, rows: 128, keys: 16, schedule: 'single', speed: 0.8, ends: 100 },
      { invocations: 128, rows: 64, keys: 32, schedule: 'single', speed: 0.65, ends: 100 },
    ],
  },
  plain: { narrow: [], wide: [] },
} as const satisfies Record<string, Record<'narrow' | 'wide', readonly Entry[]>>;

function tiled({ invocations, rows, keys, schedule }: Sides): AttentionTiling {
  return { invocations, rows, keys, schedule, split: 1 };
}

/** For whatever the lists leave out. */
const usual = tiled({ invocations: 128, rows: 64, keys: 16, schedule: 'single' });
const least = { ...usual, invocations: 32, rows: 16 };
const narrower = { ...usual, invocations: 64, rows: 32 };
const small = [{ ...usual, keys: 32 }, usual, { ...narrower, keys: 32 }, narrower, least];

/** How many keys a tile of queries walks, on average. */
function walkedBy(shape: AttentionShape, { rows, keys }: Sides): number {
  const { queries, causal, window = 0 } = shape;
  const band = window === 0 ? Infinity : (causal ? 1 : 2) * window + rows + keys;
  const whole = Math.ceil(shape.keys / keys) * keys;
  return Math.min(band, whole, causal ? Math.max(0, shape.keys - queries / 2) + (rows + keys / 2) / 2 : whole);
}

/** The tiling with its keys in as many parts as fill the device, and are worth merging. */
function splitOf(shape: AttentionShape, sides: Sides, abilities: Abilities): AttentionTiling {
  const plan = planOf(shape, tiled(sides), abilities);
  const [onProducts, walked] = [plan.method.kind === 'products', walkedBy(shape, sides)];
  // Keys that one tile reads come from memory, and one workgroup on each multiprocessor keeps enough of them on their way.
  const streams = shape.queries * shape.group <= sides.rows;
  const resident = !onProducts
    ? Math.floor(abilities.limits.workgroupMemory / bytesOf(plan))
    : Math.min(plan.resident, streams ? Math.ceil(128 / shape.headSize) : Infinity);
  const room = (resident * (abilities.multiprocessors ?? 132)) / (itemsOf(shape, plan) * plan.slices);
  const most = Math.min(room, walked / sides.keys, Math.sqrt(walked / (onProducts ? 5 : 1)));
  return { ...tiled(sides), split: splits.findLast((parts) => parts <= most) ?? 1 };
}

/** The copy engine's time for a key and its value, in rows of a tile. It takes a row of a panel at a time, and is slow to end one with zeros. */
function copyTime({ headSize }: AttentionShape): number {
  const columns = columnsFor(headSize);
  const panels = columns / Math.min(64, columns & -columns);
  return (4600 * (panels + (headSize < columns ? 3 : 0))) / (columns + 64);
}

/** The time of the busiest multiprocessor. */
function timeOf(shape: AttentionShape, entry: Entry, split: number, abilities: Abilities): number {
  const { invocations, rows, ends } = entry;
  const { batches, queries, kvHeads, group, causal } = shape;
  const plan = planOf(shape, { ...tiled(entry), split }, abilities);
  const [{ resident, slices, method, mask }, hasProducer] = [plan, suitsBulkCopies(shape, abilities)];
  const share = (itemsOf(shape, plan) * slices * split) / (abilities.multiprocessors ?? 132);
  // Short items fill in beside long ones. Workgroups that could share a multiprocessor gain only half by having it alone.
  const rounds = causal && split === 1 && 2 * queries > shape.keys ? Math.max(1, share) : Math.ceil(share);
  // It takes three warpgroups to hide the loads of an additive mask.
  const speed = entry.speed * (hasProducer && mask !== 'none' ? Math.min(1, (resident * invocations) / 384) ** 0.7 : 1);
  const perKey = Math.max(rows / speed, hasProducer ? copyTime(shape) : 0);
  const merging = (method.kind === 'products' ? 35000 : 15000) + 2 * split * batches * queries * kvHeads * group;
  const walking =
    Math.max(rounds, (rounds + resident) / 2) * ((perKey * walkedBy(shape, entry)) / split + (ends * rows) / speed);
  return walking + (split === 1 ? 0 : merging);
}

/** On subgroup matrices, a few rows get a tile no higher than they are, so that several workgroups share a multiprocessor. */
function lowTiles({ queries, group, keys, headSize }: AttentionShape): Sides[] {
  const rows = [16, 32, 64].find((height) => queries * group <= height);
  if (rows === undefined || headSize > 128) return [];
  return [{ invocations: 2 * rows, rows, keys: headSize <= 64 && keys > 16 ? 32 : 16, schedule: 'single' }];
}

/** Flash decoding starts sooner than tiles do. It keeps up with memory while no more than four rows share a key, though not as evenly as bulk copies. */
function suitsDecoding(shape: AttentionShape, kind: Kind, abilities: Abilities): boolean {
  const [hasProducer, { multiprocessors = 132 }] = [suitsBulkCopies(shape, abilities), abilities];
  const { batches, queries, keys, kvHeads, group, headSize, mask = 'none' } = shape;
  const work = batches * queries * keys * kvHeads * group * headSize;
  const most = { products: 2 ** 24, fragments: headSize > 128 ? Infinity : 2 ** 25, plain: Infinity }[kind];
  // Under an additive mask, tiles on subgroup matrices read the values twice.
  // With none, they fill the device more evenly once there are more heads of keys than multiprocessors.
  const onFragments = mask !== 'none' ? 8 : batches * kvHeads > multiprocessors ? 2 : 4;
  const sharing = hasProducer && headSize % 32 === 0 ? 0 : kind === 'fragments' ? onFragments : 4;
  return queries <= 4 && (work <= most || (queries === 1 && group <= sharing));
}

export function shortlist(shape: AttentionShape, abilities: Abilities): AttentionTiling[] {
  const byRow = { ...usual, rows: 1, split: decodingShortlist(shape, abilities)[0].split };
  if (abilities.software) return shape.queries <= 4 ? [byRow, least] : [least, byRow];
  const [{ kind }, hasProducer] = [tileMethod(abilities, shape.element), suitsBulkCopies(shape, abilities)];
  const list: readonly Entry[] =
    lists[kind !== 'products' ? kind : hasProducer ? 'warpgroups' : 'warps'][
      shape.headSize > (kind === 'fragments' ? 80 : 64) ? 'wide' : 'narrow'
    ];
  const inParts = (sides: Sides): AttentionTiling => splitOf(shape, sides, abilities);
  const candidates = list.flatMap((entry) =>
    [...new Set([1, inParts(entry).split])].map((split) => ({ entry, split })),
  );
  const rated = fastestFirst(candidates, ({ entry, split }) => timeOf(shape, entry, split, abilities));
  const isLong = shape.keys >= 512;
  const unrated = (all: Sides[]): AttentionTiling[] => all.map(isLong ? inParts : tiled);
  const spills = (tiling: AttentionTiling): boolean =>
    kind === 'products' &&
    registersOf(planOf(shape, tiling, abilities), abilities, hasProducer) >
      registerLimit(tiling.invocations, 1, hasProducer);
  const lean = [
    ...unrated(kind === 'fragments' ? lowTiles(shape) : []),
    ...rated.map(({ entry, split }) => ({ ...tiled(entry), split })),
    ...unrated(small),
  ].filter((tiling) => !spills(tiling));
  const tiles = lean.length > 0 ? lean : [usual];
  return suitsDecoding(shape, kind, abilities) ? [byRow, ...tiles] : [...tiles, byRow];
}
