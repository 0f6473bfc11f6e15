/** A linear layer for any number of tokens: the family, and the call that runs it. */
import { type BlockType, blockTypes } from '../../formats/index.js';
import {
  array,
  type Device,
  type DeviceBuffer,
  f16,
  f32,
  type Family,
  family,
  familyCall,
  type Gpu,
} from '../../index.js';
import { type DeviceArray, either, elementAmong, type Floats, weightsOf } from '../common/arguments.js';
import {
  adjusted,
  biasOf,
  type LayerBuffers,
  layerBuffers,
  layerFamily,
  layerOf,
  type LayerOptions,
  layerOptions,
  type LayerShape,
  layerSpace,
  layerTiles,
  matrixOf,
  namedMethod,
  projected,
} from './common.js';
import { keyedHook, storing } from './hook.js';
import { runLayer } from './program.js';
import type { LinearTiling } from './tiling.js';

/** `w` is `m` by `k`, `x` is `n` by `k`, and `y` is `n` by `m`. */
export interface LinearShape extends LayerShape {
  readonly m: number;
  readonly weights: BlockType;
  readonly output: 'f32' | 'f16';
  readonly bias: boolean;
  /** Whether the result is added to `y`, as a residual connection wants. */
  readonly accumulate: boolean;
}

/** The buffers of a linear layer. `w` is an array of floats, or else holds raw blocks. */
export interface LinearBuffers extends LayerBuffers {
  readonly w: DeviceBuffer;
  /** One for each row of `w`. */
  readonly bias?: Floats | undefined;
  readonly y: DeviceArray<'f32' | 'f16'>;
}

function program(
  device: Device,
  buffers: LinearBuffers & { readonly epsilon?: number },
  shape: LinearShape,
  tiling: LinearTiling,
): Generator<Gpu<unknown>, void> {
  const [{ w, bias, y }, { m, weights, output, accumulate }] = [buffers, shape];
  const hook = keyedHook(storing('y', output, accumulate), 1);
  const plain = accumulate || bias !== undefined ? undefined : y;
  const parts = [{ m, matrices: [{ w, weights, bias }], hook, plain }];
  return runLayer(device, { ...shape, ...buffers, parts, given: { y } }, tiling);
}

const linearFamily = family({
  name: 'linear',
  shape: { m: {}, ...layerSpace, weights: blockTypes, output: [f32, f16], bias: either, accumulate: either },
  ...layerFamily((shape: LinearShape) => shape),
  buffers(shape: LinearShape) {
    const { m, k, n, weights, output } = shape;
    const y = { length: n * m, columns: m };
    return {
      w: matrixOf(weights, m, k),
      ...layerBuffers(shape),
      bias: biasOf(shape.bias, m),
      y: shape.accumulate ? { inout: array(output), ...y } : { output: array(output), ...y },
    };
  },
  adjust: (shape) => adjusted(shape, shape.weights),
  program,
  specification(math, inputs, shape) {
    const [{ m, accumulate }, sumOf] = [shape, projected(math, inputs, shape)];
    return {
      y: (i: number) =>
        math.add(accumulate ? (inputs.y[i] as number) : 0, sumOf(inputs.w, Math.floor(i / m), i % m, inputs.bias)),
    };
  },
  tiles: (_, tiling) => ({ m: tiling.rows, ...layerTiles(tiling) }),
  typical: ({ software }): LinearShape => ({
    ...{ m: software ? 256 : 14336, k: 4096, n: 8, weights: 'Q4_K', activations: f16, input: f16, output: f32 },
    ...{ norm: false, bias: false, accumulate: false },
  }),
});

/** The sizes of a linear layer, and how to run it. By default `weights` follows `w`'s type, and `y` is overwritten. */
export interface LinearOptions
  extends LayerOptions, Pick<LinearShape, 'm' | 'k'>, Partial<Pick<LinearShape, 'weights' | 'accumulate'>> {}

/**
 * `y = x * transpose(w) + bias` for `n` tokens, after an RMS norm of `x` if there is a `gain`. By the shape, it runs as a
 * matrix-vector product or on matrix hardware.
 */
export const linear = familyCall(
  linearFamily as Family<LinearShape, LinearTiling, ReturnType<typeof linearFamily.buffers>>,
  {
    options: ['m', 'k', 'weights', 'accumulate', ...layerOptions],
    plan(buffers: LinearBuffers, options: LinearOptions, abilities) {
      const { m, k, accumulate = false } = options;
      const { shape: layer, parameters } = layerOf(buffers, options, k, buffers.y.length / m);
      const weights = weightsOf('w', buffers.w, options.weights, [m, k]);
      const output = elementAmong('y', buffers.y, f32, f16);
      const shape = { ...layer, m, weights, output, bias: buffers.bias !== undefined, accumulate };
      return { shape, parameters, ...namedMethod(linearFamily, shape, shape, abilities, options) };
    },
  },
);
