/** Matrix multiplication with f32 activations and weights of any block type: the family, and the call that runs it. */
import { blockFormats, blockTypes, type BlockType, isBlockType } from '../../formats/blocks.js';
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  f32,
  family,
  type Family,
  Gpu,
  gpuError,
  pickTiling,
  u32,
} from '../../index.js';
import { gatherKernel } from './gather.js';
import { elementsOf, matmulKernel } from './kernel.js';
import { shortlist } from './shortlist.js';
import { impossible, type MatmulShape, type MatmulTiling, planOf, tilings } from './tiling.js';

/** The buffers of a matmul. `w` holds the weights' bytes, whatever its type says. */
export interface MatmulBuffers {
  readonly w: DeviceBuffer;
  readonly x: DeviceBuffer<ArrayType<'f32'>>;
  readonly y: DeviceBuffer<ArrayType<'f32'>>;
}

function* program(
  device: Device,
  { w, x, y }: MatmulBuffers,
  shape: MatmulShape,
  tiling: MatmulTiling,
): Generator<Gpu<unknown>, void> {
  const { m, k, n } = shape;
  if (m === 0 || n === 0) return;
  const [xStride, yStride] = [k + shape.xPadding, m + shape.yPadding];
  const chunk = Math.ceil(k / tiling.split / tiling.tileK) * tiling.tileK;
  const parts = k === 0 ? 0 : Math.ceil(k / chunk);
  const partials =
    parts === 1 ? undefined : yield* device.zeros(array(f32), Math.max(1, parts * m * n), { label: 'partial sums' });

  const plan = planOf(shape, { ...tiling, split: parts });
  const elements = elementsOf(plan);
  const sizes = { m, k, n, xStride, yStride: partials === undefined ? yStride : m, chunk };
  const buffers = { w: w.as(array(elements.w)), x: x.as(array(elements.x)), y: (partials ?? y).as(array(elements.y)) };
  const workgroups = [Math.ceil(m / plan.w.rows), Math.ceil(n / plan.x.rows), parts] as const;
  if (parts > 0) yield* device.dispatch(matmulKernel(plan), { sizes, ...buffers }, { workgroups });
  if (partials !== undefined)
    yield* device.dispatch(
      gatherKernel(128),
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
  adjust(shape) {
    const { elements } = blockFormats[shape.weights];
    return { ...shape, k: Math.ceil(shape.k / elements) * elements };
  },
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
  tiles: (_, { groupM, groupN, tileM, tileN, tileK, split }) => ({
    m: groupM * tileM,
    n: groupN * tileN,
    k: [tileK, tileK * split],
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
  /** How `w` is stored; `F32` by default. `k` is a whole number of its blocks. */
  readonly weights?: BlockType;
  /** Elements from one row of `x` to the next; `k` by default. */
  readonly xStride?: number;
  /** Elements from one row of `y` to the next; `m` by default. */
  readonly yStride?: number;
  /** By default, one is picked for the shape and the device. */
  readonly tiling?: MatmulTiling;
}

function shapeOf(
  buffers: MatmulBuffers,
  { m, k, n, weights = 'F32', xStride = k, yStride = m }: MatmulOptions,
): MatmulShape {
  const refuse = (why: string): never => {
    throw gpuError('invalid-argument', `matmul: ${why}.`);
  };
  for (const [name, size] of Object.entries({ m, k, n, xStride, yStride }))
    if (!Number.isInteger(size) || size < 0) refuse(`${name} must be a whole number, 0 or more; got ${String(size)}`);
  if (!isBlockType(weights)) refuse(`weights must be one of ${blockTypes.join(', ')}; got ${weights}`);
  const { elements, bytes } = blockFormats[weights];
  if (k % elements !== 0) refuse(`k must be a multiple of ${elements} for ${weights}; got ${k}`);
  if (xStride < k || yStride < m)
    refuse(
      `a stride cannot be shorter than its row: xStride is ${xStride} for k ${k}, and yStride ${yStride} for m ${m}`,
    );
  const shape = { m, k, n, weights, xPadding: xStride - k, yPadding: yStride - m };
  const needed = {
    w: ((m * k) / elements) * bytes,
    x: 4 * extent(n, k, shape.xPadding),
    y: 4 * extent(n, m, shape.yPadding),
  };
  for (const name of ['w', 'x', 'y'] as const) {
    if (buffers[name].size < needed[name])
      refuse(`${name} needs ${needed[name]} bytes at this shape, and has ${buffers[name].size}`);
    if (needed[name] >= 2 ** 32)
      refuse(`${name} would take ${needed[name]} bytes, and the limit is 4 GiB. Multiply it in slices`);
  }
  return shape;
}

/** `y = x * transpose(w)`, summed in f32: `w` is `m` by `k`, `x` is `n` by `k`, and `y` is `n` by `m`, all row by row. */
export function matmul(device: Device, buffers: MatmulBuffers, options: MatmulOptions): Gpu<void> {
  return Gpu.region(() => {
    const shape = shapeOf(buffers, options);
    return program(device, buffers, shape, pickTiling(matmulFamily, shape, device.abilities, options.tiling));
  });
}

/** Every tiling of `matmul`, for the laws and the tuner. */
matmul.family = matmulFamily as Family<MatmulShape, MatmulTiling, ReturnType<typeof matmulFamily.buffers>>;
