/** The fourth law over a check's tilings. It runs after the other three, on the tilings that passed those, and adds to their report. */
import { type Point, pointKey } from '../../src/family/space.js';
import { inputsFor } from '../cases/draw.js';
import { costOf, type Drawing, drawShape, freeSizes, noTiles } from '../cases/shapes.js';
import { tilesOf } from '../cases/tilings.js';
import type { Verdict } from '../judge/verdict.js';
import { refuse } from '../options.js';
import type { Plan } from '../plan.js';
import { seedFor } from '../random.js';
import type { Failure, LawCount, Report } from '../report.js';
import type { Case, Rig } from '../run/rig.js';
import { failureFrom } from '../summary/failure.js';
import { counted } from '../summary/headline.js';
import { type Broken, failureOf } from '../trial.js';
import { sourcesIn, withUniformBuffers } from './modes.js';
import { type GradientTrial, runGradientTrial, type Variation } from './trial.js';

/** A case runs some twenty times, and small ones show most: the identity is one sum over all their elements. */
const shareOfWork = 1 / 100;
const [usualCases, leastCases] = [24, 4];
const sizeClasses = ['ragged', 'edges', 'wide', 'aligned'] as const;

type Attempt = GradientTrial & { readonly drawn: Case };

class GradientLaw {
  readonly failures: Failure[] = [];
  readonly verdicts: Verdict[] = [];
  /** The tilings at which the identity was decided. */
  readonly decided = new Set<string>();
  hasDifferences = false;
  unfit: string | undefined;
  private turn = 0;

  constructor(
    private readonly rig: Rig,
    private readonly plan: Plan,
  ) {}

  sourcesAt(shape: Point): string[] {
    const { grad } = this.rig.options;
    return sourcesIn(this.rig.family.buffers(shape)).filter((name) => typeof grad !== 'object' || grad.includes(name));
  }

  /** Undefined if no buffer has a gradient at this shape. */
  private async attempt(shape: Point, tiling: Point, turn: number, withGpus: boolean): Promise<Attempt | undefined> {
    const { rig, plan } = this;
    const all = this.sourcesAt(shape);
    const [source, round] = [all[turn % all.length], Math.floor(turn / all.length)];
    if (source === undefined) return undefined;
    const seed = seedFor(plan.seed, 'gradient', turn);
    const inputs = inputsFor(rig.family, rig.options, shape, { seed, exact: false, repetitive: false });
    const drawn = { shape, tiling, seed, inputs };
    const variation: Variation = { source, sources: round % 3 === 2 ? [source] : all, accumulates: round % 2 === 1 };
    const { subgroupSizes: sizes = rig.options.abilities?.subgroupSize === undefined ? [4, 8, 16, 64, 128] : [] } =
      rig.options;
    const scope = { subgroupSizes: sizes.slice(turn % sizes.length).slice(0, 1), gpus: withGpus ? rig.gpus : [] };
    return { ...(await runGradientTrial(rig, drawn, variation, scope)), drawn };
  }

  /** The failure, at the first of a few smaller shapes that shows it too. */
  private async shrunk(drawing: Drawing, turn: number, { drawn: found, trial }: Attempt): Promise<Failure> {
    let tried = found;
    const cost = (shape: Point): number => costOf(this.rig.family, shape, noTiles);
    const first = { seed: found.seed, sizes: turn, choices: turn };
    for (const limit of freeSizes(drawing).length > 0 && this.failures.length === 0 ? [0, 64, 512] : []) {
      const shape = drawShape({ ...drawing, tiles: noTiles, limit }, 'ragged', first);
      if (shape === undefined || !(cost(shape) < cost(found.shape))) continue;
      const smaller = await this.attempt(shape, found.tiling, turn, failureOf(trial)?.backend !== 'cpu');
      if (smaller === undefined || failureOf(smaller.trial) === undefined) continue;
      [tried, trial] = [smaller.drawn, smaller.trial];
      break;
    }
    const broken = { ...(failureOf(trial) as Broken), law: 'gradient' as const };
    // A saved case is replayed under the other three laws, so it would say nothing of this one.
    const { case: _, ...failure } = failureFrom(this.rig.family, found, { tried, broken, trial });
    return failure;
  }

  async tryTiling(tiling: Point, cases: number): Promise<void> {
    const { rig, plan } = this;
    const ableAt = (shape: Point) =>
      plan.devices.find((abilities) => rig.family.impossible?.(shape, tiling, abilities) === undefined);
    const probe = plan.probes.find(ableAt);
    if (probe === undefined) return;
    const tiles = await tilesOf(plan.rules.family, probe, tiling, ableAt(probe) ?? rig.evaluator.abilities);
    const accepts = (shape: Point): boolean => ableAt(shape) !== undefined;
    const drawing = { ...plan.rules, tiles, limit: plan.limit * shareOfWork, accepts };
    const seed = seedFor(plan.seed, 'gradient');
    for (let index = 0; index < cases; index++) {
      const [turn, sizeClass = 'edges'] = [this.turn++, sizeClasses[index % sizeClasses.length]];
      const shape = drawShape(drawing, sizeClass, { seed, sizes: turn, choices: turn });
      const attempt = shape && (await this.attempt(shape, tiling, turn, true));
      if (attempt === undefined) continue;
      const { trial, identity, differences } = attempt;
      this.verdicts.push(...trial.judged.map(({ verdict }) => verdict));
      this.unfit ??= trial.unfit[0]?.reason;
      this.hasDifferences ||= differences.outcome === 'passed';
      if (identity.some(({ outcome }) => outcome === 'passed')) this.decided.add(pointKey(tiling));
      if (failureOf(trial) !== undefined) return void this.failures.push(await this.shrunk(drawing, turn, attempt));
    }
  }

  get count(): LawCount {
    const total = (outcome: Verdict['outcome']): number =>
      this.verdicts.filter((each) => each.outcome === outcome).length;
    const open = this.verdicts.find((each) => each.outcome === 'undecided');
    return {
      passed: total('passed'),
      undecided: total('undecided'),
      failed: total('failed'),
      ...(open && { whyUndecided: open.message }),
    };
  }
}

/** Refuses a `grad` option that names no buffer of floats, before any work is done. */
export function assertDifferentiable(rig: Rig, plan: Plan): void {
  const { family, options } = rig;
  const known = [...new Set(plan.probes.flatMap((shape) => sourcesIn(withUniformBuffers(family).buffers(shape))))];
  const stray = typeof options.grad === 'object' ? options.grad.find((name) => !known.includes(name)) : undefined;
  if (known.length === 0) refuse(`grad needs an input buffer of floats, and ${family.name} has none`);
  if (stray !== undefined)
    refuse(`grad names "${stray}", but the input buffers of floats of ${family.name} are ${known.join(', ')}`);
}

export async function withGradientLaw(given: Rig, plan: Plan, report: Report): Promise<Report> {
  const stopped = { passed: 0, undecided: 0, failed: 0, notRun: 'an earlier failure stopped it' };
  if (!report.ok) return { ...report, laws: { ...report.laws, gradient: stopped } };
  const rig = given.checking(withUniformBuffers(given.family));
  const law = new GradientLaw(rig, plan);
  const all = [...new Map(report.tilings.map(({ tiling }) => [pointKey(tiling), tiling])).values()];
  const tilings = all.slice(0, rig.options.tilings === undefined ? plan.thorough : all.length);
  const sources = Math.max(...plan.probes.map((shape) => law.sourcesAt(shape).length));
  const cases = Math.max(
    rig.options.cases ?? Math.max(leastCases, Math.ceil(usualCases / tilings.length)),
    Math.ceil((2 * sources) / tilings.length),
  );
  for (const [done, tiling] of tilings.entries()) {
    rig.options.onProgress?.({ phase: 'check', done, total: tilings.length, tiling });
    await law.tryTiling(tiling, cases);
  }
  const { failures, count, decided } = law;
  if (failures.length === 0 && decided.size === 0) {
    const kind = count.undecided === 0 && law.unfit !== undefined ? 'unfit' : 'undecided';
    const message = `no gradient was decided: ${count.whyUndecided ?? law.unfit ?? 'no float that is written depends on an input'}`;
    failures.push({ law: 'gradient', kind, backend: 'cpu', tiling: tilings[0] ?? {}, message, findings: [] });
  }
  const laws = { ...report.laws, gradient: count };
  const skipped =
    law.unfit === undefined
      ? report.skipped
      : [...report.skipped, { backend: 'cpu', reason: `some gradients did not fit: ${law.unfit}` }];
  if (failures.length === 0) {
    const held = law.hasDifferences
      ? 'the gradient holds'
      : 'the gradient agrees with forward mode, which differences could not check,';
    return { ...report, laws, skipped, headline: `${report.headline}; ${held} at ${counted(decided.size, 'tiling')}` };
  }
  const isBroken = ({ tiling, backend }: Report['tilings'][number]): boolean =>
    failures.some(
      (failure) =>
        pointKey((failure.found ?? failure).tiling) === pointKey(tiling) && [backend, 'cpu'].includes(failure.backend),
    );
  return {
    ...report,
    ok: false,
    verdict: 'broken',
    headline: 'the law of gradients is broken',
    laws,
    skipped,
    failures,
    tilings: report.tilings.map((row) => ({ ...row, ok: !isBroken(row) })),
  };
}
