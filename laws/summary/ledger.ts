/** Adds up the trials of a check into its report. */
import { type Point, pointKey } from '../../src/family/space.js';
import { remembered } from '../../src/ir/cached.js';
import type { Finding } from '../../src/ir/finding.js';
import { Covered } from './coverage.js';
import { plainFinding } from './failure.js';
import { headlineOf } from './headline.js';
import type { Plan } from '../plan.js';
import type { Failure, Law, LawCount, Report } from '../report.js';
import type { Case, Rig } from '../run/rig.js';
import type { Trial } from '../trial.js';

const laws = ['device', 'specification', 'findings'] as const;
const noGpu = 'there is no GPU to compare with the evaluator';
const noSpecification = 'there is no specification, and no second tiling to compare with';

interface Row {
  readonly tiling: Point;
  readonly backend: string;
  cases: number;
  readonly counts: Record<Law, Count>;
}

interface Count {
  passed: number;
  undecided: number;
  failed: number;
  /** Of the ordinary cases alone. Extreme values and great sizes often leave a right kernel undecided. */
  readonly ordinary: { passed: number; undecided: number };
  why?: string;
  /** The first reason in a case that is not ordinary. */
  whyExtreme?: string;
}

const placeOf = ({ kind, at }: Finding): string => `${kind} ${at?.file ?? ''} ${at?.line ?? ''}`;

export class Ledger {
  readonly failures: Failure[] = [];
  readonly skipped: Report['skipped'][number][];
  private readonly rows = new Map<string, Row>();
  private readonly unfit = new Map<string, Omit<Report['unfit'][number], 'shape'> & { readonly shape?: Point }>();
  private readonly warnings = new Map<string, Finding>();
  private readonly accepted = new Map<string, Report['accepted'][number]>();
  readonly covered: Covered;

  constructor(
    private readonly rig: Rig,
    private readonly plan: Plan,
  ) {
    this.skipped = [...rig.skipped];
    this.covered = new Covered(rig.family);
  }

  private rowOf(tiling: Point, backend: string): Row {
    const none = (): Count => ({ passed: 0, undecided: 0, failed: 0, ordinary: { passed: 0, undecided: 0 } });
    const counts = (): Row['counts'] => ({ device: none(), specification: none(), findings: none(), gradient: none() });
    return remembered(this.rows, backend + pointKey(tiling), () => ({ tiling, backend, cases: 0, counts: counts() }));
  }

  rowsOf(tiling: Point): Row[] {
    const backends = ['cpu', ...this.rig.gpus.map(({ device }) => device.handle.backend)];
    return backends.flatMap((backend) => this.rows.get(backend + pointKey(tiling)) ?? []);
  }

  /** Without a shape, the tiling fits at none. */
  drop(tiling: Point, backend: string, reason: string, shape?: Point): void {
    const key = backend + pointKey(tiling);
    const known = this.unfit.get(key);
    const first = known?.shape === undefined && shape !== undefined ? undefined : known;
    this.unfit.set(key, { tiling, shape, backend, reason, ...first, cases: (first?.cases ?? 0) + 1 });
  }

  /** Those that ran on no back end. */
  unfitTilings(): Point[] {
    return [...this.unfit.values()].map(({ tiling }) => tiling).filter((tiling) => this.rowsOf(tiling).length === 0);
  }

  skip(backend: string, reason: string): void {
    if (!this.skipped.some((each) => each.reason === reason)) this.skipped.push({ backend, reason });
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

  record(tried: Case, trial: Trial, distribution?: string): void {
    const { shape, tiling, extreme = false, large } = tried;
    const { judged, unfit, warnings } = trial;
    for (const { backend, reason } of unfit) this.drop(tiling, backend, reason, shape);
    for (const [place, finding] of new Map(warnings.map((each) => [placeOf(each), plainFinding(each)])))
      if (finding.accepted === true)
        this.accepted.set(place, { finding, cases: (this.accepted.get(place)?.cases ?? 0) + 1 });
      else if (!this.warnings.has(place)) this.warnings.set(place, finding);
    if (judged.length === 0) return;
    for (const backend of new Set(judged.map((each) => each.backend))) this.rowOf(tiling, backend).cases++;
    const isOrdinary = !extreme && (large === undefined || large === 'on GPUs' || shape === this.plan.focus);
    for (const { law, backend, verdict } of judged) {
      const count = this.rowOf(tiling, backend).counts[law];
      if (verdict.outcome === 'empty') continue;
      count[verdict.outcome]++;
      if (verdict.outcome === 'undecided' && !isOrdinary) count.whyExtreme ??= verdict.message;
      if (verdict.outcome === 'failed' || !isOrdinary) continue;
      count.ordinary[verdict.outcome]++;
      if (verdict.outcome === 'undecided')
        count.why ??= `${verdict.message}: ${verdict.remedy['isCaseFile' in this.rig.family ? 'caseFile' : 'family']}`;
    }
    this.covered.add(tried, trial, distribution);
  }

  /** Undecided is not passed: a law fails on a tiling if fewer than a third of its ordinary cases were decided. */
  requireDecided(tiling: Point): void {
    for (const { backend, counts } of this.rowsOf(tiling))
      for (const law of laws) {
        const { passed, undecided } = counts[law].ordinary;
        if (2 * passed >= undecided || !this.isOk(tiling, backend)) continue;
        const message = `only ${passed} of ${passed + undecided} cases were decided: ${counts[law].why ?? ''}`;
        this.fail({ law, kind: 'undecided', backend, tiling, message, findings: [] });
      }
  }

  /** A failure that no one trial showed. It counts against its tiling, if that ran. */
  fail(failure: Failure): void {
    const row = this.rows.get(failure.backend + pointKey(failure.tiling));
    if (row !== undefined) row.counts[failure.law].failed++;
    this.failures.push(failure);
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
    if (counted.undecided === 0) return counted;
    const first = (reason: 'why' | 'whyExtreme'): string | undefined =>
      [...this.rows.values()].find(({ counts }) => counts[law][reason] !== undefined)?.counts[law][reason];
    const example = first('whyExtreme');
    const atExtremes = `only at the extremes of the values or sizes allowed${example === undefined ? '' : `, where ${example}`}`;
    return { ...counted, whyUndecided: first('why') ?? atExtremes };
  }

  report(seed: number): Report {
    const { family, evaluator, gpus, lost } = this.rig;
    const reason = 'it was lost at a failure, and ran no case after that';
    const stopped = this.failures.length > 0 ? 'an earlier failure stopped it' : undefined;
    const devices = [evaluator, ...gpus.map(({ device }) => device.handle)];
    const noDevice = gpus.length === 0 ? noGpu : (stopped ?? 'no GPU ran a dispatch');
    const tried = new Set([...this.rows.values()].map(({ tiling }) => pointKey(tiling)));
    const possible = Math.max(tried.size, this.plan.countPossible(this.unfitTilings()));
    const facts: Omit<Report, 'verdict' | 'headline'> = {
      ok: this.failures.length === 0,
      family: family.name,
      seed,
      devices: devices.map(({ backend, name, driver }) => ({ backend, name, driver })),
      tilings: [...this.rows.values()].map(({ tiling, backend, cases, counts }) => ({
        tiling,
        backend,
        ok: this.isOk(tiling, backend),
        cases,
        undecided: Math.max(...laws.map((law) => counts[law].undecided)),
      })),
      skipped: [...this.skipped, ...[...lost].map(({ device }) => ({ backend: device.handle.backend, reason }))],
      dropped: [...this.unfit].flatMap(([key, { tiling, backend, reason }]) =>
        this.rows.has(key) ? [] : [{ tiling, backend, reason }],
      ),
      unfit: [...this.unfit].flatMap(([key, { shape, ...rest }]) =>
        this.rows.has(key) && shape !== undefined ? [{ ...rest, shape }] : [],
      ),
      laws: {
        device: this.count('device', noDevice),
        specification: this.count('specification', stopped ?? noSpecification),
        findings: this.count('findings', stopped ?? 'no case was run'),
      },
      coverage: this.covered.summary({ tried: tried.size, possible }),
      failures: this.failures,
      warnings: [...this.warnings.values()],
      accepted: [...this.accepted.values()],
    };
    return { ...facts, ...headlineOf(facts, this.covered.isSpecified) };
  }
}
