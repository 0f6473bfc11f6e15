/** What one law says of one run. */
import type { Finding } from '../../src/ir/finding.js';
import type { Comparison, Difference } from '../compare/comparison.js';

export interface Fault {
  readonly outcome: 'failed';
  readonly message: string;
  readonly findings: readonly Finding[];
  readonly difference?: Difference;
  /** The program failed, with no finding to say why. */
  readonly isError?: true;
}

/** `empty`: there was nothing to compare, which counts neither for the law nor against it. */
export type Verdict =
  | Fault
  | { readonly outcome: 'undecided'; readonly message: string }
  | { readonly outcome: 'passed'; readonly exact?: boolean }
  | { readonly outcome: 'empty' };

export const passed: Verdict = { outcome: 'passed' };
export const empty: Verdict = { outcome: 'empty' };
export const undecided = (message: string): Verdict => ({ outcome: 'undecided', message });

export const straddles = undecided('an error bound lies on both sides of a branch');
export const varies = undecided('an output varies with the schedule: give the family `canonical` or `holds`');

export const mismatch = (message: string, buffer?: string): Fault => ({
  outcome: 'failed',
  message,
  findings: [{ kind: 'mismatch', message, ...(buffer === undefined ? {} : { buffer }) }],
});

const rank = (verdict: Verdict): number =>
  ({ failed: 4, undecided: 3, passed: 'exact' in verdict && verdict.exact === true ? 1 : 2, empty: 0 })[
    verdict.outcome
  ];

/** The first of the worst. */
export const worstOf = (verdicts: readonly Verdict[]): Verdict =>
  verdicts.reduce((worst, verdict) => (rank(verdict) > rank(worst) ? verdict : worst), empty);

const showNumber = (value: number | string): string =>
  typeof value === 'number' && !Number.isInteger(value) ? String(Number(value.toPrecision(9))) : String(value);

function describe({ element, got, expected, cause }: Difference, authority: string): string {
  const [least, greatest] = expected.map(showNumber);
  const wanted = least === greatest ? least : `a value in [${least}, ${greatest}]`;
  if (cause === 'stray') return `${element} is ${showNumber(got)}, where ${authority} leaves it untouched`;
  if (cause === 'value') return `${element} is ${showNumber(got)}, where ${authority} has ${wanted}`;
  return `${element} was not written${least === '-Infinity' && greatest === 'Infinity' ? '' : `, where ${authority} has ${wanted}`}`;
}

/** The verdict of a finished comparison with what `authority` says, such as `the specification`. */
export function verdictOf(comparison: Comparison, authority: string): Verdict {
  const { difference } = comparison;
  if (difference !== undefined) {
    const { buffer, index, cause } = difference;
    const message = describe(difference, authority);
    return {
      outcome: 'failed',
      message,
      difference,
      findings: [{ kind: cause === 'unwritten' ? cause : 'mismatch', message, buffer, index }],
    };
  }
  if (comparison.isTooWide) return undecided('an error bound is more than 5% of a typical output');
  return comparison.compared === 0 ? empty : { outcome: 'passed', exact: comparison.isExact };
}
