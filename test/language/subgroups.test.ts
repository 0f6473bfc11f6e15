import {
  array,
  barrier,
  f16,
  f32,
  fold,
  forRange,
  fragment,
  i32,
  input,
  kernel,
  laneId,
  loadFragment,
  localIndex,
  make,
  multiplyFragments,
  output,
  storeFragment,
  subgroup,
  subgroupCount,
  subgroupId,
  subgroupReduce,
  subgroupSize,
  u32,
  vec,
  when,
  workgroupMemory,
  workgroupReduce,
} from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryBackend, range } from './harness.js';

const sum = (values) => values.reduce((a, b) => a + b, 0);
const SIZE = 128;

onEveryBackend(({ compute, perInvocation }) => {
  test('subgroup operations, at whatever size the device has', async () => {
    const value = (lane) => ((lane * 7 + 3) % 11) + 1;
    const product = (values) => values.reduce((a, b) => Math.imul(a, b) >>> 0, 1);
    // Each has its program, and its result from the subgroup's values and the lane.
    const cases = {
      add: [subgroup.add, sum],
      mul: [subgroup.mul, product],
      min: [subgroup.min, (all) => Math.min(...all)],
      max: [subgroup.max, (all) => Math.max(...all)],
      and: [subgroup.and, (all) => all.reduce((a, b) => a & b)],
      or: [subgroup.or, (all) => all.reduce((a, b) => a | b)],
      xor: [subgroup.xor, (all) => all.reduce((a, b) => a ^ b)],
      inclusiveAdd: [subgroup.inclusiveAdd, (all, lane) => sum(all.slice(0, lane + 1))],
      exclusiveAdd: [subgroup.exclusiveAdd, (all, lane) => sum(all.slice(0, lane))],
      inclusiveMul: [subgroup.inclusiveMul, (all, lane) => product(all.slice(0, lane + 1))],
      exclusiveMul: [subgroup.exclusiveMul, (all, lane) => product(all.slice(0, lane))],
      broadcastFirst: [subgroup.broadcastFirst, (all) => all[0]],
      broadcast: [(x) => subgroup.broadcast(x, 0), (all) => all[0]],
      shuffle: [(x) => subgroup.shuffle(x, subgroupSize.sub(1).sub(laneId)), (all, lane) => all.at(-1 - lane)],
      shuffleXor: [(x) => subgroup.shuffleXor(x, subgroupSize.shr(1)), (all, lane) => all[lane ^ (all.length >> 1)]],
      elect: [subgroup.elect, (_, lane) => Number(lane === 0)],
      all: [(x) => subgroup.all(x.lt(11)), (all) => Number(all.every((x) => x < 11))],
      any: [(x) => subgroup.any(x.eq(11)), (all) => Number(all.includes(11))],
      reduce: [(x) => subgroupReduce(x, (a, b) => a.add(b)), sum],
    };
    const width = Object.keys(cases).length + 4;
    const every = kernel({ workgroup: [SIZE], bindings: { out: output(array(u32)) } }, function* ({ out }) {
      const x = laneId.mul(7).add(3).rem(11).add(1);
      const results = [subgroupSize, laneId, subgroupCount, (yield* subgroup.ballot(x.and(1).eq(0))).x];
      for (const [program] of Object.values(cases))
        results.push((yield* program === subgroup.elect ? program() : program(x)).to(u32));
      for (const [i, result] of results.entries())
        yield* out.at(subgroupId.mul(subgroupSize).add(laneId).mul(width).add(i)).store(result);
    });
    const { out } = await compute(every, { out: SIZE * width });
    const all = range(out[0]).map(value);
    const ballot = sum(all.slice(0, 32).map((x, lane) => (x % 2 === 0 ? 2 ** lane : 0)));
    const expected = range(SIZE).flatMap((i) => {
      const lane = i % all.length;
      return [
        all.length,
        lane,
        SIZE / all.length,
        ballot,
        ...Object.values(cases).map(([, result]) => result(all, lane)),
      ];
    });
    expect(out).toEqual(expected);
  });

  test('neighbours in a subgroup and in a quad', async () => {
    const got = await perInvocation(SIZE, array(i32, 8), function* (_, out) {
      const lane = laneId.to(i32);
      yield* out.at(0).store(subgroupSize.to(i32));
      yield* out.at(1).store(lane);
      const [up, down] = [yield* subgroup.shuffleUp(lane, 1), yield* subgroup.shuffleDown(lane, 2)];
      const results = [laneId.ge(1).select(up, -1), laneId.add(2).lt(subgroupSize).select(down, -1)];
      for (const swap of [subgroup.quadSwapX, subgroup.quadSwapY, subgroup.quadSwapDiagonal])
        results.push(yield* swap(lane));
      results.push(yield* subgroup.quadBroadcast(lane, 2));
      for (const [i, result] of results.entries()) yield* out.at(i + 2).store(result);
    });
    for (const [size, lane, ...rest] of got)
      expect(rest).toEqual([lane - 1, lane + 2 < size ? lane + 2 : -1, lane ^ 1, lane ^ 2, lane ^ 3, (lane & ~3) + 2]);
  });

  test('a reduction in a branch covers the active lanes alone', async () => {
    const got = await perInvocation(SIZE, vec(3, f32), function* (_, out) {
      const count = function* () {
        const pair = yield* subgroup.add(make(vec(2, f16), 1, 0.5));
        yield* out.store(make(vec(3, f32), subgroupSize.to(f32), pair.to(f32)));
      };
      yield* when(laneId.rem(4).eq(0), count);
    });
    const active = got.filter(([size]) => size > 0);
    expect(active.length).toBeGreaterThanOrEqual(SIZE / 4);
    for (const [size, ...counts] of active) expect(counts).toEqual([Math.ceil(size / 4), Math.ceil(size / 4) / 2]);
  });

  test.each([SIZE, 37])('a two-stage reduction over %i invocations', async (size) => {
    const got = await perInvocation(size, u32, function* (i, out) {
      yield* out.store(yield* workgroupReduce(i.add(1), 'add'));
    });
    expect(got).toEqual(range(size).map(() => (size * (size + 1)) / 2));
  });

  test('a subgroup barrier orders workgroup memory', async () => {
    const got = await perInvocation(SIZE, u32, function* (_, out) {
      const [slots, first] = [yield* workgroupMemory(array(u32, SIZE)), subgroupId.mul(subgroupSize)];
      yield* slots.at(first.add(laneId)).store(laneId.add(1));
      yield* barrier('subgroup');
      yield* out.store(
        (yield* slots.at(first.add(subgroupSize.sub(1).sub(laneId))).load()).add(laneId).sub(subgroupSize).add(9),
      );
    });
    expect(got).toEqual(range(SIZE).map(() => 9));
  });

  test.each([
    [f16, f32, 16, 16, 16, 64, 8],
    [f16, f32, 16, 8, 8, 64, 3],
    [f16, f16, 32, 8, 8, 64, 8],
    [f32, f32, 8, 8, 8, 64, 8],
    [f32, f32, 3, 10, 5, 64, 1],
    [f16, f32, 8, 8, 8, 2, 8],
  ])(
    'fragments: %s into %s, %i by %i by %i, in a workgroup %i wide, with a margin of %i',
    async (factor, result, m, n, k, width, margin) => {
      const [depth, padded] = [2 * k + 2 * margin, n + margin];
      const bindings = { a: input(array(factor)), b: input(array(factor)), c: output(array(result)) };
      const product = kernel({ workgroup: [width, 64 / width], bindings }, function* ({ a, b, c }) {
        const tile = yield* workgroupMemory(array(factor, m * depth));
        yield* forRange({ from: localIndex.mul(2), to: m * depth, step: 128 }, (i) =>
          tile.wide(i, 2).store(a.wide(i, 2)),
        );
        yield* barrier();
        const total = yield* fold(
          { from: margin, to: margin + 2 * k, step: k },
          make(fragment('result', result, m, n), 1),
          function* (partial, at) {
            const left = yield* loadFragment(fragment('left', factor, m, k), tile.offset(at), { stride: depth });
            const right = yield* loadFragment(fragment('right', factor, k, n), b.offset(at), {
              stride: depth,
              order: 'column-major',
            });
            return yield* multiplyFragments(left, right, partial);
          },
        );
        yield* when(subgroupId.eq(0), storeFragment(c.offset(margin), total, { stride: padded }));
      });
      const [a, b] = [range(m * depth).map((i) => ((i * 5) % 7) - 3), range(n * depth).map((i) => ((i * 3) % 5) - 1)];
      const expected = range(m * padded).map((i) => {
        const [row, column] = [Math.floor(i / padded), (i % padded) - margin];
        return column < 0
          ? 0
          : 1 + sum(range(2 * k).map((j) => a[row * depth + margin + j] * b[column * depth + margin + j]));
      });
      expect((await compute(product, { a, b, c: m * padded })).c).toEqual(expected);
    },
  );
});
