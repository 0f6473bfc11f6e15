/** Which keys a query sees, and what is added to its scores: the sizes, bindings and arithmetic that attention's kernels share. */
import {
  array,
  type ArrayType,
  assert,
  type Exp,
  f32,
  type Float,
  type Host,
  input,
  make,
  type MatrixView,
  output,
  type Ref,
  Shader,
  struct,
  u32,
} from '../../index.js';
import { type Index, nanFrom, type Real } from '../common/packet.js';
import type { AttentionShape } from './shape.js';

/** WGSL need not keep infinities. A masked score is far below the initial running maximum, so its weight is 0 even then. */
export const NO_SCORE = -(2 ** 99);
export const MASKED = -(2 ** 100);
/** An additive mask hides a key from here down, so that the least f32 does what minus infinity does. */
export const HIDDEN = -(2 ** 64);

/** What a kernel is specialised on, of a shape's masks and outputs. */
export interface Features extends Required<
  Pick<AttentionShape, 'causal' | 'keyLengths' | 'queryLengths' | 'mask' | 'logSumExp'>
> {
  readonly windowed: boolean;
}

export function featuresOf(shape: AttentionShape): Features {
  const { causal = false, keyLengths = false, queryLengths = false, mask = 'none', logSumExp = false } = shape;
  return { causal, windowed: (shape.window ?? 0) > 0, keyLengths, queryLengths, mask, logSumExp };
}

/** Whether a query may be kept from a key that is no padding. */
export const hidesKeys = ({ causal, windowed, mask }: Features): boolean => causal || windowed || mask !== 'none';

/**
 * `scale` includes the factor that makes `exp2` an `exp`. A query sees `behind` keys before its own and `ahead` after it.
 * The additive mask's strides are 0 where it is broadcast. Tiles of queries are ordered within each `section` heads.
 */
export const sizesType = struct(
  {
    ...{ batches: u32, queries: u32, keys: u32, kvHeads: u32, group: u32, scale: f32, behind: u32, ahead: u32 },
    ...{ maskBatch: u32, maskHead: u32, maskQuery: u32, section: u32 },
  },
  { label: 'Sizes' },
);

/** The strides of the additive mask's batches, heads and queries, and its length. */
export function maskLayout(shape: AttentionShape): Record<'maskBatch' | 'maskHead' | 'maskQuery' | 'length', number> {
  const { batches, queries, keys, kvHeads, group, maskBatches = false, maskHeads = false, maskQueries = false } = shape;
  const head = keys * (maskQueries ? queries : 1);
  const batch = head * (maskHeads ? kvHeads * group : 1);
  return {
    maskBatch: maskBatches ? batch : 0,
    maskHead: maskHeads ? head : 0,
    maskQuery: maskQueries ? keys : 0,
    length: batch * (maskBatches ? batches : 1),
  };
}

/** Keys and values of this many elements stay in a large card's cache while they are walked. */
const CACHED = 2 ** 24;

/** How many heads of keys and values are walked together under a causal mask. */
export const cachedHeads = ({ batches, keys, kvHeads, headSize }: AttentionShape): number =>
  Math.min(batches * kvHeads, Math.max(1, Math.floor(CACHED / (2 * keys * headSize))));

export function sizesOf(shape: AttentionShape, scale = shape.headSize ** -0.5): Host<typeof sizesType> {
  const { batches, queries, keys, kvHeads, group, causal, window = 0 } = shape;
  const { maskBatch, maskHead, maskQuery } = maskLayout(shape);
  const behind = Math.min(Math.max(0, window - 1), queries + keys);
  const [band, section] = [{ behind, ahead: causal ? 0 : behind }, causal ? cachedHeads(shape) * group : 1];
  const strides = { maskBatch, maskHead, maskQuery };
  return { batches, queries, keys, kvHeads, group, scale: scale * Math.LOG2E, ...band, ...strides, section };
}

/** The bindings that only some kernels have. */
export const optionalBindings = ({ keyLengths, queryLengths, mask, logSumExp }: Features): object => ({
  ...(keyLengths && { keyLengths: input(array(u32)) }),
  ...(queryLengths && { queryLengths: input(array(u32)) }),
  ...(mask !== 'none' && { mask: input(array(mask)) }),
  ...(logSumExp && { logSumExp: output(array(f32)) }),
});

export interface SharedHandles {
  readonly sizes: Exp<typeof sizesType>;
  readonly keyLengths?: Exp<ArrayType<'u32'>>;
  readonly queryLengths?: Exp<ArrayType<'u32'>>;
  readonly mask?: Exp<ArrayType<Float>>;
  readonly logSumExp?: Ref<ArrayType<'f32'>>;
}

/** One head of one sequence, as its queries see it. */
export interface Sequence {
  readonly queries: Index;
  readonly keys: Index;
  /** Whether its lengths lie within the buffers. Absent if it has none of its own. */
  readonly isValid: Exp<'bool'> | undefined;
  /** A query sees the keys from `first` and below `end`. One past the last sees what the last does. */
  readonly first: (query: Index) => Index;
  readonly end: (query: Index) => Index;
  /** The head's additive mask. */
  readonly mask: MatrixView<Exp<ArrayType<Float>>> | undefined;
}

/** `a - b`, or 0 if that is negative. */
export const excess = (a: Index, b: Index | number): Index => a.max(b).sub(b);

/** A multiple of `width`, written so that the compiler knows it and need not align each load. */
export const knownMultiple = (index: Index, width: number): Index =>
  width === 1 ? index : index.div(width).mul(width);

export const sequenceOf = (
  features: Features,
  handles: SharedHandles,
  batch: Index,
  head: Index,
  maskWidth = 1,
): Shader<Sequence> =>
  Shader.gen(function* () {
    const { sizes, mask } = handles;
    const given = { keys: handles.keyLengths?.at(batch), queries: handles.queryLengths?.at(batch) };
    const axes = ['keys', 'queries'] as const;
    const [keys, queries] = axes.map((axis) => given[axis]?.min(sizes[axis]) ?? sizes[axis]) as [Index, Index];
    const fits = axes.flatMap((axis) => given[axis]?.le(sizes[axis]) ?? []);
    const isValid = fits.length === 0 ? undefined : fits.reduce((a, b) => a.and(b));
    if (isValid !== undefined)
      yield* assert(isValid, 'a length is more than the tokens that its sequence has room for');
    // The last query is lined up with the last key, so one past a query's own key is this, less `queries`.
    const past = (query: Index): Index => query.add(1).min(queries).add(keys);
    const { causal, windowed } = features;
    return {
      queries,
      keys,
      isValid,
      first: (query) => (windowed ? excess(past(query), queries.add(sizes.behind).add(1)) : make(u32, 0)),
      end: (query) => (causal || windowed ? excess(past(query).add(sizes.ahead), queries).min(keys) : keys),
      mask: mask && {
        data: mask.offset(knownMultiple(batch.mul(sizes.maskBatch).add(head.mul(sizes.maskHead)), maskWidth)),
        stride: sizes.maskQuery,
        rows: sizes.queries,
        columns: sizes.keys,
      },
    };
  });

/** A score with its additive mask, by default in the units of `exp2`. */
export const withMask = (score: Real, scale: Real | number, mask: Real, unit = Math.LOG2E): Real =>
  mask.le(HIDDEN).select(MASKED, score.fma(scale, unit === 1 ? mask : mask.mul(unit)));

/** A total weight is about 1 or more, unless the query sees no key. */
export const LEAST_TOTAL = 1 / 8;

/** The logarithm of a row's sum of exponentials, from its running maximum in the units of `exp2`. */
export const logSumOf = (maximum: Real, total: Real): Real =>
  total.lt(LEAST_TOTAL).select(-Infinity, maximum.add(total.log2()).mul(Math.LN2));

/** NaN for a sequence whose length is out of range, which has no right answer. */
export const unlessInvalid = ({ isValid, keys }: Sequence, value: Real): Real =>
  isValid?.select(value, nanFrom(keys)) ?? value;
