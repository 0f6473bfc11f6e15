/** Adds up the trials of a check into its report. */
import { describedIn, roleOf } from '../src/family/buffers.js';
import type { Family } from '../src/family/family.js';
import { type Point, pointKey } from '../src/family/space.js';
import type { Finding } from '../src/ir/finding.js';
import type { SourceLocation } from '../src/ir/statement.js';
import { saveCase } from './cases/draw.js';
import { workOf } from './cases/shapes.js';
import { decode } from './cases/values.js';
import type { Failure, Law, LawCount, Report } from './report.js';
import type { Case, Rig } from './run/rig.js';
import type { Counterexample } from './shrink.js';
import type { Trial } from './trial.js';

const laws = ['device', 'specification', 'findings'] as const;

interface Row {
  readonly tiling: Point;
  readonly backend: string;
  cases: number;
  readonly counts: Record<Law, { passed: number; undecided: number; failed: number; why?: string }>;
}

/** A location may be computed on demand, and a report is plain data. */
const plainLocation = ({ file, line, column }: SourceLocation): SourceLocation => ({ file, line, column });
const plainFinding = ({ at, related, ...rest }: Finding): Finding => ({
  ...rest,
  ...(at === undefined ? {} : { at: plainLocation(at) }),
  ...(related === undefined ? {} : { related: plainLocation(related) }),
});

/** A value as text, with runs of zeros counted and anything long cut short. */
function preview(value: unknown): string {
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
    while (list[index + zeros] === 0) zeros++;
    shown.push(zeros > 3 ? `${zeros} zeros` : preview(list[index]));
    index += zeros > 3 ? zeros : 1;
  }
  return `[${shown.join(', ')}${index < list.length ? `, and ${list.length - index} more` : ''}]`;
}

export function failureFrom(family: Family, found: Case, { tried, broken, trial }: Counterexample): Failure {
  const { law, backend, subgroupSize, verdict } = broken;
  // A race is best understood beside the wrong values that it gave.
  const faults = trial.judged.flatMap((each) => (each.verdict.outcome === 'failed' ? [each.verdict] : []));
  const inputs = describedIn(family.buffers(tried.shape)).flatMap(([name, description]) => {
    const bytes = tried.inputs[name];
    return bytes === undefined || tried.large || roleOf(description) === 'output'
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
    findings: faults.flatMap(({ findings }) => findings.slice(0, 10)).map(plainFinding),
    difference: faults.find(({ difference }) => difference !== undefined)?.difference,
    preview: Object.fromEntries(inputs) as Record<string, string>,
    found: { shape: found.shape, tiling: found.tiling },
    case: saveCase(family, tried),
  };
  return Object.fromEntries(Object.entries(failure).filter(([, field]) => field !== undefined)) as unknown as Failure;
}

export class Ledger {
  readonly failures: Failure[] = [];
  readonly skipped: Report['skipped'][number][];
  private readonly rows = new Map<string, Row>();
  private readonly unfit = new Map<string, Report['dropped'][number]>();
  private readonly warnings = new Map<string, Finding>();
  private readonly sizes: Record<string, [number, number]> = {};
  private readonly subgroupSizes = new Set<number>();
  private readonly unspecified = new Set<string>();
  private readonly covered = { cases: 0, exact: 0, sampled: 0, work: 0 };

  constructor(
    private readonly rig: Rig,
    private readonly sizeNames: readonly string[],
  ) {
    this.skipped = [...rig.skipped];
  }

  private rowOf(tiling: Point, backend: string): Row {
    const key = backend + pointKey(tiling);
    const none = (): Row['counts'][Law] => ({ passed: 0, undecided: 0, failed: 0 });
    const row = this.rows.get(key) ?? {
      tiling,
      backend,
      cases: 0,
      counts: { device: none(), specification: none(), findings: none() },
    };
    this.rows.set(key, row);
    return row;
  }

  rowsOf(tiling: Point): Row[] {
    return [...this.rows.values()].filter((row) => pointKey(row.tiling) === pointKey(tiling));
  }

  drop(tiling: Point, backend: string, reason: string): void {
    if (!this.unfit.has(backend + pointKey(tiling)))
      this.unfit.set(backend + pointKey(tiling), { tiling, backend, reason });
  }

  whyDropped(tiling: Point | undefined, backend?: string): string {
    const matches = (each: Report['dropped'][number]): boolean =>
      (tiling === undefined || pointKey(each.tiling) === pointKey(tiling)) &&
      (backend ?? each.backend) === each.backend;
    return [...this.unfit.values()].find(matches)?.reason ?? 'no shape passes the preconditions';
  }

  hasRun(backend: string): boolean {
    return [...this.rows.values()].some((row) => row.backend === backend);
  }

  record({ shape, tiling, large }: Case, { judged, unfit, warnings, unspecified }: Trial): void {
    for (const { backend, reason } of unfit) this.drop(tiling, backend, reason);
    for (const warning of warnings)
      this.warnings.set(`${warning.kind} ${warning.at?.line ?? ''}`, plainFinding(warning));
    if (judged.length === 0) return;
    for (const backend of new Set(judged.map((each) => each.backend))) this.rowOf(tiling, backend).cases++;
    for (const { law, backend, subgroupSize, verdict } of judged) {
      const count = this.rowOf(tiling, backend).counts[law];
      if (verdict.outcome !== 'empty') count[verdict.outcome]++;
      if (verdict.outcome === 'undecided') count.why ??= verdict.message;
      if (subgroupSize !== undefined) this.subgroupSizes.add(subgroupSize);
      if (law === 'findings' && backend === 'cpu') this.covered.work += workOf(this.rig.family, shape);
    }
    for (const name of unspecified) this.unspecified.add(name);
    this.covered.cases++;
    if (large) this.covered.sampled++;
    if (judged.some(({ law, verdict }) => law === 'specification' && 'exact' in verdict && verdict.exact === true))
      this.covered.exact++;
    for (const name of this.sizeNames) {
      const size = Number(shape[name]);
      const [least, greatest] = this.sizes[name] ?? [size, size];
      this.sizes[name] = [Math.min(least, size), Math.max(greatest, size)];
    }
  }

  /** Undecided is not passed: a law fails on a tiling if fewer than a third of its cases were decided. */
  requireDecided(tiling: Point): void {
    for (const { backend, counts } of this.rowsOf(tiling))
      for (const law of laws) {
        const { passed, undecided, why = '' } = counts[law];
        if (2 * passed >= undecided || !this.isOk(tiling, backend)) continue;
        counts[law].failed++;
        const message = `only ${passed} of ${passed + undecided} cases were decided: ${why}`;
        this.failures.push({ law, kind: 'undecided', backend, tiling, message, findings: [] });
      }
  }

  isOk(tiling: Point, backend: string): boolean {
    const concerned = this.rowsOf(tiling).filter((row) => row.backend === backend || row.backend === 'cpu');
    return concerned.every(({ counts }) => laws.every((law) => counts[law].failed === 0));
  }

  /** A tiling that the evaluator failed never reached the GPUs. It is still listed for each, as not `ok`. */
  listOn(tiling: Point, backend: string): void {
    if (!this.unfit.has(backend + pointKey(tiling))) this.rowOf(tiling, backend);
  }

  private count(law: Law, notRun: string): LawCount {
    const total = (outcome: 'passed' | 'undecided' | 'failed'): number =>
      [...this.rows.values()].reduce((sum, { counts }) => sum + counts[law][outcome], 0);
    const counted = { passed: total('passed'), undecided: total('undecided'), failed: total('failed') };
    if (counted.passed + counted.undecided + counted.failed === 0) return { ...counted, notRun };
    const whyUndecided = [...this.rows.values()].find(({ counts }) => counts[law].why !== undefined)?.counts[law].why;
    return whyUndecided === undefined ? counted : { ...counted, whyUndecided };
  }

  report(seed: number): Report {
    const { family, evaluator, gpus, lost } = this.rig;
    const reason = 'it was lost at a failure, and ran no case after that';
    const stopped = this.failures.length > 0 ? 'an earlier failure stopped it' : undefined;
    return {
      ok: this.failures.length === 0,
      family: family.name,
      seed,
      devices: [evaluator, ...gpus.map(({ device }) => device.handle)].map(({ backend, name, driver }) => ({
        backend,
        name,
        driver,
      })),
      tilings: [...this.rows.values()].map(({ tiling, backend, cases, counts }) => ({
        tiling,
        backend,
        ok: this.isOk(tiling, backend),
        cases,
        undecided: Math.max(...laws.map((law) => counts[law].undecided)),
      })),
      skipped: [...this.skipped, ...[...lost].map(({ device }) => ({ backend: device.handle.backend, reason }))],
      dropped: [...this.unfit].flatMap(([key, dropped]) => (this.rows.has(key) ? [] : [dropped])),
      laws: {
        device: this.count(
          'device',
          gpus.length === 0 ? 'there is no GPU to compare with the evaluator' : (stopped ?? 'no GPU ran a dispatch'),
        ),
        specification: this.count(
          'specification',
          stopped ?? 'there is no specification, and no second tiling to compare with',
        ),
        findings: this.count('findings', stopped ?? 'no case was run'),
      },
      coverage: {
        ...this.covered,
        sizes: this.sizes,
        unspecified: [...this.unspecified],
        subgroupSizes: [...this.subgroupSizes].sort((a, b) => a - b),
      },
      failures: this.failures,
      warnings: [...this.warnings.values()],
    };
  }
}
