/**
 * The order of a tiling's cases: each one's class of size, and how its values are drawn. The first few are the likeliest
 * to find a fault. The rest are stratified: each distribution meets each class of size.
 */
import { rangeOf, type Size } from '../../src/family/space.js';
import { type Distribution, distributions } from './distributions.js';
import type { Extreme } from './inputs.js';
import { freeSizes, type ShapeRules } from './shapes.js';
import type { SizeClass } from './sizes.js';

export interface Slot {
  readonly sizeClass: SizeClass;
  /** How many earlier slots of the check had this class of size. */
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

/** A long or an empty size has so few forms that, past so many cases of each, more would be repeats. */
const specialCycles = 3;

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
  const long = sizesThat(({ max }) => max > 64).map((only): SizeClass => ({ only, is: 'long' }));
  const empty = sizesThat(({ min }) => min === 0).map((only): SizeClass => ({ only, is: 'empty' }));
  const slotOf = (sizeClass: SizeClass, exact: boolean): Slot => ({ sizeClass, exact, turn: seat.rank });
  const opening =
    freeSizes(rules).length === 0
      ? [true, false, true, false].map((exact) => slotOf('ones', exact))
      : [
          ...[slotOf('ragged', true), slotOf('wide', false), slotOf('aligned', true), slotOf('whole', false)],
          ...[...long.slice(0, 1), ...empty.slice(0, 1)].map((sizeClass) => slotOf(sizeClass, true)),
          slotOf('ones', false),
        ];
  const special = [...long.slice(1), ...empty.slice(1), ...long.slice(0, 1), 'aligned' as const];

  function ordinary(own: number): Slot {
    const cycle = Math.floor(own / 4 / special.length);
    const sizeClass =
      own % 4 === 3 && cycle < specialCycles ? special[Math.floor(own / 4) % special.length] : undefined;
    const specials = Math.min(Math.floor(own / 4), specialCycles * special.length);
    const before = sizeClass === undefined ? own - specials : cycle + 1;
    return {
      sizeClass: sizeClass ?? 'edges',
      turn: before * seat.of + seat.rank,
      exact: sizeClass !== undefined || own % 2 === 0,
    };
  }

  function extreme(own: number): Slot {
    const turn = own * seat.of + seat.rank;
    const round = Math.floor(turn / distributions.length);
    const [sizes, target] = rounds[round % rounds.length] as (typeof rounds)[number];
    // The shift deals a distribution to another tiling in each round.
    const distribution = distributions[(turn + round) % distributions.length] as Distribution;
    return {
      sizeClass: sizes === 'long' ? (long[own % long.length] ?? 'wide') : sizes,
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
