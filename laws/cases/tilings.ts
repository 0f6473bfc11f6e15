/** Which tilings a check tries, and in what order: the shortlists, and then random ones from the whole space. */
import type { Family } from '../../src/family/family.js';
import { sourcesOf } from '../../src/family/rehearse.js';
import { countTilings, type Point, pointKey, sizeNames, tilingAt } from '../../src/family/space.js';
import { kernelOf } from '../../src/ir/source.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { below, randomFrom, seedFor } from '../random.js';
import type { Tiles } from './shapes.js';
import { mapValues } from '../../src/types/records.js';
import { interleave } from './distributions.js';

export interface TilingDraw {
  readonly family: Family;
  /** The names that the user narrowed, and those among them that have one value. */
  readonly narrowed: readonly string[];
  readonly pinned: Point;
  /** A tiling is a candidate if it is possible at one of these shapes, on one of these devices. */
  readonly shapes: readonly Point[];
  readonly devices: readonly Abilities[];
  readonly count: number;
  /** How many of them should come from the shortlists. */
  readonly shortlisted: number;
  readonly seed: number;
}

/**
 * Distinct tilings, more than `count` if there are more, since some may turn out not to fit. A space of no more than
 * `count` is given whole and in order, impossible tilings too, so that the report names them.
 */
export function* candidateTilings(draw: TilingDraw): Generator<Point> {
  const { family, narrowed, pinned, shapes, devices, count, shortlisted, seed } = draw;
  const all = countTilings(family.tiling);
  const seen = new Set<string>();
  const isNew = (tiling: Point): boolean => seen.size < seen.add(pointKey(tiling)).size;
  const isPossible = (tiling: Point): boolean =>
    shapes.some((shape) => devices.some((abilities) => family.impossible?.(shape, tiling, abilities) === undefined));
  const isAllowed = (tiling: Point): boolean =>
    narrowed.every((name) => (family.tiling[name] ?? []).some((choice) => choice === tiling[name]));

  const lists = devices.flatMap((abilities) => shapes.map((shape) => family.shortlist?.(shape, abilities) ?? []));
  const good = interleave(lists)
    .map((tiling) => ({ ...tiling, ...pinned }))
    .filter((tiling) => isAllowed(tiling) && isPossible(tiling));
  for (const tiling of good) if (seen.size < shortlisted && isNew(tiling)) yield tiling;
  const random = randomFrom(seedFor(seed, 'tilings'));
  // Without a shortlist the first tiling is the default, and the reference for the others.
  for (let drawn = 0; drawn < (all <= count ? all : Math.min(20 * all, 100_000)); drawn++) {
    const tiling = tilingAt(family.tiling, all <= count || drawn === 0 ? drawn : below(random, all));
    if ((all <= count || isPossible(tiling)) && isNew(tiling)) yield tiling;
  }
  for (const tiling of good) if (isNew(tiling)) yield tiling;
}

/** A tiling's tiles as its family gives them, if it does. */
export function declaredTiles(family: Family, shape: Point, tiling: Point): Tiles | undefined {
  const declared = family.tiles?.(shape, tiling);
  if (declared === undefined) return undefined;
  return { lengths: mapValues(declared, (own) => [own ?? []].flat().filter((length) => length >= 1)), padded: true };
}

/** Where a tiling's edges lie: as the family says, or else at the workgroup sizes of its kernels. */
export async function tilesOf(family: Family, shape: Point, tiling: Point, abilities: Abilities): Promise<Tiles> {
  const sizes = sizeNames(family.shape);
  const declared = declaredTiles(family, shape, tiling);
  if (declared !== undefined) return declared;
  // If it cannot be built, the first case will say so.
  const sources = sizes.length === 0 ? [] : await sourcesOf(family, shape, tiling, abilities).catch(() => []);
  const lengths = [...new Set(sources.flatMap((source) => kernelOf(source)?.workgroup ?? []))].filter(
    (length) => length > 1,
  );
  return { lengths: Object.fromEntries(sizes.map((name) => [name, lengths])), padded: false };
}
