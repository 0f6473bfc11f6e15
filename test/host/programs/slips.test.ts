import { readFileSync } from 'node:fs';
import { array, barrier, discard, elements, f16, f32, globalId, Gpu, inout, kernel, openContext, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { compact, reduce, scan, tensorMatmul } from 'isokernel/kernels';
import { afterAll, expect, test } from 'vitest';

const lines = readFileSync(new URL(import.meta.url), 'utf8').split('\n');
const context = await openContext(cpu());
afterAll(context.close);
const { device } = context;
const [x, y, halves, count] = await context.keep(function* () {
  const zeros = (type, length) => device.zeros(array(type), length);
  return [yield* zeros(f32, 4), yield* zeros(f32, 4), yield* zeros(f16, 4), yield* zeros(u32, 1)];
});
const addOne = kernel({ workgroup: [4], bindings: { x: inout(array(f32)) } }, ({ x }) =>
  x.at(globalId.x).update((old) => old.add(1)),
);
const step = () => device.dispatch(addOne, { x }, { workgroups: 1 });
const [dropped, returned] = [/built and never run: put yield\*/, /return yield\*/];

// The line that each failure must name ends in "here".
// prettier-ignore
const slips: [string, RegExp, () => unknown][] = [
  ['no yield*', dropped, function* () {
    x.write([1, 2, 3, 4]); // here
    return yield* x.read();
  }],
  ['no yield* on a library call', dropped, function* () {
    scan(device, { x, y }); // here
  }],
  ['forEach in a recording', dropped, () => device.record(function* () {
    [x, y].forEach((buffer) => buffer.clear()); // here
  })],
  ['no yield* after many commands', /A command before this line/, function* () {
    for (let pass = 0; pass < 40; pass++) yield* step();
    step();
    yield* x.read(); // here
  }],
  ['a returned command, after many', returned, function* () {
    for (let pass = 0; pass < 40; pass++) yield* step();
    return x.read(); // here
  }],
  ['map in place of flatMap', returned, () =>
    Gpu.map(() => x.clear())(x.read())], // here
  ['an arrow that returns nothing', /must return a program/, () => {
    x.clear(); // here
  }],
  ['an async body', /async function/, async () => {
    await x.clear(); // here
    await x.read();
  }],
  ['await in a host effect', /await does not run a command/, () => Gpu.fromPromise(async () => {
    await x.clear(); // here
  })],
  ['&& in a map', /never used/, () =>
    elements(x).map((v) => (v.gt(0) && v.lt(2)).select(v, 0)).read({ device })], // here
  ['|| in a keep', /a\.or\(b\)/, () =>
    compact(device, { x, y, count }, { keep: (v) => v.lt(0) || v.gt(2) })], // here
  ['?: in an operator', /never used/, () =>
    reduce(device, { x, y }, { operator: { identity: 0, combine: (a, b) => (a.gt(b) ? a : b) } })], // here
  ['|| in an epilogue', /a\.or\(b\)/, () => tensorMatmul(device, { w: halves, x: halves, y }, {
    m: 2, k: 2, n: 2, epilogue: (sum) => (sum.lt(0) || sum.gt(6)).select(0, sum), // here
  })],
];

test.each(slips)('%s fails, with its line and the remedy', async (_, remedy, job) => {
  const message = await context.runPromise(job).then(String, (error) => error.message);
  expect(message).toMatch(remedy);
  expect(lines[Number(/slips\.test\.ts:(\d+)/.exec(message)?.[1]) - 1], message).toMatch(/\/\/ here$/);
});

test('a generator object cannot serve two runs', async () => {
  const steps = (function* () {
    yield* x.clear();
  })();
  const program = Gpu.gen(() => steps);
  await context.runPromise(program);
  await expect(context.runPromise(program)).rejects.toThrow(/second time/);
});

test('await on a command outside any run fails, and an async function can still return a program', async () => {
  await expect(async () => await x.clear()).rejects.toThrow(/await does not run a command/);
  const prepare = async () => Gpu.gen(() => x.clear());
  await context.runPromise(await prepare());
});

test('a failed keep frees what it made', async () => {
  const before = await context.runPromise(device.memoryUsage());
  const keeping = context.keep(function* () {
    const buffer = yield* device.zeros(array(f32), 4);
    buffer.clear();
    return buffer;
  });
  await expect(keeping).rejects.toThrow(dropped);
  expect(await context.runPromise(device.memoryUsage())).toEqual(before);
});

test('programs may be kept, discarded, skipped by a failure, or run by another run', async () => {
  const kept = await context.keep(function* () {
    return { again: [step()] };
  });
  const first = await context.runPromise(function* () {
    const [unused, skipped, inner] = [step(), step(), x.clear()];
    discard(unused);
    // A shader is for a kernel, which need not be built.
    barrier();
    yield* Gpu.fromPromise(() => context.runPromise(inner));
    yield* Gpu.attempt(function* () {
      yield* Gpu.fail('no');
      yield* skipped;
    });
    yield* kept.again[0];
    return (yield* x.read())[0];
  });
  expect(first).toBe(1);
});

test('a command that is yielded by name may run any number of times, or none', async () => {
  for (const passes of [0, 2])
    await context.runPromise(function* () {
      const again = step();
      for (let pass = 0; pass < passes; pass++) yield* again;
    });
  expect((await context.runPromise(x.read()))[0]).toBe(3);
});

test('of runs that interleave, only the one with the slip fails', async () => {
  const job = (forgets: boolean) =>
    function* () {
      if (forgets) x.clear();
      const later = x.read();
      yield* Gpu.fromPromise(async () => undefined);
      yield* later;
    };
  const outcomes = await Promise.allSettled([false, true, false].map((forgets) => context.runPromise(job(forgets))));
  expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
});
