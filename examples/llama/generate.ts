/** Greedy decoding. One token's work is recorded once; each token then costs two small writes, a replay and a read. */
import { type Device, Gpu } from 'isokernel';
import { forward, newState, place } from './forward.js';
import type { Model } from './model.js';

export interface Generation {
  readonly prompt: readonly number[];
  /** How many tokens to add, unless `end` comes first. */
  readonly count: number;
  readonly end?: number;
  /** Told when the kernels are ready, and after each token of the prompt. */
  readonly onPrefill?: (done: number) => void;
  readonly onToken?: (token: number) => void;
  /** Gets the logits after every position, which costs a read of them each. */
  readonly onLogits?: (logits: Float32Array) => void;
}

/** The prompt's tokens, and then the new ones. */
export const generate = (device: Device, model: Model, generation: Generation): Gpu<number[]> =>
  Gpu.region(function* () {
    const { prompt, count, end, onPrefill, onToken, onLogits } = generation;
    const tokens = [...prompt];
    if (count === 0) return tokens;
    const state = yield* newState(device, model, prompt.length + count);
    const step = yield* device.record(() => forward(device, model, state));
    onPrefill?.(0);

    for (let position = 0; tokens.length < prompt.length + count; position++) {
      yield* place(state, tokens[position] as number, position);
      yield* step.replay();
      if (onLogits !== undefined) onLogits(yield* state.logits.read());
      const [next = 0] = yield* state.next.read();
      if (position < prompt.length) onPrefill?.(position + 1);
      if (position + 1 < prompt.length) continue;
      tokens.push(next);
      onToken?.(next);
      if (next === end) break;
    }
    return tokens;
  });
