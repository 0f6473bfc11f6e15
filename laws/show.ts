/** A report as text. */
import { pointKey, showPoint } from '../src/family/space.js';
import { type Finding, showFinding } from '../src/ir/finding.js';
import { counted, sizesOf } from './summary/headline.js';
import type { Failure, Law, LawCount, Report } from './report.js';
import { showTimings } from './tune/show.js';
import type { TuneReport } from './tune/tune.js';

const titles: Readonly<Record<Law, string>> = {
  device: 'each GPU agrees with the evaluator',
  specification: 'every tiling agrees with the specification',
  findings: 'the evaluator has no findings',
  gradient: 'the gradient is the derivative',
};

const breaches: Readonly<Record<Law, string>> = {
  device: 'the GPU disagrees with the evaluator',
  specification: 'an output is not as specified',
  findings: 'the evaluator found a fault',
  gradient: 'a gradient is wrong',
};

const causeOf = ({ kind, law }: Failure): string =>
  ({
    wrong: breaches[law],
    error: 'it did not run',
    undecided: 'too few cases were decided',
    unfit: 'nothing fits it',
  })[kind];

const [shownInFull, shownInBrief] = [3, 24];

/** Findings that differ only in their indices and invocations are one fault. */
const placeOf = ({ kind, at, related }: Finding): string => JSON.stringify([kind, at?.file, at?.line, related?.line]);
const faultOf = ({ law, backend, findings: [first], message }: Failure): string =>
  `${law} ${backend} ${first?.at === undefined ? message : placeOf(first)}`;
const firstOfEach = <A>(items: readonly A[], keyOf: (item: A) => string): A[] =>
  items.filter((item, index) => items.findIndex((other) => keyOf(other) === keyOf(item)) === index);

const field = (name: string, text: string | undefined): string[] =>
  text === undefined || text === ''
    ? []
    : text.split('\n').map((line, index) => `  ${(index === 0 ? name : '').padEnd(10)} ${line}`);

function showFailure(failure: Failure, seed: number): string[] {
  const { backend, message, tiling, shape, subgroupSize, findings, difference, preview = {}, found, file } = failure;
  const others = firstOfEach(findings, placeOf).filter(
    (finding) => finding.message !== message && showFinding(finding) !== message,
  );
  const wasShrunk =
    found !== undefined && pointKey(found.shape) + pointKey(found.tiling) !== pointKey(shape ?? {}) + pointKey(tiling);
  return [
    `Broken on ${backend}: ${causeOf(failure)}.`,
    `  ${message}`,
    ...field('shape', shape && showPoint(shape)),
    ...field('tiling', showPoint(tiling)),
    ...field(
      'subgroups',
      failure.withoutSubgroups === true ? 'none' : subgroupSize === undefined ? undefined : `of ${subgroupSize}`,
    ),
    ...field(
      'inputs',
      Object.entries(preview)
        .map(([name, text]) => `${name} = ${text}`)
        .join('\n'),
    ),
    ...field('also', others.slice(0, 4).map(showFinding).join('\n')),
    ...field(
      'wrong',
      difference && [`${difference.wrong} of ${difference.of} in ${difference.buffer}`, ...difference.map].join('\n'),
    ),
    ...field('found at', wasShrunk ? `${showPoint(found.shape)} ${showPoint(found.tiling)}`.trim() : undefined),
    ...field('seed', String(seed)),
    ...field('case', file),
  ];
}

const showCount = ({ passed, undecided, failed, notRun, whyUndecided = '' }: LawCount): string =>
  notRun === undefined
    ? [
        `${passed} passed`,
        ...(undecided > 0 ? [`${undecided} undecided (${whyUndecided})`] : []),
        ...(failed > 0 ? [`${failed} failed`] : []),
      ].join(', ')
    : `not run: ${notRun}`;

/** The failures, each with its smallest case and its seed, and then what was covered and what was not; for a tuning, the timings too. */
export function showReport(report: Report): string {
  const { headline, family, seed, devices, skipped, dropped, unfit, laws, coverage, failures, warnings, accepted } =
    report;
  const distinct = (rows: readonly Pick<Failure, 'tiling'>[]): number =>
    new Set(rows.map(({ tiling }) => pointKey(tiling))).size;
  const inFull = firstOfEach(failures, faultOf).slice(0, shownInFull);
  const rest = failures.filter((failure) => !inFull.includes(failure));
  const brief = (failure: Failure): string => {
    const { found, tiling, backend, message } = failure;
    const isKnown = inFull.some((shown) => faultOf(shown) === faultOf(failure));
    return `Also broken on ${backend} at ${showPoint(found?.tiling ?? tiling)}: ${isKnown ? 'the same fault' : message}`;
  };
  const { decided, undecided, outside } = coverage.elements;
  const covered = [
    `${counted(coverage.cases, 'case')} (${coverage.exact} exact, ${coverage.sampled} sampled)`,
    ...(coverage.distributions.length > 0 ? [counted(coverage.distributions.length + 1, 'distribution')] : []),
    ...(report.ok ? [] : sizesOf(coverage)),
  ];
  const firstUnfit = unfit.map(
    ({ shape, tiling, backend, reason }) => `such as ${showPoint({ ...shape, ...tiling })} on ${backend}: ${reason}`,
  )[0];
  return [
    ...inFull.flatMap((failure) => [...showFailure(failure, seed), '']),
    ...rest.slice(0, shownInBrief).map(brief),
    ...(rest.length > shownInBrief ? [`And ${rest.length - shownInBrief} more.`] : []),
    ...(rest.length > 0 ? [''] : []),
    `${family}: ${headline} (seed ${seed})`,
    ...Object.entries(laws).map(([law, count]) => `  ${titles[law as Law].padEnd(44)}${showCount(count)}`),
    ...field('on', devices.map(({ backend, name }) => `${backend} (${name})`).join(', ')),
    ...field('covered', covered.join('; ')),
    ...field(
      'elements',
      decided + undecided + outside === 0
        ? undefined
        : `${decided} decided, ${undecided} undecided, ${outside} outside the domain`,
    ),
    ...field(
      'no spec',
      coverage.unspecified.length === 0
        ? undefined
        : `${coverage.unspecified.join(', ')}: compared only between tilings and devices`,
    ),
    ...field(
      'subgroups',
      [
        ...coverage.subgroupSizes,
        ...(coverage.withoutSubgroups && coverage.subgroupSizes.length > 0 ? ['none'] : []),
      ].join(', '),
    ),
    ...field('skipped', skipped.map(({ backend, reason }) => `${backend}: ${reason.split('\n')[0] ?? ''}`).join('\n')),
    ...field(
      'dropped',
      dropped[0] &&
        `${counted(distinct(dropped), 'tiling')}, such as ${showPoint(dropped[0].tiling)} on ${dropped[0].backend}: ${dropped[0].reason}`,
    ),
    ...field(
      'not run',
      firstUnfit === undefined
        ? undefined
        : `${counted(
            unfit.reduce((sum, { cases }) => sum + cases, 0),
            'case',
          )}, ${firstUnfit}`,
    ),
    ...field(
      'accepted',
      accepted.map(({ finding, cases }) => `in ${counted(cases, 'case')}: ${showFinding(finding)}`).join('\n'),
    ),
    ...field('warnings', warnings.map(showFinding).join('\n')),
    ...('timings' in report ? ['', showTimings(report as TuneReport)] : []),
  ].join('\n');
}
