/** A counterexample as the plain data of a report. */
import { describedIn, roleOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import type { Finding } from '../../src/ir/finding.js';
import type { SourceLocation } from '../../src/ir/statement.js';
import { saveCase } from '../cases/draw.js';
import { decode } from '../cases/values.js';
import type { Failure } from '../report.js';
import type { Case } from '../run/rig.js';
import type { Counterexample } from '../shrink.js';

/** A location may be computed on demand, and a report is plain data. */
const plainLocation = ({ file, line, column }: SourceLocation): SourceLocation => ({ file, line, column });
export const plainFinding = ({ at, related, ...rest }: Finding): Finding => ({
  ...rest,
  ...(at === undefined ? {} : { at: plainLocation(at) }),
  ...(related === undefined ? {} : { related: plainLocation(related) }),
});

/** A value as text, with runs of zeros counted and anything long cut short. */
function preview(value: unknown): string {
  if (Object.is(value, -0)) return '-0';
  if (typeof value === 'number') return String(Number(value.toPrecision(Number.isInteger(value) ? 16 : 8)));
  if (typeof value !== 'object' || value === null) return String(value);
  if (!('length' in value) || typeof value.length !== 'number' || !(Symbol.iterator in value))
    return `{ ${Object.entries(value)
      .map(([name, member]) => `${name}: ${preview(member)}`)
      .join(', ')} }`;
  const list = value as ArrayLike<unknown>;
  const shown: string[] = [];
  let index = 0;
  while (index < list.length && shown.length < 8) {
    let zeros = 0;
    while (Object.is(list[index + zeros], 0)) zeros++;
    shown.push(zeros > 3 ? `${zeros} zeros` : preview(list[index]));
    index += zeros > 3 ? zeros : 1;
  }
  return `[${shown.join(', ')}${index < list.length ? `, and ${list.length - index} more` : ''}]`;
}

export function failureFrom(family: Family, found: Case, { tried, broken, trial }: Counterexample): Failure {
  const { law, backend, subgroupSize, withoutSubgroups, verdict } = broken;
  // A race is best understood beside the wrong values that it gave.
  const faults = trial.judged.flatMap((each) => (each.verdict.outcome === 'failed' ? [each.verdict] : []));
  const inputs = describedIn(family.buffers(tried.shape)).flatMap(([name, description]) => {
    const bytes = tried.inputs[name];
    return bytes === undefined || tried.large !== undefined || roleOf(description) === 'output'
      ? []
      : [[name, preview(decode(description, bytes))]];
  });
  const failure: Failure = {
    law,
    kind: verdict.isError === true ? 'error' : 'wrong',
    backend,
    message: verdict.message,
    tiling: tried.tiling,
    shape: tried.shape,
    subgroupSize,
    withoutSubgroups: withoutSubgroups || undefined,
    findings: faults.flatMap(({ findings }) => findings.slice(0, 10)).map(plainFinding),
    difference: faults.find(({ difference }) => difference !== undefined)?.difference,
    preview: Object.fromEntries(inputs) as Record<string, string>,
    found: { shape: found.shape, tiling: found.tiling },
    case: saveCase(family, tried),
  };
  return Object.fromEntries(Object.entries(failure).filter(([, field]) => field !== undefined)) as unknown as Failure;
}
