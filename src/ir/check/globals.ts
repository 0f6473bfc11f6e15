/** Checks a kernel's bindings, shared variables and tables. */
import {
  containsType,
  isArray,
  isAtomic,
  isFragment,
  isHostShareable,
  isRuntimeSized,
  isStruct,
  dimensionsOf,
  showType,
} from '../../types/inspect.js';
import type { Numeric, Type } from '../../types/type.js';
import type { Binding, BufferSlot, Global, Table, TextureSlot } from '../kernel.js';
import { expectCount, nameOf, refuse } from './refusal.js';
import { checkArrayLengths, checkConstant, checkType, checkValueType } from './types.js';

/** WebGPU's `maxBindingsPerBindGroup`. */
const bindingsInGroup = 1000;

/** How many slots a binding takes. */
export const slotCount = (binding: Binding): number => (binding as BufferSlot).count ?? 1;

function checkBuffer({ space, type, access, name }: BufferSlot): void {
  checkType(type);
  if (!isHostShareable(type))
    refuse(`'${name}' is ${showType(type)}, but a buffer holds no bool or fragment: use u32 or an array`);
  if (space === 'uniform') {
    if (access !== 'read') refuse(`The uniform '${name}' cannot be written: make it a storage buffer`);
    if (isRuntimeSized(type))
      refuse(`The uniform '${name}' needs a fixed size: give a length, or make it a storage buffer`);
    checkArrayLengths(type);
  }
  if (access === 'read' && containsType(type, isAtomic))
    refuse(`'${name}' holds atomics, so it must be a writable storage buffer`);
}

function checkTable(table: Table): void {
  const { values } = table;
  let next = 0;
  const take = (type: Type): void => {
    if (isArray(type)) for (let i = 0; i < (type.length ?? 0); i++) take(type.element);
    else if (isStruct(type)) for (const field of type.fields) take(field.type);
    else {
      const { scalar, rows, columns } = dimensionsOf(type as Numeric);
      for (const value of values.slice(next, (next += rows * columns))) checkConstant(scalar, value);
    }
  };
  take(table.type);
  if (next !== values.length) refuse(`${nameOf(table, 'A table')} needs ${next} scalars, and has ${values.length}`);
}

/** `taken` holds the name of the binding that has each name and slot so far. */
function claimSlots(binding: Binding, taken: Map<string | number, string>): void {
  const { name, group } = binding;
  expectCount(`The group of '${name}'`, group, 0, 255);
  expectCount(`The number of buffers in '${name}'`, slotCount(binding), 1, bindingsInGroup);
  expectCount(`The binding of '${name}'`, binding.binding, 0, bindingsInGroup - slotCount(binding));
  if (taken.has(name)) refuse(`Two bindings are called '${name}': rename one`);
  taken.set(name, name);
  for (let slot = binding.binding; slot < binding.binding + slotCount(binding); slot++) {
    const other = taken.get(group * bindingsInGroup + slot);
    if (other !== undefined)
      refuse(`'${other}' and '${name}' are both at group ${group}, binding ${slot}: move one of them`);
    taken.set(group * bindingsInGroup + slot, name);
  }
}

export function checkGlobal(
  global: Global,
  taken: Map<string | number, string>,
  checkTexture?: (texture: TextureSlot) => void,
): void {
  if ('binding' in global) {
    claimSlots(global, taken);
    if (global.space === 'texture') checkTexture?.(global);
    else if (global.space !== 'sampler') checkBuffer(global);
    return;
  }
  if (global.space === 'workgroup') {
    // Lengths need no check: an array that is too long for WGSL is also over any WebGPU device's workgroupMemory limit.
    checkType(global.type);
    if (isRuntimeSized(global.type))
      refuse(`Workgroup memory needs a fixed size: give ${showType(global.type)} a length`);
  } else checkValueType(global.type);
  if (global.space !== 'private' && containsType(global.type, isFragment))
    refuse(`A fragment cannot be in ${global.space} memory: store it to an array`);
  if (global.space === 'constant') checkTable(global);
}
