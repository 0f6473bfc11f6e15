/** The options of a check, and what is wrong with bad ones. */
import type fc from 'fast-check';
import type { EvaluatorOptions } from '../interpreters/cpu/settings.js';
import type { Family } from '../src/family/family.js';
import {
  type Choice,
  isChoices,
  type Point,
  pointFault,
  rangeOf,
  type ShapeSpace,
  type Size,
  spaceFault,
} from '../src/family/space.js';
import type { Executor } from '../src/gpu/command.js';
import type { SavedCase } from './report.js';
import type { Case } from './run/rig.js';
import type { Trial } from './trial.js';

/** How far a check or a tuning has come. */
export interface Progress {
  readonly phase: 'check' | 'shrink' | 'time';
  readonly done: number;
  readonly total: number;
  readonly tiling: Point;
}

/** Options that every check takes. */
export interface CommonOptions<Shape = Point> {
  /** The GPUs to hold to the laws. The evaluator always runs. By default, whatever is present; one named here must be. */
  readonly on?: readonly Executor[];
  /** The same seed gives the same cases. By default fast-check's global seed, or else a new one. */
  readonly seed?: number;
  /** How many cases each tiling gets; by default as many as the budget allows. Fewer than 10 leave out the greatest sizes too. */
  readonly cases?: number;
  /** How much work to do, in the family's unit; 2e8 by default, a few seconds' worth. Sizes, cases and tilings all follow it. */
  readonly budget?: number;
  /** What the evaluator acts as, where that is not its default. */
  readonly abilities?: EvaluatorOptions['abilities'];
  /** The sizes that the evaluator tries where a kernel uses subgroups; 4 to 128 by default. */
  readonly subgroupSizes?: readonly number[];
  /** Guarantees that an engine turns off. Relying on one is then a finding. */
  readonly assume?: EvaluatorOptions['assume'];
  /** The evaluator's limit on one workgroup's steps, past which a kernel is taken not to end; by default 2e8, or more for a large tile. */
  readonly stepLimit?: number;
  /** Known findings, by kind and line. They are counted, and break no law. */
  readonly accept?: EvaluatorOptions['accept'];
  /** Mixes NaN and both infinities into the float buffers that have no `range`, or the values given into the buffers named. */
  readonly nonFinite?: boolean | Readonly<Record<string, readonly number[]>>;
  /** Adds the fourth law: the gradient by each input buffer of floats, or by those named, is the derivative. Only `check` takes it. */
  readonly grad?: boolean | readonly string[];
  /** Arbitraries of your own, for buffers whose values must be valid together, such as sparse indices. */
  readonly arbitraries?: Readonly<Record<string, (shape: Shape) => fc.Arbitrary<unknown>>>;
  /** Cases to run first. Given a directory, it runs the cases in it, and saves each new failure there. */
  readonly regressions?: string | readonly SavedCase[];
  /** Runs one part of the sweep. `index` counts from 1, as in vitest's `--shard`. Every part needs the same seed. */
  readonly shard?: { readonly index: number; readonly count: number };
  readonly onProgress?: (progress: Progress) => void;
  /** @internal Sees each case as it was judged, for the playground. A failure then stays as it was seen, and is not shrunk. */
  readonly onTrial?: (tried: Case, trial: Trial) => void;
  /** Makes the check reject with an `aborted` error, after closing its devices. */
  readonly signal?: AbortSignal;
}

/** For each name: one value, a shorter list of choices, or for a size a shorter range. */
export type Narrowing<P> = { readonly [K in keyof P]?: P[K] | readonly P[K][] | (number extends P[K] ? Size : never) };

/** Options for checking a family. */
export interface CheckOptions<Shape = Point, Tiling = Point> extends CommonOptions<Shape> {
  readonly shape?: string extends keyof Shape
    ? Readonly<Record<string, Choice | ShapeSpace[string]>>
    : Narrowing<Shape>;
  readonly tiling?: { readonly [K in keyof Tiling]?: Tiling[K] | readonly Tiling[K][] };
  /** How many tilings to try, by default all that the budget allows; or the very ones, each of which must then fit some back end. */
  readonly tilings?: number | readonly Tiling[];
  /**
   * One problem that matters, such as real weights. Every tiling is checked there too, and the other cases keep its
   * choices. Sizes left out are the family's typical ones. `inputs` holds values or raw bytes.
   */
  readonly at?: { readonly shape?: Partial<Shape>; readonly inputs?: Readonly<Record<string, unknown>> };
}

/** The caller's mistake, and no fault of the kernel's. */
export class OptionsError extends TypeError {}

export const refuse = (fault: string): never => {
  throw new OptionsError(`Bad options: ${fault}.`);
};

const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 1;

const checkNames = Object.keys({
  ...{ on: 0, seed: 0, cases: 0, budget: 0, abilities: 0, subgroupSizes: 0, assume: 0, stepLimit: 0, arbitraries: 0 },
  ...{ grad: 0, regressions: 0, shard: 0, onProgress: 0, signal: 0 },
  ...{ shape: 0, tiling: 0, tilings: 0, at: 0, accept: 0, nonFinite: 0 },
} satisfies Record<Exclude<keyof CheckOptions, 'onTrial'>, 0>);

/** A misspelt name would otherwise leave a law unchecked in silence. `more` are those that the caller takes besides. */
export function assertNames(options: unknown, more: readonly string[]): void {
  if (typeof options !== 'object' || options === null) return refuse('they must be an object');
  const known = [...checkNames, ...more];
  const unknown = Object.keys(options).find((name) => !known.includes(name) && name !== 'onTrial');
  if (unknown !== undefined) refuse(`there is no option "${unknown}". There are ${known.join(', ')}`);
}

export function assertOptions(options: CheckOptions, ...more: string[]): void {
  assertNames(options, more);
  const { seed, cases, budget, tilings, shard, subgroupSizes = [4], on = [], at = {} } = options;
  if (Object.keys(at).some((name) => name !== 'shape' && name !== 'inputs')) refuse('at must be { shape, inputs }');
  const { nonFinite = false } = options;
  const isOdd = (value: unknown): boolean => typeof value === 'number' && !Number.isFinite(value);
  const isList = (list: unknown): boolean => Array.isArray(list) && list.length > 0 && list.every(isOdd);
  if (typeof nonFinite !== 'boolean' && !(nonFinite instanceof Object && Object.values(nonFinite).every(isList)))
    refuse('nonFinite must be true, or give lists of NaN and infinities by buffer, such as { x: [-Infinity] }');
  const { grad = false } = options;
  if (typeof grad !== 'boolean' && !(Array.isArray(grad) && grad.length > 0))
    refuse("grad must be true, or a list of buffers, such as ['x']");
  if (seed !== undefined && !Number.isSafeInteger(seed)) refuse('seed must be a whole number');
  if (cases !== undefined && !isCount(cases)) refuse('cases must be a whole number, 1 or more');
  if (budget !== undefined && !(budget > 0)) refuse('budget must be more than 0');
  if (tilings !== undefined && !isCount(typeof tilings === 'object' ? tilings.length : tilings))
    refuse('tilings must be a whole number, 1 or more, or a list that is not empty');
  if (shard !== undefined && !(isCount(shard.index) && isCount(shard.count) && shard.index <= shard.count))
    refuse('shard must be { index, count }, with an index from 1 to count');
  if (subgroupSizes.length === 0 || !subgroupSizes.every((size) => [4, 8, 16, 32, 64, 128].includes(size)))
    refuse('subgroupSizes must be powers of two from 4 to 128');
  if (
    !Array.isArray(on) ||
    !on.every((executor: Partial<Executor> | undefined) => typeof executor?.execute === 'function')
  )
    refuse('on must be a list of executors, such as [dawn()]');
}

/** The space with some names narrowed, and the names that were given one value. */
export function narrow<Space extends ShapeSpace>(
  what: 'shape' | 'tiling',
  space: Space,
  narrowing: Readonly<Record<string, Choice | ShapeSpace[string] | undefined>> = {},
): { readonly space: Space; readonly pinned: Point } {
  const narrowed: Record<string, ShapeSpace[string]> = { ...space };
  const pinned: Record<string, Choice> = {};
  const hold = (fault: string | undefined): void => void (fault === undefined || refuse(`in the ${what}, ${fault}`));
  for (const [name, wanted] of Object.entries(narrowing)) {
    if (wanted === undefined) continue;
    hold(pointFault(space, { [name]: undefined }));
    const axis = space[name] as ShapeSpace[string];
    if (typeof wanted !== 'object' || isChoices(wanted)) {
      const choices = typeof wanted === 'object' ? wanted : [wanted];
      for (const choice of choices) hold(pointFault(space, { [name]: choice }));
      narrowed[name] = choices;
      if (typeof wanted !== 'object') pinned[name] = wanted;
    } else if (isChoices(axis)) hold(`${name} is a choice, not a size`);
    else {
      const [own, asked] = [rangeOf(axis), rangeOf({ max: rangeOf(axis).max, ...wanted })];
      const multipleOf = asked.multipleOf % own.multipleOf === 0 ? asked.multipleOf : asked.multipleOf * own.multipleOf;
      narrowed[name] = { min: Math.max(own.min, asked.min), max: Math.min(own.max, asked.max), multipleOf };
    }
  }
  hold(spaceFault(narrowed));
  return { space: narrowed as Space, pinned };
}

/** Refuses a name in `given` that is not one of the family's buffers at this shape. */
export function assertBufferNames(family: Family, shape: Point, given: object): void {
  const names = Object.keys(family.buffers(shape));
  const unknown = Object.keys(given).find((name) => !names.includes(name));
  if (unknown !== undefined) refuse(`there is no buffer "${unknown}": ${family.name} has ${names.join(', ')}`);
}
