import {
  accumulator,
  array,
  barrier,
  commitCopies,
  f16,
  f32,
  fold,
  Gpu,
  input,
  kernel,
  openContext,
  output,
  runPromise,
  tileMethod,
  u32,
  uniform,
  unroll,
  waitCopies,
  workgroupTile,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { afterAll, describe, expect, test } from 'vitest';
import { standIn } from '../cuda/stand-in.js';
import { backends, onNvidia } from '../support/backends.js';

const range = (count: number) => Array.from({ length: count }, (_, index) => index);
const matrixOf = (rows: number, columns: number, seed: number) =>
  range(rows).map((row) => range(columns).map((column) => ((row * row + seed * column + row * column) % 5) - 2));
const transposed = (matrix: number[][]) => matrix[0]!.map((_, column) => matrix.map((row) => row[column]!));
const productOf = (a: number[][], b: number[][]) =>
  a.map((row) => b[0]!.map((_, column) => row.reduce((sum, value, k) => sum + value * b[k]![column]!, 0)));

const withProducts = (options?) => cpu({ ...options, abilities: { tileInvocations: 32 } });
const devices = [
  ...backends.map(({ name, executor }) => ({ name, executor })),
  { name: 'cpu, as tile products', executor: withProducts },
  ...[8, 16, 32].map((size) => ({
    name: `cpu, as fragments in subgroups of ${size}`,
    executor: () =>
      cpu({
        abilities: {
          software: false,
          subgroupSize: { min: size, max: size },
          matrices: [{ input: f16, result: f32, m: 8, n: 8, k: 8 }],
        },
      }),
  })),
  ...(onNvidia ? [] : [75, 90]).map((sm) => ({
    name: `a simulated sm_${sm}`,
    executor: () => standIn({ sm }).executor(),
  })),
];

function* arrived() {
  yield* commitCopies();
  yield* waitCopies();
  yield* barrier();
}

/** The matrices are smaller than the tiles, so edges are filled and left out. */
function productKernel(method, { invocations, rows, columns, depth, flips, sums: element, width }) {
  const bindings = { a: input(array(method.element)), b: input(array(method.element)), out: output(array(element)) };
  return kernel({ workgroup: [invocations], bindings }, function* ({ a, b, out }) {
    function* factor(data, sides, flip) {
      const [down, across] = flip ? sides.toReversed() : sides;
      const tile = (yield* workgroupTile(method, { rows: down, columns: across, stages: flip ? 2 : 1 })).stage(3);
      yield* tile.fill({ data, stride: across - 4, rows: down - 4, columns: across - 4 }, { row: 0, column: 0 });
      return flip ? tile.transposed : tile;
    }
    const [left, right] = [yield* factor(a, [rows, depth], flips[0]), yield* factor(b, [depth, columns], flips[1])];
    yield* arrived();
    const sums = yield* accumulator(method, { rows, columns });
    const twice = yield* sums.multiply(left, right, yield* sums.multiply(left, right, sums.zeros, { overlap: true }));
    const to = { data: out, stride: columns - 4, rows: rows - 4, columns: columns - 4 };
    yield* sums.store(to, { row: 0, column: 0 }, yield* sums.values(twice), { width });
  });
}

const cases = [
  { invocations: 128, rows: 64, columns: 64, depth: 64, flips: [false, true], sums: f16, width: 4 },
  { invocations: 128, rows: 128, columns: 48, depth: 32, flips: [true, false], sums: f32, width: 4 },
  { invocations: 128, rows: 64, columns: 128, depth: 16, flips: [false, false], sums: f32, width: 1 },
  { invocations: 32, rows: 48, columns: 16, depth: 48, flips: [true, true], sums: f16, width: 2 },
  ...(onNvidia
    ? [0, 1, 2, 3].flatMap((flip) =>
        [
          [256, 128, 256, 64],
          [256, 256, 96, 128],
          [128, 64, 272, 80],
        ].map(([invocations, rows, columns, depth]) => ({
          invocations,
          rows,
          columns,
          depth,
          flips: [flip > 1, flip % 2 === 1],
          sums: f32,
          width: 2,
          large: true,
        })),
      )
    : []),
];

describe.for(devices)('on $name', ({ name, executor }) => {
  let context;
  afterAll(async () => (await context)?.close());
  const compute = async (element, build, inputs, outType, length) =>
    (await (context ??= openContext(executor()))).runPromise(function* (device) {
      const args = { out: yield* device.zeros(array(outType), length) };
      for (const [key, matrix] of Object.entries(inputs))
        args[key] = yield* device.buffer(array(element), matrix.flat());
      yield* device.dispatch(build(tileMethod(device.abilities, element)), args, { workgroups: 1 });
      return [...(yield* args.out.read())].map((value) => value + 0);
    });

  test.for(cases.filter(({ large }) => !large || name === 'cuda'))(
    'multiplies $rows by $depth by $columns, transposed $flips',
    async (each) => {
      const { rows, columns, depth, flips, sums } = each;
      const [a, b] = [matrixOf(rows - 4, depth - 4, 2), matrixOf(depth - 4, columns - 4, 3)];
      const wanted = productOf(a, b)
        .flat()
        .map((sum) => 2 * sum + 0);
      const inputs = { a: flips[0] ? transposed(a) : a, b: flips[1] ? transposed(b) : b };
      for (const element of each.invocations === 32 ? [f16, f32] : [f16])
        expect(await compute(element, (method) => productKernel(method, each), inputs, sums, wanted.length)).toEqual(
          wanted,
        );
    },
  );

  test('carries overlapped sums into a loop, and round one that uses them twice', async () => {
    const [a, b] = [matrixOf(64, 16, 1), matrixOf(16, 16, 4)];
    const bindings = { a: input(array(f16)), b: input(array(f16)), out: output(array(f32)) };
    const [corner, sides] = [
      { row: 0, column: 0 },
      { rows: 64, columns: 16 },
    ];
    const build = (method) =>
      kernel({ workgroup: [128], bindings }, function* ({ a, b, out }) {
        const [left, right] = [
          yield* workgroupTile(method, sides),
          yield* workgroupTile(method, { ...sides, rows: 16 }),
        ];
        yield* left.fill({ data: a, stride: 16, ...sides }, corner);
        yield* right.fill({ data: b, stride: 16, ...sides, rows: 16 }, corner);
        yield* arrived();
        const sums = yield* accumulator(method, sides);
        const more = (before) => sums.multiply(left, right, before, { overlap: true });
        const start = { last: yield* more(sums.zeros), older: sums.zeros };
        const end = yield* fold(b.length.div(128), start, function* ({ last }) {
          return { last: yield* more(last), older: last };
        });
        const total = (yield* sums.block(end.last)).add(yield* sums.block(end.older));
        yield* sums.store({ data: out, stride: 16, ...sides }, corner, total);
      });
    const wanted = productOf(a, b).flatMap((line) => line.map((sum) => 5 * sum + 0));
    expect(await compute(f16, build, { a, b }, f32, wanted.length)).toEqual(wanted);
  });

  test('refills a stage of an interleaved tile by runs as a product ends', async () => {
    const [a, b, sides] = [matrixOf(32, 32, 1), matrixOf(32, 32, 4), { rows: 32, columns: 32 }];
    const bindings = { a: input(array(f16)), b: input(array(f16)), out: output(array(f32)) };
    const build = (method) =>
      kernel({ workgroup: [64], bindings }, function* ({ a, b, out }) {
        const tile = yield* workgroupTile(method, { ...sides, stages: 2, interleaved: true });
        const [sums, even, odd] = [yield* accumulator(method, sides), tile.stage(0), tile.stage(1)];
        const fill = (stage, data) =>
          unroll(2, (round) => {
            const { row, column } = stage.runs[round];
            const first = row.mul(32).add(column);
            return stage.storeRun({ row, column }, data.wide(first, 4), data.wide(first.add(4), 4));
          });
        yield* fill(even, a);
        yield* fill(odd, a);
        yield* barrier();
        const first = yield* sums.multiply(even, odd, sums.zeros, { overlap: true, refill: fill(odd, b) });
        const both = yield* sums.block(yield* sums.multiply(even, odd, first));
        yield* sums.store({ data: out, stride: 32, ...sides }, { row: 0, column: 0 }, both);
      });
    const [ofA, ofB] = [productOf(a, a).flat(), productOf(a, b).flat()];
    expect(await compute(f16, build, { a, b }, f32, 1024)).toEqual(ofA.map((sum, i) => sum + ofB[i]!));
  });

  test.each([
    [f32, { paired: true }],
    [f16, { coalesced: true }],
    [f16, { paired: true, coalesced: true }],
  ])('works on sums of %s by row and column, and multiplies by them, with %o', async (element, options) => {
    const [a, b] = [matrixOf(64, 32, 1), matrixOf(32, 32, 4)];
    const build = (method) =>
      kernel(
        { workgroup: [128], bindings: { a: input(array(element)), b: input(array(element)), out: output(array(f32)) } },
        function* ({ a, b, out }) {
          const [left, right] = [
            yield* workgroupTile(method, { rows: 64, columns: 32 }),
            yield* workgroupTile(method, { rows: 32, columns: 32 }),
          ];
          yield* left.store(
            left.runs.map(({ row, column }) => range(8).map((step) => a.at(row.mul(32).add(column).add(step)))),
          );
          yield* right.fill({ data: b, stride: 32, rows: 32, columns: 32 }, { row: 0, column: 0 });
          yield* arrived();
          const [first, second] = [
            yield* accumulator(method, { rows: 64, columns: 32, ...options }),
            yield* accumulator(method, { rows: 64, columns: 32, ...options }),
          ];
          const values = yield* first.block(yield* first.multiply(left, right));
          const greatest = yield* values.rowMax();
          const masked = first.columnIndex.le(first.rowIndex).select(values.sub(greatest), 0);
          const start = yield* second.from(greatest);
          const result = yield* second.block(yield* second.multiply(masked, right.transposed, start));
          yield* second.store({ data: out, stride: 32, rows: 64, columns: 32 }, { row: 0, column: 0 }, result);
        },
      );
    const scores = productOf(a, b);
    const masked = scores.map((line, row) =>
      line.map((value, column) => (column <= row ? value - Math.max(...line) : 0)),
    );
    const wanted = productOf(masked, transposed(b)).flatMap((line, row) =>
      line.map((value) => value + Math.max(...scores[row]!)),
    );
    expect(await compute(element, build, { a, b }, f32, wanted.length)).toEqual(wanted);
  });

  test('loads blocks from a batch, holds one as a factor, and carries blocks through a loop', async () => {
    const [a, b] = [matrixOf(2 * 14, 44, 1), matrixOf(48, 48, 4)];
    const bindings = { a: input(array(f16)), b: input(array(f16)), out: output(array(f32)) };
    const build = (method) =>
      kernel({ workgroup: [32], bindings }, function* ({ a, b, out }) {
        const corner = { row: 0, column: 0 };
        const right = yield* workgroupTile(method, { rows: 48, columns: 48 });
        yield* right.fill({ data: b, stride: 48, rows: 48, columns: 48 }, corner);
        yield* arrived();
        const sums = yield* accumulator(method, { rows: 16, columns: 48, exchange: 32 });
        const batch = (index) => ({
          stride: 44,
          rows: 14,
          columns: 44,
          batches: [{ index, count: 2, stride: 14 * 44 }],
        });
        const loaded = (index) => sums.load({ data: a, ...batch(index) }, corner, { width: 4 });
        const left = yield* sums.hold(loaded(1).add(loaded(2)), f16);
        const product = yield* sums.block(yield* sums.multiply(left, right));
        const initial = { totals: product.partialSums(), least: yield* product.rowMin() };
        const { totals, least } = yield* fold(2, initial, ({ totals, least }) => ({
          totals: totals.add(product.abs().partialSums()),
          least: least.mul(2),
        }));
        yield* least
          .add(yield* totals.rowSum())
          .forEachRow((value, row) => out.at(row).update((old) => old.add(value)));
      });
    const wanted = productOf(a.slice(14), b).map(
      (line) => 4 * Math.min(...line) + line.reduce((sum, value) => sum + value + 2 * Math.abs(value), 0),
    );
    expect(await compute(f16, build, { a, b }, f32, 16)).toEqual([...wanted, 0, 0]);
  });
});

describe('the evaluator', () => {
  /** A pipeline that fills `ahead` steps before the one that it multiplies. */
  async function findingsOf({ stages, ahead, waits = true, meets = true, overlap = false }) {
    const findings = new Set<string>();
    const bindings = { steps: uniform(u32), data: input(array(f16)), out: output(array(f32)) };
    const source = (method) =>
      kernel({ workgroup: [32], bindings }, function* ({ steps, data, out }) {
        const [tile, sums] = [
          yield* workgroupTile(method, { rows: 16, columns: 16, stages }),
          yield* accumulator(method, { rows: 16, columns: 16 }),
        ];
        const matrix = { data, stride: 16, rows: 16, columns: 16 };
        const corner = { row: 0, column: 0 };
        yield* tile.stage(0).fill(matrix, corner);
        yield* commitCopies();
        const total = yield* fold(steps, sums.zeros, function* (before, step) {
          if (waits) yield* waitCopies();
          if (meets) yield* barrier();
          const after = yield* sums.multiply(tile.stage(step), tile.stage(step), before, { overlap });
          yield* tile.stage(step.add(ahead)).fill(matrix, corner);
          yield* commitCopies();
          return after;
        });
        yield* sums.store({ ...matrix, data: out }, corner, yield* sums.values(total));
      });
    const program = Gpu.withDevice(function* (device) {
      const buffers = { data: yield* device.buffer(array(f16), range(256)), out: yield* device.zeros(array(f32), 256) };
      yield* device.dispatch(source(tileMethod(device.abilities, f16)), { steps: 4, ...buffers }, { workgroups: 1 });
    });
    await runPromise(withProducts({ onFinding: ({ kind }) => findings.add(kind) }), program);
    return [...findings];
  }

  test('accepts a right pipeline', async () => {
    expect(await findingsOf({ stages: 2, ahead: 1 })).toEqual([]);
    expect(await findingsOf({ stages: 3, ahead: 1, overlap: true })).toEqual([]);
  });

  test('finds a missing wait, a missing barrier, and a tile that is filled while a product overlaps', async () => {
    expect(await findingsOf({ stages: 8, ahead: 1, waits: false })).toContain('uninitialized');
    expect(await findingsOf({ stages: 8, ahead: 1, meets: false })).toContain('race');
    expect(await findingsOf({ stages: 2, ahead: 1, overlap: true })).toContain('race');
  });
});
