/** The cases of one tiling: those of its slots while its share of the budget lasts, then the large ones. */
import { describedIn, roleOf } from '../../src/family/buffers.js';
import { sourcesOf } from '../../src/family/rehearse.js';
import { countTilings, type Point, pointKey, rangeOf, type Size } from '../../src/family/space.js';
import { isWgsl } from '../../src/ir/source.js';
import type { Recipe } from '../cases/draw.js';
import { countParameters, drawnIn, type Extreme } from '../cases/inputs.js';
import { costOf, type Drawing, drawShape, freeChoices, freeSizes } from '../cases/shapes.js';
import { mainTile } from '../cases/sizes.js';
import { openingLength, type Slot, slotsFor, wholeSurvey } from '../cases/slots.js';
import { tilesOf } from '../cases/tilings.js';
import { briefCases, mostJudging, mostWork, type Plan, type Planned } from '../plan.js';
import { seedFor } from '../random.js';
import type { Climb } from '../reach/climb.js';
import { directionsOf, type Ladder, rungAt } from '../reach/ladder.js';
import type { Rig, CaseRun } from '../run/rig.js';
import { comparedIn, usesAtomics, usesSubgroups } from '../run/uses.js';

/** The steps for one rung of a ladder, and the bytes of its top, at the usual budget. */
const [rungSteps, topBytes] = [6e7, 2 ** 28];

/** Fewer cases than this, or a budget under this share of the usual one, ask for a quick check. */
const quick = { cases: 10, scale: 0.05 };

/** So many tilings are tried at the sizes that they compare with, and at so many of those each. */
const thresholds = { tilings: 2, sizes: 4 };

/** Every combination of three parameters, each drawn or 0 or 1. More get as many at random. */
const mostCombinations = 27;

/** So many tilings get all their cases, however heavy the family is. */
const fewestThorough = 4;

export class TilingCases {
  /** The constants that the kernels of the first run compare with. */
  private compared: readonly number[] | undefined;
  private readonly start: number;
  /** The check was over its budget before this tiling began. */
  private readonly isLate: boolean;

  private constructor(
    private readonly rig: Rig,
    private readonly plan: Plan,
    private readonly tiling: Point,
    /** Its place among the tilings of all shards. */
    private readonly rank: number,
    private readonly drawing: Drawing,
    private readonly probe: Point,
  ) {
    this.start = rig.meter.spent;
    this.isLate = plan.isOverdrawn && rank >= fewestThorough;
  }

  /** Undefined if no shape passes the preconditions. */
  static async of(rig: Rig, plan: Plan, tiling: Point, rank: number): Promise<TilingCases | undefined> {
    const ableAt = (shape: Point): Plan['devices'][number] | undefined =>
      plan.devices.find((abilities) => rig.family.impossible?.(shape, tiling, abilities) === undefined);
    const accepts = (shape: Point): boolean => ableAt(shape) !== undefined;
    const probe = plan.probes.find(accepts) ?? plan.probes[0];
    if (probe === undefined) return undefined;
    const tiles = await tilesOf(plan.rules.family, probe, tiling, ableAt(probe) ?? rig.evaluator.abilities);
    return new TilingCases(rig, plan, tiling, rank, { ...plan.rules, tiles, limit: plan.limit, accepts }, probe);
  }

  private get isQuick(): boolean {
    const { rig, plan } = this;
    return plan.effort.tuning || plan.scale < quick.scale || (rig.options.cases ?? Infinity) < quick.cases;
  }

  /** A predicate has tolerances of its own, and nothing to say which values it was written for. */
  private get mild(): boolean {
    const { specification, holds } = this.rig.family;
    return specification === undefined && holds !== undefined;
  }

  learnFrom({ sources }: CaseRun): void {
    if (this.rank < this.plan.thorough) this.compared ??= comparedIn(sources);
  }

  /** Whether every other case would be this run again: it has one shape, its inputs are given, and no seed can steer it. */
  isExhaustedBy({ sources }: CaseRun): boolean {
    const { rig, plan, drawing } = this;
    const { cases, arbitraries, subgroupSizes } = rig.options;
    if ((cases ?? arbitraries ?? subgroupSizes) !== undefined || plan.splitsCases) return false;
    const ranges = freeSizes(drawing).map((name) => rangeOf(drawing.family.shape[name] as Size));
    if (ranges.some(({ min, max }) => min < max) || countTilings(freeChoices(drawing)) > 1) return false;
    const isGiven = describedIn(rig.family.buffers(this.probe)).every(([, each]) =>
      each.values === undefined ? roleOf(each) === 'output' && !('written' in each) : typeof each.values !== 'function',
    );
    return isGiven && !usesAtomics(sources) && !usesSubgroups(sources);
  }

  /** With fewer tilings than shards, each shard has some of a tiling's positions. */
  private isMine(position: number): boolean {
    const { shard } = this.rig.options;
    return shard === undefined || !this.plan.splitsCases || position % shard.count === shard.index - 1;
  }

  /** The first cases meet every subgroup size, and each later one meets one more than the evaluator's own, or none at all. */
  private subgroupSizesAt(position: number): Planned['subgroupSizes'] {
    const { subgroupSizes: asked, abilities } = this.rig.options;
    const isFree = asked === undefined && !(abilities !== undefined && 'subgroupSize' in abilities);
    const sizes = asked ?? (isFree ? [4, 8, 16, 32, 64, 128] : []);
    if (position < Math.min(2, this.plan.cases / 4) && this.rank < this.plan.thorough) return sizes;
    if (isFree && position % 7 === 6) return ['none'];
    const turn = (position + (this.rank < this.plan.thorough ? 0 : this.rank)) % Math.max(1, sizes.length);
    return sizes.slice(turn, turn + 1);
  }

  private recipeOf({ exact, extreme: slot }: Slot, position: number): Recipe {
    const { options } = this.rig;
    const nonFinite = position % 4 === 1 && options.nonFinite !== false ? options.nonFinite : undefined;
    const { mild, compared = [] } = this;
    const extreme: Extreme | undefined =
      (slot ?? nonFinite) === undefined ? undefined : { target: 'buffers', ...slot, mild, nonFinite, compared };
    // Tilings share the inputs of their first cases, and so a reference's results.
    const seed = seedFor(this.plan.seed, position, ...(position < openingLength ? [] : [this.rank]));
    return { seed, exact: exact && extreme === undefined, repetitive: position % 3 === 1, extreme };
  }

  /** `goesOn` says whether cases past the least number are still of use. */
  *cases(goesOn: () => boolean): Generator<Planned> {
    const { rig, plan, tiling, rank, drawing } = this;
    const { least, steps } = plan.shareOf(rank);
    const hasSizes = freeSizes(drawing).length > 0;
    const hasDrawn = drawnIn(rig.family.buffers(this.probe), rig.options.arbitraries).length > 0;
    const seat = { rank, of: plan.thorough };
    const slotAt = slotsFor(drawing, seat, seedFor(plan.seed, pointKey(tiling)), hasDrawn);
    // With no values to draw, more cases bring only other edges and other schedules.
    const rest = hasDrawn ? wholeSurvey : hasSizes ? 64 : 16 * countTilings(freeChoices(drawing));
    const most = openingLength + (rank < plan.thorough ? Math.ceil(rest / plan.thorough) : 3);
    const allowed = steps / (plan.splitsCases ? (rig.options.shard?.count ?? 1) : 1);
    const seed = seedFor(plan.seed, 'shapes');
    const isWorthMore = (): boolean => rig.meter.spent - this.start < allowed && goesOn();
    for (let position = 0; position < least || (position < most && isWorthMore()); position++) {
      // With no size to vary, every combination of choices first gets its turn, with exact inputs and with random ones.
      const isOpening = !hasSizes && position < 2 * countTilings(freeChoices(drawing));
      const slot: Slot = isOpening ? { sizeClass: 'ones', turn: 0, exact: position % 2 === 0 } : slotAt(position);
      if (this.isLate && hasSizes && position >= briefCases && slot.extreme === undefined) continue;
      const choices = isOpening ? position >> 1 : position * plan.thorough + rank;
      const shape = this.isMine(position)
        ? drawShape(drawing, slot.sizeClass, { seed, sizes: slot.turn, choices })
        : undefined;
      if (shape !== undefined)
        yield plan.planned(shape, tiling, this.recipeOf(slot, position), undefined, this.subgroupSizesAt(position));
    }
    if (this.isQuick || rank >= plan.thorough || !this.isMine(plan.cases + 1)) return;
    for (const shape of this.thresholdShapes())
      if (goesOn()) yield plan.planned(shape, tiling, { seed, exact: true, repetitive: false }, undefined);
    for (const [turn, identities] of this.identities().entries()) {
      const shape = goesOn() && drawShape(drawing, 'ragged', { seed, sizes: turn, choices: turn + rank });
      const extreme = { target: 'buffers', mild: this.mild, identities } as const;
      const recipe = { seed: seedFor(seed, identities), exact: false, repetitive: false, extreme };
      if (typeof shape === 'object') yield plan.planned(shape, tiling, recipe, undefined);
    }
  }

  /** Fast paths hang on parameters together, such as an alpha of 1 with a beta of 0. The tilings share the combinations. */
  private identities(): number[] {
    const { rig, plan, rank } = this;
    const all = 3 ** Math.min(19, countParameters(rig.family.buffers(this.probe), rig.options.arbitraries));
    const nth = (turn: number): number =>
      all <= mostCombinations ? turn : seedFor(plan.seed, 'identities', turn) % all;
    return Array.from({ length: Math.min(all, mostCombinations) }, (_, turn) => nth(turn)).filter(
      (digits, turn) => digits > 0 && turn % plan.thorough === rank,
    );
  }

  /** Each size at a constant that the kernels compare with and just past it, where that is beyond the tiles' edges. */
  private thresholdShapes(): Point[] {
    const { rig, rank, drawing, compared = [] } = this;
    const ladders = rank >= thresholds.tilings ? [] : this.ladders(rank);
    return ladders.flatMap((ladder) => {
      const [name = '', ...others] = ladder.direction;
      const least = others.length > 0 ? Infinity : 2 * mainTile(drawing.tiles.lengths[name]);
      return compared
        .flatMap((at) => (at > least ? [at, at + 1] : []))
        .flatMap((side) => [rungAt(ladder, side, 'exactly') ?? []].flat().filter((shape) => shape[name] === side))
        .filter((shape) => drawing.accepts(shape) && costOf(rig.family, shape, drawing.tiles) <= drawing.limit)
        .slice(-2 * thresholds.sizes);
    });
  }

  /** The case at the focus, or else one that is as large as the GPUs and the specification can afford. */
  largest(): Planned | undefined {
    const { rig, plan, tiling, drawing } = this;
    const { family, gpus } = rig;
    if (!this.isMine(plan.cases)) return undefined;
    if (plan.focus !== undefined) return plan.focused(tiling, drawing.tiles);
    const isJudged = (family.specification ?? family.holds) !== undefined;
    if (gpus.length === 0 || freeSizes(drawing).length === 0 || !isJudged) return undefined;
    if (plan.isOpen && this.rank >= plan.thorough) return undefined;
    const limit = Math.min(plan.limit, mostWork) * (gpus.some(({ device }) => device.abilities.software) ? 2 : 500);
    const affordable = { ...drawing, limit: Math.min(limit, plan.judgeable(drawing, mostJudging)) };
    const seed = seedFor(plan.seed, 'large');
    const shape = drawShape(affordable, 'large', { seed, sizes: 0, choices: this.rank });
    return shape && plan.planned(shape, tiling, { seed, exact: true, repetitive: false }, 'on GPUs');
  }

  private ladders(turn: number): Ladder[] {
    const { plan, drawing } = this;
    if (!this.isMine(plan.cases + 1)) return [];
    return directionsOf(plan.rules).flatMap((direction, index) => {
      const seed = seedFor(plan.seed, 'ladder', index);
      const base = drawShape(drawing, 'ones', { seed, sizes: 0, choices: turn });
      return base === undefined ? [] : [{ ...plan.rules, direction, base, seed: seedFor(seed, turn) }];
    });
  }

  /** The ladders along which a grid could pass the device's limit: only WGSL text is not folded into it. */
  async gridLadders(): Promise<Ladder[]> {
    const { rig, tiling, drawing } = this;
    const [first] = this.ladders(0);
    if (first === undefined) return [];
    const sources = await sourcesOf(rig.family, first.base, tiling, rig.evaluator.abilities).catch(() => []);
    const turns = sources.some(isWgsl) ? Math.min(8, countTilings(freeChoices(drawing))) : 0;
    return Array.from({ length: turns }, (_, turn) => this.ladders(turn)).flat();
  }

  /** The first tilings share the directions and climb to the largest shape. Other thorough ones stop at the tile size squared. */
  climbs(): Omit<Climb, 'attempt'>[] {
    const { plan, rank, drawing } = this;
    const ladders = this.isQuick || rank >= plan.thorough ? [] : this.ladders(rank);
    const led = ladders.filter((_, index) => index % plan.thorough === rank);
    if (this.isLate && led.length === 0) return [];
    const share = plan.scale / Math.sqrt(ladders.length);
    return (led.length > 0 ? led : ladders.filter((_, index) => index === rank % ladders.length)).map((ladder) => ({
      ladder,
      tile: Math.max(...ladder.direction.map((name) => mainTile(drawing.tiles.lengths[name]))),
      ceiling: (rungSteps * share) / (led.length > 0 ? 1 : 2 * plan.thorough),
      mostBytes: led.length > 0 ? topBytes * Math.min(1, share) : 0,
      accepts: drawing.accepts,
    }));
  }
}
