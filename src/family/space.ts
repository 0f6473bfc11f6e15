/** Shapes and tilings, described as data: the laws draw from these descriptions, and the tuner walks them. */
import { mapValues } from '../types/records.js';

/** One alternative of a shape or a tiling. */
export type Choice = string | number | boolean;

/** A whole number in a shape. */
export interface Size {
  /** 0 if left out. */
  readonly min?: number;
  /** 2^24 if left out. A check goes towards it as far as buffers and its budget allow, and says how far. */
  readonly max?: number;
  readonly multipleOf?: number;
}

/** What varies in a problem, by name: a size, such as `{ max: 4096 }`, or a list of choices. */
export type ShapeSpace = Readonly<Record<string, Size | readonly Choice[]>>;

/** What varies in a kernel without changing its result: a list of choices for each name. */
export type TilingSpace = Readonly<Record<string, readonly Choice[]>>;

/** One shape or one tiling. */
export type Point = Readonly<Record<string, Choice>>;

/** The points of a space. A choice among numbers has the type `number`. */
export type PointOf<Space extends ShapeSpace> = {
  readonly [K in keyof Space]: Space[K] extends readonly (infer C extends Choice)[]
    ? C extends number
      ? number
      : C
    : number;
};

export const isChoices = (axis: Size | readonly Choice[]): axis is readonly Choice[] => Array.isArray(axis);

/** A size's least and greatest values, and the step between them. */
export function rangeOf({ min = 0, max = 2 ** 24, multipleOf = 1 }: Size): Required<Size> {
  return { min: Math.ceil(min / multipleOf) * multipleOf, max: max - (max % multipleOf), multipleOf };
}

/** The least value of a size that is not below `value`, or else its greatest. */
export function nearestSize(size: Size, value: number): number {
  const { min, max, multipleOf } = rangeOf(size);
  return Math.min(max, Math.max(min, Math.ceil(value / multipleOf) * multipleOf));
}

export const sizeNames = (space: ShapeSpace): string[] =>
  Object.entries(space).flatMap(([name, axis]) => (isChoices(axis) ? [] : [name]));

/** The point, with each name that it lacks at its first choice or its least size. */
export const completed = (space: ShapeSpace, point: Point): Point => ({
  ...mapValues(space, (axis) => (isChoices(axis) ? (axis[0] as Choice) : rangeOf(axis).min)),
  ...point,
});

export const countTilings = (space: TilingSpace): number =>
  Object.values(space).reduce((count, choices) => count * choices.length, 1);

/** The tiling at a position below `countTilings`. The last name varies fastest. */
export function tilingAt(space: TilingSpace, position: number): Point {
  let stride = countTilings(space);
  return mapValues(space, (choices) => {
    stride /= choices.length;
    return choices[Math.floor(position / stride) % choices.length] as Choice;
  });
}

export const tilingsIn = (space: TilingSpace): Point[] =>
  Array.from({ length: countTilings(space) }, (_, position) => tilingAt(space, position));

/** A shape or a tiling on one line, as `m=3 k=32`. */
export const showPoint = (point: Point): string =>
  Object.entries(point)
    .map(([name, value]) => `${name}=${String(value)}`)
    .join(' ');

/** Equal for two points exactly when they are equal, whatever the order of their names. */
export const pointKey = (point: Point): string => JSON.stringify(point, Object.keys(point).sort());

/** What is wrong with a description, if anything. */
export function spaceFault(space: ShapeSpace): string | undefined {
  for (const [name, axis] of Object.entries(space)) {
    if (isChoices(axis)) {
      if (axis.length === 0) return `${name} has no choices`;
      continue;
    }
    if (typeof axis !== 'object') return `${name} must be a size, such as { max: 100 }, or a list of choices`;
    const { min = 0, max = 2 ** 24, multipleOf = 1 } = axis;
    if (![min, max, multipleOf - 1].every((bound) => Number.isSafeInteger(bound) && bound >= 0))
      return `${name} needs whole numbers for min, max and multipleOf`;
    if (rangeOf(axis).min > rangeOf(axis).max) return `${name} has no value from ${min} to ${max}`;
  }
  return undefined;
}

/** Why these values do not belong to the space, if they do not. Names that are left out are not missed. */
export function pointFault(space: ShapeSpace, point: Partial<Point>): string | undefined {
  for (const [name, value] of Object.entries(point)) {
    const axis = Object.hasOwn(space, name) ? space[name] : undefined;
    if (axis === undefined) return `there is no ${name}: the names are ${Object.keys(space).join(', ') || 'none'}`;
    if (value === undefined) continue;
    if (isChoices(axis)) {
      if (!axis.includes(value)) return `${name} is ${String(value)}, not one of ${axis.join(', ')}`;
    } else if (typeof value !== 'number' || nearestSize(axis, value) !== value) {
      const { min, max, multipleOf } = rangeOf(axis);
      return `${name} is ${String(value)}, not a ${multipleOf > 1 ? `multiple of ${multipleOf}` : 'whole number'} from ${min} to ${max}`;
    }
  }
  return undefined;
}
