/** Scaled dot-product attention in memory linear in the lengths: the family, and the call that runs it. */
import { array, type Device, type Family, family, familyCall, Gpu } from '../../index.js';
import { type Buffers, type HeadOptions, headShapeOf } from './arguments.js';
import { flashKernel } from './flash.js';
import { attended, type AttentionShape, MOST_HEAD_SIZE, sizesOf } from './shape.js';
import { stream } from './streaming.js';
import { type AttentionTiling, impossible, planOf, shortlist, tilings } from './tiling.js';

function* program(
  device: Device,
  { q, k, v, y }: Buffers,
  shape: AttentionShape,
  tiling: AttentionTiling,
  scale?: number,
): Generator<Gpu<unknown>, void> {
  const { batches, queries, kvHeads, group, headSize } = shape;
  if (batches * queries * kvHeads * group * headSize === 0) return;
  if (tiling.rows === 1) return yield* stream(device, { q, k, v, y }, shape, tiling.split, scale);
  const workgroups = [Math.ceil(queries / tiling.rows), kvHeads * group, batches] as const;
  yield* device.dispatch(
    flashKernel(planOf(shape, tiling, device.abilities)),
    { sizes: sizesOf(shape, scale), q, k, v, y },
    { workgroups },
  );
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
    element: ['f16', 'f32'],
    causal: [false, true],
  },
  tiling: tilings,
  buffers: ({ batches, queries, keys, kvHeads, group, headSize, element }) => {
    const [type, length] = [array(element), batches * queries * kvHeads * group * headSize];
    const shared = { input: type, length: batches * keys * kvHeads * headSize };
    return { q: { input: type, length }, k: shared, v: shared, y: { output: type, length, columns: headSize } };
  },
  program,
  specification(math, inputs, shape) {
    const { queries, keys, causal, element } = shape;
    return {
      y: attended(
        math,
        inputs,
        shape,
        (_, query) => (causal ? Math.max(0, query + 1 + keys - queries) : keys),
        element,
      ),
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
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<AttentionTiling> | undefined;
}

/**
 * `y = softmax(scale * q * transpose(k)) * v` for each head, summed in f32. The buffers are all f16 or all f32, and are
 * `batches` by tokens by heads by `headSize`. A query that sees no key gives zeros.
 */
export const attention = familyCall(
  attentionFamily as Family<AttentionShape, AttentionTiling, ReturnType<typeof attentionFamily.buffers>>,
  {
    options: ['batches', 'heads', 'kvHeads', 'headSize', 'scale', 'queries', 'keys', 'causal'],
    plan(buffers: Buffers, options: AttentionOptions) {
      const { queries, keys = queries, causal = false, scale } = options;
      const shape = { ...headShapeOf(buffers, options, keys), queries, causal };
      return { shape, program: (...given) => program(...given, scale) };
    },
  },
);
