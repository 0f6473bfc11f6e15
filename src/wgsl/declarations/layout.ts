/** The binding layout of a shader that could not be read, so that WebGPU can still run its text. */
import type { FnElem, GlobalVarElem } from 'wesl/core';
import type { BindingSlot } from '../../ir/kernel.js';

import { array } from '../../types/type.js';
import { moduleContext } from '../context.js';
import { type Declaration, type Declarations, slotOf } from './declarations.js';
import { attributeOf, nameOf, nodesIn } from '../syntax/parse.js';
import { attempt } from '../refusal.js';

export const resourcesOf = ({ byName }: Declarations): GlobalVarElem[] =>
  [...byName.values()].filter(
    (node): node is GlobalVarElem => node.kind === 'gvar' && attributeOf(node, 'binding') !== undefined,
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
    .filter((node) => reached?.has(node) ?? true)
    .map((node) => slotFor(declarations, node));
  if (!slots.every((slot) => slot !== undefined)) return undefined;
  return slots.sort((a, b) => a.group - b.group || a.binding - b.binding);
}
