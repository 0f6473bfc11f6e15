/** Tilings that are known to run well on each kind of device, ordered for a shape by a rough model of their time. */
import { type Abilities, tileMethod } from '../../index.js';
import { fastestFirst } from '../common/limits.js';
import { decodingShortlist } from './decoding/program.js';
import { columnsFor } from './flash.js';
import type { AttentionShape } from './shape.js';
import { type AttentionTiling, planOf, registerLimit, registersOf, suitsBulkCopies } from './tiling.js';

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

/** The time of the busiest multiprocessor. */
function timeOf(shape: AttentionShape, entry: Entry, abilities: Abilities): number {
  const { rows, keys, speed, ends } = entry;
  const { batches, queries, kvHeads, group, causal, window = 0 } = shape;
  const { resident, slices } = planOf(shape, tiled(entry), abilities);
  const items = Math.ceil(queries / rows) * batches * kvHeads * group * slices;
  const share = items / (abilities.multiprocessors ?? 132);
  // Short items fill in beside long ones. Workgroups that could share a multiprocessor gain only half by having it alone.
  const rounds = causal ? Math.max(1, share) : Math.ceil(share);
  const band = window === 0 ? Infinity : (causal ? 1 : 2) * window + rows + keys;
  const whole = Math.ceil(shape.keys / keys) * keys;
  const walked = Math.min(band, whole, causal ? Math.max(0, shape.keys - queries / 2) + (rows + keys / 2) / 2 : whole);
  // Heads such as 80 are copied in panels of 16 columns, and then several workgroups wait for one copy engine.
  const starves =
    suitsBulkCopies(shape, abilities) && rows === 64 && shape.headSize > 64 && columnsFor(shape.headSize) % 32 !== 0;
  return (Math.max(rounds, (rounds + resident) / 2) * rows * (walked + ends)) / (starves ? 0.6 * speed : speed);
}

export function shortlist(shape: AttentionShape, abilities: Abilities): AttentionTiling[] {
  const byRow = { ...usual, rows: 1, split: decodingShortlist(shape, abilities)[0].split };
  const [{ kind }, hasProducer] = [tileMethod(abilities, shape.element), suitsBulkCopies(shape, abilities)];
  const list: readonly Entry[] =
    lists[kind !== 'products' ? kind : hasProducer ? 'warpgroups' : 'warps'][
      shape.headSize > (kind === 'fragments' ? 80 : 64) ? 'wide' : 'narrow'
    ];
  const rated = fastestFirst(list, (entry) => timeOf(shape, entry, abilities)).map(tiled);
  const spills = (tiling: AttentionTiling): boolean =>
    kind === 'products' &&
    registersOf(planOf(shape, tiling, abilities), abilities, hasProducer) >
      registerLimit(tiling.invocations, 1, hasProducer);
  const lean = [...rated, ...small].filter((tiling) => !spills(tiling));
  const tiles = abilities.software ? [least] : lean.length > 0 ? lean : [usual];
  return shape.queries <= 4 ? [byRow, ...tiles] : [...tiles, byRow];
}
