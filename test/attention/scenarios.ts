/** Batches with every kind of mask, whose hidden keys hold `stray`. */
import { Gpu, runPromise } from 'isokernel';
import { expect } from 'vitest';
import { attend, counting, eighths, inputsOf, mismatches, reference } from './problem.js';

export const scenarios = {
  'padded sequences under a causal mask'(stray, headSize = 8, unit = 1) {
    const [tokens, lengths] = [37 * unit, [37 * unit, 0, 19 * unit]];
    const options = { batches: 3, queries: tokens, heads: 1, headSize, causal: true };
    // The first sequence's last value is seen by its last query alone.
    const isStray = (name, batch, token) =>
      token >= lengths[batch] || (name === 'v' && token === tokens - 1 && stray !== Infinity);
    return { options, inputs: { ...inputsOf(options, isStray, stray), keyLengths: lengths, queryLengths: lengths } };
  },
  'a sliding window over a longer past'(stray, headSize = 8, unit = 1) {
    const options = {
      queries: 20 * unit,
      keys: 70 * unit,
      heads: 2,
      kvHeads: 1,
      headSize,
      causal: true,
      window: 33 * unit,
    };
    return { options, inputs: inputsOf(options, (name, _, token) => name !== 'q' && token <= 17 * unit, stray) };
  },
  'an additive mask and a window on both sides'(stray, headSize = 8, unit = 1) {
    const [queries, keys] = [18 * unit, 35 * unit];
    const options = { queries, keys, heads: 2, kvHeads: 1, headSize, window: 9 * unit, maskShape: [2, queries, keys] };
    const isHidden = (i) => (i % keys) % 5 === 3 || Math.floor(i / keys) === 2;
    const mask = eighths(2 * queries * keys, 13).map((value, i) => (isHidden(i) ? -Infinity : value));
    return {
      options,
      inputs: { ...inputsOf(options, (name, _, token) => name !== 'q' && token % 5 === 3, stray), mask },
    };
  },
  'a few queries of grouped heads over padded keys'(stray, headSize = 8, unit = 1) {
    const [queries, keys, keyLengths] = [3, 70 * unit, [70 * unit, 20 * unit]];
    const options = {
      batches: 2,
      queries,
      keys,
      heads: 6,
      kvHeads: 2,
      headSize,
      causal: true,
      maskShape: [6, queries, keys],
    };
    // The first sequence's last value is seen by its last query alone.
    const isStray = (name, batch, token) =>
      name !== 'q' &&
      (token >= keyLengths[batch] || token % 10 === 3 || (name === 'v' && token === keys - 1 && stray !== Infinity));
    const mask = eighths(6 * queries * keys, 13).map((value, i) => (i % 10 === 3 ? -Infinity : value));
    return { options, inputs: { ...inputsOf(options, isStray, stray), keyLengths, queryLengths: [3, 2], mask } };
  },
  'cross attention to padded keys'(stray, headSize = 8, unit = 1) {
    const [keys, keyLengths] = [40 * unit, [33 * unit, 5]];
    const options = { batches: 2, queries: 5 * unit, keys, heads: 1, headSize, maskShape: [2, 1, 1, keys] };
    const inputs = inputsOf(options, (name, batch, token) => name !== 'q' && token >= keyLengths[batch], stray);
    return { options, inputs: { ...inputs, keyLengths, mask: counting(2 * keys, (i) => (i % 7) / 4) } };
  },
};

export const expectScenario = (scenario, setting) =>
  runPromise(
    setting.executor(),
    Gpu.withDevice(function* (device) {
      const { element, tiling, headSize, unit } = setting;
      for (const stray of [NaN, Infinity, 0.5]) {
        const { inputs, options } = scenario(stray, headSize, unit);
        const got = yield* attend(element, inputs, { ...options, tiling })(device);
        expect(mismatches(element, got, reference(inputs, options)), `with ${stray}`).toEqual([]);
      }
    }),
  );
