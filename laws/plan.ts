/** Turns a check's options into its tilings and, for each, its cases. Nothing here runs a kernel. */
import type { Family } from '../src/family/family.js';
import {
  countTilings,
  isChoices,
  type Point,
  pointFault,
  pointKey,
  type ShapeSpace,
  showPoint,
} from '../src/family/space.js';
import type { Abilities } from '../src/ir/abilities.js';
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
  slotsFor,
  type Tiles,
} from './cases/shapes.js';
import { candidateTilings, tilesOf } from './cases/tilings.js';
import { narrow, refuse } from './options.js';
import { seedFor } from './random.js';
import type { Case, Rig } from './run/rig.js';

/** What differs between a check and a tuning. */
export interface Effort {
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
  readonly subgroupSizes: readonly number[];
}

/** No case needs more than this to reach a long axis and every edge. */
const mostWork = 2e6;
/** Operations of a specification for one large case: a few tenths of a second. */
const mostJudging = 5e5;

export class Plan {
  readonly rules: ShapeRules;
  /** The shape of `at`, or for a tuning the typical one. */
  readonly focus: Point | undefined;
  /** How many tilings this shard should try. */
  readonly count: number;
  readonly cases: number;
  /** The evaluator's work for one case. */
  readonly limit: number;
  private readonly devices: readonly Abilities[];
  private readonly probes: readonly Point[];
  private readonly total: number;
  private readonly inputs = new Map<string, Bytes>();

  constructor(
    private readonly rig: Rig,
    private readonly effort: Effort,
    readonly seed: number,
  ) {
    const { family: whole, options, gpus, evaluator } = rig;
    const onGpus = gpus.map(({ device }) => device.abilities);
    this.devices = effort.tuning && gpus.length > 0 ? onGpus : [...onGpus, evaluator.abilities];
    const narrowed = narrow('shape', whole.shape, options.shape);
    const family: Family = {
      ...whole,
      shape: narrowed.space,
      tiling: narrow('tiling', whole.tiling, options.tiling).space,
    };
    this.focus =
      options.at !== undefined || effort.tuning ? this.focusOf({ family, pinned: narrowed.pinned }) : undefined;
    const kept = Object.entries(this.focus ?? {}).filter(([name]) =>
      isChoices(whole.shape[name] as ShapeSpace[string]),
    );
    this.rules = { family, pinned: { ...narrowed.pinned, ...Object.fromEntries(kept) } };

    const anywhere: Drawing = { ...this.rules, tiles: noTiles, limit: mostWork, accepts: () => true };
    const drawn = [0, 2, 4, 6].map((position) =>
      drawShape(anywhere, 'edges', position, seedFor(seed, 'probe', position)),
    );
    const typical = this.devices.map((abilities) => {
      const shape = whole.typical?.(abilities);
      return shape && settleShape(this.rules, shape);
    });
    this.probes =
      this.focus === undefined ? [...typical, ...drawn].filter((shape) => shape !== undefined) : [this.focus];

    const { tilings = effort.tilings, shard } = options;
    this.total = typeof tilings === 'number' ? tilings : tilings.length;
    const expected = typeof tilings === 'number' ? Math.min(tilings, countTilings(family.tiling)) : tilings.length;
    this.count = this.splitsCases ? expected : Math.ceil((expected - (shard?.index ?? 1) + 1) / (shard?.count ?? 1));
    const everyChoice = Math.max(4, 2 * countTilings(freeChoices(this.rules)));
    const usual = effort.cases ?? Math.min(24, Math.max(10, Math.ceil(96 / expected)));
    this.cases = options.cases ?? (freeSizes(this.rules).length === 0 ? Math.min(everyChoice, 256) : usual);
    const share = (options.budget ?? effort.budget) / (expected * this.cases);
    this.limit = options.budget === undefined ? Math.min(mostWork, share) : share;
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
    // With no typical shape: all sizes alike, and as large as is quick on this device.
    const drawing = {
      ...rules,
      pinned,
      tiles: noTiles,
      limit: abilities.software ? mostWork : 500 * mostWork,
      accepts: () => true,
    };
    const shape =
      typical === undefined
        ? drawShape(
            { ...drawing, limit: Math.min(drawing.limit, this.judgeable(drawing, 10 * mostJudging)) },
            'large',
            0,
            0,
          )
        : settleShape({ ...rules, pinned }, typical);
    return shape ?? refuse(`${family.name} has no valid shape with ${showPoint(pinned) || 'its typical sizes'}`);
  }

  /** The most work of a shape whose judging takes so many operations, going by a small one. */
  private judgeable(drawing: Drawing, operations: number): number {
    const { family, options } = this.rig;
    const small = drawShape({ ...drawing, tiles: noTiles, limit: 2e4 }, 'large', 0, 0);
    if (small === undefined) return Infinity;
    const inputs = inputsFor(family, options, small, { seed: 0, exact: false, repetitive: false });
    return (costOf(family, small, noTiles) * operations) / hostCostOf(family, small, inputs) || Infinity;
  }

  /** Every shard's tilings, in order. */
  tilings(): Iterable<Point> {
    const { family, options } = this.rig;
    if (typeof options.tilings === 'object') {
      const names = Object.keys(family.tiling);
      const odd = options.tilings.find((tiling) => Object.keys(tiling).sort().join() !== names.toSorted().join());
      return odd === undefined
        ? options.tilings
        : refuse(`the tiling ${showPoint(odd)} should name ${names.join(', ')}`);
    }
    return candidateTilings({
      family: this.rules.family,
      narrowed: Object.keys(options.tiling ?? {}).filter((name) => options.tiling?.[name] !== undefined),
      pinned: narrow('tiling', family.tiling, options.tiling).pinned,
      shapes: this.probes,
      devices: this.devices,
      count: this.total,
      shortlisted: Math.ceil(this.total * this.effort.shortlisted),
      seed: this.seed,
    });
  }

  /** Why the family refuses a tiling at every shape tried, on a device. */
  whyImpossible(tiling: Point, abilities: Abilities): string | undefined {
    const reasons = this.probes.map((shape) => this.rig.family.impossible?.(shape, tiling, abilities));
    return reasons.includes(undefined) ? undefined : reasons[0];
  }

  /** Tilings that meet the same shape with the same seed share its inputs, and so a reference's results too. */
  private planned(
    shape: Point,
    tiling: Point,
    recipe: Recipe,
    large: boolean,
    subgroupSizes: readonly number[],
  ): Planned {
    const key = `${pointKey(shape)} ${recipe.seed}`;
    const inputs = this.inputs.get(key) ?? inputsFor(this.rig.family, this.rig.options, shape, recipe);
    if (shape === this.focus || freeSizes(this.rules).length === 0) this.inputs.set(key, inputs);
    return { tried: { shape, tiling, inputs, seed: recipe.seed, large }, recipe, subgroupSizes };
  }

  /** The case at the focus. It is left to the GPUs if the evaluator cannot afford it. */
  focused(tiling: Point, tiles: Tiles = noTiles): Planned | undefined {
    if (this.focus === undefined) return undefined;
    const recipe = {
      seed: seedFor(this.seed, 'focus'),
      exact: true,
      repetitive: false,
      given: this.rig.options.at?.inputs,
    };
    return this.planned(this.focus, tiling, recipe, costOf(this.rig.family, this.focus, tiles) > 2 * this.limit, []);
  }

  async *casesOf(tiling: Point): AsyncGenerator<Planned> {
    const { family, options, gpus } = this.rig;
    const accepts = (shape: Point): boolean =>
      this.devices.some((abilities) => family.impossible?.(shape, tiling, abilities) === undefined);
    const probe = this.probes.find(accepts) ?? this.probes[0];
    if (probe === undefined) return;
    const abilities =
      this.devices.find((each) => family.impossible?.(probe, tiling, each) === undefined) ??
      this.rig.evaluator.abilities;
    const tiles = await tilesOf(this.rules.family, probe, tiling, abilities);
    const drawing: Drawing = { ...this.rules, tiles, limit: this.limit, accepts };
    const sizes = freeSizes(this.rules);
    const { subgroupSizes = options.abilities?.subgroupSize === undefined ? [4, 8, 16, 32, 64, 128] : [], shard } =
      options;
    const isMine = (position: number): boolean =>
      shard === undefined || !this.splitsCases || position % shard.count === shard.index - 1;

    for (const [position, { lean, exact }] of slotsFor(
      this.rules,
      this.cases,
      seedFor(this.seed, pointKey(tiling)),
    ).entries()) {
      const shapeSeed = seedFor(this.seed, pointKey(tiling), position);
      const shape = isMine(position) ? drawShape(drawing, lean, position, shapeSeed) : undefined;
      if (shape === undefined) continue;
      const recipe = {
        seed: seedFor(this.seed, position),
        exact: sizes.length === 0 ? position % 2 === 0 : exact,
        repetitive: position % 3 === 1,
      };
      // The first cases meet every subgroup size, and each later one meets one more than the evaluator's own.
      const turn = position % Math.max(1, subgroupSizes.length);
      yield this.planned(
        shape,
        tiling,
        recipe,
        false,
        position < Math.min(2, this.cases / 4) ? subgroupSizes : subgroupSizes.slice(turn, turn + 1),
      );
    }
    if (!isMine(this.cases)) return;
    const focused = this.focused(tiling, tiles);
    if (focused !== undefined) return yield focused;
    if (gpus.length === 0 || sizes.length === 0 || (family.specification ?? family.holds) === undefined) return;
    const limit = Math.min(this.limit, mostWork) * (gpus.some(({ device }) => device.abilities.software) ? 2 : 500);
    const affordable = { ...drawing, limit: Math.min(limit, this.judgeable(drawing, mostJudging)) };
    const shape = drawShape(affordable, 'large', 0, seedFor(this.seed, pointKey(tiling), 'large'));
    if (shape !== undefined)
      yield this.planned(
        shape,
        tiling,
        { seed: seedFor(this.seed, 'large'), exact: true, repetitive: false },
        true,
        [],
      );
  }
}
