/**
 * Draws inputs on which every order of summation is exact, and as wide as that allows: too wide for f16 where the
 * sums are of a few thousand terms. Only such inputs show one term dropped from thousands.
 */
import { type BufferDescriptions, describedIn, sizeOf, typeOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { runtimeLength } from '../../src/types/layout.js';
import { boundedArithmetic } from '../bounds/arithmetic.js';
import { walkExpected } from '../compare/expected.js';
import { type Bytes, drawInputs, type Filling } from './inputs.js';
import { valuesOf } from './values.js';

const [widest, pastHalf, sparsest] = [16, 12, -10];

/** A kernel may factor a sum otherwise than the specification does, and reach a little further on the way. */
const headroom = 3;

const ignore = (): void => undefined;

/** By how many bits the specification's sums and products of these inputs are too wide, at a few outputs. */
function excessOf(family: Family, shape: Point, descriptions: BufferDescriptions, inputs: Bytes): number {
  const { math, tally } = boundedArithmetic(family.precision ?? 'f32');
  const expected: Record<string, unknown> = family.specification?.(math, valuesOf(descriptions, inputs), shape) ?? {};
  for (const [name, description] of describedIn(descriptions)) {
    if (typeof expected[name] !== 'function') continue;
    const type = typeOf(description);
    const buffer = { name, type, length: runtimeLength(type, inputs[name]?.length ?? 0) };
    walkExpected(buffer, expected[name], { samples: 12, seed: 0 }, { expect: ignore, expectUntouched: ignore });
  }
  return Math.ceil(Math.log2(headroom * tally.fullness));
}

export function drawExactInputs(family: Family, shape: Point, filling: Omit<Filling, 'width'>): Bytes {
  const descriptions = family.buffers(shape);
  const sizes = describedIn(descriptions).map(([, description]) => sizeOf(description));
  const draw = (width: number): Bytes => drawInputs(descriptions, { ...filling, width });
  if (family.specification === undefined) {
    // With no specification to measure, suppose that the longest buffer is summed in products with another.
    const terms = Math.max(4, ...sizes) / 4;
    return draw(Math.min(pastHalf, 24 - Math.ceil(Math.log2(terms))));
  }
  // Each try at a large input is dear, so that one starts lower.
  let width = Math.max(...sizes) > 2 ** 20 ? pastHalf : widest;
  for (let last: { width: number; excess: number } | undefined; width >= sparsest;) {
    const inputs = draw(width);
    const excess = excessOf(family, shape, descriptions, inputs);
    if (excess <= 0) return inputs;
    // A bit of width costs one in a sum and two in a sum of squares. The last step shows which.
    const slope =
      last === undefined || last.width > pastHalf
        ? 2
        : Math.max(1, Math.round((last.excess - excess) / (last.width - width)));
    last = { width, excess };
    width = Math.max(width > pastHalf ? pastHalf : -Infinity, width - Math.ceil(excess / slope));
  }
  return draw(pastHalf);
}
