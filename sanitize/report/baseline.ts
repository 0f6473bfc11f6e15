/** A baseline: the findings that a project knows of and accepts. Each entry accepts one fault. */
import { remembered } from '../../src/ir/cached.js';
import { Field } from '../../laws/case-file/field.js';
import { isRecord, type JsonFile } from '../../src/formats/json.js';
import { otherShaders } from '../capture/capture.js';
import { outlineOf } from './identity.js';
import type { SanitizerFinding, SanitizerReport } from './report.js';

export type Entry = Pick<SanitizerFinding, 'kind' | 'id' | 'shader' | 'code' | 'buffer'> & {
  readonly description?: string;
};

const isText = (value: unknown): value is string => typeof value === 'string';

/** A JSON report is a baseline too, so other fields are passed over. So are its warnings, which accept nothing. */
export function decodeBaseline(file: JsonFile): Entry[] {
  const [root, json] = [new Field(file), file.value];
  if (!isRecord(json)) return root.expected('a baseline, with a version and findings', json);
  const { version, findings } = json;
  if (version !== 1)
    root.at('version').expected('1, the only version of a baseline that this isokernel reads', version);
  if (!Array.isArray(findings)) return root.at('findings').expected('a list', findings);
  return findings.flatMap((entry: unknown, index) => {
    const field = root.at('findings').at(index);
    if (!isRecord(entry)) return field.expected('an object', entry);
    const { kind, id, shader, code, buffer, description } = entry;
    const texts = { kind, id, shader, buffer: buffer ?? '', description: description ?? '' };
    for (const [name, value] of Object.entries(texts)) if (!isText(value)) field.at(name).expected('a string', value);
    if (!Array.isArray(code) || !code.every(isText)) field.at('code').expected('a list of lines', code);
    const isWarning = entry['warning'] === true && entry['accepted'] !== true;
    return isWarning ? [] : [{ kind, id, shader, code, buffer, description } as Entry];
  });
}

/** What is left of a fault after the rest of its shader has been edited. */
const gistOf = ({ kind, shader, buffer, code }: Entry): string =>
  JSON.stringify([kind, shader, buffer, (kind === 'race' ? code : code.slice(-1)).map(outlineOf).sort()]);

/** The entry that accepts each finding that has one. The closest match first, so that it is the new fault that is left over. */
export function matchBaseline(
  findings: readonly SanitizerFinding[],
  baseline: readonly Entry[],
): Map<SanitizerFinding, Entry> {
  const [matches, unused] = [new Map<SanitizerFinding, Entry>(), new Set(baseline)];
  for (const keyOf of [({ id, shader }: Entry) => id + outlineOf(shader), gistOf, ({ id }: Entry) => id]) {
    const byKey = new Map<string, Entry[]>();
    for (const entry of unused) remembered(byKey, keyOf(entry), () => []).push(entry);
    for (const finding of findings) {
      const entry = finding.warning === true || matches.has(finding) ? undefined : byKey.get(keyOf(finding))?.shift();
      if (entry !== undefined && unused.delete(entry)) matches.set(finding, entry);
    }
  }
  return matches;
}

/** Whether a run could have missed an entry's fault for want of looking. A shader with no label is named after its text. */
const isUnseen = ({ shader: label }: Entry, { dispatches, unchecked }: SanitizerReport): boolean =>
  dispatches.total === 0 ||
  unchecked.some(
    ({ shader }) => [label, otherShaders, ''].includes(shader) || (label === '' && shader.startsWith('shader-')),
  );

/**
 * A baseline that accepts a report's findings, in an order that does not depend on the run. People's descriptions are
 * kept, and so are the entries that the run could not check.
 */
export function encodeBaseline(report: SanitizerReport, earlier: readonly Entry[]): string {
  const matches = matchBaseline(report.findings, earlier);
  const matched = new Set(matches.values());
  const entries = [
    ...report.findings
      .filter(({ warning }) => warning !== true)
      .map((finding) => ({ ...finding, description: matches.get(finding)?.description })),
    ...earlier.filter((entry) => !matched.has(entry) && isUnseen(entry, report)),
  ]
    .map(({ kind, shader, buffer, code, id, description }) => ({ kind, shader, buffer, code, id, description }))
    .sort((a, b) => (a.shader + a.id < b.shader + b.id ? -1 : 1));
  return `${JSON.stringify({ version: 1, findings: entries }, null, 2)}\n`;
}
