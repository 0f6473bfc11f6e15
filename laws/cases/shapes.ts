/**
 * The shapes at which one tiling is checked. They lean to where kernels go wrong: 0 and 1, either side of a tile,
 * whole tiles, primes, and one long axis. The first few are the most telling, so that a short check is still a good one.
 */
import fc from 'fast-check';
import { describedIn, sizeOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import {
  type Choice,
  countTilings,
  isChoices,
  nearestSize,
  type Point,
  rangeOf,
  type Size,
  sizeNames,
  tilingAt,
  type TilingSpace,
} from '../../src/family/space.js';
import { roundUp } from '../../src/types/layout.js';
import { seedFor } from '../random.js';

/** The lengths at which a tiling's behaviour changes along each size, and whether work comes in whole ones of them. */
export interface Tiles {
  readonly lengths: Readonly<Record<string, readonly number[]>>;
  readonly padded: boolean;
}

export const noTiles: Tiles = { lengths: {}, padded: false };

/** `only` names the one size that is long, or that is 0. `large` is for GPUs alone. */
export type Lean =
  | 'ragged'
  | 'wide'
  | 'aligned'
  | 'whole'
  | 'ones'
  | 'edges'
  | 'large'
  | { readonly only: string; readonly is: 'long' | 'empty' };

export interface Slot {
  readonly lean: Lean;
  readonly exact: boolean;
}

export const bytesOf = (family: Family, shape: Point): number =>
  describedIn(family.buffers(shape)).reduce((bytes, [, description]) => bytes + sizeOf(description), 0);

export const workOf = (family: Family, shape: Point): number => family.work?.(shape) ?? bytesOf(family, shape);

/** What the first `count` cases lean to. `turn` picks which size is the first to be long or 0, so that tilings differ. */
export function slotsFor(rules: ShapeRules, count: number, turn: number): Slot[] {
  const sizesThat = (test: (range: Required<Size>) => boolean): string[] => {
    const names = freeSizes(rules).filter((name) => test(rangeOf(rules.family.shape[name] as Size)));
    return names.map((_, index) => names[(index + turn) % names.length] as string);
  };
  const long = sizesThat(({ max }) => max > 64).map((only): Lean => ({ only, is: 'long' }));
  const empty = sizesThat(({ min }) => min === 0).map((only): Lean => ({ only, is: 'empty' }));
  const opening: Slot[] = [
    { lean: 'ragged', exact: true },
    { lean: 'wide', exact: false },
    { lean: 'aligned', exact: true },
    { lean: 'whole', exact: false },
    ...[...long.slice(0, 1), ...empty.slice(0, 1)].map((lean) => ({ lean, exact: true })),
    { lean: 'ones', exact: false },
  ];
  const special = [...long.slice(1), ...empty.slice(1), ...long.slice(0, 1), 'aligned' as const];
  return Array.from({ length: count }, (_, slot) => {
    const later = slot - opening.length;
    const lean = later % 3 === 2 ? special[Math.floor(later / 3) % special.length] : undefined;
    return opening[slot] ?? { lean: lean ?? 'edges', exact: slot % 2 === 0 };
  });
}

/** The tile that work comes in. A longer one, such as a scan's second level, only adds edges. */
const mainTile = (lengths: readonly number[] = []): number =>
  Math.max(1, ...lengths.filter((length) => length <= 8192));

const primes = [2, 3, 5, 7, 13, 17, 31, 37, 67, 127, 131, 257, 521, 1031];

function sizeArbitrary(name: string, size: Size, lengths: readonly number[], lean: Lean): fc.Arbitrary<number> {
  const tile = mainTile(lengths);
  const step = size.multipleOf ?? 1;
  const between = (min: number, max: number): fc.Arbitrary<number> =>
    fc.noBias(fc.integer({ min, max: Math.max(min, max) }));
  const beside = fc
    .tuple(fc.constantFrom(tile, ...lengths), fc.constantFrom(1, 1, 2, 3), fc.constantFrom(-step, 0, step))
    .map(([length, times, off]) => length * times + off);
  if (typeof lean === 'object') {
    if (lean.only !== name) return between(1, 3);
    return lean.is === 'empty' ? fc.constant(0) : fc.constantFrom(4096, 4099).map((n) => Math.max(n, 5 * tile + 1));
  }
  switch (lean) {
    case 'ragged':
      return between(0, Math.min(3, tile / 2 - 1) | 0).map((odd) => tile + 2 * odd + 1);
    case 'wide':
      return between(tile + 1, 3 * tile + 2);
    case 'aligned':
      // Kernels that load four at a time take another path here, with edges of its own.
      return between(0, Math.min(3, tile / 4 - 2) | 0).map((more) => roundUp(tile + 1, 4) + 4 * more);
    case 'whole':
      return fc.constantFrom(tile, 2 * tile, 2 * tile);
    case 'ones':
      return fc.constant(1);
    case 'large':
      return between(1, 2 ** 16).map((n) => Math.max(...lengths, 1) * 2 + n * (1 + (n % 61)));
    case 'edges':
      return fc.oneof(
        { weight: 1, arbitrary: fc.constantFrom(0, 1, 1) },
        { weight: 5, arbitrary: beside },
        { weight: 2, arbitrary: fc.constantFrom(...primes.filter((prime) => prime < 8 * tile + 30)) },
        { weight: 2, arbitrary: between(1, 4 * tile + 8) },
      );
  }
}

export interface ShapeRules {
  readonly family: Family;
  /** Names whose values are fixed. */
  readonly pinned: Point;
}

/** The valid shape that a drawn one stands for, if there is one. */
export function settleShape({ family, pinned }: ShapeRules, drawn: Point): Point | undefined {
  const entries = Object.entries(family.shape).map(([name, axis]) => [
    name,
    pinned[name] ?? (isChoices(axis) ? drawn[name] : nearestSize(axis, Number(drawn[name]))),
  ]);
  const bounded = Object.fromEntries(entries) as Point;
  const shape = family.adjust?.(bounded) ?? bounded;
  const keepsPins = Object.entries(pinned).every(([name, value]) => shape[name] === value);
  return keepsPins && family.where?.(shape) !== false ? shape : undefined;
}

export const freeSizes = ({ family, pinned }: ShapeRules): string[] =>
  sizeNames(family.shape).filter((name) => !(name in pinned));

/** The choices that are not pinned, as a space whose points can be counted. */
export const freeChoices = ({ family, pinned }: ShapeRules): TilingSpace =>
  Object.fromEntries(
    Object.entries(family.shape).flatMap(([name, axis]) =>
      isChoices(axis) && !(name in pinned) ? [[name, axis]] : [],
    ),
  );

/** What a shape costs the evaluator, which runs whole tiles. Bytes count too: an empty sum is no work, but is still written. */
export function costOf(family: Family, shape: Point, { lengths, padded }: Tiles): number {
  const bytes = bytesOf(family, shape);
  if (!padded) return Math.max(bytes, workOf(family, shape));
  const whole = Object.entries(lengths).map(([name, own]) => [
    name,
    Math.ceil(Number(shape[name]) / mainTile(own)) * mainTile(own),
  ]);
  const rounded = { ...shape, ...Object.fromEntries(whole) } as Point;
  return Math.max(bytes, workOf(family, family.adjust?.(rounded) ?? rounded));
}

export interface Drawing extends ShapeRules {
  readonly tiles: Tiles;
  /** The most that one case should cost. A few tiles are allowed whatever they cost, or no edge would be met. */
  readonly limit: number;
  readonly accepts: (shape: Point) => boolean;
}

const mostBytes = 2 ** 25;

/** Takes tiles off the sizes that have the most, keeping each one's remainder, until the shape is affordable. */
function afford(drawing: Drawing, drawn: Point, lean: Lean, seed: number): Point | undefined {
  const { family, tiles } = drawing;
  const tileOf = (name: string): number => mainTile(tiles.lengths[name]);
  const sizes: Record<string, Choice> = { ...drawn };
  const free = freeSizes(drawing);
  const least = settleShape(drawing, { ...drawn, ...Object.fromEntries(free.map((name) => [name, 1])) });
  const floor =
    least === undefined ? 0 : costOf(family, least, tiles) * (lean === 'ragged' || lean === 'aligned' ? 8 : 2);
  for (let round = 0; ; round++) {
    const shape = settleShape(drawing, sizes);
    if (shape === undefined) return undefined;
    if (costOf(family, shape, tiles) <= Math.max(drawing.limit, floor) && bytesOf(family, shape) <= mostBytes)
      return shape;
    const counted = free.map((name) => ({
      name,
      count: Math.ceil(Number(sizes[name]) / (tiles.padded ? tileOf(name) : 1)),
    }));
    const reducible = counted.filter(({ count }) => count > 1);
    const others = reducible.filter(({ name }) => typeof lean !== 'object' || name !== lean.only);
    const weight = ({ name, count }: (typeof counted)[number]): number =>
      count * (1 + (seedFor(seed, round, name) % 8));
    const [next] = (others.length > 0 ? others : reducible).sort((a, b) => weight(b) - weight(a));
    if (next === undefined) return shape;
    const reduced = Number(sizes[next.name]) - Math.floor(next.count / 2) * (tiles.padded ? tileOf(next.name) : 1);
    sizes[next.name] = lean === 'aligned' && reduced > 4 ? reduced - (reduced % 4) : reduced;
  }
}

/** A shape for the slot at `position`, if one can be found that passes the preconditions and is accepted. */
export function drawShape(drawing: Drawing, lean: Lean, position: number, seed: number): Point | undefined {
  const choices = freeChoices(drawing);
  const sizes = freeSizes(drawing);
  for (const [tried, numRuns] of [
    [lean, 1],
    [lean, 40],
    ['edges', 400],
  ] as const) {
    const axes = sizes.map((name) => [
      name,
      sizeArbitrary(name, drawing.family.shape[name] as Size, drawing.tiles.lengths[name] ?? [], tried),
    ]);
    const combination = fc.nat(countTilings(choices) - 1);
    const arbitrary = fc.tuple(fc.record(Object.fromEntries(axes)), combination);
    for (const [drawn, anyChoices] of fc.sample(arbitrary, { seed: seedFor(seed, numRuns), numRuns, unbiased: true })) {
      // With no size to vary, every combination of choices gets its turn, with exact inputs and with random ones.
      const chosen =
        sizes.length === 0 && numRuns === 1 ? Math.floor(position / 2) % countTilings(choices) : anyChoices;
      const shape = afford(drawing, { ...(drawn as Point), ...tilingAt(choices, chosen) }, tried, seed);
      if (shape !== undefined && drawing.accepts(shape)) return shape;
    }
  }
  return undefined;
}
