/** Matrix multiplication in f32 arithmetic, with weights of any block type: the family, and the call that runs it. */
import { blockSize, type BlockType, blockTypes, weightWords } from '../../formats/index.js';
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
  type Float,
  Gpu,
  memoised,
  u32,
} from '../../index.js';
import {
  demandCounts,
  type DeviceArray,
  either,
  elementAmong,
  type Floats,
  refuse,
  weightsOf,
  wholeBlocks,
} from '../common/arguments.js';
import { type Epilogue, type KeyedEpilogue, specifiedEpilogue, takeEpilogue } from './epilogue.js';
import { type Multiplier, productProgram } from './gradient.js';
import { elementsOf, matmulKernel } from './kernel.js';
import { shortlist } from './shortlist.js';
import { splitK } from './split-k.js';
import { impossible, type MatmulShape, type MatmulTiling, planOf, tilings } from './tiling.js';

/** The buffers of a matmul. Batches follow each other in each. `w` is an array of floats, or else holds raw blocks. */
export interface MatmulBuffers {
  readonly w: DeviceBuffer;
  readonly x: DeviceArray<Float>;
  readonly y: DeviceArray<Float>;
  /** One for each of the `m` columns, added to the sums of every row and batch. */
  readonly bias?: Floats | undefined;
}

const planFor = memoised(planOf);

/** How `x` lies in its buffer. */
const layoutOfX = ({ k, n, xTransposed = false }: MatmulShape): readonly [rows: number, length: number] =>
  xTransposed ? [k, n] : [n, k];

function* multiply(
  device: Device,
  buffers: MatmulBuffers,
  shape: MatmulShape,
  tiling: MatmulTiling,
  epilogue: KeyedEpilogue,
): Generator<Gpu<unknown>, void> {
  const { m, k, n, batches = 1 } = shape;
  if (m * n * batches === 0) return;
  const chunk = Math.ceil(k / tiling.split / tiling.depth) * tiling.depth;
  const parts = k === 0 ? 0 : Math.ceil(k / chunk);
  const plan = planFor(shape, { ...tiling, split: parts });
  const elements = elementsOf(plan);
  const [w, x] = [weightWords(buffers.w).as(array(elements.w)), buffers.x.as(array(elements.x))];
  const workgroups = [Math.ceil(m / plan.w.rows), Math.ceil(n / plan.x.rows), parts * batches] as const;
  const destination = { y: buffers.y, bias: buffers.bias, yStride: m + shape.yPadding, epilogue };
  yield* splitK(device, { m, n, batches, parts }, destination, ({ y, bias, yStride, epilogue: fused }) => {
    const sizes = { m, k, n, batches, xStride: layoutOfX(shape)[1] + shape.xPadding, yStride, chunk };
    const bound = { sizes, w, x, y: y.as(array(elements.y)), ...(bias && { bias }) };
    return device.dispatch(matmulKernel(plan, fused), bound, { workgroups });
  });
}

const program = productProgram(
  (): Multiplier => ({ name: 'matmul', element: f32, multiply: matmul, inF32: matmul }),
  multiply,
);

/** The elements of `rows` rows. The last needs no padding. */
const extent = (rows: number, length: number, padding: number): number =>
  rows === 0 ? 0 : rows * (length + padding) - padding;

const floats = [f32, f16, bf16] as const;
const isFloats = (weights: BlockType): boolean => blockSize(weights).elements === 1;

const matmulFamily = family({
  name: 'matmul',
  shape: {
    m: {},
    k: {},
    n: {},
    weights: blockTypes,
    xPadding: { max: 2 ** 24 },
    yPadding: { max: 2 ** 24 },
    batches: { min: 1 },
    wTransposed: either,
    xTransposed: either,
    input: floats,
    output: floats,
    bias: either,
    relu: either,
  },
  tiling: tilings,
  buffers(shape: MatmulShape) {
    const { m, k, n, weights, xPadding, yPadding, batches = 1, input = f32, output = f32, bias = false } = shape;
    const [rows, length] = layoutOfX(shape);
    return {
      w: { input: array(u32), blocks: weights, length: batches * m * k },
      x: { input: array(input), length: extent(batches * rows, length, xPadding) },
      y: { output: array(output), length: extent(batches * n, m, yPadding), columns: m + yPadding },
      bias: bias ? { input: array(f32), length: m } : undefined,
    };
  },
  adjust: (shape) => ({
    ...shape,
    k: wholeBlocks(shape.weights, shape.k),
    ...(shape.wTransposed && { wTransposed: isFloats(shape.weights) }),
  }),
  program,
  specification: (math, { w, x, bias }, shape) => ({
    y(index: number) {
      const { m, k, n, xPadding, yPadding, wTransposed, xTransposed } = shape;
      const [line, column] = [Math.floor(index / (m + yPadding)), index % (m + yPadding)];
      if (column >= m) return undefined;
      const [batch, row] = [Math.floor(line / n), line % n];
      const sum = math.sum(k, (i) =>
        math.mul(
          w[batch * m * k + (wTransposed ? i * m + column : column * k + i)] as number,
          x[xTransposed ? (batch * k + i) * (n + xPadding) + row : line * (k + xPadding) + i] as number,
        ),
      );
      return specifiedEpilogue(math, sum, bias?.[column], shape.relu);
    },
  }),
  impossible,
  shortlist,
  tiles: (_, { groupM, groupN, tileM, tileN, depth, split }) => ({
    m: groupM * tileM,
    n: groupN * tileN,
    k: [depth, depth * split],
    xPadding: 4,
    yPadding: 4,
    batches: 1,
  }),
  typical({ software }) {
    const size = software ? 256 : 2048;
    return {
      m: size,
      k: size,
      n: size,
      weights: 'F32',
      xPadding: 0,
      yPadding: 0,
      batches: 1,
      wTransposed: false,
      xTransposed: false,
      input: f32,
      output: f32,
      bias: false,
      relu: false,
    } as const;
  },
  work: ({ m, k, n, batches = 1 }: MatmulShape) => 2 * m * k * n * batches,
  unit: 'FLOP',
});

/** The sizes of a matmul, and how to run it. */
export interface MatmulOptions extends Pick<MatmulShape, 'm' | 'k' | 'n' | 'batches' | 'wTransposed' | 'xTransposed'> {
  /** How `w` is stored, if it is no array of floats. `k` is a whole number of its blocks. */
  readonly weights?: BlockType;
  /** Elements from one row of `x` to the next; by default its length: `k`, or `n` if it is transposed. */
  readonly xStride?: number;
  /** Elements from one row of `y` to the next; `m` by default. */
  readonly yStride?: number;
  /** Is fused into the store. Each different expression is a kernel to compile. */
  readonly epilogue?: Epilogue;
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<MatmulTiling> | undefined;
}

function shapeOf(buffers: MatmulBuffers, options: MatmulOptions): MatmulShape {
  const { m, k, n, batches = 1, wTransposed = false, xTransposed = false } = options;
  const [along, length] = xTransposed ? (['n', n] as const) : (['k', k] as const);
  const { xStride = length, yStride = m } = options;
  demandCounts({ m, k, n, batches, xStride, yStride });
  const weights = weightsOf('w', buffers.w, options.weights, [batches * m, k]);
  if (wTransposed && !isFloats(weights)) refuse(`only floats can be transposed, and these weights are ${weights}`);
  if (xStride < length || yStride < m)
    refuse(
      `a stride cannot be shorter than its row: xStride is ${xStride} for ${along} ${length}, and yStride ${yStride} for m ${m}`,
    );
  const [input, output] = [elementAmong('x', buffers.x, ...floats), elementAmong('y', buffers.y, ...floats)];
  const [xPadding, yPadding, bias] = [xStride - length, yStride - m, buffers.bias !== undefined];
  return { m, k, n, weights, xPadding, yPadding, batches, wTransposed, xTransposed, input, output, bias, relu: false };
}

/**
 * `y = epilogue(x * transpose(w) + bias)` for each batch, multiplied and summed in f32: `w` is `m` by `k`, `x` is `n` by `k`,
 * and `y` is `n` by `m`, all row by row unless transposed.
 */
export const matmul = familyCall(
  matmulFamily as Family<MatmulShape, MatmulTiling, ReturnType<typeof matmulFamily.buffers>>,
  {
    options: ['m', 'k', 'n', 'batches', 'weights', 'wTransposed', 'xTransposed', 'xStride', 'yStride', 'epilogue'],
    plan(buffers: MatmulBuffers, options: MatmulOptions) {
      const epilogue = options.epilogue && takeEpilogue(options.epilogue);
      return { shape: shapeOf(buffers, options), program: (...given) => program(...given, epilogue) };
    },
  },
);
