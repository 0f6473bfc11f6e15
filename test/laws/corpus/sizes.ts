/** Kernels whose mutants are right at any size of a few tiles, and at 4096. */
import { counters, entries, floats, words } from './entry.js';

const tilesOf = (length, size) => Math.ceil(length / size);
const oneToOne = (type) => ({
  shape: { n: {} },
  buffers: ({ n }) => ({ x: { input: type, length: n }, y: { output: type, length: n } }),
  workgroups: ({ n }, size) => tilesOf(n, size),
});
const negating = { ...oneToOne(floats), specification: (_, { x }) => ({ y: (i) => -x[i] }) };
const sumOfTile =
  'var own = 0u; if i < n { own = x[i]; } let sum = count(me, own); if me == 0 { scratch[group] = sum; }';

export const { right, wrong } = entries({
  reverse: {
    ...oneToOne(words),
    specification: (_, { x }, { n }) => ({ y: (i) => x[n - 1 - i] }),
    wgsl: 'if i < n { y[i] = x[n - 1 - i]; }',
    mutants: {
      'an index of 16 bits': ['n - 1 - i', '(n - 1 - i) & 0xffff'],
      'an index of 23 bits': ['n - 1 - i', '(n - 1 - i) & 0x7fffff'],
      'a group of 16 bits': ['x[n - 1 - i]', 'x[n - 1 - (group & 0xffff) * SIZE - me]'],
    },
  },
  transpose: {
    shape: { rows: { max: 2 ** 17 }, columns: { max: 1024 } },
    buffers: ({ rows, columns }) => ({
      x: { input: floats, length: rows * columns },
      y: { output: floats, length: rows * columns },
    }),
    workgroups: ({ rows, columns }, size) => tilesOf(rows * columns, size),
    specification: (_, { x }, { rows, columns }) => ({ y: (i) => x[(i % rows) * columns + Math.floor(i / rows)] }),
    wgsl: 'if i < rows * columns { let row = i % rows; y[i] = x[row * columns + i / rows]; }',
    mutants: {
      'a row of 16 bits': ['i % rows', '(i % rows) & 0xffff'],
      'an offset of 20 bits': ['row * columns +', '((row * columns) & 0xfffff) +'],
    },
  },
  triangle: {
    ...oneToOne(words),
    shape: { n: { max: 2 ** 17 } },
    specification: (_, { x }) => ({ y: (i) => (x[i] ^ (((i * (i + 1)) / 2) % 2 ** 32)) >>> 0 }),
    wgsl: 'if i < n { y[i] = x[i] ^ ((i | 1) * ((i + 1) / 2)); }',
    mutants: { 'the product wraps': ['(i | 1) * ((i + 1) / 2)', 'i * (i + 1) / 2'] },
  },
  'sum in two levels': {
    shape: { n: { min: 1, max: 2 ** 17 } },
    sizes: [256],
    buffers: ({ n }) => ({ x: { input: words, length: n }, y: { output: words, length: 1 } }),
    scratch: ({ n }, size) => tilesOf(n, size),
    workgroups: ({ n }, size, pass) => (pass === 0 ? tilesOf(n, size) : 1),
    specification: (_, { x }) => ({ y: [x.reduce((sum, value) => (sum + value) >>> 0)] }),
    wgsl: [
      sumOfTile,
      `var own = 0u;
      for (var j = me; j < arrayLength(&scratch); j += SIZE) { own += scratch[j]; }
      let sum = count(me, own);
      if me == 0 { y[0] = sum; }`,
    ],
    mutants: {
      'one tile of tiles': ['j < arrayLength(&scratch)', 'j < min(SIZE, arrayLength(&scratch))'],
      'keeps the last': ['own += scratch', 'own = scratch'],
    },
  },
  'long sum in two levels': {
    shape: { n: { min: 1 } },
    sizes: [256],
    buffers: ({ n }) => ({ x: { input: words, length: n }, y: { output: words, length: 1 } }),
    scratch: ({ n }, size) => tilesOf(n, 4 * size),
    workgroups: ({ n }, size, pass) => (pass === 0 ? tilesOf(n, 4 * size) : 1),
    specification: (_, { x }) => ({ y: [x.reduce((sum, value) => (sum + value) >>> 0)] }),
    wgsl: [
      `var own = 0u;
      for (var j = 4 * i; j < min(n, 4 * i + 4); j++) { own += x[j]; }
      let sum = count(me, own);
      if me == 0 { scratch[group] = sum; }`,
      `var own = 0u;
      for (var j = me; j < arrayLength(&scratch); j += SIZE) { own += scratch[j]; }
      let sum = count(me, own);
      if me == 0 { y[0] = sum; }`,
    ],
    mutants: { 'four tiles of tiles': ['j < arrayLength(&scratch)', 'j < min(4 * SIZE, arrayLength(&scratch))'] },
  },
  'count on a capped grid': {
    shape: { n: { min: 1 } },
    buffers: ({ n }) => ({ x: { input: words, length: n }, y: { inout: counters, length: 1 } }),
    workgroups: ({ n }, size) => Math.min(32768, tilesOf(n, size)),
    specification: (_, { x, y }) => ({ y: [x.reduce((sum, value) => (sum + (value & 1)) >>> 0, y[0])] }),
    wgsl: `var own = 0u;
      for (var j = i; j < n; j += groups.x * SIZE) { own += x[j] & 1; }
      atomicAdd(&y[0], own);`,
    mutants: {
      'no stride': ['groups.x * SIZE', 'n'],
      '4096 workgroups and no stride': {
        workgroups: ({ n }, size) => Math.min(4096, tilesOf(n, size)),
        wgsl: 'if i < n { atomicAdd(&y[0], x[i] & 1); }',
      },
    },
  },
  'offsets of tiles': {
    shape: { n: { min: 1, max: 2 ** 17 } },
    sizes: [128],
    buffers: ({ n }) => ({
      x: { input: words, length: n, range: [0, 9] },
      y: { output: words, length: tilesOf(n, 128) },
    }),
    scratch: ({ n }, size) => tilesOf(n, size),
    workgroups: ({ n }, size, pass) => (pass === 0 ? tilesOf(n, size) : 1),
    specification(_, { x }) {
      const y = [];
      x.reduce((sum, value, i) => (i % 128 === 0 && y.push(sum), sum + value), 0);
      return { y };
    },
    wgsl: [
      sumOfTile,
      'var sum = 0u; for (var j = 0u; me == 0 && j < arrayLength(&y); j++) { y[j] = sum; sum += scratch[j]; }',
    ],
    mutants: {
      'a sum of 16 bits': ['sum += scratch[j]', 'sum = (sum + scratch[j]) & 0xffff'],
      'no carry between tiles': ['y[j] = sum', 'if j % SIZE == 0 { sum = 0; } y[j] = sum'],
    },
  },
  'grid-stride loop': {
    ...negating,
    asText: true,
    workgroups: ({ n }, size) => Math.min(65535, tilesOf(n, size)),
    wgsl: 'for (var j = i; j < n; j += groups.x * SIZE) { y[j] = -x[j]; }',
    mutants: {
      'no stride': ['groups.x * SIZE', 'n'],
      'a grid over the limit': { workgroups: ({ n }, size) => tilesOf(n, size) },
    },
  },
  'grid of two axes': {
    ...negating,
    asText: true,
    workgroups: ({ n }, size) => [Math.min(32768, tilesOf(n, size)), tilesOf(tilesOf(n, size), 32768)],
    wgsl: 'if i < n { y[i] = -x[i]; }',
    mutants: {
      'one row of it': { workgroups: ({ n }, size) => Math.min(32768, tilesOf(n, size)) },
      'reads the first row': ['-x[i]', '-x[place.x * SIZE + me]'],
    },
  },
  'fixed grid': {
    ...negating,
    shape: { n: { max: 2 ** 17 } },
    workgroups: () => 256,
    wgsl: 'for (var j = i; j < n; j += 256 * SIZE) { y[j] = -x[j]; }',
    mutants: { 'no stride': ['256 * SIZE', 'n'] },
  },
  'padded rows': {
    shape: { rows: { min: 100, max: 2000 }, n: { min: 1000, max: 1100 } },
    buffers: ({ rows, n }) => ({ x: { input: floats, length: n }, y: { output: floats, length: rows } }),
    workgroups: ({ rows }, size) => tilesOf(rows, size),
    specification: (_, { x }, { n }) => ({ y: (row) => x[n - 1 - (row % n)] }),
    wgsl: 'if i < rows { y[i] = x[n - 1 - i % n]; }',
    mutants: {
      'the least length alone': ['n - 1 -', 'n / 4 * 4 - 1 -'],
      'a row of 10 bits': ['i % n', '(i & 0x3ff) % n'],
    },
  },
});
