/** Draws the scalars of one kind in one buffer. No value leaves the range, which is closed. */
import { fitsScalar } from '../../src/types/pack.js';
import { isFloat, scalarInfo } from '../../src/types/scalars.js';
import { isSubnormal } from '../../src/numerics/rounding.js';
import type { Float, Scalar } from '../../src/types/type.js';
import { below, type Random } from '../random.js';
import { type Distribution, shaperOf } from './distributions.js';

export type Bounds = readonly [number, number];

export interface Style {
  readonly random: Random;
  readonly width: number | undefined;
  /** The share of values that are not zero. */
  readonly density: number;
  readonly repetitive: boolean;
  readonly isBrief: boolean;
  /** The index of the one element that has the greatest value. The one before it has the least. */
  readonly peak?: number | undefined;
  readonly distribution: Distribution | undefined;
  /** Keeps floats that have no range in [-1, 1], whatever the distribution. */
  readonly mild: boolean;
  /** The same for every buffer of a case. */
  readonly shared: number;
  /** The constants that the kernels compare with. */
  readonly compared: readonly number[];
  /** Gives 0 or 1 to take the place of the next scalar, or nothing. */
  readonly identity: (() => number | undefined) | undefined;
  /** Mixed in among the floats; `unranged` leaves those with a range alone. */
  readonly nonFinite: readonly number[] | 'unranged' | undefined;
}

const unit: Bounds = [-1, 1];

/** The range with each end moved inwards to a value of the type, unless no such value lies in it. */
function representable(scalar: Float, [least, greatest]: Bounds): Bounds {
  const { round, epsilon, leastNormal } = scalarInfo[scalar];
  const inwards = (end: number, sign: number): number => {
    if (isSubnormal(scalarInfo[scalar], end)) return sign * end > 0 ? sign * leastNormal : 0;
    return sign * round(end) >= sign * end ? round(end) : round(end + sign * Math.abs(end) * epsilon);
  };
  const [low, high] = [inwards(least, 1), inwards(greatest, -1)];
  return low <= high ? [low, high] : [round(least), round(least)];
}

/** Rounds to the type and into the range. A GPU may flush a subnormal, so there are none. */
function fitting(scalar: Scalar, bounds: Bounds): (value: number) => number {
  if (!isFloat(scalar)) return (value) => Math.max(bounds[0], Math.min(bounds[1], Math.floor(value))) + 0;
  const precision = scalarInfo[scalar];
  const [least, greatest] = representable(scalar, bounds);
  return (value) => {
    const held = isSubnormal(precision, value) ? 0 : precision.round(value);
    return held <= least ? least : held > greatest ? greatest : held;
  };
}

/** Picks one of so many values, by its rank. */
function rankDrawer(values: number, { random, peak }: Style): (index: number) => number {
  if (peak === undefined || values <= 8) return () => below(random, values);
  return (index) => (index === peak ? values - 1 : index === peak - 1 ? 0 : 1 + below(random, values - 2));
}

function floatDrawer(scalar: Float, bounds: Bounds, style: Style): (index: number) => number {
  const { random, width, density } = style;
  const [least, greatest] = bounds;
  if (width === undefined || least === greatest) {
    const fit = fitting(scalar, bounds);
    return () => fit(least + random() * (greatest - least));
  }
  const { bits } = scalarInfo[scalar];
  const scale = Math.ceil(Math.log2(Math.max(-least, greatest)));
  const step = 2 ** Math.min(scale - Math.min(bits, Math.max(1, width)), Math.floor(Math.log2(greatest - least)) - 1);
  const first = Math.ceil((least / step - 1) / 2);
  const count = Math.ceil((greatest / step - 1) / 2) - first;
  const isSparse = density < 1 && least <= 0 && greatest >= 0;
  const rankAt = rankDrawer(count, style);
  return (index) => (isSparse && random() >= density ? 0 : (2 * (first + rankAt(index)) + 1) * step);
}

function wholeRange(scalar: Scalar): Bounds {
  const { least, greatest } = scalarInfo[scalar];
  return [least, scalar === 'u64' ? Number.MAX_SAFE_INTEGER : greatest];
}

/** Where narrower integers and the integers of an f32 end. */
const integerEdges = [8, 16, 24, 31, 32].flatMap((bits) => [2 ** bits - 1, 2 ** bits, 2 ** bits + 1]);

function endsOf(scalar: Scalar, [least, greatest]: Bounds): number[] {
  const step = (end: number): number => (isFloat(scalar) ? Math.abs(end) * scalarInfo[scalar].epsilon : 1);
  const inner = [0, -1, ...(isFloat(scalar) ? [] : integerEdges)].filter((edge) => edge > least && edge < greatest);
  const ends = [least, greatest, least, greatest, least + step(least), greatest - step(greatest)];
  return [...ends, ...(inner.length > ends.length ? ends : []), ...inner];
}

const powersOfTwo = Array.from({ length: 32 }, (_, bits) => [2 ** bits, -(2 ** bits)]).flat();

/** A float, and one clearly on each side of it. Far from 1 it is a guard, which the remote scales meet. */
function aroundFloat(at: number): number[] {
  if (Math.abs(Math.log2(Math.abs(at))) > 20) return at === 0 ? [0] : [];
  // The kernel's 0.1 is not the specification's, so the two may rightly differ on it.
  return [at * (1 - 2 ** -10), at * (1 + 2 ** -10), ...(Number.isInteger(at * 256) ? [at] : [])];
}

/** The kernels' constants and the powers of two, with the values beside them. */
function thresholdsOf(scalar: Scalar, [least, greatest]: Bounds, compared: readonly number[]): number[][] {
  const lists = isFloat(scalar)
    ? [compared.flatMap(aroundFloat), powersOfTwo.filter((at) => Math.abs(at) <= 2 ** 12)]
    : [compared, powersOfTwo].map((list) => list.flatMap((at) => [at - 1, at, at + 1]));
  return lists.map((list) => list.filter((at) => at >= least && at <= greatest)).filter(({ length }) => length > 0);
}

function shapedDrawer(
  scalar: Scalar,
  given: Bounds | undefined,
  count: number,
  { random, distribution, mild, shared, compared }: Style,
): ((index: number) => number) | undefined {
  const shaper = distribution && shaperOf(distribution, isFloat(scalar));
  if (shaper === undefined) return undefined;
  const usual = given ?? (isFloat(scalar) ? unit : wholeRange(scalar));
  const range = given ?? (mild ? usual : wholeRange(scalar));
  const [least, greatest] = range;
  const sliver = (greatest - least) / 1024;
  const allowed = (from: number, to: number): Bounds =>
    from >= greatest
      ? [greatest - sliver, greatest]
      : to <= least
        ? [least, least + sliver]
        : [Math.max(least, from), Math.min(greatest, to)];
  const uniform = (from: number, to: number) => {
    const [low, high] = allowed(from, to);
    const span = high - low + (isFloat(scalar) ? 0 : 1);
    return () => low + random() * span;
  };
  const thresholds = () => thresholdsOf(scalar, range, compared);
  const draw = shaper({ random, count, shared, usual, ends: endsOf(scalar, usual), thresholds, allowed, uniform });
  const fit = fitting(scalar, range);
  return (index) => fit(draw(index));
}

type Draw = (index: number) => number | bigint;

function usualDrawer(scalar: Scalar, bounds: Bounds | undefined, style: Style): Draw {
  const { random, repetitive } = style;
  if (isFloat(scalar)) return floatDrawer(scalar, bounds ?? unit, style);
  if (scalar === 'u64' && bounds === undefined && !repetitive)
    return () => (BigInt(below(random, 2 ** 32)) << 32n) | BigInt(below(random, 2 ** 32));
  const [least, greatest] = bounds ?? (!repetitive ? wholeRange(scalar) : scalar === 'i32' ? [-8, 7] : [0, 15]);
  const rankAt = rankDrawer(greatest - least + 1, style);
  return (index) => least + rankAt(index);
}

function withIdentities(draw: Draw, [least, greatest]: Bounds = [0, 1], { identity }: Style): Draw {
  if (identity === undefined) return draw;
  return (index) => {
    const value = identity();
    return value !== undefined && value >= least && value <= greatest ? value : draw(index);
  };
}

/** Gives the scalar at each index, in a buffer of `count` elements. */
export function drawer(scalar: Scalar, bounds: Bounds | undefined, count: number, style: Style): Draw {
  if (bounds !== undefined) {
    const fits = (end: number): boolean =>
      scalar === 'u64' ? Number.isSafeInteger(end) && end >= 0 : Number.isFinite(end) && fitsScalar(scalar, end);
    if (!(bounds[0] <= bounds[1] && bounds.every(fits)))
      throw new TypeError(`[${bounds.join(', ')}] is no range of ${scalar}`);
  }
  const plain = shapedDrawer(scalar, bounds, count, style) ?? usualDrawer(scalar, bounds, style);
  const draw = withIdentities(plain, bounds, style);
  if (scalar === 'u64') return (index) => BigInt(draw(index));
  const { random, nonFinite = [] } = style;
  const odd = nonFinite !== 'unranged' ? nonFinite : bounds === undefined ? [NaN, Infinity, -Infinity] : [];
  if (odd.length === 0 || !isFloat(scalar)) return draw;
  // From a few in the buffer to most of it, so that some rows stay finite in one case and none does in another.
  const share = Math.max(Math.min(0.5, odd.length / count), 0.9 * random() ** 3);
  let turn = below(random, odd.length);
  return (index) => (random() < share ? (odd[turn++ % odd.length] as number) : draw(index));
}
