/** A report as text. */
import { type Point, pointKey, showPoint } from '../src/family/space.js';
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

/** Indented lines with the name beside the first, or none if there is no text. */
function field(name: string, content: string | readonly string[] | false | undefined): string[] {
  const text = typeof content === 'object' ? content.join('\n') : content;
  if (typeof text !== 'string' || text === '') return [];
  return text.split('\n').map((line, index) => `  ${(index === 0 ? name : '').padEnd(10)} ${line}`);
}

function showFailure(failure: Failure, seed: number): string[] {
  const { backend, message, tiling, shape, subgroupSize, findings, difference, preview = {}, found, file } = failure;
  const others = firstOfEach(findings, placeOf).filter(
    (finding) => finding.message !== message && showFinding(finding) !== message,
  );
  const wasShrunk =
    found !== undefined && pointKey(found.shape) + pointKey(found.tiling) !== pointKey(shape ?? {}) + pointKey(tiling);
  const subgroups = failure.withoutSubgroups === true ? 'none' : subgroupSize !== undefined && `of ${subgroupSize}`;
  const inputs = Object.entries(preview).map(([name, text]) => `${name} = ${text}`);
  const wrong = difference && [`${difference.wrong} of ${difference.of} in ${difference.buffer}`, ...difference.map];
  return [
    `Broken on ${backend}: ${causeOf(failure)}.`,
    `  ${message}`,
    ...field('shape', shape && showPoint(shape)),
    ...field('tiling', showPoint(tiling)),
    ...field('subgroups', subgroups),
    ...field('inputs', inputs),
    ...field('also', others.slice(0, 4).map(showFinding)),
    ...field('wrong', wrong),
    ...field('found at', wasShrunk && `${showPoint(found.shape)} ${showPoint(found.tiling)}`.trim()),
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
  const inFull = firstOfEach(failures, faultOf).slice(0, shownInFull);
  const rest = failures.filter((failure) => !inFull.includes(failure));
  const brief = (failure: Failure): string => {
    const { found, tiling, backend, message } = failure;
    const isKnown = inFull.some((shown) => faultOf(shown) === faultOf(failure));
    return `Also broken on ${backend} at ${showPoint(found?.tiling ?? tiling)}: ${isKnown ? 'the same fault' : message}`;
  };
  const { elements, unspecified, subgroupSizes, withoutSubgroups } = coverage;
  const { decided, undecided, outside } = elements;
  const judged = `${decided} decided, ${undecided} undecided, ${outside} outside the domain`;
  const covered = [
    `${counted(coverage.cases, 'case')} (${coverage.exact} exact, ${coverage.sampled} sampled)`,
    ...(coverage.distributions.length > 0 ? [counted(coverage.distributions.length + 1, 'distribution')] : []),
    ...(report.ok ? [] : sizesOf(coverage)),
  ];
  const suchAs = ({ shape, tiling, backend, reason }: Report['dropped'][number] & { shape?: Point }): string =>
    `such as ${showPoint({ ...shape, ...tiling })} on ${backend}: ${reason}`;
  const droppedTilings = new Set(dropped.map(({ tiling }) => pointKey(tiling))).size;
  const unfitCases = unfit.reduce((sum, { cases }) => sum + cases, 0);
  const known = accepted.map(({ finding, cases }) => `in ${counted(cases, 'case')}: ${showFinding(finding)}`);
  return [
    ...inFull.flatMap((failure) => [...showFailure(failure, seed), '']),
    ...rest.slice(0, shownInBrief).map(brief),
    ...(rest.length > shownInBrief ? [`And ${rest.length - shownInBrief} more.`] : []),
    ...(rest.length > 0 ? [''] : []),
    `${family}: ${headline} (seed ${seed})`,
    ...Object.entries(laws).map(([law, count]) => `  ${titles[law as Law].padEnd(44)}${showCount(count)}`),
    ...field('on', devices.map(({ backend, name }) => `${backend} (${name})`).join(', ')),
    ...field('covered', covered.join('; ')),
    ...field('elements', decided + undecided + outside > 0 && judged),
    ...field(
      'no spec',
      unspecified.length > 0 && `${unspecified.join(', ')}: compared only between tilings and devices`,
    ),
    ...field('subgroups', subgroupSizes.length > 0 && subgroupSizes.join(', ') + (withoutSubgroups ? ', none' : '')),
    ...field('skipped', skipped.map(({ backend, reason }) => `${backend}: ${reason.split('\n')[0] ?? ''}`).join('\n')),
    ...field('dropped', dropped[0] && `${counted(droppedTilings, 'tiling')}, ${suchAs(dropped[0])}`),
    ...field('not run', unfit[0] && `${counted(unfitCases, 'case')}, ${suchAs(unfit[0])}`),
    ...field('accepted', known),
    ...field('warnings', warnings.map(showFinding)),
    ...('timings' in report ? ['', showTimings(report as TuneReport)] : []),
  ].join('\n');
}
