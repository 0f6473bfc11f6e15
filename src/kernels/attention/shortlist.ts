/** Tilings that are known to run well on each kind of device, ordered for a shape by a rough model of their time. */
import { type Abilities, tileMethod } from '../../index.js';
import { decodingShortlist } from './decoding/program.js';
import type { AttentionShape } from './shape.js';
import { type AttentionTiling, planOf, registerLimit, registersOf, suitsBulkCopies } from './tiling.js';

/** `speed` is relative, over many keys. Starting and storing a tile of queries takes as long as `ends` more keys would. */
type Entry = readonly [
  invocations: number,
  rows: number,
  keys: number,
  schedule: AttentionTiling['schedule'],
  speed: number,
  ends: number,
];

/** For heads of up to 64, or 80 on fragments, and for wider ones. The figures for warpgroups and fragments are fitted to an H100. */
const lists = {
  warpgroups: {
    narrow: [
      [384, 192, 128, 'ahead', 1, 240],
      [256, 128, 128, 'ahead', 0.85, 190],
      [256, 128, 80, 'double', 0.83, 145],
      [128, 64, 64, 'ahead', 0.82, 150],
    ],
    wide: [
      [256, 128, 128, 'ahead', 1, 285],
      [256, 128, 80, 'ahead', 0.94, 270],
      [256, 128, 64, 'ahead', 0.9, 260],
      [128, 64, 64, 'ahead', 0.78, 170],
      [256, 128, 32, 'ahead', 0.6, 200],
    ],
  },
  warps: {
    narrow: [
      [256, 128, 64, 'double', 1, 100],
      [128, 64, 64, 'single', 0.8, 100],
    ],
    wide: [
      [256, 128, 128, 'double', 1, 100],
      [256, 128, 64, 'double', 0.9, 100],
      [128, 64, 64, 'single', 0.7, 100],
    ],
  },
  fragments: {
    narrow: [
      [128, 128, 32, 'single', 1, 90],
      [128, 64, 64, 'single', 0.62, 90],
    ],
    wide: [
      [256, 128, 32, 'single', 1, 100],
      [256, 128, 16, 'single', 0.8, 100],
      [128, 64, 32, 'single', 0.65, 100],
    ],
  },
  plain: { narrow: [], wide: [] },
} as const satisfies Record<string, Record<'narrow' | 'wide', readonly Entry[]>>;

const tiled = (
  invocations: number,
  rows: number,
  keys: number,
  schedule: AttentionTiling['schedule'] = 'single',
): AttentionTiling => ({ invocations, rows, keys, schedule, split: 1 });

/** For whatever the lists leave out. */
const small = [tiled(128, 64, 32), tiled(128, 64, 16), tiled(64, 32, 32), tiled(64, 32, 16), tiled(32, 16, 16)];

/** The time of the busiest multiprocessor. */
function timeOf(
  shape: AttentionShape,
  [invocations, rows, keys, schedule, speed, ends]: Entry,
  abilities: Abilities,
): number {
  const { batches, queries, kvHeads, group, causal, window = 0 } = shape;
  const { resident, slices } = planOf(shape, tiled(invocations, rows, keys, schedule), abilities);
  const items = Math.ceil(queries / rows) * batches * kvHeads * group * slices;
  const share = items / (abilities.multiprocessors ?? 132);
  // Short items fill in beside long ones. Workgroups that could share a multiprocessor gain only half by having it alone.
  const rounds = causal ? Math.max(1, share) : Math.ceil(share);
  const band = window === 0 ? Infinity : (causal ? 1 : 2) * window + rows + keys;
  const whole = Math.ceil(shape.keys / keys) * keys;
  const walked = Math.min(band, whole, causal ? Math.max(0, shape.keys - queries / 2) + (rows + keys / 2) / 2 : whole);
  return (Math.max(rounds, (rounds + resident) / 2) * rows * (walked + ends)) / speed;
}

export function shortlist(shape: AttentionShape, abilities: Abilities): AttentionTiling[] {
  const byRow = { ...tiled(128, 1, 16), split: decodingShortlist(shape, abilities)[0].split };
  const [{ kind }, hasProducer] = [tileMethod(abilities, shape.element), suitsBulkCopies(shape, abilities)];
  const list: readonly Entry[] =
    lists[kind !== 'products' ? kind : hasProducer ? 'warpgroups' : 'warps'][
      shape.headSize > (kind === 'fragments' ? 80 : 64) ? 'wide' : 'narrow'
    ];
  const rated = list
    .map((entry) => ({ tiling: tiled(entry[0], entry[1], entry[2], entry[3]), time: timeOf(shape, entry, abilities) }))
    .sort((a, b) => a.time - b.time)
    .map(({ tiling }) => tiling);
  const spills = (tiling: AttentionTiling): boolean =>
    kind === 'products' &&
    registersOf(planOf(shape, tiling, abilities), abilities, hasProducer) >
      registerLimit(tiling.invocations, 1, hasProducer);
  const lean = [...rated, ...small].filter((tiling) => !spills(tiling));
  const tiles = abilities.software ? [tiled(32, 16, 16)] : lean.length > 0 ? lean : [tiled(128, 64, 16)];
  return shape.queries <= 4 ? [byRow, ...tiles] : [...tiles, byRow];
}
