/** The loop. The prompt goes through in batches. Then one token's work is recorded, and replayed for each new token. */
import { array, type Device, f32, Gpu } from 'isokernel';
import { forward, newState, place, predict, type Room } from './forward.js';
import type { Model } from './model.js';
import { greedy, sampler, type Sampling } from './sample.js';

export interface Generation extends Partial<Pick<Room, 'batch' | 'precision'>> {
  /** At least one token. */
  readonly prompt: readonly number[];
  /** How many tokens to add, unless one of `ends` comes first. */
  readonly count: number;
  readonly ends?: ReadonlySet<number>;
  /** Without it, each token is the likeliest. */
  readonly sampling?: Sampling | undefined;
  /** Told how many tokens of the prompt are read: before the first batch, and after each. */
  readonly onPrefill?: (done: number) => void;
  readonly onToken?: (token: number) => void;
  /** Gets the logits after every position, which costs a product and a read each. */
  readonly onLogits?: (logits: Float32Array) => void;
}

/** The prompt's tokens, and then the new ones. */
export const generate = (device: Device, model: Model, generation: Generation): Gpu<number[]> =>
  Gpu.region(function* () {
    const { prompt, count, ends, sampling, precision = 'f32', onPrefill, onToken, onLogits } = generation;
    const [tokens, batch] = [[...prompt], Math.min(generation.batch ?? 512, prompt.length)];
    if (count === 0) return tokens;
    const state = yield* newState(device, model, { capacity: prompt.length + count, batch, precision });
    const { logits } = state;
    const chooser = yield* sampling === undefined ? greedy(device, logits) : sampler(device, logits, sampling, count);
    const step = yield* device.record(function* () {
      yield* forward(device, model, state, 1);
      yield* predict(device, model, state, state.x);
      yield* chooser.prepare;
    });

    // Batches are not recorded, since a recording would keep every layer's scratch buffers at once.
    // A row of a batch need not start where a binding may, so it is copied out.
    const row = yield* device.zeros(array(f32), model.width);
    onPrefill?.(0);
    for (let first = 0; first < prompt.length; first += batch) {
      const n = Math.min(batch, prompt.length - first);
      yield* place(state, prompt.slice(first, first + n), first);
      yield* forward(device, model, state, n);
      for (let index = 0; index < n; index++) {
        if (onLogits === undefined && first + index + 1 < prompt.length) continue;
        yield* state.x.slice(index * model.width, (index + 1) * model.width).copyTo(row);
        yield* predict(device, model, state, row);
        if (onLogits !== undefined) onLogits(yield* logits.read());
      }
      yield* device.flush();
      onPrefill?.(first + n);
    }
    yield* chooser.prepare;

    for (let added = 0; ; added++) {
      const token = yield* chooser.choose(added);
      tokens.push(token);
      onToken?.(token);
      if (added + 1 === count || ends?.has(token) === true) return tokens;
      yield* place(state, [token], tokens.length - 1);
      yield* step.replay();
      if (onLogits !== undefined) onLogits(yield* logits.read());
    }
  });
