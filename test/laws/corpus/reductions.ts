/** Reductions whose mutants need a whole tile of tiles, an extreme past the first level, or a row with nothing in it. */
import { counters, entries, floats, ints, words } from './entry.js';
import { byRow, each } from './values.js';

const greatestOf = (row) => row.reduce((a, b) => Math.max(a, b));
const toOne = (type, specify, { max = 2 ** 19, range = undefined } = {}) => ({
  shape: { n: { min: 1, max } },
  buffers: ({ n }) => ({ x: { input: type, length: n, range }, y: { output: type, length: 1 } }),
  specification: (_, { x }) => ({ y: [specify(x)] }),
});
/** The first pass leaves one word for every `take` elements of each invocation, and one workgroup reduces those. */
const inTwoLevels = (take) => ({
  sizes: [128],
  scratch: ({ n }, size) => Math.ceil(n / (take * size)),
  workgroups: ({ n }, size, pass) => (pass === 0 ? Math.ceil(n / (take * size)) : 1),
});

export const { right, wrong } = entries({
  'sum in rounds': {
    ...toOne(words, (x) => x.reduce((sum, value) => (sum + value) >>> 0)),
    ...inTwoLevels(1),
    wgsl: [
      'var own = 0u; if i < n { own = x[i]; } let sum = count(me, own); if me == 0 { scratch[group] = sum; }',
      `let parts = arrayLength(&scratch);
      let rounds = (parts + SIZE - 1) / SIZE;
      let last = parts - (rounds - 1) * SIZE;
      var own = 0u;
      for (var r = 0u; r < rounds; r++) { if r + 1 < rounds || me < last { own += scratch[r * SIZE + me]; } }
      let sum = count(me, own);
      if me == 0 { y[0] = sum; }`,
    ],
    mutants: { 'a whole last round is empty': ['parts - (rounds - 1) * SIZE', 'parts % SIZE'] },
  },
  'maximum in two levels': {
    ...toOne(floats, greatestOf),
    ...inTwoLevels(2),
    wgsl: [
      `let top = greatest(me, max(x[min(n - 1, 2 * i)], x[min(n - 1, 2 * i + 1)]));
      if me == 0 { scratch[group] = bitcast<u32>(top); }`,
      `var own = x[0];
      for (var j = me; j < arrayLength(&scratch); j += SIZE) { own = max(own, bitcast<f32>(scratch[j])); }
      let top = greatest(me, own);
      if me == 0 { y[0] = top; }`,
    ],
    mutants: { 'two tiles of tiles': ['j < arrayLength(&scratch)', 'j < min(2 * SIZE, arrayLength(&scratch))'] },
  },
  'argmin by a packed key': {
    ...toOne(words, (x) => x.indexOf(x.reduce((a, b) => Math.min(a, b))), { range: [0, 4095] }),
    workgroups: () => 1,
    wgsl: `var key = 0xffffffffu;
      ${each} { key = min(key, (x[j] << 20) | j); }
      key = first(me, key);
      if me == 0 { y[0] = key & 0xfffff; }`,
    mutants: { 'an index of 16 bits': ['0xfffff;', '0xffff;'] },
  },
  'maximum by ordered bits': {
    shape: { n: { min: 1, max: 20_000 } },
    buffers: ({ n }) => ({ x: { input: floats, length: n }, y: { inout: counters, length: 1, range: [0, 0] } }),
    workgroups: ({ n }, size) => Math.ceil(n / size),
    specification: (_, { x }) => ({
      y: [greatestOf(new Uint32Array(x.buffer).map((bits) => (bits >>> 31 ? ~bits : bits | 0x80000000)))],
    }),
    wgsl: 'if i < n { let b = bitcast<u32>(x[i]); atomicMax(&y[0], select(b | 0x80000000, ~b, (b >> 31) == 1)); }',
    mutants: { 'compares with 0': ['(b >> 31) == 1', 'x[i] < 0'] },
  },
  'quantiser by the greatest size': {
    ...byRow(
      (math, row) => {
        const top = greatestOf(row.map(Math.abs));
        return (j) => (top === 0 ? 0 : math.round(math.div(math.mul(row[j], 127), top)));
      },
      { whole: true, out: ints },
    ),
    wgsl: `var top = 0.0;
      ${each} { top = max(top, abs(x[group * n + j])); }
      top = greatest(me, top);
      var scale = 0.0;
      if top > 0 { scale = 127 / top; }
      ${each} { y[group * n + j] = i32(round(x[group * n + j] * scale)); }`,
    mutants: { 'a row of zeros': ['top > 0', 'true'] },
  },
  'online log-sum-exp': {
    ...byRow((math, row, n) => {
      const top = greatestOf(row);
      return math.add(top, math.log(math.sum(n, (j) => math.exp(math.sub(row[j], top)))));
    }),
    wgsl: `var own = -3e38; var sum = 0.0;
      ${each} { let v = x[group * n + j]; let next = max(own, v); sum = sum * exp(own - next) + exp(v - next); own = next; }
      let top = greatest(me, own);
      sum = total(me, sum * exp(own - top));
      if me == 0 { y[group] = top + log(sum); }`,
    mutants: { 'starts at -1e4': ['-3e38', '-1e4'], 'starts at -65504': ['-3e38', '-65504.0'] },
  },
});
