import { readFileSync } from 'node:fs';
import { either as E } from 'fp-ts';
import * as iso from 'isokernel';
import { array, barrier, bool, checkKernel, choose, discard, f32, fn, fold, forRange, globalId } from 'isokernel';
import { inout, kernel, make, procedure, Shader, showFinding, subgroup, u32, unroll, when } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { expect, test } from 'vitest';

const i = globalId.x;
const lines = readFileSync(new URL(import.meta.url), 'utf8').split('\n');
const build = (body) => kernel({ workgroup: [4], bindings: { x: inout(array(f32)) } }, ({ x }) => body(x));
/** Hands over the body itself, since some slips show only in its text. */
const direct = (body) => kernel({ workgroup: [4], bindings: { x: inout(array(f32)) } }, body); // here

function refusalOf(body): string {
  try {
    return checkKernel(direct(body)).map(showFinding)[0] ?? 'accepted';
  } catch (error) {
    return (error as Error).message;
  }
}

const both = (a, b) => a && b;
const fence = barrier();
const [dropped, returned, unused] = [/built and never run: put yield\*/, /return yield\*/, /never used.*a\.and\(b\)/];
const [carried, noValue] = [/Use variable\(\)/, /no value on the host|This is memory|not its result/];

// The line that each refusal must name ends in "here".
// prettier-ignore
const slips: [string, RegExp, (bindings) => unknown][] = [
  ['no yield*', dropped, function* ({ x }) {
    x.at(i).store(0); // here
    yield* barrier();
  }],
  ['no yield* on a combinator', dropped, function* ({ x }) {
    unroll(2, (k) => x.at(k).store(0)); // here
  }],
  ['no yield* on a generator program', dropped, function* ({ x }) {
    Shader.gen(function* () { yield* x.at(i).store(0); }); // here
  }],
  ['no yield* beside a table', dropped, function* ({ x }) {
    const ways = { one: x.at(i).store(1) };
    if (version.lt(1, 2)) x.at(i).store(0); // here
    yield* ways['one'];
  }],
  ['a variable that holds a forgotten statement', dropped, function* ({ x }) {
    // eslint-disable-next-line @typescript-eslint/no-unused-vars
    const stored = x.at(i).store(0); // here
    yield* fence;
  }],
  ['forEach', dropped, function* ({ x }) {
    [0, 1].forEach((k) => x.at(k).store(0)); // here
  }],
  ['no yield* in a procedure', dropped, ({ x }) => procedure({ parameters: [] }, function* () {
    x.at(0).store(1); // here
  })()],
  ['an arrow that returns nothing', /must return a program/, ({ x }) => when(i.lt(2), () => {
    x.at(i).store(0); // here
  })],
  ['an async body', /async function/, ({ x }) => when(i.lt(2), async () => {
    await x.at(i).store(0); // here
  })],
  ['a returned statement', returned, function* ({ x }) {
    return x.at(i).store(0); // here
  }],
  ['one generator object in two branches', /second time/, function* ({ x }) {
    const steps = (function* () { yield* x.at(i).store(0); })();
    yield* when(i.lt(1), () => steps);
    yield* when(i.gt(2), () => steps); // here
  }],
  ['&&', unused, ({ x }) =>
    when(i.gt(1) && i.lt(4), x.at(i).store(0))], // here
  ['&& in a helper', unused, ({ x }) =>
    when(both(i.gt(1), i.lt(4)), x.at(i).store(0))], // here
  ['||', /a\.or\(b\)/, function* ({ x }) {
    yield* when(i.eq(3), x.at(i).store(1));
    yield* when(i.eq(x.length.sub(4)) || i.eq(2), x.at(i).store(0)); // here
  }],
  ['|| after a name', /a\.or\(b\)/, function* ({ x }) {
    const first = i.eq(0); // here
    yield* when(first || i.gt(2), x.at(i).store(0));
  }],
  ['|| in a function', /a\.or\(b\)/, ({ x }) => when(outside(i), x.at(i).store(0))],
  ['!', /a\.not\(\)/, ({ x }) =>
    when(!i.gt(1), x.at(i).store(0))], // here
  ['?:', unused, ({ x }) =>
    x.at(i).store(i.lt(2) ? 1 : 2)], // here
  ['if on a vote', unused, function* ({ x }) {
    if (yield* subgroup.elect()) yield* x.at(i).store(0); // here
  }],
  ['while', unused, function* () {
    while (i.lt(2)); // here
  }],
  ['Math.max', noValue, ({ x }) =>
    x.at(Math.max(i, 1)).store(0)], // here
  ['< on memory', noValue, function* ({ x }) {
    if (x.at(i) < 4) yield* barrier(); // here
  }],
  ['+ on a statement', noValue, ({ x }) =>
    x.at(i).store(x.at(0).load() + 1)], // here
  ['a let in a branch', carried, function* ({ x }) {
    let value = make(f32, 1);
    yield* when(i.lt(2), function* () {
      value = make(f32, 2); // here
    });
    yield* x.at(i).store(value);
  }],
  ['an array pushed to in a loop', carried, function* ({ x }) {
    const places = [];
    yield* forRange(2, function* () {
      places.push(x.at(i)); // here
    });
    for (const place of places) yield* place.store(1);
  }],
  ['a statement carried out of a branch', carried, function* ({ x }) {
    const later = {};
    yield* when(i.lt(2), function* () {
      later.step = barrier(); // here
    });
    yield* later.step;
    yield* x.at(i).store(1);
  }],
  ['a number assigned in a branch', carried, function* ({ x }) {
    let scale = 1;
    yield* when(i.lt(2), function* () { scale = 2; }); // here
    yield* x.at(i).store(scale);
  }],
  ['a let that only later passes would read', carried, function* ({ x }) {
    let place = i;
    yield* forRange(2, function* () { // here
      yield* x.at(place).store(1);
      place = place.add(4);
    });
  }],
  ['an index that each pass steps', carried, function* ({ x }) {
    let k = 0;
    yield* forRange(2, () => x.at(k++).store(1)); // here
  }],
  ['buffers that each pass swaps', carried, function* ({ x }) {
    let [from, to] = [x.at(0), x.at(1)];
    yield* forRange(2, function* () { // here
      yield* to.store(yield* from.load());
      [from, to] = [to, from];
    });
  }],
  ['a side that each pass flips', carried, function* ({ x }) {
    let side = 0;
    yield* forRange(2, function* () { // here
      yield* x.at(side).store(1);
      side = 1 - side;
    });
  }],
  ['return as an early exit', /returnEarly/, function* ({ x }) {
    yield* when(i.gt(2), function* () { return; }); // here
    yield* x.at(i).store(1);
  }],
  ['a value returned from a branch', /returnEarly/, function* ({ x }) {
    yield* when(i.gt(2), function* () { // here
      yield* x.at(i).store(0);
      return make(f32, 0);
    });
  }],
  ['a method taken to change its value', /a method changes nothing/, function* ({ x }) {
    const sum = make(f32, 0);
    sum.add(1); // here
    yield* x.at(i).store(sum);
  }],
  ['a local generator with no yield*', /put\(\) is called and never run/, function* ({ x }) {
    function* put(k) { yield* x.at(k).store(1); }
    for (const k of [0, 1]) put(k); // here
  }],
  ['two indices', /argument too many/, ({ x }) =>
    x.at(0, 1).store(1)], // here
  ['an index given to store', /argument too many/, ({ x }) =>
    x.at(0).store(0, 1)], // here
  ['a first value beside a type', /variable\(make/, () =>
    iso.variable(u32, 5)], // here
  ['a misspelt bound', /one with "start"/, () =>
    forRange({ start: 1, to: 4 }, () => barrier())], // here
  ['bounds one by one', /a count or/, () =>
    forRange(1, 4, () => barrier())], // here
  ['a bare width', /only width/, () =>
    iso.subgroupReduce(i, 'add', 2)], // here
  ['an unknown operator', /got sum/, () =>
    iso.workgroupReduce(i, 'sum')], // here
  ['whileLoop on an expression', /never changes/, () =>
    iso.whileLoop(i.lt(2), barrier())], // here
  ['a fold that returns nothing', /must return the values/, () =>
    fold(2, i, () => {})], // here
  ['an index in brackets', /got undefined/, ({ x }) =>
    x.at(0).store(x[1])], // here
  ['a number set beside a statement', carried, function* ({ x }) {
    let found = 0;
    yield* when(i.lt(2), function* () { // here
      yield* x.at(i).store(3);
      found = 1;
    });
    yield* x.at(i).store(found);
  }],
  ['a count of passes', carried, function* ({ x }) {
    let passes = 0;
    yield* forRange(3, function* () { // here
      passes++;
      yield* barrier();
    });
    yield* x.at(i).update((old) => old.div(passes));
  }],
  ['a step of 0', /step is 0/, () =>
    forRange({ to: 4, step: 0 }, () => barrier())], // here
  ['a u32 below -1', /to: -1/, () =>
    forRange({ from: 4, to: -2, step: -1 }, () => barrier())], // here
];
const outside = fn({ parameters: [u32], result: bool }, (k) => k.lt(1) || k.gt(2)); // here

test.each(slips)('%s is refused, with its line and the remedy', (_, remedy, body) => {
  const refusal = refusalOf(body);
  expect(refusal).toMatch(remedy);
  expect(lines[Number(/slips\.test\.ts:(\d+)/.exec(refusal)?.[1]) - 1], refusal).toMatch(/\/\/ here$/);
});

test('a statement from outside the kernel is refused if it is returned and never run', () => {
  expect(
    refusalOf(function* () {
      return fence;
    }),
  ).toMatch(returned);
});

test('a slip survives JSON, and the kernel has a hash of its own', () => {
  const right = build((x) => when(i.lt(4), x.at(i).store(0)));
  const wrong = build((x) => when(i.gt(1) && i.lt(4), x.at(i).store(0)));
  expect(iso.hashKernel(wrong)).not.toBe(iso.hashKernel(right));
  expect(E.isLeft(iso.kernelCodec.decode(JSON.parse(JSON.stringify(iso.kernelCodec.encode(wrong)))))).toBe(true);
});

const version = { lt: (a, b) => a < b };

// prettier-ignore
const right: [string, (bindings) => unknown][] = [
  ['a statement that runs later, and twice', function* ({ x }) {
    const step = x.at(i).update((old) => old.add(1));
    yield* fence;
    yield* unroll(2, () => step);
  }],
  ['yield without its star', function* ({ x }) {
    yield x.at(i).update((old) => old.add(2));
  }],
  ['a returned statement that its caller runs', function* ({ x }) {
    yield* yield* Shader.gen(function* () {
      const value = yield* x.at(i).load();
      return x.at(i).store(value.add(2));
    });
  }],
  ['discarded alternatives and conditions', function* ({ x }) {
    const ways = { more: x.at(i).update((old) => old.add(2)), none: when(i.lt(2), x.at(i).store(0)) };
    discard(ways, [i.lt(3)], choose(i.lt(1), x.at(0).load(), x.at(1).load()));
    yield* ways.more;
  }],
  ['a table of statements to pick from', function* ({ x }) {
    const ways = { more: x.at(i).update((old) => old.add(1)), none: when(i.lt(2), x.at(i).store(0)) };
    const never = x.at(i).store(9);
    for (const way of ['more', 'more']) yield* ways[way];
    if (version.lt(2, 1)) yield* never;
  }],
  ['another kernel built on the way', function* ({ x }) {
    const step = x.at(i).update((old) => old.add(2));
    expect(checkKernel(build((y) => y.at(i).store(1)))).toEqual([]);
    expect(checkKernel(build(function* (y) { y.at(i).store(1); }))).toHaveLength(1);
    yield* step;
  }],
  ['a carried condition and a pointer that go unused', function* ({ x }) {
    yield* iso.pointer(x);
    const { sum } = yield* fold(2, { sum: make(f32, 0), seen: make(bool, false) }, ({ sum }, k) => ({ sum: sum.add(1), seen: k.eq(1) }));
    yield* x.at(i).update((old) => old.add(sum));
  }],
  ['a let in an unrolled body, in a block, or declared in its loop', function* ({ x }) {
    let one;
    yield* iso.scope(function* () { one = make(f32, 1); });
    yield* forRange(1, function* () {
      let total = make(f32, 0);
      yield* unroll(2, function* () { total = total.add(one); });
      yield* x.at(i).update((old) => old.add(total));
    });
  }],
  ['a let that each pass starts afresh, and a parameter that is assigned', function* ({ x }) {
    let term;
    yield* forRange(1, function* () {
      term = make(f32, 0);
      term = term.add(1);
      const total = yield* fold(2, make(f32, 0), function* (sum) {
        sum = sum.add(term);
        return sum;
      });
      yield* x.at(i).update((old) => old.add(total));
    });
  }],
  ['a return on the host, a count of builds, and a side that comes back round', function* ({ x }) {
    const [seen, sides] = [new Set(), [0, 1].map(x.at(i).update.bind(x.at(i), (old) => old.add(1)))];
    let [side, builds] = [0, 0];
    seen.add(i.add(1));
    yield* forRange(1, function* () {
      builds++;
      if (version.lt(1, 2)) return;
      yield* x.at(i).store(0);
    });
    yield* forRange(builds, function* () {
      for (let k = 0; k < 2; k++) {
        yield* sides[side];
        side ^= 1;
      }
    });
  }],
  ['a generator whose result one caller drops, and at() given to map', function* ({ x }) {
    const [own] = [i].map(x.at, x);
    function* bump() {
      yield* own.update((old) => old.add(1));
      return own;
    }
    yield* when(i.lt(4), bump);
    yield* when(i.lt(4), function* () { return yield* bump(); });
  }],
  ['|| on the host', function* ({ x }) {
    const [given, isRagged] = [undefined, version.lt(2, 1) || version.lt(3, 1)];
    const inside = (isRagged && i.lt(2)) || given?.lt(1) || given || i.lt(4); // i.lt(1) || i.lt(2)
    yield* when(inside, x.at(i).update((old) => old.add(2)));
  }],
];

test.each(right)('%s is no slip', async (_, body) => {
  const program = iso.compute(direct(body), { x: [1, 2, 3, 4] }, { grid: { workgroups: 1 } });
  expect([...(await iso.runPromise(cpu(), program)).x]).toEqual([3, 4, 5, 6]);
});

test('a map that tests its element in JavaScript is refused', async () => {
  const mapped = (f) => iso.runPromise(cpu(), iso.elements(Float32Array.of(0, 2)).map(f).read());
  const one = make(f32, 1);
  for (const f of [(x) => (x === 0 ? one : x), (x) => x || one, (x, k) => (k ? x : one)])
    await expect(async () => mapped(f)).rejects.toThrow(/slips\.test\.ts:\d+.*[xk]\.eq\(\)/);
  expect([...(await mapped((x) => x.add([0, 1].filter((x) => x === 1).length)))]).toEqual([1, 3]);
});

test('a team that is wider than any subgroup of the device is refused, unless the kernel asks for the size', async () => {
  const reduced = function* (x) {
    yield* x.at(i).store(yield* iso.subgroupReduce(i.to(f32), 'add', { width: 16 }));
  };
  const usual = await iso.runPromise(
    cpu(),
    iso.Gpu.withDevice((device) => iso.Gpu.of(device.abilities)),
  );
  const findings = (kernel, subgroupSize) =>
    checkKernel(kernel, { abilities: { ...usual, subgroupSize } })
      .map(showFinding)
      .join();
  const guarded = build((x) => when(iso.subgroupSize.ge(16), () => reduced(x)));
  expect(findings(build(reduced), { min: 8, max: 8 })).toMatch(/slips\.test\.ts.*more than 8 lanes/);
  expect(findings(build(reduced), undefined)).toMatch(/more than 4 lanes/);
  expect(findings(build(reduced), { min: 16, max: 16 })).toBe('');
  expect(findings(guarded, { min: 8, max: 8 })).toBe('');
});
