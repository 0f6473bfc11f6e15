/** A family as a target. `run` and `emit` need one shape and one tiling: the user's, filled in from the family's defaults. */
import { inputsFor } from '../../laws/cases/draw.js';
import { settleShape } from '../../laws/cases/shapes.js';
import { bothModes, bufferIn, resultsIn, reverseOf, sourcesIn, withUniformBuffers } from '../../laws/gradient/modes.js';
import { execute } from '../../laws/run/execute.js';
import { describedIn, roleOf, sizeOf, typeOf, writableIn } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import { sourcesOf } from '../../src/family/rehearse.js';
import { isChoices, type Point, pointFault, showPoint } from '../../src/family/space.js';
import { pickTiling, possibleTilings } from '../../src/family/tilings.js';
import { fromBody } from '../../src/free/free.js';
import type { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import { assertWithin } from '../../src/gpu/executor/validate.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { hashKernel } from '../../src/ir/json/hash.js';
import { isWgsl, type Source } from '../../src/ir/source.js';
import { runtimeLength } from '../../src/types/layout.js';
import { mapValues } from '../../src/types/records.js';
import { InputError, type Subject } from '../../laws/target.js';
import { gradientsOfSum, namesFor } from '../grad.js';
import type { Output, Outputs, Target, TargetOptions } from '../target.js';

const DEFAULT_SIZE = 64;

function shapeOf(family: Family, pinned: Point, abilities: Abilities): Point {
  const defaults = mapValues(family.shape, (axis) => (isChoices(axis) ? axis[0] : DEFAULT_SIZE));
  const shape = settleShape({ family, pinned }, { ...defaults, ...family.typical?.(abilities) } as Point);
  if (shape !== undefined) return shape;
  const tried = Object.keys(pinned).length === 0 ? 'its default shape' : showPoint(pinned);
  throw new InputError(
    `${family.name} does not accept ${tried}. Give --shape with ${Object.keys(family.shape).join(', ')}.`,
  );
}

function tilingOf(family: Family, shape: Point, pinned: Point, abilities: Abilities): Point {
  const preferred = { ...pickTiling(family, shape, abilities), ...pinned };
  if (family.impossible?.(shape, preferred, abilities) === undefined) return preferred;
  const tiling = mapValues(family.tiling, (choices, name) => (pinned[name] === undefined ? choices : [pinned[name]]));
  const narrowed = { ...family, tiling, shortlist: () => [] };
  return possibleTilings(narrowed, shape, abilities).next().value ?? pickTiling(family, shape, abilities, preferred);
}

/** The family, with a program that also gives the gradients of the sum of its outputs. */
function differentiated(plain: Family, grad: TargetOptions['grad'], onGradients: (gradients: Outputs) => void): Family {
  if (grad === undefined) return plain;
  const family = withUniformBuffers(plain);
  return {
    ...family,
    *program(device, buffers, shape, tiling) {
      const [described, call] = [family.buffers(shape), { family, buffers, shape, tiling }];
      const roles = { sources: namesFor(grad, sourcesIn(described)), results: resultsIn(described) };
      const bufferOf = (name: string): DeviceBuffer => bufferIn(call, name);
      onGradients(yield* gradientsOfSum(device, bufferOf, roles, (seeds) => reverseOf(device, call, seeds)));
    },
  };
}

export function familyTarget(
  family: Family,
  options: TargetOptions,
  { at, own = {} }: Pick<Subject, 'at' | 'own'> = {},
): Target {
  for (const part of ['shape', 'tiling'] as const) {
    const fault = pointFault(family[part], options[part]);
    if (fault !== undefined) throw new InputError(`--${part} does not suit ${family.name}: ${fault}.`);
  }
  function choose(abilities: Abilities): { shape: Point; tiling: Point } {
    const shape = shapeOf(family, { ...options.shape, ...at?.shape }, abilities);
    return { shape, tiling: tilingOf(family, shape, options.tiling, abilities) };
  }
  return {
    name: family.name,
    accept: own.accept,
    subjects: () => [
      at === undefined
        ? { family, shape: options.shape, own }
        : { family, at: { ...at, shape: { ...options.shape, ...at.shape } } },
    ],
    whole: (abilities) => ({ family, ...choose(abilities), pinned: { ...options.shape, ...at?.shape } }),
    async sources(abilities) {
      const { shape, tiling } = choose(abilities);
      const plain = await sourcesOf(family, shape, tiling, abilities);
      if (options.grad === undefined) return plain;
      const both = bothModes(family, namesFor(options.grad, sourcesIn(family.buffers(shape))));
      const all = await sourcesOf(both, shape, tiling, abilities);
      const keyOf = (source: Source): unknown => (isWgsl(source) ? source.text : hashKernel(source));
      const distinct = new Map(all.map((source) => [keyOf(source), source]));
      for (const source of plain) distinct.delete(keyOf(source));
      return [...distinct.values()];
    },
    run: (device, onReady) =>
      fromBody(function* () {
        const { shape, tiling } = choose(device.abilities);
        const descriptions = family.buffers(shape);
        // The executor would refuse it too, but only after it had been filled.
        for (const [name, description] of describedIn(descriptions))
          assertWithin(device.abilities.limits, 'bufferSize', sizeOf(description), `The size of ${name}`);
        onReady?.(
          Object.fromEntries(writableIn(descriptions).map(([name, description]) => [name, typeOf(description)])),
        );
        const recipe = { seed: options.seed, exact: false, repetitive: false, given: at?.inputs };
        const inputs = inputsFor(family, own, shape, recipe);
        // The laws start an output as sentinels. A user who runs a kernel expects what a new buffer holds.
        for (const [name, description] of describedIn(descriptions))
          if (roleOf(description) === 'output') inputs[name]?.fill(0);
        let gradients: Outputs | undefined;
        const whole = differentiated(family, options.grad, (given) => (gradients = given));
        const results = yield* execute(device, whole, shape, tiling, inputs);
        const outputs: Record<string, Output> = {};
        for (const [name, description] of describedIn(descriptions)) {
          const [type, bytes] = [typeOf(description), results[name]];
          if (bytes === undefined) continue;
          const columns = 'columns' in description ? (description.columns ?? 0) : 0;
          const rows = runtimeLength(type, bytes.length) / columns;
          outputs[name] = { type, bytes, ...(Number.isInteger(rows) && { shape: [rows, columns] }) };
        }
        return { outputs, gradients };
      }),
  };
}
