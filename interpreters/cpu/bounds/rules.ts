/**
 * How error bounds pass through each primitive. A radius says how far a conforming device's value may lie from the
 * evaluator's own, whatever it fuses, reorders or flushes. A radius of 0 means equal, but for the sign of a zero.
 * Rules see no taints, and answer with an infinite or NaN radius for a value that they cannot decide.
 */
import { type Meaning, meaningOf, type Primitive } from '../../../src/ir/meaning/primitives.js';
import { type FloatInfo, isFloat, isHalf, scalarInfo } from '../../../src/types/scalars.js';
import { realFunctions } from '../../../src/numerics/functions.js';
import { accuracyOf, type Approximated } from '../../../src/numerics/accuracy.js';
import {
  addsExactly,
  afterRounding,
  hasExactReciprocal,
  isSubnormal,
  quantumOf,
} from '../../../src/numerics/rounding.js';
import type { Float, Scalar } from '../../../src/types/type.js';
import { bitsOf, eitherOf, Estimate } from '../machine/shadows.js';

/** Fills in all of `out` but its value. It may change its operands. */
export type Rule = (out: Estimate, a: Estimate, b: Estimate, c: Estimate) => void;

/** A device may take a subnormal operand for 0. */
function allowFlush(x: Estimate, precision: FloatInfo): void {
  if (isSubnormal(precision, x.value) && x.shadow < Math.abs(x.value)) x.shadow += Math.abs(x.value);
}

/**
 * Sets the radius of an inexact result. A pinch of its operands' bits is mixed in, so that two values are known to be
 * one and the same, wherever they have been copied to, by having the same radius.
 */
function settle(out: Estimate, radius: number, a: Estimate, b: Estimate, { leastNormal, greatest }: FloatInfo): void {
  const size = Math.abs(out.value);
  const pinch = (Math.imul(bitsOf(a.value), 0x9e3779b1) ^ Math.imul(bitsOf(b.value), 0x85ebca6b)) >>> 8;
  const flushed = size < leastNormal + radius && size + radius > 0 ? leastNormal : 0;
  out.shadow = size + radius > greatest ? Infinity : (radius + flushed) * (1 + pinch * 2 ** -48);
}

const isSame = (a: Estimate, b: Estimate): boolean => a.value === b.value && a.shadow === b.shadow;

/** Either neighbour of the true value may be chosen, and the evaluator has chosen one. */
const rounded = (out: Estimate, exact: number, inherited: number, precision: FloatInfo): number =>
  inherited === 0 && exact === out.value ? 0 : afterRounding(precision, exact, inherited) + Math.abs(exact - out.value);

function asSum(x: Estimate): void {
  if (x.terms !== 0) return;
  x.terms = 1;
  x.magnitude = Math.abs(x.value);
  x.quantum = quantumOf(x.value);
}

/**
 * A sum is exact in every order if its terms are whole multiples of one quantum, and together fit in a significand.
 * Otherwise n terms in any order lose at most (n - 1) half-ulps of their magnitude; each addition charges its share.
 */
function sum(out: Estimate, a: Estimate, b: Estimate, exact: number, precision: FloatInfo): void {
  const { epsilon } = precision;
  asSum(a);
  asSum(b);
  out.terms = Math.min(a.terms + b.terms, 2 ** 29);
  out.magnitude = a.magnitude + b.magnitude;
  out.quantum = Math.min(a.quantum, b.quantum);
  const inherited = a.shadow + b.shadow;
  if (inherited === 0 && addsExactly(precision, out.magnitude, out.quantum)) return settle(out, 0, a, b, precision);
  const uncharged =
    (a.shadow === 0 ? (a.terms - 1) * a.magnitude : 0) + (b.shadow === 0 ? (b.terms - 1) * b.magnitude : 0);
  const reordered = (b.terms * a.magnitude + a.terms * b.magnitude + uncharged) / 2;
  const lost = epsilon * (Math.max(out.magnitude, reordered) + inherited);
  settle(out, inherited + lost + Math.abs(exact - out.value), a, b, precision);
}

function product(out: Estimate, a: Estimate, b: Estimate, precision: FloatInfo): void {
  const inherited = Math.abs(a.value) * b.shadow + Math.abs(b.value) * a.shadow + a.shadow * b.shadow;
  settle(out, rounded(out, a.value * b.value, inherited, precision), a, b, precision);
}

/** `x - x` loses all the error of `x`, but for the last rounding of a product, which a device may fuse on one side. */
function cancel(out: Estimate, a: Estimate, b: Estimate, { epsilon }: FloatInfo): void {
  if (a.terms === 0 && b.terms === 0) out.shadow = Math.min(a.shadow, epsilon * Math.abs(a.value));
}

/** Whether a comparison could go either way. */
const overlap = (a: Estimate, b: Estimate): boolean =>
  a.shadow + b.shadow > 0 && !isSame(a, b) && Math.abs(a.value - b.value) <= a.shadow + b.shadow;

const comparison: Rule = (out, a, b) => {
  if (overlap(a, b)) out.shadow = eitherOf(1 - out.value);
};

/** When the winner is certain the result is that operand itself, with its very radius. */
const extremum: Rule = (out, a, b) => {
  out.shadow = overlap(a, b) ? Math.max(a.shadow, b.shadow) : out.value === a.value ? a.shadow : b.shadow;
};

const unchanged: Rule = (out, a) => {
  out.shadow = a.shadow;
};

/** How far a function moves over the corners of its operands' intervals. */
function propagatedError(real: Meaning, exact: number, a: Estimate, b: Estimate): number {
  let most = 0;
  if (a.shadow + b.shadow === 0) return most;
  for (let corner = 0; corner < (b.shadow === 0 ? 2 : 4); corner++) {
    const x = a.value + (corner % 2 === 0 ? a.shadow : -a.shadow);
    const y = b.value + (corner < 2 ? b.shadow : -b.shadow);
    most = Math.max(most, Math.abs(real(x, y, 0) - exact));
  }
  return most;
}

function approximation(op: Approximated, type: Float): Rule {
  const precision = scalarInfo[type];
  const real: Meaning = op === 'div' ? (x, y) => x / y : realFunctions[op];
  const periodic = op === 'sin' || op === 'cos';
  return (out, a, b) => {
    if (op === 'div' && b.shadow === 0 && hasExactReciprocal(precision, b.value))
      return product(out, a, b.set(1 / b.value), precision);
    // WGSL's pow goes through the logarithm of its base, so 0 is a pole whatever the exponent.
    const pole =
      op === 'div'
        ? b.shadow >= Math.abs(b.value)
        : op === 'pow'
          ? a.shadow > 0 && a.shadow >= a.value
          : op === 'atan2'
            ? // On the negative axis the angle jumps by a whole turn, and WGSL does not keep the sign of a zero.
              a.shadow >= Math.abs(a.value) && b.value <= b.shadow
            : op === 'tan' && a.shadow >= Math.abs(Math.cos(a.value));
    const exact = real(a.value, b.value, 0);
    const inherited = pole ? Infinity : periodic ? Math.min(a.shadow, 2) : propagatedError(real, exact, a, b);
    const farthest = exact + (exact < 0 ? -inherited : inherited);
    const error = accuracyOf(op, type, farthest, a.value, b.value);
    // The ends of the permitted interval are themselves rounded outwards.
    const allowed = error === 0 ? 0 : afterRounding(precision, farthest, error);
    settle(out, inherited + allowed + Math.abs(exact - out.value), a, b, precision);
  };
}

/** For a result that is a whole number. If the ends of the interval give neighbours, it is one of those two. */
function stepwise(meaning: Meaning, givesFloat = false): Rule {
  return (out, a) => {
    if (a.shadow === 0) return;
    const [low, high] = [meaning(a.value - a.shadow, 0, 0), meaning(a.value + a.shadow, 0, 0)];
    const other = low === out.value ? high : low;
    if (Math.abs(high - low) === 1 && (low === out.value || high === out.value))
      out.shadow = eitherOf(givesFloat ? bitsOf(other) : other);
    else if (low !== out.value || high !== out.value)
      out.shadow = givesFloat ? Math.max(out.value - low, high - out.value) : Infinity;
  };
}

function floatRule(op: Primitive, type: Float): Rule {
  const precision = scalarInfo[type];
  const { round } = precision;
  const term = new Estimate();
  switch (op) {
    case 'add':
      return (out, a, b) => sum(out, a, b, a.value + b.value, precision);
    case 'sub':
      return (out, a, b) => {
        if (a.shadow > 0 && isSame(a, b)) return cancel(out, a, b, precision);
        // With its sign in the pinch, `a - b` is not taken for `a + b` when `b` is too small to move either.
        term.copy(b).value = -b.value;
        sum(out, a, term, a.value - b.value, precision);
      };
    case 'mul':
      return (out, a, b) => product(out, a, b, precision);
    case 'fma':
      return (out, a, b, c) => {
        product(term.set(round(a.value * b.value)), a, b, precision);
        sum(out, term, c, term.value + c.value, precision);
      };
    case 'neg':
      return (out, a) => void (out.copy(a).value = -a.value);
    case 'abs':
      return unchanged;
    case 'min':
    case 'max':
      return extremum;
    case 'eq':
    case 'ne':
    case 'lt':
    case 'le':
      return comparison;
    case 'floor':
    case 'ceil':
    case 'round':
    case 'trunc':
      return stepwise(realFunctions[op], true);
    case 'frexpExp':
      return stepwise(meaningOf(op, type, 'i32') as Meaning);
    default:
      return approximation(op as Approximated, type);
  }
}

/** The rule of a primitive other than `select`, or undefined if it is exact. */
export function ruleOf(op: Primitive, type: Scalar, result: Scalar): Rule | undefined {
  if (op === 'bitcast') return (out, a) => void (out.shadow = a.shadow > 0 ? Infinity : 0);
  const float = isFloat(type) ? type : isFloat(result) ? result : undefined;
  if (float === undefined) return undefined;
  const precision = scalarInfo[float];
  const rule: Rule =
    op !== 'convert'
      ? floatRule(op, float)
      : !isFloat(result)
        ? stepwise(meaningOf(op, type, result) as Meaning)
        : result === 'f32' && isHalf(type)
          ? unchanged
          : (out, a) => settle(out, rounded(out, a.value, a.shadow, scalarInfo[result]), a, a, scalarInfo[result]);
  return (out, a, b, c) => {
    allowFlush(a, precision);
    allowFlush(b, precision);
    allowFlush(c, precision);
    if (Number.isFinite(a.value + b.value + c.value)) return rule(out, a, b, c);
    // An infinite operand, as in a mask, swamps every error.
    if (Number.isNaN(a.value) || Number.isNaN(b.value) || Number.isNaN(out.value)) out.shadow = Infinity;
    else if (out.value !== 0 && Number.isFinite(out.value)) rule(out, a, b, c);
    else if (op === 'min' || op === 'max') rule(out, a, b, c);
  };
}
