/**
 * Finds a declared shape whose grid is over the device's limit. The library folds a built kernel's grid, but WGSL text
 * runs as it is. Programs are only rehearsed here, so the greatest shape costs no more than the least.
 */
import { rehearseOn } from '../../src/family/rehearse.js';
import type { Point, Size } from '../../src/family/space.js';
import { type GpuError, isGpuError } from '../../src/gpu/error.js';
import { assertGrid } from '../../src/gpu/executor/validate.js';
import { freeSizes } from '../cases/shapes.js';
import type { Rig } from '../run/rig.js';
import { type Ladder, rungAt, rungsOf } from './ladder.js';

/** The cap on a size with no `max` beside other sizes: `{}` is not meant to declare 2^24 rows of one column. */
const impliedAmongOthers = 2 ** 18;

export const isGridLimit = ({ tag, message }: GpuError): boolean =>
  tag === 'limit' && message.includes('workgroups limit');

export const cannotDispatch = (reason: string): string =>
  `a declared shape cannot be dispatched: ${reason} If it is not meant, rule it out with \`max\`, \`where\` or \`impossible\`.`;

async function refusalAt({ family, evaluator }: Rig, shape: Point, tiling: Point): Promise<string | undefined> {
  const { abilities } = evaluator;
  if (family.impossible?.(shape, tiling, abilities) !== undefined) return undefined;
  // Parameters and reads are zeros here, so any other error may be the rehearsal's own.
  return rehearseOn(family, shape, tiling, abilities, (grid) => assertGrid(grid, abilities.limits)).then(
    () => undefined,
    (error: unknown) => (isGpuError(error) && isGridLimit(error) ? error.message : undefined),
  );
}

/** The least such shape along the ladder, by bisection. */
export async function undispatchable(
  rig: Rig,
  ladder: Ladder,
  tiling: Point,
): Promise<{ readonly shape: Point; readonly reason: string } | undefined> {
  const { direction } = ladder;
  const isImplied = direction.every((name) => (rig.family.shape[name] as Size).max === undefined);
  const most = isImplied && direction.length < freeSizes(ladder).length ? impliedAmongOthers : Infinity;
  const refusedAt = async (side: number): ReturnType<typeof undispatchable> => {
    const shape = rungAt(ladder, side, 'exactly');
    const reason = shape && (await refusalAt(rig, shape, tiling));
    return shape === undefined || reason === undefined ? undefined : { shape, reason };
  };
  let [low, high] = [0, rungsOf(ladder, 1024).findLast(({ side }) => side <= most)?.side ?? 1];
  let least = await refusedAt(high);
  while (least !== undefined && high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    const found = await refusedAt(middle);
    if (found === undefined) low = middle;
    else [least, high] = [found, middle];
  }
  return least;
}
