import * as K from 'isokernel';
import { array, copied, f16, f32, Gpu, input, output, pipeline, run, runPromise, staged } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { describe, expect, test } from 'vitest';
import { standIn } from '../cuda/stand-in.js';
import { backends, onNvidia } from '../support/backends.js';
import { multiplied, productKernel, range, type Variant } from './pipelined.js';

const devices = [
  ...backends,
  { name: 'cpu, as tile products', executor: () => cpu({ abilities: { tileInvocations: 32 } }) },
  ...(onNvidia ? [] : [75, 80]).map((sm) => ({
    name: `a simulated sm_${sm}`,
    executor: () => standIn({ sm }).executor(),
  })),
];

const variants: Variant[] = [
  { invocations: 32, stages: 1 },
  { invocations: 32, stages: 4, overlap: true, element: 'bf16', sums: 'f16' },
  { invocations: 32, stages: 2, computed: true },
];

describe.each(devices)('on $name', ({ executor }) => {
  test.each(variants)('a pipeline of %j takes no step, one, fewer than its stages, and ragged batches', (variant) =>
    runPromise(
      executor(),
      Gpu.withDevice(function* (device) {
        const kernel = productKernel(device.abilities, variant);
        for (const sizes of [
          { m: 4, k: 0, n: 2, batches: 1 },
          { m: 4, k: 16, n: 16, batches: 1 },
          { m: 20, k: 21, n: 3, batches: 3, pitch: 23 },
          { m: 8, k: 88, n: 5, batches: 1 },
        ]) {
          const [result, expected] = yield* multiplied(device, kernel, sizes);
          expect(result).toEqual(expected);
        }
      }),
    ),
  );
});

const method = K.tileMethod({ matrices: [] } as never, f16);
const sides = { rows: 16, columns: 16 };

/** Dispatches a body that has a tile, a matrix of ones that one of twos follows, and a way to multiply. */
const outcomeOf = (body) =>
  run(cpu())(
    Gpu.withDevice(function* (device) {
      const bindings = { a: input(array(f16)), c: output(array(f32)) };
      const kernel = K.kernel({ workgroup: [32], bindings }, function* ({ a, c }) {
        const [tile, sums] = [
          yield* K.workgroupTile(method, { ...sides, stages: 2 }),
          yield* K.accumulator(method, sides),
        ];
        const total = yield* body({
          c,
          tile,
          sums,
          matrix: { data: a, stride: 16, ...sides },
          corner: { row: 0, column: 0 },
        });
        yield* sums.store({ data: c, stride: 16, ...sides }, { row: 0, column: 0 }, yield* sums.values(total));
      });
      const c = yield* device.zeros(array(f32), 256);
      const a = yield* device.buffer(
        array(f16),
        range(512).map((at) => (at < 256 ? 1 : 2)),
      );
      yield* device.dispatch(kernel, { a, c }, { workgroups: 1 });
      return [...(yield* c.read())];
    }),
  )();

test('rows before a matrix are zeros', async () => {
  const outcome = await outcomeOf(function* ({ tile, sums, matrix }) {
    const x = yield* staged(tile, matrix, { row: K.workgroupId.x.sub(8), column: 0 });
    return yield* sums.multiply(x, x);
  });
  expect(outcome).toMatchObject({ right: range(256).map((at) => (at < 128 ? 0 : 8)) });
});

test.each([16, undefined])(
  'a fill with %s rows takes the batch that it is given, and zeros past the last',
  async (rows) => {
    const filled = (count) =>
      outcomeOf(function* ({ tile, sums, matrix, corner }) {
        const batches = [{ index: 1, count, stride: 256 }];
        yield* tile.fill({ ...matrix, rows, batches }, corner);
        yield* K.commitCopies();
        yield* K.waitCopies(0);
        yield* K.barrier();
        return yield* sums.multiply(tile, tile);
      });
    expect(await filled(2)).toMatchObject({ right: Array(256).fill(64) });
    expect(await filled(1)).toMatchObject({ right: Array(256).fill(0) });
  },
);

test('a wide load gives zeros past columns that are counted at run time', async () => {
  const outcome = await outcomeOf(({ sums, matrix, corner }) =>
    sums.from(sums.load({ ...matrix, columns: K.workgroupId.x.add(9) }, corner, { width: 4 }).to(f32)),
  );
  expect(outcome).toMatchObject({ right: range(256).map((at) => (at % 16 < 9 ? 1 : 0)) });
});

test.each([
  [
    'a wide store past columns that are counted at run time',
    /pipeline\.test\.ts:\d+.*a width of 2 does not divide the matrix's columns/,
    function* ({ sums, matrix, corner, c }) {
      const to = { ...matrix, data: c, columns: K.workgroupId.x.add(9) };
      yield* sums.store(to, corner, yield* sums.block(sums.zeros), { width: 2 });
      return sums.zeros;
    },
  ],
  [
    'two operands in one tile',
    /The operands x and y are copied to one tile/,
    ({ tile, sums, matrix, corner }) => {
      const operands = { x: copied(tile, matrix, () => corner), y: copied(tile, matrix, () => corner) };
      return pipeline(2, operands, sums.zeros, (before, { x, y }) => sums.multiply(x, y, before));
    },
  ],
  [
    'another stage, in the body',
    /outside its step/,
    ({ tile, sums, matrix, corner }) =>
      pipeline(2, { x: copied(tile, matrix, () => corner) }, sums.zeros, (before, { x }, step) =>
        sums.multiply(x, tile.stage(step), before),
      ),
  ],
  [
    'a stage, after the pipeline',
    /outside its step/,
    function* ({ tile, sums, matrix, corner }) {
      yield* pipeline(2, { x: copied(tile, matrix, () => corner) }, sums.zeros, (before, { x }) =>
        sums.multiply(x, x, before),
      );
      return yield* sums.multiply(tile, tile);
    },
  ],
  [
    'a tile that has been staged again',
    /outside its step/,
    function* ({ tile, sums, matrix, corner }) {
      const first = yield* staged(tile, matrix, corner);
      return yield* sums.multiply(first, yield* staged(tile, matrix, corner));
    },
  ],
  [
    "a step's tile, kept for later",
    /outside its scope/,
    function* ({ tile, sums, matrix, corner }) {
      const kept = [];
      yield* pipeline(
        2,
        { x: copied(tile, matrix, () => corner) },
        sums.zeros,
        (before, { x }) => (kept.push(x), sums.multiply(x, x, before)),
      );
      return yield* sums.multiply(kept[0], kept[0]);
    },
  ],
  [
    'a corner that differs between invocations',
    /reach this tile load alike/,
    function* ({ tile, sums, matrix }) {
      const x = yield* staged(tile, matrix, { row: K.localIndex, column: 0 });
      return yield* sums.multiply(x, x);
    },
  ],
])('reports %s', async (_, message, body) => {
  expect(await outcomeOf(body)).toMatchObject({ left: { message: expect.stringMatching(message) } });
});
