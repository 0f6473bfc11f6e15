/** A report in SARIF 2.1.0. A shader may be in no file, so its text goes with it. */
import type { SanitizerFinding, SanitizerReport } from './report.js';

export interface SarifContext {
  readonly version: string;
  /** The text of the shader of each finding, in order. */
  readonly texts: readonly string[];
  /** A path or a URL, as a URI. */
  readonly uriOf: (file: string) => string;
}

/** Braces mark placeholders in SARIF. */
const messageOf = (text: string): { text: string } => ({ text: text.replace(/[{}]/g, '$&$&') });

export function sarifOf(report: SanitizerReport, { version, texts, uriOf }: SarifContext): object {
  const artifacts: { location: { uri: string }; sourceLanguage: string; contents: { text: string } }[] = [];
  const rules = [...new Set(report.findings.map(({ kind }) => kind))];

  function artifactOf({ file, saved, id }: SanitizerFinding, text: string): { uri: string; index: number } {
    const own = saved === undefined ? file.split('/').map(encodeURIComponent).join('/') : uriOf(saved);
    // Several shaders may have one label.
    const isTaken = artifacts.some(({ location, contents }) => location.uri === own && contents.text !== text);
    const uri = isTaken ? `${own}-${id}` : own;
    const index = artifacts.findIndex(({ location }) => location.uri === uri);
    return {
      uri,
      index: index >= 0 ? index : artifacts.push({ location: { uri }, sourceLanguage: 'wgsl', contents: { text } }) - 1,
    };
  }

  const results = report.findings.map((finding, position) => {
    const { kind, related, code, accepted, warning, labels, entries, dispatches, workgroups } = finding;
    const artifactLocation = artifactOf(finding, texts[position] ?? '');
    const inShader = ({ line, column }: { line: number; column: number }, text = ''): object => ({
      physicalLocation: {
        artifactLocation,
        ...(line > 0 && { region: { startLine: line, startColumn: column, snippet: { text } } }),
      },
    });
    const inScript = (place: string | undefined, text: string): object[] => {
      const [, file, line, column] = /^(.*):(\d+):(\d+)$/.exec(place ?? '') ?? [];
      const region = { startLine: Number(line), startColumn: Number(column) };
      return file === undefined
        ? []
        : [{ physicalLocation: { artifactLocation: { uri: uriOf(file) }, region }, message: { text } }];
    };
    const relation = kind === 'race' ? 'The other access' : 'Where the value began';
    const others = [
      ...(related ? [{ ...inShader(related, code[1]), message: { text: relation } }] : []),
      ...inScript(finding.dispatchedAt, 'The dispatch'),
      ...inScript(finding.calledFrom, 'The call that led to the dispatch'),
    ];
    return {
      ruleId: kind,
      ruleIndex: rules.indexOf(kind),
      level: warning === true && accepted !== true ? 'warning' : 'error',
      message: messageOf(finding.message),
      locations: [inShader(finding, code[0])],
      relatedLocations: others.map((location, id) => ({ id, ...location })),
      partialFingerprints: { 'isokernel/v1': finding.id },
      occurrenceCount: dispatches,
      suppressions: accepted === true ? [{ kind: 'external' }] : [],
      properties: { labels, entries, workgroups },
    };
  });

  const toolExecutionNotifications = report.unchecked.map(({ shader, reason, dispatches }) => ({
    level: 'warning',
    message: messageOf(`${dispatches} of the dispatches of ${shader} could not be checked: ${reason}.`),
  }));
  const { dispatches, workgroups, repeats, uncompared } = report;
  const run = {
    tool: { driver: { name: 'isokernel', version, rules: rules.map((id) => ({ id })) } },
    invocations: [{ executionSuccessful: true, toolExecutionNotifications }],
    columnKind: 'utf16CodeUnits',
    artifacts,
    results,
    properties: { dispatches, workgroups, repeats, uncompared },
  };
  return { $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: '2.1.0', runs: [run] };
}
