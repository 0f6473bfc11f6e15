/** Attention for one new token over a cache, whose length is read on the device: the family, and the call that runs it. */
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  f32,
  family,
  type Family,
  Gpu,
  pickTiling,
  u32,
} from '../../index.js';
import { demandBuffers, demandCounts, demandLengths, demandOptions, siteOf } from '../collective/sizes.js';
import { oneUnlessAmbiguous, positionsBelow } from '../model/positions.js';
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
export function cachedAttention(
  device: Device,
  buffers: Buffers & { readonly positions: DeviceBuffer<ArrayType<'u32'>> },
  options: CachedAttentionOptions,
): Gpu<void> {
  const [who, site] = ['cachedAttention', siteOf(cachedAttention)];
  return Gpu.region(function* () {
    demandBuffers(who, buffers, 'q', 'k', 'v', 'positions', 'y');
    demandOptions(who, options, 'batches', 'heads', 'kvHeads', 'headSize', 'scale', 'capacity');
    demandCounts(who, { capacity: options.capacity });
    const shape = headShapeOf(who, buffers, options, [1, options.capacity], f32);
    demandLengths(who, { positions: [buffers.positions, shape.batches] });
    if (options.batches === undefined)
      oneUnlessAmbiguous(
        who,
        site,
        'batches',
        buffers.positions.length,
        buffers.q.length / (options.heads * shape.headSize),
      );
    const tiling = pickTiling(cachedFamily, shape, device.abilities, options.tiling);
    // A cache with no room gives zeros, as any query that sees no key does.
    const room = {
      count: shape.batches,
      limit: shape.keys === 0 ? Infinity : shape.keys,
      remedy: 'Give the cache a greater capacity',
    };
    const positions = yield* positionsBelow(who, site, buffers.positions, room);
    yield* program(device, { ...buffers, positions }, shape, tiling, options.scale);
  });
}

/** Every tiling of `cachedAttention`, for the laws and the tuner. */
cachedAttention.family = cachedFamily as Family<
  HeadShape,
  CachedAttentionTiling,
  ReturnType<typeof cachedFamily.buffers>
>;
