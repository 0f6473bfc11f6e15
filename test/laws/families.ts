/** Small families for testing the laws, each of which can be built with a planted fault. */
import {
  array,
  atomic,
  barrier,
  type Exp,
  f16,
  f32,
  family,
  fold,
  forRange,
  globalId,
  inout,
  input,
  kernel,
  laneId,
  localId,
  localIndex,
  make,
  output,
  type Real,
  softmaxStep,
  struct,
  subgroup,
  subgroupCount,
  subgroupId,
  subgroupSize,
  u32,
  uniform,
  unroll,
  when,
  workgroupId,
  workgroupMemory,
  workgroupReduce,
} from 'isokernel';

const floats = array(f32);
const zero = make(f32, 0);
const at = (values: ArrayLike<number>, index: number) => values[index] ?? NaN;

/** y = a times b, with padded rows of y. Each invocation computes `rows` outputs; the faulty one always computes one. */
export const product = (fault?: 'part of the tile' | 'no barrier' | 'no edge guard') =>
  family({
    name: 'product',
    shape: { m: {}, k: {}, n: {}, pad: { max: 2 } },
    tiling: { side: [2, 4], rows: [1, 2] },
    buffers: ({ m, k, n, pad }) => ({
      a: { input: floats, length: m * k },
      b: { input: floats, length: k * n },
      y: { output: floats, length: m * (n + pad), columns: n + pad },
    }),
    tiles: (_, { side, rows }) => ({ m: side * rows, k: side, n: side }),
    typical: () => ({ m: 32, k: 32, n: 32, pad: 0 }),
    work: ({ m, k, n }) => 2 * m * (k + 1) * n,
    unit: 'FLOP',
    program(device, buffers, { m, k, n, pad }, { side, rows }) {
      const sizes = uniform(struct({ m: u32, k: u32, n: u32, stride: u32 }));
      const bindings = { sizes, a: input(floats), b: input(floats), y: output(floats) };
      const tiled = kernel({ name: 'product', workgroup: [side, side], bindings }, function* ({ sizes, a, b, y }) {
        const [m, k, n] = [sizes.field('m'), sizes.field('k'), sizes.field('n')];
        const tile = yield* workgroupMemory(array(f32, side * side), { label: 'tile' });
        yield* unroll(fault === 'part of the tile' ? 1 : rows, function* (part) {
          const row = workgroupId.y.mul(side * rows).add(localId.y.add(part * side));
          const sum = yield* fold({ to: k, step: side }, zero, function* (before, start) {
            const from = start.add(localId.y);
            yield* tile.at(localIndex).store(
              from
                .lt(k)
                .and(globalId.x.lt(n))
                .select(b.at(from.mul(n).add(globalId.x)), 0),
            );
            yield* barrier();
            const after = yield* fold(k.sub(start).min(side), before, function* (sum, j) {
              const left = row.lt(m).select(a.at(row.mul(k).add(start).add(j)), 0);
              return left.fma(yield* tile.at(j.mul(side).add(localId.x)).load(), sum);
            });
            if (fault !== 'no barrier') yield* barrier();
            return after;
          });
          const isInside = fault === 'no edge guard' ? row.lt(m) : row.lt(m).and(globalId.x.lt(n));
          yield* when(isInside, y.at(row.mul(sizes.field('stride')).add(globalId.x)).store(sum));
        });
      });
      const workgroups = [Math.ceil(n / side), Math.ceil(m / (side * rows))] as const;
      return device.dispatch(tiled, { ...buffers, sizes: { m, k, n, stride: n + pad } }, { workgroups });
    },
    specification: (math, { a, b }, { k, n, pad }) => ({
      y(index) {
        const [row, column] = [Math.floor(index / (n + pad)), index % (n + pad)];
        return column >= n ? undefined : math.sum(k, (j) => math.mul(at(a, row * k + j), at(b, j * n + column)));
      },
    }),
  });

/** A dot product by one workgroup. */
export const dot = (fault?: 'f16 sum' | 'one term dropped') =>
  family({
    name: 'dot',
    shape: { n: { max: 8192 } },
    tiling: { size: [32, 64] },
    buffers: ({ n }) => ({ a: { input: floats, length: n }, b: { input: floats, length: n }, y: { output: f32 } }),
    program(device, buffers, _, { size }) {
      const bindings = { a: input(floats), b: input(floats), y: output(f32) };
      const summing = kernel({ name: 'dot', workgroup: [size], bindings }, function* ({ a, b, y }) {
        const own = yield* fold({ from: localIndex, to: a.length, step: size }, zero, (sum, i) => {
          const term = a.at(i).mul(b.at(i));
          if (fault === 'f16 sum') return sum.add(term).quantizeToF16();
          return sum.add(fault === 'one term dropped' ? i.eq(4000).select(0, term) : term);
        });
        const total = yield* workgroupReduce(own, (left, right) => left.add(right));
        yield* when(localIndex.eq(0), y.store(total));
      });
      return device.dispatch(summing, buffers, { workgroups: 1 });
    },
    specification: (math, { a, b }, { n }) => ({ y: math.sum(n, (i) => math.mul(at(a, i), at(b, i))) }),
  });

const rowBindings = { columns: uniform(u32), x: input(floats), y: output(floats) };
const lowest = make(f32, -3e38);

/** Softmax of each row, with a running maximum in each invocation. */
export const softmax = family({
  name: 'softmax',
  shape: { rows: { max: 3 }, columns: { min: 1 } },
  tiling: { size: [16, 64] },
  buffers: ({ rows, columns }) => ({
    x: { input: floats, length: rows * columns, range: [-20, 20] },
    y: { output: floats, length: rows * columns, columns },
  }),
  program(device, buffers, { rows, columns }, { size }) {
    const online = kernel({ name: 'softmax', workgroup: [size], bindings: rowBindings }, function* ({ columns, x, y }) {
      const [start, mine] = [workgroupId.x.mul(columns), { from: localIndex, to: columns, step: size }];
      const own = yield* fold(
        mine,
        { max: lowest, sum: zero },
        (state, i) => softmaxStep(state, x.at(start.add(i))).state,
      );
      const max = yield* workgroupReduce(own.max, 'max');
      const sum = yield* workgroupReduce(own.sum.mul(own.max.sub(max).max(-100).exp()), 'add');
      yield* forRange(mine, (i) => y.at(start.add(i)).store(x.at(start.add(i)).sub(max).exp().div(sum)));
    });
    return device.dispatch(online, { ...buffers, columns }, { workgroups: rows });
  },
  specification: (math, { x }, { rows, columns }) => ({
    y: Array.from({ length: rows }, (_, row) => [...x.subarray(row * columns, (row + 1) * columns)]).flatMap(
      (scores) => {
        const max = scores.reduce((a, b) => Math.max(a, b));
        const weights = scores.map((score) => math.exp(math.sub(score, max)));
        const sum = math.sum(columns, (i) => weights[i] ?? NaN);
        return weights.map((weight) => math.div(weight, sum));
      },
    ),
  }),
});

/** Layer norm of each row, without scale or bias. */
export const norm = family({
  name: 'norm',
  shape: { rows: { max: 3 }, columns: { min: 1 } },
  tiling: { size: [16, 64] },
  buffers: ({ rows, columns }) => ({
    x: { input: floats, length: rows * columns },
    y: { output: floats, length: rows * columns, columns },
  }),
  program(device, buffers, { rows, columns }, { size }) {
    const twoPass = kernel({ name: 'norm', workgroup: [size], bindings: rowBindings }, function* ({ columns, x, y }) {
      const [row, mine] = [x.offset(workgroupId.x.mul(columns)), { from: localIndex, to: columns, step: size }];
      function* meanOf(term: (value: Exp<'f32'>) => Exp<'f32'>) {
        const own = yield* fold(mine, zero, (sum, i) => sum.add(term(row.at(i))));
        return (yield* workgroupReduce(own, 'add')).div(columns.to(f32));
      }
      const mean = yield* meanOf((value) => value);
      const scale = (yield* meanOf((value) => value.sub(mean).mul(value.sub(mean)))).add(1e-5).inverseSqrt();
      yield* forRange(mine, (i) => y.at(workgroupId.x.mul(columns).add(i)).store(row.at(i).sub(mean).mul(scale)));
    });
    return device.dispatch(twoPass, { ...buffers, columns }, { workgroups: rows });
  },
  specification: (math, { x }, { rows, columns }) => ({
    y: Array.from({ length: rows }, (_, row) => [...x.subarray(row * columns, (row + 1) * columns)]).flatMap(
      (values) => {
        const meanOf = (terms: Real[]) =>
          math.div(
            math.sum(columns, (i) => terms[i] ?? NaN),
            columns,
          );
        const mean = meanOf(values);
        const centred = values.map((value) => math.sub(value, mean));
        const scale = math.inverseSqrt(math.add(meanOf(centred.map((value) => math.mul(value, value))), 1e-5));
        return centred.map((value) => math.mul(value, scale));
      },
    ),
  }),
});

const head = 4;

/** Attention over f16 keys and values by online softmax, with one invocation for each output. */
export const attention = family({
  name: 'attention',
  shape: { queries: { max: 5 }, keys: { min: 1, max: 1024 } },
  tiling: { size: [8] },
  buffers: ({ queries, keys }) => ({
    q: { input: floats, length: queries * head, range: [-4, 4] },
    k: { input: array(f16), length: keys * head },
    v: { input: array(f16), length: keys * head },
    y: { output: floats, length: queries * head, columns: head },
  }),
  work: ({ queries, keys }) => 40 * (queries + 1) * keys * head,
  program(device, buffers, { queries }, { size }) {
    const bindings = { q: input(floats), k: input(array(f16)), v: input(array(f16)), y: output(floats) };
    const online = kernel({ name: 'attention', workgroup: [size], bindings }, function* ({ q, k, v, y }) {
      const [query, channel] = [globalId.x.div(head), globalId.x.rem(head)];
      yield* when(globalId.x.lt(y.length), function* () {
        const { sum, mixed } = yield* fold(
          k.length.div(head),
          { max: lowest, sum: zero, mixed: zero },
          function* (carried, key) {
            const score = yield* fold(head, zero, (dot, i) =>
              q.at(query.mul(head).add(i)).fma(k.at(key.mul(head).add(i)).to(f32), dot),
            );
            const { state, rescale, weight } = softmaxStep(carried, score.mul(0.5));
            return {
              ...state,
              mixed: carried.mixed.mul(rescale).add(weight.mul(v.at(key.mul(head).add(channel)).to(f32))),
            };
          },
        );
        yield* y.at(globalId.x).store(mixed.div(sum));
      });
    });
    return device.dispatch(online, buffers, { invocations: queries * head });
  },
  specification: (math, { q, k, v }, { keys }) => ({
    y(index) {
      const [start, channel] = [index - (index % head), index % head];
      const scores = Array.from({ length: keys }, (_, key) =>
        math.mul(
          math.sum(head, (i) => math.mul(at(q, start + i), at(k, key * head + i))),
          0.5,
        ),
      );
      const max = scores.reduce(math.max);
      const weights = scores.map((score) => math.exp(math.sub(score, max)));
      const mixed = math.sum(keys, (key) => math.mul(weights[key] ?? NaN, at(v, key * head + channel)));
      return math.div(
        mixed,
        math.sum(keys, (key) => weights[key] ?? NaN),
      );
    },
  }),
});

/** Appends the odd values, in whatever order their invocations come. */
export const append = family({
  name: 'append',
  shape: { n: { max: 600 } },
  tiling: { size: [16, 64] },
  buffers: ({ n }) => ({
    x: { input: array(u32), length: n },
    count: { inout: atomic(u32), values: 0 },
    kept: { output: array(u32), length: n },
  }),
  program(device, buffers, { n }, { size }) {
    const bindings = { x: input(array(u32)), count: inout(atomic(u32)), kept: output(array(u32)) };
    const appending = kernel({ name: 'append', workgroup: [size], bindings }, function* ({ x, count, kept }) {
      yield* when(globalId.x.lt(x.length), () =>
        when(x.at(globalId.x).and(1).eq(1), function* () {
          yield* kept.at(yield* count.atomicAdd(1)).store(x.at(globalId.x));
        }),
      );
    });
    return device.dispatch(appending, buffers, { invocations: n });
  },
  canonical({ count, kept }) {
    kept.subarray(0, count).sort();
    return { kept };
  },
  specification(_, { x }) {
    const odd = x.filter((value) => value % 2 === 1).sort();
    return { count: odd.length, kept: (index) => odd[index] };
  },
});

/** A sum in two dispatches, each of which reduces within subgroups and then across them. */
export const subgroupSum = (fault?: 'assumes 32') =>
  family({
    name: 'subgroup sum',
    shape: { n: { max: 5000 } },
    tiling: { size: [64, 128] },
    buffers: ({ n }) => ({ x: { input: floats, length: n }, y: { output: floats, length: 1 } }),
    *program(device, { x, y }, { n }, { size }) {
      const bindings = { step: uniform(u32), x: input(floats), y: output(floats) };
      const stage = kernel({ name: 'stage', workgroup: [size], bindings }, function* ({ step, x, y }) {
        const partials = yield* workgroupMemory(array(f32, size / 4), { label: 'partials' });
        const own = yield* fold({ from: globalId.x, to: x.length, step }, zero, (sum, i) => sum.add(x.at(i)));
        const partial = yield* subgroup.add(own);
        yield* when(laneId.eq(0), partials.at(subgroupId).store(partial));
        yield* barrier();
        const count = fault === 'assumes 32' ? size / 32 : subgroupCount;
        const share = yield* fold({ from: laneId, to: count, step: subgroupSize }, zero, function* (sum, i) {
          return sum.add(yield* partials.at(i).load());
        });
        const total = yield* subgroup.add(share);
        yield* when(subgroupId.eq(0).and(laneId.eq(0)), y.at(workgroupId.x).store(total));
      });
      const workgroups = Math.max(1, Math.min(8, Math.ceil(n / size)));
      const partials = yield* device.zeros(floats, workgroups);
      yield* device.dispatch(stage, { step: workgroups * size, x, y: partials }, { workgroups });
      yield* device.dispatch(stage, { step: size, x: partials, y }, { workgroups: 1 });
    },
    specification: (math, { x }, { n }) => ({ y: [math.sum(n, (i) => at(x, i))] }),
  });

/** Inclusive prefix sums within each block of 128 words, by shuffles and then across subgroups. */
export const subgroupScan = family({
  name: 'subgroup scan',
  shape: { n: {} },
  buffers: ({ n }) => ({ x: { input: array(u32), length: n }, y: { output: array(u32), length: n } }),
  program(device, buffers, { n }) {
    const bindings = { x: input(array(u32)), y: output(array(u32)) };
    const scanning = kernel({ name: 'scan', workgroup: [128], bindings }, function* ({ x, y }) {
      const totals = yield* workgroupMemory(array(u32, 32), { label: 'totals' });
      const i = workgroupId.x.mul(128).add(subgroupId.mul(subgroupSize)).add(laneId);
      const within = yield* fold(
        subgroupSize.countTrailingZeros(),
        i.lt(x.length).select(x.at(i), 0),
        function* (sum, round) {
          const distance = make(u32, 1).shl(round);
          const earlier = yield* subgroup.shuffle(sum, laneId.max(distance).sub(distance));
          return sum.add(laneId.ge(distance).select(earlier, 0));
        },
      );
      yield* when(laneId.eq(subgroupSize.sub(1)), totals.at(subgroupId).store(within));
      yield* barrier();
      const total = yield* fold(subgroupId, within, function* (sum, before) {
        return sum.add(yield* totals.at(before).load());
      });
      yield* when(i.lt(y.length), y.at(i).store(total));
    });
    return device.dispatch(scanning, buffers, { invocations: n });
  },
  specification(_, { x }) {
    let sum = 0;
    return { y: x.map((value, i) => (sum = ((i % 128 === 0 ? 0 : sum) + value) >>> 0)) };
  },
});
