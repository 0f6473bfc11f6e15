/** What a buffer's description asks of it, whoever gives its values. */
import { type BufferDescription, describedIn } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { readScalar } from '../../src/types/pack.js';
import { isFloat, scalarInfo } from '../../src/types/scalars.js';
import { lastPlaceOf } from '../../src/numerics/rounding.js';
import type { Scalar } from '../../src/types/type.js';
import { Interval, pointAt } from '../bounds/interval.js';
import type { Targets } from '../compare/targets.js';

export const columnsOf = (description: BufferDescription): number | undefined =>
  'columns' in description ? description.columns : undefined;

export function ulpsOf(description: BufferDescription): number | undefined {
  const ulps = 'ulps' in description ? description.ulps : undefined;
  if (ulps === undefined || (typeof ulps === 'number' && ulps >= 0.5)) return ulps;
  throw new TypeError(
    `An output's ulps must be a number, 0.5 or more, since rounding alone costs that. It is ${String(ulps)}.`,
  );
}

/** Whether some output must be closer than its derived bound, which a GPU's run must then be held to as well. */
export const claimsAccuracy = (family: Family, shape: Point): boolean =>
  describedIn(family.buffers(shape)).some(([, description]) => ulpsOf(description) !== undefined);

/** The most error that `ulps` allows. A subnormal may still be flushed. */
export function claimedError(value: number, scalar: Scalar, ulps: number | undefined): number {
  if (ulps === undefined || !isFloat(scalar)) return Infinity;
  const precision = scalarInfo[scalar];
  return Math.abs(value) < precision.leastNormal ? precision.leastNormal : ulps * lastPlaceOf(precision, value);
}

/** The part of an interval that `ulps` allows. */
export function claimed(interval: Interval, scalar: Scalar, ulps: number | undefined): Interval {
  const { value, low, high } = interval;
  if (ulps === undefined || !Number.isFinite(value)) return interval;
  const error = claimedError(value, scalar, ulps);
  return new Interval(value, Math.max(low, value - error), Math.min(high, value + error));
}

/** Adds the target that a scalar stays as it is in `before`. */
export function keep(targets: Targets, before: DataView, offset: number, scalar: Scalar): void {
  const held = readScalar(before, offset, scalar);
  targets.add(offset, scalar, 'untouched', pointAt(Number(held)), held);
}
