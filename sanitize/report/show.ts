/** A report as text. */
import { showFinding } from '../../src/ir/finding.js';
import { reasons } from '../capture/capture.js';
import type { SanitizerFinding, SanitizerGap, SanitizerReport } from './report.js';

/** The JSON report has the rest. */
const mostListed = 20;

const some = (count: number, noun: string): string =>
  `${count} ${noun}${count === 1 ? '' : noun.endsWith('ch') ? 'es' : 's'}`;

export function showFault(finding: SanitizerFinding): string {
  const { file, line, column, related, code, labels, bufferLabel, constants, entries } = finding;
  const unlisted = entries.length > mostListed ? ` and ${entries.length - mostListed} more` : '';
  const named = Object.entries({ ...labels, ...(bufferLabel !== undefined && { buffer: bufferLabel }) });
  const rows: Record<string, string | undefined> = {
    [`line ${line}`]: code[0],
    ...(related !== undefined && related.line !== line && { [`line ${related.line}`]: code[1] }),
    dispatched: finding.dispatchedAt,
    from: finding.calledFrom,
    labels: named.map(([name, label]) => `${name} ${JSON.stringify(label)}`).join(', '),
    constants: Object.entries(constants)
      .map(([name, value]) => `${name}=${value}`)
      .join(' '),
    seen: `in ${some(finding.dispatches, 'dispatch')} of ${entries.slice(0, mostListed).join(', ')}${unlisted}, first with ${finding.workgroups.join(' by ')} workgroups`,
    saved: finding.saved,
  };
  const details = Object.entries(rows).flatMap(([name, text = '']) =>
    text === '' ? [] : [`  ${name.padEnd(11)} ${text}`],
  );
  return [showFinding({ ...finding, at: { file, line, column } }), ...details].join('\n');
}

export function showGaps(title: string, gaps: readonly SanitizerGap[]): string[] {
  const lines = gaps.map(
    ({ shader, reason, dispatches }) =>
      `  ${shader === '' ? 'a shader' : shader}, ${some(dispatches, 'dispatch')}: ${reason}`,
  );
  const more =
    lines.length > mostListed ? [`  and ${lines.length - mostListed} more, which the JSON report lists`] : [];
  return lines.length === 0 ? [] : [title, ...lines.slice(0, mostListed), ...more];
}

function headlineOf({ findings, dispatches, workgroups }: SanitizerReport): string {
  const { total, whole, sampled, repeats, unchecked, compared } = dispatches;
  if (total === 0) return 'No compute dispatch was seen, so nothing was checked.';
  const accepted = findings.filter((each) => each.accepted === true).length;
  const warnings = findings.filter((each) => each.warning === true).length - accepted;
  const ifAny = (count: number, text: string): string[] => (count === 0 ? [] : [text]);
  const found = [
    some(findings.length - accepted - warnings, 'finding'),
    ...ifAny(warnings, some(warnings, 'warning')),
    ...ifAny(accepted, `${accepted} accepted by the baseline`),
  ];
  return [
    `${found.join(', ')}.`,
    `Checked ${whole + sampled} of ${some(total, 'dispatch')}, in ${workgroups.checked} of their ${some(workgroups.total, 'workgroup')}, and compared ${compared} with the device.`,
    ...ifAny(repeats, `Left out ${some(repeats, 'repeat')}.`),
    ...ifAny(unchecked, `Could not check ${unchecked}.`),
  ].join(' ');
}

/** A sanitizer's report for people: the findings that the baseline does not accept, what was not checked, and the totals. */
export const showSanitizerReport = (report: SanitizerReport): string =>
  [
    ...report.findings.filter(({ accepted }) => accepted !== true).map((finding) => `${showFault(finding)}\n`),
    ...showGaps('Not checked:', report.unchecked),
    ...showGaps(
      'Checked, but not wholly compared with the device:',
      report.uncompared.filter(({ reason }) => reason !== reasons.faulty),
    ),
    ...(report.unmatched > 0 ? [`${report.unmatched} of the baseline's entries matched no finding.`] : []),
    `isokernel sanitize: ${headlineOf(report)}`,
  ].join('\n');
