/** The first half of a SwiGLU feed-forward layer, fused: the family, and the call that runs it. */
import { type BlockType, blockTypes } from '../../formats/index.js';
import {
  array,
  type Device,
  type DeviceBuffer,
  type Exp,
  f32,
  type Family,
  family,
  familyCall,
  type Gpu,
  output,
} from '../../index.js';
import { type Floats } from '../common/arguments.js';
import { silu } from '../model/activation.js';
import {
  adjusted,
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
  typesOf,
  type WeightTypes,
} from './common.js';
import { keyedHook, linearHook } from './hook.js';
import { runLayer } from './program.js';
import type { LinearTiling, ProductShape } from './tiling.js';

/** `gate` and `up` are `m` by `k`, each of its own type, and `y` is `n` by `m`. */
export interface GatedLinearShape extends LayerShape {
  readonly m: number;
  readonly gate: BlockType;
  readonly up: BlockType;
}

/** The buffers of a gated layer. */
export interface GatedLinearBuffers extends LayerBuffers {
  readonly gate: DeviceBuffer;
  readonly up: DeviceBuffer;
  readonly y: Floats;
}

const gating = keyedHook(
  linearHook({
    key: 'swiglu',
    bindings: { y: output(array(f32)) },
    store: ([gate, up], { token, rows: [row], m }, { y }) =>
      y.at(token.mul(m).add(row)).store(silu(gate).mul(up as Exp<'f32'>)),
  }),
  2,
);

function program(
  device: Device,
  buffers: GatedLinearBuffers & { readonly epsilon?: number },
  shape: GatedLinearShape,
  tiling: LinearTiling,
): Generator<Gpu<unknown>, void> {
  const matrices = [
    { w: buffers.gate, weights: shape.gate },
    { w: buffers.up, weights: shape.up },
  ];
  return runLayer(
    device,
    { ...shape, ...buffers, parts: [{ m: shape.m, matrices, hook: gating }], given: { y: buffers.y } },
    tiling,
  );
}

const productOf = (shape: GatedLinearShape): ProductShape => ({ ...shape, m: 2 * shape.m, weights: shape.gate });

const gatedFamily = family({
  name: 'gatedLinear',
  shape: { m: {}, ...layerSpace, gate: blockTypes, up: blockTypes },
  ...layerFamily(productOf),
  buffers: (shape: GatedLinearShape) => ({
    gate: matrixOf(shape.gate, shape.m, shape.k),
    up: matrixOf(shape.up, shape.m, shape.k),
    ...layerBuffers(shape),
    y: { output: array(f32), length: shape.n * shape.m, columns: shape.m },
  }),
  adjust: (shape) => adjusted(shape, shape.gate, shape.up),
  program,
  specification(math, inputs, shape) {
    const sumOf = projected(math, inputs, shape);
    return {
      y(i: number) {
        const [token, row] = [Math.floor(i / shape.m), i % shape.m];
        const gate = sumOf(inputs.gate, token, row);
        return math.mul(math.div(gate, math.add(1, math.exp(math.neg(gate)))), sumOf(inputs.up, token, row));
      },
    };
  },
  tiles: (_, tiling) => ({ m: Math.ceil(tiling.rows / 2), ...layerTiles(tiling) }),
  typical: ({ software }): GatedLinearShape => ({
    ...{ m: software ? 256 : 14336, k: 4096, n: 1, gate: 'Q4_K', up: 'Q4_K', activations: f32, input: f32, norm: true },
  }),
});

/** The sizes of a gated layer, and how to run it. */
export interface GatedLinearOptions extends LayerOptions, Pick<GatedLinearShape, 'm' | 'k'> {
  readonly weights?: WeightTypes<'gate' | 'up'>;
}

/** `y = silu(x * transpose(gate)) * (x * transpose(up))`, after an RMS norm of `x` if there is a `gain`. For one token it is one dispatch. */
export const gatedLinear = familyCall(
  gatedFamily as Family<GatedLinearShape, LinearTiling, ReturnType<typeof gatedFamily.buffers>>,
  {
    options: ['m', 'k', 'weights', ...layerOptions],
    plan(buffers: GatedLinearBuffers, options: GatedLinearOptions, abilities) {
      const { m, k } = options;
      const { shape: layer, parameters } = layerOf(buffers, options, k, buffers.y.length / m);
      const shape = { ...layer, m, ...typesOf(buffers, options.weights, { gate: m, up: m }, k) };
      return { shape, parameters, ...namedMethod(gatedFamily, shape, productOf(shape), abilities, options) };
    },
  },
);
