/** The product of a matrix of any block type with one f32 vector: the family, and the call that runs it. */
import { blockSize, type BlockType, blockTypes } from '../../formats/index.js';
import { array, type Device, type DeviceBuffer, f32, type Family, family, familyCall, type Gpu } from '../../index.js';
import { type Floats, refuse, weightsOf, wholeBlocks } from '../common/arguments.js';
import { matrixOf } from './common.js';
import { roundedToInt8 } from './kernels/dots.js';
import { withLayerRule } from './gradient.js';
import { keyedHook, storing } from './hook.js';
import { byRows } from './rows-program.js';
import { matvecShortlist } from './rows-shortlist.js';
import { matvecFault, type MatvecTiling, matvecTilings } from './tiling.js';

/** `w` is `m` by `k`, `x` has `k` elements and `y` has `m`. */
export interface MatvecShape {
  readonly m: number;
  readonly k: number;
  readonly weights: BlockType;
  /** Whether the product is added to `y`, as a residual connection wants. */
  readonly accumulate: boolean;
  /**
   * With `int8`, for quantised weights, each 16 neighbours of `x` are first rounded, ties to even, to multiples of the
   * least power of two of which 127 reach them all. The default is `f32`, which rounds nothing.
   */
  readonly activations?: 'f32' | 'int8';
}

interface Buffers {
  /** The weights' bytes, whatever its type says. */
  readonly w: DeviceBuffer;
  readonly x: Floats;
  readonly y: Floats;
}

function* program(
  device: Device,
  { w, x, y }: Buffers,
  shape: MatvecShape,
  tiling: MatvecTiling,
): Generator<Gpu<unknown>, void> {
  const { m, k, weights, accumulate, activations = f32 } = shape;
  const hook = keyedHook(storing('y', f32, accumulate), 1);
  const parts = [{ m, matrices: [{ w, weights }], hook, plain: accumulate ? undefined : y }];
  const layer = { x, k, n: 1, activations, parts, given: { y } };
  if (m > 0) yield* withLayerRule(device, layer, () => byRows(device, layer, tiling));
}

const isQuantised = (weights: BlockType): boolean => blockSize(weights).elements > 1;

const matvecFamily = family({
  name: 'matvec',
  shape: { m: {}, k: {}, weights: blockTypes, accumulate: [false, true], activations: [f32, 'int8'] },
  tiling: matvecTilings,
  buffers: ({ m, k, weights, accumulate }: MatvecShape) => ({
    w: matrixOf(weights, m, k),
    x: { input: array(f32), length: k },
    y: accumulate ? { inout: array(f32), length: m } : { output: array(f32), length: m },
  }),
  adjust: (shape) => ({
    ...shape,
    k: wholeBlocks(shape.weights, shape.k),
    activations: isQuantised(shape.weights) ? shape.activations : f32,
  }),
  program,
  specification(math, { w, x, y }, { k, accumulate, activations }) {
    const xs = activations === 'int8' ? x.map((_, i) => roundedToInt8(x, i, math.round)) : x;
    return {
      y: (row: number) =>
        math.add(
          accumulate ? (y[row] as number) : 0,
          math.sum(k, (i) => math.mul(w[row * k + i] as number, xs[i] as number)),
        ),
    };
  },
  impossible: (_, tiling, abilities) => matvecFault(tiling, abilities),
  shortlist: matvecShortlist,
  tiles: ({ weights }, { invocations, rows, piece }) => ({
    m: rows,
    k: invocations * (isQuantised(weights) ? piece : 4),
  }),
  typical: ({ software }) => ({
    m: software ? 256 : 14336,
    k: 4096,
    weights: 'Q4_K' as const,
    accumulate: false,
    activations: f32,
  }),
  work: ({ m, k }) => 2 * m * k,
  unit: 'FLOP',
});

/** The sizes of a matrix-vector product, and how to run it. By default `weights` follows `w`'s type, and `y` is overwritten. */
export interface MatvecOptions
  extends Pick<MatvecShape, 'm' | 'k'>, Partial<Pick<MatvecShape, 'weights' | 'accumulate' | 'activations'>> {
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<MatvecTiling> | undefined;
}

/** `y = w * x`, summed in f32, with `w` stored row by row and decoded as it is read. */
export const matvec = familyCall(
  matvecFamily as Family<MatvecShape, MatvecTiling, ReturnType<typeof matvecFamily.buffers>>,
  {
    options: ['m', 'k', 'weights', 'accumulate', 'activations'],
    scratch: false,
    plan({ w }: Buffers, { m, k, accumulate = false, activations = f32, ...options }: MatvecOptions) {
      const weights = weightsOf('w', w, options.weights, [m, k]);
      if (activations === 'int8' && !isQuantised(weights))
        refuse(`int8 activations are for quantised weights, and these are ${weights}`);
      return { shape: { m, k, weights, accumulate, activations } };
    },
  },
);
