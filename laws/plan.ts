/** Turns a check's options into its tilings, and shares its budget among them. Nothing here runs a kernel. */
import type { Family } from '../src/family/family.js';
import {
  completed,
  countTilings,
  isChoices,
  type Point,
  pointFault,
  pointKey,
  type ShapeSpace,
  showPoint,
  tilingsIn,
} from '../src/family/space.js';
import type { Abilities } from '../src/ir/abilities.js';
import { isRemote } from './cases/distributions.js';
import { inputsFor, type Recipe } from './cases/draw.js';
import { hostCostOf } from './cases/host-cost.js';
import type { Bytes } from './cases/inputs.js';
import {
  costOf,
  type Drawing,
  drawShape,
  freeChoices,
  freeSizes,
  noTiles,
  settleShape,
  type ShapeRules,
  type Tiles,
} from './cases/shapes.js';
import { candidateTilings } from './cases/tilings.js';
import { narrow, refuse } from './options.js';
import { seedFor } from './random.js';
import type { Case, Rig } from './run/rig.js';
import type { Scope } from './trial.js';

/** What differs between a check and a tuning. */
export interface Effort {
  /** How many tilings are checked thoroughly. A check goes on to the others while its budget lasts. */
  readonly tilings: number;
  /** The share of them that come from the shortlists. */
  readonly shortlisted: number;
  readonly cases: number | undefined;
  readonly budget: number;
  /** Whether the tilings are meant for the GPUs alone, and are all run at one typical shape. */
  readonly tuning: boolean;
}

export interface Planned {
  readonly tried: Case;
  readonly recipe: Recipe;
  readonly subgroupSizes: Scope['subgroupSizes'];
}

/** No case needs more than this to reach a long axis and every edge. */
export const mostWork = 2e6;
/** Operations of a specification for one large case: a few tenths of a second. */
export const mostJudging = 5e5;

export const usualBudget = 2e8;
/** The meter's steps for the usual budget: for the cases of all tilings, of which the largest ones are no part. */
const surveySteps = 3e8;
/** Past so many times that, a thorough tiling keeps its distributions, and is otherwise treated as any other. */
const overdraft = 1.5;
/** The cases of a tiling that is not thorough, whatever they cost. */
export const briefCases = 3;
/** A space of more tilings is not gone through to count the possible ones. */
const mostCounted = 4096;

/** Draws any valid shape, whatever the tiling. */
const untiled = (rules: ShapeRules): Drawing => ({ ...rules, tiles: noTiles, limit: mostWork, accepts: () => true });

const largestOf = (drawing: Drawing): Point | undefined =>
  drawShape(drawing, 'large', { seed: 0, sizes: 0, choices: 0 });

/** What one tiling is given. */
export interface Share {
  /** The cases that it gets whatever they cost. */
  readonly least: number;
  /** The steps within which it gets more. */
  readonly steps: number;
}

export class Plan {
  readonly rules: ShapeRules;
  /** The shape of `at`, or for a tuning the typical one. */
  readonly focus: Point | undefined;
  /** How many tilings this shard should try. If `isOpen`, it stops short of that once the budget is spent. */
  readonly count: number;
  readonly isOpen: boolean;
  /** How many tilings, of all shards, share the distributions and the greatest sizes among them. */
  readonly thorough: number;
  readonly cases: number;
  /** The budget, as a multiple of the usual one. */
  readonly scale: number;
  /** The evaluator's work for one case. */
  readonly limit: number;
  readonly devices: readonly Abilities[];
  readonly probes: readonly Point[];
  private readonly total: number;
  private readonly expected: number;
  private readonly inputs = new Map<string, Bytes>();

  constructor(
    private readonly rig: Rig,
    readonly effort: Effort,
    readonly seed: number,
  ) {
    const { family: whole, options, gpus, evaluator } = rig;
    const onGpus = gpus.map(({ device }) => device.abilities);
    this.devices = effort.tuning && gpus.length > 0 ? onGpus : [...onGpus, evaluator.abilities];
    const narrowed = narrow('shape', whole.shape, options.shape);
    const tiling = narrow('tiling', whole.tiling, options.tiling).space;
    const family: Family = { ...whole, shape: narrowed.space, tiling };
    this.focus =
      options.at !== undefined || effort.tuning ? this.focusOf({ family, pinned: narrowed.pinned }) : undefined;
    const kept = Object.entries(this.focus ?? {}).filter(([name]) =>
      isChoices(whole.shape[name] as ShapeSpace[string]),
    );
    this.rules = { family, pinned: { ...narrowed.pinned, ...Object.fromEntries(kept) } };

    const drawn = [0, 1, 2, 3].map((turn) =>
      drawShape(untiled(this.rules), 'edges', { seed: seedFor(seed, 'probe'), sizes: turn, choices: turn }),
    );
    const typical = this.devices.map((abilities) => {
      const shape = whole.typical?.(abilities);
      return shape && settleShape(this.rules, shape);
    });
    this.probes =
      this.focus === undefined ? [...typical, ...drawn].filter((shape) => shape !== undefined) : [this.focus];

    const all = countTilings(tiling);
    const { tilings = effort.tuning ? effort.tilings : all, shard, budget = effort.budget } = options;
    this.isOpen = options.tilings === undefined && !effort.tuning;
    this.total = typeof tilings === 'number' ? tilings : tilings.length;
    const expected = (this.expected = typeof tilings === 'number' ? Math.min(tilings, all) : tilings.length);
    this.thorough = Math.min(expected, effort.tilings);
    this.scale = budget / usualBudget;
    this.count = this.splitsCases ? expected : Math.ceil((expected - (shard?.index ?? 1) + 1) / (shard?.count ?? 1));
    const everyChoice = Math.max(4, 2 * countTilings(freeChoices(this.rules)));
    const usual = effort.cases ?? Math.min(24, Math.max(10, Math.ceil(96 / expected)));
    this.cases = options.cases ?? (freeSizes(this.rules).length === 0 ? Math.min(everyChoice, 256) : usual);
    const share = budget / ((this.isOpen ? this.thorough : expected) * this.cases);
    this.limit = options.budget === undefined ? Math.min(mostWork, share) : share;
  }

  /** What the tiling of this rank is given. The thorough ones have half of the steps, if there are others. */
  shareOf(rank: number): Share {
    const { thorough, expected, cases, isOpen } = this;
    const isFixed = this.rig.options.cases !== undefined || this.effort.tuning;
    const steps = isFixed ? 0 : (surveySteps * this.scale) / (expected > thorough ? 2 : 1);
    if (rank < thorough) return { least: cases, steps: steps / thorough };
    return { least: isOpen && !isFixed ? Math.min(briefCases, cases) : cases, steps: steps / (expected - thorough) };
  }

  /** Whether an open check starts another tiling, after `spent` steps on `done` that are not thorough. It may overspend to finish the space. */
  goesOn(spent: number, done: number): boolean {
    const shards = this.splitsCases ? 1 : (this.rig.options.shard?.count ?? 1);
    const allowed = (surveySteps * this.scale) / shards;
    const whole = ((spent / done) * (this.expected - this.thorough)) / shards;
    return spent < allowed / 4 || whole <= 3 * allowed;
  }

  /** Whether the cases that tilings get whatever they cost have taken an open check well past its budget. */
  get isOverdrawn(): boolean {
    const isFree = this.isOpen && this.rig.options.cases === undefined && !this.splitsCases;
    return isFree && this.rig.meter.spent > overdraft * surveySteps * this.scale;
  }

  /** How many tilings could have been tried, given those that turned out to fit no device. */
  countPossible(refused: readonly Point[]): number {
    const space = this.rules.family.tiling;
    const [all, keys] = [countTilings(space), new Set(refused.map(pointKey))];
    if (all > mostCounted) return all - keys.size;
    const isPossible = (tiling: Point): boolean =>
      !keys.has(pointKey(tiling)) &&
      this.devices.some((abilities) => this.whyImpossible(tiling, abilities) === undefined);
    return tilingsIn(space).filter(isPossible).length;
  }

  /** With fewer tilings than shards, every shard takes each tiling, and a part of its cases. */
  get splitsCases(): boolean {
    const { tilings, shard } = this.rig.options;
    const available = typeof tilings === 'object' ? tilings.length : countTilings(this.rules.family.tiling);
    return shard !== undefined && Math.min(this.total, available) < shard.count;
  }

  private focusOf(rules: ShapeRules): Point {
    const { family, options } = this.rig;
    const asked = Object.fromEntries(
      Object.entries(options.at?.shape ?? {}).filter(([, value]) => value !== undefined),
    ) as Point;
    const fault = pointFault(family.shape, asked);
    if (fault !== undefined) refuse(`in at.shape, ${fault}`);
    const pinned = { ...rules.pinned, ...asked };
    const abilities = this.devices[0] as Abilities;
    const typical = family.typical?.(abilities);
    const drawing = untiled({ ...rules, pinned });
    // With no typical shape: all sizes alike, and as large as is quick on this device.
    const limit = (): number =>
      Math.min(mostWork * (abilities.software ? 1 : 500), this.judgeable(drawing, 10 * mostJudging));
    const shape = typical === undefined ? largestOf({ ...drawing, limit: limit() }) : settleShape(drawing, typical);
    return shape ?? refuse(`${family.name} has no valid shape with ${showPoint(pinned) || 'its typical sizes'}`);
  }

  /** The most work of a shape whose judging takes so many operations, going by a small one. */
  judgeable(drawing: Drawing, operations: number): number {
    const { family, options } = this.rig;
    const small = largestOf({ ...drawing, tiles: noTiles, limit: 2e4 });
    if (small === undefined) return Infinity;
    const inputs = inputsFor(family, options, small, { seed: 0, exact: false, repetitive: false });
    return (costOf(family, small, noTiles) * operations) / hostCostOf(family, small, inputs, options) || Infinity;
  }

  /** Every shard's tilings, in order. */
  tilings(): Iterable<Point> {
    const { family, options } = this.rig;
    if (typeof options.tilings === 'object') {
      const names = Object.keys(family.tiling);
      const odd = options.tilings.find((tiling) => Object.keys(tiling).some((name) => !names.includes(name)));
      return odd === undefined
        ? options.tilings.map((tiling) => completed(family.tiling, tiling))
        : refuse(`the tiling ${showPoint(odd)} should name only ${names.join(', ')}`);
    }
    return candidateTilings({
      family: this.rules.family,
      narrowed: Object.keys(options.tiling ?? {}).filter((name) => options.tiling?.[name] !== undefined),
      pinned: narrow('tiling', family.tiling, options.tiling).pinned,
      shapes: this.probes,
      devices: this.devices,
      count: this.isOpen ? this.thorough : this.total,
      shortlisted: Math.ceil((this.isOpen ? this.thorough : this.total) * this.effort.shortlisted),
      seed: this.seed,
    });
  }

  /** Why the family refuses a tiling at every shape tried, on a device. */
  whyImpossible(tiling: Point, abilities: Abilities): string | undefined {
    const reasons = this.probes.map((shape) => this.rig.family.impossible?.(shape, tiling, abilities));
    return reasons.includes(undefined) ? undefined : reasons[0];
  }

  /** Tilings that meet the same shape with the same seed share its inputs, and so a reference's results too. */
  planned(
    shape: Point,
    tiling: Point,
    recipe: Recipe,
    large: Case['large'],
    subgroupSizes: Planned['subgroupSizes'] = [],
  ): Planned {
    const key = `${pointKey(shape)} ${JSON.stringify([recipe.seed, recipe.extreme])}`;
    const inputs = this.inputs.get(key) ?? inputsFor(this.rig.family, this.rig.options, shape, recipe);
    const isShared =
      shape === this.focus ||
      (freeSizes(this.rules).length === 0 && recipe.extreme === undefined && this.inputs.size < 2 * this.cases);
    if (isShared) this.inputs.set(key, inputs);
    const [extreme, remote] = [recipe.extreme !== undefined, isRemote(recipe.extreme?.distribution)];
    return { tried: { shape, tiling, inputs, seed: recipe.seed, extreme, remote, large }, recipe, subgroupSizes };
  }

  /** The case at the focus. If the evaluator cannot afford it, it is left to the GPUs, or else to sampled workgroups. */
  focused(tiling: Point, tiles: Tiles = noTiles): Planned | undefined {
    if (this.focus === undefined) return undefined;
    const { family, options, gpus } = this.rig;
    const recipe = { seed: seedFor(this.seed, 'focus'), exact: true, repetitive: false, given: options.at?.inputs };
    const cost = costOf(family, this.focus, tiles);
    if (cost <= 2 * this.limit) return this.planned(this.focus, tiling, recipe, undefined);
    if (gpus.length > 0 || options.at === undefined) return this.planned(this.focus, tiling, recipe, 'on GPUs');
    const isAffordable = cost <= (this.scale * usualBudget) / this.thorough;
    return this.planned(this.focus, tiling, recipe, isAffordable ? 'whole' : 'sampled');
  }
}
