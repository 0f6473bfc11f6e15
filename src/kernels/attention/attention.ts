/** Scaled dot-product attention in memory linear in the lengths: the family, and the call that runs it. */
import {
  array,
  bf16,
  type Device,
  f16,
  f32,
  type Family,
  family,
  familyCall,
  type Float,
  type GpuBlock,
  u32,
} from '../../index.js';
import { demandCounts, type DeviceArray, either, elementAmong, type Floats, refuse } from '../common/arguments.js';
import { times } from '../common/packet.js';
import { type HeadOptions, headSizesOf, present } from './arguments.js';
import { inParts } from './decoding/merge.js';
import { decode, decodingShortlist } from './decoding/program.js';
import { flashKernel } from './flash.js';
import { withAttentionRule } from './gradient/rule.js';
import { HIDDEN, maskLayout, sizesOf } from './masks.js';
import { type AttentionShape, MOST_HEAD_SIZE, type Seen, softmaxRows } from './shape.js';
import { shortlist } from './shortlist.js';
import { type AttentionTiling, impossible, itemsOf, planOf, tilings } from './tiling.js';

/** The buffers of an `attention`. `q`, `k`, `v` and `y` have one element type, and are `batches` by tokens by heads by `headSize`. */
export interface AttentionBuffers extends Readonly<Record<'q' | 'k' | 'v' | 'y', DeviceArray<Float>>> {
  /** How many of each sequence's keys exist. The rest are padding, which may hold anything. */
  readonly keyLengths?: DeviceArray<'u32'> | undefined;
  /** How many of each sequence's queries exist. The rest see no key. */
  readonly queryLengths?: DeviceArray<'u32'> | undefined;
  /** Is added to the scaled scores. Minus infinity hides a key. */
  readonly mask?: DeviceArray<Float> | undefined;
  /** Gets `log(sum(exp(scores)))` for each row, as `batches` by `queries` by `heads`: minus infinity if it sees no key. */
  readonly logSumExp?: Floats | undefined;
}

function* attend(
  device: Device,
  buffers: AttentionBuffers,
  shape: AttentionShape,
  tiling: AttentionTiling,
  scale?: number,
): GpuBlock<void> {
  const { batches, queries, kvHeads, group, headSize } = shape;
  const rows = batches * queries * kvHeads * group;
  if (rows * headSize === 0) return;
  const given = present(buffers);
  if (tiling.rows === 1) {
    const [picked] = decodingShortlist(shape, device.abilities);
    return yield* decode(device, given, shape, { ...picked, split: tiling.split }, scale);
  }
  const plan = planOf(shape, tiling, device.abilities);
  const items = itemsOf(shape, plan);
  const workgroups = plan.persistent ? Math.min(items, (device.abilities.multiprocessors ?? 2) * plan.resident) : items;
  const [{ y, logSumExp, ...inputs }, { split }] = [given, tiling];
  yield* inParts(device, { rows, headSize, split }, { y, logSumExp }, (written) =>
    device.dispatch(flashKernel(plan), { sizes: sizesOf(shape, scale), ...inputs, ...written } as never, {
      workgroups: [workgroups, plan.slices, split],
    }),
  );
}

const program: typeof attend = (device, buffers, shape, tiling, scale) =>
  withAttentionRule(device, buffers, shape, scale, () => attend(device, buffers, shape, tiling, scale));

type Numbers = ArrayLike<number> | undefined;

/** The keys that a query sees. */
function seenBy(
  shape: AttentionShape,
  { keyLengths, queryLengths, mask }: Readonly<Record<'keyLengths' | 'queryLengths' | 'mask', Numbers>>,
): (batch: number, query: number, head: number) => Seen[] {
  const { causal, window = 0 } = shape;
  const { maskBatch, maskHead, maskQuery } = maskLayout(shape);
  return (batch, query, head) => {
    const [keys, queries] = [keyLengths?.[batch] ?? shape.keys, queryLengths?.[batch] ?? shape.queries];
    const [own, row] = [query + keys - queries, batch * maskBatch + head * maskHead + query * maskQuery];
    return times(query < queries ? keys : 0, (key) => ({ key, added: mask?.[row + key] })).filter(
      ({ key, added = 0 }) =>
        !(causal && key > own) && (window === 0 || Math.abs(key - own) < window) && !(added <= HIDDEN),
    );
  };
}

const attentionFamily = family({
  name: 'attention',
  shape: {
    batches: {},
    queries: {},
    keys: {},
    kvHeads: {},
    group: { min: 1, max: 64 },
    headSize: { min: 1, max: MOST_HEAD_SIZE },
    element: [f16, f32, bf16],
    causal: either,
    window: {},
    keyLengths: either,
    queryLengths: either,
    mask: ['none', f32, f16, bf16],
    maskBatches: either,
    maskHeads: either,
    maskQueries: either,
    logSumExp: either,
  },
  tiling: tilings,
  buffers(shape: AttentionShape) {
    const { batches, queries, keys, kvHeads, group, headSize, element, mask = 'none' } = shape;
    const [type, rows] = [array(element), batches * queries * kvHeads * group];
    const shared = { input: type, length: batches * keys * kvHeads * headSize };
    const lengths = (has: boolean | undefined, most: number) =>
      has === true ? { input: array(u32), length: batches, range: [0, most] as const } : undefined;
    return {
      q: { input: type, length: rows * headSize },
      k: shared,
      v: shared,
      y: { output: type, length: rows * headSize, columns: headSize },
      keyLengths: lengths(shape.keyLengths, keys),
      queryLengths: lengths(shape.queryLengths, queries),
      mask: mask === 'none' ? undefined : { input: array(mask), length: maskLayout(shape).length },
      logSumExp: shape.logSumExp === true ? { output: array(f32), length: rows } : undefined,
    };
  },
  program,
  specification(math, inputs, shape) {
    const { headSize, element } = shape;
    const rowAt = softmaxRows(math, inputs, shape, seenBy(shape, inputs), element);
    return {
      y: (index: number) => rowAt(Math.floor(index / headSize)).at(index % headSize),
      // Minus infinity, for a row that sees no key, would put the whole case outside the domain.
      ...(shape.logSumExp && { logSumExp: (row: number) => rowAt(row).logSum?.() ?? null }),
    };
  },
  impossible,
  shortlist,
  tiles: (_, { rows, keys, split }) => ({
    batches: 1,
    queries: rows,
    keys: [keys, 2 * keys * split],
    kvHeads: 1,
    group: 2,
    headSize: [8, 16],
    window: keys,
  }),
  typical({ software }) {
    const [length, headSize] = software ? [64, 32] : [2048, 128];
    return {
      batches: 1,
      queries: length,
      keys: length,
      kvHeads: software ? 1 : 8,
      group: 4,
      headSize,
      element: 'f16' as const,
      causal: false,
      window: 0,
      keyLengths: false,
      queryLengths: false,
      mask: 'none' as const,
      maskBatches: false,
      maskHeads: false,
      maskQueries: false,
      logSumExp: false,
    };
  },
  work: ({ batches, queries, keys, kvHeads, group, headSize }) =>
    4 * batches * kvHeads * group * (queries + 8) * (keys + 8) * (headSize + 8),
  unit: 'FLOP',
});

/** The sizes of an `attention`, and how to run it. */
export interface AttentionOptions extends HeadOptions {
  readonly queries: number;
  /** By default, as many as `queries`. */
  readonly keys?: number;
  /** Hides each query's later keys, where the last query and the last key are the same token. */
  readonly causal?: boolean;
  /** A sliding window: a query sees only keys that are fewer than this many tokens from its own. */
  readonly window?: number;
  /** The mask's sides, which broadcast to `[batches, heads, queries, keys]` as in NumPy. By default, `[queries, keys]`. */
  readonly maskShape?: readonly number[];
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<AttentionTiling> | undefined;
}

/** Along which of its axes the mask is not broadcast. */
function maskAxesOf(
  { batches, queries, keys, kvHeads, group }: Omit<AttentionShape, 'element' | 'causal'>,
  length: number,
  maskShape: AttentionOptions['maskShape'],
): Pick<AttentionShape, 'maskBatches' | 'maskHeads' | 'maskQueries'> {
  const whole = [batches, kvHeads * group, queries, keys];
  if (maskShape === undefined && queries * keys > 0 && length >= 2 * queries * keys)
    refuse(
      `mask has room for ${Math.floor(length / queries / keys)} matrices of ${queries} by ${keys}. Say what it holds, with maskShape`,
    );
  const given: unknown = maskShape ?? [queries, keys];
  const sides = Array.isArray(given) && given.length <= 4 ? [1, 1, 1, 1, ...(given as unknown[])].slice(-4) : [];
  if (sides[3] !== keys || sides.some((side, axis) => side !== 1 && side !== whole[axis]))
    refuse(
      `maskShape must be [${whole.join(', ')}], where any side but the last may be 1 and the first ones may be left out; got ${JSON.stringify(given)}`,
    );
  return { maskBatches: sides[0] !== 1, maskHeads: sides[1] !== 1, maskQueries: sides[2] !== 1 };
}

function shapeOf(buffers: AttentionBuffers, options: AttentionOptions): AttentionShape {
  const { queries, keys = queries, causal = false, window, maskShape } = options;
  const { mask } = buffers;
  demandCounts({ queries, keys });
  const sizes = { ...headSizesOf(options, keys), queries };
  if (window !== undefined && !(Number.isInteger(window) && window > 0))
    refuse(`window must be a whole number, 1 or more, or be left out; got ${String(window)}`);
  if (mask === undefined && maskShape !== undefined) refuse('maskShape describes the buffer mask, which is missing');
  return {
    ...sizes,
    element: elementAmong('k', buffers.k, f16, bf16, f32),
    causal,
    window: window ?? 0,
    keyLengths: buffers.keyLengths !== undefined,
    queryLengths: buffers.queryLengths !== undefined,
    mask: mask === undefined ? 'none' : elementAmong('mask', mask, f16, bf16, f32),
    ...maskAxesOf(sizes, mask?.length ?? 0, mask === undefined ? [keys] : maskShape),
    logSumExp: buffers.logSumExp !== undefined,
  };
}

const lengthsOf = { keys: 'keyLengths', queries: 'queryLengths' } as const;

/** `y = softmax(scale * q * transpose(k) + mask) * v` for each head, summed in f32. A query that sees no key gives zeros. */
export const attention = familyCall(
  attentionFamily as Family<AttentionShape, AttentionTiling, ReturnType<typeof attentionFamily.buffers>>,
  {
    options: ['batches', 'heads', 'kvHeads', 'headSize', 'scale', 'queries', 'keys', 'causal', 'window', 'maskShape'],
    plan(buffers: AttentionBuffers, options: AttentionOptions) {
      const shape = shapeOf(buffers, options);
      const indices = (['keys', 'queries'] as const).flatMap((axis) => {
        const [buffer, remedy] = [lengthsOf[axis], `A length is at most the option ${axis}`];
        return shape[buffer] === true ? [{ buffer, count: shape.batches, limit: shape[axis] + 1, remedy }] : [];
      });
      return { shape, indices, program: (...given) => program(...given, options.scale) };
    },
  },
);
