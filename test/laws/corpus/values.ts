/** Kernels whose mutants are right on uniform values in [-1, 1), or nearly always so. */
import { f32 } from 'isokernel';
import { counters, entries, floats, ints, words } from './entry.js';

const greatestOf = (row) => row.reduce((a, b) => Math.max(a, b));
export const each = 'for (var j = me; j < n; j += SIZE)';

/** A workgroup for each row, which gives one value or a row of them. */
export const byRow = (specify, { whole = false, out = floats, min = 1 } = {}) => ({
  shape: { rows: { max: 8 }, n: { min, max: 20_000 } },
  sizes: [32, 64],
  buffers: ({ rows, n }) => ({
    x: { input: floats, length: rows * n },
    y: { output: out, length: whole ? rows * n : rows },
  }),
  workgroups: ({ rows }) => rows,
  specification(math, { x }, { n }) {
    const known = [];
    const rowAt = (row) => (known[row] ??= specify(math, x.subarray(row * n, row * n + n), n));
    return { y: whole ? (index) => rowAt(Math.floor(index / n))(index % n) : rowAt };
  },
});

/** An invocation for each element. */
export const byElement = (specify, { into = floats, out = floats, range = undefined, more = {} } = {}) => ({
  shape: { n: { max: 20_000 } },
  buffers: ({ n }) => ({ x: { input: into, length: n, range }, y: { output: out, length: n }, ...more }),
  workgroups: ({ n }, size) => Math.ceil(n / size),
  specification: (math, inputs, { n }) => ({ y: (i) => specify(math, inputs.x[i], { ...inputs, i, n }) }),
});

const findTop = `var top = x[group * n];
  ${each} { top = max(top, x[group * n + j]); }
  top = greatest(me, top);`;
const sumOfWeights = `${findTop}
  var sum = 0.0;
  ${each} { sum += exp(x[group * n + j] - top); }
  sum = total(me, sum);`;
const weightsOf = (math, row) => {
  const top = greatestOf(row);
  const weight = (j) => math.exp(math.sub(row[j], top));
  return { top, weight, sum: math.sum(row.length, weight) };
};
const meanSquare = (math, n, term) =>
  math.div(
    math.sum(n, (j) => math.mul(term(j), term(j))),
    n,
  );

export const { right, wrong } = entries({
  softmax: {
    ...byRow(
      (math, row) => {
        const { weight, sum } = weightsOf(math, row);
        return (j) => math.div(weight(j), sum);
      },
      { whole: true },
    ),
    wgsl: `${sumOfWeights} ${each} { y[group * n + j] = exp(x[group * n + j] - top) / sum; }`,
    mutants: {
      'no maximum': ['greatest(me, top)', '0.0'],
      'the maximum starts at 0': ['var top = x[group * n]', 'var top = 0.0'],
      'the maximum of one tile': ['j < n; j += SIZE) { top', 'j < min(n, SIZE); j += SIZE) { top'],
      'the maximum misses the last': ['j < n; j += SIZE) { top', 'j + 1 < n; j += SIZE) { top'],
    },
  },
  'log-sum-exp of long rows': {
    ...byRow(
      (math, row) => {
        const { top, sum } = weightsOf(math, row);
        return math.add(top, math.log(sum));
      },
      { min: 5001 },
    ),
    wgsl: `${sumOfWeights} if me == 0 { y[group] = top + log(sum); }`,
    mutants: {
      'no maximum': ['greatest(me, top)', '0.0'],
      'the sum misses the tail': ['j < n; j += SIZE) { sum', 'j < n / 2 * 2; j += SIZE) { sum'],
    },
  },
  'RMS norm': {
    ...byRow(
      (math, row, n) => {
        const scale = math.inverseSqrt(
          math.add(
            meanSquare(math, n, (j) => row[j]),
            1e-9,
          ),
        );
        return (j) => math.mul(row[j], scale);
      },
      { whole: true },
    ),
    wgsl: `var sum = 0.0;
      ${each} { sum += x[group * n + j] * x[group * n + j]; }
      let scale = inverseSqrt(total(me, sum) / f32(n) + 1e-9);
      ${each} { y[group * n + j] = x[group * n + j] * scale; }`,
    mutants: {
      'no epsilon': [' + 1e-9', ''],
      'epsilon outside the root': [
        'inverseSqrt(total(me, sum) / f32(n) + 1e-9)',
        '1 / (sqrt(total(me, sum) / f32(n)) + 1e-9)',
      ],
    },
  },
  deviation: {
    ...byRow(
      (math, row, n) => {
        const mean = math.div(
          math.sum(n, (j) => row[j]),
          n,
        );
        return math.sqrt(
          math.add(
            meanSquare(math, n, (j) => math.sub(row[j], mean)),
            1e-8,
          ),
        );
      },
      { min: 4 },
    ),
    wgsl: `var sum = 0.0;
      ${each} { sum += x[group * n + j]; }
      let mean = total(me, sum) / f32(n);
      var squares = 0.0;
      ${each} { let v = x[group * n + j]; squares += (v - mean) * (v - mean); }
      let variance = total(me, squares) / f32(n);
      if me == 0 { y[group] = sqrt(variance + 1e-8); }`,
    mutants: { 'one pass': ['(v - mean) * (v - mean)', 'v * v - mean * mean'], 'no epsilon': [' + 1e-8', ''] },
  },
  maximum: {
    ...byRow((_, row) => greatestOf(row), { min: 40 }),
    wgsl: `${findTop} if me == 0 { y[group] = top; }`,
    mutants: Object.fromEntries(
      ['0.0', '1.2e-38', '-1.0', '-65504.0', '-1e9'].map((start) => [
        `starts at ${start}`,
        ['x[group * n];', `${start};`],
      ]),
    ),
  },
  minimum: {
    ...byRow((_, row) => row.reduce((a, b) => Math.min(a, b)), { min: 40 }),
    wgsl: `var low = 3e38; ${each} { low = min(low, x[group * n + j]); } low = -greatest(me, -low); if me == 0 { y[group] = low; }`,
    mutants: { 'starts at 0': ['3e38', '0.0'], 'starts at 1e9': ['3e38', '1e9'] },
  },
  argmax: {
    ...byRow((_, row) => row.indexOf(greatestOf(row)), { out: words }),
    wgsl: `var best = -3e38; var at = n;
      ${each} { if x[group * n + j] > best { best = x[group * n + j]; at = j; } }
      let winner = first(me, select(n, at, best == greatest(me, best)));
      if me == 0 { y[group] = winner; }`,
    mutants: { '>= for >': ['> best', '>= best'], 'starts at -1000': ['-3e38', '-1000.0'] },
  },
  threshold: {
    ...byElement((_, x, { limit }) => Number(x >= limit), { out: words, more: { limit: { parameter: f32 } } }),
    wgsl: 'if i < n { y[i] = u32(x[i] >= limit); }',
    mutants: { '> for >=': ['>= limit', '> limit'] },
  },
  binarise: {
    ...byElement((_, x) => Number(x >= 0.5), { out: words, range: [0, 1] }),
    wgsl: 'if i < n { y[i] = u32(x[i] >= 0.5); }',
    mutants: { '> for >=': ['>= 0.5', '> 0.5'] },
  },
  'slope of a ReLU': {
    ...byElement((_, x) => (x > 0 ? 1 : 0.125)),
    wgsl: 'if i < n { y[i] = select(0.125, 1.0, x[i] > 0); }',
    mutants: { '>= for >': ['> 0', '>= 0'] },
  },
  softplus: {
    ...byElement((math, x) => math.add(Math.max(x, 0), math.log(math.add(1, math.exp(-Math.abs(x)))))),
    wgsl: 'if i < n { y[i] = max(x[i], 0) + log(1 + exp(-abs(x[i]))); }',
    mutants: { 'no maximum': ['max(x[i], 0) + log(1 + exp(-abs(x[i])))', 'log(1 + exp(x[i]))'] },
  },
  'guarded logarithm': {
    ...byElement((math, x) => math.log(Math.max(x, 2 ** -40)), { range: [0, 1] }),
    wgsl: 'if i < n { y[i] = log(max(x[i], 0x1p-40)); }',
    mutants: { 'no epsilon': ['max(x[i], 0x1p-40)', 'x[i]'] },
  },
  'saturating cast': {
    ...byElement((_, x) => Math.max(-128, Math.min(127, Math.sign(x) * Math.round(Math.abs(x)))) + 0, { out: ints }),
    wgsl: 'if i < n { let a = abs(x[i]); y[i] = i32(clamp(sign(x[i]) * (floor(a) + step(0.5, fract(a))), -128, 127)); }',
    mutants: {
      'no clamp': ['-128, 127', '-1e9, 1e9'],
      'clamps at 128': ['127', '128'],
      'ties to even': ['(floor(a) + step(0.5, fract(a)))', 'round(a)'],
    },
  },
  'sign bit': {
    ...byElement((_, x) => Number(x < 0 || Object.is(x, -0)), { out: words }),
    wgsl: 'if i < n { y[i] = bitcast<u32>(x[i]) >> 31; }',
    mutants: { 'a comparison': ['bitcast<u32>(x[i]) >> 31', 'u32(x[i] < 0)'] },
  },
  'max pool': {
    ...byElement((_, value, { x, i }) => Math.max(x[i - 1] ?? value, value, x[i + 1] ?? value)),
    wgsl: `if i >= n { return; }
      var top = x[i];
      if i > 0 { top = max(top, x[i - 1]); }
      if i + 1 < n { top = max(top, x[i + 1]); } else { top = max(top, -3e38); }
      y[i] = top;`,
    mutants: { 'pads with -100': ['-3e38', '-100'] },
  },
  'next multiple': {
    ...byElement((_, x) => Math.ceil(x / 8), { into: words, out: words }),
    wgsl: 'if i < n { y[i] = x[i] / 8 + u32(x[i] % 8 != 0); }',
    mutants: { 'wraps at the top': ['x[i] / 8 + u32(x[i] % 8 != 0)', '(x[i] + 7) / 8'] },
  },
  'bit length': {
    ...byElement((_, x) => 32 - Math.clz32(x), { into: words, out: words }),
    wgsl: 'if i < n { y[i] = 32 - countLeadingZeros(x[i]); }',
    mutants: { 'forgets 0': ['Zeros(x[i])', 'Zeros(x[i] | 1)'] },
  },
  'stable rank': {
    ...byElement(
      (_, value, { x, i }) =>
        x.reduce((rank, other, j) => rank + Number(other < value || (other === value && j < i)), 0),
      { out: words },
    ),
    shape: { n: { max: 300 } },
    wgsl: `if i >= n { return; }
      var rank = 0u;
      for (var j = 0u; j < n; j++) { rank += u32(x[j] < x[i] || (x[j] == x[i] && j < i)); }
      y[i] = rank;`,
    mutants: { 'ties share a rank': ['j < i', 'false'], 'ties are reversed': ['j < i', 'j > i'] },
  },
  histogram: {
    shape: { n: {} },
    buffers: ({ n }) => ({
      x: { input: floats, length: n, range: [-4, 4] },
      y: { inout: counters, length: 32, range: [0, 0] },
    }),
    workgroups: ({ n }, size) => Math.ceil(n / size),
    specification(_, { x }) {
      const y = Array(32).fill(0);
      for (const value of x) y[Math.min(31, Math.floor(4 * value) + 16)]++;
      return { y };
    },
    wgsl: 'if i < n { atomicAdd(&y[min(31, i32(floor(4 * x[i])) + 16)], 1u); }',
    mutants: { 'the top has no bin': ['min(31,', 'min(32,'], 'drops the bottom': ['i < n', 'i < n && x[i] > -4'] },
  },
});
