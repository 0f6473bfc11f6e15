/**
 * The order of a tiling's cases: what each one's shape leans to, and how its values are drawn. The first few are the
 * most telling. After them nothing is left to luck: each distribution gets its turn at each class of size.
 */
import { rangeOf, type Size } from '../../src/family/space.js';
import { type Distribution, distributions } from './distributions.js';
import type { Extreme } from './inputs.js';
import { freeSizes, type ShapeRules } from './shapes.js';
import type { Lean } from './sizes.js';

export interface Slot {
  readonly lean: Lean;
  /** How many earlier slots of the check had this lean. */
  readonly turn: number;
  readonly exact: boolean;
  readonly extreme?: { readonly distribution: Distribution; readonly target: Extreme['target'] };
}

/** Each round takes every distribution once. Cancellation shows in short sums alone, and an overflow in long ones. */
const rounds = [
  ['wide', 'buffers'],
  ['short', 'buffers'],
  ['long', 'buffers'],
  ['ragged', 'all'],
  ['short', 'one'],
  ['edges', 'buffers'],
  ['wide', 'one'],
] as const;

/** How many cases after the opening ones it takes to go through all the rounds. */
export const wholeSurvey = 1.5 * rounds.length * distributions.length;

/** The most cases of the opening. */
export const openingLength = 7;

/** A tiling's place among those that share the rounds. */
export interface Seat {
  readonly rank: number;
  readonly of: number;
}

/** The slots of one tiling, by position. `spin` picks which size is the first to be long or 0, so that tilings differ. */
export function slotsFor(rules: ShapeRules, seat: Seat, spin: number, hasDrawn: boolean): (position: number) => Slot {
  const sizesThat = (test: (range: Required<Size>) => boolean): string[] => {
    const names = freeSizes(rules).filter((name) => test(rangeOf(rules.family.shape[name] as Size)));
    return names.map((_, index) => names[(index + spin) % names.length] as string);
  };
  const long = sizesThat(({ max }) => max > 64).map((only): Lean => ({ only, is: 'long' }));
  const empty = sizesThat(({ min }) => min === 0).map((only): Lean => ({ only, is: 'empty' }));
  const leaning = (lean: Lean, exact: boolean): Slot => ({ lean, exact, turn: seat.rank });
  const opening =
    freeSizes(rules).length === 0
      ? [true, false, true, false].map((exact) => leaning('ones', exact))
      : [
          ...(['ragged', 'wide', 'aligned', 'whole'] as const).map((lean, index) => leaning(lean, index % 2 === 0)),
          ...[...long.slice(0, 1), ...empty.slice(0, 1)].map((lean) => leaning(lean, true)),
          leaning('ones', false),
        ];
  const special = [...long.slice(1), ...empty.slice(1), ...long.slice(0, 1), 'aligned' as const];

  function ordinary(own: number): Slot {
    const lean = own % 4 === 3 ? special[Math.floor(own / 4) % special.length] : undefined;
    const before = lean === undefined ? own - Math.floor(own / 4) : Math.floor(own / 4 / special.length) + 1;
    return { lean: lean ?? 'edges', turn: before * seat.of + seat.rank, exact: lean !== undefined || own % 2 === 0 };
  }

  function extreme(own: number): Slot {
    const turn = own * seat.of + seat.rank;
    const round = Math.floor(turn / distributions.length);
    const [sizes, target] = rounds[round % rounds.length] as (typeof rounds)[number];
    // The shift deals a distribution to another tiling in each round.
    const distribution = distributions[(turn + round) % distributions.length] as Distribution;
    return {
      lean: sizes === 'long' ? (long[own % long.length] ?? 'wide') : sizes,
      turn,
      exact: false,
      extreme: { distribution, target: target === 'one' ? turn + round + spin : target },
    };
  }

  return (position) => {
    const later = position - opening.length;
    if (later < 0) return opening[position] as Slot;
    if (!hasDrawn) return ordinary(later);
    return later % 3 === 0 ? ordinary(later / 3) : extreme(later - Math.ceil(later / 3));
  };
}
