/** Runs a plan: saved cases first, then every case of every tiling. A tiling stops at its first failure, which is shrunk. */
import { type Point, pointKey, showPoint } from '../../src/family/space.js';
import { messageOf } from '../../src/gpu/error.js';
import { restoreCase } from '../cases/draw.js';
import { freeSizes, workOf } from '../cases/shapes.js';
import { failureFrom } from '../summary/failure.js';
import { Reference } from '../judge/reference.js';
import { Ledger } from '../summary/ledger.js';
import type { Plan, Planned } from '../plan.js';
import { climb } from '../reach/climb.js';
import { cannotDispatch, undispatchable } from '../reach/grids.js';
import type { Failure, SavedCase } from '../report.js';
import { loadFiles } from '../run/present.js';
import type { Case, Rig } from '../run/rig.js';
import { type Counterexample, shrink } from '../shrink.js';
import { TilingCases } from './tiling-cases.js';
import { failureOf, runTrial, type Scope, type Trial } from '../trial.js';
import { Watch } from './unchecked.js';

/** Trials spent on shrinking the first failure, the next few, and the rest. */
const shrinkingAttempts = (failuresSoFar: number): number => (failuresSoFar === 0 ? 200 : failuresSoFar < 3 ? 30 : 0);

class Sweep {
  readonly ledger: Ledger;
  private reference: Reference | undefined;
  private readonly watch: Watch;
  private readonly tried: Point[] = [];
  private firstFault: Counterexample | undefined;
  /** For each tiling, the first case whose kernel was over the evaluator's limits. */
  private readonly refused = new Map<string, { readonly tried: Case; readonly reason: string }>();

  constructor(
    private readonly rig: Rig,
    private readonly plan: Plan,
  ) {
    this.ledger = new Ledger(rig, plan);
    this.watch = new Watch(rig);
  }

  /** Tries a case that was not drawn for its tiling. A failure is reported as it is, with no shrinking. */
  private async retry(tried: Case, scope: Scope, file?: string): Promise<void> {
    const trial = await runTrial(this.rig, tried, scope);
    this.ledger.record(tried, trial);
    const broken = failureOf(trial);
    if (broken === undefined) return;
    const failure = failureFrom(this.rig.family, tried, { tried, broken, trial });
    this.ledger.failures.push(file === undefined ? failure : { ...failure, file });
  }

  async replay(saved: SavedCase, file?: string): Promise<void> {
    const { rig } = this;
    if (saved.family !== rig.family.name) return;
    const tried = restoreCase(rig.family, saved, file);
    const [first = tried.tiling] = this.plan.tilings();
    const subgroupSizes = rig.options.subgroupSizes ?? [4, 8, 16, 32, 64, 128, 'none' as const];
    await this.retry(tried, { subgroupSizes, gpus: rig.gpus, reference: new Reference(rig, first) }, file);
  }

  private async tryCase({ tried, recipe, subgroupSizes }: Planned, reference: Reference): Promise<Trial> {
    const { rig, plan, ledger, watch } = this;
    // After a failure on one GPU, the tiling's other cases still run on the rest.
    const gpus = rig.gpus.filter(({ device }) => ledger.isOk(tried.tiling, device.handle.backend));
    const scope: Scope = {
      subgroupSizes,
      gpus: tried.large === 'whole' || tried.large === 'sampled' ? [] : gpus,
      reference,
    };
    const trial = await runTrial(rig, tried, scope);
    ledger.record(tried, trial, recipe.extreme?.distribution);
    rig.options.onTrial?.(tried, trial);
    await watch.see(tried, trial);
    if (tried.shape === plan.focus && rig.options.at !== undefined) watch.seeFocus(tried, trial);
    else if (trial.beyond !== undefined && tried.extreme !== true)
      ledger.skip('cpu', `${showPoint(tried.shape)} is more than the family's own functions can take: ${trial.beyond}`);
    const refusal = trial.judged.length === 0 ? trial.unfit.find(({ isRefused }) => isRefused) : undefined;
    if (refusal !== undefined && !this.refused.has(pointKey(tried.tiling)))
      this.refused.set(pointKey(tried.tiling), { tried, reason: refusal.reason });
    const broken = failureOf(trial);
    if (broken === undefined) return trial;
    const smallest = await shrink(
      rig,
      { tried, broken, trial },
      {
        rules: plan.rules,
        scope,
        recipe,
        shrinksTiling: ledger.failures.length === 0 && typeof rig.options.tilings !== 'object',
        attempts: rig.options.onTrial === undefined ? shrinkingAttempts(ledger.failures.length) : 0,
        affordable: (shape) => workOf(rig.family, shape) <= plan.limit,
      },
    );
    this.firstFault ??= smallest;
    ledger.failures.push(failureFrom(rig.family, tried, smallest));
    return trial;
  }

  /** The declared sizes that ordinary cases do not reach. */
  private async reach(survey: TilingCases, tiling: Point, reference: Reference): Promise<void> {
    const { rig, plan, ledger } = this;
    for (const ladder of await survey.gridLadders()) {
      const found = await undispatchable(rig, ladder, tiling);
      if (found !== undefined) return this.failToDispatch(found.shape, tiling, found.reason);
    }
    for (const each of survey.climbs())
      await climb(rig, {
        ...each,
        attempt: async (shape, recipe, large) => {
          if (ledger.failures.length > 0) return undefined;
          const planned = plan.planned(shape, tiling, recipe, large);
          const [run] = (await this.tryCase(planned, reference)).evaluated;
          return run === undefined || ledger.failures.length > 0 ? undefined : { tried: planned.tried, run };
        },
      });
  }

  /** Whether any back end could run it. */
  async tryTiling(tiling: Point, rank: number): Promise<boolean> {
    const { rig, plan, ledger } = this;
    const backends = [rig.evaluator, ...rig.gpus.map(({ device }) => device.handle)];
    for (const { backend, abilities } of backends) {
      const reason = plan.whyImpossible(tiling, abilities);
      if (reason !== undefined) ledger.drop(tiling, backend, reason);
    }
    const reference = this.reference ?? new Reference(rig, tiling);
    const survey = await TilingCases.of(rig, plan, tiling, rank);
    if (survey === undefined) return false;

    // Once a law is broken, the other tilings get only as many cases as tell which of them share the fault.
    for (const planned of survey.cases(() => ledger.failures.length === 0 && ledger.rowsOf(tiling).length > 0)) {
      const [run] = (await this.tryCase(planned, reference)).evaluated;
      if (run !== undefined) survey.learnFrom(run);
      if (!ledger.isOk(tiling, 'cpu') || (run !== undefined && survey.isExhaustedBy(run))) break;
    }
    if (ledger.rowsOf(tiling).length > 0 && ledger.isOk(tiling, 'cpu')) await this.reach(survey, tiling, reference);
    await rig.meter.exempt(async () => {
      const largest = ledger.isOk(tiling, 'cpu') ? survey.largest() : undefined;
      if (largest?.tried.large === 'on GPUs' && rig.gpus.length === 0)
        ledger.skip(
          'cpu',
          `${showPoint(largest.tried.shape)} is over the evaluator's budget, and there is no GPU to run it`,
        );
      else if (largest !== undefined) await this.tryCase(largest, reference);
    });
    if (ledger.rowsOf(tiling).length === 0) return false;
    if (ledger.isOk(tiling, 'cpu')) this.reference = reference;
    ledger.requireDecided(tiling);
    if (!ledger.isOk(tiling, 'cpu')) for (const { backend } of backends) ledger.listOn(tiling, backend);
    this.tried.push(tiling);
    return true;
  }

  /** Distributions are dealt out among the tilings, so a fault that needs one is tried on those that did not get it. */
  private async spreadFault(): Promise<void> {
    const { ledger, firstFault, reference } = this;
    if (firstFault?.tried.extreme !== true || firstFault.broken.backend !== 'cpu') return;
    for (const tiling of this.tried.filter((each) => ledger.isOk(each, 'cpu')))
      await this.retry({ ...firstFault.tried, tiling }, { subgroupSizes: [], gpus: [], reference });
  }

  /** One tiling may be over a limit at some sizes and leave them to another. A size that all of them refuse cannot be run. */
  private async requireSomeTiling(): Promise<void> {
    const { rig, plan, ledger } = this;
    const [refusal] = [...this.refused.values()].filter(({ tried }) => ledger.rowsOf(tried.tiling).length > 0);
    if (refusal === undefined || freeSizes(plan.rules).length === 0) return;
    if (this.tried.length < plan.countPossible(ledger.unfitTilings())) return;
    const scope: Scope = { subgroupSizes: [], gpus: [], reference: undefined };
    for (const tiling of this.tried) {
      const trial = await runTrial(rig, { ...refusal.tried, tiling }, scope);
      if (trial.unfit.length === 0 || trial.judged.length > 0) return;
    }
    this.failToDispatch(refusal.tried.shape, refusal.tried.tiling, refusal.reason);
  }

  async tryTilings(): Promise<void> {
    const { rig, plan, ledger } = this;
    const { shard = { index: 1, count: 1 }, tilings: asked, onProgress } = rig.options;
    let [position, misses] = [0, 0];
    let broad = { spent: 0, done: 0 };
    for (const tiling of plan.tilings()) {
      const done = this.tried.length;
      const rank = plan.splitsCases ? done : done * shard.count + shard.index - 1;
      if (done >= plan.count || misses > 20 + 4 * plan.count) break;
      const isBroad = rank >= plan.thorough;
      if (plan.isOpen && isBroad && done > 0)
        if (!plan.goesOn(broad.spent, broad.done) || ledger.failures.length >= plan.thorough) break;
      if (!plan.splitsCases && position++ % shard.count !== shard.index - 1) {
        // Every shard compares with the same first tiling, or two shards could each agree within themselves alone.
        if (position === 1) this.reference = new Reference(rig, tiling);
        continue;
      }
      onProgress?.({ phase: 'check', done, total: plan.count, tiling });
      const before = rig.meter.spent;
      if (!(await this.tryTiling(tiling, rank))) {
        if (typeof asked === 'object')
          this.refuse('cpu', tiling, `the tiling fits no back end: ${ledger.whyDropped(tiling)}`);
        else misses++;
      }
      if (isBroad) broad = { spent: broad.spent + rig.meter.spent - before, done: broad.done + 1 };
      onProgress?.({ phase: 'check', done: this.tried.length, total: plan.count, tiling });
    }
    await this.spreadFault();
    if (ledger.failures.length === 0 && !(plan.splitsCases && shard.index > plan.cases)) await this.requireSubstance();
  }

  /** With no failure so far, fails a check that did not run what was asked. */
  private async requireSubstance(): Promise<void> {
    const { rig, plan, ledger, watch } = this;
    const [first] = this.tried;
    if (first === undefined) return this.refuse('cpu', {}, `nothing could be run: ${ledger.whyDropped(undefined)}`);
    for (const { backend } of rig.gpus.map(({ device }) => device.handle)) {
      if (ledger.hasRun(backend)) continue;
      const reason = `no tiling fits it: ${ledger.whyDropped(undefined, backend)}`;
      if (rig.options.on === undefined) ledger.skip(backend, reason);
      else this.refuse(backend, {}, `${backend} was asked for, and ${reason}`);
    }
    const missed = plan.focus && watch.whyFocusMissed(plan.focus);
    if (missed !== undefined) this.refuse('cpu', {}, missed);
    const message =
      'nothing was written in any case. Do the grid and the guards let any invocation store to an output?';
    const findings = [{ kind: 'unwritten', message } as const];
    for (const tiling of watch.wroteNothing && !plan.splitsCases ? this.tried : [])
      ledger.fail({ law: 'findings', kind: 'wrong', backend: 'cpu', tiling, message, findings });
    await this.requireSomeTiling();
  }

  private failToDispatch(shape: Point, tiling: Point, reason: string): void {
    const message = cannotDispatch(reason);
    this.ledger.fail({ law: 'findings', kind: 'error', backend: 'cpu', tiling, shape, message, findings: [] });
  }

  private refuse(backend: string, tiling: Point, message: string): void {
    this.ledger.failures.push({
      law: backend === 'cpu' ? 'findings' : 'device',
      kind: 'unfit',
      backend,
      tiling,
      message,
      findings: [{ kind: 'invalid', message }],
    });
  }
}

export async function sweep(rig: Rig, plan: Plan): Promise<Ledger> {
  const running = new Sweep(rig, plan);
  const { regressions = [] } = rig.options;
  const { failures } = running.ledger;
  if (typeof regressions !== 'string') for (const saved of regressions) await running.replay(saved);
  else
    for (const { file, saved } of await (await loadFiles()).readCases(regressions)) await running.replay(saved, file);
  const replayed = failures.length;
  await running.tryTilings();
  // One is enough: the others are most often the same fault at other tilings.
  const fresh = failures[replayed];
  if (typeof regressions === 'string' && replayed === 0 && fresh?.case !== undefined)
    failures[replayed] = await (await loadFiles()).writeCase(regressions, fresh.case).then(
      (file): Failure => ({ ...fresh, file }),
      // A failure to save the case must not lose the report.
      (cause: unknown) => ({ ...fresh, message: `${fresh.message} (its case was not saved: ${messageOf(cause)})` }),
    );
  return running.ledger;
}
