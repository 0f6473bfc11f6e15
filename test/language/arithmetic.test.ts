import { array, f16, f32, fn, globalId, i32, input, kernel, make, mat, output, table, u32, u64, vec } from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryBackend } from './harness.js';

const MIN = -(2 ** 31);

onEveryBackend(({ backend, compute, evaluate }) => {
  test('division and remainder take the sign of the dividend', async () => {
    const got = await evaluate(i32, [-1, 2, 768, -7], i32, ([minusOne, two, big, minusSeven]) => [
      minusOne.rem(two),
      minusOne.rem(big),
      minusOne.rem(768),
      minusSeven.div(two),
      minusSeven.div(2),
      minusSeven.shr(1),
      two.rem(minusSeven),
    ]);
    expect(got).toEqual([-1, -1, -1, -3, -3, -4, 2]);
  });

  test('integers are exact and wrap', async () => {
    const got = await evaluate(u32, [16777217, 1, 2147483647], u32, ([odd, one, max]) => [
      odd.div(one),
      max.bitcast(i32).mul(max.bitcast(i32)).bitcast(u32),
      one.sub(odd),
      max.add(one).bitcast(i32).abs().bitcast(u32),
      one.shl(one.add(32)),
      odd.shr(one.mul(56)),
    ]);
    expect(got).toEqual([16777217, 1, 2 ** 32 - 16777216, 2 ** 31, 2, 1]);
  });

  test.each([u32, i32])('division of %s by zero gives the dividend, and a remainder of 0', async (type) => {
    const both = await evaluate(type, [7, 0], type, ([seven, zero]) => [
      seven.div(zero),
      seven.rem(zero),
      seven.div(0),
      seven.rem(0),
      make(type, 7).div(0),
      make(vec(2, type), seven).div(make(vec(2, type), 7, 0)).y,
    ]);
    expect(both).toEqual([7, 0, 7, 0, 7, 7]);
    expect(await evaluate(type, [7, 0], type, ([a, b]) => [a.div(b)])).toEqual([7]);
    expect(await evaluate(type, [7, 0], type, ([a, b]) => [a.rem(b)])).toEqual([0]);
  });

  test('constant operands mean what run-time ones do', async () => {
    const got = await evaluate(i32, [MIN, -1, 5], i32, ([min, minusOne, five]) => [
      min.div(minusOne),
      min.rem(minusOne),
      make(i32, MIN).div(-1),
      make(vec(2, i32), MIN).div(-1).x,
      five.shl(33),
      make(vec(2, i32), -1).shl(31).y,
      five.clamp(2, 1),
      min.extractBits(30, 4),
      five.insertBits(minusOne, 31, 9),
    ]);
    expect(got).toEqual([MIN, 0, MIN, MIN, 10, MIN, 1, -2, MIN + 5]);
  });

  test('literals keep their bits', async () => {
    const finite = [
      3.4028234663852886e38,
      -3.4028234663852886e38,
      2 ** -126,
      Math.fround(0.1),
      16777216,
      Math.fround(1e21),
    ];
    const literals = [...finite, Infinity, -Infinity, NaN, -0];
    const got = await evaluate(f32, [0], f32, () => literals.map((value) => make(f32, value)));
    // WGSL promises only that the others compile.
    const promised = backend === 'webgpu' ? finite.length : literals.length;
    expect(got.slice(0, promised)).toEqual(literals.slice(0, promised));
    expect(await evaluate(i32, [0], i32, ([zero]) => [make(i32, MIN), zero.sub(MIN)])).toEqual([MIN, MIN]);
    const halves = [65504, -65504, 2 ** -14, 0.0999755859375, 0.333251953125, 1.0009765625];
    expect(await evaluate(f16, [1], f16, ([one]) => halves.map((value) => one.mul(value)))).toEqual(halves);
  });

  test.for([f32, f16])('abs of a choice between an infinity and a number is positive, in %s', async (type) => {
    const absolute = (x, sign) =>
      x
        .lt(1)
        .select(make(type, sign * Infinity), x.abs().mul(-sign * 2.5))
        .abs();
    const got = await evaluate(type, [0, 1], type, (xs) =>
      xs.flatMap((x) => [1, -1].map((sign) => absolute(x, sign).add(x).min(4))),
    );
    expect(got).toEqual([4, 4, 3.5, 3.5]);
  });

  test('tanh does not overflow', async () => {
    expect(await evaluate(f32, [100, -100, 0], f32, (xs) => xs.map((x) => x.tanh()))).toEqual([1, -1, 0]);
    expect(await evaluate(f16, [100, -100], f16, (xs) => xs.map((x) => x.tanh()))).toEqual([1, -1]);
  });

  test('conversions truncate and saturate', async () => {
    const values = [-1.9, 2.9, 1e20, -1e20];
    expect(await evaluate(f32, values, i32, (xs) => xs.map((x) => x.to(i32)))).toEqual([-1, 2, 2147483520, MIN]);
    expect(await evaluate(f32, values, u32, (xs) => xs.map((x) => x.to(u32)))).toEqual([0, 2, 4294967040, 0]);
    expect(await evaluate(f32, [0.5, 1.5, 2.5], f32, (xs) => xs.map((x) => x.round()))).toEqual([0, 2, 2]);
  });

  test('f16 has 11 bits', async () => {
    const [there, sum] = await evaluate(f32, [2049, 1024, 0.25], f32, ([odd, big, small]) => [
      odd.to(f16).to(f32),
      big.to(f16).add(small.to(f16)).to(f32),
    ]);
    expect([2048, 2050]).toContain(there);
    expect([1024, 1025]).toContain(sum);
  });

  test('f16 bitcasts keep the low half first', async () => {
    const got = await evaluate(u32, [0xc0003c00, 0x00013800], u32, ([a, b]) => {
      const four = make(vec(2, u32), a, b).bitcast(vec(4, f16));
      return [
        a.bitcast(vec(2, f16)).swizzle('yx').bitcast(u32),
        four.swizzle('zzxy').bitcast(vec(2, u32)).x,
        four.y.neg().to(u32),
      ];
    });
    expect(got).toEqual([0x3c00c000, 0x38003800, 2]);
  });

  test('booleans and comparisons nest in any order', async () => {
    const got = await evaluate(u32, [1, 2, 3], u32, ([a, b, c]) =>
      [
        make(vec(2, 'bool'), a.lt(b), c.gt(b)).all(),
        a.lt(b).or(b.lt(a)).and(c.eq(a)),
        a.lt(b).xor(b.lt(c)),
        a.lt(c.shr(1)).not(),
        a.lt(b).eq(c.gt(a)).not().not(),
        a.or(b).and(c).xor(a).eq(b),
        a.sub(b.sub(c)).eq(b),
        c.mul(c).div(b.mul(b)).eq(b),
      ].map((truth) => truth.to(u32)),
    );
    expect(got).toEqual([1, 0, 0, 1, 1, 1, 1, 1]);
  });

  test.each([f32, f16])('vectors and matrices of %s', async (scalar) => {
    const got = await evaluate(scalar, [1, 2, 3], scalar, ([one, two, three]) => {
      const v = make(vec(3, scalar), one, two, three);
      const m = make(mat(2, 3, scalar), v, v.swizzle('zxy').mul(2));
      const square = m.transpose().matmul(m);
      const product = m.matmul(v.swizzle('xy'));
      return [
        v.dot(v),
        v.cross(v.swizzle('yzx')).x,
        product.z,
        v.matmul(m).y,
        square.at(1).y,
        square.determinant(),
        v.at(two.to(u32)),
      ];
    });
    expect(got).toEqual([14, -7, 11, 22, 56, 300, 3]);
  });

  test('functions with several results', async () => {
    const got = await evaluate(f32, [-6.5], f32, ([x]) => [
      x.frexpFract(),
      x.frexpExp().to(f32),
      x.modfFract(),
      x.modfWhole(),
      x.ldexp(2),
    ]);
    expect(got).toEqual([-0.8125, 3, -0.5, -6, -26]);
  });

  test('u64 agrees with BigInt', async () => {
    const edges = [
      0n,
      1n,
      7n,
      33n,
      0xffffffffn,
      1n << 32n,
      0x123456789abcdef0n,
      1n << 63n,
      (1n << 63n) + 5n,
      (1n << 64n) - 1n,
    ];
    const pairs = edges.flatMap((a) => edges.map((b) => [a, b]));
    const expected = pairs.flatMap(([a, b]) =>
      [a + b, a - b, a * b, a / (b || 1n), a % (b || 1n), a & b, a | b, a ^ ~b, a << (b % 64n), a >> (b % 64n)]
        .concat([a < b ? a : b, a < b ? b : a, b % 2n ** 32n, a + 0x1_0000_0001n, b === 0n ? 5n : 1n << 40n])
        .concat([a < b, a <= b, a > b, a >= b, a === b, a !== b].map(BigInt))
        .map((value) => BigInt.asUintN(64, value)),
    );
    const bindings = { xs: input(array(u64)), out: output(array(u64)) };
    const wide = kernel({ workgroup: [pairs.length], bindings }, function* ({ xs, out }) {
      const [a, b] = [xs.at(globalId.x.mul(2)), xs.at(globalId.x.mul(2).add(1))];
      const results = [a.add(b), a.sub(b), a.mul(b), a.div(b), a.rem(b), a.and(b), a.or(b), a.xor(b.not())]
        .concat([a.shl(b.to(u32)), a.shr(b.to(u32)), a.min(b), a.max(b), b.bitcast(vec(2, u32)).x.to(u64)])
        .concat([a.add(0x1_0000_0001n), table(u64, [1n << 40n, 5n]).at(b.eq(0n).to(u32))])
        .concat([a.lt(b), a.le(b), a.gt(b), a.ge(b), a.eq(b), a.ne(b)].map((truth) => truth.to(u32).to(u64)));
      for (const [i, result] of results.entries()) yield* out.at(globalId.x.mul(results.length).add(i)).store(result);
    });
    expect((await compute(wide, { xs: pairs.flat(), out: expected.length })).out).toEqual(expected);
  });

  test('an expression doubled 60 times', async () => {
    const double = fn({ parameters: [u32], result: u32 }, (x) => x.add(x));
    const got = await evaluate(u32, [3], u32, ([x]) => [
      Array.from({ length: 60 }).reduce((sum) => sum.add(sum).add(1), x),
      double(double(x)),
    ]);
    expect(got).toEqual([2 ** 32 - 1, 12]);
  });
});
