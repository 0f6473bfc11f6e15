/**
 * What rounding can do to a float, for the evaluator's bounds and a specification's alike. WGSL lets a result round to
 * either neighbour, lets a subnormal flush to zero, and lets a sum be added in any order.
 */
import type { FloatInfo } from '../types/scalars.js';

/** Whether a device may take the number for 0. */
export const isSubnormal = ({ leastNormal }: FloatInfo, x: number): boolean => x !== 0 && Math.abs(x) < leastNormal;

/** Whether every device holds exactly this number. */
export const isExact = (precision: FloatInfo, x: number): boolean =>
  precision.round(x) === x && !isSubnormal(precision, x);

/** The gap between neighbouring floats at this value: its unit in the last place. */
export const lastPlaceOf = ({ epsilon, leastNormal }: FloatInfo, x: number): number =>
  epsilon * 2 ** Math.floor(Math.log2(Math.max(Math.abs(x), leastNormal)));

/** How far from `value` a result may lie once it is rounded, if it lay within `error` of it before. */
export const afterRounding = ({ epsilon }: FloatInfo, value: number, error: number): number =>
  error + epsilon * (Math.abs(value) + error);

/** The least that a number can become in `ulps` roundings. It keeps its sign, and a subnormal may have become 0. */
export function roundedDown({ epsilon, leastNormal }: FloatInfo, x: number, ulps: number): number {
  if (x >= 0) return x < leastNormal ? 0 : x * (1 - ulps * epsilon);
  return x < 0 ? x - epsilon * (x > -leastNormal ? leastNormal : -x * ulps) : -Infinity;
}

const double = new DataView(new ArrayBuffer(8));

/** The greatest power of two that divides a finite number. Every one divides 0. */
export function quantumOf(x: number): number {
  if (x === 0) return Infinity;
  double.setFloat64(0, x);
  const high = double.getUint32(0);
  const low = double.getUint32(4);
  const top = high | 0x100000;
  const bit = low === 0 ? 63 - Math.clz32(top & -top) : 31 - Math.clz32(low & -low);
  double.setUint32(0, Math.max(1, ((high >>> 20) & 0x7ff) - 52 + bit) << 20);
  double.setUint32(4, 0);
  return double.getFloat64(0);
}

/** Whether dividing by a number is multiplying by an exact reciprocal, as it is for most powers of two. */
export const hasExactReciprocal = (precision: FloatInfo, x: number): boolean =>
  Math.abs(x) === quantumOf(x) && isExact(precision, 1 / x);

/** Whether multiples of `quantum` add exactly in every order, given that no partial sum is larger than `reach`. */
export const addsExactly = ({ epsilon }: FloatInfo, reach: number, quantum: number): boolean =>
  reach * epsilon <= 2 * quantum;

/** The share of its largest partial sum that a sum loses in any order: Higham's bound for recursive summation. */
export function recursiveSumError({ epsilon }: FloatInfo, additions: number): number {
  const share = additions * epsilon;
  return share < 0.01 ? share / (1 - share) : Math.expm1(share);
}

/** The share of its terms' total size that a compensated sum loses, also from Higham. */
export const compensatedSumError = ({ epsilon }: FloatInfo, additions: number): number =>
  (2 + additions * epsilon) * epsilon;
