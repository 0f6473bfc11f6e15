/**
 * Takes one tiling up a ladder of shapes on the evaluator: whole while that is affordable, which passes a tile squared,
 * and then at the top through sampled workgroups. What a rung will cost is extrapolated from the two below it, as a
 * power of the family's work, so a quadratic kernel or specification stops in time.
 */
import { writableIn } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import type { Recipe } from '../cases/draw.js';
import { decodingCostOf, hostCostOf, readsOf } from '../cases/host-cost.js';
import { hasFloats } from '../cases/inputs.js';
import { bytesOf, costOf, noTiles } from '../cases/shapes.js';
import { seedFor } from '../random.js';
import { prices } from '../run/meter.js';
import { sampledWorkgroups } from '../run/partial.js';
import type { Case, Rig, CaseRun } from '../run/rig.js';
import { defaultSamples } from '../sampled.js';
import { type Ladder, type Rung, rungAt, rungsOf } from './ladder.js';

export interface Climb {
  readonly ladder: Ladder;
  /** The tile along the size that grows. */
  readonly tile: number;
  /** The most steps for one rung. A tile squared may take a few times that. */
  readonly ceiling: number;
  /** The most bytes of the top rung; 0 to stop at a tile squared. */
  readonly mostBytes: number;
  readonly accepts: (shape: Point) => boolean;
  /** Runs a case and records it. Gives the evaluator's run, unless the case failed or did not fit. */
  readonly attempt: (
    shape: Point,
    recipe: Recipe,
    large: Case['large'],
  ) => Promise<{ tried: Case; run: CaseRun } | undefined>;
}

/** A size at which a known kind of fault begins is worth so many ordinary rungs. */
const landmarkCeilings = 16;

/** Some quantities at one rung, with the family's work there. */
type Measure<Quantity extends string> = Readonly<Record<Quantity | 'work', number>>;

/** Extrapolates a quantity to more work, by the power that it has shown, which is taken to be `least` or more. */
function predict<Q extends string>(measures: readonly Measure<Q>[], quantity: Q, work: number, least: number): number {
  const [last, before = last] = measures.slice(-2).reverse();
  if (last === undefined || before === undefined) return 0;
  const shown = Math.log(last[quantity] / before[quantity]) / Math.log(last.work / before.work);
  const power = Number.isFinite(shown) ? Math.min(3, Math.max(least, shown)) : 1;
  return last[quantity] * (work / last.work) ** power;
}

/** The share of the outputs' words that a run changed. */
function changedShare({ family }: Rig, { shape, inputs }: Case, { outcome }: CaseRun): number {
  // Bytes that the user gave may start anywhere.
  const wordsOf = (bytes: Uint8Array): Int32Array =>
    bytes.byteOffset % 4 === 0
      ? new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length >> 2)
      : wordsOf(Uint8Array.from(bytes));
  let [changed, all] = [0, 0];
  for (const [name] of writableIn(family.buffers(shape))) {
    const after = outcome._tag === 'Right' ? outcome.right.outputs[name] : undefined;
    if (after === undefined) continue;
    const [was, is] = [wordsOf(inputs[name] ?? after), wordsOf(after)];
    for (let at = 0; at < is.length; at++) if (was[at] !== is[at]) changed++;
    all += is.length;
  }
  return changed / all;
}

const isCounting = (family: Family, shape: Point): boolean =>
  writableIn(family.buffers(shape)).some(([, each]) => !hasFloats(each));

export async function climb(rig: Rig, { ladder, tile, ceiling, mostBytes, accepts, attempt }: Climb): Promise<void> {
  const { family, meter, evaluator } = rig;
  const squared = Math.max(1024, tile * tile);
  const isSingle = ladder.direction.length === 1;
  const rungs = rungsOf(ladder, squared, mostBytes || 2 ** 25).filter(({ shape }) => accepts(shape));
  const workAt = ({ shape }: Rung): number => Math.max(1, costOf(family, shape, noTiles));
  const recipeAt = ({ side }: Rung, exact: boolean): Recipe => ({
    seed: seedFor(ladder.seed, side),
    exact,
    repetitive: false,
    isBrief: !exact,
    endsInPeak: true,
  });
  const measures: Measure<'steps' | 'workgroups' | 'judging'>[] = [];
  const reading: Measure<'reads'>[] = [];
  // What the host spends on whole outputs and on the user's own draws is taken to grow as the kernel's steps do.
  let hostShare = 0;
  let highest: { rung: Rung; tried: Case; run: CaseRun } | undefined;

  const stepsAt = (rung: Rung): number => predict(measures, 'steps', workAt(rung), 0.5);
  const hostAt = (rung: Rung): number =>
    predict(measures, 'judging', workAt(rung), 0) +
    prices.read * predict(reading, 'reads', workAt(rung), 0) +
    Math.max(hostShare * stepsAt(rung), prices.operation * decodingCostOf(family, rung.shape));
  const costAt = (rung: Rung): number => stepsAt(rung) + hostAt(rung) + prices.byte * bytesOf(family, rung.shape);
  const workgroupsAt = (rung: Rung): number => predict(measures, 'workgroups', workAt(rung), 0);
  for (const rung of rungs) {
    const isLandmark = rung === rungs.at(-1) || (rung.side === squared && isSingle);
    if (mostBytes === 0 && rung.side > squared) break;
    if (!isLandmark && workAt(rung) < Math.max(4e3, 3.5 * (measures.at(-1)?.work ?? 0))) continue;
    if (costAt(rung) > ceiling * (rung.side <= squared && isSingle ? 4 : 1)) break;
    const judged = meter.judging;
    const done = await attempt(rung.shape, recipeAt(rung, true), 'whole');
    if (done === undefined) return;
    const { steps, workgroups } = done.run;
    measures.push({ work: workAt(rung), steps, workgroups, judging: meter.judging - judged });
    if (reading.length < 2 && done.run.outcome._tag === 'Right') {
      const { outputs } = done.run.outcome.right;
      const reads = readsOf(family, rung.shape, done.tried.inputs, outputs, defaultSamples);
      reading.push({ work: workAt(rung), reads });
      const operations = hostCostOf(family, rung.shape, done.tried.inputs, rig.options);
      hostShare = (operations * prices.operation) / Math.max(1, steps);
    }
    highest = { rung, ...done };
  }
  if (highest === undefined) return;

  const { side: reached } = highest.rung;
  const hasLevels = isSingle && highest.run.log.filter(({ tag }) => tag === 'Dispatch').length > 1;
  // The real tile of a reduction or a scan is what one workgroup takes.
  const secondLevel = rungs.slice(0, -1).find((rung) => workgroupsAt(rung) ** 2 > rung.side && rung.side >= squared);
  // Rungs are ragged, but a second level has an edge of its own, at whole tiles of tiles.
  const even = hasLevels ? [squared, Math.min(reached, secondLevel?.side ?? 0)] : mostBytes > 0 ? [squared] : [];
  for (const side of new Set(even.filter((each) => isSingle && each >= squared && each <= reached))) {
    const shape = rungAt(ladder, side, 'exactly');
    if (shape !== undefined && accepts(shape)) await attempt(shape, recipeAt({ side, shape }, true), 'whole');
  }
  if (mostBytes === 0) return;

  // Equal values all land in one bin, where a count of 16 bits overflows. Floats have no such edge.
  const crowded = rungs.find(({ side }) => side >= 2 ** 16 && side <= reached);
  if (crowded !== undefined && isSingle && isCounting(family, crowded.shape)) {
    const extreme = { distribution: 'constant', target: 'buffers', mild: true } as const;
    await attempt(crowded.shape, { ...recipeAt(crowded, false), extreme }, 'whole');
  }
  const runWhole = async (rung: Rung | undefined): Promise<void> => {
    if (rung !== undefined && rung.side > reached && costAt(rung) <= landmarkCeilings * ceiling)
      await attempt(rung.shape, recipeAt(rung, true), 'whole');
  };
  // No sample reaches a second level.
  if (hasLevels) await runWhole(secondLevel);

  const top = rungs.findLast((rung) => {
    const thinned = Math.min(1, sampledWorkgroups / workgroupsAt(rung));
    return rung.side > reached && stepsAt(rung) * thinned + hostAt(rung) <= ceiling;
  });
  const sampled = top && (await attempt(top.shape, recipeAt(top, false), 'sampled'));
  if (top === undefined || sampled === undefined) return;

  // A sample cannot show what no workgroup writes, as when a grid is cut to the device's limit and nothing strides over
  // the rest. If the workgroups that ran wrote too little for all of them to fill the outputs, the case is run whole.
  const { thinning, workgroups, steps } = sampled.run;
  const share = changedShare(rig, sampled.tried, sampled.run) * thinning;
  const expected = changedShare(rig, highest.tried, highest.run);
  const isAtLimit = workgroups === evaluator.abilities.limits.workgroups[0];
  const isShort = isAtLimit ? share < expected : share < expected / 3;
  if (share > 0 && isShort && steps * thinning <= landmarkCeilings * ceiling)
    await attempt(top.shape, recipeAt(top, false), 'whole');
  // A sample of a reduction writes nothing that can be judged. If its grid stops growing, it is run whole just past there.
  if (share === 0 && (isAtLimit || workgroups < workgroupsAt(top) / 1.5))
    await runWhole(rungs.find((rung) => rung === top || workgroupsAt(rung) > 1.01 * workgroups));
}
