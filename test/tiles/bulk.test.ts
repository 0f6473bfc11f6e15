/** Pipelines on Hopper's bulk copies. Where there is no card they run on the simulator, which reports a hang. */
import * as K from 'isokernel';
import { Gpu, runPromise } from 'isokernel';
import { cuda } from 'isokernel/cuda';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { standIn } from '../cuda/stand-in.js';
import { hasPtxas, ptxas, ptxOf } from '../ptx/ptxas.js';
import { onNvidia } from '../support/backends.js';
import { multiplied, productKernel, range, type Sizes, type Variant } from './pipelined.js';

const hopper = { tileInvocations: 128 } as K.Abilities;
const textOf = (kernel, options = {}) => ptxOf(kernel, { arch: 'sm_90a', ...options });

/** Gives the text of each module that the products needed. */
async function check(variant: Variant, cases: readonly Sizes[], workgroups = 2) {
  const simulated = onNvidia ? undefined : standIn();
  const program = Gpu.withDevice(function* (device) {
    const kernel = productKernel(device.abilities, variant);
    for (const sizes of cases) {
      const [result, expected] = yield* multiplied(device, kernel, sizes, workgroups);
      expect(result, JSON.stringify(sizes)).toEqual(expected);
    }
  });
  await runPromise(simulated?.executor() ?? cuda(), program);
  return simulated?.texts;
}

describe.each<Variant>([
  { invocations: 128, stages: 1, sums: 'f16' },
  { invocations: 128, stages: 1, overlap: true },
  { invocations: 256, stages: 4, overlap: true, element: 'bf16', sums: 'f16', turns: true },
  { invocations: 128, stages: 3, overlap: true, computed: true },
  { invocations: 128, stages: 2, overlap: true, cluster: 2, sums: 'f16' },
])('a ring of %j', (variant) => {
  test('takes one step, fewer than its stages, several laps, and ragged batches', async () => {
    const n = (variant.cluster ?? 1) * (variant.invocations / 2) - 3;
    const texts = await check(variant, [
      { m: 16, k: 16, n: 16, batches: 1 },
      { m: 24, k: 21, n, batches: 2, pitch: 24 },
      { m: 8, k: 88, n: 5, batches: 3 },
    ]);
    expect(texts?.length ?? 1).toBe(1);
  });

  test('is printed with bulk copies', () => {
    const text = textOf(productKernel(hopper, variant));
    expect(text).toContain('cp.async.bulk.tensor.3d.shared::cluster.global');
    expect(text).not.toContain('cp.async.cg');
    expect(text.includes('multicast')).toBe(variant.cluster === 2);
    expect(text.includes('bar.arrive')).toBe(variant.turns === true);
    expect(text.includes('stmatrix')).toBe(variant.sums === 'f16');
    if (hasPtxas) expect(ptxas(text, '-v')).not.toMatch(/serialized|[1-9]\d* bytes spill/);
  });
});

test("a tile's sums leave during the next tile, whether that has steps enough for them or not", async () => {
  const variant = { invocations: 128, stages: 3, overlap: true, sums: 'f16', columns: 80 } as const;
  await check(
    variant,
    [16, 48].map((k) => ({ m: 88, k, n: 19, batches: 1 })),
    1,
  );
  expect(textOf(productKernel(hopper, variant))).toMatch(/wgmma.wait_group\S* 1;(?:(?!wgmma)[^])*stmatrix/);
});

test('what bulk copies cannot take falls back, one matrix at a time', async () => {
  const variant = { invocations: 128, stages: 3, overlap: true, sums: 'f16', cluster: 2 } as const;
  const texts = await check(variant, [
    { m: 20, k: 24, n: 70, batches: 2 },
    { m: 8, k: 21, n: 70, batches: 2, pitch: 23 },
    { m: 8, k: 0, n: 3, batches: 1 },
  ]);
  const kinds = texts?.map((text) => ['bulk.tensor.3d.shared', 'stmatrix'].map((each) => text.includes(each)));
  if (kinds !== undefined)
    expect(kinds).toEqual([
      [true, true],
      [true, false],
      [false, false],
    ]);
});

test('a grid that is not made of whole clusters runs without them', async () => {
  const texts = await check({ invocations: 128, stages: 2, cluster: 2 }, [{ m: 32, k: 40, n: 70, batches: 1 }], 3);
  expect(texts?.at(-1) ?? '').not.toContain('multicast');
});

test('a matrix that is larger than its buffer is not read past it', async () => {
  const program = Gpu.withDevice(function* (device) {
    const kernel = productKernel(device.abilities, { invocations: 128, stages: 2 });
    const whole = yield* device.buffer(K.array(K.f16), [...Array(128).fill(1), ...Array(128).fill(1000)]);
    const [b, c] = [yield* device.buffer(K.array(K.f16), Array(64).fill(1)), yield* device.zeros(K.array(K.f32), 64)];
    const sizes = { m: 4, k: 16, n: 16, batches: 1, pitch: 16 };
    yield* device.dispatch(kernel, { sizes, a: whole.slice(0, 128), b, c }, { workgroups: 1 });
    return Math.max(...(yield* c.read()));
  });
  expect(await runPromise(onNvidia ? cuda() : standIn().executor(), program)).toBe(16);
});

test.each([1, 2])('rows past a matrix are zeros on every lap, in clusters of %i', async (cluster) => {
  const [side, steps, corners] = [64 * cluster, 5, [0, 64 * cluster, 8, 1280, -8]];
  const bindings = {
    rows: K.uniform(K.u32),
    corners: K.input(K.array(K.u32)),
    a: K.input(K.array(K.f16)),
    sums: K.output(K.array(K.f32)),
  };
  const kernel = K.kernel({ workgroup: [128], bindings, hints: { cluster } }, function* (bound) {
    const method = K.tileMethod(hopper, K.f16);
    const matrix = { data: bound.a, stride: 16 * steps, rows: bound.rows, columns: 16 * steps };
    const left = yield* K.workgroupTile(method, { rows: side, columns: 16, stages: 2 });
    const right = yield* K.workgroupTile(method, { rows: 16, columns: 16, stages: 2 });
    const result = yield* K.accumulator(method, { rows: side, columns: 16 });
    yield* K.forRange(corners.length, function* (pass) {
      const row = yield* K.define(bound.corners.at(pass));
      const operands = {
        x: K.copied(left, matrix, (step) => ({ row, column: step.mul(16) })),
        w: K.copied(right, matrix, (step) => ({ row: 0, column: step.mul(16) })),
      };
      const sums = yield* K.pipeline(steps, operands, result.zeros, (before, { x, w }) =>
        result.multiply(x, w.transposed, before),
      );
      const to = { data: bound.sums, stride: 1, rows: cluster * corners.length * side, columns: 1 };
      const corner = { row: K.workgroupId.x.mul(corners.length).add(pass).mul(side), column: 0 };
      yield* result.store(to, corner, yield* result.block(sums));
    });
  });
  const [rows, simulated] = [side + 11, onNvidia ? undefined : standIn()];
  const expected = range(cluster).flatMap(() =>
    corners.flatMap((first) => range(side).map((row) => (first + row >= 0 && first + row < rows ? 16 * steps : 0))),
  );
  const program = Gpu.withDevice(function* (device) {
    const a = yield* device.buffer(K.array(K.f16), Array(3 * side * 16 * steps).fill(1));
    const sums = yield* device.buffer(K.array(K.f32), Array(expected.length).fill(99));
    const given = yield* device.buffer(K.array(K.u32), new Uint32Array(corners));
    yield* device.dispatch(kernel, { rows, corners: given, a, sums }, { workgroups: cluster });
    return [...(yield* sums.read())];
  });
  expect(await runPromise(simulated?.executor() ?? cuda(), program)).toEqual(expected);
  expect(textOf(kernel)).toMatch(cluster === 1 ? /cp.async.bulk.shared/ : /cp.async.bulk.shared\S*multicast/);
});

test('the text can do without tensor maps', () =>
  expect(textOf(productKernel(hopper, { invocations: 128, stages: 2 }), { tensorMaps: false })).not.toContain('bulk'));

test.each([
  ['too few arrivals', /(mbarrier\.init.*), 8;/g, '$1, 9;', /waits for ever/],
  ['too few bytes', /(expect_tx.*), \S+;/g, '$1, 65536;', /waits for ever/],
  ['a turn that is not passed on', /^ *bar\.arrive.*$/gm, '', /waits for ever/],
  ['a stage that is handed back under its product', /(wgmma\.wait_group\S*) 1/g, '$1 2', /wrong/],
  ['a workgroup that ends before its stores', /cp\.async\.bulk\.wait_group\.read 0;/g, '', /without its source/],
])('the simulator shows %s', async (_, pattern, replacement, message) => {
  const quiet = vi.spyOn(console, 'error').mockReturnValue();
  onTestFinished(() => quiet.mockRestore());
  const { executor, faults } = standIn({ edit: (text) => text.replace(pattern, replacement) });
  const program = Gpu.withDevice(function* (device) {
    const kernel = productKernel(hopper, { invocations: 256, stages: 2, overlap: true, turns: true, sums: 'f16' });
    const [result, expected] = yield* multiplied(device, kernel, { m: 8, k: 64, n: 2, batches: 1 }, 1);
    if (`${result}` !== `${expected}`) faults.push('wrong');
  });
  await K.run(executor())(program)();
  expect(faults.join()).toMatch(message);
});
