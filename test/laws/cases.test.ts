import { array, executor, f16, f32, family, i32, pickTiling, struct, u32, u64, vec } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { check, type CheckOptions, showReport } from 'isokernel/laws';
import { describe, expect, test } from 'vitest';
import { settingsOf } from '../../interpreters/cpu/settings.js';
import { drawExactInputs } from '../../laws/cases/exact.js';
import { drawInputs } from '../../laws/cases/inputs.js';
import { valuesOf } from '../../laws/cases/values.js';
import { sampleIndices } from '../../laws/compare/expected.js';
import type { BufferDescriptions } from '../../src/family/buffers.js';
import { dot } from './families.js';
import { pretendGpu } from './pretend.js';
import { scalarInfo } from '../../src/types/scalars.js';

const drawn = (descriptions: BufferDescriptions, width?: number) =>
  valuesOf(descriptions, drawInputs(descriptions, { seed: 1, width })) as Record<string, number[]>;

describe('inputs', () => {
  test.each([undefined, 12, 1])('keep to their ranges, member by member (width %s)', (width) => {
    const body = struct({ mass: f32, at: vec(3, f16), kind: i32, id: u64 });
    const { bodies } = drawn(
      { bodies: { input: array(body), length: 200, range: { mass: [0.5, 0.75], kind: [-2, 2] } } },
      width,
    );
    const all = bodies as unknown as { mass: number; at: number[]; kind: number; id: bigint }[];
    expect(all.every(({ mass, at }) => mass >= 0.5 && mass <= 0.75 && at.every((x) => Math.abs(x) <= 1))).toBe(true);
    expect(new Set(all.map(({ kind }) => kind))).toEqual(new Set([-2, -1, 0, 1, 2]));
    expect(all.some(({ id }) => id > 2n ** 60n)).toBe(true);
  });

  test('exact ones for 4096 terms sum alike in any order, have no zero, and are too wide for f16', () => {
    const shape = { n: 4096 };
    const inputs = drawExactInputs(dot() as never, shape, { seed: 1 });
    const { a, b } = valuesOf(dot().buffers(shape), inputs) as Record<'a' | 'b', Float32Array>;
    const terms = [...a].map((value, i) => value * b[i]!);
    const inSingle = (list: number[]) => list.reduce((sum, term) => Math.fround(sum + term));
    expect(inSingle(terms.toSorted((x, y) => x - y))).toBe(terms.reduce((sum, term) => sum + term));
    expect(terms).not.toContain(0);
    expect([...a, ...b].some((value) => scalarInfo.f16.round(value) !== value)).toBe(true);
  });

  test('blocks are valid, and are seen decoded', () => {
    const { w } = drawn({ w: { input: array(u32), blocks: 'Q4_0', length: 96 } });
    expect(w).toHaveLength(96);
    expect(w!.every((weight) => Math.abs(weight) <= 1) && new Set(w).size > 16).toBe(true);
  });

  test('a long buffer is filled to its end', () => {
    const long = { x: { input: array(u32), length: 300_000, range: [1, 1000] } } as const;
    const { x } = valuesOf(long, drawInputs(long, { seed: 1, isBrief: true, endsInPeak: true }));
    expect([0, 1, 1000].map((value) => x.indexOf(value))).toEqual([-1, 299_998, 299_999]);
  });

  test('only the ranges that must be written get sentinels', () => {
    const { y } = drawn({ y: { output: array(u32), values: [1, 2, 3, 4], written: [[1, 3]] } });
    expect([...y!]).toEqual([1, 0xf55af55a, 0xf55af55a, 4]);
  });

  test.each([
    [{ input: array(u32), length: 2, range: [-1, 1] }, /"x": \[-1, 1\] is no range of u32/],
    [{ input: array(f32), length: 1.5 }, /its length must be a whole number/],
    [{ input: array(f32), length: 3, values: [1] }, /it takes 12 bytes, and its values have 4/],
    [{ input: struct({ a: f32 }), range: { b: [0, 1] } }, /names b, which is no member/],
  ] as const)('a bad description is named: %j', (x, message) => expect(() => drawn({ x })).toThrow(message));

  test('samples take in the corners of a matrix', () => {
    const indices = [...sampleIndices(1000 * 777, { samples: 64, seed: 1, columns: 777 })];
    expect(indices).toHaveLength(64);
    expect(indices).toEqual(expect.arrayContaining([0, 776, 999 * 777, 1000 * 777 - 1]));
  });
});

/** A family that runs nothing, and notes what it is asked to run. */
function spy() {
  const seen: Record<string, unknown>[] = [];
  const watched = family({
    name: 'spy',
    shape: { m: {}, k: { multipleOf: 2 }, kind: ['a', 'b'] },
    tiling: { tile: [8, 16, 32, 64], depth: [1, 2, 3, 4, 5] },
    where: ({ m }) => m !== 3,
    buffers: () => ({}),
    work: ({ m, k }) => m * k,
    tiles: (_, { tile }) => ({ m: tile }),
    impossible: (_, { tile, depth }) => (tile * depth > 200 ? 'too deep' : undefined),
    shortlist: () => [
      { tile: 64, depth: 5 },
      { tile: 16, depth: 3 },
    ],
    *program(_device, _buffers, shape, tiling) {
      seen.push({ ...shape, ...tiling });
    },
  });
  const run = async (options: CheckOptions) => ({
    report: await check(watched, { on: [], ...options } as never),
    seen: seen.splice(0),
  });
  return { watched, run };
}

describe('shapes and tilings', () => {
  test('shapes lean to the edges, and keep to the preconditions', async () => {
    const { seen } = await spy().run({ tilings: [{ tile: 16, depth: 1 }], cases: 100 });
    expect(seen.map(({ m }) => m)).toEqual(expect.arrayContaining([0, 1, 15, 16, 17, 32, 13]));
    expect(seen.some(({ m }) => Number(m) >= 4096) && seen.some(({ k }) => Number(k) >= 4096)).toBe(true);
    expect(seen.every(({ m, k }) => m !== 3 && Number(k) % 2 === 0)).toBe(true);
    expect(new Set(seen.map(({ kind }) => kind)).size).toBe(2);
  });

  test('a seed replays, the shortlist goes first, and an impossible tiling is never run', async () => {
    const { run } = spy();
    const { seen, report } = await run({ seed: 9, budget: 3e6, tilings: 12 });
    expect((await run({ seed: 9, budget: 3e6, tilings: 12 })).seen).toEqual(seen);
    expect((await run({ seed: 10, budget: 3e6, tilings: 12 })).seen).not.toEqual(seen);
    expect(report.tilings).toHaveLength(12);
    expect(seen[0]).toMatchObject({ tile: 16, depth: 3 });
    expect(seen.every(({ tile, depth }) => Number(tile) * Number(depth) <= 200)).toBe(true);
  });

  test('the work stays within the budget', async () => {
    const { report } = await spy().run({ tilings: [{ tile: 8, depth: 1 }], budget: 5000 });
    expect(report.coverage.work).toBeGreaterThan(500);
    expect(report.coverage.work).toBeLessThanOrEqual(5000);
  });

  test('where whole tiles are too large, a size still crosses its edge, and the others give way', async () => {
    const seen: { m: number; k: number }[] = [];
    const huge = family({
      name: 'huge',
      shape: { m: {}, k: {} },
      buffers: ({ m, k }) => ({ x: { input: array(u32), length: m * k, values: () => new Uint32Array(m * k) } }),
      tiles: () => ({ m: 2048, k: 1024 }),
      *program(_device, _buffers, shape) {
        seen.push(shape);
      },
    });
    await check(huge, { on: [], seed: 1, cases: 4 });
    expect(Math.max(...seen.map(({ m, k }) => m * k))).toBeLessThanOrEqual(2 ** 20);
    expect(seen.some(({ m, k }) => m > 2048 || k > 1024)).toBe(true);
  });

  test.each([7, 1])('shards of %i tilings add up to the whole sweep', async (tilings) => {
    const { run } = spy();
    const keys = (seen: object[]) => seen.map((each) => JSON.stringify(each)).sort();
    const parts = [];
    for (const index of [1, 2, 3])
      parts.push((await run({ seed: 4, cases: 14, tilings, shard: { index, count: 3 } })).seen);
    expect(parts.every((part) => part.length > 0)).toBe(true);
    expect(keys(parts.flat())).toEqual(keys((await run({ seed: 4, cases: 14, tilings })).seen));
  });

  test('options narrow them', async () => {
    const { seen } = await spy().run({
      budget: 3e6,
      shape: { m: { min: 5, max: 9 }, kind: 'b' },
      tiling: { tile: [8, 16], depth: 2 },
    });
    expect(seen.every(({ m, kind, depth }) => Number(m) >= 5 && Number(m) <= 9 && kind === 'b' && depth === 2)).toBe(
      true,
    );
    expect(new Set(seen.map(({ tile }) => tile))).toEqual(new Set([8, 16]));
  });

  test('a listed tiling gets the first choice of a name that it lacks', async () =>
    expect((await spy().run({ tilings: [{ tile: 16 }], cases: 1 })).seen[0]).toMatchObject({ tile: 16, depth: 1 }));

  test('a tiling that is forced and impossible is an error', async () => {
    const { watched, run } = spy();
    const [{ abilities }, shape] = [settingsOf({}), { m: 1, k: 2, kind: 'a' } as const];
    expect(pickTiling(watched, shape, abilities)).toEqual({ tile: 16, depth: 3 });
    expect(() => pickTiling(watched, shape, abilities, { tile: 64, depth: 4 })).toThrow(/tile=64 depth=4: too deep/);
    expect((await run({ tilings: [{ tile: 64, depth: 4 }], cases: 2 })).report.failures[0]!.message).toMatch(
      /fits no back end: too deep/,
    );
  });

  test.each([
    [{ shape: { n: 1 } }, /there is no n: the names are m, k, kind/],
    [{ shape: { k: 3 } }, /k is 3, not a multiple of 2/],
    [{ tiling: { tile: 9 } }, /tile is 9, not one of 8, 16, 32, 64/],
    [{ tilings: [{ tile: 8, dept: 1 }] }, /should name only tile, depth/],
    [{ subgroupSize: 8 }, /there is no option "subgroupSize". There are .*subgroupSizes/],
    [{ specification: () => ({}) }, /there is no option "specification"/],
    [{ at: { n: 3 } }, /at must be \{ shape, inputs \}/],
    [{ on: [pretendGpu(), pretendGpu()] }, /two executors of the pretend back end/],
    [{ on: [executor('mine', { otherwise: cpu().execute })] }, /mine opens the evaluator/],
    [{ at: { inputs: { w: [] } } }, /there is no buffer "w"/],
    [{ cases: 0 }, /cases must be/],
    [{ shard: { index: 0, count: 2 } }, /shard must be/],
    [{ subgroupSizes: [3] }, /subgroupSizes must be/],
    [{ on: [() => 0] }, /on must be a list of executors/],
  ])('bad options are refused: %j', (options, message) => expect(spy().run(options as never)).rejects.toThrow(message));

  test.each([
    [{ buffers: () => ({ y: { output: array(f32) } }) }, /Cannot fill "y": it needs a length/],
    [{ specification: () => undefined }, /must give an object of outputs/],
    [{ spec: () => ({}) }, /no use for "spec"/],
  ])('a slip that would leave the outputs unchecked is an error: %#', (slip, message) =>
    expect(async () => check(family({ ...dot(), ...slip }), { on: [], cases: 1 })).rejects.toThrow(message),
  );

  test('a program that returns nothing is told so', async () => {
    const { failures } = await check({ ...dot(), program: () => undefined }, { on: [], cases: 1, tilings: 1 });
    expect(failures[0]!.message).toMatch(/must return a program/);
  });

  test('outputs that are compared only between tilings are named', async () => {
    const report = await check({ ...dot(), specification: () => ({}) }, { on: [], cases: 2 });
    expect(showReport(report)).toMatch(/no spec +y: compared only between tilings/);
    expect((await check(dot(), { on: [], cases: 2 })).coverage.unspecified).toEqual([]);
  });

  test('a malformed family is refused', async () => {
    const rest = { name: 'bad', buffers: () => ({}), *program() {} };
    expect(() => family({ ...rest, shape: { n: { min: 5, max: 2 } } })).toThrow(/n has no value from 5 to 2/);
    expect(() => family({ ...rest, tiling: { tile: [] } })).toThrow(/tile has no choices/);
    await expect(check({} as never)).rejects.toThrow(/a family, a kernel or a Gpu program/);
  });
});
