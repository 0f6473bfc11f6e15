/** Picks among a family's tilings without running anything. */
import { gpuError } from '../gpu/error.js';
import type { Abilities } from '../ir/abilities.js';
import { type Family, untyped } from './family.js';
import { memoised } from './memo.js';
import { countTilings, type Point, showPoint, tilingAt } from './space.js';

/** The tilings that can run a shape on a device: the shortlist, and then the whole space in order, which may repeat it. */
export function* possibleTilings(family: Family, shape: Point, abilities: Abilities): Generator<Point, undefined> {
  const isPossible = (tiling: Point): boolean => family.impossible?.(shape, tiling, abilities) === undefined;
  yield* (family.shortlist?.(shape, abilities) ?? []).filter(isPossible);
  for (let position = 0; position < countTilings(family.tiling); position++) {
    const tiling = tilingAt(family.tiling, position);
    if (isPossible(tiling)) yield tiling;
  }
}

const defaults = new WeakMap<Family, WeakMap<Abilities, (shape: Point) => Point | undefined>>();

/** Ranking a shortlist takes far longer than a dispatch, so a call in a loop does it once. */
function defaultTiling(family: Family, shape: Point, abilities: Abilities): Point | undefined {
  let byShape = defaults.get(family)?.get(abilities);
  if (byShape === undefined) {
    byShape = memoised((at: Point) => possibleTilings(family, at, abilities).next().value);
    defaults.set(family, (defaults.get(family) ?? new WeakMap()).set(abilities, byShape));
  }
  const tiling = byShape(shape);
  return tiling && { ...tiling };
}

/**
 * The tiling to run a shape with: the family's default, with whatever `forced` gives in its place. It throws a
 * `GpuError` that says why, if that tiling is impossible; inside a `Gpu` program, that is the program's failure.
 */
export function pickTiling<Shape, Tiling, Buffers>(
  typed: Family<Shape, Tiling, Buffers>,
  shape: NoInfer<Shape>,
  abilities: Abilities,
  forced?: NoInfer<Partial<Tiling>>,
): Tiling {
  const [family, at] = [untyped(typed), shape as Point];
  const unforced = forced === undefined ? defaultTiling(family, at, abilities) : undefined;
  if (unforced !== undefined) return unforced as Tiling;
  const names = Object.keys(family.tiling);
  const given = Object.entries(forced ?? {}).filter(([, choice]) => choice !== undefined);
  const [unknown] = given.find(([name]) => !names.includes(name)) ?? [];
  if (unknown !== undefined)
    throw gpuError('invalid-argument', `${family.name}'s tilings have no "${unknown}". They have ${names.join(', ')}.`);
  const usual = given.length === names.length ? undefined : defaultTiling(family, at, abilities);
  if (given.length === 0 && usual !== undefined) return usual as Tiling;
  const tiling = { ...(usual ?? tilingAt(family.tiling, 0)), ...Object.fromEntries(given) } as Point;
  const reason = family.impossible?.(at, tiling, abilities);
  if (reason === undefined) return tiling as Tiling;
  const subject = forced === undefined ? `${showPoint(at)} with any tiling; with` : 'this shape with the tiling';
  throw gpuError('invalid-argument', `${family.name} cannot run ${subject} ${showPoint(tiling)}: ${reason}.`);
}
