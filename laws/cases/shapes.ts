/** Draws a shape of a given class of size, which is valid and which the evaluator can afford. */
import { describedIn, sizeOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import {
  type Choice,
  countTilings,
  isChoices,
  nearestSize,
  type Point,
  type Size,
  sizeNames,
  tilingAt,
  type TilingSpace,
} from '../../src/family/space.js';
import { below, randomFrom, seedFor, stratified } from '../random.js';
import { drawSize, type SizeClass, mainTile } from './sizes.js';
import { mapValues } from '../../src/types/records.js';

/** The lengths at which a tiling's behaviour changes along each size, and whether work comes in whole ones of them. */
export interface Tiles {
  readonly lengths: Readonly<Record<string, readonly number[]>>;
  readonly padded: boolean;
}

export const noTiles: Tiles = { lengths: {}, padded: false };

export const bytesOf = (family: Family, shape: Point): number =>
  describedIn(family.buffers(shape)).reduce((bytes, [, description]) => bytes + sizeOf(description), 0);

export const workOf = (family: Family, shape: Point): number => family.work?.(shape) ?? bytesOf(family, shape);

export interface ShapeRules {
  readonly family: Family;
  /** Names whose values are fixed. */
  readonly pinned: Point;
}

/** The valid shape that a drawn one stands for, if there is one. */
export function settleShape({ family, pinned }: ShapeRules, drawn: Point): Point | undefined {
  const bounded = mapValues(
    family.shape,
    (axis, name) =>
      pinned[name] ?? (isChoices(axis) ? (drawn[name] as Choice) : nearestSize(axis, Number(drawn[name]))),
  );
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
  const whole = mapValues(lengths, (own, name) => Math.ceil(Number(shape[name]) / mainTile(own)) * mainTile(own));
  const rounded = { ...shape, ...whole };
  return Math.max(bytes, workOf(family, family.adjust?.(rounded) ?? rounded));
}

export interface Drawing extends ShapeRules {
  readonly tiles: Tiles;
  /** The most that one case should cost. A few tiles are allowed whatever they cost, or no edge would be met. */
  readonly limit: number;
  readonly accepts: (shape: Point) => boolean;
}

/** Whole tiles may take a case past its limit, up to the first of these. Only the limit or the least shape takes it on to the second. */
const [usualBytes, mostBytes] = [2 ** 22, 2 ** 25];

/** Takes tiles off the sizes that have the most, keeping each one's remainder, until the shape is affordable. */
function afford(drawing: Drawing, drawn: Point, sizeClass: SizeClass, seed: number): Point | undefined {
  const { family, tiles } = drawing;
  const tileOf = (name: string): number => mainTile(tiles.lengths[name]);
  const sizes: Record<string, Choice> = { ...drawn };
  const free = freeSizes(drawing);
  const least = settleShape(drawing, { ...drawn, ...Object.fromEntries(free.map((name) => [name, 1])) });
  const floor =
    least === undefined
      ? 0
      : costOf(family, least, tiles) * (sizeClass === 'ragged' || sizeClass === 'aligned' ? 8 : 2);
  const room = Math.min(mostBytes, Math.max(usualBytes, drawing.limit, least ? 8 * bytesOf(family, least) : 0));
  for (let round = 0; ; round++) {
    const shape = settleShape(drawing, sizes);
    if (shape === undefined) return undefined;
    const hasFewTiles = costOf(family, shape, tiles) <= Math.max(drawing.limit, floor);
    if (hasFewTiles && bytesOf(family, shape) <= room) return shape;
    // If the tiles themselves are too large, a size that lies within one gives way, so that another can still cross its edge.
    const isWithin = (name: string): boolean => Number(sizes[name]) > 16 && Number(sizes[name]) <= tileOf(name);
    const within = hasFewTiles ? free.filter(isWithin) : [];
    const unitOf = (name: string): number => (tiles.padded && within.length === 0 ? tileOf(name) : 1);
    const counted = (within.length > 0 ? within : free).map((name) => ({
      name,
      count: Math.ceil(Number(sizes[name]) / unitOf(name)),
    }));
    const reducible = counted.filter(({ count }) => count > 1);
    const others = reducible.filter(({ name }) => typeof sizeClass !== 'object' || name !== sizeClass.only);
    const weight = ({ name, count }: (typeof counted)[number]): number =>
      count * (1 + (seedFor(seed, round, name) % 8));
    const [next] = (others.length > 0 ? others : reducible).sort((a, b) => weight(b) - weight(a));
    if (next === undefined) return shape;
    const reduced = Number(sizes[next.name]) - Math.floor(next.count / 2) * unitOf(next.name);
    sizes[next.name] = sizeClass === 'aligned' && reduced > 4 ? reduced - (reduced % 4) : reduced;
  }
}

/** Which of its kind a case is. Cases with one seed and consecutive turns go through every edge and every choice. */
export interface Turn {
  readonly seed: number;
  readonly sizes: number;
  readonly choices: number;
}

/** Covers every combination of choices if there are few, or else every choice of each name. */
function choicesAt(space: TilingSpace, { seed, choices: turn }: Turn): Point {
  const all = countTilings(space);
  if (all <= 256) return tilingAt(space, stratified(all, turn, seed));
  return mapValues(space, (own, name) => own[stratified(own.length, turn, seedFor(seed, name))] as Choice);
}

/** A shape of the wanted class, or else at any edge, if one can be found that passes the preconditions and is accepted. */
export function drawShape(drawing: Drawing, wanted: SizeClass, first: Turn): Point | undefined {
  const choices = freeChoices(drawing);
  const seed = seedFor(first.seed, first.sizes, first.choices);
  const random = randomFrom(seed);
  for (let tries = 0; tries < 440; tries++) {
    const sizeClass = tries < 40 ? wanted : 'edges';
    const turn = tries === 0 ? first : { seed: seed + tries, sizes: below(random, 256), choices: below(random, 256) };
    const sizes = freeSizes(drawing).map((name) => {
      const axis = { name, size: drawing.family.shape[name] as Size, lengths: drawing.tiles.lengths[name] ?? [] };
      return [name, drawSize(axis, sizeClass, { random, turn: turn.sizes, seed: seedFor(turn.seed, name) })];
    });
    const drawn = { ...(Object.fromEntries(sizes) as Point), ...choicesAt(choices, turn) };
    const shape = afford(drawing, drawn, sizeClass, seed);
    if (shape !== undefined && drawing.accepts(shape)) return shape;
  }
  return undefined;
}
