/** What each operator does to the ranges of 32-bit integers and booleans. Every rule holds under wrapping. */
import type { Operator } from '../ir/operations/operators.js';
import type { Id } from '../ir/statement.js';
import type { Type } from '../types/type.js';

/** What is known of a u32, an i32 or a bool, in the values of its own type. */
export interface Range {
  readonly min: number;
  readonly max: number;
  /** A power of two that divides it. */
  readonly multiple: number;
  /** For a u32: other values that it is less than. */
  readonly below?: readonly Id[];
}

export const wholeRanges = new Map<Type | undefined, Range>([
  ['u32', { min: 0, max: 2 ** 32 - 1, multiple: 1 }],
  ['i32', { min: -(2 ** 31), max: 2 ** 31 - 1, multiple: 1 }],
  ['bool', { min: 0, max: 1, multiple: 1 }],
]);

const largestMultiple = 2 ** 31;

export const exactly = (value: number): Range => ({
  min: value,
  max: value,
  multiple: value === 0 ? largestMultiple : (value & -value) >>> 0,
});

/**
 * The multiples from `min` to `max`, or all that the type has if those wrap. No value at all means that control
 * never gets here, and then any answer is true.
 */
export function between(whole: Range, min: number, max: number, multiple = 1, below?: readonly Id[]): Range {
  const step = Math.min(multiple, largestMultiple);
  const wraps = !(min >= whole.min && max <= whole.max);
  const high = Math.max(whole.min, Math.floor((wraps ? whole.max : max) / step) * step) + 0;
  const low = Math.min(high, Math.ceil((wraps ? whole.min : min) / step) * step) + 0;
  return low === high ? { ...exactly(low), below } : { min: low, max: high, multiple: step, below };
}

/** Long lists would cost more than they prove. */
export const union = (a: readonly Id[] = [], b: readonly Id[] = []): Id[] => [...a, ...b].slice(0, 4);

const common = (a: Range, b: Range): number => Math.min(a.multiple, b.multiple);
const isExact = ({ min, max }: Range): boolean => min === max;
/** All ones, up to the highest bit that a non-negative value may have. */
const maskOver = (max: number): number => 2 ** (32 - Math.clz32(max)) - 1;
const truth = (always: boolean, never: boolean): Range => ({
  min: always ? 1 : 0,
  max: never && !always ? 0 : 1,
  multiple: 1,
});

type Rule = (whole: Range, a: Range, b: Range, c: Range, ids: readonly Id[]) => Range | undefined;

function product(whole: Range, a: Range, b: Range): Range {
  const corners = [a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max];
  return between(whole, Math.min(...corners), Math.max(...corners), a.multiple * b.multiple);
}

function quotient(whole: Range, a: Range, b: Range): Range {
  const [min, max] = [Math.floor(a.min / Math.max(b.max, 1)), Math.floor(a.max / Math.max(b.min, 1))];
  return between(whole, min, max, isExact(b) && b.min === b.multiple ? Math.max(1, a.multiple / b.min) : 1, a.below);
}

const least = (whole: Range, a: Range, b: Range): Range =>
  between(whole, Math.min(a.min, b.min), Math.min(a.max, b.max), common(a, b), union(a.below, b.below));
const most = (whole: Range, a: Range, b: Range): Range =>
  between(whole, Math.max(a.min, b.min), Math.max(a.max, b.max), common(a, b));
const less = (a: Range, b: Range, right: Id | undefined): Range =>
  truth(a.max < b.min || a.below?.includes(right as Id) === true, a.min >= b.max);
const equal = (a: Range, b: Range): Range =>
  truth(isExact(a) && isExact(b) && a.min === b.min, a.max < b.min || b.max < a.min);
const negated = ({ min, max }: Range): Range => truth(max === 0, min === 1);
const sameBits: Rule = (whole, a) => between(whole, a.min, a.max, a.multiple);
const bitCount: Rule = (whole) => between(whole, 0, 32);
const isBool = (whole: Range): boolean => whole.max === 1;

/** A rule is asked only when every operand has a range. `whole` is that of the result's type. */
export const rangeRules: Partial<Record<Operator, Rule>> = {
  add: (whole, a, b) => between(whole, a.min + b.min, a.max + b.max, common(a, b)),
  sub: (whole, a, b) =>
    between(whole, a.min - b.max, a.max - b.min, common(a, b), a.min >= b.max ? a.below : undefined),
  neg: (whole, a) => between(whole, -a.max, -a.min, a.multiple),
  mul: product,
  // Dividing by zero gives the dividend, and a remainder of zero.
  div: (whole, a, b) => (a.min >= 0 && b.min >= 0 ? quotient(whole, a, b) : undefined),
  rem(whole, a, b, _, [, divisor]) {
    if (a.min < 0 || b.min < 0) return undefined;
    const below = b.min > 0 && whole.min === 0 ? union([divisor as Id], a.below) : a.below;
    return between(whole, 0, Math.min(a.max, Math.max(b.max - 1, 0)), common(a, b), below);
  },
  shl: (whole, a, b) =>
    isExact(b) ? product(whole, a, exactly(2 ** (b.min % 32))) : between(whole, NaN, NaN, a.multiple),
  shr: (whole, a, b) =>
    isExact(b)
      ? quotient(whole, a, exactly(2 ** (b.min % 32)))
      : between(whole, Math.min(a.min, 0), Math.max(a.max, 0), 1, a.below),
  and(whole, a, b) {
    if (isBool(whole)) return least(whole, a, b);
    const bound = Math.min(a.min >= 0 ? a.max : Infinity, b.min >= 0 ? b.max : Infinity);
    return between(whole, 0, bound, Math.max(a.multiple, b.multiple), union(a.below, b.below));
  },
  or: (whole, a, b) =>
    a.min >= 0 && b.min >= 0
      ? between(whole, Math.max(a.min, b.min), Math.min(a.max + b.max, maskOver(Math.max(a.max, b.max))), common(a, b))
      : undefined,
  xor: (whole, a, b) =>
    a.min >= 0 && b.min >= 0
      ? between(whole, 0, Math.min(a.max + b.max, maskOver(Math.max(a.max, b.max))), common(a, b))
      : undefined,
  not: (whole, a) => (isBool(whole) ? negated(a) : undefined),
  min: least,
  max: most,
  clamp: (whole, x, low, high) => least(whole, most(whole, x, low), high),
  select: (whole, a, b, condition) =>
    isExact(condition)
      ? condition.min === 0
        ? a
        : b
      : between(whole, Math.min(a.min, b.min), Math.max(a.max, b.max), common(a, b)),
  convert: (whole, a, ...rest) => (isBool(whole) ? negated(equal(a, exactly(0))) : sameBits(whole, a, ...rest)),
  bitcast: sameBits,
  extractBits: (whole, _a, _offset, count) => (whole.min === 0 ? between(whole, 0, 2 ** count.max - 1) : undefined),
  countLeadingZeros: bitCount,
  countTrailingZeros: bitCount,
  countOneBits: bitCount,
  dot4U8Packed: (whole, _, b) =>
    isExact(b)
      ? between(whole, 0, 255 * [0, 8, 16, 24].reduce((sum, bit) => sum + ((b.min >>> bit) & 255), 0))
      : undefined,
  lt: (_, a, b, _c, [, right]) => less(a, b, right),
  gt: (_, a, b, _c, [left]) => less(b, a, left),
  ge: (_, a, b, _c, [, right]) => negated(less(a, b, right)),
  le: (_, a, b, _c, [left]) => negated(less(b, a, left)),
  eq: (_, a, b) => equal(a, b),
  ne: (_, a, b) => negated(equal(a, b)),
};
