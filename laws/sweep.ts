/** Runs a plan: saved cases first, then every case of every tiling. A tiling stops at its first failure, which is shrunk. */
import { type Point, showPoint, sizeNames } from '../src/family/space.js';
import { restoreCase } from './cases/draw.js';
import { workOf } from './cases/shapes.js';
import { Reference } from './judge/reference.js';
import { failureFrom, Ledger } from './ledger.js';
import type { Plan, Planned } from './plan.js';
import type { SavedCase } from './report.js';
import { loadFiles } from './run/present.js';
import type { Rig } from './run/rig.js';
import { shrink } from './shrink.js';
import { failureOf, runTrial, type Scope } from './trial.js';

/** Trials spent on shrinking the first failure, the next few, and the rest. */
const shrinkingAttempts = (failuresSoFar: number): number => (failuresSoFar === 0 ? 200 : failuresSoFar < 3 ? 30 : 0);

class Sweep {
  readonly ledger: Ledger;
  private reference: Reference | undefined;

  constructor(
    private readonly rig: Rig,
    private readonly plan: Plan,
  ) {
    this.ledger = new Ledger(rig, sizeNames(rig.family.shape));
  }

  async replay(saved: SavedCase, file?: string): Promise<void> {
    const { rig, ledger } = this;
    if (saved.family !== rig.family.name) return;
    const tried = restoreCase(rig.family, saved, file);
    const [first = tried.tiling] = this.plan.tilings();
    const subgroupSizes = rig.options.subgroupSizes ?? [4, 8, 16, 32, 64, 128];
    const trial = await runTrial(rig, tried, { subgroupSizes, gpus: rig.gpus, reference: new Reference(rig, first) });
    ledger.record(tried, trial);
    const broken = failureOf(trial);
    if (broken !== undefined)
      ledger.failures.push({
        ...failureFrom(rig.family, tried, { tried, broken, trial }),
        ...(file === undefined ? {} : { file }),
      });
  }

  private async tryCase({ tried, recipe, subgroupSizes }: Planned, reference: Reference): Promise<void> {
    const { rig, plan, ledger } = this;
    // After a failure on one GPU, the tiling's other cases still run on the rest.
    const gpus = rig.gpus.filter(({ device }) => ledger.isOk(tried.tiling, device.handle.backend));
    const scope: Scope = { subgroupSizes, gpus, reference };
    const trial = await runTrial(rig, tried, scope);
    ledger.record(tried, trial);
    const broken = failureOf(trial);
    if (broken === undefined) return;
    const smallest = await shrink(
      rig,
      { tried, broken, trial },
      {
        rules: plan.rules,
        scope,
        recipe,
        shrinksTiling: ledger.failures.length === 0 && typeof rig.options.tilings !== 'object',
        attempts: shrinkingAttempts(ledger.failures.length),
        affordable: (shape) => workOf(rig.family, shape) <= plan.limit,
      },
    );
    ledger.failures.push(failureFrom(rig.family, tried, smallest));
  }

  /** Whether any back end could run it. */
  async tryTiling(tiling: Point): Promise<boolean> {
    const { rig, plan, ledger } = this;
    const backends = [rig.evaluator, ...rig.gpus.map(({ device }) => device.handle)];
    for (const { backend, abilities } of backends) {
      const reason = plan.whyImpossible(tiling, abilities);
      if (reason !== undefined) ledger.drop(tiling, backend, reason);
    }
    const reference = this.reference ?? new Reference(rig, tiling);

    for await (const planned of plan.casesOf(tiling)) {
      if (planned.tried.large && rig.gpus.length === 0) {
        const reason = `${showPoint(planned.tried.shape)} is over the evaluator's budget, and there is no GPU to run it`;
        if (!ledger.skipped.some((each) => each.reason === reason)) ledger.skipped.push({ backend: 'cpu', reason });
        continue;
      }
      await this.tryCase(planned, reference);
      if (!ledger.isOk(tiling, 'cpu')) break;
    }
    if (ledger.rowsOf(tiling).length === 0) return false;
    if (ledger.isOk(tiling, 'cpu')) this.reference = reference;
    ledger.requireDecided(tiling);
    if (!ledger.isOk(tiling, 'cpu')) for (const { backend } of backends) ledger.listOn(tiling, backend);

    return true;
  }

  async tryTilings(): Promise<void> {
    const { rig, plan, ledger } = this;
    const { shard = { index: 1, count: 1 }, tilings: asked, onProgress } = rig.options;
    let [position, done, misses] = [0, 0, 0];
    for (const tiling of plan.tilings()) {
      if (done >= plan.count || misses > 20 + 4 * plan.count) break;
      if (!plan.splitsCases && position++ % shard.count !== shard.index - 1) {
        // Every shard compares with the same first tiling, or two shards could each agree within themselves alone.
        if (position === 1) this.reference = new Reference(rig, tiling);
        continue;
      }
      onProgress?.({ phase: 'check', done, total: plan.count, tiling });
      if (await this.tryTiling(tiling)) done++;
      else if (typeof asked === 'object')
        this.refuse('cpu', tiling, `the tiling fits no back end: ${ledger.whyDropped(tiling)}`);
      else misses++;
      onProgress?.({ phase: 'check', done, total: plan.count, tiling });
    }
    if (ledger.failures.length > 0 || (plan.splitsCases && shard.index > plan.cases)) return;
    if (done === 0) return this.refuse('cpu', {}, `nothing could be run: ${ledger.whyDropped(undefined)}`);
    for (const { backend } of rig.gpus.map(({ device }) => device.handle)) {
      if (ledger.hasRun(backend)) continue;
      const reason = `no tiling fits it: ${ledger.whyDropped(undefined, backend)}`;
      if (rig.options.on === undefined) ledger.skipped.push({ backend, reason });
      else this.refuse(backend, {}, `${backend} was asked for, and ${reason}`);
    }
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
    failures[replayed] = { ...fresh, file: await (await loadFiles()).writeCase(regressions, fresh.case) };
  return running.ledger;
}
