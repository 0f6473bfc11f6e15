import fc from 'fast-check';
import { expect, test } from 'vitest';
import { applyConstant } from '../../src/ir/meaning/constant.js';
import { resultType, type Operator } from '../../src/ir/operations/operators.js';
import { rangeRules, wholeRanges, type Range } from '../../src/passes/intervals.js';

const types = ['u32', 'i32', 'bool'] as const;
const words = fc.oneof(
  fc.nat(40),
  fc.integer({ min: -40, max: 0 }),
  fc.integer(),
  fc.integer({ min: -9, max: 9 }).map((x) => x + 2 ** 31),
);
const slack = fc.oneof(fc.constant(0), fc.nat(4), fc.nat());

/** A value, and a range that holds it. */
const operand = (type: (typeof types)[number]) =>
  fc.tuple(words, fc.constantFrom(0, 0, 1, 4, 31), slack, slack).map(([word, shift, under, over]) => {
    const multiple = type === 'bool' ? 1 : 2 ** shift;
    const value = type === 'bool' ? word & 1 : type === 'i32' ? word << shift : (word << shift) >>> 0;
    const { min, max } = wholeRanges.get(type)!;
    const room = (wanted: number, most: number) => Math.min(wanted, Math.floor(most / multiple)) * multiple;
    return { value, range: { min: value - room(under, value - min), max: value + room(over, max - value), multiple } };
  });

const lists = types.flatMap((a) => [[a], ...types.flatMap((b) => [[a, b], ...types.map((c) => [a, b, c])])]);

test.each(Object.keys(rangeRules) as Operator[])('the range of %s holds its result, wrapped or not', (op) => {
  const overloads = lists.flatMap((args) =>
    types.filter((type) => resultType(op, args, type) === type).map((type) => ({ args, type })),
  );
  expect(overloads).not.toEqual([]);
  for (const { args, type } of overloads)
    fc.assert(
      fc.property(fc.noBias(fc.tuple(...args.map(operand))), (operands) => {
        const whole = wholeRanges.get(type)!;
        const [a, b, c] = operands.map(({ range }) => range) as [Range, Range, Range];
        const { min, max, multiple, below = [] } = rangeRules[op]!(whole, a, b, c, [0, 1, 2]) ?? whole;
        const result = applyConstant(
          op,
          args,
          type,
          operands.map(({ value }) => [value]),
        )[0] as number;
        return (
          result >= min && result <= max && result % multiple === 0 && below.every((id) => result < operands[id]!.value)
        );
      }),
      { numRuns: Number(process.env['ISOKERNEL_RUNS'] ?? 500) },
    );
});
