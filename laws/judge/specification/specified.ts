/** Holds the outputs of any number of runs on one set of inputs to the specification, which is run once for all. */
import type { BufferDescription } from '../../../src/family/buffers.js';
import type { Arithmetic } from '../../../src/family/specification.js';
import { remembered } from '../../../src/ir/cached.js';
import { runtimeLength } from '../../../src/types/layout.js';
import { viewOf } from '../../../src/types/pack.js';
import { isFloat, scalarInfo } from '../../../src/types/scalars.js';
import type { Scalar } from '../../../src/types/type.js';
import { mostConstants } from '../../bounds/arithmetic.js';
import { type Culprit, tracing } from '../../bounds/culprit.js';
import { Interval, pointAt } from '../../bounds/interval.js';
import { type Compared, Comparison } from '../../compare/comparison.js';
import { walkExpected } from '../../compare/expected.js';
import { elementsOf, someDifference } from '../../compare/leaves.js';
import { Targets } from '../../compare/targets.js';
import { claimed, claimedError, columnsOf, keep, ulpsOf } from '../claims.js';
import { asUnstable, mayBeLossy, tooManyBranches, tooWide } from '../undecided.js';
import { type Verdict, verdictOf } from '../verdict.js';
import { Recheck, type OwnRounding, type ElementVerdict } from './recheck.js';
import { Branches } from './branches.js';
import { Conditioning } from './conditioning.js';
import { type Place, type Question, Reading, storedAs } from './reading.js';

/** How many results inside wide intervals are sampled for a narrower bound, in one buffer. */
const mostRechecked = 512;

/** A table takes ten times its buffer's memory, so a list of more bytes than this is judged a block of targets at a time. */
const [longBytes, blockLength] = [2 ** 20, 2 ** 12];

/** The elements in which some byte changed. */
function changedIn({ type, before, after }: Compared): number[] {
  const { start, stride } = elementsOf(type, after.length);
  const changed: number[] = [];
  someDifference(before.subarray(start), after.subarray(start), (at) => {
    const index = Math.floor(at / stride);
    if (changed.at(-1) !== index) changed.push(index);
    return false;
  });
  return changed;
}

/** What is known of one run's own rounding. */
export interface RunRounding {
  readonly own: OwnRounding;
  /** Only some workgroups ran. */
  readonly isPartial: boolean;
  /** Told when a result is right though the specification's formula cannot give it. */
  readonly onDeparture: (isExact: boolean) => void;
}

export class Specified {
  private readonly usual: Reading;
  private readonly conditioning: Conditioning;
  private branches: Branches | undefined;
  private readonly tables = new Map<string, Targets>();
  private readonly culprits = new Map<string, Culprit | undefined>();

  /** `samples` is the most elements to ask for, of an output that the specification gives as a function. */
  constructor(
    private readonly question: Question,
    private readonly samples: number,
  ) {
    this.usual = new Reading(question);
    this.conditioning = new Conditioning(question);
  }

  get expected(): Readonly<Record<string, unknown>> {
    return this.usual.expected;
  }

  private tabulate(
    { name, type, before, after }: Compared,
    description: BufferDescription,
    { targets = new Targets(), among, onAdd }: { targets?: Targets; among?: number[]; onAdd?: () => void } = {},
  ): Targets {
    const [held, ulps] = [viewOf(before), ulpsOf(description)];
    const sampling = { samples: this.samples, seed: this.question.seed, columns: columnsOf(description), among };
    walkExpected({ name, type, length: runtimeLength(type, after.length) }, this.expected[name], sampling, {
      expect(offset, scalar, value) {
        const basis = typeof value !== 'object' ? 'plain' : value instanceof Interval ? 'derived' : 'stated';
        targets.add(offset, scalar, basis, claimed(storedAs(scalar, value), scalar, ulps), value);
        onAdd?.();
      },
      expectUntouched: (offset, scalar) => keep(targets, held, offset, scalar),
    });
    return targets;
  }

  /** Evenly spaced targets, for the median, and an exact one of the greatest size. */
  private outlineOf(buffer: Compared, description: BufferDescription): Targets {
    const [targets, step] = [new Targets(), (buffer.after.length >> 11) | 1];
    let [seen, largest] = [0, 0];
    const onAdd = (): void => {
      const last = targets.count - 1;
      const size = Math.abs(targets.values[last] as number);
      if (size > largest && size < Infinity && isFloat(targets.scalars[last] as Scalar)) largest = size;
      if (seen++ % step !== 0) targets.truncate(last);
    };
    this.tabulate(buffer, description, { targets, onAdd }).add(0, 'f32', 'plain', pointAt(largest));
    return targets;
  }

  private culpritAt(place: Place, isBranch: boolean): Culprit | undefined {
    return remembered(this.culprits, `${place.name} ${place.offset} ${isBranch}`, () => {
      let traced: ReturnType<typeof tracing> | undefined;
      const { epsilon } = scalarInfo[this.question.family.precision ?? 'f32'];
      const hasForked = (): boolean => isBranch && reading.tally.forks > 0;
      const trace = (math: Arithmetic): Arithmetic => (traced = tracing(math, epsilon, hasForked)).math;
      const reading: Reading = new Reading(this.question, {}, trace);
      const value = reading.at(place);
      return traced?.culpritOf(value);
    });
  }

  judge(buffer: Compared, description: BufferDescription, { own, isPartial, onDeparture }: RunRounding): Verdict {
    const { name } = buffer;
    const expected = this.expected[name];
    const isLong = buffer.after.length >= longBytes && (Array.isArray(expected) || ArrayBuffer.isView(expected));
    const targets = isLong
      ? new Targets(() => this.outlineOf(buffer, description))
      : isPartial
        ? this.tabulate(buffer, description, { among: changedIn(buffer) })
        : (this.tables.get(name) ?? this.tabulate(buffer, description));
    if (!isPartial && !isLong) this.tables.set(name, targets);
    const comparison = new Comparison(buffer, targets);
    const { precision = 'f32' } = this.question.family;
    const recheck = new Recheck(
      comparison,
      this.conditioning,
      own,
      precision,
      this.usual.tally.unheld.size > mostConstants,
      () => this.usual.tally.coarsest,
    );
    const placeOf = (target: number): Place => ({
      name,
      description,
      offset: targets.offsets[target] as number,
      scalar: targets.scalars[target] as Scalar,
    });
    const branching = new Set<number>();

    /** The verdict on a result that the usual outcomes of the specification's branches do not allow. */
    const onOtherBranches = (target: number, place: Place): ElementVerdict => {
      const result = { got: comparison.got(target), isUnchanged: comparison.isUnchanged(target), leeway: 0 };
      const { forks, escaped } = this.usual.tally;
      if (forks === 0 && !escaped) return 'wrong';
      const outcome = (this.branches ??= new Branches(this.question, this.usual)).judge(
        place,
        targets.values[target] as number,
        { ...result, leeway: targets.bases[target] === 'derived' ? recheck.leewayAt(target, place) : 0 },
        !comparison.hasFailed,
      );
      if (outcome instanceof Interval) return targets.isNarrow(target, outcome.error) ? 'decided' : 'undecided';
      if (comparison.isUnwritten(target)) return 'wrong';
      if (outcome === 'open') branching.add(target);
      return outcome === 'open' ? 'undecided' : outcome;
    };

    const onMiss = (target: number, place: Place): ElementVerdict => {
      const branched = onOtherBranches(target, place);
      const [basis, value] = [targets.bases[target], targets.values[target] as number];
      if (branched !== 'wrong' || basis === 'untouched' || comparison.isUnwritten(target)) return branched;
      const distance = comparison.distanceOf(target);
      const isClaimed = distance > claimedError(value, place.scalar, ulpsOf(description));
      if (Number.isFinite(value) && (isClaimed || basis === 'stated' || this.usual.tally.isStrict)) return 'wrong';
      // After the first wrong element the rest only shape the map, which is not worth more runs.
      if (comparison.hasFailed)
        return distance <= targets.errorOf(target) + recheck.leewayAt(target, place) && distance > 0
          ? 'undecided'
          : 'wrong';
      const outcome = recheck.ofMiss(target, place);
      if (outcome === 'decided' || outcome === 'undecided') onDeparture(targets.errorOf(target) === 0);
      return outcome;
    };

    const enter = (target: number, outcome: ElementVerdict): void => {
      if (outcome === 'wrong') comparison.fail(target);
      else if (outcome !== 'undecided') comparison[outcome]++;
      else if (!comparison.hasFailed) comparison.undecided.push(target);
    };
    const looseHits: number[] = [];
    /** How many targets are read again: the loose hits, and the first wrong and the first undecided one, for the verdict. */
    const needed = (): number =>
      looseHits.length + Number(comparison.hasFailed) + Math.min(1, comparison.undecided.length);
    let settled = 0;
    const settle = (): void => {
      const [before, found] = [needed(), comparison.sift(isPartial, settled, this.usual.tally.coarsest)];
      for (const target of found.misses) enter(target, onMiss(target, placeOf(target)));
      if (!comparison.hasFailed) for (const target of found.looseHits) looseHits.push(target);
      if (isLong && needed() === before) targets.truncate(settled);
      settled = targets.count;
    };
    const onAdd = (): void => (targets.count - settled >= blockLength ? settle() : undefined);
    if (isLong) this.tabulate(buffer, description, { targets, onAdd });
    settle();
    if (!comparison.hasFailed)
      farthestFirst(comparison, looseHits).forEach((target, rank) => {
        if (rank >= mostRechecked || comparison.hasFailed) return enter(target, 'undecided');
        const outcome = recheck.ofLooseHit(target, placeOf(target));
        enter(target, outcome === 'wrong' ? onOtherBranches(target, placeOf(target)) : outcome);
      });

    const verdict = verdictOf(comparison, 'the specification', (target) =>
      branching.has(target)
        ? tooManyBranches(comparison.nameOf(target), this.culpritAt(placeOf(target), true))
        : recheck.lossy.has(target)
          ? mayBeLossy(comparison, target)
          : tooWide(comparison, target, this.culpritAt(placeOf(target), false)),
    );
    return verdict.outcome === 'failed' && recheck.unstable.size > 0
      ? asUnstable(verdict, own.width()?.widest)
      : verdict;
  }
}

function farthestFirst(comparison: Comparison, targets: readonly number[]): readonly number[] {
  if (targets.length <= mostRechecked) return targets;
  const shares = targets.map((target) => ({
    target,
    share: Math.min(Number.MAX_VALUE, comparison.distanceOf(target) / comparison.targets.scaleOf(target)),
  }));
  return shares.sort((a, b) => b.share - a.share).map(({ target }) => target);
}
