/** Kernels whose mutants need one value, one size or one combination of parameters, which no common distribution gives. */
import { f32 } from 'isokernel';
import { counters, entries, floats, ints, words } from './entry.js';
import { byElement, byRow } from './values.js';

const scalars = (...names) => Object.fromEntries(names.map((name) => [name, { parameter: f32 }]));
const integers = { into: words, out: words };

export const { right, wrong } = entries({
  'scaled sum with fast paths': {
    ...byElement((math, x, { alpha, beta, z, i }) => math.fma(alpha, x, math.mul(beta, z[i]))),
    buffers: ({ n }) => ({
      ...scalars('alpha', 'beta'),
      x: { input: floats, length: n },
      z: { input: floats, length: n },
      y: { output: floats, length: n },
    }),
    sizes: [32, 64, 128],
    wgsl: `if i >= n { return; }
      if alpha == 1 && beta == 0 { y[i] = x[i]; }
      else if beta == 0 { y[i] = alpha * x[i]; }
      else { y[i] = alpha * x[i] + beta * z[i]; }`,
    mutants: {
      'the copy takes the wrong array': ['y[i] = x[i]', 'y[i] = z[i]'],
      'a beta of 0 forgets alpha': ['y[i] = alpha * x[i];', 'y[i] = x[i];'],
    },
  },
  'slope of a ReLU6': {
    ...byElement((_, x) => Number(x > 0 && x < 6)),
    wgsl: 'if i < n { y[i] = f32(x[i] > 0 && x[i] < 6); }',
    mutants: { '<= for <': ['< 6', '<= 6'] },
  },
  'over a threshold': {
    ...byElement((_, x) => Number(x > 37.25), { out: words }),
    wgsl: 'if i < n { y[i] = u32(x[i] > 37.25); }',
    mutants: { '>= for >': ['> 37', '>= 37'] },
  },
  'masked label': {
    ...byElement((_, x) => (x === -100 ? 0 : 1), { into: ints, out: words }),
    wgsl: 'if i < n { y[i] = u32(x[i] != -100); }',
    mutants: { 'off by one': ['-100', '-101'] },
  },
  'length in UTF-8': {
    ...byElement((_, x) => 1 + Number(x >= 128) + Number(x >= 2048) + Number(x >= 65536), {
      ...integers,
      range: [0, 0x10ffff],
    }),
    wgsl: 'if i < n { y[i] = 1 + u32(x[i] >= 128) + u32(x[i] >= 2048) + u32(x[i] >= 65536); }',
    mutants: { '> for >=': ['>= 2048', '> 2048'] },
  },
  'logarithm rounded up': {
    ...byElement((_, x) => 32 - Math.clz32(x - 1), { ...integers, range: [3, 100_000_000] }),
    wgsl: 'if i < n { y[i] = 32 - countLeadingZeros(x[i] - 1); }',
    mutants: { 'at a power of two': ['x[i] - 1', 'x[i]'] },
  },
  'two paths by length': {
    ...byElement((_, x) => -x),
    shape: { n: { max: 5000 } },
    wgsl: 'if i >= n { return; } if n <= 1500 { y[i] = -x[i]; } if n > 1500 { y[i] = 0 - x[i]; }',
    mutants: { 'neither takes the boundary': ['<= 1500', '< 1500'] },
  },
  'midpoint of integers': {
    ...byElement((_, x, { x: all, i, n }) => Math.floor((x + all[n - 1 - i]) / 2), {
      into: ints,
      out: ints,
      range: [0, 2 ** 31 - 1],
    }),
    wgsl: 'if i < n { let a = x[i]; let b = x[n - 1 - i]; y[i] = (a & b) + ((a ^ b) >> 1); }',
    mutants: { 'the sum wraps': ['(a & b) + ((a ^ b) >> 1)', '(a + b) / 2'] },
  },
  'histogram of bytes': {
    shape: { n: {} },
    buffers: ({ n }) => ({
      x: { input: words, length: n, range: [0, 255] },
      y: { inout: counters, length: 256, range: [0, 0] },
    }),
    workgroups: ({ n }, size) => Math.ceil(n / size),
    specification(_, { x }) {
      const y = Array(256).fill(0);
      for (const value of x) y[value]++;
      return { y };
    },
    wgsl: 'if i < n { atomicAdd(&y[x[i]], 1u); }',
    mutants: { 'counts of 16 bits': ['1u);', '1u); atomicAnd(&y[x[i]], 0xffffu);'] },
  },
  'longest run of zeros': {
    ...byRow(
      (_, row) => row.reduce(([run, most], x) => (x === 0 ? [run + 1, Math.max(most, run + 1)] : [0, most]), [0, 0])[1],
      { out: words },
    ),
    wgsl: `var run = 0u; var most = 0u;
      for (var j = 0u; me == 0 && j < n; j++) { run = select(0, run + 1, x[group * n + j] == 0); most = max(most, run); }
      if me == 0 { y[group] = most; }`,
    mutants: { 'a count of 8 bits': ['run + 1,', '(run + 1) & 255,'] },
  },
});
