/** bf16 is held to exact values: each operation is computed in f32 and rounded to nearest even, on every back end. */
import { array, barrier, bf16, f16, f32, i32, input, kernel, localIndex, make, mat, output } from 'isokernel';
import { struct, subgroup, u32, uniform, variable, vec, workgroupMemory } from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryBackend, range } from './harness.js';

const GREATEST = 2 ** 128 - 2 ** 120;

onEveryBackend(({ compute, evaluate, perInvocation }) => {
  /** The bits of each bf16, so that no device has to keep a NaN, an infinity or a subnormal as a number. */
  const bitsOf = (x) => make(vec(2, bf16), x, 0).bitcast(u32);

  test('an f32 rounds to nearest even, and keeps its infinities, NaNs and subnormals', async () => {
    const cases = [
      [0x3f808000, 0x3f80],
      [0x3f818000, 0x3f82],
      [0x3f808001, 0x3f81],
      [0xbf817fff, 0xbf81],
      [0x3fff8000, 0x4000],
      [0x7f7f7fff, 0x7f7f],
      [0xff800000, 0xff80],
      [0x80000000, 0x8000],
      [0x00018000, 0x0002],
      [0x007fffff, 0x0080],
    ];
    const nans = [0x7f800001, 0x7fffffff, 0xffffffff];
    const words = [...cases.map(([from]) => from), ...nans];
    const got = await evaluate(u32, words, u32, (xs) => xs.map((x) => bitsOf(x.bitcast(f32).to(bf16))));
    expect(got.slice(0, cases.length)).toEqual(cases.map(([, to]) => to));
    for (const bits of got.slice(cases.length)) expect(bits & 0x7fff).toBeGreaterThan(0x7f80);
  });

  test('every operation is rounded before the next', async () => {
    const got = await evaluate(bf16, [256, 1, 3, 17, 2, GREATEST], bf16, ([big, one, three, odd, two, most]) => [
      big.add(one),
      big.add(three),
      big.add(one).add(one),
      odd.mul(odd),
      odd.mul(odd).sub(288),
      one.div(three),
      two.sqrt(),
      one.exp(),
      odd.fma(three, one),
      three.neg().abs().min(two).max(one),
      most.mul(0.5),
      one.mul(1.00390625),
      make(vec(2, bf16), three, two).dot(make(vec(2, bf16), odd, one)),
      one.lt(three).select(two, big),
    ]);
    expect(got).toEqual([256, 260, 256, 288, 0, 0.333984375, 1.4140625, 2.71875, 52, 2, GREATEST / 2, 1, 53, 2]);
  });

  test('an integer is rounded once, and a bf16 converts to the other scalars', async () => {
    const tie = 2 ** 24 + 2 ** 16;
    const toBf16 = (xs) => xs.map((x) => x.to(bf16));
    const [integers, rounded] = [
      [257, 259, tie, tie + 1, tie + 2 ** 17 - 1],
      [256, 260, 2 ** 24, 2 ** 24 + 2 ** 17, 2 ** 24 + 2 ** 17],
    ];
    expect(await evaluate(u32, [...integers, 2 ** 32 - 1], bf16, toBf16)).toEqual([...rounded, 2 ** 32]);
    const negated = (xs: number[]) => [...xs, 2 ** 31].map((x) => -x);
    expect(await evaluate(i32, negated(integers), bf16, toBf16)).toEqual(negated(rounded));
    expect(await evaluate(f16, [1.01171875, 65504], bf16, toBf16)).toEqual([1.015625, 65536]);
    expect(await evaluate(bf16, [-2.75, 2 ** 20], i32, (xs) => xs.map((x) => x.to(i32)))).toEqual([-2, 2 ** 20]);
    expect(await evaluate(bf16, [-2.75], f16, ([x]) => [x.to(f16), x.to('bool').to(bf16).to(f16)])).toEqual([-2.75, 1]);
    const recast = ([x]) => [x.bitcast(vec(2, bf16)).bitcast(vec(2, f16)).y.to(f32), x.bitcast(vec(2, bf16)).x.to(f32)];
    expect(await evaluate(u32, [0x3c00c040], f32, recast)).toEqual([1, -3]);
  });

  test('lies beside f16 in structs, uniforms, variables and workgroup memory, at an odd length', async () => {
    const Item = struct({ a: bf16, b: f16, c: vec(3, bf16), m: mat(2, 2, bf16) });
    const bindings = {
      scale: uniform(struct({ h: f16, by: bf16 })),
      items: input(array(Item)),
      y: output(array(bf16)),
    };
    const source = kernel({ workgroup: [5], bindings }, function* ({ scale, items, y }) {
      const shared = yield* workgroupMemory(array(bf16, 5));
      const item = items.at(localIndex);
      const sum = yield* variable(item.field('a').add(item.field('b').to(bf16)));
      yield* shared.at(localIndex).store((yield* sum.load()).add(item.field('c').z).add(item.field('m').at(1).x));
      yield* barrier();
      const mirrored = yield* shared.at(make(u32, 4).sub(localIndex)).load();
      yield* y.at(localIndex).store(mirrored.mul(scale.field('by')));
    });
    const items = range(5).map((i) => ({
      a: i,
      b: 8,
      c: [0, 0, 16],
      m: [
        [0, 0],
        [32, 0],
      ],
    }));
    const { y } = await compute(source, { scale: { h: 1, by: 2 ** 100 }, items, y: 5 });
    expect(y).toEqual([60, 59, 58, 57, 56].map((x) => x * 2 ** 100));
  });

  test('is loaded and stored four at a time', async () => {
    const source = kernel({ workgroup: [2], bindings: { x: input(array(bf16)), y: output(array(bf16)) } }, ({ x, y }) =>
      y.wide(localIndex.mul(4), 4).store(x.wide(localIndex.mul(4), 4).add(256)),
    );
    expect((await compute(source, { x: range(8), y: 8 })).y).toEqual([256, 256, 258, 260, 260, 260, 262, 264]);
  });

  test("a subgroup's sum is made in f32, and rounded once", async () => {
    const sums = await perInvocation(4, vec(3, bf16), function* (i, out) {
      const x = i.eq(0).select(make(bf16, 256), make(bf16, 1));
      const parts = [yield* subgroup.add(x), yield* subgroup.inclusiveAdd(x), yield* subgroup.shuffleXor(x, 1)];
      yield* out.store(make(vec(3, bf16), ...parts));
    });
    expect(sums).toEqual([
      [260, 256, 1],
      [260, 256, 256],
      [260, 258, 1],
      [260, 260, 1],
    ]);
  });
});
