/** The maps and zips that describe an array, as a graph of steps, and their fusion into one formula. */
import type { Callee } from '../../free/trace.js';
import { capture, type Captured } from '../../shader/expressions/capture.js';
import { expOf } from '../../shader/expressions/exp.js';
import type { Exp } from '../../shader/expressions/exp-types.js';
import { placedAt, siteOf } from '../../shader/site.js';
import { placeholder, type Term } from '../../shader/term.js';
import { isArray } from '../../types/inspect.js';
import { array, type ArrayType, type Type, u32 } from '../../types/type.js';
import { DeviceBuffer } from '../device/buffer.js';
import { blamed, eagerly, invalidArgument } from '../error.js';
import { formulaOf } from './formula.js';
import type { Fusion } from './fused.js';
import { elementOf, type TypedArray } from './host-arrays.js';
import { type LateSite, lateSiteFor } from './late-site.js';

export type Data = TypedArray | DeviceBuffer<ArrayType>;

/** `apply` throws what was wrong with the step, or with one before it. `isOnDevice` says that it takes no host array. */
export type Derivation = {
  readonly depth: number;
  readonly isOnDevice: boolean;
  readonly site?: LateSite | undefined;
} & ({ readonly data: Data } | { readonly operands: readonly Derivation[]; readonly apply: () => Captured });

export function elementIn(data: Data): Type {
  const element = data instanceof DeviceBuffer ? (isArray(data.type) ? data.type.element : undefined) : elementOf(data);
  if (element !== undefined) return element;
  throw invalidArgument(
    'Elements come from a Float32Array, an Int32Array, a Uint32Array, a BigUint64Array or a buffer of an array.',
  );
}

export const typeOf = (data: Data): ArrayType => array(elementIn(data));

export const resultOf = (step: Derivation): Type => ('data' in step ? elementIn(step.data) : step.apply().type);

/** Every step that `last` depends on, once, each after its operands. */
export function stepsTo(last: Derivation): Derivation[] {
  const chain = [last];
  // Most are a chain of maps, which is in order already.
  for (let step = last; 'operands' in step && step.operands.length === 1;)
    chain.push((step = step.operands[0] as Derivation));
  if ('data' in (chain.at(-1) as Derivation)) return chain.reverse();
  const steps = new Set([last]);
  for (const step of steps) if ('operands' in step) for (const operand of step.operands) steps.add(operand);
  return [...steps].sort((a, b) => a.depth - b.depth);
}

function traced(operands: readonly Derivation[], f: Callee, callee: Callee, site: LateSite | undefined): Captured {
  const types = operands.map(resultOf);
  types.push(u32);
  return placedAt(site, () => {
    try {
      const captured = capture(types, f);
      if (captured !== undefined) return captured;
      throw invalidArgument('A map or a zip must return an expression, such as x.mul(2).');
    } catch (error) {
      throw blamed(siteOf(callee), error);
    }
  });
}

/** The user's function is called here, once. `callee` is the method that was given it. */
export function stepOver(operands: readonly Derivation[], f: Callee, callee: Callee): Derivation {
  const site = lateSiteFor(f, callee);
  const apply = eagerly(() => traced(operands, f, callee, site));
  const depth = operands.reduce((most, each) => Math.max(most, each.depth), 0) + 1;
  return { operands, apply, site, depth, isOnDevice: operands.every((each) => each.isOnDevice) };
}

/** The arrays that the steps take, and their formula. */
export function fuse(steps: readonly Derivation[]): Pick<Fusion, 'formula'> & { readonly inputs: Data[] } {
  const [inputs, parameters, index] = [[] as Data[], [] as Term[], placeholder(u32)];
  const values = new Map<Derivation, Exp>();
  for (const step of steps) {
    if ('data' in step && !inputs.includes(step.data)) {
      inputs.push(step.data);
      parameters.push(placeholder(elementIn(step.data)));
    }
    values.set(
      step,
      'data' in step
        ? expOf(parameters[inputs.indexOf(step.data)] as Term)
        : step.apply()(...step.operands.map((each) => values.get(each) as Exp), expOf(index)),
    );
  }
  parameters.push(index);
  return { inputs, formula: formulaOf((values.get(steps.at(-1) as Derivation) as Exp).term, parameters) };
}
