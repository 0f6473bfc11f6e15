/** Attention for new tokens over a cache, whose length is read on the device: the family, and the call that runs it. */
import {
  type Abilities,
  array,
  type ArrayType,
  bf16,
  type Device,
  type DeviceBuffer,
  f16,
  f32,
  family,
  type Family,
  familyCall,
  type Float,
  Gpu,
  gpuError,
  u32,
  withRule,
} from '../../index.js';
import { demandCounts, elementAmong, type Floats, oneUnlessAmbiguous } from '../common/arguments.js';
import { countsFault, hasManyRegisters, widestWorkgroup } from '../common/limits.js';
import { times } from '../common/packet.js';
import { type HeadOptions, headSizesOf } from './arguments.js';
import {
  cacheType,
  decodingKernel,
  type DecodingPlan,
  MERGING_INVOCATIONS,
  mergingKernel,
  recordLength,
  runOf,
} from './decoding.js';
import { attended, type HeadShape, MOST_HEAD_SIZE } from './shape.js';

/** One problem of `cachedAttention`. `keys` is the capacity of each sequence's cache. */
export interface CachedAttentionShape extends Omit<HeadShape, 'element'> {
  readonly element: Float;
  /** The new tokens of each sequence: 1 by default. */
  readonly queries?: number;
}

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
  /** Whether the next keys are loaded while these are used: not by default. */
  readonly prefetch?: boolean;
}

interface Buffers extends Readonly<Record<'k' | 'v', DeviceBuffer<ArrayType<Float>>>> {
  readonly q: Floats;
  readonly positions: DeviceBuffer<ArrayType<'u32'>>;
  readonly y: Floats;
}

/** The most values of queries that a lane holds, with as many sums; and the most of keys, with as many values. */
const MOST_HELD = 64;

const powerBelow = (limit: number): number => 2 ** Math.max(0, Math.floor(Math.log2(limit)));

function planOf(
  { keys, headSize, group, element }: CachedAttentionShape,
  tiling: CachedAttentionTiling,
  { subgroupSize, limits }: Abilities,
): DecodingPlan {
  const { split, invocations = 128, heads: mostHeads = 4, atOnce = 4 } = tiling;
  const run = runOf(headSize, element);
  const lanes = Math.min(subgroupSize?.min ?? 1, 2 ** Math.ceil(Math.log2(headSize / run)));
  const held = run * Math.ceil(headSize / run / lanes);
  const heads =
    times(mostHeads, (i) => i + 1).findLast((count) => group % count === 0 && count * held <= MOST_HELD) ?? 1;
  const teams = Math.min(
    Math.min(invocations, widestWorkgroup(limits)) / lanes,
    limits.workgroupMemory / (4 * heads * recordLength(headSize)),
  );
  return {
    headSize,
    element,
    lanes,
    heads,
    prefetch: tiling.prefetch === true && keys > 0,
    split,
    invocations: lanes * powerBelow(teams),
    atOnce: powerBelow(Math.min(atOnce, MOST_HELD / held)),
  };
}

const refuseGradient = (): Gpu<never> =>
  Gpu.fail(gpuError('unsupported', 'cachedAttention has no gradient for its cache. Use attention, or detach k and v.'));

function* program(
  device: Device,
  { q, k, v, positions, y }: Buffers,
  shape: CachedAttentionShape,
  tiling: CachedAttentionTiling,
  scale = shape.headSize ** -0.5,
): Generator<Gpu<unknown>, void> {
  const { batches, queries = 1, keys, kvHeads, group, headSize } = shape;
  const [heads, { split }] = [batches * queries * kvHeads * group, tiling];
  if (heads * headSize === 0) return;
  const plan = planOf(shape, tiling, device.abilities);
  const records =
    split === 1
      ? y
      : yield* device.scratch(array(f32), heads * split * recordLength(headSize), { label: 'partial sums' });
  const sizes = { queries, keys, kvHeads, group, scale: scale * Math.LOG2E };
  const bound = { sizes, q, k: k.as(cacheType(plan)), v: v.as(cacheType(plan)), positions, y: records };
  yield* device.dispatch(decodingKernel(plan), bound, { workgroups: [heads / plan.heads, split] });
  if (split > 1)
    yield* device.dispatch(
      mergingKernel(headSize, split),
      { records, y },
      { workgroups: [heads, Math.ceil(headSize / MERGING_INVOCATIONS)] },
    );
}

function impossible(
  _: CachedAttentionShape,
  { split, invocations = 1, heads = 1, atOnce = 1 }: CachedAttentionTiling,
): string | undefined {
  const unfit = countsFault({ split, invocations, heads, atOnce });
  return unfit ?? (split > 16 && split % 16 !== 0 ? 'a split above 16 must be a multiple of 16' : undefined);
}

const splits = [1, 2, 4, 8, 16, 32, 48, 64, 128] as const;

function shortlist(
  { batches, queries = 1, keys, kvHeads, group }: CachedAttentionShape,
  abilities: Abilities,
): Required<CachedAttentionTiling>[] {
  if (abilities.software) return [{ split: keys >= 32 ? 2 : 1, invocations: 32, heads: 2, atOnce: 1, prefetch: false }];
  const { multiprocessors = 132 } = abilities;
  // A group with no small divisor goes whole.
  const heads = group === 5 || group === 7 ? 8 : 4;
  const workgroups = batches * queries * kvHeads * Math.ceil(group / heads);
  /** `resident` workgroups fit on a multiprocessor, and each is worth a part of at least `least` keys. */
  const tiled = (
    invocations: number,
    atOnce: number,
    resident: number,
    least: number,
  ): Required<CachedAttentionTiling> => ({
    split: splits.findLast((parts) => parts <= Math.min(keys / least, (resident * multiprocessors) / workgroups)) ?? 1,
    invocations,
    heads,
    atOnce: heads > 4 ? atOnce / 2 : atOnce,
    prefetch: false,
  });
  const short = tiled(128, 4, 3, 32);
  if (keys * workgroups < 256 * multiprocessors || workgroups > multiprocessors) return [short];
  // Few parts are soon merged. On WebGPU, wide workgroups are slower.
  return [hasManyRegisters(abilities) && heads === 4 ? tiled(512, 4, 1, 128) : tiled(128, 8, 2, 128), short];
}

const cachedFamily = family({
  name: 'cachedAttention',
  shape: {
    batches: {},
    queries: { min: 1 },
    keys: {},
    kvHeads: {},
    group: { min: 1, max: 64 },
    headSize: { min: 1, max: MOST_HEAD_SIZE },
    element: [f16, f32, bf16],
  },
  tiling: {
    split: splits,
    invocations: [128, 32, 64, 256, 512],
    heads: [4, 1, 2, 8],
    atOnce: [4, 1, 2, 8],
    prefetch: [false, true],
  },
  buffers: ({ batches, queries = 1, keys, kvHeads, group, headSize, element }: CachedAttentionShape) => {
    const [length, cache] = [
      batches * queries * kvHeads * group * headSize,
      { input: array(element), length: batches * keys * kvHeads * headSize },
    ];
    return {
      q: { input: array(f32), length },
      k: cache,
      v: cache,
      positions: { input: array(u32), length: batches * queries, range: [0, Math.max(0, keys - 1)] as const },
      y: { output: array(f32), length, columns: headSize },
    };
  },
  program,
  specification(math, inputs, { queries = 1, ...shape }: CachedAttentionShape) {
    const visible = (batch: number, query: number): number =>
      Math.min(shape.keys, (inputs.positions[batch * queries + query] as number) + 1);
    const sizes = { ...shape, queries, element: f32 } as const;
    return { y: attended(math, inputs, sizes, visible, f32) };
  },
  impossible,
  shortlist,
  tiles: (_, { split }) => ({
    batches: 1,
    queries: 1,
    keys: [split, 32 * split],
    kvHeads: 1,
    group: 4,
    headSize: [4, 32],
  }),
  typical: ({ software }) => ({
    batches: 1,
    queries: 1,
    keys: software ? 256 : 4096,
    kvHeads: 8,
    group: 4,
    headSize: 128,
    element: f16,
  }),
  work: ({ batches, queries = 1, keys, kvHeads, group, headSize }: CachedAttentionShape) =>
    4 * batches * queries * (keys + 64) * kvHeads * group * (headSize + 16),
  unit: 'FLOP',
});

/** The sizes of a `cachedAttention`, and how to run it. */
export interface CachedAttentionOptions extends HeadOptions {
  /** How many tokens each sequence's cache has room for. */
  readonly capacity: number;
  /** The new tokens of each sequence, such as a batch of a prompt: 1 by default. */
  readonly queries?: number;
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<CachedAttentionTiling> | undefined;
}

/**
 * Attention for `queries` tokens of each sequence, each over the rows of its cache up to and including its own entry of
 * `positions`. `q` and `y` are f32, `batches` by `queries` by `heads` by `headSize`; `k` and `v` are f16, bf16 or f32,
 * `batches` by `capacity` by `kvHeads` by `headSize`. Positions are read on the device, so one recording serves every token.
 */
export const cachedAttention = familyCall(
  cachedFamily as unknown as Family<
    CachedAttentionShape,
    CachedAttentionTiling,
    ReturnType<typeof cachedFamily.buffers>
  >,
  {
    options: ['batches', 'queries', 'heads', 'kvHeads', 'headSize', 'scale', 'capacity'],
    plan(buffers: Buffers, options: CachedAttentionOptions) {
      const { capacity, queries = 1, heads, scale } = options;
      demandCounts({ capacity });
      const shape = {
        ...headSizesOf(options, capacity),
        queries,
        element: elementAmong('k', buffers.k, f16, bf16, f32),
      };
      if (options.batches === undefined && options.queries === undefined)
        oneUnlessAmbiguous('batches', buffers.positions.length, buffers.q.length / (heads * shape.headSize));
      // A cache with no room gives zeros, as any query that sees no key does.
      const limit = capacity === 0 ? Infinity : capacity;
      return {
        shape,
        indices: {
          buffer: 'positions',
          count: shape.batches * queries,
          limit,
          remedy: 'Give the cache a greater capacity',
        },
        program: (...given) =>
          withRule(
            () => program(...given, scale),
            () => ({ name: 'cachedAttention', inputs: { k: given[1].k, v: given[1].v }, derivable: refuseGradient }),
          ),
      };
    },
  },
);
