/** From a shape and a seed to a case, and a case to and from the form in which it is saved. */
import fc from 'fast-check';
import { describedIn, sizeOf } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import { completed, type Point } from '../../src/family/space.js';
import { thrownAt } from '../context.js';
import { assertBufferNames, type CommonOptions, refuse } from '../options.js';
import { seedFor } from '../random.js';
import type { SavedCase } from '../report.js';
import type { Case } from '../run/rig.js';
import { drawExactInputs } from './exact.js';
import { type Bytes, drawInputs, type Extreme } from './inputs.js';
import { mapValues } from '../../src/types/records.js';

/** How a case's inputs were made, so that they can be made again at a smaller shape. */
export interface Recipe {
  readonly seed: number;
  readonly exact: boolean;
  readonly repetitive: boolean;
  readonly extreme?: Extreme | undefined;
  readonly isBrief?: boolean;
  readonly endsInPeak?: boolean;
  /** Values that are tied to this very shape, such as real weights. */
  readonly given?: Readonly<Record<string, unknown>> | undefined;
}

/** The user's own arbitraries at a shape, as one, with the parameters that draw a recipe's value of it. */
export function ownInputs(
  { arbitraries = {} }: CommonOptions,
  shape: Point,
  { seed }: Recipe,
): {
  readonly arbitrary: fc.Arbitrary<Record<string, unknown>>;
  readonly parameters: { seed: number; numRuns: number; unbiased: boolean };
} {
  const arbitrary = fc.record(mapValues(arbitraries, (make) => make(shape)));
  return { arbitrary, parameters: { seed: seedFor(seed, 'own'), numRuns: 1, unbiased: true } };
}

export function inputsFor(family: Family, options: CommonOptions, shape: Point, recipe: Recipe): Bytes {
  const { arbitrary, parameters } = ownInputs(options, shape, recipe);
  const given = { ...fc.sample(arbitrary, parameters)[0], ...recipe.given };
  const { nonFinite } = recipe.extreme ?? {};
  assertBufferNames(family, shape, { ...given, ...(nonFinite === true ? {} : nonFinite) });
  const filling = { ...recipe, given };
  try {
    return recipe.exact ? drawExactInputs(family, shape, filling) : drawInputs(family.buffers(shape), filling);
  } catch (error) {
    return thrownAt(shape, error);
  }
}

/** The case as JSON, unless it is too large to keep. */
export function saveCase({ name }: Family, { shape, tiling, seed, inputs, extreme }: Case): SavedCase | undefined {
  if (Object.values(inputs).reduce((size, bytes) => size + bytes.length, 0) > 2 ** 20) return undefined;
  const encode = (bytes: Uint8Array): string => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
  const saved = { version: 1, family: name, shape, tiling, seed, inputs: mapValues(inputs, encode) } as const;
  return extreme === true ? { ...saved, extreme } : saved;
}

export function restoreCase(family: Family, saved: SavedCase, origin = 'a regression case'): Case {
  const { version, shape: savedShape, tiling: savedTiling, seed, inputs: encoded } = saved as Partial<SavedCase>;
  if (Number(version) > 1)
    refuse(`${origin} has version ${Number(version)}, and this isokernel reads version 1: upgrade it`);
  if (
    version !== 1 ||
    typeof savedShape !== 'object' ||
    typeof savedTiling !== 'object' ||
    typeof encoded !== 'object' ||
    typeof seed !== 'number'
  )
    return refuse(`${origin} is not a saved case of version 1`);
  // The family may have gained names since.
  const [shape, tiling] = [completed(family.shape, savedShape), completed(family.tiling, savedTiling)];
  const inputs = mapValues(encoded, (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0)));
  for (const [name, description] of describedIn(family.buffers(shape)))
    if (inputs[name] === undefined || ('length' in description && inputs[name].length !== sizeOf(description)))
      refuse(`${origin} no longer fits the buffer "${name}" of ${family.name}: remove it`);
  return { shape, tiling, seed, inputs, extreme: saved.extreme };
}
