/** One token through the model. The token and its position are read on the device, so the same work serves every token. */
import {
  array,
  type ArrayType,
  type Device,
  type DeviceBuffer,
  f32,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  u32,
  when,
} from 'isokernel';
import { wgsl } from 'isokernel/inline';
import { argmax, cachedAttention, embed, matvec, rmsNorm, rope, ropeTable, swiglu } from 'isokernel/kernels';
import type { Floats, Matrix, Model } from './model.js';

type Activation = 'x' | 'normed' | 'query' | 'key' | 'value' | 'attended' | 'gate' | 'up' | 'gated' | 'logits';

/** All that changes as the model runs. */
export interface State
  extends Record<Activation | 'turns', Floats>, Record<'token' | 'positions' | 'next', DeviceBuffer<ArrayType<'u32'>>> {
  /** How many tokens the caches hold. */
  readonly capacity: number;
  readonly caches: readonly { readonly keys: Floats; readonly values: Floats }[];
}

export const newState = (device: Device, model: Model, capacity: number): Gpu<State> =>
  Gpu.gen(function* () {
    const { width, hidden, heads, kvHeads, headSize, vocabulary } = model;
    const floats = (length: number): Gpu<Floats> => device.zeros(array(f32), length);
    const index = device.zeros(array(u32), 1);
    const [queries, keys] = [heads * headSize, kvHeads * headSize];
    const caches = [];
    while (caches.length < model.layers)
      caches.push({ keys: yield* floats(capacity * keys), values: yield* floats(capacity * keys) });
    return {
      capacity,
      caches,
      turns: yield* device.buffer(array(f32), ropeTable({ ...model.rope, capacity })),
      token: yield* index,
      positions: yield* index,
      x: yield* floats(width),
      normed: yield* floats(width),
      query: yield* floats(queries),
      key: yield* floats(keys),
      value: yield* floats(keys),
      attended: yield* floats(queries),
      gate: yield* floats(hidden),
      up: yield* floats(hidden),
      gated: yield* floats(hidden),
      logits: yield* floats(vocabulary),
      next: yield* index,
    };
  });

/** Says which token comes next, and where. */
export const place = (state: State, token: number, position: number): Gpu<void> =>
  Gpu.gen(function* () {
    yield* state.token.write([token]);
    yield* state.positions.write([position]);
  });

const row = input(array(f32));
const cache = inout(array(f32));

/** Puts a token's key and value in their row of the caches. */
const remember = kernel(
  {
    name: 'remember',
    workgroup: [64],
    bindings: { positions: input(array(u32)), key: row, value: row, keys: cache, values: cache },
  },
  ({ positions, key, value, keys, values }) =>
    when(globalId.x.lt(key.length), function* () {
      const slot = wgsl(u32)`${positions}[0] * ${key.length} + ${globalId.x}`;
      yield* keys.at(slot).store(key.at(globalId.x));
      yield* values.at(slot).store(value.at(globalId.x));
    }),
);

/** Fills `logits`, and `next` with the index of the greatest. */
export const forward = (device: Device, model: Model, state: State): Gpu<void> =>
  Gpu.gen(function* () {
    const { width, heads, kvHeads, headSize, epsilon, embedding } = model;
    const { x, normed, query, key, value, attended, gate, up, gated, logits, positions, turns, capacity } = state;
    const normalise = (gain: Floats): Gpu<void> =>
      rmsNorm(device, { x, gain, y: normed }, { rows: 1, columns: width, epsilon });
    const multiply = ({ w, ...shape }: Matrix, from: Floats, y: Floats, accumulate = false): Gpu<void> =>
      matvec(device, { w, x: from, y }, { ...shape, accumulate });
    const rotate = (vector: Floats, count: number): Gpu<void> =>
      rope(device, { x: vector, positions, turns }, { heads: count, headSize, rotated: model.rope.rotated });

    yield* embed(
      device,
      { table: embedding.w, ids: state.token, y: x },
      { rows: embedding.m, columns: width, weights: embedding.weights },
    );
    for (const [index, layer] of model.blocks.entries()) {
      const { keys, values } = state.caches[index] as State['caches'][number];
      yield* normalise(layer.attentionNorm);
      yield* multiply(layer.query, normed, query);
      yield* multiply(layer.key, normed, key);
      yield* multiply(layer.value, normed, value);
      yield* rotate(query, heads);
      yield* rotate(key, kvHeads);
      yield* device.dispatch(remember, { positions, key, value, keys, values }, { invocations: key.length });
      yield* cachedAttention(
        device,
        { q: query, k: keys, v: values, y: attended, positions },
        { heads, kvHeads, headSize, capacity },
      );
      yield* multiply(layer.output, attended, x, true);

      yield* normalise(layer.feedForwardNorm);
      yield* multiply(layer.gate, normed, gate);
      yield* multiply(layer.up, normed, up);
      yield* swiglu(device, { gate, up, y: gated });
      yield* multiply(layer.down, gated, x, true);
    }
    yield* normalise(model.outputNorm);
    yield* multiply(model.output, normed, logits);
    yield* argmax(device, { x: logits, y: state.next });
  });
