/** What one law says of one run. */
import type { Finding } from '../../src/ir/finding.js';
import type { Comparison, Difference } from '../compare/comparison.js';

export interface Fault {
  readonly outcome: 'failed';
  readonly message: string;
  readonly findings: readonly Finding[];
  readonly difference?: Difference;
  /** Each wrong buffer's `wrongScalars`, by name. */
  readonly wrongScalars?: Readonly<Record<string, Uint8Array | undefined>>;
  /** The program failed, with no finding to say why. */
  readonly isError?: true;
}

/** How many scalars of the outputs were checked, and how many could not be. */
export interface Elements {
  readonly decided: number;
  /** Within their bounds, but those are too wide to prove much. */
  readonly undecided: number;
  /** Where the specification's own arithmetic is not finite or does not fit. They count neither way. */
  readonly outside: number;
}

/** Why an element is undecided, and what can be done about it. */
export interface UndecidedReason {
  /** Names the element, and the operation and line that widened its bound. */
  readonly message: string;
  /** For a user who writes a family, and for one who has only a case file. */
  readonly remedy: { readonly family: string; readonly caseFile: string };
  /** An output depends on the order of atomics, and not on rounding. */
  readonly varies?: true;
}

/**
 * `passed`: nothing is wrong, and at least half of the elements in the domain were decided. `undecided`: fewer were.
 * `empty`: there was nothing to compare, which counts neither for the law nor against it.
 */
export type Verdict =
  | Fault
  | ({ readonly outcome: 'undecided'; readonly elements?: Elements } & UndecidedReason)
  | { readonly outcome: 'passed'; readonly exact?: boolean; readonly elements?: Elements }
  | { readonly outcome: 'empty'; readonly elements?: Elements };

export const passed: Verdict = { outcome: 'passed' };
export const empty: Verdict = { outcome: 'empty' };

export const elementsIn = (verdict: Verdict): Elements =>
  ('elements' in verdict ? verdict.elements : undefined) ?? { decided: 0, undecided: 0, outside: 0 };

export const mismatch = (message: string, buffer?: string): Fault => ({
  outcome: 'failed',
  message,
  findings: [{ kind: 'mismatch', message, ...(buffer === undefined ? {} : { buffer }) }],
});

const rank = (verdict: Verdict): number =>
  ({ failed: 4, undecided: 3, passed: 'exact' in verdict && verdict.exact === true ? 1 : 2, empty: 0 })[
    verdict.outcome
  ];

/** The first of the worst, with the elements of all. */
export function worstOf(verdicts: readonly Verdict[]): Verdict {
  const worst = verdicts.reduce((worse, verdict) => (rank(verdict) > rank(worse) ? verdict : worse), empty);
  if (worst.outcome === 'failed') {
    const wrong = verdicts.flatMap((each) =>
      each.outcome === 'failed' ? Object.entries(each.wrongScalars ?? {}) : [],
    );
    return { ...worst, wrongScalars: Object.fromEntries(wrong) };
  }
  const total = (kind: keyof Elements): number => verdicts.reduce((sum, each) => sum + elementsIn(each)[kind], 0);
  const elements = { decided: total('decided'), undecided: total('undecided'), outside: total('outside') };
  return { ...worst, elements };
}

export const showNumber = (value: number | string): string =>
  typeof value === 'number' && !Number.isInteger(value) ? String(Number(value.toPrecision(9))) : String(value);

function describe({ element, got, expected, cause, ulps }: Difference, authority: string): string {
  const [least, greatest] = expected.map(showNumber);
  const wanted = least === greatest ? least : `a value in [${least}, ${greatest}]`;
  if (cause === 'stray') return `${element} is ${showNumber(got)}, where ${authority} leaves it untouched`;
  const miss = ulps === undefined ? '' : `: a miss of only ${ulps} ${ulps === 1 ? 'unit' : 'units'} in the last place`;
  if (cause === 'value') return `${element} is ${showNumber(got)}, where ${authority} has ${wanted}${miss}`;
  return `${element} was not written${least === '-Infinity' && greatest === 'Infinity' ? '' : `, where ${authority} has ${wanted}`}`;
}

/**
 * The verdict of a finished comparison with what `authority` says, such as `the specification`. `reasonOf` explains an
 * undecided target. `blind` is one that could not be told from a gross fault, which leaves the whole buffer undecided.
 */
export function verdictOf(
  comparison: Comparison,
  authority: string,
  reasonOf?: (target: number) => UndecidedReason,
  blind?: number,
): Verdict {
  const { difference, decided, undecided, outside } = comparison;
  if (difference !== undefined) {
    const { buffer, index, cause } = difference;
    const message = describe(difference, authority);
    return {
      outcome: 'failed',
      message,
      difference,
      wrongScalars: { [buffer]: comparison.wrongScalars },
      findings: [{ kind: cause === 'unwritten' ? cause : 'mismatch', message, buffer, index }],
    };
  }
  const elements = { decided, undecided: undecided.length, outside };
  const example = blind ?? (undecided.length > decided ? undecided[0] : undefined);
  if (example !== undefined && reasonOf !== undefined) return { outcome: 'undecided', ...reasonOf(example), elements };
  return decided === 0
    ? { outcome: 'empty', elements }
    : { outcome: 'passed', exact: comparison.targets.isExact, elements };
}
