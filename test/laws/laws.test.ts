import { array, f32, forRange, Gpu, globalId, inout, input, kernel, output, u32, uniform, when } from 'isokernel';
import { check, showReport } from 'isokernel/laws';
import 'isokernel/vitest';
import { describe, expect, test } from 'vitest';
import { isCaught } from '../../scripts/mutants/caught.js';
import { gpus, onNvidia } from '../support/backends.js';
import { append, attention, dot, norm, product, softmax, subgroupScan, subgroupSum } from './families.js';

const on = gpus.map(({ executor }) => executor());
const budget = 3e6;

describe('correct kernels are decided and pass on every back end', () => {
  test.each([product(), softmax, norm, attention, append, subgroupSum(), subgroupScan])('$name', async (family) => {
    const report = await check(family as never, { on, cases: 8, budget: onNvidia ? 4e6 : 1e6 });
    expect(report.failures, showReport(report)).toEqual([]);
    expect(report.laws.specification).toMatchObject({ undecided: 0, failed: 0 });
    expect(report.laws.findings.passed).toBeGreaterThan(6);
    expect(new Set(report.tilings.map(({ backend }) => backend))).toEqual(
      new Set(['cpu', ...gpus.map(({ name }) => name)]),
    );
    if (gpus.length > 0) expect(report.laws.device.passed).toBeGreaterThan(3 * report.laws.device.undecided);
  });

  test('a dot product of 4096 terms, bit for bit on exact inputs', async () => {
    const report = await check(dot(), { on, shape: { n: 4096 }, cases: 6 });
    expect(report.failures).toEqual([]);
    expect(report.coverage).toMatchObject({ exact: 6, sizes: { n: [4096, 4096] } });
    expect(report.laws.specification.passed).toBeGreaterThan(2 * report.laws.specification.undecided);
  });
});

describe('planted faults are caught and shrunk', () => {
  test('a kernel that fills only part of the tile that the host dispatched for', async () => {
    const report = await check(product('part of the tile'), { on, cases: 4 });
    expect(report.tilings.every(({ tiling, ok }) => ok === (tiling['rows'] === 1))).toBe(true);
    expect(report.failures[0]).toMatchObject({
      law: 'specification',
      tiling: { side: 2, rows: 2 },
      shape: { m: 3, k: 0, n: 1, pad: 0 },
      findings: [{ kind: 'unwritten', buffer: 'y', index: 2 }],
      difference: { element: 'y[2]', wrong: 1, of: 3, map: ['.', '.', 'x'] },
    });
  });

  test('a missing barrier', async () => {
    const [failure] = (await check(product('no barrier'), { on, budget, tilings: 1 })).failures;
    expect(failure).toMatchObject({ law: 'findings', shape: { m: 1, k: 3, n: 1, pad: 0 } });
    expect(failure!.findings[0]).toMatchObject({ kind: 'race', at: { file: expect.stringMatching(/families\.ts$/) } });
    expect(failure!.findings[0]!.related!.line).not.toBe(failure!.findings[0]!.at!.line);
  });

  test('a missing edge guard, whether it writes out of bounds or only into padding', async () => {
    const tight = await check(product('no edge guard'), { on, budget, tilings: 1, shape: { pad: 0 } });
    expect(tight.failures[0]).toMatchObject({ law: 'findings', shape: { m: 1, k: 0, n: 1 } });
    const padded = await check(product('no edge guard'), { on, budget, tilings: 1, shape: { pad: 2 } });
    expect(padded.failures[0]).toMatchObject({ law: 'specification', difference: { element: 'y[1]', cause: 'stray' } });
  });

  test('an f32 sum kept in f16', async () => {
    const report = await check(dot('f16 sum'), { on, budget, tilings: 1 });
    expect(report.failures[0]).toMatchObject({ law: 'specification', shape: { n: 1 } });
    expect(await isCaught(dot('f16 sum'), 1, { budget, tilings: 1, shape: { n: 4096 } })).toBe(true);
  });

  test('one term dropped from 4096, at any seed', async () => {
    for (const seed of [1, 2, 3])
      expect(await isCaught(dot('one term dropped'), seed, { tilings: 1, shape: { n: 4096 }, cases: 1 })).toBe(true);
    const [failure] = (await check(dot('one term dropped'), { on: [], budget, tilings: 1 })).failures;
    expect(failure).toMatchObject({ law: 'specification', shape: { n: 4001 }, difference: { element: 'y' } });
    expect(failure!.preview!['a']).toMatch(/^\[\d{4} zeros, /);
  });

  test('a reduction that assumes subgroups of 32', async () => {
    const report = await check(subgroupSum('assumes 32'), { on: [], budget, tilings: 1 });
    expect(report.failures[0]).toMatchObject({ law: 'specification', subgroupSize: 4, shape: { n: 9 } });
    expect((await check(subgroupSum('assumes 32'), { on: [], tilings: 1, subgroupSizes: [32], cases: 4 })).ok).toBe(
      true,
    );
  });
});

describe('without a specification', () => {
  const unspecified = <F extends object>(family: F): F => ({ ...family, specification: undefined });

  test('tilings are held to the first, within bounds carried across dispatches', async () => {
    const report = await check(unspecified(subgroupSum()), { on, cases: 4 });
    expect(report.failures).toEqual([]);
    expect(report.laws.specification.passed).toBeGreaterThan(8);
    expect(report.coverage.subgroupSizes).toEqual([4, 8, 16, 32, 64, 128]);
    const [failure] = (await check(unspecified(product('part of the tile')), { on: [], cases: 2 })).failures;
    expect(failure!.message).toMatch(/y\[2\] was not written, where the tiling side=2 rows=1 has 0/);
  });

  test('subgroup sizes are held to one another', async () => {
    const [failure] = (await check(unspecified(subgroupSum('assumes 32')), { on: [], budget, tilings: 1 })).failures;
    expect(failure!.message).toMatch(/where the evaluator with subgroups of 32 has/);
  });

  test('an output that varies with the schedule passes in canonical form, and else is undecided, which fails', async () => {
    await expect(unspecified(append)).toHoldParity({ on, cases: 4 });
    const report = await check(
      { ...unspecified(append), canonical: undefined },
      { on, shape: { n: { min: 200 } }, cases: 4 },
    );
    expect(report.ok).toBe(false);
    expect(report.failures.at(-1)!.message).toMatch(/cases were decided: an output varies with the schedule/);
  });

  test('a predicate stands in for it', async () => {
    const plain = { ...unspecified(append), canonical: undefined };
    await expect({
      ...plain,
      holds: ({ count, kept }) => kept.subarray(0, count).every((value) => value % 2 === 1),
    } as typeof append).toHoldParity({ on, cases: 4 });
    const report = await check({ ...plain, holds: ({ count }) => count < 2 || 'two were kept' } as typeof append, {
      on: [],
      tilings: 1,
    });
    expect(report.failures[0]).toMatchObject({ law: 'specification', message: 'two were kept' });
  });
});

describe('bare kernels and programs', () => {
  const bindings = { a: uniform(f32), x: input(array(f32)), y: inout(array(f32)) };
  const saxpy = kernel({ name: 'saxpy', workgroup: [64], bindings }, function* ({ a, x, y }) {
    const i = globalId.x;
    yield* when(
      i.lt(y.length),
      y.at(i).update((old) => a.mul(x.at(i)).add(old)),
    );
  });
  const unguarded = kernel({ workgroup: [64], bindings: { n: uniform(u32), y: output(array(u32)) } }, ({ n, y }) =>
    when(globalId.x.le(n), y.at(globalId.x).store(7)),
  );

  test('a kernel needs no description', () => expect(saxpy).toHoldParity({ on, budget }));

  test('a misspelt option is refused', () =>
    expect(check(saxpy, { specifcation: () => ({}) })).rejects.toThrow(/no option "specifcation".*specification/));

  test('a kernel takes a specification', async () => {
    await expect(saxpy).toHoldParity({
      on,
      budget,
      specification: (math, { a, x, y }) => ({ y: (i) => math.add(math.mul(a, x[i]!), y[i]!) }),
    });
    await expect(saxpy).not.toHoldParity({
      on,
      budget,
      specification: (math, { a, x, y }) => ({ y: (i) => math.sub(math.mul(a, x[i]!), y[i]!) }),
    });
  });

  test('the matcher fails with the report, and a uniform named as a size gets its value', async () => {
    await expect(expect(unguarded).toHoldParity({ on, seed: 5 })).rejects.toThrow(
      /laws\.test\.ts:\d+:\d+: out-of-bounds[^]*shape +n=1\n[^]*n = 1\n[^]*seed +5/,
    );
  });

  test('a kernel that does not end is stopped, and never reaches a GPU', async () => {
    const endless = kernel({ workgroup: [8], bindings: { y: output(array(u32)) } }, ({ y }) =>
      forRange(y.length.sub(1), () => when(globalId.x.eq(0), y.at(0).store(1))),
    );
    const { failures, laws } = await check(endless, {
      on,
      shape: { n: 0 },
      grid: () => ({ workgroups: 1 }),
      stepLimit: 1e4,
    });
    expect(failures[0]!.findings.map(({ kind }) => kind)).toContain('step-limit');
    expect(laws.device.notRun).toBeDefined();
  });

  test('every dispatch of a program is checked, recorded ones too', async () => {
    const program = (last: number) =>
      Gpu.withDevice(function* (device) {
        const [x, y] = [yield* device.buffer(array(f32), [0.1, 0.2, 0.3]), yield* device.zeros(array(f32), 3)];
        const step = yield* device.record(device.dispatch(saxpy, { a: 0.7, x, y }, { invocations: 3 }));
        yield* step.replay();
        yield* device.dispatch(unguarded, { n: last, y: y.as(array(u32)) }, { invocations: 3 });
      });
    const report = await check(program(2), { on });
    expect(report.ok).toBe(true);
    expect(report.laws.specification.notRun).toMatch(/no specification/);
    expect((await check(program(3), { on })).failures[0]!.findings[0]!.kind).toBe('out-of-bounds');
  });
});
