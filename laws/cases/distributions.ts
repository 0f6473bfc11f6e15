/**
 * Distributions of values at which kernels go wrong, beside the uniform one. Each names the values that it would like,
 * and a `Field` moves those into what the buffer's type and its `range` allow.
 */
import { below, type Random } from '../random.js';

/** One kind of scalar in one buffer. Whatever a distribution gives is then rounded, and clamped to the range. */
export interface Field {
  readonly random: Random;
  /** How many elements the buffer has. */
  readonly count: number;
  /** Uniform in [0, 1), and the same for every buffer of the case, so that a value can equal a threshold. */
  readonly shared: number;
  /** What an ordinary case draws from. */
  readonly usual: readonly [number, number];
  /** The ends of the range, and the values beside them. */
  readonly ends: readonly number[];
  /** Lists of values at which the kernel may change course. None is empty. */
  readonly thresholds: () => readonly (readonly number[])[];
  /** The part of an interval that is allowed, or if none is, a sliver at the nearer end of the range. */
  readonly allowed: (least: number, greatest: number) => readonly [number, number];
  /** Uniform over what is allowed of an interval. */
  readonly uniform: (least: number, greatest: number) => () => number;
}

/** Gives the value at each element's index. */
type Shaper = (field: Field) => (index: number) => number;

const between =
  (least: number, greatest: number): Shaper =>
  ({ uniform }) =>
    uniform(least, greatest);

const scaled = (scale: number): Shaper => between(-scale, scale);

const oneOf = (random: Random, values: readonly number[]): number => values[below(random, values.length)] ?? 0;

/** One element at an end of the buffer, far from all the others. */
const spike =
  (end: 'first' | 'last', height: number): Shaper =>
  ({ count, allowed, uniform }) => {
    const [least, greatest] = allowed(Math.min(-1, height), Math.max(1, height));
    const width = Math.min(2, (greatest - least) / 16);
    const others = height > 0 ? uniform(least, least + width) : uniform(greatest - width, greatest);
    return (index) => (index !== (end === 'first' ? 0 : count - 1) ? others() : height > 0 ? greatest : least);
  };

const ramp =
  (isRising: boolean): Shaper =>
  ({ count, allowed, random }) => {
    const [least, greatest] = allowed(-100, 100);
    return (index) => least + ((greatest - least) * ((isRising ? index : count - 1 - index) + random())) / count;
  };

/** Past what 32 bits count, yet its cube is finite. */
const huge = 2 ** 34;

/** These mean nothing to an integer, which is then drawn as usual. */
const ofFloats = {
  // exp overflows past 88.7 in f32, and past 11.1 in f16.
  large: scaled(200),
  offset: between(999, 1001),
  'negative offset': between(-1001, -999),
  moderate: scaled(16),
  // Here a variance is near the usual epsilons.
  small: scaled(2 ** -9),
  huge: scaled(huge),
  'far offset': between(19999, 20001),
  tiny: scaled(2 ** -20),
  minute: scaled(2 ** -40),
  'huge and negative': between(-huge, -huge / 2),
  'huge and positive': between(huge / 2, huge),
  'signed zeros': ({ random, usual, uniform }) => {
    const any = uniform(...usual);
    return () => oneOf(random, [-0, -0, 0, any()]);
  },
  // Below the usual stand-ins for minus infinity, and not so remote that a NaN is excused.
  'large and negative': between(-2e5, -1e5),
  'negative or -0': ({ random, uniform }) => {
    const any = uniform(-1, 0);
    return () => oneOf(random, [-0, any()]);
  },
} satisfies Record<string, Shaper>;

const ofAny = {
  negative: between(-1, -(2 ** -6)),
  constant: ({ allowed, shared }) => {
    const [least, greatest] = allowed(0.05, 8);
    return () => least + (greatest - least) * shared ** 2;
  },
  'spike at the end': spike('last', 16),
  ends:
    ({ random, ends }) =>
    () =>
      oneOf(random, ends),
  zeros: () => () => 0,
  thresholds: ({ random, usual, thresholds }) => {
    const lists = thresholds();
    return () => oneOf(random, lists[below(random, lists.length)] ?? usual);
  },
  ties:
    ({ random, usual: [least, greatest] }) =>
    () =>
      least + ((greatest - least) * below(random, 17)) / 16,
  positive: between(1, 200),
  halves: ({ uniform }) => {
    const any = uniform(-8, 8);
    return () => Math.round(2 * any()) / 2;
  },
  'runs of zeros': ({ random, count, usual, uniform }) => {
    const [any, run, phase] = [uniform(...usual), 1 + below(random, count / 2), below(random, 2)];
    return (index) => (Math.floor(index / run) % 2 === phase ? 0 : any());
  },
  'two values': ({ random, usual, uniform }) => {
    const values = Array.from({ length: 2 }, uniform(...usual));
    return () => oneOf(random, values);
  },
  'tall spike at the end': spike('last', 200),
  'tall spike at the start': spike('first', 200),
  'dip at the end': spike('last', -200),
  'mixed scales': ({ random, allowed }) => {
    const [least, greatest] = allowed(-(2 ** 20), 2 ** 20);
    return () => (least + (greatest - least) * random()) * 2 ** -below(random, 32);
  },
  rising: ramp(true),
  falling: ramp(false),
  'zeros and ones':
    ({ random }) =>
    () =>
      below(random, 2),
} satisfies Record<string, Shaper>;

export type Distribution = keyof typeof ofFloats | keyof typeof ofAny;

/** The first of each list, then the second of each, and so on. */
export const interleave = <A>(lists: readonly (readonly A[])[]): A[] =>
  lists
    .flatMap((list) => list.map((item, place) => ({ item, place })))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);

/** The two kinds alternate, those likeliest to find a fault first, so that a short check is still a good one. */
export const distributions = interleave([Object.keys(ofFloats), Object.keys(ofAny)]) as Distribution[];

export const isRemote = (name: Distribution | undefined): boolean =>
  name === 'minute' || name?.startsWith('huge') === true;

export const shaperOf = (name: Distribution, isFloat: boolean): Shaper | undefined =>
  (({ ...(isFloat ? ofFloats : {}), ...ofAny }) as Partial<Record<Distribution, Shaper>>)[name];
