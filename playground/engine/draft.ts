/** A first case file for a pasted shader: a 32 by 32 problem, or 1024 long, for its author to correct. */
import type { BindingSlot, Type } from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { kernelError } from '../../src/gpu/error.js';
import { isRuntimeSized, isStruct, partCount, partType } from '../../src/types/inspect.js';
import { shaderFile } from './protocol.js';
import { showCase } from './show-case.js';

/** Whole numbers in a uniform are most often sizes. */
function settingOf(type: Type, size: number): unknown {
  if (isStruct(type)) return Object.fromEntries(type.fields.map((field) => [field.name, settingOf(field.type, size)]));
  const part = partType(type);
  if (part !== undefined) return Array.from({ length: partCount(type) ?? 0 }, () => settingOf(part, size));
  return type === 'u32' || type === 'i32' ? size : 1;
}

function contentsOf(slot: BindingSlot, size: number): unknown {
  if (slot.space === 'sampler')
    return { filter: 'nearest', ...(slot.sampling === 'comparison' && { compare: 'less' }) };
  if (slot.space === 'texture')
    return { width: 32, height: slot.dimension === '1d' ? 1 : 32, texels: slot.access === 'read' ? 'random' : 'zeros' };
  if (slot.space === 'uniform') return settingOf(slot.type, size);
  return `${JSON.stringify(slot.type).includes('atomic') ? 'zeros' : 'random'}${isRuntimeSized(slot.type) ? ':1024' : ''}`;
}

export function draftCase(shader: string): string {
  const { reading, bindings = [] } = readWgsl(shader, { file: shaderFile });
  if (reading._tag === 'Left') throw kernelError('refused', shaderFile, reading.left);
  const [x, y] = reading.right.workgroup;
  const size = y === 1 ? 1024 : 32;
  return showCase({
    workgroups: [Math.ceil(size / x), y === 1 ? 1 : Math.ceil(size / y)],
    buffers: Object.fromEntries(bindings.map((slot) => [slot.name, contentsOf(slot, size)])),
  });
}
