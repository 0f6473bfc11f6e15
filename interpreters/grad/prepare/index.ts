/** From any source to the form that both modes differentiate, and the names of the buffers that have derivatives. */
import { bindingsOf, checkKernel, gpuError, type Kernel, type Source } from '../../../src/index.js';
import { effectsOf, type Id, kernelError, optimise, placesOf, showType, walk, withoutTiles } from '../../ir/index.js';
import { hasAtomics, hasFloats } from '../floats.js';
import { activityOf } from './activity.js';
import { scalarised } from './scalars.js';
import { structured } from './structure.js';
import { forwardStores } from './variables.js';

export function checked(source: Source): Kernel {
  if ('text' in source) {
    if (source.reading._tag === 'Left') throw kernelError('refused', source.name, source.reading.left);
    return checked(source.reading.right);
  }
  const faults = checkKernel(source).filter(({ warning }) => warning !== true);
  if (faults.length > 0) throw kernelError('refused', source.name, faults);
  return source;
}

/** The variables and buffers that the kernel's entry point changes. */
export function writtenBy(kernel: Kernel): Set<Id> {
  const written = new Set<Id>();
  walk(kernel.body, (statement) => {
    if (effectsOf(statement).effect === 'write' || (statement.kind === 'atomic' && statement.op !== 'load'))
      for (const { root } of placesOf(statement)) written.add(root);
  });
  return written;
}

/** A buffer that nothing writes is read-only, whatever it was declared as, and so can be read again. */
export function withLeastAccess(kernel: Kernel): Kernel {
  const written = writtenBy(kernel);
  const globals = kernel.globals.map((global) =>
    global.space !== 'storage'
      ? global
      : ({ ...global, access: written.has(global.id) || hasAtomics(global.type) ? 'read-write' : 'read' } as const),
  );
  return { ...kernel, globals };
}

const simplified = new WeakMap<Source, Kernel>();

export function simplify(source: Source): Kernel {
  const kernel =
    simplified.get(source) ?? optimise(withLeastAccess(forwardStores(structured(withoutTiles(checked(source))))));
  simplified.set(source, kernel);
  return kernel;
}

export function rootsNamed(kernel: Kernel, names: readonly string[]): Id[] {
  const bindings = bindingsOf(kernel);
  return names.map((name) => {
    const binding = bindings.find((each) => each.name === name);
    if (binding !== undefined && 'type' in binding && hasFloats(binding.type)) return binding.id;
    const fault =
      binding === undefined
        ? `has no binding "${name}". Its bindings are: ${bindings.map((each) => each.name).join(', ')}`
        : `has no gradient for "${name}", which is ${'type' in binding ? showType(binding.type) : `a ${binding.space}`}: only buffers of floats have one`;
    throw gpuError('binding', `Kernel "${kernel.name}" ${fault}.`);
  });
}

export function prepare(source: Source, names: readonly string[]): { kernel: Kernel; active: ReadonlySet<Id> } {
  const simple = simplify(source);
  const named = rootsNamed(simple, names);
  const { active, refuseFaults } = activityOf(simple, named);
  refuseFaults();
  const kernel = optimise(scalarised(simple, active));
  return { kernel, active: activityOf(kernel, named).active };
}
