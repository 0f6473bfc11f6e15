/** A shader's binding layout: of its reading or, so that WebGPU can still run its text, of one that could not be read. */
import type { FnElem, GlobalVarElem } from 'wesl/core';
import { type BindingSlot, bindingsOf, type Global, isBinding, type Kernel } from '../../ir/kernel.js';
import type { Id } from '../../ir/statement.js';
import { walkKernel } from '../../ir/traversal/walk.js';
import { array } from '../../types/type.js';
import { moduleContext } from '../context.js';
import { type Declaration, type Declarations, slotOf } from './declarations.js';
import { attributeOf, nameOf, nodesIn } from '../syntax/parse.js';
import { attempt, refuse } from '../refusal.js';

const isImmediate = ({ template }: GlobalVarElem): boolean => template?.[0]?.name === 'immediate';

/** The samplers that read a texture of integers or depths without comparing. WebGPU lets none of them filter. */
function unfiltered(kernel: Kernel): Set<Id> {
  const [globals, found] = [new Map(kernel.globals.map((global) => [global.id, global])), new Set<Id>()];
  walkKernel(kernel, (each) => {
    if (each.kind !== 'textureSample' || each.reference !== undefined) return;
    const texture = globals.get(each.texture);
    if (texture?.space === 'texture' && (texture.depth === true || texture.texel !== 'f32')) found.add(each.sampler);
  });
  return found;
}

/** The kernel with its bindings first, by group and binding, and its immediate after those, at a free binding. */
export function withLayout(kernel: Kernel): Kernel {
  const [all, samplers] = [bindingsOf(kernel), unfiltered(kernel)];
  const [immediate, second] = all.filter((slot) => 'immediate' in slot);
  if (second?.at !== undefined) refuse(second.at, 'an entry point can use only one immediate var');
  const bound = all
    .filter((slot) => slot !== immediate)
    .sort((a, b) => a.group - b.group || a.binding - b.binding)
    .map((slot) => (samplers.has(slot.id) ? { ...slot, sampling: 'non-filtering' as const } : slot));
  const binding = bound.reduce((free, slot) => (slot.group === 0 && slot.binding === free ? free + 1 : free), 0);
  const last: Global[] = immediate === undefined ? [] : [{ ...immediate, binding }];
  return { ...kernel, globals: [...bound, ...last, ...kernel.globals.filter((global) => !isBinding(global))] };
}

export const resourcesOf = ({ byName }: Declarations): GlobalVarElem[] =>
  [...byName.values()].filter(
    (node): node is GlobalVarElem =>
      node.kind === 'gvar' && (attributeOf(node, 'binding') !== undefined || isImmediate(node)),
  );

/** The declarations that a function names, at any remove. A local name that hides one still counts. */
function reachableFrom({ byName }: Declarations, entry: FnElem): Set<Declaration> {
  const reached = new Set<Declaration>([entry]);
  for (const declaration of reached)
    for (const node of nodesIn(declaration)) {
      const next = node.kind === 'ref' || node.kind === 'type' ? byName.get(nameOf(node)) : undefined;
      if (next !== undefined) reached.add(next);
    }
  return reached;
}

export function slotFor(declarations: Declarations, node: GlobalVarElem): BindingSlot | undefined {
  attempt(() => declarations.meaningOf(node));
  const exact = declarations.bindings.get(node);
  if (exact !== undefined) return exact;
  // A buffer whose type we cannot read is still bound as words.
  const [space, access] = (node.template ?? []).map(({ name }) => name);
  const slot = attempt(() => slotOf(moduleContext(declarations.module), node));
  if (slot === undefined || (space !== 'storage' && space !== 'uniform')) return undefined;
  return { ...slot, space, type: array('u32'), access: access === 'read_write' ? 'read-write' : 'read' };
}

/** Without an `entry`, as when the parser lost it, every resource counts as used. */
export function guessLayout(declarations: Declarations, entry: FnElem | undefined): BindingSlot[] | undefined {
  const reached = entry === undefined ? undefined : reachableFrom(declarations, entry);
  const slots = resourcesOf(declarations)
    .filter((node) => !isImmediate(node) && (reached?.has(node) ?? true))
    .map((node) => slotFor(declarations, node));
  if (!slots.every((slot) => slot !== undefined)) return undefined;
  return slots.sort((a, b) => a.group - b.group || a.binding - b.binding);
}
