/** Picks among a family's tilings without running anything. */
import { gpuError } from '../gpu/error.js';
import type { Abilities } from '../ir/abilities.js';
import { cached } from '../ir/cached.js';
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

/** Ranking a shortlist takes far longer than a dispatch, so a call in a loop does it once. */
const defaultsOf = /* @__PURE__ */ cached((family: Family) =>
  cached((abilities: Abilities) => memoised((shape: Point) => possibleTilings(family, shape, abilities).next().value)),
);

/** The shortlist, and then the default with one or two choices changed. The whole space may be too large to search in a call. */
function* alternativesTo(family: Family, shape: Point, abilities: Abilities, usual: Point): Generator<Point> {
  const near = (tiling: Point): Point[] =>
    Object.entries(family.tiling).flatMap(([name, choices]) => choices.map((each) => ({ ...tiling, [name]: each })));
  yield* family.shortlist?.(shape, abilities) ?? [];
  yield* near(usual);
  for (const changed of near(usual)) yield* near(changed);
}

/**
 * The tiling to run a shape with: the family's default, with whatever `forced` gives in its place. If that is impossible, the
 * rest comes from a tiling that suits it. If none does, it throws a `GpuError` that says why; inside a `Gpu` program, that is
 * the program's failure.
 */
export function pickTiling<Shape, Tiling, Buffers>(
  typed: Family<Shape, Tiling, Buffers>,
  shape: NoInfer<Shape>,
  abilities: Abilities,
  forced?: NoInfer<Partial<Tiling>>,
): Tiling {
  const [family, at] = [untyped(typed), shape as Point];
  const usualTiling = (): Point | undefined => defaultsOf(family)(abilities)(at);
  const unforced = forced === undefined ? usualTiling() : undefined;
  if (unforced !== undefined) return { ...unforced } as Tiling;
  const names = Object.keys(family.tiling);
  const given = Object.entries(forced ?? {}).filter(([, choice]) => choice !== undefined);
  const [unknown] = given.find(([name]) => !names.includes(name)) ?? [];
  if (unknown !== undefined)
    throw gpuError('invalid-argument', `${family.name}'s tilings have no "${unknown}". They have ${names.join(', ')}.`);
  const usual = given.length === names.length ? undefined : usualTiling();
  if (given.length === 0 && usual !== undefined) return { ...usual } as Tiling;
  const tiling = { ...(usual ?? tilingAt(family.tiling, 0)), ...Object.fromEntries(given) } as Point;
  const reason = family.impossible?.(at, tiling, abilities);
  if (reason === undefined) return tiling as Tiling;
  for (const other of usual === undefined ? [] : alternativesTo(family, at, abilities, usual)) {
    const merged = { ...other, ...Object.fromEntries(given) } as Point;
    if (family.impossible?.(at, merged, abilities) === undefined) return merged as Tiling;
  }
  const subject = forced === undefined ? `${showPoint(at)} with any tiling; with` : 'this shape with the tiling';
  throw gpuError('invalid-argument', `${family.name} cannot run ${subject} ${showPoint(tiling)}: ${reason}.`);
}
