import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import {
  array,
  type Executor,
  executor,
  f32,
  globalId,
  Gpu,
  gpuError,
  input,
  kernel,
  make,
  output,
  runPromise,
  sampledTexture,
  storageTexture,
  u32,
  when,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { check, showReport, tune } from 'isokernel/laws';
import { trace } from 'isokernel/trace';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fillBuffers } from '../../laws/sampled.js';
import { backends, gpus } from '../support/backends.js';
import { dot, product } from './families.js';
import { pretendGpu } from './pretend.js';

describe('the first law', () => {
  const third = kernel({ workgroup: [8], bindings: { x: input(array(f32)), y: output(array(f32)) } }, ({ x, y }) =>
    when(globalId.x.lt(y.length), y.at(globalId.x).store(x.at(globalId.x).div(3))),
  );
  /** A device whose every result is so many units in the last place off. */
  const sloppy = (ulps: number) =>
    pretendGpu({
      afterDispatch: (words) => words.forEach((_, i) => (words[i]! += ulps)),
    });

  test("allows a device WGSL's error and no more", async () => {
    expect((await check(third, { on: [sloppy(2)], cases: 6 })).laws.device).toMatchObject({ undecided: 0, failed: 0 });
    const { failures, tilings } = await check(third, { on: [sloppy(8)], budget: 3e6 });
    expect(failures[0]).toMatchObject({
      law: 'device',
      backend: 'pretend',
      shape: { n: 1 },
      findings: [{ kind: 'mismatch' }],
    });
    expect(tilings.map(({ backend, ok }) => [backend, ok])).toEqual([
      ['cpu', true],
      ['pretend', false],
    ]);
  });

  test('a write outside the binding shows in the guard space', async () => {
    const report = await check(third, { on: [pretendGpu({ overrun: true })], budget: 3e6 });
    expect(report.failures[0]!.message).toMatch(/memory beside y, outside its binding, was written/);
  });

  test('textures are drawn and compared too', async () => {
    const bindings = { source: sampledTexture(f32), target: storageTexture('rgba8unorm') };
    const dim = kernel({ workgroup: [4, 4], bindings }, function* ({ source, target }) {
      const at = globalId.swizzle('xy');
      yield* when(at.lt(source.size).all(), target.store(at, source.at(at).mul(0.3)));
    });
    const report = await check(dim, { on: gpus.map((gpu) => gpu.executor()), cases: 4 });
    expect(report.failures).toEqual([]);
    expect(report.laws.device.undecided).toBe(0);
  });
});

describe('nothing is skipped in silence', () => {
  test('with no GPU, the report says which law was not run', async () => {
    const report = await check(dot(), { on: [], cases: 2 });
    expect(report.ok).toBe(true);
    expect(showReport(report)).toMatch(/each GPU agrees with the evaluator +not run: there is no GPU/);
    expect(JSON.parse(JSON.stringify(report))).toEqual(report);
  });

  test('with none named, each back end is used or listed', async () => {
    const { devices, skipped } = await check(dot(), { cases: 1, tilings: 1 });
    expect([...devices, ...skipped].map(({ backend }) => backend).sort()).toEqual(['cpu', 'cuda', 'webgpu']);
    expect(devices.map(({ backend }) => backend)).toEqual(expect.arrayContaining(backends.map(({ name }) => name)));
  });

  test('one that is named and missing is an error, and the others are closed', async () => {
    const missing: Executor = executor('missing', {
      otherwise: () => ({ _tag: 'Left', left: gpuError('no-device', 'No card.') }),
    });
    const first = trace(pretendGpu());
    await expect(check(dot(), { on: [first, missing] })).rejects.toMatchObject({ tag: 'no-device' });
    expect(first.counts).toMatchObject({ Open: 1, Close: 1 });
  });

  test('a tiling that does not fit a device is dropped there, and a named device that none fits fails', async () => {
    const some = await check(dot(), { on: [pretendGpu({ invocations: 32 })], cases: 2 });
    expect(some).toMatchObject({
      ok: true,
      dropped: [{ tiling: { size: 64 }, backend: 'pretend', reason: expect.stringMatching(/invocations limit is 32/) }],
    });
    const none = await check(dot(), { on: [pretendGpu({ invocations: 16 })], cases: 2 });
    expect(none.failures[0]!.message).toMatch(/pretend was asked for, and no tiling fits it/);
    expect(showReport(none)).toMatch(/^Broken on pretend: nothing fits it\./);
  });

  test.each([check, tune])('a lost device is blamed on the case that lost it, and on no other', async (perform) => {
    const error = gpuError('device-lost', 'gone');
    let [dispatches, refusals] = [0, 0];
    const fail = ({ tag }) =>
      (dispatches += Number(tag === 'Dispatch')) > 5 &&
      tag !== 'Close' &&
      !tag.startsWith('Free') &&
      ++refusals > 0 &&
      error;
    const report = await perform(dot(), {
      on: [trace(pretendGpu(), { fail })],
      cases: 3,
      shape: { n: { min: 1, max: 500 } },
    });
    expect(report.failures).toMatchObject([{ kind: 'error', message: 'the program failed: gone' }]);
    const [{ shape, tiling, found }] = report.failures;
    expect({ shape, tiling }).toEqual(found);
    expect(report.skipped).toEqual([{ backend: 'pretend', reason: expect.stringMatching(/lost/) }]);
    expect(refusals).toBe(1);
  });

  test('a difference that a wide bound hides is undecided, and too many fail the law', async () => {
    const inHalves = await check(
      {
        ...dot(),
        precision: 'f16',
        specification: (math, { a, b }, { n }) => ({
          y: math.add(
            1,
            math.sum(n, (i) => math.mul(a[i]!, b[i]!)),
          ),
        }),
      },
      {
        on: [],
        tilings: 1,
        shape: { n: { min: 3000 } },
        cases: 3,
        arbitraries: { a: ({ n }) => fc.constant(new Float32Array(n).fill(0.3)) },
      },
    );
    expect(inHalves.failures[0]!.message).toMatch(
      /0 of 3 cases were decided: .* more than 5% .* y is .* sum at .*devices\.test\.ts/,
    );
    expect(showReport(inHalves)).toMatch(/^Broken on cpu: too few cases were decided\./);
  });

  test('an abort closes the devices', async () => {
    const [stop, device] = [new AbortController(), trace(pretendGpu())];
    const onProgress = ({ done }: { done: number }) => done === 1 && stop.abort();
    await expect(check(dot(), { on: [device], cases: 1, signal: stop.signal, onProgress })).rejects.toMatchObject({
      tag: 'aborted',
    });
    expect(device.counts.Close).toBe(1);
  });
});

describe('large runs', () => {
  test('a shape past the budget is checked on GPUs at sampled outputs, or else at sampled workgroups', async () => {
    const options = { at: { shape: { m: 40, k: 40, n: 40 } }, tilings: 1, cases: 1, budget: 1e4 };
    expect((await check(product(), { ...options, on: [pretendGpu()] })).coverage.sampled).toBe(1);
    const { ok, coverage } = await check(product(), { ...options, on: [] });
    expect([ok, coverage.sizes['m']![1]]).toEqual([true, 40]);
    expect(coverage.whole['m']).toBeLessThan(40);
  });

  test('the larger case is only as large as the specification can afford', async () => {
    const copying = kernel({ workgroup: [64], bindings: { x: input(array(f32)), y: output(array(f32)) } }, ({ x, y }) =>
      when(globalId.x.lt(y.length), y.at(globalId.x).store(x.at(globalId.x))),
    );
    const longest = async (isEager: boolean) => {
      const { coverage } = await check(copying, {
        on: [pretendGpu()],
        cases: 1,
        specification(math, { x }) {
          const slowly = (i: number) => Array<number>(200).fill(1).reduce(math.mul, x[i]!);
          return { y: isEager ? [...x.keys()].map(slowly) : slowly };
        },
      });
      return coverage.sizes['n']![1];
    };
    expect(await longest(false)).toBeGreaterThan(100_000);
    expect(await longest(true)).toBeLessThan(2500);
  });

  test.each(backends)('given buffers are judged at their edges on $name', async ({ executor }) => {
    const shape = { m: 67, k: 9, n: 45, pad: 1 };
    const verdictOf = (family: ReturnType<typeof product>) =>
      Gpu.withDevice(function* (device) {
        const { buffers, verify } = yield* fillBuffers(device, family, shape, { samples: 64 });
        yield* family.program(device, buffers, shape, { side: 4, rows: 2 });
        return (yield* verify).outcome;
      });
    expect(await runPromise(executor(), verdictOf(product()))).toBe('passed');
    expect(await runPromise(executor(), verdictOf(product('part of the tile')))).toBe('failed');
  });
});

describe('failures', () => {
  const gather = kernel(
    {
      name: 'gather',
      workgroup: [8],
      bindings: { from: input(array(u32)), x: input(array(f32)), y: output(array(f32)) },
    },
    ({ from, x, y }) =>
      when(globalId.x.lt(y.length), y.at(globalId.x).store(x.at(from.at(globalId.x).add(make(u32, 1))))),
  );
  const indicesUpTo =
    (past: number) =>
    ({ n }: { n: number }) =>
      fc.array(fc.nat(n - past), { minLength: n, maxLength: n });

  test("a user's arbitrary draws valid inputs, and shrinks", async () => {
    const shape = { n: { min: 3, max: 20 } };
    expect((await check(gather, { on: [], budget: 3e6, shape, arbitraries: { from: indicesUpTo(2) } })).ok).toBe(true);
    const [failure] = (await check(gather, { on: [], shape, arbitraries: { from: indicesUpTo(1) } })).failures;
    const indices = JSON.parse(failure!.preview!['from']!) as number[];
    expect(indices.filter((index) => index > 0)).toEqual([indices.length - 1]);
  });

  test('one is saved, fails again from its file, and passes once the kernel is mended', async () => {
    const regressions = mkdtempSync(join(tmpdir(), 'regressions-'));
    onTestFinished(() => rmSync(regressions, { recursive: true }));
    const [saved] = (await check(product('no barrier'), { on: [], tilings: 1, regressions })).failures;
    expect(readdirSync(regressions).map((name) => join(regressions, name))).toEqual([saved!.file]);
    // At k = 1 the fault cannot show, so only the saved case can find it.
    const blind = { on: [], tilings: 1, cases: 1, shape: { k: 1 } };
    expect((await check(product('no barrier'), blind)).ok).toBe(true);
    expect((await check(product('no barrier'), { ...blind, regressions })).failures).toMatchObject([
      { file: saved!.file, shape: saved!.shape },
    ]);
    expect((await check(product('no barrier'), { ...blind, regressions: [saved!.case!] })).ok).toBe(false);
    expect((await check(product(), { ...blind, regressions })).ok).toBe(true);
    await expect(check(product(), { ...blind, regressions: [{ ...saved!.case!, version: 2 as 1 }] })).rejects.toThrow(
      /has version 2/,
    );
    writeFileSync(join(regressions, 'torn.json'), '{"fam');
    await expect(check(product(), { ...blind, regressions })).rejects.toThrow(/torn\.json is not a saved case/);
  });

  test('the text has the element, its interval, the map and the seed', async () => {
    const wrong: ReturnType<typeof dot> = { ...dot(), specification: (math) => ({ y: math.div(1, 3) }) };
    const text = showReport(await check(wrong, { on: [cpu()], seed: 77, tilings: 1 }));
    expect(text).toMatch(/y is 0, where the specification has a value in \[0\.333333\d+, 0\.333333\d+\]/);
    expect(text).toMatch(/wrong +1 of 1 in y\n +x\n[^]*seed +77/);
  });
});
