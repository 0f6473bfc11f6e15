/** Matrix multiplication with f32 activations and weights of any block type: the family, and the call that runs it. */
import { type BlockType, blockTypes } from '../../formats/index.js';
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  f32,
  type Family,
  family,
  familyCall,
  Gpu,
  memoised,
  u32,
} from '../../index.js';
import { demandCounts, refuse, weightsOf, wholeBlocks } from '../common/arguments.js';
import { elementsOf, matmulKernel } from './kernel.js';
import { shortlist } from './shortlist.js';
import { splitKReduction } from './split-k.js';
import { impossible, type MatmulShape, type MatmulTiling, planOf, tilings } from './tiling.js';

/** The buffers of a matmul. `w` is an array of floats, or else holds raw blocks. */
export interface MatmulBuffers {
  readonly w: DeviceBuffer;
  readonly x: DeviceBuffer<ArrayType<'f32'>>;
  readonly y: DeviceBuffer<ArrayType<'f32'>>;
}

const planFor = memoised(planOf);

function* program(
  device: Device,
  { w, x, y }: MatmulBuffers,
  shape: MatmulShape,
  tiling: MatmulTiling,
): Generator<Gpu<unknown>, void> {
  const { m, k, n } = shape;
  if (m === 0 || n === 0) return;
  const [xStride, yStride] = [k + shape.xPadding, m + shape.yPadding];
  const chunk = Math.ceil(k / tiling.split / tiling.depth) * tiling.depth;
  const parts = k === 0 ? 0 : Math.ceil(k / chunk);
  const partials =
    parts === 1 ? undefined : yield* device.zeros(array(f32), Math.max(1, parts * m * n), { label: 'partial sums' });

  const plan = planFor(shape, { ...tiling, split: parts });
  const elements = elementsOf(plan);
  const sizes = { m, k, n, xStride, yStride: partials === undefined ? yStride : m, chunk };
  const buffers = { w: w.as(array(elements.w)), x: x.as(array(elements.x)), y: (partials ?? y).as(array(elements.y)) };
  const workgroups = [Math.ceil(m / plan.w.rows), Math.ceil(n / plan.x.rows), parts] as const;
  if (parts > 0) yield* device.dispatch(matmulKernel(plan), { sizes, ...buffers }, { workgroups });
  if (partials !== undefined)
    yield* device.dispatch(
      splitKReduction(128),
      { sizes: { m, count: m * n, yStride, parts }, partials, y },
      { invocations: m * n },
    );
}

/** The elements of `rows` rows. The last needs no padding. */
const extent = (rows: number, length: number, padding: number): number =>
  rows === 0 ? 0 : rows * (length + padding) - padding;

const matmulFamily = family({
  name: 'matmul',
  shape: { m: {}, k: {}, n: {}, weights: blockTypes, xPadding: { max: 2 ** 24 }, yPadding: { max: 2 ** 24 } },
  tiling: tilings,
  buffers: ({ m, k, n, weights, xPadding, yPadding }: MatmulShape) => ({
    w: { input: array(u32), blocks: weights, length: m * k },
    x: { input: array(f32), length: extent(n, k, xPadding) },
    y: { output: array(f32), length: extent(n, m, yPadding), columns: m + yPadding },
  }),
  adjust: (shape) => ({ ...shape, k: wholeBlocks(shape.weights, shape.k) }),
  program,
  specification: (math, { w, x }, { m, k, xPadding, yPadding }) => ({
    y(index) {
      const [row, column] = [Math.floor(index / (m + yPadding)), index % (m + yPadding)];
      return column >= m
        ? undefined
        : math.sum(k, (i) => math.mul(w[column * k + i] as number, x[row * (k + xPadding) + i] as number));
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
  }),
  typical({ software }) {
    const size = software ? 256 : 2048;
    return { m: size, k: size, n: size, weights: 'F32', xPadding: 0, yPadding: 0 };
  },
  work: ({ m, k, n }) => 2 * m * k * n,
  unit: 'FLOP',
});

/** The sizes of a matmul, and how to run it. */
export interface MatmulOptions extends Pick<MatmulShape, 'm' | 'k' | 'n'> {
  /** How `w` is stored, if it is no array of floats. `k` is a whole number of its blocks. */
  readonly weights?: BlockType;
  /** Elements from one row of `x` to the next; `k` by default. */
  readonly xStride?: number;
  /** Elements from one row of `y` to the next; `m` by default. */
  readonly yStride?: number;
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<MatmulTiling> | undefined;
}

function shapeOf(buffers: MatmulBuffers, options: MatmulOptions): MatmulShape {
  const { m, k, n, xStride = k, yStride = m } = options;
  demandCounts({ m, k, n, xStride, yStride });
  const weights = weightsOf('w', buffers.w, options.weights, [m, k]);
  if (xStride < k || yStride < m)
    refuse(
      `a stride cannot be shorter than its row: xStride is ${xStride} for k ${k}, and yStride ${yStride} for m ${m}`,
    );
  return { m, k, n, weights, xPadding: xStride - k, yPadding: yStride - m };
}

/** `y = x * transpose(w)`, summed in f32: `w` is `m` by `k`, `x` is `n` by `k`, and `y` is `n` by `m`, all row by row. */
export const matmul = familyCall(
  matmulFamily as Family<MatmulShape, MatmulTiling, ReturnType<typeof matmulFamily.buffers>>,
  {
    options: ['m', 'k', 'n', 'weights', 'xStride', 'yStride'],
    plan: (buffers: MatmulBuffers, options: MatmulOptions) => ({ shape: shapeOf(buffers, options) }),
  },
);
