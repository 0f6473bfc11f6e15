/** What a bound needs to know of a float format. WGSL lets a result round to either neighbour, and lets subnormals flush. */
import { type FloatInfo, scalarInfo } from '../../src/types/scalars.js';
import type { Float } from '../../src/types/type.js';

export type Precision = FloatInfo;

export const precisions: Readonly<Record<Float, Precision>> = scalarInfo;

/** Whether every device holds exactly this number. */
export const isExact = (precision: Precision, x: number): boolean =>
  precision.round(x) === x && (x === 0 || Math.abs(x) >= precision.leastNormal);

/** The gap between neighbouring floats at this value. */
export const lastPlaceOf = ({ epsilon, leastNormal }: Precision, x: number): number =>
  epsilon * 2 ** Math.floor(Math.log2(Math.max(Math.abs(x), leastNormal)));

const double = new DataView(new ArrayBuffer(8));

/** The greatest power of two that divides a finite number other than 0. */
export function quantumOf(x: number): number {
  double.setFloat64(0, x);
  const high = double.getUint32(0);
  const low = double.getUint32(4);
  const top = high | 0x100000;
  const bit = low === 0 ? 63 - Math.clz32(top & -top) : 31 - Math.clz32(low & -low);
  double.setUint32(0, Math.max(1, ((high >>> 20) & 0x7ff) - 52 + bit) << 20);
  double.setUint32(4, 0);
  return double.getFloat64(0);
}
