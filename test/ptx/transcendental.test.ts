import { expect, test } from 'vitest';
import { formulas } from '../../interpreters/ptx/arithmetic/transcendental.js';
import { Arithmetic, type ScalarBuilder } from '../../src/ir/meaning/arithmetic.js';
import { meaningOf } from '../../src/ir/meaning/primitives.js';

const exact: ScalarBuilder<number> = {
  constant: (_, value) => Number(value),
  primitive: (op, type, [a, b, c], result) => Number(meaningOf(op, type, result)(a!, b!, c!)),
};
const compute = (name: string, x: number, y = 0) => formulas[name](new Arithmetic(exact, 'f32'), x, y);

/** Evenly spaced in their logarithm, so that small operands count as much as large ones. */
const spread = (low: number, high: number) =>
  Array.from({ length: 700 }, (_, at) => Math.fround(low * (high / low) ** (at / 699)));
const signed = (low: number, high: number) => spread(low, high).flatMap((x) => [x, -x]);
const ulp = (x: number) => 2 ** (Math.floor(Math.log2(Math.abs(x))) - 23);

test.for([
  ['sin', signed(1e-20, 1e5)],
  ['cos', signed(1e-20, 1e5)],
  ['tan', signed(1e-20, 1e5)],
  ['atan', [...signed(1e-30, 1e38), ...signed(0.1, 10)]],
  ['asin', [...signed(1e-20, 1), ...signed(0.1, 1)]],
  ['acos', [...signed(1e-20, 0.9999), ...signed(0.1, 0.9999)]],
  ['sinh', [...signed(1e-20, 3), ...signed(0.1, 3)]],
  ['cosh', signed(1e-3, 3)],
  ['tanh', [...signed(1e-20, 1e30), ...signed(0.1, 10)]],
  ['asinh', [...signed(1e-20, 3e38), ...signed(0.1, 10)]],
  ['acosh', [...spread(1.000001, 3e38), ...spread(1.000001, 3)]],
  ['atanh', [...signed(1e-20, 0.9999), ...signed(0.1, 0.9999)]],
] as const)('%s is within 4 ULP, given exact primitives', ([name, operands]) => {
  const errors = operands.map((x) => Math.abs(compute(name, x) - Math[name](x)) / ulp(Math[name](x)));
  expect(Math.max(...errors)).toBeLessThan(4);
});

test('the extremes have their right values', () => {
  expect([100, -100, Infinity].map((x) => compute('tanh', x))).toEqual([1, -1, 1]);
  expect(compute('exp', -Infinity)).toBe(0);
  expect(compute('cosh', 89) / Math.cosh(89)).toBeCloseTo(1, 4);
  expect(Math.max(...signed(1e5, 3e38).map((x) => Math.abs(compute('sin', x))))).toBeLessThanOrEqual(1);
  expect([compute('atan2', 0, 0), compute('atan2', 0, -1), compute('pow', 0, 0)]).toEqual([0, Math.fround(Math.PI), 1]);
  expect([compute('frexpFract', 3 * 2 ** -149), compute('frexpExp', 3 * 2 ** -149)]).toEqual([0.75, -147]);
  expect([
    compute('ldexp', 2 ** -149, 276),
    compute('ldexp', 2 ** 127, -276),
    compute('ldexp', 1, 2 ** 31 - 1),
  ]).toEqual([2 ** 127, 2 ** -149, Infinity]);
});
