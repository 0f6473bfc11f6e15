/** Adds up what a check's cases reached. A size or a distribution counts only if some case of it was decided. */
import type { Family } from '../../src/family/family.js';
import { isChoices, rangeOf, sizeNames } from '../../src/family/space.js';
import { workOf } from '../cases/shapes.js';
import { elementsIn } from '../judge/verdict.js';
import type { Coverage } from '../report.js';
import type { Case } from '../run/rig.js';
import type { Trial } from '../trial.js';

export class Covered {
  /** Whether the specification or the predicate decided anything. */
  isSpecified = false;
  private readonly counts = { cases: 0, exact: 0, sampled: 0, work: 0, withoutSubgroups: false };
  private readonly elements = { decided: 0, undecided: 0, outside: 0 };
  private readonly sizes: Record<string, [number, number]> = {};
  private readonly whole: Record<string, number> = {};
  private readonly subgroupSizes = new Set<number>();
  private readonly unspecified = new Set<string>();
  private readonly distributions = new Set<string>();

  constructor(private readonly family: Family) {}

  add({ shape, large }: Case, trial: Trial, distribution: string | undefined): void {
    const { counts, family } = this;
    const isPartial = trial.evaluated.some(({ thinning }) => thinning > 1);
    for (const { law, backend, subgroupSize, withoutSubgroups } of trial.judged) {
      if (subgroupSize !== undefined && !withoutSubgroups) this.subgroupSizes.add(subgroupSize);
      counts.withoutSubgroups ||= withoutSubgroups;
      if (law === 'findings' && backend === 'cpu' && !isPartial) counts.work += workOf(family, shape);
    }
    const verdicts = trial.judged.flatMap(({ law, verdict }) => (law === 'specification' ? [verdict] : []));
    for (const verdict of verdicts)
      for (const kind of ['decided', 'undecided', 'outside'] as const) this.elements[kind] += elementsIn(verdict)[kind];
    for (const name of trial.unspecified) this.unspecified.add(name);
    this.isSpecified ||= trial.isSpecified;
    counts.cases++;
    if (large !== undefined) counts.sampled++;
    if (verdicts.some((verdict) => 'exact' in verdict && verdict.exact === true)) counts.exact++;

    const isOutside = (verdict: (typeof verdicts)[number]): boolean =>
      verdict.outcome === 'empty' && elementsIn(verdict).outside > 0;
    const saysNothing =
      verdicts.length === 0
        ? isPartial && (family.specification ?? family.holds) !== undefined
        : verdicts.every((verdict) => verdict.outcome === 'undecided' || isOutside(verdict));
    if (saysNothing) return;
    if (distribution !== undefined) this.distributions.add(distribution);
    for (const name of sizeNames(family.shape)) {
      const size = Number(shape[name]);
      const [least, greatest] = this.sizes[name] ?? [size, size];
      this.sizes[name] = [Math.min(least, size), Math.max(greatest, size)];
      this.whole[name] = Math.max(this.whole[name] ?? 0, isPartial ? 0 : size);
    }
  }

  summary(tilings: Coverage['tilings']): Coverage {
    const declared = Object.entries(this.family.shape).flatMap(([name, axis]) =>
      isChoices(axis) ? [] : [[name, [rangeOf(axis).min, rangeOf(axis).max]]],
    );
    return {
      ...this.counts,
      sizes: this.sizes,
      whole: this.whole,
      declared: Object.fromEntries(declared) as Coverage['declared'],
      tilings,
      elements: this.elements,
      distributions: [...this.distributions],
      unspecified: [...this.unspecified],
      subgroupSizes: [...this.subgroupSizes].sort((a, b) => a - b),
    };
  }
}
