/** Kernels with the very formula of a specification in plain JavaScript, whose doubles hide what that formula loses. */
import { entries, floats, words } from './entry.js';
import { byElement, byRow, each } from './values.js';

const sumOf = (row) => row.reduce((a, b) => a + b, 0);
const long = { shape: { n: { min: 1 } } };

export const { right, wrong } = entries({
  'min-max scaling': {
    ...byRow(
      (_, row) => {
        const [low, top] = [Math.min(...row), Math.max(...row)];
        return (j) => (top > low ? (row[j] - low) / (top - low) : 0);
      },
      { whole: true, min: 2 },
    ),
    wgsl: `var top = x[group * n]; var low = top;
      ${each} { top = max(top, x[group * n + j]); low = min(low, x[group * n + j]); }
      top = greatest(me, top); low = -greatest(me, -low);
      ${each} { var v = 0.0; if top > low { v = (x[group * n + j] - low) / (top - low); } y[group * n + j] = v; }`,
    mutants: { 'a constant row': ['top > low', 'true'] },
  },
  'cross-entropy of logits in JavaScript': {
    ...byRow((_, row) => {
      const top = Math.max(...row);
      return top + Math.log(sumOf(Array.from(row, (x) => Math.exp(x - top)))) - row[0];
    }),
    wgsl: `var top = x[group * n];
      ${each} { top = max(top, x[group * n + j]); }
      top = greatest(me, top);
      var sum = 0.0;
      ${each} { sum += exp(x[group * n + j] - top); }
      sum = total(me, sum);
      if me == 0 { y[group] = top + log(sum) - x[group * n]; }`,
    mutants: { 'no maximum': ['greatest(me, top)', '0.0'] },
  },
  'cosine distance in JavaScript': {
    ...byRow((_, row, n) => {
      const dot = (at) => sumOf(Array.from(row, (x, j) => x * row[at(j)]));
      return (
        1 -
        dot((j) => n - 1 - j) /
          Math.max(
            dot((j) => j),
            1e-12,
          )
      );
    }),
    wgsl: `var dot = 0.0; var squares = 0.0;
      ${each} { let v = x[group * n + j]; dot += v * x[group * n + n - 1 - j]; squares += v * v; }
      let distance = 1 - total(me, dot) / max(total(me, squares), 1e-12);
      if me == 0 { y[group] = distance; }`,
    mutants: { 'no epsilon': ['1e-12', '0.0'] },
  },
  'ring modulator': {
    ...byElement((_, x, { i }) => x * Math.sin((2 * Math.PI * 440 * i) / 48000)),
    ...long,
    wgsl: 'if i < n { y[i] = x[i] * sin(6.283185307179586 * 440 * f32(i) / 48000); }',
    mutants: {
      'a phase of 16 bits': ['f32(i)', 'f32(i & 0xffff)'],
      'pi of four digits': ['6.283185307179586', '6.283'],
    },
  },
  'rotary embedding': {
    ...byElement((_, value, { x, i }) => {
      const angle = (i >> 4) * 10000 ** (-(i & 14) / 16);
      return value * Math.cos(angle) + (i & 1 ? 1 : -1) * x[i ^ 1] * Math.sin(angle);
    }),
    shape: { n: { multipleOf: 16, max: 2 ** 21 } },
    wgsl: `if i >= n { return; }
      let angle = f32(i >> 4) * pow(10000.0, -f32(i & 14) / 16);
      y[i] = x[i] * cos(angle) + select(-1.0, 1.0, (i & 1) == 1) * x[i ^ 1] * sin(angle);`,
    mutants: { 'a position of 12 bits': ['f32(i >> 4)', 'f32((i >> 4) & 0xfff)'] },
  },
  'linear resampling': {
    ...byElement((_, __, { x, i, n }) => {
      const [at, t] = [Math.floor(i * 0.7), (i * 0.7) % 1];
      return x[at] * (1 - t) + x[Math.min(at + 1, n - 1)] * t;
    }),
    ...long,
    wgsl: 'if i < n { let p = f32(i) * 0.7; y[i] = mix(x[u32(p)], x[min(u32(p) + 1, n - 1)], fract(p)); }',
  },
  'Fourier sum': {
    ...byElement((_, __, { x, i, n }) => x.reduce((sum, v, j) => sum + v * Math.cos((2 * Math.PI * i * j) / n), 0)),
    shape: { n: { max: 1024 } },
    wgsl: `if i >= n { return; }
      var sum = 0.0;
      for (var j = 0u; j < n; j++) { sum += x[j] * cos(6.283185307179586 * f32(i) * f32(j) / f32(n)); }
      y[i] = sum;`,
    mutants: { 'drops the last of 1024': ['j < n;', 'j < min(n, 1023);'] },
  },
  'scaled reverse': {
    ...byElement((_, __, { x, i, n }) => 0.1 * x[n - 1 - i]),
    ...long,
    wgsl: 'if i < n { y[i] = 0.1 * x[n - 1 - i]; }',
    mutants: { 'an index of 23 bits': ['n - 1 - i', '(n - 1 - i) & 0x7fffff'] },
  },
  'escape time': {
    ...byElement(
      (_, c) => {
        let [z, count] = [0, 0];
        for (; count < 16 && z * z <= 4; count++) z = z * z + c;
        return count;
      },
      { out: words, range: [-2.5, 1] },
    ),
    wgsl: `if i >= n { return; }
      var z = 0.0; var steps = 0u;
      for (; steps < 16 && z * z <= 4; steps++) { z = z * z + x[i]; }
      y[i] = steps;`,
  },
  'angle from a cosine': {
    ...byElement((_, x) => Math.acos(Math.min(1, 1 / Math.sqrt(1 + x * x)))),
    wgsl: 'if i < n { y[i] = acos(min(1, 1 / sqrt(1 + x[i] * x[i]))); }',
  },
  'sRGB curve': {
    ...byElement((_, x) => (x <= 0.0031308 ? 12.92 * x : 1.055 * x ** (1 / 2.4) - 0.055), { range: [0, 1] }),
    wgsl: 'if i < n { let v = x[i]; if v <= 0.0031308 { y[i] = 12.92 * v; } else { y[i] = 1.055 * pow(v, 1 / 2.4) - 0.055; } }',
  },
  'bucket of a tenth': {
    ...byElement((_, x) => Math.min(9, Math.floor(x / 0.1)), { out: words, range: [0, 1] }),
    wgsl: 'if i < n { y[i] = min(9, u32(x[i] / 0.1)); }',
  },
  entropy: {
    ...byRow((_, row) => {
      const top = Math.max(...row);
      const sum = sumOf(Array.from(row, (x) => Math.exp(x - top)));
      return -sumOf(Array.from(row, (x) => (Math.exp(x - top) / sum) * (x - top - Math.log(sum))));
    }),
    wgsl: `var top = x[group * n];
      ${each} { top = max(top, x[group * n + j]); }
      top = greatest(me, top);
      var sum = 0.0; var own = 0.0;
      ${each} { sum += exp(x[group * n + j] - top); }
      sum = total(me, sum);
      ${each} { let d = x[group * n + j] - top; own -= exp(d) / sum * (d - log(sum)); }
      own = total(me, own);
      if me == 0 { y[group] = own; }`,
  },
  'serial sum': {
    shape: { n: {} },
    buffers: ({ n }) => ({ x: { input: floats, length: n }, y: { output: floats, length: 1 } }),
    workgroups: () => 1,
    specification: (_, { x }) => ({ y: [x.reduce((sum, v) => sum + Math.exp(-v * v), 0)] }),
    wgsl: 'if me == 0 { var sum = 0.0; for (var j = 0u; j < n; j++) { sum += exp(-x[j] * x[j]); } y[0] = sum; }',
  },
  'moving average': {
    ...byRow(
      (_, row) => {
        let mean = 0;
        const all = Array.from(row, (x) => (mean = 0.999 * mean + (1 - 0.999) * x));
        return (j) => all[j];
      },
      { whole: true },
    ),
    wgsl: `var mean = 0.0; var keep = 0.999;
      for (var j = 0u; me == 0 && j < n; j++) { mean = keep * mean + (1 - keep) * x[group * n + j]; y[group * n + j] = mean; }`,
  },
});
