import {
  array,
  breakOut,
  choose,
  continueLoop,
  define,
  f32,
  fn,
  fold,
  forRange,
  globalId,
  i32,
  input,
  kernel,
  localId,
  localIndex,
  loop,
  make,
  output,
  privateMemory,
  procedure,
  returnEarly,
  scope,
  switchOn,
  u32,
  unroll,
  variable,
  when,
  whileLoop,
  workgroupCount,
  workgroupId,
} from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryBackend, range } from './harness.js';

onEveryBackend(({ compute, perInvocation }) => {
  test('a shared expression has its value in every arm', async () => {
    const got = await perInvocation(4, u32, function* (i, out) {
      const shared = i.mul(i).add(100);
      yield* when(
        i.lt(2),
        when(i.eq(0), out.store(shared), out.store(shared.add(10))),
        when(i.eq(2), out.store(shared.add(20)), out.store(shared.add(30))),
      );
    });
    expect(got).toEqual([100, 111, 124, 139]);
  });

  test('a variable declared in a loop is fresh on each pass', async () => {
    const got = await perInvocation(3, u32, function* (i, out) {
      yield* forRange(i.add(2), function* (pass) {
        const [count, counts] = [yield* variable(u32), yield* variable(array(u32, 2))];
        yield* count.update((old) => old.add(1));
        yield* counts.at(pass.and(1)).update((old) => old.add(1));
        const [one, another] = [yield* count.load(), yield* counts.at(pass.and(1)).load()];
        yield* out.update((digits) => digits.mul(10).add(one.mul(another)));
      });
    });
    expect(got).toEqual([11, 111, 1111]);
  });

  test('a loaded value does not follow its variable', async () => {
    const got = await perInvocation(2, u32, function* (i, out) {
      const [a, b] = [yield* variable(i.add(1)), yield* variable(i.add(5))];
      const first = yield* a.load();
      const limit = yield* b.load();
      yield* forRange(limit, function* () {
        const [oldA, oldB] = [yield* a.load(), yield* b.load()];
        yield* a.store(oldB);
        yield* b.store(oldA.add(first));
      });
      const before = yield* out.load();
      yield* out.store(1000);
      yield* out.store(before.add((yield* a.load()).mul(100)).add(yield* b.load()));
    });
    expect(got).toEqual([704, 812]);
  });

  test('while, break and continue', async () => {
    const got = await perInvocation(8, u32, function* (i, out) {
      const n = yield* variable(i.add(1));
      yield* whileLoop(
        function* () {
          return (yield* n.load()).ne(1);
        },
        function* () {
          const value = yield* n.load();
          yield* when(value.eq(13), breakOut());
          yield* out.update((steps) => steps.add(1));
          yield* when(value.and(1).eq(0), function* () {
            yield* n.store(value.div(2));
            yield* continueLoop();
          });
          yield* n.store(value.mul(3).add(1));
        },
      );
    });
    expect(got).toEqual([0, 1, 7, 2, 5, 8, 7, 3]);
  });

  test('counted loops: steps, negative bounds, no passes, continue', async () => {
    const got = await perInvocation(3, i32, function* (i, out) {
      const to = i.to(i32).mul(8).sub(6);
      yield* forRange({ from: -5, to, step: 3 }, function* (k) {
        yield* when(k.eq(4), continueLoop());
        yield* out.update((sum) => sum.add(k));
      });
    });
    expect(got).toEqual([0, -6, 1]);
  });

  test('a break in a switch leaves the switch, and a continue its loop', async () => {
    const got = await perInvocation(5, i32, function* (i, out) {
      const add = (amount) => out.update((sum) => sum.add(amount));
      yield* forRange(2, function* () {
        const stopping = function* () {
          yield* when(i.eq(1), breakOut());
          yield* add(10);
        };
        yield* switchOn(
          i.to(i32).sub(1),
          [
            [-1, add(1)],
            [[0, 1], stopping],
            [2, continueLoop()],
          ],
          add(100),
        );
        yield* add(1000);
      });
    });
    expect(got).toEqual([2002, 2000, 2020, 0, 2200]);
  });

  test('fold carries several values at once, and choose runs one arm', async () => {
    const got = await perInvocation(8, u32, function* (i, out) {
      const [fibonacci] = yield* fold(i, [make(u32, 0), make(u32, 1)], ([a, b]) => [b, a.add(b)]);
      yield* out.store(yield* choose(i.lt(7), fibonacci, fibonacci.mul(100)));
    });
    expect(got).toEqual([0, 1, 1, 2, 3, 5, 8, 1300]);
  });

  test('scopes, unrolling and an early return', async () => {
    const got = await perInvocation(3, u32, function* (i, out) {
      yield* unroll([2, 2], (row, column) =>
        scope(function* () {
          const digit = yield* define(i.add(row * 2 + column), { label: 'digit' });
          yield* when(digit.eq(4), returnEarly());
          yield* out.update((digits) => digits.mul(10).add(digit));
        }),
      );
    });
    expect(got).toEqual([123, 123, 23]);
  });

  test('procedures return from inside loops, and see ids and private memory', async () => {
    const got = await perInvocation(4, u32, function* (i, out) {
      const calls = yield* privateMemory(u32);
      const squareOfId = fn({ parameters: [], result: u32 }, () => localIndex.mul(localIndex));
      const firstAbove = procedure({ parameters: [u32], result: u32 }, function* (step) {
        yield* calls.update((count) => count.add(1));
        const value = yield* variable(u32);
        yield* loop(function* () {
          yield* value.update((old) => old.add(step));
          const now = yield* value.load();
          yield* when(now.gt(squareOfId()), returnEarly(now));
        });
        return 0;
      });
      const callsBefore = yield* calls.load();
      yield* firstAbove(1);
      const found = yield* firstAbove(i.add(2));
      yield* out.store(
        found
          .mul(100)
          .add((yield* calls.load()).mul(10))
          .add(callsBefore),
      );
    });
    expect(got).toEqual([220, 320, 820, 1020]);
  });

  test('a long chain of alternatives', async () => {
    const got = await perInvocation(24, u32, (i, out) => {
      const chain = (k) => (k === 20 ? out.store(999) : when(i.eq(k), out.store(k * k), chain(k + 1)));
      return chain(0);
    });
    expect(got).toEqual(range(24).map((i) => (i < 20 ? i * i : 999)));
  });

  test('the ids of a three-dimensional grid', async () => {
    const ids = kernel({ workgroup: [2, 3, 2], bindings: { out: output(array(u32)) } }, function* ({ out }) {
      const digits = [localId.x, localId.y, localId.z, workgroupId.x, workgroupId.y, workgroupId.z, workgroupCount.z];
      const code = digits.reduce((sum, digit) => sum.mul(10).add(digit), localIndex);
      yield* out.at(globalId.z.mul(6).add(globalId.y).mul(4).add(globalId.x)).store(code);
    });
    const expected = range(144).map((i) => {
      const [x, y, z] = [i % 4, Math.floor(i / 4) % 6, Math.floor(i / 24)];
      return Number(
        [(x % 2) + (y % 3) * 2 + (z % 2) * 6, x % 2, y % 3, z % 2, x >> 1, Math.floor(y / 3), z >> 1, 3].join(''),
      );
    });
    expect((await compute(ids, { out: 144 }, { workgroups: [2, 2, 3] })).out).toEqual(expected);
  });

  test('no name becomes code', async () => {
    const names = ['struct', 'from', 'min', '__x', 'größe', 'a */ b', 'line\nbreak;', '1', 'main', '文'];
    for (const some of [names.slice(0, 5), names.slice(5)]) {
      const bindings = { ...Object.fromEntries(some.map((name) => [name, input(f32)])), f32: output(f32) };
      const named = kernel({ name: some.join(), workgroup: [1], bindings }, function* (handles) {
        for (const label of some) {
          const least = fn({ label, parameters: [f32], result: f32 }, (x) => x.min(4));
          const sum = yield* variable(yield* define(least(handles[label]), { label }), { label });
          const term = yield* sum.load();
          yield* handles.f32.update((old) => old.add(term));
        }
      });
      const args = Object.fromEntries(some.map((name, i) => [name, i + 1]));
      expect((await compute(named, { ...args, f32: 0 })).f32).toBe(14);
    }
  });

  test.each([
    [u32, 1, 0xf0000000, 0x70000000, 9],
    [u32, 3, 4, 0xfffffffe, 2],
    [i32, 1, 3, 0x7fffffff, 3],
  ])('a counter of %s from %i to %i by %i wraps', async (type, start, end, stride, passes) => {
    const [from, to, step] = [start, end, stride].map((value) => make(type, value));
    const got = await perInvocation(1, u32, function* (_, out) {
      const counted = yield* fold({ from, to, step }, make(u32, 0), (count) => count.add(1));
      const [counter, count] = [yield* variable(from), yield* variable(make(u32, 0))];
      yield* loop(function* () {
        yield* count.update((before) => before.add(1));
        yield* counter.update((before) => before.add(step));
        yield* when((yield* counter.load()).ge(to), breakOut());
      });
      yield* out.store(counted.mul(100).add(yield* count.load()));
    });
    expect(got).toEqual([101 * passes]);
  });
});
