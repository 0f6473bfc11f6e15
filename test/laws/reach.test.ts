import {
  array,
  f16,
  f32,
  family,
  globalId,
  i32,
  inout,
  input,
  kernel,
  localIndex,
  output,
  struct,
  u32,
  when,
  workgroupMemory,
} from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { check, showReport } from 'isokernel/laws';
import { describe, expect, test } from 'vitest';
import { distributions } from '../../laws/cases/distributions.js';
import { drawInputs } from '../../laws/cases/inputs.js';
import { valuesOf } from '../../laws/cases/values.js';
import { isCaught } from '../../scripts/mutants/caught.js';
import * as edges from './corpus/edges.js';
import * as reductions from './corpus/reductions.js';
import * as sizes from './corpus/sizes.js';
import * as values from './corpus/values.js';
import { subgroupSum } from './families.js';
import { pretendGpu } from './pretend.js';

const floats = array(f32);
const bindings = { x: input(floats), y: output(floats) };
const mapping = (f) =>
  kernel({ workgroup: [8], bindings }, ({ x, y }) =>
    when(globalId.x.lt(y.length), y.at(globalId.x).store(f(x.at(globalId.x)))),
  );
const quick = { on: [], seed: 1, cases: 3 };

describe('values', () => {
  const drawn = (descriptions, extreme) =>
    valuesOf(descriptions, drawInputs(descriptions, { seed: 3, extreme: { target: 'all', mild: false, ...extreme } }));

  test.each(distributions)('%s keeps to every range, and is finite without one', (distribution) => {
    const range = { mass: [0.1, 0.3], half: [-0.7, -0.2], index: [3, 9], step: [-2, 2], level: [0, 1] };
    const body = struct({ mass: f32, half: f16, index: u32, step: i32, level: f32, free: f16 });
    const { bodies } = drawn({ bodies: { input: array(body), length: 50, range } }, { distribution });
    for (const [name, [least, greatest]] of Object.entries(range))
      expect(
        bodies.filter((each) => !(each[name] >= least && each[name] <= greatest)),
        name,
      ).toEqual([]);
    expect(bodies.every(({ free, level }) => Number.isFinite(free) && !Object.is(level, -0))).toBe(true);
  });

  test('NaN and infinities come only on request, and into a range only by name', async () => {
    const seen = async (options, range?) => {
      const odd = new Set();
      const specification = (_, { x }) => (x.forEach((value) => Number.isFinite(value) || odd.add(value)), { y: x });
      const report = await check(
        mapping((x) => x),
        { ...quick, cases: 14, budget: 1e5, specification, buffers: () => ({ x: { range } }), ...options },
      );
      expect(report.failures).toEqual([]);
      return odd;
    };
    expect(await seen({})).toEqual(new Set());
    expect(await seen({ nonFinite: true })).toEqual(new Set([NaN, Infinity, -Infinity]));
    expect(await seen({ nonFinite: true }, [0, 1])).toEqual(new Set());
    expect(await seen({ nonFinite: { x: [-Infinity] } }, [0, 1])).toEqual(new Set([-Infinity]));
    await expect(seen({ nonFinite: { z: [NaN] } })).rejects.toThrow(/no buffer "z"/);
    await expect(seen({ nonFinite: { x: [1] } })).rejects.toThrow(/nonFinite must be/);
  });

  test('with no specification, an overflow is a warning, unless a range allows the values', async () => {
    const options = { ...quick, cases: 10, budget: 1e5 };
    const open = await check(
      mapping((x) => x.exp()),
      options,
    );
    expect(open).toMatchObject({
      ok: true,
      warnings: [{ kind: 'non-finite', message: expect.stringMatching(/extreme/) }],
    });
    const ranged = await check(
      mapping((x) => x.log()),
      { ...options, cases: 24, buffers: () => ({ x: { range: [0, 1] } }) },
    );
    expect(ranged.failures[0].findings[0].kind).toBe('non-finite');
  });

  test.each([
    'softmax: the maximum misses the last',
    'RMS norm: no epsilon',
    'deviation: one pass',
    'maximum: starts at -1e9',
    'slope of a ReLU: >= for >',
    'sign bit: a comparison',
    'next multiple: wraps at the top',
    'histogram: the top has no bin',
  ])('the default check catches %s', async (name) => expect(await isCaught(values.wrong[name], 1)).toBe(true));

  test.each([
    'over a threshold: >= for >',
    'masked label: off by one',
    'logarithm rounded up: at a power of two',
    'scaled sum with fast paths: the copy takes the wrong array',
    'two paths by length: neither takes the boundary',
  ])("the kernel's own thresholds and the parameters' identities show %s", async (name) =>
    expect(await isCaught(edges.wrong[name], 1, { budget: 1e7, cases: 30, tilings: 1 })).toBe(true),
  );

  test.each(['maximum by ordered bits: compares with 0', 'online log-sum-exp: starts at -65504'])(
    'rows with nothing above 0 show %s',
    async (name) =>
      expect(
        await isCaught(reductions.wrong[name], 1, { budget: 2e7, cases: 200, tilings: 1, shape: { n: { max: 40 } } }),
      ).toBe(true),
  );

  test('a NaN that becomes an integer is a fault, though the evaluator makes it the specified 0', async () => {
    const at = { shape: { rows: 1, n: 2 }, inputs: { x: [0, 0] } };
    const { failures } = await check(reductions.wrong['quantiser by the greatest size: a row of zeros'], {
      ...quick,
      tilings: 1,
      at,
    });
    expect(failures[0].findings).toMatchObject([
      { kind: 'non-finite', indeterminate: true, message: expect.stringMatching(/from a NaN that div made/) },
    ]);
  });

  test.each(['softmax', 'deviation', 'saturating cast'])('a right %s passes every distribution', async (name) => {
    const report = await check(values.right[name], { ...quick, tilings: 1, cases: 50, budget: 2e5 });
    expect(report.verdict, showReport(report)).toBe('holds');
    expect(report.coverage.distributions.length).toBeGreaterThan(distributions.length / 2);
  });
});

describe('sizes', () => {
  const brief = { ...quick, cases: 10 };

  test('they are drawn from the least that is declared', async () =>
    expect(await isCaught(sizes.wrong['padded rows: the least length alone'], 1)).toBe(true));

  test('a tile squared is passed', async () =>
    expect(await isCaught(sizes.wrong['offsets of tiles: no carry between tiles'], 1, { ...brief, budget: 2e7 })).toBe(
      true,
    ));

  test.each([
    ['sum in rounds: a whole last round is empty', 2 ** 14],
    ['maximum in two levels: two tiles of tiles', 2 ** 16 + 99],
  ])('a second level meets its own edge, and the extremes lie past it: %s', async (name, max) =>
    expect(await isCaught(reductions.wrong[name], 1, { ...brief, budget: 2e7, shape: { n: { max: max + 99 } } })).toBe(
      true,
    ),
  );

  test('the greatest is reached through sampled workgroups, and the headline says so', async () => {
    const options = { ...brief, budget: 1e7, shape: { n: { max: 2 ** 19 } } };
    const { headline } = await check(sizes.right['reverse'], options);
    expect(headline).toMatch(/^the laws hold: 1 of 1 tiling; n 0 to 524288 of 0 to 16777216 \(sampled past \d+\)$/);
    expect(await isCaught(sizes.wrong['reverse: an index of 16 bits'], 1, options)).toBe(true);
  });

  test('what sampled workgroups made from skipped ones is not judged, though the output ends inside a word', async () => {
    const halves = array(f16);
    const narrowing = kernel({ workgroup: [16], bindings: { x: input(floats), y: output(halves) } }, ({ x, y }) =>
      when(globalId.x.lt(y.length), y.at(globalId.x).store(x.at(globalId.x).to(f16))),
    );
    const copying = mapping((x) => x);
    const twoSteps = family({
      name: 'two steps',
      shape: { n: {} },
      buffers: ({ n }) => ({ x: { input: floats, length: n, range: [1, 2] }, y: { output: halves, length: n } }),
      *program(device, { x, y }, { n }) {
        const between = yield* device.zeros(floats, n);
        yield* device.dispatch(copying, { x, y: between }, { invocations: n });
        yield* device.dispatch(narrowing, { x: between, y }, { invocations: n });
      },
      specification: (_, { x }) => ({ y: (i) => x[i] }),
    });
    const { failures, headline } = await check(twoSteps, { ...quick, budget: 1e5, at: { shape: { n: 40_001 } } });
    expect(failures).toEqual([]);
    expect(headline).toMatch(/40001 .*sampled/);
  });

  test('a lone size that stops at 1024 or less always meets its greatest', async () => {
    const options = { ...brief, budget: 1e7, shape: { n: { max: 1000 } } };
    const { headline } = await check(
      mapping((x) => x),
      options,
    );
    expect(headline).toMatch(/n 0 to 1000 as declared/);
  });

  test('a reduction is run whole just past where its grid stops growing', async () => {
    const capped = { ...brief, budget: 1e7, shape: { n: { max: 2 ** 19 } } };
    expect(await isCaught(sizes.wrong['count on a capped grid: 4096 workgroups and no stride'], 1, capped)).toBe(true);
  });

  test('a specification that is quadratic in plain JavaScript is not taken far', async () => {
    const lengths = [];
    const specification = (_, { x }) => (
      lengths.push(x.length),
      { y: x.map((value) => x.find((other) => other === value)) }
    );
    const options = { ...brief, budget: 2e7, buffers: () => ({ x: { range: [1, 1] } }), specification };
    expect(
      (
        await check(
          mapping((x) => x),
          options,
        )
      ).ok,
    ).toBe(true);
    expect(Math.max(...lengths)).toBeLessThan(20_000);
  });

  test('nor is an array of objects, though the kernel reads one of them', async () => {
    const points = array(struct({ mass: f32 }));
    const first = kernel({ workgroup: [1], bindings: { x: input(points), y: output(floats) } }, ({ x, y }) =>
      y.at(0).store(x.at(0).mass),
    );
    const lengths = [];
    const { ok } = await check(first, {
      ...brief,
      budget: 2e7,
      shape: { n: { min: 1 } },
      buffers: () => ({ y: { length: 1 } }),
      grid: () => ({ workgroups: 1 }),
      specification: (_, { x }) => (lengths.push(x.length), { y: [x[0].mass] }),
    });
    expect(ok).toBe(true);
    expect(Math.max(...lengths)).toBeLessThan(2 ** 18);
  });

  test('a grid over the limit fails at the least such shape, unless it is ruled out', async () => {
    const overflowing = sizes.wrong['grid-stride loop: a grid over the limit'];
    expect((await check(overflowing, quick)).failures).toMatchObject([
      { kind: 'error', shape: { n: 65535 * 64 + 1 }, message: expect.stringMatching(/cannot be dispatched.*`max`/) },
    ]);
    expect((await check({ ...overflowing, shape: { n: { max: 65535 * 64 } } }, quick)).ok).toBe(true);
  });

  test('beside other sizes, one with no max need not reach 2^24', async () => {
    const source = readWgsl(`@group(0) @binding(0) var<storage, read_write> y: array<f32>;
      @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { if all(id == vec3u()) { y[0] = 1; } }`);
    const tiled = (tile) => ({
      name: 'tiled',
      tiling: {},
      shape: { m: { min: 1 }, n: { min: 1 } },
      buffers: ({ m, n }) => ({ y: { output: floats, length: m * n } }),
      program: (device, buffers, { m, n }) =>
        device.dispatch(source, buffers, { workgroups: [Math.ceil(m / tile), Math.ceil(n / tile)] }),
    });
    expect((await check(tiled(8), quick)).ok).toBe(true);
    expect((await check(tiled(1), quick)).failures[0].shape).toEqual({ m: 65536, n: 1 });
  });

  const staging = (extra) =>
    family({
      name: 'staging',
      shape: { n: { min: 1, max: 20_000 } },
      tiling: { isStaged: [true, false] },
      buffers: () => ({ y: { output: floats, length: 1 } }),
      program: (device, buffers, { n }, { isStaged }) =>
        device.dispatch(
          kernel({ workgroup: [1], bindings: { y: output(floats) } }, function* ({ y }) {
            const tile = yield* workgroupMemory(array(f32, isStaged ? 4 * n : 1));
            yield* tile.at(0).store(1);
            yield* y.at(0).store(yield* tile.at(0).load());
          }),
          buffers,
          { workgroups: 1 },
        ),
      ...extra,
    });

  test('a case that one tiling cannot take is reported, and one that none can is a failure', async () => {
    const some = await check(staging({}), { ...quick, cases: 5 });
    expect(some).toMatchObject({ ok: true, unfit: [{ tiling: { isStaged: true }, backend: 'cpu', cases: 1 }] });
    expect(showReport(some)).toMatch(/not run +1 case, such as n=409\d isStaged=true on cpu/);
    const none = await check(staging({ tiling: { isStaged: [true] } }), { ...quick, cases: 5 });
    expect(none.failures[0].message).toMatch(/a declared shape cannot be dispatched/);
  });

  test('an at that never ran is a failure', async () => {
    const picky = staging({
      impossible: ({ n }) => (n === 77 ? 'it dislikes 77' : undefined),
      typical: () => ({ n: 1 }),
    });
    const { failures } = await check(picky, { ...quick, at: { shape: { n: 77 } } });
    expect(failures).toMatchObject([{ kind: 'unfit', message: 'at n=77 never ran: it dislikes 77' }]);
    const large = { ...quick, budget: 1e5, at: { shape: { n: 130_000 } } };
    expect((await check(sizes.right['sum in two levels'], large)).failures[0].message).toMatch(
      /never ran: .* Raise `budget`/,
    );
  });
});

describe('the verdict', () => {
  test('with no specification and no GPU, it is that results were not checked', async () => {
    const copying = mapping((x) => x);
    const alone = await check(copying, quick);
    expect(alone).toMatchObject({ ok: true, verdict: 'unchecked' });
    expect(showReport(alone)).toMatch(/: no fault was found, and results were not checked: n \d+ to \d+ of 0 to /);
    expect((await check(copying, { ...quick, on: [pretendGpu()] })).headline).toMatch(
      /^the laws hold, with no specification/,
    );
    expect((await check(copying, { ...quick, specification: () => ({ y: () => null }) })).verdict).toBe('unchecked');
  });

  test('a case that nothing can vary is run once', async () => {
    const given = { on: [], seed: 1, shape: { n: 2 }, buffers: () => ({ x: { values: [1, 2] } }) };
    expect(
      (
        await check(
          mapping((x) => x),
          given,
        )
      ).coverage.cases,
    ).toBe(1);
  });

  test('a kernel that writes nothing is broken, and one that writes what was there is not', async () => {
    const storing = (limit) =>
      kernel({ workgroup: [8], bindings: { y: inout(floats) } }, ({ y }) =>
        when(globalId.x.lt(y.length.min(limit)), y.at(globalId.x).store(0)),
      );
    const options = { ...quick, buffers: () => ({ y: { range: [0, 0] } }) };
    expect(await check(storing(0), options)).toMatchObject({
      verdict: 'broken',
      failures: [{ findings: [{ kind: 'unwritten' }] }],
    });
    expect((await check(storing(99), options)).ok).toBe(true);
  });

  test('an accepted finding is counted, and breaks no law', async () => {
    const racing = kernel({ workgroup: [8], bindings: { y: output(array(u32, 1)) } }, ({ y }) =>
      y.at(0).store(localIndex),
    );
    const [{ kind, at }] = (await check(racing, quick)).failures[0].findings;
    const report = await check(racing, { ...quick, accept: [{ kind, line: at.line }] });
    expect(report).toMatchObject({ ok: true, warnings: [], accepted: [{ finding: { kind: 'race' }, cases: 3 }] });
    expect(showReport(report)).toMatch(/accepted +in 3 cases: .*race/);
  });

  test('a path for devices without subgroups is tried', async () => {
    const summing = subgroupSum();
    const lacking = {
      ...summing,
      *program(device, ...rest) {
        if (device.abilities.subgroupSize) yield* summing.program(device, ...rest);
      },
    };
    const { failures } = await check(lacking, { ...quick, tilings: 1, cases: 7, budget: 1e5 });
    expect(failures).toMatchObject([{ kind: 'wrong', withoutSubgroups: true }]);
  });
});
