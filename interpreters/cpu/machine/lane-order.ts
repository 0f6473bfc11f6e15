/** Which invocation runs on which lane. WGSL relates the two in no way, and devices tile a workgroup as they like. */
import type { Triple } from './report.js';

/** Lanes go along x, along y, or through blocks of 2 by 2. */
export const laneOrders = ['rows', 'columns', 'quads'] as const;

/** How the invocations of a workgroup of several dimensions are dealt out to subgroups. */
export type LaneOrder = 'rows' | 'columns' | 'quads';

/** The `localIndex` on each lane. Axes of length 1 are left out, so a workgroup of one dimension keeps its order. */
export function invocationsByLane(size: Triple, order: LaneOrder): Int32Array {
  const indices = new Int32Array(size[0] * size[1] * size[2]).map((_, index) => index);
  const [width = 1, height = 1] = size.filter((length) => length > 1);
  if (order === 'rows' || height === 1) return indices;
  const rank = (index: number): number => {
    const [x, y] = [index % width, Math.floor(index / width)];
    return order === 'columns' ? x * indices.length + y : ((y >> 1) * width + (x >> 1)) * 4 + (y & 1) * 2 + (x & 1);
  };
  return indices.sort((a, b) => rank(a) - rank(b));
}
