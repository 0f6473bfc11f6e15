/** A report as the page words it. Every verdict is the laws' own, and whatever they left out is said beside it. */
import type { Finding } from 'isokernel';
import type { Report, TuneReport } from 'isokernel/laws';
import type { WgslCase } from '../../laws/case-file/family.js';
import type { Failure } from '../../laws/report.js';
import { counted } from '../../laws/summary/headline.js';
import { type Point, pointKey, tilingsIn } from '../../src/family/space.js';
import { forPage } from './advice.js';
import type { Checked, CheckedCase, CheckedTiling } from './protocol.js';
import type { TrialRecord } from './record.js';

export interface Outcome {
  readonly subject: WgslCase;
  readonly report: Report & Partial<Pick<TuneReport, 'timings'>>;
  readonly record: TrialRecord;
  /** Why the GPU was wanted and not used. */
  readonly noGpu: string | undefined;
}

const sentence = (text: string): string =>
  text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? '' : '.');

/** One for each kind and place. */
function distinct(findings: readonly Finding[]): Finding[] {
  const placeOf = ({ kind, at, related, buffer }: Finding): string =>
    `${kind} ${at === undefined ? (buffer ?? '') : [at.line, related?.line].sort().join()}`;
  const first = new Map(findings.toReversed().map((each) => [placeOf(each), each]));
  return findings
    .filter((each) => first.get(placeOf(each)) === each)
    .map((each) => ({ ...each, message: forPage(each.message) }));
}

function findingsOf({ findings, message, kind, backend, subgroupSize }: Failure): Finding[] {
  const onEvaluator = subgroupSize === undefined ? '' : `With subgroups of ${subgroupSize}: `;
  const where = kind === 'unfit' ? '' : backend === 'cpu' ? onEvaluator : 'On your GPU: ';
  // A failure with no finding is named by its own kind, such as `undecided`.
  const found = findings.length > 0 ? findings : [{ kind: kind as Finding['kind'], message }];
  return found.map((each) => ({ ...each, message: where + each.message }));
}

/** The rows of a list that belong to each tiling. */
function byTiling<Row extends { readonly tiling: Point }>(rows: readonly Row[]): (tiling: Point) => Row[] {
  const groups = new Map<string, Row[]>();
  for (const row of rows) groups.set(pointKey(row.tiling), [...(groups.get(pointKey(row.tiling)) ?? []), row]);
  return (tiling) => groups.get(pointKey(tiling)) ?? [];
}

function tilingsOf({ subject: { family }, report, record, noGpu }: Outcome): CheckedTiling[] {
  const rowsOf = byTiling(report.tilings);
  const droppedOf = byTiling(report.dropped);
  const timingsOf = byTiling(report.timings ?? []);
  const failuresOf = byTiling(report.failures.filter(({ kind }) => kind !== 'unfit'));
  const hasGpu = report.devices.length > 1;
  return tilingsIn(family.tiling).map((tiling): CheckedTiling => {
    const [rows, dropped, failures] = [rowsOf(tiling), droppedOf(tiling), failuresOf(tiling)];
    const isOnGpu = rows.some(({ backend, cases }) => backend !== 'cpu' && cases > 0);
    const refusal = dropped.find(({ backend }) => backend !== 'cpu');
    const [timing] = timingsOf(tiling);
    const as = (state: CheckedTiling['state'], ...notes: string[]): CheckedTiling => ({
      tiling,
      state,
      findings: distinct(failures.flatMap(findingsOf)),
      notes: [...notes, ...(record.isEvicted(tiling) ? ['its buffers were too large to keep'] : [])].map((note) =>
        sentence(forPage(note)),
      ),
      milliseconds: timing?.milliseconds,
    });
    if (failures.length > 0 || rows.some(({ ok }) => !ok))
      return hasGpu && !isOnGpu ? as('failed', 'not run on your GPU, since it failed on the evaluator') : as('failed');
    if (rows.length === 0) return as('skipped', `not run: ${dropped[0]?.reason ?? 'too many others did not fit'}`);
    if (refusal !== undefined)
      return as('refused', `the evaluator found no fault, but your GPU refused it: ${refusal.reason}`);
    const whyUntimed =
      noGpu !== undefined
        ? 'there is no GPU'
        : !hasGpu
          ? '“Run on my GPU” times it'
          : report.skipped.some(({ backend }) => backend !== 'cpu')
            ? 'the GPU was lost'
            : 'the time for timing ran out, or the GPU had no room for it';
    return as(
      isOnGpu || record.isSpecified(tiling) ? 'passed' : 'unchecked',
      ...(rows.some(({ undecided }) => undecided > 0)
        ? ['on some inputs, the error bounds were too wide to decide']
        : []),
      ...(timing === undefined ? [`not timed: ${whyUntimed}`] : []),
    );
  });
}

export function checkedCase(outcome: Outcome): CheckedCase {
  const { subject, report, noGpu } = outcome;
  const tilings = tilingsOf(outcome);
  const unfit = report.failures.filter(({ kind }) => kind === 'unfit');
  const isOnGpu = report.tilings.some(({ backend, cases }) => backend !== 'cpu' && cases > 0);
  const share = (state: CheckedTiling['state'], words: (part: string) => string): string[] => {
    const { length } = tilings.filter((each) => each.state === state);
    return length === 0 || tilings.length === 1 ? [] : [words(`${length} of ${counted(tilings.length, 'tiling')}`)];
  };
  const where = `on the evaluator${isOnGpu ? ` and on ${report.devices[1]?.name}` : ''}`;
  const notes = [
    ...(report.tilings.length === 0 ? [] : [`${report.verdict === 'unchecked' ? 'it ran' : 'checked'} ${where}`]),
    ...(report.accepted.length === 0 ? [] : ['findings that the case accepts are not counted']),
    ...(noGpu === undefined ? [] : [noGpu]),
    ...share('refused', (part) => `your GPU refused ${part}`),
    ...share('skipped', (part) => `${part} did not run`),
    ...(report.verdict === 'unchecked' ? ['to check the results, use a GPU or give the case an "expect"'] : []),
  ];
  const leftOut = [...(subject.unchecked ?? []), ...report.skipped.map(({ reason }) => reason)];
  const areAll = (kind: Failure['kind']): boolean => !report.ok && report.failures.every((each) => each.kind === kind);
  // What follows the colon counts tilings, as the grid does.
  const [words = ''] = report.headline.replace('specification', '"expect"').split(':');
  return {
    name: subject.name ?? '',
    state: ({ holds: 'passed', unchecked: 'unchecked', broken: 'failed' } as const)[report.verdict],
    headline: areAll('unfit')
      ? 'It cannot run'
      : areAll('undecided')
        ? 'The results cannot be judged'
        : sentence(words).slice(0, -1),
    notes: [...notes.map((note) => sentence(forPage(note))), ...leftOut.map((reason) => `Left out: ${reason}.`)],
    sweep: subject.family.tiling,
    tilings,
    findings: distinct([
      ...unfit.flatMap(findingsOf),
      ...report.warnings,
      ...report.accepted.map(({ finding }) => finding),
    ]),
  };
}

/** A file is no better than its worst case. */
export function checkedFile(cases: readonly CheckedCase[]): Checked {
  const [only] = cases;
  if (only !== undefined && cases.length === 1) return { state: only.state, headline: only.headline, cases };
  const part = (state: CheckedCase['state']): number => cases.filter((each) => each.state === state).length;
  const [failed, unchecked, all] = [part('failed'), part('unchecked'), cases.length];
  if (failed > 0)
    return { state: 'failed', headline: `${failed} of ${all} cases ${failed === 1 ? 'fails' : 'fail'}`, cases };
  if (unchecked === 0) return { state: 'passed', headline: `The laws hold in all ${all} cases`, cases };
  const headline = `No fault was found, and ${unchecked} of ${all} cases left results unchecked`;
  return { state: 'unchecked', headline, cases };
}
