/** Ever larger shapes, up to the declared greatest sizes or the most that a device's buffers are sure to hold. */
import { describedIn, sizeOf } from '../../src/family/buffers.js';
import { type Point, rangeOf, type Size } from '../../src/family/space.js';
import { portableLimits } from '../../src/ir/abilities.js';
import { bytesOf, freeSizes, settleShape, type ShapeRules } from '../cases/shapes.js';
import { seedFor } from '../random.js';

/** The sizes that grow. The others stay as small as they can be. */
export type Direction = readonly string[];

const greatestOf = ({ family }: ShapeRules, name: string): number => rangeOf(family.shape[name] as Size).max;

/** All sizes together, for their products, and then each alone. One that ordinary cases exhaust only grows with the rest. */
export function directionsOf(rules: ShapeRules): Direction[] {
  const sizes = freeSizes(rules);
  const long = sizes.filter((name) => greatestOf(rules, name) > 1024);
  return sizes.length > 1 ? [sizes, ...long.map((name) => [name])] : sizes.map((name) => [name]);
}

/** A shape too large for any buffer is not required, though each of its sizes is in range. */
const fitsBuffers = ({ family }: ShapeRules, shape: Point): boolean =>
  describedIn(family.buffers(shape)).every(([, each]) => sizeOf(each) <= portableLimits.storageBindingSize);

export interface Ladder extends ShapeRules {
  readonly direction: Direction;
  /** Gives the choices. */
  readonly base: Point;
  readonly seed: number;
}

/** The shape whose growing sizes are `side` or a little over, or else powers of two, if a precondition asks for those. */
export function rungAt(ladder: Ladder, side: number, how: 'ragged' | 'exactly' = 'ragged'): Point | undefined {
  const { direction, base, seed } = ladder;
  const ragged = (name: string): number =>
    // Sizes differ, so that swapping rows and columns shows.
    Math.ceil(side * (1 + direction.indexOf(name) / 16)) + 3 + 2 * (seedFor(seed, name, side) % 32);
  const shapeOf = (length: (name: string) => number): Point | undefined => {
    const sizes = freeSizes(ladder).map((name) => [name, direction.includes(name) ? length(name) : 1]);
    return settleShape(ladder, { ...base, ...(Object.fromEntries(sizes) as Point) });
  };
  return shapeOf(how === 'ragged' ? ragged : () => side) ?? shapeOf(() => 2 ** Math.ceil(Math.log2(side)));
}

export interface Rung {
  readonly side: number;
  readonly shape: Point;
}

/** Each about twice as long as the last, with one just past `through`. */
export function rungsOf(ladder: Ladder, through: number, mostBytes = Infinity): Rung[] {
  const top = Math.max(...ladder.direction.map((name) => greatestOf(ladder, name)));
  const rungs: Rung[] = [];
  for (let side = through / 2 ** Math.floor(Math.log2(through / 16)); side < 2 * top; side *= 2) {
    const shapes = [rungAt(ladder, side), rungAt(ladder, side, 'exactly')].filter((shape) => shape !== undefined);
    const shape = shapes.find((each) => fitsBuffers(ladder, each) && bytesOf(ladder.family, each) <= mostBytes);
    if (shape !== undefined) rungs.push({ side, shape });
    else if (shapes.length > 0) break;
  }
  return rungs;
}
