/** A random direction in one buffer, and the points along it, each of which its type holds exactly. */
import { readScalar, viewOf, writeScalar } from '../../src/types/pack.js';
import { type FloatInfo, scalarInfo } from '../../src/types/scalars.js';
import type { Random } from '../random.js';
import type { Leaf } from './modes.js';

export interface Direction {
  /** One number for each float. */
  readonly tangent: readonly number[];
  /** The lengths of step for differences, the shortest first. */
  readonly steps: readonly number[];
  /** The buffer, moved so far along the direction. */
  readonly at: (step: number) => Uint8Array;
}

/**
 * Each float moves in proportion to its size, so that none changes its sign. It starts up to 3% from where it was, which
 * breaks ties and leaves kinks, and without its last bit, so that it can grow.
 */
export function directionIn(bytes: Uint8Array, leaves: readonly Leaf[], random: Random): Direction {
  const [origin, tangent] = [[] as number[], [] as number[]];
  const bits = leaves.reduce((least, { scalar }) => Math.min(least, (scalarInfo[scalar] as FloatInfo).bits), 24);
  for (const { offset, scalar } of leaves) {
    const [given, nudge] = [Number(readScalar(viewOf(bytes), offset, scalar)), (1 + random()) / 64];
    const value = given === 0 ? 8 * nudge : given * (1 - nudge);
    const least = scalar === 'f16' ? 2 ** -14 : 2 ** -100;
    const size = Math.max(least, 2 ** Math.ceil(Math.log2(Math.abs(value))));
    const unit = size * 2 ** (1 - (scalarInfo[scalar] as FloatInfo).bits);
    const moves = Number.isFinite(scalarInfo[scalar].round(2 * size));
    origin.push(moves ? Math.trunc(value / unit) * unit : given);
    tangent.push(moves ? size * ([-0.75, -0.5, 0.5, 0.75][Math.floor(4 * random())] as number) : 0);
  }
  const stride = Math.min(3, Math.ceil((bits - 7) / 2));
  const length = Math.floor((bits - 5) / stride) + 1;
  const steps = Array.from({ length }, (_, index) => 2 ** (3 - bits + index * stride));
  return {
    tangent,
    steps,
    at(step) {
      const moved = new Uint8Array(bytes);
      for (const [index, { offset, scalar }] of leaves.entries())
        writeScalar(viewOf(moved), offset, scalar, (origin[index] as number) + step * (tangent[index] as number));
      return moved;
    },
  };
}
