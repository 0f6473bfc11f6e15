/**
 * From a place to an address that never leaves its variable. An index that range analysis puts in bounds costs
 * nothing. Any other costs one instruction: a clamp for a load, and a guard for a store. Guarding loads too would need
 * their registers zeroed first, which makes a tight matmul spill.
 */
import type { Id, Place, Step } from '../../../src/ir/statement.js';
import { partCount, partType } from '../../../src/types/inspect.js';
import { layoutOf, offsetOf } from '../../../src/types/layout.js';
import type { Type } from '../../../src/types/type.js';
import type { Operand } from '../code.js';
import { fixedIndex, type Index, lastWord } from './indices.js';
import { type Address, alignmentOf, offsetBy, type Pointer } from './memory.js';
import type { Printer } from '../printer.js';
import { both, choose, inRegister, nth } from '../values.js';

/** Evenly spaced elements. */
export interface Elements {
  readonly address: Address;
  readonly stride: number;
  readonly length: number | Operand;
}

export type Intent = 'read' | 'write';

/** The address of an element, right whenever the index is in bounds. */
export function addressOf({ code, integers }: Printer, { address, stride, length }: Elements, index: Index): Address {
  const known = integers.constant(index.operand);
  if (known !== undefined && known * stride < 2 ** 31) return offsetBy(address, known * stride);
  const align = alignmentOf(stride * index.multiple, address.align);
  if (address.space === 'shared') {
    const sum = integers.add(inRegister(code, 'u32', address.base), integers.scale(index.operand, stride));
    const { base = sum, offset } = integers.split(sum);
    return { ...address, base: inRegister(code, 'u32', base), offset: address.offset + offset, align };
  }
  // The index is `base + offset` modulo 2^32. If it is in bounds and below `reach`, then `base`, read as an i32, is
  // exactly the index less the offset: so the offset can move into the instruction even when the sum wraps.
  const { base, offset } = integers.split(index.operand);
  const reach = Math.min(index.max + 1, typeof length === 'number' ? length : 2 ** 32 / stride);
  const folds = base !== undefined && reach - Math.min(offset, 0) <= 2 ** 31 && Math.abs(offset * stride) < 2 ** 23;
  const start = inRegister(code, 'u64', address.base);
  const distance = folds
    ? code.pure('b64', 'mul.wide.s32', base, `${stride}`)
    : code.pure('b64', 'mul.wide.u32', inRegister(code, 'u32', index.operand), `${stride}`);
  return {
    ...address,
    base: code.pure('b64', 'add.s64', start, distance),
    offset: address.offset + (folds ? offset * stride : 0),
    align,
  };
}

/** The last index to load from. A buffer may turn out to have none, and then some spare zeros stand in for it. */
function clamping(
  { code, storage }: Printer,
  { address, stride }: Elements,
  end: number | Operand,
  span: number,
): { last: Operand; address: Address } {
  if (typeof end === 'number') return { last: `${end - span}`, address };
  const spare = code.pure('b64', 'sub.s64', storage.spare(stride * span), `${address.offset}`);
  return {
    last: code.pure('b32', 'sub.s32', code.pure('b32', 'max.u32', end, `${span}`), `${span}`),
    address: { ...address, base: choose(code, 'u64', code.pure('pred', 'setp.eq.u32', end, '0'), spare, address.base) },
  };
}

/** The address of `span` elements, at an index that is a multiple of `span`. */
export function elementAt(printer: Printer, elements: Elements, index: Index, intent: Intent, span = 1): Address {
  const { code, integers, kernel } = printer;
  const { length } = elements;
  const end = typeof length === 'number' ? length - (length % span) : integers.roundDown(length, span);
  if (kernel.unchecked === true || index.inBounds === true || (typeof end === 'number' && index.max < end))
    return addressOf(printer, elements, index);
  if (intent === 'read' && end !== 0) {
    const { last, address } = clamping(printer, elements, end, span);
    const max = Math.min(index.max, typeof end === 'number' ? end - span : lastWord);
    const operand = code.pure('b32', 'min.u32', index.operand, last);
    return addressOf(printer, { ...elements, address }, { operand, max, multiple: span });
  }
  const inside = code.pure('pred', 'setp.lt.u32', index.operand, `${end}`);
  return { ...addressOf(printer, elements, index), guard: both(code, elements.address.guard, inside) };
}

export const elementsOf = ({ type, address, length }: Pointer): Elements => ({
  address,
  stride: layoutOf(type).stride,
  length: partCount(type) ?? length ?? 0,
});

export const indexOfStep = (printer: Printer, step: Step, array?: Place): Index =>
  'member' in step ? fixedIndex(step.member) : printer.index(step.index, array);

export function pointerTo(printer: Printer, { root, path }: Place, intent: Intent): Pointer {
  const memory = printer.storage.memoryOf(root);
  const isTable = typeof memory === 'function';
  let pointer = isTable ? memory(indexOfStep(printer, nth(path, 0))) : memory;
  for (let depth = isTable ? 1 : 0; depth < path.length; depth++) {
    const step = nth(path, depth);
    const isFixed = 'member' in step && partCount(pointer.type) !== undefined;
    const address = isFixed
      ? offsetBy(pointer.address, offsetOf(pointer.type, step.member))
      : elementAt(
          printer,
          elementsOf(pointer),
          indexOfStep(printer, step, { root, path: path.slice(0, depth) }),
          intent,
        );
    pointer = { ...pointer, address, type: partType(pointer.type, 'member' in step ? step.member : 0) as Type };
  }
  return pointer;
}

/** A place that ends in an index, as the array and that index. */
export function arrayAt(
  printer: Printer,
  { root, path }: Place,
  intent: Intent,
): { readonly elements: Elements; readonly element: Type; readonly index: Index } {
  const array = pointerTo(printer, { root, path: path.slice(0, -1) }, intent);
  const { index: id } = nth(path, path.length - 1) as { readonly index: Id };
  return { elements: elementsOf(array), element: partType(array.type) as Type, index: printer.index(id) };
}
