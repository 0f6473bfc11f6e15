/** The start of an attention layer, fused: three projections, the rotation of two, and the write to the caches. */
import { type BlockType, blockTypes } from '../../formats/index.js';
import {
  array,
  type ArrayType,
  bf16,
  type Device,
  type DeviceBuffer,
  type Exp,
  f16,
  f32,
  type Family,
  family,
  familyCall,
  type Float,
  type Gpu,
  inout,
  input,
  memoised,
  output,
  type Real,
  type Ref,
  u32,
  uniform,
  when,
} from '../../index.js';
import { demandCounts, type DeviceArray, elementAmong, type Floats, refuse } from '../common/arguments.js';
import type { Index } from '../common/packet.js';
import { cachedRow, distinctPositions, tokenAt } from '../model/cache.js';
import { demandTable } from '../model/rope-table.js';
import { partnerOf, rotatedFor, type RopeShape, turnAt, turned, turnedElement, turnsType } from '../model/rope.js';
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
  typesOf,
  type WeightTypes,
} from './common.js';
import { type HookPlace, keyedHook, linearHook } from './hook.js';
import { runLayer } from './program.js';
import type { LinearTiling, ProductShape } from './tiling.js';

type Head = Pick<RopeShape, 'headSize' | 'rotated' | 'pairs'>;

/** `wq` has `heads` heads of rows, and `wk` and `wv` have `kvHeads`. Each has its own type. */
export interface QkvShape extends LayerShape, Head {
  readonly heads: number;
  readonly kvHeads: number;
  /** How many tokens the caches have room for. */
  readonly capacity: number;
  readonly wq: BlockType;
  readonly wk: BlockType;
  readonly wv: BlockType;
  readonly cache: Float;
  readonly bias: boolean;
}

/** The buffers of `qkv`. There are three biases or none. */
export interface QkvBuffers
  extends
    LayerBuffers,
    Readonly<Record<'wq' | 'wk' | 'wv', DeviceBuffer>>,
    Readonly<Partial<Record<'bq' | 'bk' | 'bv', Floats | undefined>>> {
  /** Each token's position: a row of `turns` and of the caches. No two may be the same. */
  readonly positions: DeviceArray<'u32'>;
  /** What `ropeTable` gives. */
  readonly turns: Floats;
  readonly q: Floats;
  /** The cache of keys. */
  readonly k: DeviceArray<Float>;
  /** The cache of values. */
  readonly v: DeviceArray<Float>;
}

const hooksFor = memoised(({ headSize, rotated, pairs }: Head, cache: Float) => {
  const half = rotated / 2;
  const placed = { positions: input(array(u32)), capacity: uniform(u32) };
  const turning = { ...placed, turns: input(turnsType) };
  const cached = inout(array(cache) as ArrayType<'f32'>);
  const key = (name: string): unknown => [name, headSize, rotated, pairs, cache];

  /** The pairs that turn come first in each head. The rest are neighbours. */
  function pair(index: Index): [Index, Index] {
    const [start, own] = [index.div(headSize / 2).mul(headSize), index.rem(headSize / 2)];
    if (pairs === 'adjacent') return [index.mul(2), index.mul(2).add(1)];
    const first = start.add(own.lt(half).select(own, own.mul(2)));
    return [first, first.add(own.lt(half).select(half, 1, u32))];
  }
  function* rotate(
    sums: readonly Exp<'f32'>[],
    { token, rows }: HookPlace,
    handles: { positions: Exp<ArrayType<'u32'>>; capacity: Index; turns: Exp<typeof turnsType> },
  ) {
    if (rotated === 0) return sums;
    const element = rows[0].rem(headSize);
    const own = (pairs === 'adjacent' ? element.div(2) : element).min(half - 1);
    const after = turned(
      sums as [Exp<'f32'>, Exp<'f32'>],
      yield* turnAt(handles.turns, handles.positions.at(token), handles.capacity, half, own),
    );
    return after.map((value, i) => element.lt(rotated).select(value, sums[i] as Exp<'f32'>));
  }
  function* write(to: Ref<ArrayType<'f32'>>, row: Index, { rows, m }: HookPlace, values: readonly Exp<'f32'>[]) {
    for (const [i, column] of rows.entries())
      yield* to.at(row.mul(m).add(column)).store((values[i] as Exp<'f32'>).to(to.type.element));
  }

  return [
    linearHook({
      key: key('query'),
      bindings: { ...turning, q: output(array(f32)) },
      pair,
      *store(sums, at, handles) {
        yield* write(handles.q, at.token, at, yield* rotate(sums, at, handles));
      },
    }),
    linearHook({
      key: key('key'),
      bindings: { ...turning, k: cached },
      pair,
      *store(sums, at, handles) {
        const [position, values] = [handles.positions.at(at.token), yield* rotate(sums, at, handles)];
        yield* when(position.lt(handles.capacity), () => write(handles.k, position, at, values));
      },
    }),
    linearHook({
      key: key('value'),
      bindings: { ...placed, v: cached },
      store: (sums, at, { positions, capacity, v }) =>
        cachedRow(positions.at(at.token), capacity, (row) => write(v, row, at, sums)),
    }),
  ].map((hook) => keyedHook(hook, 1));
});

/** A position needs a row of the caches and one of the table. */
const limitOf = (turns: Floats, { capacity, rotated }: QkvShape): number =>
  rotated === 0 ? capacity : Math.min(capacity, Math.floor(turns.length / rotated));

function* program(
  device: Device,
  buffers: QkvBuffers & { readonly epsilon?: number },
  shape: QkvShape,
  tiling: LinearTiling,
): Generator<Gpu<unknown>, void> {
  const [{ x, gain, epsilon }, { heads, kvHeads, headSize, rotated, pairs }] = [buffers, shape];
  const hooks = hooksFor({ headSize, rotated, pairs }, shape.cache);
  const parts = (['q', 'k', 'v'] as const).map((name, i) => ({
    m: (name === 'q' ? heads : kvHeads) * headSize,
    matrices: [{ w: buffers[`w${name}`], weights: shape[`w${name}`], bias: buffers[`b${name}`] }],
    hook: hooks[i] as (typeof hooks)[number],
  }));
  const given = { ...buffers, turns: buffers.turns.as(turnsType), capacity: limitOf(buffers.turns, shape) };
  yield* runLayer(device, { ...shape, x, gain, epsilon, parts, given }, tiling);
}

const productOf = (shape: QkvShape): ProductShape => ({
  ...shape,
  m: (shape.heads + 2 * shape.kvHeads) * shape.headSize,
  weights: shape.wq,
});

const qkvFamily = family({
  name: 'qkv',
  shape: {
    ...layerSpace,
    heads: {},
    kvHeads: {},
    headSize: { max: 512, multipleOf: 2 },
    rotated: { max: 512, multipleOf: 2 },
    pairs: ['adjacent', 'halves'],
    capacity: {},
    wq: blockTypes,
    wk: blockTypes,
    wv: blockTypes,
    cache: [f16, f32, bf16],
    bias: [false, true],
  },
  ...layerFamily(productOf),
  buffers(shape: QkvShape) {
    const { k, n, headSize, capacity, bias } = shape;
    const [queries, keys] = [shape.heads * headSize, shape.kvHeads * headSize];
    const cache = { inout: array(shape.cache), length: capacity * keys, columns: keys };
    return {
      ...layerBuffers(shape),
      ...{ wq: matrixOf(shape.wq, queries, k), wk: matrixOf(shape.wk, keys, k), wv: matrixOf(shape.wv, keys, k) },
      ...{ bq: biasOf(bias, queries), bk: biasOf(bias, keys), bv: biasOf(bias, keys) },
      positions: distinctPositions(n, capacity),
      turns: { input: array(f32), length: capacity * shape.rotated },
      q: { output: array(f32), length: n * queries, columns: queries },
      k: cache,
      v: cache,
    };
  },
  adjust: (shape) => ({
    ...adjusted(shape, shape.wq, shape.wk, shape.wv),
    headSize: Math.max(shape.headSize, shape.rotated),
    capacity: Math.max(shape.capacity, shape.n),
  }),
  program,
  specification(math, inputs, shape) {
    const [{ headSize, rotated }, { positions, turns }, sumOf] = [shape, inputs, projected(math, inputs, shape)];
    const [queries, keys] = [shape.heads * headSize, shape.kvHeads * headSize];
    const rotation = (name: 'q' | 'k', token: number, row: number): Real => {
      const at = (other: number): Real => sumOf(inputs[`w${name}`], token, other, inputs[`b${name}`]);
      if (row % headSize >= rotated) return at(row);
      const [partner, start] = [partnerOf(row % headSize, shape), (positions[token] as number) * rotated];
      return turnedElement(math, partner, at(row), at(row + partner.distance), turns, start);
    };
    const cached = (value: (token: number, row: number) => Real) => (i: number) => {
      const token = tokenAt(positions, Math.floor(i / keys));
      return token === undefined ? undefined : value(token, i % keys);
    };
    return {
      q: (i: number) => rotation('q', Math.floor(i / queries), i % queries),
      k: cached((token, row) => rotation('k', token, row)),
      v: cached((token, row) => sumOf(inputs.wv, token, row, inputs.bv)),
    };
  },
  tiles: (_, tiling) => ({ heads: 2, kvHeads: 1, headSize: 8, rotated: 4, capacity: 4, ...layerTiles(tiling) }),
  typical: ({ software }): QkvShape => ({
    ...{
      k: software ? 256 : 4096,
      n: 1,
      activations: f32,
      input: f32,
      norm: true,
      heads: 32,
      kvHeads: 8,
      headSize: 128,
      rotated: 128,
    },
    ...{ pairs: 'adjacent', capacity: 64, wq: 'Q4_K', wk: 'Q4_K', wv: 'Q6_K', cache: f16, bias: false },
  }),
});

/** The sizes of `qkv`, and how to run it. By default there are as many `kvHeads` as `heads`, and the whole head turns in adjacent pairs. */
export interface QkvOptions
  extends
    LayerOptions,
    Pick<QkvShape, 'heads' | 'headSize' | 'capacity'>,
    Partial<Pick<QkvShape, 'kvHeads' | 'rotated' | 'pairs'>> {
  /** The length of a row of `x`. */
  readonly width: number;
  readonly weights?: WeightTypes<'wq' | 'wk' | 'wv'>;
}

/**
 * Projects `n` tokens to queries, keys and values, after an RMS norm if there is a `gain`. Queries and keys are turned
 * as by `rope`, and keys and values go to the caches' rows at the tokens' positions. For one token it is one dispatch.
 */
export const qkv = familyCall(qkvFamily as Family<QkvShape, LinearTiling, ReturnType<typeof qkvFamily.buffers>>, {
  options: ['width', 'heads', 'kvHeads', 'headSize', 'rotated', 'pairs', 'capacity', 'weights', ...layerOptions],
  plan(buffers: QkvBuffers, options: QkvOptions, abilities) {
    const { width, heads, kvHeads = heads, headSize, capacity, pairs = 'adjacent' } = options;
    demandCounts({ width, heads, kvHeads, headSize });
    const biases = [buffers.bq, buffers.bk, buffers.bv].filter((bias) => bias !== undefined).length;
    if (biases % 3 !== 0) refuse('give all of bq, bk and bv, or none');
    const { shape: layer, parameters } = layerOf(buffers, options, width, buffers.positions.length);
    const rows = { wq: heads * headSize, wk: kvHeads * headSize, wv: kvHeads * headSize };
    const [rotated, cache] = [rotatedFor(options), elementAmong('k', buffers.k, f16, bf16, f32)];
    const types = typesOf(buffers, options.weights, rows, width);
    const shape = { ...layer, ...types, heads, kvHeads, headSize, rotated, pairs, capacity, cache, bias: biases > 0 };
    const remedy = 'Give the caches and the table a greater capacity';
    const check = (): void => (rotated === 0 ? undefined : demandTable(buffers.turns, rotated));
    return {
      shape,
      parameters,
      ...namedMethod(qkvFamily, shape, productOf(shape), abilities, options),
      lengths: { turns: layer.n === 0 ? 0 : rotated },
      indices: { buffer: 'positions', count: layer.n, limit: limitOf(buffers.turns, shape), check, remedy },
    };
  },
});
