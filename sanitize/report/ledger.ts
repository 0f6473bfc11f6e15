/** Adds up a run: each fault once, and how much was checked. It grows with the faults and the shaders, never with the dispatches. */
import type { Finding } from '../../src/ir/finding.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { type Capture, mostNamed, otherShaders, reasons, type ShaderText } from '../capture/capture.js';
import { hashOf } from '../capture/hash.js';
import type { Matched } from '../check/resources.js';
import { type Entry, matchBaseline } from './baseline.js';
import { identityOf, outlineOf } from './identity.js';
import type { SanitizerFinding, SanitizerGap, SanitizerReport } from './report.js';

/** A dispatch, as the evaluator ran it. */
export interface Subject {
  readonly capture: Capture;
  readonly kernel: Kernel;
  readonly bindings: readonly Matched[];
}

export interface Fault {
  finding: SanitizerFinding;
  /** The whole shader. */
  text: string;
}

class Gaps {
  private readonly byKey = new Map<string, SanitizerGap>();

  add(named: string, why: string, dispatches: number): void {
    const isFull = this.byKey.size >= mostNamed && !this.byKey.has(`${named}\n${why}`);
    // A reason has its particulars after a colon, and those name the shader too.
    const [shader, reason] = isFull ? [otherShaders, why.replace(/:.*| at .*/s, '')] : [named, why];
    const key = `${shader}\n${reason}`;
    const total = (this.byKey.get(key)?.dispatches ?? 0) + dispatches;
    if (total === 0) this.byKey.delete(key);
    else this.byKey.set(key, { shader, reason, dispatches: total });
  }

  get total(): number {
    return this.toJSON().reduce((sum, { dispatches }) => sum + dispatches, 0);
  }

  toJSON(): SanitizerGap[] {
    return [...this.byKey.values()];
  }
}

/** Counts one more dispatch. Generated shaders may name entry points without end, so their list is bounded. */
function seenIn(finding: SanitizerFinding, entry: string): SanitizerFinding {
  const { dispatches, entries } = finding;
  const isNew = entries.length < mostNamed && !entries.includes(entry);
  return { ...finding, dispatches: dispatches + 1, entries: isNew ? [...entries, entry] : entries };
}

export class Ledger {
  readonly faults: Fault[] = [];
  private readonly known = new Map<string, Fault>();
  private readonly gaps = { repeats: new Gaps(), unchecked: new Gaps(), uncompared: new Gaps() };
  private readonly counts = { whole: 0, sampled: 0, compared: 0 };
  private readonly workgroups = { total: 0, checked: 0 };

  /** `onError` takes each fault that is no warning, with the first dispatch that showed it. */
  constructor(private readonly onError?: (fault: Fault, subject: Subject) => void) {}

  enterUnchecked(shader: string, reason: string, dispatches: number): void {
    this.gaps[reason === reasons.repeat ? 'repeats' : 'unchecked'].add(shader, reason, dispatches);
  }

  enterChecked(shader: string, workgroups: number, finished: number, uncompared: string | undefined): void {
    this.counts[finished === workgroups ? 'whole' : 'sampled']++;
    this.workgroups.total += workgroups;
    this.workgroups.checked += finished;
    if (uncompared === undefined) this.counts.compared++;
    else this.gaps.uncompared.add(shader, uncompared, 1);
  }

  /** Shaders that differ only in their numbers are taken for one template's, unless their labels say otherwise. */
  private distinguished(id: string, { code, label }: ShaderText): string {
    const first = this.known.get(id);
    const isOther = first !== undefined && first.text !== code && outlineOf(first.finding.shader) !== outlineOf(label);
    return isOther ? hashOf(JSON.stringify([id, outlineOf(label)])) : id;
  }

  enterFindings(subject: Subject, findings: readonly Finding[]): void {
    const counted = new Set<Fault>();
    for (const found of findings) {
      const { capture, kernel, bindings } = subject;
      const { shader, origin, grid } = capture;
      const identity = identityOf(found, shader);
      const id = this.distinguished(identity.id, shader);
      const { alias = id, code } = identity;
      const earlier = this.known.get(id) ?? this.known.get(alias);
      const { at, ...rest } = found;
      const label = bindings.find(({ slot }) => slot.name === found.buffer)?.label;
      const finding: SanitizerFinding = {
        ...rest,
        ...{
          file: shader.name,
          line: at?.line ?? 0,
          column: at?.column ?? 0,
          shader: shader.label,
          entry: kernel.name,
          entries: earlier?.finding.entries ?? [],
          code,
          id,
        },
        ...{ dispatches: earlier?.finding.dispatches ?? 0, workgroups: grid, constants: shader.constants, ...origin },
        bufferLabel: label === '' ? undefined : label,
      };
      const fault = earlier ?? { finding, text: shader.code };
      if (earlier === undefined) this.faults.push(fault);
      // Variants of a labelled shader may come without end, so only the first one's id is kept.
      if (earlier === undefined) this.known.set(id, fault).set(alias, fault);
      const isNewError = found.warning !== true && (earlier === undefined || earlier.finding.warning === true);
      if (isNewError) Object.assign(fault, { finding, text: shader.code });
      if (counted.size < counted.add(fault).size) fault.finding = seenIn(fault.finding, kernel.name);
      if (isNewError) this.onError?.(fault, subject);
    }
  }

  get findings(): SanitizerFinding[] {
    return this.faults.map(({ finding }) => finding);
  }

  report(baseline: readonly Entry[]): SanitizerReport {
    const accepted = matchBaseline(this.findings, baseline);
    const findings = this.findings.map((finding) =>
      accepted.has(finding) ? { ...finding, warning: true, accepted: true } : finding,
    );
    const { repeats, unchecked, uncompared } = this.gaps;
    const { whole, sampled, compared } = this.counts;
    const total = whole + sampled + repeats.total + unchecked.total;
    const report = {
      version: 1,
      ok: findings.every(({ warning }) => warning === true),
      findings,
      dispatches: { total, whole, sampled, repeats: repeats.total, unchecked: unchecked.total, compared },
      workgroups: this.workgroups,
      ...{ repeats, unchecked, uncompared, unmatched: baseline.length - accepted.size },
    };
    // As the file would hold it: a copy, with no field that is undefined.
    return JSON.parse(JSON.stringify(report)) as SanitizerReport;
  }
}
