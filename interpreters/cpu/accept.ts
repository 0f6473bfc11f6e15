/** Known findings, which stay in the report as warnings. */
import type { Acceptance, Finding, FindingKind } from '../../src/ir/finding.js';
import type { SourceLocation } from '../../src/ir/statement.js';

/** What the evaluator finds in a dispatch that still ends. */
export const acceptableKinds: readonly FindingKind[] = [
  'race',
  'out-of-bounds',
  'non-finite',
  'uninitialized',
  'divergence',
  'inactive-lane',
  'misaligned',
  'assertion',
  'spin-wait',
  'weak-exchange',
  'fast-math',
];

/** With a slash before each name, so that only whole names match. */
const rooted = (path: string): string => `/${path.replaceAll('\\', '/').replace(/^\.?\//, '')}`;

const names = ({ line, file }: Acceptance, at: SourceLocation | undefined): boolean =>
  at?.line === line && (file === undefined || rooted(at.file).endsWith(rooted(file)));

/** The finding, marked if it is one of those accepted. */
export const accepting = (accepted: readonly Acceptance[], finding: Finding): Finding =>
  accepted.some((known) => known.kind === finding.kind && (names(known, finding.at) || names(known, finding.related)))
    ? { ...finding, warning: true, accepted: true }
    : finding;
