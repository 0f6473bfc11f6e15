/** How the next token is chosen from the logits: the greatest, or by a seeded draw. */
import { array, atomic, type Device, f32, globalId, Gpu, inout, input, kernel, u32, when } from 'isokernel';
import type { TensorFile } from 'isokernel/formats';
import { argmax, random, sort } from 'isokernel/kernels';
import { sectionOf } from './metadata.js';
import type { Floats } from './model.js';

/** As in llama.cpp, the three cuts apply in this order, and before the temperature. */
export interface Sampling {
  readonly seed: number;
  /** Above 0. */
  readonly temperature: number;
  /** Keeps this many of the likeliest tokens, or all of them if it is 0. */
  readonly topK: number;
  /** Keeps the fewest that have this share of the probability. */
  readonly topP: number;
  /** Keeps those that are at least this share as likely as the best. */
  readonly minP: number;
}

/** What is not `given` is as the model's file recommends. With a temperature of 0 there is no sampling. */
export function samplingOf(file: TensorFile, given: Partial<Sampling>): Sampling | undefined {
  if (given.temperature === 0 || Object.values(given).every((value?: number) => value === undefined)) return undefined;
  const keys = sectionOf(file, 'general.sampling');
  const { seed = 1, temperature = keys.get<number>('temp', 1), topK = keys.get<number>('top_k', 0) } = given;
  const { topP = keys.get<number>('top_p', 1), minP = keys.get<number>('min_p', 0) } = given;
  keys.refuseRest(/^(temp|top_k|top_p|min_p|penalty_last_n|xtc_threshold|mirostat_(tau|eta))$/, {
    penalty_repeat: 1,
    xtc_probability: 0,
    mirostat: 0,
  });
  return temperature > 0 ? { seed, temperature, topK, topP, minP } : undefined;
}

/** The rank that a `draw` in [0, 1) picks, among logits in descending order. */
export function rankOf(ranked: Float32Array, { temperature, topK, topP, minP }: Sampling, draw: number): number {
  const [best = 0] = ranked;
  const weights = (count: number, heat: number): Float32Array =>
    ranked.subarray(0, count).map((logit) => Math.exp((logit - best) / heat));
  /** The first index at which the running sum passes a share of the total. */
  const passing = (values: Float32Array, share: number): number => {
    let left = share * values.reduce((sum, value) => sum + value, 0);
    const index = values.findIndex((value) => (left -= value) < 0);
    return index < 0 ? values.findLastIndex((value) => value > 0) : index;
  };
  let count = topK > 0 ? Math.min(topK, ranked.length) : ranked.length;
  if (topP < 1) count = passing(weights(count, 1), topP) + 1;
  while (count > 1 && (ranked[count - 1] as number) < best + Math.log(minP)) count--;
  return passing(weights(count, temperature), draw);
}

export interface Chooser {
  /** The device's share of the work, which can be recorded. */
  readonly prepare: Gpu<void>;
  /** Reads the choice of new token number `step`. */
  choose(step: number): Gpu<number>;
}

const NOT_FINITE = 'The logits are not finite: the weights may be damaged, or f16 may have overflowed.';
const NO_TOKEN = 0xffffffff;

/** Withdraws the choice if any logit is infinite or NaN. It tests the bits, since WGSL lets a compiler assume that floats are finite. */
const veto = kernel(
  { name: 'veto', workgroup: [128], bindings: { bits: input(array(u32)), choice: inout(array(atomic(u32))) } },
  ({ bits, choice }) =>
    when(globalId.x.lt(bits.length), () =>
      when(bits.at(globalId.x).shr(23).and(255).eq(255), choice.at(0).atomicStore(NO_TOKEN)),
    ),
);

export const greedy = (device: Device, logits: Floats): Gpu<Chooser> =>
  Gpu.gen(function* () {
    const y = yield* device.zeros(array(u32), 1);
    return {
      prepare: Gpu.gen(function* () {
        yield* argmax(device, { x: logits, y });
        const bound = { bits: logits.as(array(u32)), choice: y.as(array(atomic(u32))) };
        yield* device.dispatch(veto, bound, { invocations: logits.length });
      }),
      choose: () =>
        Gpu.gen(function* () {
          const [id = NO_TOKEN] = yield* y.read();
          if (id === NO_TOKEN) throw new Error(NOT_FINITE);
          return id;
        }),
    };
  });

/** The device sorts the vocabulary, which would take the host longer than a whole token takes the device. */
export const sampler = (device: Device, logits: Floats, sampling: Sampling, steps: number): Gpu<Chooser> =>
  Gpu.gen(function* () {
    const { length } = logits;
    const everyId = yield* device.buffer(
      array(u32),
      Array.from({ length }, (_, id) => id),
    );
    const [keys, values] = [yield* device.zeros(array(f32), length), yield* device.zeros(array(u32), length)];
    const y = yield* device.zeros(array(f32), steps);
    yield* random(device, { y }, { seed: sampling.seed });
    const draws = yield* y.read();
    return {
      prepare: Gpu.gen(function* () {
        yield* logits.copyTo(keys);
        yield* everyId.copyTo(values);
        yield* sort(device, { keys, values }, { descending: true });
      }),
      choose: (step: number) =>
        Gpu.gen(function* () {
          const ranked = yield* keys.slice(0, sampling.topK > 0 ? Math.min(sampling.topK, length) : length).read();
          if (!Number.isFinite(ranked[0])) throw new Error(NOT_FINITE);
          const rank = rankOf(ranked, sampling, draws[step] as number);
          return (yield* values.slice(rank, rank + 1).read())[0] as number;
        }),
    };
  });
