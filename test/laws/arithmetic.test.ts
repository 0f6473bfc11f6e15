import fc from 'fast-check';
import type { Real } from 'isokernel';
import { expect, test } from 'vitest';
import { boundedArithmetic } from '../../laws/bounds/arithmetic.js';
import { heldAt, valueOf } from '../../laws/bounds/interval.js';
import { scalarInfo } from '../../src/types/scalars.js';
import { quantumOf } from '../../src/numerics/rounding.js';

const errorOf = (x: Real) => (typeof x === 'number' ? 0 : x.error);
const float = fc.float({ min: -100, max: 100, noNaN: true });
const single = Math.fround;

/** Adds two of the terms at a time, picked by `picks`, so that every tree of additions can be reached. */
function sumInOrder(terms: number[], picks: number[], round: (x: number) => number) {
  const pool = [...terms];
  for (let step = 0; pool.length > 1; step++) {
    const take = (turn: number) => pool.splice(picks[(2 * step + turn) % picks.length]! % pool.length, 1)[0]!;
    pool.push(round(take(0) + take(1)));
  }
  return pool[0] ?? 0;
}

test.each(['f32', 'f16'] as const)('every order of a sum of %s products lies within its bound', (name) => {
  const { round } = scalarInfo[name];
  const operand = fc.oneof(float, fc.integer({ min: -40, max: 40 })).map((x) => round(x / 8));
  const pairs = fc.array(fc.tuple(operand, operand), { maxLength: 60, size: 'max' });
  const property = fc.property(pairs, fc.array(fc.nat(), { minLength: 1 }), (pairs, picks) => {
    const { math } = boundedArithmetic(name);
    const terms = pairs.map(([a, b]) => math.mul(a, b));
    const got = sumInOrder(
      pairs.map(([a, b]) => round(a * b)),
      picks,
      round,
    );
    for (const bound of [math.sum(terms.length, (i) => terms[i]!), terms.reduce(math.add, 0)])
      expect(Math.abs(got - valueOf(bound))).toBeLessThanOrEqual(errorOf(bound));
  });
  fc.assert(property, { numRuns: 500 });
});

test('a sum is exact only if it is in every order', () => {
  const { math } = boundedArithmetic('f32');
  const sumOf = (...terms: number[]) => math.sum(terms.length, (i) => terms[i]!);
  expect(errorOf(sumOf(2 ** 23, 2 ** 23 - 1, 1, -(2 ** 24)))).toBe(0);
  expect(errorOf(sumOf(2 ** 24, -(2 ** 24), 1))).toBeGreaterThanOrEqual(1);
  expect(errorOf(math.add(math.sub(2 ** 24, 2 ** 24 - 2), 1))).toBeGreaterThan(0);
});

test('errors pass through functions', () => {
  const property = fc.property(fc.float({ min: 0.125, max: 20, noNaN: true }), (x) => {
    const { math } = boundedArithmetic('f32');
    const [third, rounded] = [math.div(x, 3), single(x / 3)];
    const pairs: [Real, number][] = [
      [math.exp(third), Math.exp(rounded)],
      [math.exp2(math.neg(third)), 2 ** -rounded],
      [math.log(third), Math.log(rounded)],
      [math.sqrt(third), Math.sqrt(rounded)],
      [math.inverseSqrt(third), 1 / Math.sqrt(rounded)],
      [math.pow(third, 2.5), rounded ** 2.5],
      [math.sin(third), Math.sin(rounded)],
      [math.cos(third), Math.cos(rounded)],
      [math.tanh(third), Math.tanh(rounded)],
      [math.abs(math.mul(third, -0.1)), rounded * single(0.1)],
    ];
    for (const [bound, got] of pairs) {
      expect(Math.abs(single(got) - valueOf(bound))).toBeLessThanOrEqual(errorOf(bound));
      expect(errorOf(bound)).toBeLessThan(1e-3 * Math.max(1, Math.abs(got)));
    }
  });
  fc.assert(property);
});

test('a decided max is its operand, x - x is exact, and a mask of minus infinity weighs nothing', () => {
  const { math, tally } = boundedArithmetic('f32');
  const [small, large] = [math.div(1, 3), math.div(2, 3)];
  expect(math.sub(large, math.max(small, large))).toBe(0);
  expect(math.min(small, large)).toBe(small);
  expect(math.exp(math.sub(-Infinity, large))).toBe(0);
  expect(math.lt(small, large)).toBe(true);
  expect(tally.forks).toBe(0);
  math.lt(math.mul(small, 2), large);
  expect(tally.forks).toBe(1);
});

test('what is not finite, or is a product that does not fit, is outside the domain, and so is all that follows from it', () => {
  const { math } = boundedArithmetic('f32');
  expect(valueOf(math.log(math.add(1, math.exp(100))))).toBeCloseTo(100);
  expect(valueOf(math.mul(math.mul(2 ** 100, 2 ** 50), 0))).toBeNaN();
  expect(valueOf(math.div(1, math.sub(math.div(1, 3), math.div(2, 6))))).toBeNaN();
  expect(valueOf(math.max(math.log(-1), 0))).toBeNaN();
  expect(heldAt(scalarInfo.f16, 70000).value).toBeNaN();
  expect(heldAt(scalarInfo.f16, 2 ** -20).error).toBeGreaterThanOrEqual(2 ** -20);
  expect(errorOf(math.at('f16').held(2049))).toBeGreaterThanOrEqual(2);
});

test('quantumOf is the lowest set bit', () => {
  fc.assert(
    fc.property(
      fc.integer({ min: -(2 ** 50), max: 2 ** 50 }),
      fc.integer({ min: -300, max: 300 }),
      (half, power) => quantumOf((2 * half + 1) * 2 ** power) === 2 ** power,
    ),
  );
});

test('each builtin holds the true value of its operands, however they were rounded', () => {
  const { math } = boundedArithmetic('f32');
  const names = ['tan', 'asin', 'acos', 'atan', 'sinh', 'cosh', 'asinh', 'atanh'] as const;
  const property = fc.property(fc.double({ min: -2.9, max: 2.9, noNaN: true }), (x) => {
    const [third, rounded] = [math.div(single(x), 3), single(single(x) / 3)];
    const pairs: [Real, number][] = [
      ...names.map((name): [Real, number] => [math[name](third), Math[name](rounded)]),
      [math.acosh(math.add(third, 2.5)), Math.acosh(rounded + 2.5)],
      [math.atan2(third, 0.5), Math.atan2(rounded, 0.5)],
      [math.degrees(third), (rounded * 180) / Math.PI],
      [math.mix(2, 5, third), 2 + 3 * rounded],
      [math.smoothstep(-1, 1, third), 0.5 + 0.75 * rounded - 0.25 * rounded ** 3],
      [math.distance([third, 1, 2], [0, 0, 0]), Math.hypot(rounded, 1, 2)],
      [
        math.determinant([
          [third, 2],
          [3, 4],
        ]),
        4 * rounded - 6,
      ],
      [math.cross([third, 0, 0], [0, 2, 0])[2]!, 2 * rounded],
      [math.ldexp(third, 5), 32 * rounded],
    ];
    for (const [bound, got] of pairs) {
      expect(Math.abs(got - valueOf(bound))).toBeLessThanOrEqual(errorOf(bound));
      expect(errorOf(bound)).toBeLessThan(2e-3 * Math.max(1, Math.abs(got)));
    }
  });
  fc.assert(property, { numRuns: 50 });
});

test('builtins give the values that tables do', () => {
  const { math } = boundedArithmetic('f32');
  expect(valueOf(math.erf(0.5))).toBeCloseTo(0.5204998778130465, 14);
  expect(valueOf(math.erf(-3))).toBeCloseTo(-0.9999779095030014, 14);
  expect([math.round(2.5), math.ceil(-1.5), math.trunc(-1.5), math.sign(-3)]).toEqual([2, -1, -1, -1]);
  expect([math.rem(-7, 4), math.step(1, 1), math.fract(-0.25), math.pow(0, 2)].map(valueOf)).toEqual([-3, 1, 0.75, 0]);
  expect(math.frexp(-12)).toEqual({ fract: -0.75, exp: 4 });
  expect(math.reflect([1, -1], [0, 1]).map(valueOf)).toEqual([1, 1]);
  expect(math.refract([1, 0], [0, 1], 2).map(valueOf)).toEqual([0, 0]);
  expect(() => math.dot([1], [1, 2])).toThrow(/vectors of 1 and 2 components/);
  expect(() => math.approximate(1, {})).toThrow(/`absolute` or a `relative`/);
});
