/** A batch of tokens through the model. Tokens and positions are read on the device, so one recording serves every token. */
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  type Exp,
  f32,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  memoised,
  u32,
  uniform,
  when,
} from 'isokernel';
import { type BlockType, decodeWeights } from 'isokernel/formats';
import { cachedAttention, gatedLinear, linear, qkv, rmsNorm, rope, ropeTable, writeCache } from 'isokernel/kernels';
import type { Floats, Layer, Matrix, Model } from './model.js';

export interface Room {
  /** How many tokens the caches hold. */
  readonly capacity: number;
  /** The most tokens in one pass. */
  readonly batch: number;
  /** The type of the caches, and what a batch's activations may be rounded to. */
  readonly precision: 'f32' | 'f16';
}

type Cache = Record<'k' | 'v', DeviceBuffer<ArrayType<'f32' | 'f16'>>>;

/** All that changes as the model runs. */
export interface State
  extends
    Room,
    Record<'turns' | 'x' | 'q' | 'projected' | 'key' | 'attended' | 'gated' | 'logits', Floats>,
    Record<'ids' | 'positions', DeviceBuffer<ArrayType<'u32'>>> {
  readonly caches: readonly Cache[];
}

export const newState = (device: Device, model: Model, room: Room): Gpu<State> =>
  Gpu.gen(function* () {
    const [{ width, hidden, heads, kvHeads, headSize }, { capacity, batch }] = [model, room];
    const rows = (length: number): Gpu<Floats> => device.zeros(array(f32), batch * length);
    const cache = device.zeros(array(room.precision), capacity * kvHeads * headSize);
    const caches = [];
    while (caches.length < model.layers) caches.push({ k: yield* cache, v: yield* cache });
    const turns = ropeTable({ ...model.rope, capacity }).map((value) => value * model.rope.magnitude);
    return {
      ...room,
      caches,
      turns: yield* device.buffer(array(f32), turns),
      ids: yield* device.zeros(array(u32), batch),
      positions: yield* device.zeros(array(u32), batch),
      x: yield* rows(width),
      q: yield* rows(heads * headSize),
      projected: yield* rows(heads * headSize),
      key: yield* rows(kvHeads * headSize),
      attended: yield* rows(heads * headSize),
      gated: yield* rows(hidden),
      logits: yield* device.zeros(array(f32), model.vocabulary),
    };
  });

/** Says which tokens the next pass takes, and the position of the first. */
export const place = (state: State, tokens: readonly number[], first: number): Gpu<void> =>
  Gpu.gen(function* () {
    yield* state.ids.write(tokens);
    yield* state.positions.write(tokens.map((_, index) => first + index));
  });

/** Decodes the embeddings that lie in one run of a table's rows. The library's `embed` would put zeros over the others. */
const lookUp = memoised((weights: BlockType, width: number) => {
  const run = { first: uniform(u32), rows: uniform(u32), table: input(array(u32)) };
  const bindings = { ...run, ids: input(array(u32)), x: inout(array(f32)) };
  return kernel({ name: 'look_up', workgroup: [64], bindings }, ({ first, rows, table, ids, x }) => {
    const [column, token] = [globalId.x, globalId.y];
    const row = ids.at(token).sub(first); // An id before the run wraps round to one past it.
    const [value] = decodeWeights(table, weights, row.mul(width), column, 1).values;
    return when(column.lt(width).and(row.lt(rows)), x.at(token.mul(width).add(column)).store(value as Exp<'f32'>));
  });
});

/** Leaves the last layer's output for `n` tokens in `state.x`, and their keys and values in the caches. */
export const forward = (device: Device, model: Model, state: State, n: number): Gpu<void> =>
  Gpu.gen(function* () {
    const { width, hidden, heads, kvHeads, headSize, epsilon } = model;
    const { ids, positions, turns, x, q, projected, key, attended, gated, capacity } = state;
    const each = { n, activations: n > 1 ? state.precision : f32 } as const;
    const head = { heads, kvHeads, headSize, capacity };
    const turn = { headSize, rotated: model.rope.rotated, pairs: model.rope.pairs };
    const addProduct = ({ w, weights, m, k }: Matrix, from: Floats): Gpu<void> =>
      linear(device, { w, x: from, y: x }, { ...each, weights, m, k, accumulate: true });

    /** The norm, three projections, the rotation and the write to the caches, which for one token are one dispatch. */
    const fused = ({ attentionNorm: gain, query, key, value }: Layer, cache: Cache): Gpu<void> => {
      const matrices = { wq: query.w, wk: key.w, wv: value.w, bq: query.bias, bk: key.bias, bv: value.bias };
      const weights = { wq: query.weights, wk: key.weights, wv: value.weights };
      const options = { ...each, ...head, ...turn, width, weights, epsilon };
      return qkv(device, { x, gain, ...matrices, positions, turns, q, ...cache }, options);
    };

    /** The same in steps, for Qwen 3, which normalises each head between the projection and the rotation. */
    function* stepwise(layer: Layer, gains: Record<'query' | 'key', Floats>, cache: Cache): Generator<Gpu<unknown>> {
      const project = ({ w, bias, ...shape }: Matrix): Gpu<void> =>
        linear(device, { w, bias, x, gain: layer.attentionNorm, y: projected }, { ...each, ...shape, epsilon });
      for (const [part, y, count] of [['query', q, heads] as const, ['key', key, kvHeads] as const]) {
        yield* project(layer[part]);
        yield* rmsNorm(device, { x: projected, gain: gains[part], y }, { rows: n * count, columns: headSize, epsilon });
        yield* rope(device, { x: y, positions, turns }, { ...turn, heads: count, tokens: n });
      }
      yield* project(layer.value);
      const rows = { tokens: n, columns: kvHeads * headSize, capacity };
      yield* writeCache(device, { x: key, positions, cache: cache.k }, rows);
      yield* writeCache(device, { x: projected, positions, cache: cache.v }, rows);
    }

    for (const { w: table, weights, first, m: rows } of model.embedding)
      yield* device.dispatch(lookUp(weights, width), { first, rows, table, ids, x }, { invocations: [width, n] });
    for (const [index, layer] of model.blocks.entries()) {
      const [{ gate, up }, cache] = [layer, state.caches[index] as Cache];
      if (layer.headNorms === undefined) yield* fused(layer, cache);
      else yield* stepwise(layer, layer.headNorms, cache);
      yield* cachedAttention(device, { q, ...cache, positions, y: attended }, { ...head, queries: n });
      yield* addProduct(layer.output, attended);
      yield* gatedLinear(
        device,
        { x, gain: layer.feedForwardNorm, gate: gate.w, up: up.w, y: gated },
        { ...each, m: hidden, k: width, weights: { gate: gate.weights, up: up.weights }, epsilon },
      );
      yield* addProduct(layer.down, gated);
    }
  });

/** Fills `state.logits` from the token that `x` starts with. */
export const predict = (device: Device, model: Model, { logits }: State, x: Floats): Gpu<void> =>
  Gpu.gen(function* () {
    const { outputNorm: gain, epsilon } = model;
    for (const { w, first, ...shape } of model.output)
      yield* linear(device, { w, x, gain, y: logits.slice(first, first + shape.m) }, { ...shape, epsilon });
  });
