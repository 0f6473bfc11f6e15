import fc from 'fast-check';
import {
  array,
  atomic,
  f16,
  f32,
  fold,
  globalId,
  inout,
  input,
  kernel,
  localIndex,
  make,
  output,
  u32,
  when,
  workgroupMemory,
  barrier,
} from 'isokernel';
import { describe, expect, test } from 'vitest';
import { evaluateBounded } from '../../interpreters/cpu/bounded.js';
import { seeded } from '../../interpreters/cpu/schedule.js';
import { bounded, range, zeros } from './support.js';

const random = seeded(1);
const reals = (count: number) => range(count).map(() => Math.fround(random(2 ** 24) / 2 ** 23 - 1));
const bindings = { x: input(array(f32)), y: output(array(f32)) };

/** The value and radius of what one invocation computes from `x`. */
function single(x: number[], compute) {
  const source = kernel({ workgroup: [1], bindings }, function* ({ x, y }) {
    yield* y.at(0).store(yield* compute(x));
  });
  const { buffers, undecided } = bounded(source, { x, y: [0] });
  return { value: buffers.y!.values[0]!, radius: buffers.y!.radii[0]!, undecided };
}

const pure = (x: number[], f) =>
  single(x, function* (values) {
    return f(...x.map((_, i) => values.at(i)));
  });

const sumOf = (terms: number[], type = f32) =>
  single(terms, function* (x) {
    return (yield* fold(x.length, make(type, 0), (sum, i) => sum.add(x.at(i).to(type)))).to(f32);
  });

describe('sums', () => {
  test('whole numbers that fit are exact, and those that fit only in the written order are not', () => {
    expect(sumOf(range(4096).map((i) => (i % 7) * 500 - 1501))).toMatchObject({ radius: 0 });
    expect(sumOf([0.5, 0.5, 2 ** 23]).radius).toBeGreaterThan(0);
    expect(sumOf([1, 1e10, -1e10]).radius).toBeGreaterThan(1);
  });

  test('the bound holds in any order', () => {
    const term = fc
      .tuple(fc.integer({ min: -9999, max: 9999 }), fc.integer({ min: -20, max: 20 }))
      .map(([digits, scale]) => digits * 2 ** scale);
    fc.assert(
      fc.property(fc.array(term, { minLength: 2, maxLength: 60 }), fc.infiniteStream(fc.nat()), (terms, picks) => {
        const { value, radius } = sumOf(terms);
        const pool = [...terms];
        const take = () => pool.splice(picks.next().value % pool.length, 1)[0]!;
        while (pool.length > 1) pool.push(Math.fround(take() + take()));
        expect(Math.abs(pool[0]! - value)).toBeLessThanOrEqual(radius);
      }),
      { numRuns: 300 },
    );
  });

  test('a 4096-term dot product is decided to a few percent of its typical size', () => {
    const { radius } = single(reals(8192), (x) =>
      fold(4096, make(f32, 0), (sum, i) => sum.add(x.at(i).mul(x.at(i.add(4096))))),
    );
    expect(radius / (Math.sqrt(4096) / 3)).toBeLessThan(0.02);
  });

  test('a sum and a difference that round to one value do not cancel', () => {
    const { value, radius } = pure([1, 2 ** -26], (a, b) => a.add(b).sub(a.sub(b)));
    expect(value).toBe(0);
    expect(radius).toBeGreaterThanOrEqual(2 ** -25);
  });

  test('f16 is bounded as f16', () => {
    const terms = reals(16);
    expect(sumOf(terms, f16).radius / sumOf(terms).radius).toBeGreaterThan(1000);
  });

  test('a product may be fused or not', () => {
    const a = 1 + 2 ** -12;
    const { value, radius } = pure([a, -(1 + 2 ** -11)], (x, y) => x.mul(x).add(y));
    expect(value).toBe(0);
    expect(radius).toBeGreaterThanOrEqual(2 ** -24);
  });
});

describe('choices', () => {
  test('a decided maximum is its operand, so subtracting it leaves only the rounding that fusion skips', () => {
    const { value, radius } = pure([0.3, 0.7, 900], (a, b, c) => a.exp().mul(c).max(b).sub(a.exp().mul(c)));
    const factor = Math.fround(Math.exp(Math.fround(0.3)));
    expect(value).toBe(0);
    expect(radius).toBeGreaterThan(Math.abs(factor * 900 - Math.fround(factor * 900)));
    expect(radius).toBeLessThanOrEqual(2 ** -23 * factor * 901);
  });

  test('equal values from different sources are not taken for one', () => {
    expect(pure([1, 3, 9], (a, b, c) => a.div(b).sub(b.div(c))).radius).toBeGreaterThan(0);
  });

  test('online softmax over 256 scores keeps a narrow bound', () => {
    const { value, radius } = single(reals(256), function* (x) {
      const start = { top: make(f32, -Infinity), total: make(f32, 0) };
      const { total } = yield* fold(x.length, start, ({ top, total }, i) => {
        const score = x.at(i).mul(7.3);
        const next = top.max(score);
        return { top: next, total: total.mul(top.sub(next).exp()).add(score.sub(next).exp()) };
      });
      return total;
    });
    expect(radius / value).toBeLessThan(3e-4);
  });

  test('a select that could go either way covers both', () => {
    const { value, radius } = pure([6, 3, 2], (a, b, c) => a.div(b).lt(c).select(a, b));
    expect([value, radius]).toEqual([3, 3]);
  });

  test('a conversion that could go either way has both outcomes, and one that cannot is exact', () => {
    expect(pure([6, 3], (a, b) => a.div(b).to(u32).to(f32)).radius).toBe(1);
    expect(pure([7, 3], (a, b) => a.div(b).to(u32).to(f32))).toMatchObject({ value: 2, radius: 0 });
  });

  test('a branch that could go either way leaves the dispatch undecided', () => {
    const source = kernel({ workgroup: [1], bindings }, ({ x, y }) => when(x.at(0).div(3).lt(2), y.at(0).store(1)));
    expect(bounded(source, { x: [6], y: [0] })).toMatchObject({
      undecided: expect.stringMatching(/branch at .*bounds\.test\.ts/),
      buffers: { y: { radii: [Infinity] } },
    });
    expect(bounded(source, { x: [5], y: [0] }).buffers.y).toEqual({ values: [1], radii: [0] });
  });
});

describe('atomics', () => {
  test('an append has a decided count and undecided contents', () => {
    const append = kernel(
      { workgroup: [4], bindings: { count: inout(array(atomic(u32))), items: output(array(u32)) } },
      function* ({ count, items }) {
        yield* items.at(yield* count.at(0).atomicAdd(1)).store(globalId.x);
      },
    );
    const { buffers, undecided } = bounded(append, { count: [0], items: zeros(8) }, { workgroups: 2 });
    expect([undecided, buffers.count]).toEqual([undefined, { values: [8], radii: [0] }]);
    expect(buffers.items!.radii).toEqual(Array(8).fill(Infinity));
  });

  test('a histogram read after a barrier is decided, and the last of several exchanges is not', () => {
    const histogram = kernel(
      { workgroup: [8], bindings: { bins: output(array(u32)), last: inout(array(atomic(u32))) } },
      function* ({ bins, last }) {
        const shared = yield* workgroupMemory(array(atomic(u32), 8));
        yield* shared.at(localIndex.rem(3)).atomicAdd(1);
        yield* last.at(0).atomicExchange(localIndex);
        yield* barrier();
        yield* bins.at(localIndex).store(yield* shared.at(localIndex).atomicLoad());
      },
    );
    const { buffers } = bounded(histogram, { bins: zeros(8), last: [0, 5] });
    expect(buffers.bins).toEqual({ values: [3, 3, 2, 0, 0, 0, 0, 0], radii: zeros(8) });
    expect(buffers.last!.radii).toEqual([Infinity, 0]);
  });

  test("a float sum's bound covers the other seeds", () => {
    const total = kernel(
      { workgroup: [16], bindings: { x: input(array(f32)), sum: inout(array(atomic(f32))) } },
      ({ x, sum }) => sum.at(0).atomicAdd(x.at(globalId.x)),
    );
    const x = [...reals(63), 1e6];
    const runs = range(8).map((seed) => bounded(total, { x, sum: [0] }, { workgroups: 4, seed }).buffers.sum!);
    const values = runs.map(({ values }) => values[0]!);
    const spread = Math.max(...values) - Math.min(...values);
    expect(spread).toBeGreaterThan(0);
    for (const { radii } of runs) expect(radii[0]! >= spread && radii[0]! < 20).toBe(true);
  });
});

test.each([0, 0.5, -0.5])('a subnormal base, which a device may take for 0, has no bounded power %d', (exponent) => {
  expect(pure([2 ** -140, exponent], (base, power) => base.pow(power)).radius).toBe(Infinity);
  expect(pure([2 ** -100, exponent], (base, power) => base.pow(power)).radius).toBeLessThan(Infinity);
});

describe('results with two outcomes', () => {
  /** The value that one invocation stores, and the other that it may. */
  function outcomes(x: number[], compute) {
    const source = kernel({ workgroup: [1], bindings: { x: input(array(f32)), y: output(array(u32)) } }, ({ x, y }) =>
      y.at(0).store(compute(x.at(0).div(3), x.at(1).div(3))),
    );
    const bindings = [Float32Array.from(x), new Uint32Array(1)].map(({ buffer }) => ({
      bytes: new Uint8Array(buffer),
    }));
    const [{ bytes, radiusAt, otherAt }] = evaluateBounded({ kernel: source, workgroups: [1, 1, 1], bindings }).outputs;
    return [new Uint32Array(bytes.buffer)[0], otherAt(0) ?? (radiusAt(0) === 0 ? 'only' : 'any')];
  }
  const packed = (a, b) => a.floor().add(10).to(u32).shl(8).or(b.to(u32));

  test('are followed through exact operations, until they agree or meet others', () => {
    expect(outcomes([6, 4], packed)).toEqual([0xc01, 0xb01]);
    expect(outcomes([6, 4], (a) => a.to(u32).max(5))).toEqual([5, 'only']);
    expect(outcomes([6, 4], (a) => a.lt(2).select(make(u32, 70), 30))).toEqual([30, 70]);
    expect(outcomes([6, 9], packed)).toEqual([0xc03, 'any']);
  });
});

test('smoothstep may miss its edge by a rounding, as it does when folded into a multiply-add', () => {
  const { value, radius } = pure([-3.5, -2, -3.5], (low, high, x) => low.smoothstep(high, x));
  expect(value).toBe(0);
  expect(radius).toBeGreaterThan(2.4e-14);
  expect(radius).toBeLessThan(1e-9);
});
