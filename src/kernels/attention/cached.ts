/** Attention for new tokens over a cache, whose length is read on the device: the family, and the call that runs it. */
import {
  array,
  bf16,
  type Device,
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
import { demandCounts, type DeviceArray, elementAmong, type Floats, oneUnlessAmbiguous } from '../common/arguments.js';
import { countsFault } from '../common/limits.js';
import { times } from '../common/packet.js';
import { type HeadOptions, headSizesOf } from './arguments.js';
import { type CachedAttentionTiling, decode, decodingShortlist, splitFault, splits } from './decoding/program.js';
import { type HeadShape, MOST_HEAD_SIZE, type Seen, softmaxRows } from './shape.js';

/** One problem of `cachedAttention`. `keys` is the capacity of each sequence's cache. */
export interface CachedAttentionShape extends Omit<HeadShape, 'element'> {
  readonly element: Float;
  /** The new tokens of each sequence: 1 by default. */
  readonly queries?: number;
}

interface Buffers extends Readonly<Record<'k' | 'v', DeviceArray<Float>>> {
  readonly q: Floats;
  readonly positions: DeviceArray<'u32'>;
  readonly y: Floats;
}

const refuseGradient = (): Gpu<never> =>
  Gpu.fail(gpuError('unsupported', 'cachedAttention has no gradient for its cache. Use attention, or detach k and v.'));

const program = (
  device: Device,
  { q, k, v, positions, y }: Buffers,
  { queries = 1, ...shape }: CachedAttentionShape,
  tiling: CachedAttentionTiling,
  scale?: number,
): Generator<Gpu<unknown>, void> =>
  decode(device, { q, k, v, positions, y }, { ...shape, queries, causal: false }, tiling, scale);

const impossible = (
  _: CachedAttentionShape,
  { split, invocations = 1, heads = 1, atOnce = 1 }: CachedAttentionTiling,
): string | undefined => countsFault({ split, invocations, heads, atOnce }) ?? splitFault(split);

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
    invocations: [128, 32, 64, 256, 512, 1024],
    heads: [4, 1, 2, 3, 5, 7, 8],
    atOnce: [4, 1, 2, 8],
  },
  buffers: ({ batches, queries = 1, keys, kvHeads, group, headSize, element }: CachedAttentionShape) => {
    const length = batches * queries * kvHeads * group * headSize;
    const cache = { input: array(element), length: batches * keys * kvHeads * headSize };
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
    const seenBy = (batch: number, query: number): Seen[] =>
      times(Math.min(shape.keys, (inputs.positions[batch * queries + query] as number) + 1), (key) => ({ key }));
    const rowAt = softmaxRows(math, inputs, { ...shape, queries }, seenBy, f32);
    return { y: (index: number) => rowAt(Math.floor(index / shape.headSize)).at(index % shape.headSize) };
  },
  impossible,
  shortlist: decodingShortlist,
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
