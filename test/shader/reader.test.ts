import { readFileSync } from 'node:fs';
import { function as F } from 'fp-ts';
import * as iso from 'isokernel';
import { array, checkKernel, choose, elements, f16, f32, fold, forRange, globalId, Gpu, inout } from 'isokernel';
import { kernel, localIndex, make, runPromise, Shader, showFinding, u32, unroll, when } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { afterAll, expect, test } from 'vitest';

const { pipe } = F;
const i = globalId.x;
const lines = readFileSync(new URL(import.meta.url), 'utf8').split('\n');
const build = (body) => kernel({ workgroup: [4], bindings: { x: inout(array(f32)) } }, body);
const context = await iso.openContext(cpu());
afterAll(context.close);
const x = await context.keep((device) => device.buffer(array(f32), [1, 2]));
const onHost = (body) => context.runPromise(body);

function expectRefusal(message, remedy) {
  expect(message).toMatch(remedy);
  expect(lines[Number(/reader\.test\.ts:(\d+)/.exec(message)?.[1]) - 1], message).toMatch(/\/\/ here$/);
}

function* bump(x) {
  yield* x.at(i).update((old) => old.add(1));
}
function* careless(x) {
  yield* bump(x);
  bump(x); // here
}
function* fill(buffer) {
  yield* buffer.write([3, 4]);
}
function* guarded(x, k) {
  const low = k.lt(2);
  yield* when(low, x.at(k).store(0));
  if (low) yield* bump(x); // here
}
const helpers = { bump };
const isEdge = (k) => k.lt(1) || k.gt(2); // here
const seen = [];
const track = (value) => seen.push(value);
const [unstarted, twice, tested, unused] = [/called and never run/, /second time/, /a\.eq\(b\)/, /never used/];

// prettier-ignore
const slips = [
  ['a helper with no yield*', unstarted, function* ({ x }) {
    yield* x.at(i).store(0);
    bump(x); // here
  }],
  ['the same as a member, in a branch', unstarted, ({ x }) => when(i.lt(2), function* () {
    if (seen.length >= 0) helpers.bump(x); // here
  })],
  ['the same in forEach', unstarted, function* ({ x }) {
    const all = [x];
    all.forEach(bump); // here
  }],
  ['the same returned', unstarted, function* ({ x }) {
    function* again() { yield* bump(x); }
    return again(); // here
  }],
  ['the same inside a helper', unstarted, ({ x }) => {
    track(x);
    return careless(x);
  }],
  ['a generator object twice', twice, function* ({ x }) {
    function* again() { yield* bump(x); }
    const steps = again();
    yield* steps;
    yield* steps; // here
  }],
  ['a generator object in a loop', twice, function* ({ x }) {
    function* again() { yield* bump(x); }
    const steps = again();
    for (let k = 0; k < 2; k++) {
      yield* steps; // here
    }
  }],
  ['if on a condition that is also used', tested, function* ({ x }) {
    const low = i.lt(2);
    yield* when(low, x.at(i).store(0));
    if (low) yield* bump(x); // here
  }],
  ['?: on a loaded number', tested, function* ({ x }) {
    const old = yield* x.at(i).load();
    yield* x.at(i).store(old ? 1 : 2); // here
  }],
  ['=== on a built-in', tested, function* ({ x }) {
    if (localIndex === 0) yield* bump(x); // here
  }],
  ["if on a module's index", tested, function* ({ x }) {
    if (i) yield* bump(x); // here
  }],
  ['helpers in a map that is dropped', unstarted, function* ({ x }) {
    yield* bump(x);
    [1, 2].map(() => bump(x)); // here
  }],
  ['=== on a counter', tested, ({ x }) =>
    forRange(2, (k) => x.at(k).store(k === 0 ? 1 : 2))], // here
  ['|| in a helper', tested, function* ({ x }) {
    track(x);
    yield* when(isEdge(i), x.at(i).store(0));
  }],
  ['a dropped fold', unused, function* ({ x }) {
    const sum = make(f32, 0);
    yield* fold(2, sum, function* (total, k) { return total.add(yield* x.at(k).load()); }); // here
    yield* x.at(i).store(sum);
  }],
  ['a dropped choice', unused, function* ({ x }) {
    yield* choose(localIndex.lt(2), localIndex.add(1), localIndex.add(2)); // here
    yield* bump(x);
  }],
  ['if on a condition of a helper', tested, ({ x }) => guarded(x, i)],
  ['a statement in let', /bind in place of/, ({ x }) => pipe(Shader.Do,
    Shader.let('a', () => x.at(i).store(1)))], // here
  ['a generator in map', /flatMap in place of map/, ({ x }) => pipe(Shader.Do,
    Shader.map(function* () { yield* bump(x); }))], // here
  ['brackets', /do not store/, function* ({ x }) {
    yield* x.at(i).addAssign(7);
    x[0] = 1; // here
  }],
];

test.each(slips)('%s is refused in a kernel', (_, remedy, body) => {
  expectRefusal(checkKernel(build(body)).map(showFinding)[0], remedy);
});

test('make refuses undefined, and select a type that its arms lack', () => {
  expect(() => i.lt(2).select(0, make(f32, 1), u32)).toThrow(/reader\.test\.ts.*does not convert f32 to u32/);
  expect(() => make(f32, undefined)).toThrow(/reader\.test\.ts.*got undefined/);
});

const withBias = (bias, offset) =>
  function* ({ x }) {
    const place = offset === 0 ? i : i.add(offset);
    yield* x.at(place).update((old) => (bias ? old.add(bias) : old));
  };
let cached;
const one = () => (cached ??= make(f32, 1));

// prettier-ignore
const right = [
  ['a plain helper that only keeps its argument', function* ({ x }) {
    track(x);
    yield* bump(x);
  }],
  ['a name that hides a generator', function* ({ x }) {
    for (const careless of [track]) careless(x);
    [track].forEach((fill) => { fill(x); });
    yield* when(i.lt(4), () => { return bump(x); });
  }],
  ['a generator object in either arm of an if', function* ({ x }) {
    const steps = bump(x);
    if (seen.length < 0) yield* steps;
    else yield* steps;
  }],
  ['a method of the host that is named as ours are', function* ({ x }) {
    const version = { lt: (other) => other > 2, at: () => undefined };
    if (version.lt(3) && !version.at(0)) yield* bump(x);
  }],
  ['a program that let keeps for later', ({ x }) =>
    pipe(Shader.Do, Shader.let('step', () => x.at(i).addAssign(1)), Shader.flatMap(({ step }) => step))],
  ['an optional built-in', ((lane) => ({ x }) => x.at(lane ? lane : i).addAssign(1))(localIndex)],
  ['optional expressions', withBias(make(f32, 1), make(u32, 0))],
  ['a fold that is run for its stores', function* ({ x }) {
    yield* fold(1, make(f32, 1), function* (step) {
      yield* x.at(i).addAssign(step);
      return step.add(1);
    });
  }],
  ['a constant that a branch caches', function* ({ x }) {
    yield* when(i.lt(4), () => x.at(i).store(one()));
    yield* x.at(i).store(one().add(i.add(1).to(f32)));
  }],
  ['a condition under an empty unroll', function* ({ x }) {
    const low = i.lt(2);
    yield* unroll(0, () => when(low, x.at(i).store(0)));
    yield* bump(x);
  }],
  ['an unrolled arrow that only assigns', function* ({ x }) {
    let sum = make(f32, 0);
    yield* unroll(2, () => { sum = sum.add(0.5); });
    yield* x.at(i).addAssign(sum);
  }],
];

test.each(right)('%s is no slip', async (_, body) => {
  const program = iso.compute(build(body), { x: [1, 2, 3, 4] }, { grid: { workgroups: 1 } });
  expect([...(await runPromise(cpu(), program)).x]).toEqual([2, 3, 4, 5]);
});

const bumping = build(({ x }) => bump(x));

// prettier-ignore
const hostSlips = [
  ['a helper with no yield*', unstarted, function* () {
    fill(x); // here
    return yield* x.read();
  }],
  ['a dropped map', unused, function* (device) {
    const values = elements(x);
    values.map((v) => v.add(1)); // here
    return yield* values.read({ device });
  }],
  ['brackets', /do not write/, function* (device) {
    const y = yield* device.zeros(array(f32), 2);
    y[0] = 1; // here
  }],
  ['an offset for write', /too many/, function* () {
    yield* x.write([7], 1); // here
  }],
  ['a range for read', /too many/, function* () {
    yield* x.read(1, 2); // here
  }],
  ['a start for clear', /too many/, function* () {
    yield* x.clear(1); // here
  }],
  ['two grids', /A grid is either/, function* (device) {
    yield* device.dispatch(bumping, { x }, { workgroups: 1, invocations: 2 }); // here
  }],
  ['the bytes of f32 for f16', /Float32Array are not/, function* (device) {
    yield* device.fromBytes(array(f16), Float32Array.of(1)); // here
  }],
  ['the bytes of doubles', /Float64Array are not/, function* () {
    yield* x.writeBytes(Float64Array.of(1)); // here
  }],
  ['a copy to another type', /does not convert/, function* (device) {
    yield* x.copyTo(yield* device.zeros(array(u32), 2)); // here
  }],
  ['a slice past the end', /Cannot take elements/, function* () {
    yield* x.slice(1, 3).clear(); // here
  }],
  ['a missing binding', /is missing/, function* (device) {
    yield* device.dispatch(bumping, {}, { workgroups: 1 }); // here
  }],
];

test.each(hostSlips)('%s fails a run', async (_, remedy, body) => {
  expectRefusal(await onHost(body).then(String, (error) => error.message), remedy);
});

test('a run may hand a buffer to a plain function, and copy bits on purpose', async () => {
  const bits = await onHost(function* (device) {
    track(x);
    const words = yield* device.fromBytes(array(u32), Float32Array.of(0, 0));
    yield* x.as(array(u32)).copyTo(words);
    return yield* words.read();
  });
  expect([...new Float32Array(bits.buffer)]).toEqual([1, 2]);
});

test('a team that is too wide is refused in a branch, and with no shuffle', async () => {
  const usual = await onHost((device) => Gpu.of(device.abilities));
  const split = ({ x }) => x.at(iso.splitSubgroup(16).lane).store(1); // here
  const reduced = ({ x }) =>
    when(i.lt(64), function* () {
      yield* x.at(i).store(yield* iso.subgroupReduce(i.to(f32), 'add', { width: 16 })); // here
    });
  for (const body of [split, reduced]) {
    const findings = (size) =>
      checkKernel(build(body), { abilities: { ...usual, subgroupSize: { min: size, max: size } } });
    expectRefusal(findings(8).map(showFinding)[0], /more than 8 lanes/);
    expect(findings(16)).toEqual([]);
  }
});

function plusOne(value) {
  value.add(1); // here
  return value;
}

function droppedInBranch(value) {
  if (lines.length > 0) value.mul(2); // here
  return value;
}

test.each([droppedInBranch, (value) => plusOne(value), (value) => plusOne(value.neg()).neg()])(
  'a value that a map drops in a branch or in a helper is refused: %#',
  async (f) => {
    const { message } = await onHost(elements(Float32Array.of(1)).map(f).read()).catch((error) => error);
    expectRefusal(message, /never used/);
  },
);

test("a value that an update's function drops in a branch is refused", () => {
  const built = build(({ x }) =>
    x.at(i).update((old) => {
      if (lines.length > 0) old.sub(1); // here
      return old;
    }),
  );
  expectRefusal(checkKernel(built).map(showFinding).join(), /never used/);
});
