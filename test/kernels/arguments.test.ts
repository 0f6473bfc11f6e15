import { array, bf16, f16, f32, Gpu, memoised, pickTiling, run, runPromise, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import * as kernels from 'isokernel/kernels';
import { expect, test, vi } from 'vitest';

/** Calls a kernel on buffers of `[element, values]`, and gives `y` or the failure's message. */
async function call(name: string, contents, options) {
  const outcome = await run(cpu())(
    Gpu.withDevice(function* (device) {
      const buffers = {};
      for (const [key, [element, values]] of Object.entries(contents))
        buffers[key] = yield* device.buffer(array(element), values);
      yield* kernels[name](device, buffers, options);
      return [...(yield* buffers.y.read())];
    }),
  )();
  return outcome._tag === 'Right' ? outcome.right : `${outcome.left.tag}: ${outcome.left.message}`;
}

/** A refusal, led by the line of the call. */
const refusal = (message: string) => new RegExp(`^invalid-argument: \\S*arguments.test.ts:13:\\d+: ${message}`);

const six = [1, 2, 3, 4, 5, 6];
const y = [f32, [0, 0, 0, 0]];
const sizes = { m: 2, k: 3, n: 2 };
const names = Object.keys(kernels).filter((name) => 'family' in kernels[name]);

test.each(names)('%s refuses an option that it does not have', async (name) => {
  expect(await call(name, {}, { lenght: 1 })).toMatch(refusal(`${name}: it has no option "lenght"`));
  expect(await call(name, {}, null)).toMatch(refusal(`${name}: it takes an object of options`));
});

test.each(names)('%s refuses a buffer that it does not take', async (name) =>
  expect(await call(name, { value: y }, {})).toMatch(refusal(`${name}: it has no buffer "value"`)),
);

test('an epilogue is known by the expression that it builds, and not by its identity', async () => {
  let gain = 1;
  const epilogue = (sum, { row }) => sum.mul(gain).add(row.to(f32));
  const buffers = { w: [f16, six], x: [f16, six], y };
  for (const split of [1, 2])
    for (gain of [1, 2])
      expect(await call('tensorMatmul', buffers, { ...sizes, epilogue, tiling: { split } })).toEqual(
        [14, 32, 32, 77].map((sum, i) => gain * sum + (i >> 1)),
      );
  const byColumn = (sum, { column }) => sum.mul(2).add(column.to(f32));
  expect(await call('tensorMatmul', buffers, { ...sizes, epilogue: byColumn })).toEqual([28, 65, 64, 155]);
});

test.each([bf16, f16, f32])('weights in an array of %s need no name', async (element) => {
  const w = [element, six];
  expect(await call('matmul', { w, x: [f32, six], y }, sizes)).toEqual([14, 32, 32, 77]);
  expect(await call('tensorMatmul', { w, x: [f16, six], y }, sizes)).toEqual([14, 32, 32, 77]);
  expect(await call('matvec', { w, x: [f32, six], y }, { m: 2, k: 3 })).toEqual([14, 32, 0, 0]);
  expect(await call('embed', { table: w, ids: [u32, [1]], y }, { rows: 2, columns: 3 })).toEqual([4, 5, 6, 0]);
});

test.each([
  [
    'matmul',
    { w: [f32, six], x: [f32, six], y },
    { ...sizes, weights: 'F16' },
    'weights is F16, and w is an array of f32',
  ],
  ['matvec', { w: [bf16, six], x: y, y }, { m: 2, k: 3, weights: 'F16' }, 'w is an array of bf16'],
  ['matmul', { w: [u32, six], x: [f32, six], y }, sizes, 'weights must say what it holds'],
  ['matmul', { w: [f32, six], x: [u32, six], y }, sizes, 'x must be an array of f32'],
  ['tensorMatmul', { w: [f16, six], x: [f16, six], y, bias: [u32, six] }, sizes, 'bias must be an array of f32'],
  [
    'tensorMatmul',
    { w: [f32, six], x: [f16, six], y },
    { ...sizes, wTransposed: true },
    'only F16 weights can be transposed',
  ],
  ['softmax', { x: [u32, six], y }, { rows: 1, columns: 2 }, 'x must be an array of f32'],
  ['embed', { table: [f32, six], ids: [f32, [1]], y }, { rows: 2, columns: 3 }, 'ids must be an array of u32'],
  ['reduce', { x: [f32, six], y }, { length: 2, dimensions: [2] }, 'length or dimensions, not both'],
  ['gather', { x: y, indices: y, y }, {}, 'indices must be an array of u32'],
  ['matvec', { w: [f32, six], x: y, y }, { m: 2 }, 'k must be a whole number'],
  ['transpose', { x: y, y }, { rows: 2, columns: 2, tiling: { side: 3 } }, 'transpose cannot run'],
  ['scan', { x: y, y }, { tiling: { size: 4 } }, 'tilings have no "size"'],
])('%s refuses what would be silently wrong (%#)', async (name, contents, options, message) =>
  expect(await call(name, contents, options)).toMatch(refusal(`.*${message}`)),
);

test('a reduction takes a length', async () => {
  expect(await call('reduce', { x: [f32, six], y: [f32, [0]] }, { length: 3 })).toEqual([6]);
  expect(await call('argmax', { x: [f32, six], y: [u32, [0]] }, { length: 3 })).toEqual([2]);
});

test('bf16 is folded as it is, or in f32', async () => {
  expect(await call('reduce', { x: [bf16, [256, 1]], y: [f32, [0]] }, {})).toEqual([257]);
  expect(await call('scan', { x: [bf16, [-3, 2, -1]], y: [bf16, [0, 0, 0]] }, { operator: 'max' })).toEqual([-3, 2, 2]);
});

test('a tiling may be given in part', async () =>
  expect(await call('scan', { x: [f32, [1, 2, 3, 4]], y }, { tiling: { rounds: 1 } })).toEqual([1, 3, 6, 10]));

test("a family's shortlist is ranked once for a shape and a device", async () => {
  const shortlist = vi.fn(kernels.softmax.family.shortlist);
  const counted = { ...kernels.softmax.family, shortlist };
  const { abilities } = await runPromise(
    cpu(),
    Gpu.withDevice((device) => Gpu.of({ abilities: device.abilities })),
  );
  const pick = (columns: number) => pickTiling(counted, { rows: 1, columns }, abilities);
  expect([pick(4), pick(64), pick(4)].map(({ team }) => team)).toEqual([32, 16, 32]);
  expect(shortlist).toHaveBeenCalledTimes(2);
});

test('a flag that is no boolean is refused', async () =>
  expect(await call('scan', { x: y, y }, { exclusive: 'false' })).toMatch('exclusive must be true or false'));

test('a fold converts its elements only where that keeps their sum or their order', async () => {
  const [halves, signed, one] = [
    [f32, [0.5, 0.5]],
    ['i32', [-1, 2]],
    [u32, [0]],
  ];
  expect(await call('reduce', { x: halves, y: one }, {})).toMatch('f32 elements do not all fit in u32');
  expect(await call('reduce', { x: signed, y: one }, { operator: 'max' })).toMatch('i32 elements do not all fit');
  expect(await call('reduce', { x: signed, y: one }, {})).toEqual([1]);
  expect(await call('reduce', { x: halves, y: one }, { map: (x) => x.ceil().to(u32) })).toEqual([2]);
});

test('memoised tells arguments apart by content, as they were, and keeps the last 256', () => {
  const build = vi.fn((..._: unknown[]) => ({}));
  const remembered = memoised(build);
  const distinct = () => [
    0,
    -0,
    NaN,
    null,
    undefined,
    Infinity,
    0n,
    '0',
    [],
    [0],
    {},
    { a: undefined },
    { b: undefined },
  ];
  const results = distinct().map((each) => remembered({ each }));
  expect(distinct().map((each) => results.indexOf(remembered({ each })))).toEqual(results.map((_, i) => i));
  const changing = { size: 1 };
  const first = remembered(changing);
  changing.size = 2;
  expect(remembered(changing)).not.toBe(first);
  for (const each of [new Map(), () => 1]) expect(() => remembered({ each })).toThrow(/plain data/);
  for (let i = 0; i < 256; i++) expect([remembered(i), remembered({ size: 1 })][1]).toBe(first);
  expect(remembered({ each: 0 })).not.toBe(results[0]);
});
