/**
 * Coarse roundings: to a 16-bit float, or by cutting bits off an f32. A bound covers either way that they may go, and so
 * also covers all that they lose. To tell that loss from the rest, a run may take them as exact functions, like `floor`:
 * one then has a radius only where the error of its operand could change its result.
 *
 * In such a run the bits of an inexact f32 keep its radius, in the float's units, while they are an integer.
 */
import type { Meaning, Primitive } from '../../../src/ir/meaning/primitives.js';
import { isHalf, isWord, scalarInfo } from '../../../src/types/scalars.js';
import type { Scalar } from '../../../src/types/type.js';
import { bitsOf, type Estimate, floatOf, undecided } from '../machine/shadows.js';

export interface Coarse {
  /** The epsilon of the precision that the primitive belongs to. */
  readonly epsilon: number;
  /** Whether it may round this operand to that precision. */
  readonly rounds: (a: Estimate) => boolean;
  /** The result's shadow value when the rounding is taken as exact, or undefined for the usual one. No operand has a taint. */
  readonly shadowOf: (value: number, a: Estimate, b: Estimate, c: Estimate) => number | undefined;
}

/** How many bits will be cut off is not known when a float becomes an integer, so it counts as the finer 16-bit float. */
const cutEpsilon = scalarInfo.f16.epsilon;

function ofHalves(op: Primitive, epsilon: number, givesHalf: boolean, meaning: Meaning): Coarse {
  return {
    epsilon,
    rounds: () => givesHalf,
    shadowOf(value, a, b, c) {
      if (a.shadow + b.shadow + c.shadow === 0) return 0;
      if (op !== 'convert' || !givesHalf) return undefined;
      const radius = Math.max(value - meaning(a.value - a.shadow, 0, 0), meaning(a.value + a.shadow, 0, 0) - value);
      return radius < Infinity ? radius : undecided;
    },
  };
}

const asBits: Coarse = {
  epsilon: cutEpsilon,
  rounds: (a) => a.shadow > 0,
  shadowOf: (_, a) => (a.shadow < Math.abs(a.value) ? a.shadow : undefined),
};

/** Whether a mask clears only the lowest bits, and perhaps the sign. */
function isTruncating(mask: number): boolean {
  const cleared = ~mask & 0x7fffffff;
  return (cleared & (cleared + 1)) === 0;
}

/** A step that is monotonic in a float's bits is bounded by the ends of its interval. Any other is undecided. */
function ofBits(op: Primitive, type: Scalar, meaning: Meaning): Coarse {
  const [isCarried, isStepwise] = [['add', 'sub', 'and'].includes(op), ['shr', 'lt', 'le'].includes(op)];
  return {
    epsilon: cutEpsilon,
    rounds: () => false,
    shadowOf(value, a, b, c) {
      if (a.shadow + b.shadow + c.shadow === 0) return undefined;
      const [bits, other] = a.shadow > 0 ? [a, b] : [b, a];
      const float = floatOf(bits.value);
      const isMonotonic = op === 'and' ? isTruncating(other.value) : isCarried || isStepwise;
      if (!isMonotonic || other.shadow > 0 || !(bits.shadow < Math.abs(float))) return undecided;
      const ends = [float - bits.shadow, float + bits.shadow].map((end) => {
        const word = type === 'u32' ? bitsOf(end) >>> 0 : bitsOf(end);
        return bits === a ? meaning(word, b.value, 0) : meaning(a.value, word, 0);
      });
      if (ends.every((end) => (end | 0) === (value | 0))) return 0;
      const radius = Math.max(...ends.map((end) => Math.abs(floatOf(end) - floatOf(value))));
      return isCarried && radius < Infinity ? radius : undecided;
    },
  };
}

/** Undefined for a primitive that has no part in a coarse rounding. */
export function coarseOf(op: Primitive, type: Scalar, result: Scalar, meaning: Meaning): Coarse | undefined {
  if (op === 'select') return undefined;
  if (isHalf(result) && !(op === 'bitcast' && isWord(type)))
    return ofHalves(op, scalarInfo[result].epsilon, true, meaning);
  if (isHalf(type)) return ofHalves(op, scalarInfo[type].epsilon, false, meaning);
  if (isWord(type)) return ofBits(op, type, meaning);
  return op === 'bitcast' ? asBits : undefined;
}
