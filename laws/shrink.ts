/** Shrinks a failing case: its shape, then its tiling, then its inputs. Each step keeps the same law broken in the same way. */
import fc from 'fast-check';
import { describedIn, roleOf, typeOf } from '../src/family/buffers.js';
import { type Choice, isChoices, type Point, pointKey, rangeOf, type ShapeSpace } from '../src/family/space.js';
import { inputsFor, ownInputs, type Recipe } from './cases/draw.js';
import { isDerived } from './cases/inputs.js';
import { settleShape, type ShapeRules, workOf } from './cases/shapes.js';
import { elementsOf } from './compare/leaves.js';
import type { Case, Rig } from './run/rig.js';
import { type Broken, failureOf, runTrial, type Scope, type Trial } from './trial.js';

export interface Counterexample {
  readonly tried: Case;
  readonly broken: Broken;
  readonly trial: Trial;
}

export interface Shrinking {
  readonly rules: ShapeRules;
  readonly scope: Scope;
  readonly recipe: Recipe;
  readonly shrinksTiling: boolean;
  /** The most trials to spend. */
  readonly attempts: number;
  /** A shape that costs more stays a large case. */
  readonly affordable: (shape: Point) => boolean;
}

const stepsOfAttempt = 4e6;

/** Values below this one on its axis, the simplest first. */
function simpler(axis: ShapeSpace[string], value: Choice): Choice[] {
  if (isChoices(axis)) return axis.slice(0, Math.max(0, axis.indexOf(value)));
  const { min, max, multipleOf } = rangeOf(axis);
  const steps = fc.integer({ min: min / multipleOf, max: Math.max(max, Number(value)) / multipleOf });
  const halving = [...steps.shrink(Math.ceil(Number(value) / multipleOf), undefined)].map((each) => each.value);
  return [...new Set([...halving.slice(0, 1), min / multipleOf + 1, ...halving])]
    .map((count) => count * multipleOf)
    .filter((size) => size < Number(value));
}

export async function shrink(rig: Rig, start: Counterexample, how: Shrinking): Promise<Counterexample> {
  const { family, options } = rig;
  const { law, backend, subgroupSize, withoutSubgroups, verdict } = start.broken;
  const scope: Scope = {
    reference: how.scope.reference,
    subgroupSizes: withoutSubgroups ? ['none'] : subgroupSize === undefined ? [] : [subgroupSize],
    gpus: how.scope.gpus.filter(({ device }) => device.handle.backend === backend),
  };
  const kinds = new Set([verdict.findings[0]?.kind, ...verdict.findings.map(({ kind }) => kind)]);
  const isAlike = (other: Broken): boolean =>
    other.law === law && (law !== 'findings' || kinds.has(other.verdict.findings[0]?.kind));
  let [best, recipe, spent] = [start, how.recipe, 0];

  async function keeps(tried: Case): Promise<boolean> {
    if (scope.gpus.some((gpu) => rig.lost.has(gpu))) spent = how.attempts;
    if (spent >= how.attempts) return false;
    spent += tried.large === 'on GPUs' ? 4 : 1;
    const total = how.attempts;
    options.onProgress?.({ phase: 'shrink', done: Math.min(spent, total), total, tiling: tried.tiling });
    const before = rig.meter.spent;
    const trial = await runTrial(rig, tried, scope);
    // A large case costs as much as many others.
    spent += Math.floor((rig.meter.spent - before) / stepsOfAttempt);
    const broken = failureOf(trial);
    // A case that runs until the step limit costs far more.
    if (broken?.verdict.findings.some(({ kind }) => kind === 'step-limit') === true) spent += 50;
    if (broken === undefined || !(isAlike(broken) || (start.tried.large === 'on GPUs' && tried.large === undefined)))
      return false;
    best = { tried, broken, trial };
    return true;
  }

  const seen = new Set([pointKey(start.tried.shape) + pointKey(start.tried.tiling)]);
  async function keepsAt(shape: Point | undefined, tiling: Point): Promise<boolean> {
    const key = pointKey(shape ?? {}) + pointKey(tiling);
    if (shape === undefined || seen.has(key) || spent >= how.attempts) return false;
    seen.add(key);
    if (shape === best.tried.shape) return keeps({ ...best.tried, tiling });
    if (workOf(family, shape) > workOf(family, best.tried.shape)) return false;
    const redrawn = { ...recipe, given: undefined };
    const inputs = inputsFor(family, options, shape, redrawn);
    const large = how.affordable(shape) ? undefined : best.tried.large;
    const kept = await keeps({ ...best.tried, shape, tiling, inputs, large });
    if (kept) recipe = redrawn;
    return kept;
  }

  const failedBelow = new Map<string, number>();
  async function descend(part: 'shape' | 'tiling', attempt: (point: Point) => Promise<boolean>): Promise<void> {
    for (const [name, axis] of Object.entries<ShapeSpace[string]>(family[part])) {
      const now = (): Choice => best.tried[part][name] as Choice;
      for (let values = simpler(axis, now()); values.length > 0;) {
        const value = values.shift() as Choice;
        // Whatever lies below a size that passed most likely passes too, so the search is a bisection.
        if (await attempt({ ...best.tried[part], [name]: value })) {
          if (isChoices(axis)) break;
          const floor = failedBelow.get(name) ?? -1;
          values = simpler({ ...axis, min: Math.max(axis.min ?? 0, Math.min(floor + 1, Number(value))) }, now());
        } else if (typeof value === 'number') failedBelow.set(name, value);
      }
    }
  }

  for (let before: Counterexample | undefined; before !== best;) {
    before = best;
    failedBelow.clear();
    await descend('shape', (shape) => keepsAt(settleShape(how.rules, shape), best.tried.tiling));
    if (how.shrinksTiling) await descend('tiling', (tiling) => keepsAt(best.tried.shape, tiling));
  }
  if (best.tried.large !== undefined) return best;

  if (options.arbitraries !== undefined) {
    const { arbitrary, parameters } = ownInputs(options, best.tried.shape, recipe);
    const withOwn = (own: object): Case => ({
      ...best.tried,
      inputs: inputsFor(family, options, best.tried.shape, { ...recipe, given: { ...own, ...recipe.given } }),
    });
    const passes = fc.asyncProperty(arbitrary, async (own) => !(await keeps(withOwn(own))));
    await fc.check(passes, parameters);
  }

  // Delta debugging: zero ever smaller ranges of each buffer whose values the laws drew.
  for (const [name, description] of describedIn(family.buffers(best.tried.shape))) {
    const { range = [0, 0] } = description;
    const takesZero = Array.isArray(range) && range[0] <= 0 && range[1] >= 0;
    const given = options.arbitraries?.[name] ?? recipe.given?.[name];
    if (!takesZero || roleOf(description) === 'output' || !isDerived(description, given)) continue;
    const { start: first, stride, count } = elementsOf(typeOf(description), best.tried.inputs[name]?.length ?? 0);
    const stop = spent + Math.min(32, (how.attempts - spent) / 2);
    const runs: [number, number][] = [[0, count]];
    for (const [from, to] of runs) {
      if (spent >= stop || from === to) continue;
      const bytes = Uint8Array.from(best.tried.inputs[name] ?? []).fill(0, first + from * stride, first + to * stride);
      if (await keeps({ ...best.tried, inputs: { ...best.tried.inputs, [name]: bytes } })) continue;
      if (to - from > 1) runs.push([from, (from + to) >> 1], [(from + to) >> 1, to]);
    }
  }
  return best;
}
