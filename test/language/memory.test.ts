import {
  array,
  atomic,
  barrier,
  commitCopies,
  copyAsync,
  f16,
  f32,
  forRange,
  globalId,
  i32,
  inout,
  input,
  kernel,
  localIndex,
  make,
  mat,
  output,
  pointer,
  struct,
  table,
  u32,
  uniform,
  variable,
  vec,
  waitCopies,
  when,
  workgroupId,
  workgroupMemory,
} from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryBackend, range } from './harness.js';

onEveryBackend(({ compute, perInvocation }) => {
  test('an array of one element is an array, and an unused binding can be bound', async () => {
    const bindings = {
      unused: input(array(f32)),
      one: input(array(f32, 1)),
      spare: uniform(u32),
      out: output(array(f32)),
    };
    const first = kernel({ workgroup: [1], bindings }, ({ one, out }) =>
      out.at(globalId.x).store(one.at(globalId.x).add(out.length.to(f32))),
    );
    expect((await compute(first, { unused: [1], one: [41], spare: 0, out: 1 })).out).toEqual([42]);
  });

  test('an empty array has length 0, behind a header too', async () => {
    const list = struct({ count: u32, items: array(vec(4, f32)) });
    const bindings = { empty: input(array(f32)), none: inout(array(f16)), list: inout(list), out: output(array(u32)) };
    const lengths = kernel({ workgroup: [1], bindings }, function* ({ empty, none, list, out }) {
      for (const [i, each] of [empty, none, list.field('items')].entries()) yield* out.at(i).store(each.length.add(10));
      yield* list.field('count').update((count) => count.add(1));
    });
    const zero = await compute(lengths, { empty: [], none: [], list: { count: 6, items: [] }, out: 3 });
    expect([zero.out, zero.list.count]).toEqual([[10, 10, 10], 7]);
    const some = await compute(lengths, {
      empty: [1],
      none: [1, 2],
      list: { count: 0, items: [[1, 2, 3, 4]] },
      out: 3,
    });
    expect(some.out).toEqual([11, 12, 11]);
  });

  test('vec3 takes 16 bytes in an array, and a scalar fits its tail in a struct', async () => {
    const particle = struct({ position: vec(3, f32), mass: f32, id: u32 });
    const bindings = { particles: input(array(particle)), moments: output(array(vec(3, f32))) };
    const weigh = kernel({ workgroup: [20], bindings }, ({ particles, moments }) => {
      const each = particles.at(localIndex);
      return moments.at(each.field('id')).store(each.field('position').mul(each.field('mass')));
    });
    const particles = range(20).map((i) => ({ position: [i, 1, 2], mass: i + 1, id: 19 - i }));
    const { moments } = await compute(weigh, { particles, moments: 20 });
    expect(moments).toEqual(range(20).map((i) => [(19 - i) * (20 - i), 20 - i, 2 * (20 - i)]));
  });

  test('uniform arrays, matrices and nested structs, in several groups', async () => {
    const settings = struct({ weights: array(f32, 3), inner: struct({ scale: f16 }), turn: mat(2, 2, f32) });
    const bindings = {
      settings: uniform(settings, { group: 2, binding: 7 }),
      bias: uniform(f32),
      out: output(array(f32), { group: 2 }),
    };
    const mixed = kernel({ workgroup: [3], bindings }, function* ({ settings, bias, out }) {
      const copy = yield* variable(settings);
      const weight = yield* copy.field('weights').at(localIndex).load();
      const scale = settings.field('inner').field('scale').to(f32);
      yield* out.at(localIndex).store(
        weight
          .mul(scale)
          .add(settings.field('turn').at(localIndex.min(1)).y)
          .add(bias),
      );
    });
    const args = {
      settings: {
        weights: [1, 2, 3],
        inner: { scale: 0.5 },
        turn: [
          [0, 10],
          [0, 20],
        ],
      },
      bias: 100,
      out: 3,
    };
    expect((await compute(mixed, args)).out).toEqual([110.5, 121, 121.5]);
  });

  test('neighbours store their own f16 without undoing each other', async () => {
    const got = await perInvocation(128, f16, (i, out) => out.store(i.to(f16).mul(0.5).sub(3)));
    expect(got).toEqual(range(128).map((i) => i / 2 - 3));
  });

  test('f16 takes two bytes of workgroup memory on every device', async () => {
    const got = await perInvocation(64, f16, function* (i, out) {
      const tile = yield* workgroupMemory(array(f16, 8192));
      yield* tile.at(i.add(8128)).store(i.to(f16).add(0.5));
      yield* barrier();
      yield* out.store((yield* tile.at(i.xor(8191)).load()).add(yield* tile.at(i).load()));
    });
    expect(got).toEqual(range(64).map((i) => 63.5 - i));
  });

  test('tables and arrays that are values take run-time indices', async () => {
    const got = await perInvocation(3, f32, (i, out) => {
      const pair = table(vec(2, f32), [
        [1, 2],
        [3, 4],
        [5, 6],
      ]).at(i);
      const masked = table(f32, [0, 7, 8, -Infinity]).at(i);
      return out.store(
        pair
          .at(i.and(1))
          .add(masked)
          .add(make(array(f32, 3), 100, pair.x.mul(100), 500).at(i)),
      );
    });
    expect(got).toEqual([101, 311, 513]);
  });

  test.each([u32, i32, f32])('a uniform load of an atomic %s sees every update', async (type) => {
    const count = kernel({ workgroup: [8], bindings: { out: inout(array(type)) } }, function* ({ out }) {
      const total = yield* workgroupMemory(atomic(type));
      yield* forRange(2, function* (round) {
        yield* total.atomicAdd(localIndex.to(type));
        const seen = yield* total.uniformLoad();
        yield* when(seen.eq(56), barrier());
        yield* out.at(round.mul(8).add(localIndex)).store(seen);
      });
    });
    const got = (await compute(count, { out: 16 }, { workgroups: 1 })).out;
    expect(got).toEqual([...Array(8).fill(28), ...Array(8).fill(56)]);
  });

  test('workgroup memory starts as zeros, and barriers order it', async () => {
    const reverse = kernel({ workgroup: [64], bindings: { out: inout(array(u32)) } }, function* ({ out }) {
      const [tile, rounds] = [yield* workgroupMemory(array(u32, 64)), yield* workgroupMemory(u32)];
      yield* when(localIndex.eq(5), rounds.store(workgroupId.x.add(1)));
      yield* tile.at(localIndex).update((zero) => zero.add(globalId.x));
      yield* forRange(yield* rounds.uniformLoad(), function* () {
        const opposite = yield* tile.at(localIndex.xor(63)).load();
        yield* barrier();
        yield* tile.at(localIndex).store(opposite);
        yield* barrier();
      });
      yield* out.at(globalId.x).store(yield* tile.at(localIndex).load());
      yield* barrier('storage');
      const neighbour = yield* out.at(globalId.x.xor(1)).load();
      yield* barrier('storage');
      yield* out.at(globalId.x).store(neighbour);
    });
    expect((await compute(reverse, { out: 192 }, { workgroups: 3 })).out).toEqual(
      range(192).map((i) => i ^ (i >> 6 === 1 ? 1 : 62)),
    );
  });

  test('integer atomics', async () => {
    // The f16 makes a device without that type take the whole buffer as words.
    const totals = struct({
      sum: atomic(u32),
      least: atomic(i32),
      most: atomic(i32),
      bits: array(atomic(u32), 3),
      product: atomic(u32),
      tag: f16,
    });
    const bindings = { totals: inout(totals), winners: inout(atomic(u32)), lock: inout(atomic(u32)) };
    const count = kernel({ workgroup: [32], bindings }, function* ({ totals, winners, lock }) {
      const [i, bits, local] = [globalId.x, totals.field('bits'), yield* workgroupMemory(atomic(u32))];
      yield* local.atomicAdd(i.add(1));
      yield* local.atomicSub(1);
      yield* barrier();
      yield* when(localIndex.eq(0), function* () {
        yield* totals.field('sum').atomicAdd(yield* local.atomicExchange(0));
      });
      yield* totals.field('least').atomicMin(i.to(i32).sub(9));
      yield* totals.field('most').atomicMax(i.to(i32).sub(9));
      yield* bits.at(0).atomicOr(i.and(0x15));
      yield* bits.at(1).atomicAnd(i.and(3).not());
      yield* bits.at(2).atomicXor(i.min(62));
      yield* when(i.eq(7), totals.field('product').atomicStore(99));
      yield* when((yield* lock.atomicCompareExchange(5, 6)).eq(5), winners.atomicAdd(1));
    });
    const start = { sum: 0, least: 0, most: -100, bits: [0, 255, 0], product: 0, tag: 1.5 };
    expect(await compute(count, { totals: start, winners: 0, lock: 5 }, { workgroups: 2 })).toEqual({
      totals: { sum: 2016, least: -9, most: 54, bits: [0x15, 252, 1], product: 99, tag: 1.5 },
      winners: 1,
      lock: 6,
    });
  });

  test('float atomics', async () => {
    const add = kernel({ workgroup: [64], bindings: { sums: inout(array(atomic(f32))) } }, function* ({ sums }) {
      const local = yield* workgroupMemory(atomic(f32));
      yield* local.atomicAdd(0.25);
      yield* sums.at(localIndex.and(1)).atomicAdd(globalId.x.to(f32));
      yield* barrier();
      yield* sums.at(2).atomicSub(yield* local.atomicLoad());
      yield* when(globalId.x.eq(0), function* () {
        yield* sums.at(4).atomicStore(yield* sums.at(3).atomicExchange(-2.5));
      });
    });
    expect((await compute(add, { sums: [0.5, 0, 0, 7, 0] }, { workgroups: 2 })).sums).toEqual([
      4032.5, 4096, -2048, -2.5, 7,
    ]);
  });

  test('a float atomic that starts a loop is done before its barrier', async () => {
    const bindings = { passes: uniform(u32), seen: output(array(f32)) };
    const add = kernel({ workgroup: [64], bindings }, function* ({ passes, seen }) {
      const [total, sum] = [yield* workgroupMemory(atomic(f32)), yield* variable(make(f32, 0))];
      yield* forRange(passes, function* () {
        yield* total.atomicAdd(0.5);
        yield* barrier();
        const now = yield* total.atomicLoad();
        yield* sum.update((before) => before.add(now));
        yield* barrier();
      });
      yield* seen.at(localIndex).store(yield* sum.load());
    });
    expect((await compute(add, { passes: 3, seen: 64 })).seen).toEqual(range(64).map(() => 32 + 64 + 96));
  });

  test('arrays of buffers, indexed at run time', async () => {
    const bindings = { from: input(array(u32), { count: 3 }), to: output(array(u32), { count: 2 }) };
    const gather = kernel({ workgroup: [6], bindings }, ({ from, to }) => {
      const source = from.at(localIndex.rem(3));
      return to
        .at(localIndex.and(1))
        .at(localIndex.shr(1))
        .store(source.at(source.length.sub(1)).add(from.at(1).at(0)));
    });
    const { to } = await compute(gather, { from: [[1], [100, 2], [0, 0, 3]], to: [3, 3] });
    expect(to).toEqual([
      [101, 103, 102],
      [102, 101, 103],
    ]);
  });

  test('bytes and 16-bit loads, through a pointer that advances', async () => {
    const bindings = { words: input(array(u32)), out: output(array(u32)) };
    const split = kernel({ workgroup: [4], bindings }, function* ({ words, out }) {
      const cursor = yield* pointer(out);
      for (const value of [words.byte(localIndex.add(3)), words.short(localIndex.mul(2))]) {
        yield* (yield* cursor.current).at(localIndex).store(value);
        yield* cursor.advance(4);
      }
    });
    const { out } = await compute(split, { words: [0xf3020100, 0x07060584], out: 8 });
    expect(out).toEqual([0xf3, 0x84, 5, 6, 0x0100, 0xf302, 0x0584, 0x0706]);
  });

  test.each([f32, f16, u32])('wide accesses to %s, with a tail of scalars', async (scalar) => {
    const bindings = { from: input(array(scalar)), to: output(array(scalar)) };
    const double = kernel({ workgroup: [4], bindings }, function* ({ from, to }) {
      const [tile, first] = [yield* workgroupMemory(array(scalar, 16)), localIndex.mul(4)];
      yield* when(
        first.add(4).le(from.length),
        tile.wide(first, 4).store(from.wide(first, 4)),
        forRange({ from: first, to: from.length }, (i) => tile.at(i).store(from.at(i))),
      );
      yield* barrier();
      yield* forRange({ from: localIndex.mul(2), to: to.length, step: 8 }, function* (i) {
        yield* to.wide(i, 2).store((yield* tile.wide(i, 2).load()).mul(2));
      });
    });
    for (const length of [16, 14, 2, 0])
      expect((await compute(double, { from: range(length), to: length })).to).toEqual(range(length).map((i) => 2 * i));
  });

  test.each([
    [f32, 4, 4],
    [f16, 8, 8],
    [u32, 3, 5],
    [f32, 20, 20],
  ])('async copies of %s, %i at a time, are filled with zeros', async (scalar, count, spacing) => {
    const bindings = { from: input(array(scalar)), to: output(array(scalar)) };
    const stage = kernel({ workgroup: [4], bindings }, function* ({ from, to }) {
      const tile = yield* workgroupMemory(array(scalar, 8 * count), { uninitialized: true });
      const [source, target] = [from.offset(localIndex.mul(spacing)), tile.offset(localIndex.mul(count))];
      yield* copyAsync(target, source, { count });
      yield* commitCopies();
      yield* copyAsync(target.offset(4 * count), source, { count, valid: localIndex.mul(3) });
      yield* commitCopies();
      yield* waitCopies();
      yield* barrier();
      yield* forRange({ from: localIndex, to: 8 * count, step: 4 }, function* (i) {
        yield* to.at(i).store(yield* tile.at(i).load());
      });
    });
    const expected = range(8).flatMap((row) =>
      range(count).map((i) => (row < 4 || i < (row - 4) * 3 ? (row % 4) * spacing + i + 1 : 0)),
    );
    expect((await compute(stage, { from: range(4 * spacing).map((i) => i + 1), to: 8 * count })).to).toEqual(expected);
  });
});
