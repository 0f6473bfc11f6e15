/** Matrix multiplication of f16 or bf16 with f32 sums, on the device's matrix hardware: the family, and the call that runs it. */
import { type BlockType, blockTypes, weightWords } from '../../formats/index.js';
import {
  array,
  bf16,
  type Device,
  type DeviceBuffer,
  f16,
  f32,
  type Family,
  family,
  familyCall,
  Gpu,
  u32,
  type Half,
} from '../../index.js';
import {
  type DeviceArray,
  either,
  elementAmong,
  type Floats,
  refuse,
  weightsOf,
  wholeBlocks,
} from '../common/arguments.js';
import { type Epilogue, type KeyedEpilogue, specifiedEpilogue, takeEpilogue } from '../matmul/epilogue.js';
import { type Multiplier, productProgram } from '../matmul/gradient.js';
import { matmul } from '../matmul/matmul.js';
import { splitK } from '../matmul/split-k.js';
import { elementsOf, tensorMatmulKernel } from './kernel.js';
import { orderOf } from './order.js';
import { padded } from './pad.js';
import { shortlist } from './shortlist.js';
import {
  impossible,
  isByLines,
  isCopied,
  lineLength,
  paddedLength,
  planOf,
  type TensorMatmulShape,
  type TensorMatmulTiling,
  tilings,
} from './tiling.js';

/** The buffers of a matmul on tiles. Batches follow each other in each. `w` is an array of floats, or else holds raw blocks. */
export interface TensorMatmulBuffers {
  readonly w: DeviceBuffer;
  readonly x: DeviceArray<Half>;
  readonly y: DeviceArray<'f32' | Half>;
  /** One for each of the `m` columns, added to the sums of every row and batch. */
  readonly bias?: Floats | undefined;
}

function* multiply(
  device: Device,
  buffers: TensorMatmulBuffers,
  shape: TensorMatmulShape,
  tiling: TensorMatmulTiling,
  epilogue: KeyedEpilogue,
): Generator<Gpu<unknown>, void> {
  const { m, k, n, batches, input = f16 } = shape;
  if (batches * n * m === 0) return;
  const [xRows, xLength] = shape.xTransposed ? [k, n] : [n, k];
  const [wRows, wLength] = shape.wTransposed ? [k, m] : [m, k];
  const xRead = yield* padded(device, buffers.x, batches * xRows, xLength);
  const wRead = isCopied(shape)
    ? yield* padded(device, buffers.w.as(array(input)), batches * wRows, wLength)
    : buffers.w;

  const all = Math.max(1, Math.ceil(k / (isByLines(shape, tiling, device.abilities) ? lineLength : tiling.depth)));
  const steps = Math.ceil(all / tiling.split);
  const parts = Math.ceil(all / steps);
  const plan = planOf(shape, { ...tiling, split: parts }, device.abilities);
  const elements = elementsOf(plan);
  const w = elements.w === u32 ? weightWords(wRead) : wRead.as(array(elements.w));
  const factors = { w, x: xRead.as(array(elements.x)) };
  const [xStride16, wStride16] = [paddedLength(xLength) / 8, paddedLength(wLength) / 8];
  const sizes = { m, k, n, batches, steps, parts, xStride16, wStride16 };
  const { cluster } = plan;
  const order = orderOf(plan, m, n, batches);
  const tiles = order.matrix.value;
  const fitting = Math.max(1, Math.floor(((device.abilities.multiprocessors ?? 2) * plan.resident) / cluster));
  const items = tiles * batches * parts;
  // Waves of equal size take no more turns than full ones, and their tiles share more.
  const atOnce = plan.resident === 1 ? Math.ceil(items / Math.ceil(items / fitting)) : Math.min(items, fitting);
  const workgroups = plan.persistent ? cluster * atOnce : ([cluster * tiles, batches, parts] as const);
  const destination = { y: buffers.y, bias: buffers.bias, yStride: m, epilogue };
  yield* splitK(device, { m, n, batches, parts }, destination, ({ y, bias, epilogue: fused }) =>
    device.dispatch(
      tensorMatmulKernel(plan, fused),
      { sizes, order, ...factors, y: y.as(array(plan.output)), ...(bias && { bias }) },
      { workgroups },
    ),
  );
}

const program = productProgram(
  ({ x }): Multiplier => ({ name: 'tensorMatmul', element: x.type.element, multiply: tensorMatmul, inF32: matmul }),
  multiply,
);

const tensorMatmulFamily = family({
  name: 'tensorMatmul',
  shape: {
    m: {},
    k: {},
    n: {},
    batches: {},
    weights: ['F16', ...blockTypes.filter((type) => type !== 'F16')],
    wTransposed: either,
    xTransposed: either,
    input: [f16, bf16],
    output: [f16, f32, bf16],
    bias: either,
    relu: either,
  },
  tiling: tilings,
  buffers: ({ m, k, n, batches, weights, input = f16, output, bias }: TensorMatmulShape) => ({
    w: { input: array(u32), blocks: weights, length: batches * m * k },
    x: { input: array(input), length: batches * n * k },
    y: { output: array(output), length: batches * n * m, columns: m },
    bias: bias ? { input: array(f32), length: m } : undefined,
  }),
  adjust: (shape) => ({
    ...shape,
    k: wholeBlocks(shape.weights, shape.k),
    wTransposed: shape.wTransposed && isCopied(shape),
  }),
  program,
  specification: (math, { w, x, bias }, { m, k, n, weights, wTransposed, xTransposed, input = f16, relu }) => ({
    y(index: number) {
      const [batch, row, column] = [Math.floor(index / m / n), Math.floor(index / m) % n, index % m];
      const sum = math.sum(k, (i) => {
        const weight = w[batch * m * k + (wTransposed ? i * m + column : column * k + i)] as number;
        const value = x[batch * n * k + (xTransposed ? i * n + row : row * k + i)] as number;
        return math.mul(isCopied({ weights, input }) ? weight : math.at(input).held(weight), value);
      });
      return specifiedEpilogue(math, sum, bias?.[column], relu);
    },
  }),
  impossible,
  shortlist,
  tiles: (_, { rows, columns, depth, stages, split }) => ({
    m: [8, columns],
    n: [8, rows],
    k: [8, depth, depth * Math.max(stages, split)],
    batches: 1,
  }),
  typical({ software }): Required<TensorMatmulShape> {
    const size = software ? 128 : 4096;
    return {
      m: size,
      k: size,
      n: size,
      batches: 1,
      weights: 'F16',
      wTransposed: false,
      xTransposed: false,
      input: f16,
      output: f16,
      bias: false,
      relu: false,
    };
  },
  work: ({ m, k, n, batches }) => 2 * m * k * n * batches,
  unit: 'FLOP',
});

/** The sizes of a matmul on tiles, and how to run it. */
export interface TensorMatmulOptions
  extends
    Pick<TensorMatmulShape, 'm' | 'k' | 'n'>,
    Partial<Pick<TensorMatmulShape, 'batches' | 'wTransposed' | 'xTransposed'>> {
  /** How `w` is stored, if it is no array of floats. All but those of the type of `x` are decoded and rounded to it, and `k` is a whole number of their blocks. */
  readonly weights?: BlockType;
  /** Is fused into the store. Each different expression is a kernel to compile. */
  readonly epilogue?: Epilogue;
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<TensorMatmulTiling> | undefined;
}

function shapeOf(buffers: TensorMatmulBuffers, options: TensorMatmulOptions): TensorMatmulShape {
  const { m, k, n, batches = 1, wTransposed = false, xTransposed = false } = options;
  const weights = weightsOf('w', buffers.w, options.weights, [batches * m, k]);
  const [input, output] = [elementAmong('x', buffers.x, f16, bf16), elementAmong('y', buffers.y, f16, bf16, f32)];
  if (wTransposed && !isCopied({ weights, input }))
    refuse(`only ${input.toUpperCase()} weights can be transposed, and these are ${weights}`);
  const bias = buffers.bias !== undefined;
  return { m, k, n, batches, weights, wTransposed, xTransposed, input, output, bias, relu: false };
}

/**
 * `y = epilogue(x * transpose(w) + bias)` for each batch, from factors of f16 or bf16 and summed in f32: `w` is `m` by `k`, `x` is
 * `n` by `k`, and `y` is `n` by `m`, all row by row unless transposed.
 */
export const tensorMatmul = familyCall(
  tensorMatmulFamily as Family<TensorMatmulShape, TensorMatmulTiling, ReturnType<typeof tensorMatmulFamily.buffers>>,
  {
    options: ['m', 'k', 'n', 'batches', 'weights', 'wTransposed', 'xTransposed', 'epilogue'],
    plan(buffers: TensorMatmulBuffers, options: TensorMatmulOptions) {
      const epilogue = options.epilogue && takeEpilogue(options.epilogue);
      return { shape: shapeOf(buffers, options), program: (...given) => program(...given, epilogue) };
    },
  },
);
