/**
 * Follows the comparisons and roundings of a specification that could go either way. Their results pass into plain
 * JavaScript, where no interval can follow, so the specification is run again with the other outcomes.
 */
import { remembered } from '../../../src/ir/cached.js';
import type { Fork } from '../../bounds/arithmetic.js';
import { Interval, pointAt } from '../../bounds/interval.js';
import { randomFrom, seedFor } from '../../random.js';
import { type Place, type Question, Reading, storedAs } from './reading.js';

/**
 * An interval: some outcomes allow the result, within it. `open`: there are too many outcomes to tell. `outside`: one
 * of them was taken on a value outside the domain.
 */
export type Outcome = Interval | 'open' | 'outside' | 'wrong';

/** What a run left at a place, and the error that other roundings than the specification's may add to it. */
export interface Result {
  readonly got: number;
  readonly isUnchanged: boolean;
  readonly leeway: number;
}

const [mixedRuns, mostForks, mostSearches] = [8, 32, 32];

/** An end of a fork, or a step beyond its usual outcome if it has no end. */
const endOf = ({ usual, least, greatest }: Fork, isUpper: boolean): number =>
  isUpper ? Math.min(greatest, usual + 2 ** 24) : Math.max(least, usual - 2 ** 24);

export class Branches {
  /** Every fork downwards, every fork upwards, and mixtures. An element that follows few forks is settled by these. */
  private readonly sweeps: readonly Reading[];
  private readonly flips = new Map<string, Reading>();
  private readonly searched = new Map<string, { readonly forks: readonly Fork[]; readonly escaped: boolean }>();

  constructor(
    private readonly question: Question,
    private readonly usual: Reading,
  ) {
    const isUpper = (run: number, { key }: Fork): boolean =>
      run < 2 ? run === 1 : randomFrom(seedFor(question.seed, run, key))() < 0.5;
    this.sweeps = Array.from(
      { length: 2 + mixedRuns },
      (_, run) => new Reading(question, { choose: (fork) => endOf(fork, isUpper(run, fork)) }),
    );
  }

  /** The forks that the specification meets on its way to one place. */
  private forksBefore(place: Place): ReturnType<Branches['searched']['get']> {
    const key = `${place.name} ${place.offset}`;
    if (!this.searched.has(key) && this.searched.size < mostSearches) {
      const forks = new Map<string, Fork>();
      const reading = new Reading(this.question, { choose: (fork) => (forks.set(fork.key, fork), fork.usual) });
      reading.at(place);
      this.searched.set(key, { forks: [...forks.values()], escaped: reading.tally.escaped });
    }
    return this.searched.get(key);
  }

  private flipping({ key, usual, least, greatest }: Fork): Reading {
    const choose = (fork: Fork): number => (fork.key === key ? least + greatest - usual : fork.usual);
    return remembered(this.flips, key, () => new Reading(this.question, { choose }));
  }

  /** For a result that the usual outcomes, which give `value`, do not allow. `isThorough` tries each fork by itself. */
  judge(place: Place, value: number, { got, isUnchanged, leeway }: Result, isThorough: boolean): Outcome {
    const { forks: met, escaped } = this.usual.tally;
    if (met === 0 && !escaped) return 'wrong';
    /** How far the other outcomes move the value, or the interval of the first that allows the result. */
    const shiftsIn = (readings: readonly Reading[]): Interval | number[] => {
      const shifts: number[] = [];
      for (const reading of readings) {
        const expected = reading.at(place);
        if (expected === null || (expected === undefined && isUnchanged)) return pointAt(got);
        const other = expected === undefined ? undefined : storedAs(place.scalar, expected);
        if (other === undefined || other.value === value || Number.isNaN(other.value)) continue;
        if (got >= other.low - leeway && got <= other.high + leeway) return other;
        shifts.push(other.value - value);
      }
      return shifts;
    };
    const swept = met === 0 ? [] : shiftsIn(this.sweeps);
    if (swept instanceof Interval) return swept;
    if (swept.length === 0 && !escaped) return 'wrong';
    const before = isThorough ? this.forksBefore(place) : undefined;
    if (before?.escaped ?? escaped) return 'outside';
    if (swept.length === 0) return 'wrong';
    if (before === undefined || before.forks.length > mostForks) return 'open';
    if (before.forks.some(({ least, greatest }) => greatest - least > 1)) return 'open';
    const shifts = shiftsIn(before.forks.map((fork) => this.flipping(fork)));
    if (shifts instanceof Interval) return shifts;
    // Several forks that each move it, as they do a histogram's count, may add up to anything in between.
    const reach = (pick: typeof Math.min): number => value + shifts.reduce((sum, shift) => sum + pick(shift, 0), 0);
    return shifts.length > 1 && got >= reach(Math.min) - leeway && got <= reach(Math.max) + leeway ? 'open' : 'wrong';
  }
}
