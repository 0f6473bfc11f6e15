/** Makes a `Kernel` from bindings and a shader. */
import { callback } from '../free/free.js';
import type { Binding, BufferSlot, Hints, Kernel, Slot } from '../ir/kernel.js';
import { rootType } from '../ir/traversal/walk.js';
import type { Type } from '../types/type.js';
import { addressOf } from './statements/address.js';
import type { Bindings, Handles } from './bindings.js';
import { Builder } from './builder.js';
import { expAt } from './expressions/exp.js';
import type { ShaderBlock } from './program.js';
import { Ref } from './statements/ref.js';
import { siteOf } from './site.js';
import { placeholder, type Term } from './term.js';
import { watched } from './slips/watch.js';

/** What a kernel is, besides its body. */
export interface KernelOptions<B extends Bindings> {
  /** For messages and profiles. */
  readonly name?: string;
  /** Invocations in a workgroup, along one to three axes. */
  readonly workgroup: readonly [number, number?, number?];
  readonly bindings: B;
  readonly hints?: Hints;
  /** Lets back ends leave out bounds guards. Any access out of bounds is then a finding, and on a GPU may corrupt memory. */
  readonly unchecked?: boolean;
  /** Says that a workgroup waits for an earlier one, which only devices with `forwardProgress` allow. */
  readonly waitsOnWorkgroups?: boolean;
}

type Numbered = Bindings[string] & Slot;

/** Gives each binding its group and number. Those that name a number keep it, and the rest fill the gaps in order. */
function numbered(bindings: Bindings): Numbered[] {
  const taken = new Set<string>();
  const slots = (declared: Bindings[string], first: number): string[] =>
    Array.from(
      { length: (declared as { count?: number }).count ?? 1 },
      (_, i) => `${declared.group ?? 0} ${first + i}`,
    );
  for (const [name, declared] of Object.entries(bindings)) {
    if ((declared as Partial<typeof declared> | undefined)?.space === undefined)
      throw new TypeError(
        `Binding "${name}" must be made by input, output, inout, uniform, sampledTexture, storageTexture or sampler.`,
      );
    if (declared.binding !== undefined) for (const slot of slots(declared, declared.binding)) taken.add(slot);
  }
  return Object.entries(bindings).map(([name, declared]) => {
    let binding = declared.binding ?? 0;
    while (declared.binding === undefined && slots(declared, binding).some((slot) => taken.has(slot))) binding++;
    for (const slot of slots(declared, binding)) taken.add(slot);
    return { ...declared, name, group: declared.group ?? 0, binding };
  });
}

/** What a body gets for each binding, around the term that `declare` gives for it. */
function handlesAt<B extends Bindings>(bindings: B, declare: (binding: Slot, type: Type) => Term): Handles<B> {
  const handles = numbered(bindings).map(({ handleOf, ...binding }) => {
    const root = declare(binding, rootType(binding as Binding) ?? 'bool');
    const isInput = (binding as BufferSlot).access === 'read';
    return [binding.name, handleOf?.(root) ?? (isInput ? expAt(addressOf(root)) : new Ref(addressOf(root)))];
  });
  return Object.fromEntries(handles) as Handles<B>;
}

/** What a kernel's body gets for its bindings. Each is rooted at a `placeholder` with the binding's name for its `label`. */
export const handlesOf = <const B extends Bindings>(bindings: B): Handles<B> =>
  handlesAt(bindings, ({ name }, type) => placeholder(type, name));

/**
 * Folds a shader into a kernel, calling `body` once. Faults in it are not thrown here: the checker reports them,
 * with their lines, when the kernel is loaded or printed, or given to `checkKernel`.
 */
export function kernel<const B extends Bindings>(
  options: KernelOptions<B>,
  body: (bindings: Handles<B>) => ShaderBlock<unknown>,
): Kernel<B> {
  const { name = 'kernel', bindings, hints, unchecked, waitsOnWorkgroups } = options;
  if (!Array.isArray(options.workgroup))
    throw new TypeError('A kernel needs a workgroup size, such as { workgroup: [64] }.');
  const [x, y = 1, z = 1] = options.workgroup as KernelOptions<B>['workgroup'];
  const at = siteOf(kernel);
  const [built, slips] = watched(body, (watch) => {
    const builder = new Builder([x, y, z], watch);
    const handles = handlesAt(bindings, (binding, type) => builder.declare(binding, type));
    watch.latest = { at };
    const statements = builder.block(() => callback(() => body(handles), body));
    const { globals, functions, prologue } = builder;
    return { globals, functions, body: prologue.length === 0 ? statements : [...prologue, ...statements] };
  });
  return {
    name,
    workgroup: [x, y, z],
    ...built,
    at,
    ...(slips.length !== 0 && { slips }),
    ...(hints !== undefined && { hints }),
    ...(unchecked === true && { unchecked }),
    ...(waitsOnWorkgroups === true && { waitsOnWorkgroups }),
  };
}
