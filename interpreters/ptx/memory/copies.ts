/**
 * Async copies as `cp.async`, in the widest pieces that divide the copy. The hardware fills with zeros what lies past
 * the valid length or the end of the source. A copy that turns out misaligned, or that hangs over the source's end, takes
 * a detour through the narrowest pieces or plain loads and stores.
 */
import type { CopyAsync } from '../../../src/ir/statement.js';
import { range } from '../../../src/types/inspect.js';
import type { Type } from '../../../src/types/type.js';
import type { Operand } from '../code.js';
import type { Index } from './indices.js';
import { type Address, alignmentOf, bracket, load, offsetBy, store } from './memory.js';
import { addressOf, arrayAt, type Elements } from './pointers.js';
import type { Printer } from '../printer.js';
import { both, choose, inRegister, leavesOf } from '../values.js';

const narrowest = 4;

interface Copy {
  readonly to: Address;
  readonly from: Address;
  readonly element: Type;
  readonly count: number;
  readonly strides: { readonly to: number; readonly from: number };
  /** How many elements to read, up to `count`; absent if all. */
  readonly valid?: Operand;
  /** Present if it reads all of them or none, and then says which. */
  readonly reads?: Operand;
  readonly cache: CopyAsync['cache'];
}

/** How many elements the source has from the index on, unless that is known to be `count` or more. */
const leftIn = ({ code }: Printer, { length }: Elements, index: Index, count: number): Operand | undefined =>
  typeof length === 'number' && index.max + count <= length
    ? undefined
    : code.pure('b32', 'sub.s32', `${length}`, code.pure('b32', 'min.u32', index.operand, `${length}`));

function validCount(printer: Printer, { valid, count }: CopyAsync, left: Operand | undefined): Operand | undefined {
  const { code, kernel } = printer;
  const limits = valid === undefined ? [] : [printer.scalar(valid)];
  if (kernel.unchecked !== true && left !== undefined) limits.push(left);
  return limits.length === 0
    ? undefined
    : limits.reduce((least, limit) => code.pure('b32', 'min.u32', limit, least), `${count}`);
}

/** Whether a copy reads its elements, if it is known to read all or none. */
function readsAll(
  printer: Printer,
  { valid, count }: CopyAsync,
  { length }: Elements,
  index: Index,
): Operand | undefined {
  const { code, integers, kernel } = printer;
  if (index.multiple % count !== 0 || (valid !== undefined && printer.index(valid).multiple % count !== 0))
    return undefined;
  const wanted = valid === undefined ? undefined : code.pure('pred', 'setp.ne.u32', printer.scalar(valid), '0');
  if (kernel.unchecked === true) return wanted;
  return both(code, wanted, code.pure('pred', 'setp.lt.u32', index.operand, integers.roundDown(`${length}`, count)));
}

function inPieces(
  { code, integers }: Printer,
  { to, from, count, strides, valid, reads, cache }: Copy,
  size: number,
): void {
  const bytes = count * strides.from;
  const opcode = `cp.async.${size === 16 && cache !== 'all' ? 'cg' : 'ca'}.shared.global`;
  const validIn = (start: number, elements: Operand): Operand => {
    // ptxas turns all or nothing into a predicate, where any other size costs several instructions.
    if (reads !== undefined) return choose(code, 'u32', reads, `${size}`, '0');
    const total = integers.scale(elements, strides.from);
    const rest = start === 0 ? total : code.pure('b32', 'max.s32', integers.sub(total, `${start}`), '0');
    return start + size === bytes ? rest : code.pure('b32', 'min.u32', rest, `${size}`);
  };
  for (let start = 0; start < bytes; start += size) {
    const ends = [to, from].map((address) => bracket(code, offsetBy(address, start)));
    code.when(to.guard, opcode, ...ends, `${size}`, ...(valid === undefined ? [] : [validIn(start, valid)]));
  }
}

function plainly({ code }: Printer, { to, from, element, count, strides, valid }: Copy): void {
  const leaves = leavesOf(element);
  const values = range(count).map((position) => {
    const guard = valid === undefined ? undefined : code.pure('pred', 'setp.gt.u32', valid, `${position}`);
    return load(code, { ...offsetBy(from, position * strides.from), guard }, leaves);
  });
  values.forEach((value, position) => store(code, offsetBy(to, position * strides.to), leaves, value));
}

/** A word whose low bits are the address's. Copies that differ by whole pieces share it. */
function lowBits({ code, integers }: Printer, { space, base, offset }: Address, size: number): Operand {
  const word = space === 'shared' ? inRegister(code, 'u32', base) : code.pure('b32', 'cvt.u32.u64', base);
  return integers.add(word, `${offset % size}`);
}

function misalignment(printer: Printer, { to, from }: Copy, size: number): Operand[] {
  const { code } = printer;
  const doubtful = [to, from].filter(({ align }) => align < size);
  if (doubtful.length === 0) return [];
  const bits = doubtful
    .map((address) => lowBits(printer, address, size))
    .reduce((a, b) => code.pure('b32', 'or.b32', a, b));
  return [code.pure('pred', 'setp.ne.u32', code.pure('b32', 'and.b32', bits, `${size - 1}`), '0')];
}

/**
 * Whether the source ends inside the copy. A piece with any valid byte counts as read whole, and compute-sanitizer stops
 * at it. A binding ends on a word, so the narrowest pieces are safe.
 */
function overhang(
  { code }: Printer,
  { valid, reads, count }: Copy,
  size: number,
  left: Operand | undefined,
): Operand[] {
  if (left === undefined || valid === undefined || reads !== undefined || size === narrowest) return [];
  return [code.pure('pred', 'setp.lt.u32', code.pure('b32', 'sub.s32', left, '1'), `${count - 1}`)];
}

export function printCopy(statement: CopyAsync, printer: Printer): void {
  const { code, kernel } = printer;
  const { count, cache } = statement;
  const [target, source] = [arrayAt(printer, statement.to, 'write'), arrayAt(printer, statement.from, 'read')];
  const last = Number(target.elements.length) - count;
  const to = addressOf(printer, target.elements, target.index);
  const fits = kernel.unchecked === true || target.index.max <= last;
  const left = leftIn(printer, source.elements, source.index, count);
  const copy: Copy = {
    to: fits
      ? to
      : { ...to, guard: both(code, to.guard, code.pure('pred', 'setp.le.u32', target.index.operand, `${last}`)) },
    from: addressOf(printer, source.elements, source.index),
    element: source.element,
    count,
    strides: { to: target.elements.stride, from: source.elements.stride },
    valid: validCount(printer, statement, left),
    reads: readsAll(printer, statement, source.elements, source.index),
    cache,
  };
  const size = alignmentOf(count * copy.strides.from);
  if (size < narrowest || copy.strides.to !== copy.strides.from) return plainly(printer, copy);
  const hazards = [...misalignment(printer, copy, size), ...overhang(printer, copy, size, left)];
  if (hazards.length === 0) return inPieces(printer, copy, size);
  code.rarely(
    hazards.reduce((a, b) => code.pure('pred', 'or.pred', a, b)),
    () =>
      Math.min(to.align, copy.from.align) < narrowest ? plainly(printer, copy) : inPieces(printer, copy, narrowest),
    () => inPieces(printer, copy, size),
  );
}
