/** Attention on given or drawn values, beside a plain reference in doubles. */
import { array, f32, u32 } from 'isokernel';
import { attention } from 'isokernel/kernels';

export const tiled = (invocations, rows, keys, schedule = 'single', split = 1) => ({
  invocations,
  rows,
  keys,
  schedule,
  split,
});
export const streaming = (split) => ({ ...tiled(128, 1, 16), split });
/** The abilities that make the evaluator take the path of subgroup matrices. */
export const fragments = {
  subgroupSize: { min: 32, max: 32 },
  matrices: [{ input: 'f16', result: 'f32', m: 16, n: 16, k: 16 }],
  software: false,
} as const;
/** The same for CUDA's tile products. */
export const products = { ...fragments, tileInvocations: 32 } as const;
export const few = { batches: { max: 2 }, kvHeads: { max: 2 }, group: { max: 3 } };
export const counting = (length, value) => Array.from({ length }, (_, i) => value(i));

/** Multiples of 1/8 in [-1, 1], which every float type holds. */
export const eighths = (length, seed) =>
  counting(length, (i) => ((((i * i * seed + 7 * i + seed) % 251) % 17) - 8) / 8);

export const attend = (element, inputs, options) =>
  function* (device) {
    const buffers = {
      y: yield* device.buffer(
        array(element),
        counting(inputs.q.length, () => 7),
      ),
      logSumExp: yield* device.zeros(array(f32), Math.ceil(inputs.q.length / options.headSize)),
    };
    for (const [name, values] of Object.entries(inputs))
      buffers[name] = yield* device.buffer(array(/Lengths/.test(name) ? u32 : element), values);
    yield* attention(device, buffers, options);
    return { y: [...(yield* buffers.y.read())], logSumExp: [...(yield* buffers.logSumExp.read())] };
  };

export function reference({ q, k, v, mask, keyLengths, queryLengths }, options) {
  const { batches = 1, heads, kvHeads = heads, headSize, queries, keys = queries, causal, window = Infinity } = options;
  const sides = [1, 1, 1, ...(options.maskShape ?? [queries, keys])].slice(-4);
  const rows = counting(batches * queries * heads, (row) => {
    const [batch, query, head] = [Math.floor(row / heads / queries), Math.floor(row / heads) % queries, row % heads];
    const [ownKeys, ownQueries] = [keyLengths?.[batch] ?? keys, queryLengths?.[batch] ?? queries];
    const own = query + ownKeys - ownQueries;
    const seen = counting(query < ownQueries ? ownKeys : 0, (key) => {
      const start = ((batch * keys + key) * kvHeads + Math.floor((head * kvHeads) / heads)) * headSize;
      const added =
        mask?.[[batch, head, query, key].reduce((at, i, axis) => at * sides[axis] + (i % sides[axis]), 0)] ?? 0;
      let dot = 0;
      for (let i = 0; i < headSize; i++) dot += q[row * headSize + i] * k[start + i];
      const isSeen = !(causal && key > own) && Math.abs(key - own) < window && added !== -Infinity;
      return isSeen ? [{ start, power: Math.exp(dot / Math.sqrt(headSize) + added) }] : [];
    }).flat();
    const total = seen.reduce((sum, { power }) => sum + power, 0);
    const y = counting(headSize, (i) =>
      seen.reduce((sum, { start, power }) => sum + (power / total) * v[start + i], 0),
    );
    return { y, logSumExp: Math.log(total) };
  });
  return { y: rows.flatMap(({ y }) => y), logSumExp: rows.map(({ logSumExp }) => logSumExp) };
}

/** For values within 1: a rounding of the weights and one of the output, and for f32 the error of its sums. */
const allowed = { f16: 2 * 2 ** -11, bf16: 2 * 2 ** -8, f32: 2 ** -17 };

/** The first few outputs that differ from the reference. Any NaN or infinity passes for another in `y`. */
export function mismatches(element, got, wanted) {
  const agree = {
    y: (a, b) => (Number.isFinite(b) ? Math.abs(a - b) <= allowed[element] : !Number.isFinite(a)),
    logSumExp: (a, b) => Object.is(a, b) || Math.abs(a - b) <= allowed.f32,
  };
  return Object.keys(agree)
    .flatMap((name) => wanted[name].map((value, i) => ({ name, i, got: got[name][i], wanted: value })))
    .filter(({ name, got, wanted }) => !agree[name](got, wanted))
    .slice(0, 5);
}

/** Inputs for these options, with `stray` in every element of the tokens that `isStray` names. */
export function inputsOf(options, isStray = (_name, _batch, _token) => false, stray = NaN) {
  const { batches = 1, heads, kvHeads = heads, headSize, queries, keys = queries } = options;
  const filled = (name, tokens, width, seed) =>
    eighths(batches * tokens * width, seed).map((value, i) =>
      isStray(name, Math.floor(i / width / tokens), Math.floor(i / width) % tokens) ? stray : value,
    );
  return {
    q: filled('q', queries, heads * headSize, 3),
    k: filled('k', keys, kvHeads * headSize, 5),
    v: filled('v', keys, kvHeads * headSize, 11),
  };
}
