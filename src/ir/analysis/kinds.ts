/** The one table of what each kind of statement reads and does, and of which invocations take part in it. */
import type { Statement, StatementOf } from '../statement.js';

/** What a statement does besides defining a value. Later versions may add members to either union. */
export interface Effects {
  /**
   * - `none`: its value follows from its operands, read-only resources and the invocation's ids.
   * - `read`: it only reads, from memory or from other invocations.
   * - `write`, `atomic`: it changes memory.
   * - `order`: it waits, or orders accesses to memory.
   * - `control`: it declares a variable, jumps, or runs its blocks.
   * - `call`: it does what its callee does.
   * - `report`: it tells the host something.
   */
  readonly effect: 'none' | 'read' | 'write' | 'atomic' | 'order' | 'control' | 'call' | 'report';
  /** Who takes part: the `active` invocations of a subgroup, or all of a `subgroup` or a `workgroup`. Absent for one alone. */
  readonly scope?: 'active' | 'subgroup' | 'workgroup';
}

interface Kind<K extends Statement['kind']> extends Effects {
  /** The fields that hold values: an id, a list of ids, or a place with indices. */
  readonly operands: readonly (keyof StatementOf<K>)[];
}

export const kinds = {
  constant: { effect: 'none', operands: [] },
  builtin: { effect: 'none', operands: [] },
  apply: { effect: 'none', operands: ['args'] },
  member: { effect: 'none', operands: ['of'] },
  length: { effect: 'none', operands: ['place'] },
  textureSize: { effect: 'none', operands: ['level'] },
  textureSample: { effect: 'none', operands: ['coordinates', 'layer', 'level', 'gradients', 'reference'] },
  load: { effect: 'read', operands: ['place'] },
  textureLoad: { effect: 'read', operands: ['coordinates', 'layer', 'level', 'sample'] },
  subgroup: { scope: 'active', effect: 'read', operands: ['args'] },
  fragmentLoad: { scope: 'subgroup', effect: 'read', operands: ['place', 'stride'] },
  fragmentMultiply: { scope: 'subgroup', effect: 'read', operands: ['left', 'right', 'addend'] },
  fragmentStore: { scope: 'subgroup', effect: 'write', operands: ['place', 'stride', 'value'] },
  store: { effect: 'write', operands: ['place', 'value'] },
  textureStore: { effect: 'write', operands: ['coordinates', 'layer', 'value'] },
  copyAsync: { effect: 'write', operands: ['to', 'from', 'valid'] },
  atomic: { effect: 'atomic', operands: ['place', 'args'] },
  commitCopies: { effect: 'order', operands: [] },
  waitCopies: { effect: 'order', operands: [] },
  barrier: { scope: 'workgroup', effect: 'order', operands: [] },
  uniformLoad: { scope: 'workgroup', effect: 'order', operands: ['place'] },
  tileProduct: { scope: 'workgroup', effect: 'order', operands: ['left', 'right', 'addend'] },
  tileWait: { scope: 'workgroup', effect: 'order', operands: ['sums'] },
  tileLoad: { scope: 'workgroup', effect: 'order', operands: ['place', 'extents', 'strides', 'corner', 'to'] },
  tileStore: { scope: 'workgroup', effect: 'write', operands: ['place', 'extents', 'strides', 'corner', 'values'] },
  variable: { effect: 'control', operands: ['initial'] },
  if: { effect: 'control', operands: ['condition'] },
  switch: { effect: 'control', operands: ['selector'] },
  loop: { effect: 'control', operands: ['breakIf'] },
  for: { effect: 'control', operands: ['from', 'to', 'step'] },
  block: { effect: 'control', operands: [] },
  break: { effect: 'control', operands: [] },
  continue: { effect: 'control', operands: [] },
  return: { effect: 'control', operands: ['value'] },
  call: { effect: 'call', operands: ['args'] },
  print: { effect: 'report', operands: ['args'] },
  assert: { effect: 'report', operands: ['condition'] },
} as const satisfies { readonly [K in Statement['kind']]: Kind<K> };
