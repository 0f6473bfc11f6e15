/**
 * How large a case the host can judge. A specification that is asked for single elements costs little at any size, but
 * one that computes whole outputs, or takes arrays of objects, costs in proportion. The cost is counted and not timed,
 * so that a seed gives the same shapes on any machine.
 */
import { blocksOf, type BufferDescription, describedIn, roleOf, sizeOf, typeOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { typedArrayOf } from '../../src/types/pack.js';
import { mapValues } from '../../src/types/records.js';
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

const isTyped = (description: BufferDescription): boolean =>
  blocksOf(description) !== undefined || typedArrayOf(typeOf(description)) !== undefined;

const countOf = (description: BufferDescription): number => elementsOf(typeOf(description), sizeOf(description)).count;

/** The operations that making objects of the inputs takes, however few of them a kernel reads. */
export const decodingCostOf = (family: Family, shape: Point): number =>
  describedIn(family.buffers(shape))
    .filter(([, each]) => ['input', 'inout'].includes(roleOf(each)) && !isTyped(each))
    .reduce((cost, [, each]) => cost + objectCost * countOf(each), 0);

/** The operations that drawing and judging this shape take before any element is sampled. */
export function hostCostOf(family: Family, shape: Point, inputs: Bytes, { arbitraries = {} }: CommonOptions): number {
  const descriptions = family.buffers(shape);
  let cost = decodingCostOf(family, shape);
  const math = counting(boundedArithmetic(family.precision ?? 'f32').math, (spent) => (cost += spent));
  const expected: Record<string, unknown> = family.specification?.(math, valuesOf(descriptions, inputs), shape) ?? {};
  for (const [name, description] of describedIn(descriptions)) {
    const count = countOf(description);
    const isSampled = typeof expected[name] === 'function' && (family.canonical ?? family.holds) === undefined;
    cost += count * (name in arbitraries ? arbitraryCost : typeof description.values === 'function' ? 1 : 0);
    const isCounted = roleOf(description) === 'input' || (roleOf(description) === 'inout' && !isTyped(description));
    if (!isCounted && !isSampled) cost += (isTyped(description) ? elementCost : objectCost) * count;
  }
  return cost;
}

/** The same list, which tells `spend` of each element that is read. A method is taken to read all that it is given or gives. */
function watched(list: ArrayLike<unknown>, spend: (reads: number) => void): unknown {
  return new Proxy(list, {
    get(target, key) {
      const member = Reflect.get(target, key) as unknown;
      spend(1);
      if (typeof member !== 'function' || key === 'constructor') return member;
      return (...operands: unknown[]) => {
        const result = Reflect.apply(member, target, operands) as ArrayLike<unknown>;
        spend(key === 'slice' || key === 'subarray' ? result.length : key === 'at' ? 0 : target.length);
        return result;
      };
    },
  });
}

/**
 * How many elements the specification and the predicate read to judge `samples` outputs. Plain JavaScript is invisible
 * to the arithmetic, and this is what shows that some of it is quadratic. It is slow, and so for small shapes only.
 */
export function readsOf(family: Family, shape: Point, inputs: Bytes, outputs: Bytes, samples: number): number {
  const descriptions = family.buffers(shape);
  let reads = 0;
  const spend = (more: number): void => void (reads += more);
  const watch = (bytes: Bytes): never =>
    mapValues(valuesOf(descriptions, bytes), (value) =>
      value instanceof Object && 'length' in value ? watched(value as ArrayLike<unknown>, spend) : value,
    ) as never;
  try {
    family.holds?.(watch(outputs), watch(inputs), shape);
    const { math } = boundedArithmetic(family.precision ?? 'f32');
    const expected: Record<string, unknown> = family.specification?.(math, watch(inputs), shape) ?? {};
    for (const [name, description] of describedIn(descriptions)) {
      const count = countOf(description);
      if (typeof expected[name] !== 'function' || count === 0) continue;
      const elementAt = expected[name] as (index: number) => unknown;
      // The first call may fill a memo.
      elementAt(count - 1);
      const before = reads;
      elementAt(count - 1);
      reads += (reads - before) * Math.min(samples, count);
    }
  } catch {
    // A function that cannot take a proxy for an array has been counted as far as it went.
  }
  return reads;
}
