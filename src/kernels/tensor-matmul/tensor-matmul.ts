/** Matrix multiplication of f16 with f32 sums, on the device's matrix hardware: the family, and the call that runs it. */
import { type BlockType, blockTypes } from '../../formats/index.js';
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  f16,
  f32,
  type Family,
  family,
  familyCall,
  Gpu,
  u32,
} from '../../index.js';
import { elementAmong, refuse, weightsOf, wholeBlocks } from '../common/arguments.js';
import {
  type Epilogue,
  type KeyedEpilogue,
  rectified,
  specifiedEpilogue,
  takeEpilogue,
  unchanged,
} from '../matmul/epilogue.js';
import { withProductRule } from '../matmul/gradient.js';
import { matmul } from '../matmul/matmul.js';
import { splitK } from '../matmul/split-k.js';
import { elementsOf, tensorMatmulKernel } from './kernel.js';
import { padded } from './pad.js';
import { shortlist } from './shortlist.js';
import {
  impossible,
  paddedLength,
  planOf,
  type TensorMatmulShape,
  type TensorMatmulTiling,
  tilings,
} from './tiling.js';

/** The buffers of a matmul on tiles. Batches follow each other in each. `w` is an array of floats, or else holds raw blocks. */
export interface TensorMatmulBuffers {
  readonly w: DeviceBuffer;
  readonly x: DeviceBuffer<ArrayType<'f16'>>;
  readonly y: DeviceBuffer<ArrayType<'f32' | 'f16'>>;
  /** One for each of the `m` columns, added to the sums of every row and batch. */
  readonly bias?: DeviceBuffer<ArrayType<'f32'>> | undefined;
}

function* multiply(
  device: Device,
  buffers: TensorMatmulBuffers,
  shape: TensorMatmulShape,
  tiling: TensorMatmulTiling,
  epilogue: KeyedEpilogue,
): Generator<Gpu<unknown>, void> {
  const { m, k, n, batches } = shape;
  if (batches * n * m === 0) return;
  const [[xRows, xLength], [wRows, wLength]] = [
    shape.xTransposed ? [k, n] : [n, k],
    shape.wTransposed ? [k, m] : [m, k],
  ] as const;
  const xRead = yield* padded(device, buffers.x, batches * xRows, xLength);
  const wRead =
    shape.weights === 'F16' ? yield* padded(device, buffers.w.as(array(f16)), batches * wRows, wLength) : buffers.w;

  const products = Math.max(1, Math.ceil(k / tiling.depth));
  const steps = Math.ceil(products / tiling.split);
  const parts = Math.ceil(products / steps);
  const plan = planOf(shape, { ...tiling, split: parts, prefetch: tiling.prefetch && k > 0 }, device.abilities);
  const [w, x] = [wRead.as(array(elementsOf(plan).w)), xRead.as(array(elementsOf(plan).x))];
  const sizes = { m, k, n, batches, steps, xStride16: paddedLength(xLength) / 8, wStride16: paddedLength(wLength) / 8 };
  const tiles = Math.ceil(n / plan.rows) * Math.ceil(m / plan.columns);
  const fitting = Math.floor(((device.abilities.multiprocessors ?? 2) * plan.resident) / batches / parts);
  const workgroups = [plan.persistent ? Math.min(tiles, Math.max(1, fitting)) : tiles, batches, parts] as const;
  const destination = { y: buffers.y, bias: buffers.bias, yStride: m, epilogue };
  yield* splitK(device, { m, n, batches, parts }, destination, ({ y, bias, epilogue: fused }) =>
    device.dispatch(
      tensorMatmulKernel(plan, fused),
      { sizes, w, x, y: y.as(array(plan.output)), ...(bias && { bias }) },
      { workgroups },
    ),
  );
}

function program(
  device: Device,
  buffers: TensorMatmulBuffers,
  shape: TensorMatmulShape,
  tiling: TensorMatmulTiling,
  epilogue = shape.relu ? rectified : unchanged,
): Gpu<void> {
  const multiplier = { name: 'tensorMatmul', element: buffers.x.type.element, multiply: tensorMatmul, inF32: matmul };
  return withProductRule(device, multiplier, { buffers, shape, epilogue }, (own, sizes, fused) =>
    multiply(device, own, sizes, tiling, fused),
  );
}

const either = [false, true] as const;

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
    output: [f16, f32],
    bias: either,
    relu: either,
  },
  tiling: tilings,
  buffers: ({ m, k, n, batches, weights, output, bias }: TensorMatmulShape) => ({
    w: { input: array(u32), blocks: weights, length: batches * m * k },
    x: { input: array(f16), length: batches * n * k },
    y: { output: array(output), length: batches * n * m, columns: m },
    bias: bias ? { input: array(f32), length: m } : undefined,
  }),
  adjust(shape) {
    return {
      ...shape,
      k: wholeBlocks(shape.weights, shape.k),
      wTransposed: shape.wTransposed && shape.weights === 'F16',
    };
  },
  program,
  specification: (math, { w, x, bias }, { m, k, n, weights, wTransposed, xTransposed, relu }) => ({
    y(index: number) {
      const [batch, row, column] = [Math.floor(index / m / n), Math.floor(index / m) % n, index % m];
      const sum = math.sum(k, (i) => {
        const weight = w[batch * m * k + (wTransposed ? i * m + column : column * k + i)] as number;
        const value = x[batch * n * k + (xTransposed ? i * n + row : row * k + i)] as number;
        return math.mul(weights === 'F16' ? weight : math.at(f16).held(weight), value);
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
  typical({ software }): TensorMatmulShape {
    const size = software ? 128 : 4096;
    return {
      m: size,
      k: size,
      n: size,
      batches: 1,
      weights: 'F16',
      wTransposed: false,
      xTransposed: false,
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
  /** How `w` is stored, if it is no array of floats. All but `F16` are decoded and rounded to f16, and `k` is a whole number of their blocks. */
  readonly weights?: BlockType;
  /** Is fused into the store. Each different expression is a kernel to compile. */
  readonly epilogue?: Epilogue;
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<TensorMatmulTiling> | undefined;
}

function shapeOf(buffers: TensorMatmulBuffers, options: TensorMatmulOptions): TensorMatmulShape {
  const { m, k, n, batches = 1, wTransposed = false, xTransposed = false } = options;
  const weights = weightsOf('w', buffers.w, options.weights, [batches * m, k]);
  if (wTransposed && weights !== 'F16') refuse(`only F16 weights can be transposed, and these are ${weights}`);
  const output = elementAmong('y', buffers.y, f16, f32);
  return { m, k, n, batches, weights, wTransposed, xTransposed, output, bias: buffers.bias !== undefined, relu: false };
}

/**
 * `y = epilogue(x * transpose(w) + bias)` for each batch, from f16 factors and summed in f32: `w` is `m` by `k`, `x` is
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
