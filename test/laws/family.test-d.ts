import { expectTypeOf } from 'vitest';
import { family, pickTiling } from '../../src/family/index.js';
import type { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { array, type ArrayType, f32, struct, u32 } from '../../src/types/type.js';

declare const abilities: Abilities;

const product = family({
  name: 'product',
  shape: { m: {}, k: { min: 1 }, weights: ['F16', 'Q4_0'], biased: [false, true] },
  tiling: { tile: [8, 16], order: ['rows', 'columns'] },
  buffers: ({ m, k, weights, biased }) => ({
    w: { input: array(u32), blocks: weights, length: m * k },
    x: { input: array(f32), length: k, range: [0, 1] },
    bias: biased ? { input: array(f32), length: m } : undefined,
    scale: { parameter: f32 },
    y: { output: array(f32), length: m },
    best: { inout: struct({ value: f32, index: u32 }), values: ({ random }) => ({ value: random(), index: 0 }) },
  }),
  tiles: (_, { tile }) => ({ m: tile }),
  shortlist: ({ m }) => [{ tile: m > 8 ? 16 : 8, order: 'rows' }],
  *program(_device, { x, bias, scale }, shape, tiling) {
    expectTypeOf(x).toEqualTypeOf<DeviceBuffer<ArrayType<'f32'>>>();
    expectTypeOf(bias).toEqualTypeOf<DeviceBuffer<ArrayType<'f32'>> | undefined>();
    expectTypeOf(scale).toEqualTypeOf<number>();
    expectTypeOf(shape.weights).toEqualTypeOf<'F16' | 'Q4_0'>();
    expectTypeOf(tiling.tile).toEqualTypeOf<number>();
  },
  specification: (math, { w, x }, { k }) => ({
    y: (row) => math.sum(k, (i) => math.mul(w[row * k + i] ?? 0, x[i] ?? 0)),
    best: { value: math.exp(1), index: null },
  }),
  canonical: ({ y }) => ({ y: y.toSorted() }),
});

expectTypeOf(pickTiling(product, { m: 1, k: 1, weights: 'F16', biased: true }, abilities).order).toEqualTypeOf<
  'rows' | 'columns'
>();
// @ts-expect-error Not one of the choices.
pickTiling(product, { m: 1, k: 1, weights: 'Q8_0', biased: true }, abilities);

family({
  name: 'counts',
  buffers: () => ({ counts: { output: array(u32), length: 4 } }),
  *program() {},
  // @ts-expect-error Integers are exact: they take no estimate.
  specification: (math) => ({ counts: () => math.add(1, 2) }),
});
