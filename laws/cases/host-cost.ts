/**
 * How large a case the host can judge. A specification that is asked for single elements costs little at any size, but
 * one that computes whole outputs, or takes arrays of objects, costs in proportion. The cost is counted and not timed,
 * so that a seed gives the same shapes on any machine.
 */
import { blocksOf, describedIn, roleOf, sizeOf, typeOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { typedArrayOf } from '../../src/types/pack.js';
import { boundedArithmetic } from '../bounds/arithmetic.js';
import { elementsOf } from '../compare/leaves.js';
import type { CommonOptions } from '../options.js';
import { counting } from '../run/meter.js';
import type { Bytes } from './inputs.js';
import { valuesOf } from './values.js';

/** What decoding one struct or vector costs, in operations of the arithmetic. */
const objectCost = 4;

/** Of one element that is compared, and of one that fast-check draws. */
const [elementCost, arbitraryCost] = [0.25, 40];

/** The operations that drawing and judging this shape take before any element is sampled. */
export function hostCostOf(family: Family, shape: Point, inputs: Bytes, { arbitraries = {} }: CommonOptions): number {
  const descriptions = family.buffers(shape);
  let cost = 0;
  const math = counting(boundedArithmetic(family.precision ?? 'f32').math, (spent) => (cost += spent));
  const expected: Record<string, unknown> = family.specification?.(math, valuesOf(descriptions, inputs), shape) ?? {};
  for (const [name, description] of describedIn(descriptions)) {
    const { count } = elementsOf(typeOf(description), sizeOf(description));
    const isTyped = blocksOf(description) !== undefined || typedArrayOf(typeOf(description)) !== undefined;
    const isSampled = typeof expected[name] === 'function' && (family.canonical ?? family.holds) === undefined;
    cost += count * (name in arbitraries ? arbitraryCost : typeof description.values === 'function' ? 1 : 0);
    if (roleOf(description) === 'input') cost += isTyped ? 0 : objectCost * count;
    else if (!isSampled || (!isTyped && roleOf(description) === 'inout'))
      cost += (isTyped ? elementCost : objectCost) * count;
  }
  return cost;
}
