/** Attention for one new token over a cache, whose length is read on the device: the family, and the call that runs it. */
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  f32,
  family,
  type Family,
  familyCall,
  Gpu,
  u32,
} from '../../index.js';
import { demandCounts, oneUnlessAmbiguous } from '../common/arguments.js';
import { type Buffers, type HeadOptions, headShapeOf } from './arguments.js';
import { attended, type HeadShape, MOST_HEAD_SIZE } from './shape.js';
import { partCounts, partsFor, stream, type Streamed } from './streaming.js';

/** How many parts the keys are split into. */
export interface CachedAttentionTiling {
  readonly split: number;
}

function* program(
  device: Device,
  buffers: Streamed,
  shape: HeadShape,
  { split }: CachedAttentionTiling,
  scale?: number,
): Generator<Gpu<unknown>, void> {
  if (shape.batches * shape.kvHeads * shape.group * shape.headSize > 0)
    yield* stream(device, buffers, { ...shape, queries: 1, causal: false }, split, scale);
}

const cachedFamily = family({
  name: 'cachedAttention',
  shape: {
    batches: {},
    keys: {},
    kvHeads: {},
    group: { min: 1, max: 64 },
    headSize: { min: 1, max: MOST_HEAD_SIZE },
    element: ['f16', 'f32'],
  },
  tiling: { split: partCounts },
  buffers: ({ batches, keys, kvHeads, group, headSize, element }: HeadShape) => {
    const [length, cache] = [
      batches * kvHeads * group * headSize,
      { input: array(element), length: batches * keys * kvHeads * headSize },
    ];
    return {
      q: { input: array(f32), length },
      k: cache,
      v: cache,
      positions: { input: array(u32), length: batches, range: [0, Math.max(0, keys - 1)] as const },
      y: { output: array(f32), length, columns: headSize },
    };
  },
  program,
  specification: (math, inputs, shape) => ({
    y: attended(
      math,
      inputs,
      { ...shape, queries: 1 },
      (batch) => Math.min(shape.keys, (inputs.positions[batch] as number) + 1),
      f32,
    ),
  }),
  shortlist: (shape, abilities) => [{ split: partsFor({ ...shape, queries: 1 }, abilities) }],
  tiles: (_, { split }) => ({ batches: 1, keys: [split, 4 * split], kvHeads: 1, group: 4, headSize: [4, 32] }),
  typical: ({ software }) => ({
    batches: 1,
    keys: software ? 256 : 4096,
    kvHeads: 8,
    group: 4,
    headSize: 128,
    element: 'f16' as const,
  }),
  work: ({ batches, keys, kvHeads, group, headSize }) => 4 * batches * (keys + 64) * kvHeads * group * (headSize + 16),
  unit: 'FLOP',
});

/** The sizes of a `cachedAttention`, and how to run it. */
export interface CachedAttentionOptions extends HeadOptions {
  /** How many tokens each sequence's cache has room for. */
  readonly capacity: number;
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<CachedAttentionTiling> | undefined;
}

/**
 * Attention for one token of each sequence, over the rows of its cache up to and including `positions[sequence]`. `q` and
 * `y` are f32, `batches` by `heads` by `headSize`; `k` and `v` are f16 or f32, `batches` by `capacity` by `kvHeads` by
 * `headSize`. Positions are read on the device, so one recording serves every token.
 */
export const cachedAttention = familyCall(
  cachedFamily as Family<HeadShape, CachedAttentionTiling, ReturnType<typeof cachedFamily.buffers>>,
  {
    options: ['batches', 'heads', 'kvHeads', 'headSize', 'scale', 'capacity'],
    plan(buffers: Buffers & { readonly positions: DeviceBuffer<ArrayType<'u32'>> }, options: CachedAttentionOptions) {
      const { capacity, heads, scale } = options;
      demandCounts({ capacity });
      const shape = headShapeOf(buffers, options, capacity);
      if (options.batches === undefined)
        oneUnlessAmbiguous('batches', buffers.positions.length, buffers.q.length / (heads * shape.headSize));
      // A cache with no room gives zeros, as any query that sees no key does.
      const limit = capacity === 0 ? Infinity : capacity;
      return {
        shape,
        indices: { buffer: 'positions', count: shape.batches, limit, remedy: 'Give the cache a greater capacity' },
        program: (...given) => program(...given, scale),
      };
    },
  },
);
