/** Attention's backward pass over several tiles, beside the textbook formulas in doubles. */
import { array, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { vjpProgram } from 'isokernel/grad';
import { attention } from 'isokernel/kernels';
import { describe, expect, test } from 'vitest';
import { randomFrom } from '../../laws/random.js';
import { useContext } from '../host/support.js';
import { backends, onNvidia } from '../support/backends.js';
import { expectClose, floats, range, total } from './support.js';

/** Sixteenths, which every type holds exactly. */
function problemOf({
  queries,
  keys,
  heads,
  kvHeads,
  headSize,
  length = keys,
  size = 1,
  added,
  strayKeys = 0,
  strayQueries = 0,
  filler = NaN,
}) {
  const random = randomFrom(queries);
  const draw = (count: number, by = 1) => range(count).map(() => (by * Math.round(32 * random() - 16)) / 16);
  const padded = (tokens: number, width: number, first: number, end: number, by = 1) =>
    draw(tokens * width, by).map((value, i) => (i >= first * width && i < end * width ? value : filler));
  const mask = added === undefined ? undefined : range(keys).map(() => added);
  return {
    q: padded(queries, heads * headSize, strayQueries, queries),
    k: padded(keys, kvHeads * headSize, strayKeys, length),
    v: padded(keys, kvHeads * headSize, strayKeys, length),
    dy: padded(queries, heads * headSize, strayQueries, queries, size),
    mask,
  };
}

function gradientsOf(
  { q, k, v, dy, mask },
  { queries, keys, heads, kvHeads, headSize, causal, window = Infinity, length = keys },
) {
  const [dq, dk, dv] = [q, k, v].map((each) => each.map(() => 0));
  const columns = range(headSize);
  for (const row of range(queries * heads)) {
    const [own, at] = [Math.floor(row / heads) + length - queries, row * headSize];
    const seen = range(length).filter((key) => !(causal && key > own) && Math.abs(key - own) < window);
    const starts = seen.map((key) => (key * kvHeads + Math.floor(((row % heads) * kvHeads) / heads)) * headSize);
    const dots = (a, b) => starts.map((start) => columns.reduce((sum, i) => sum + a[at + i] * b[start + i], 0));
    // Beside a huge mask, f32 has no digits left for the scores.
    const powers = dots(q, k).map((dot) => (mask === undefined ? Math.exp(dot / Math.sqrt(headSize)) : 1));
    const sum = total(powers);
    const [weights, slopes] = [powers.map((power) => power / sum), dots(dy, v)];
    const mean = total(weights.map((weight, j) => weight * slopes[j]));
    for (const [j, start] of starts.entries())
      for (let i = 0, d = (weights[j] * (slopes[j] - mean)) / Math.sqrt(headSize); i < headSize; i++) {
        dq[at + i] += d * k[start + i];
        dk[start + i] += d * q[at + i];
        dv[start + i] += weights[j] * dy[at + i];
      }
  }
  return [dq, dk, dv];
}

const small = [
  { element: 'f32', queries: 19, keys: 37, heads: 2, kvHeads: 1, headSize: 36, causal: true, window: 18, length: 35 },
  { element: 'f16', queries: 3, keys: 18, heads: 1, kvHeads: 1, headSize: 8, size: 2 ** -40, added: -(2 ** 40) },
];
/** The first tokens of one side are not finite, and hidden from all of the other. */
const stray = [
  { element: 'f32', queries: 2, keys: 6, heads: 2, kvHeads: 1, headSize: 3, causal: true, window: 3, strayKeys: 2 },
  { element: 'f16', queries: 5, keys: 3, heads: 2, kvHeads: 1, headSize: 4, causal: true, strayQueries: 2 },
].flatMap((shape) => [shape, { ...shape, filler: Infinity }]);
stray.push({ ...stray[0], element: 'bf16', keys: 7, length: 6, filler: -Infinity });
const large = [
  { element: 'f16', queries: 100, keys: 150, heads: 2, kvHeads: 1, headSize: 128, causal: true, size: 2 ** 30 },
  { element: 'bf16', queries: 70, keys: 140, heads: 1, kvHeads: 1, headSize: 150, window: 50, length: 131 },
];

describe.each(backends)('on $name', ({ name, executor }) => {
  // ptxas takes seconds over these kernels, and the card assembles them anyway.
  const { resultOf } = useContext(name === 'cpu' ? cpu() : executor());
  const shapes = name === 'cpu' ? [...small, ...stray] : onNvidia ? [small[0], ...stray, ...large] : small.slice(1);

  test.each(shapes)('%o', async (shape) => {
    const {
      element,
      length,
      size: _size,
      added: _added,
      strayKeys: _keys,
      strayQueries: _queries,
      filler: _filler,
      ...options
    } = shape;
    const given = problemOf(shape);
    const got = await resultOf(function* (device) {
      const pairs = [];
      for (const values of [given.q, given.k, given.v, given.dy])
        pairs.push([
          yield* device.buffer(array(element), values === given.dy ? given.q : values),
          yield* device.zeros(floats, values.length),
        ]);
      const [q, k, v, y] = pairs.map(([buffer]) => buffer);
      yield* pairs[3][1].write(given.dy);
      const keyLengths = length && (yield* device.buffer(array(u32), [length]));
      const mask = given.mask && (yield* device.buffer(floats, given.mask));
      yield* vjpProgram(
        device,
        attention(device, { q, k, v, y, keyLengths, mask }, { ...options, ...(mask && { maskShape: [mask.length] }) }),
        pairs,
      );
      return [yield* pairs[0][1].read(), yield* pairs[1][1].read(), yield* pairs[2][1].read()];
    });
    // The gradients of the scores are rounded to the factors' type, which has this many bits.
    const parts = 2 ** { f32: 16, f16: 10, bf16: 7 }[element];
    for (const [index, wanted] of gradientsOf(given, shape).entries()) expectClose(got[index], wanted, parts);
    expect(got[0].some((d) => d !== 0)).toBe(true);
  });
});
