/** The statements that read and write variables, whether those are in registers or in memory. */
import type { AtomicOperator } from '../../../src/ir/operations/effects.js';
import type { AtomicAccess, Id, Load, Place, Store } from '../../../src/ir/statement.js';
import { partCount, partType, range } from '../../../src/types/inspect.js';
import type { Scalar, Type } from '../../../src/types/type.js';
import type { Code, Operand } from '../code.js';
import { roundedDown } from './indices.js';
import { type Address, bracket, clear, load, loadOpcode, type Pointer, readInto, store } from './memory.js';
import { arrayAt, elementAt, indexOfStep, type Intent, pointerTo } from './pointers.js';
import type { Printer } from '../printer.js';
import { paddedSize } from './storage.js';
import {
  assign,
  both,
  chooseValue,
  inRegister,
  leavesBefore,
  leavesOf,
  nth,
  snapshot,
  suffixes,
  type Value,
  zeros,
} from '../values.js';

/** Registers that an access lands on where the guard holds. */
interface Candidate {
  readonly registers: Value;
  readonly guard?: Operand;
}

/** The parts of a variable in registers that a place may name. An index out of bounds names none. */
function candidatesOf(
  printer: Printer,
  whole: Value,
  { root, path }: Place,
  accessed: Type,
  wide: boolean,
): Candidate[] {
  const { code, integers } = printer;
  let type = printer.typeOf(root);
  let found: { readonly start: number; readonly guard?: Operand }[] = [{ start: 0 }];
  path.forEach((step, depth) => {
    const span = wide && depth === path.length - 1 ? leavesOf(accessed).length : 1;
    const { operand } = roundedDown(printer.integers, indexOfStep(printer, step), span);
    const [known, slots] = [integers.constant(operand), Math.floor((partCount(type) ?? 0) / span)];
    const parts = known === undefined ? range(slots).map((slot) => slot * span) : known < slots * span ? [known] : [];
    found = found.flatMap(({ start, guard }) =>
      parts.map((part) => ({
        start: start + leavesBefore(type, part),
        guard: known === undefined ? both(code, guard, code.pure('pred', 'setp.eq.u32', operand, `${part}`)) : guard,
      })),
    );
    type = partType(type, known) as Type;
  });
  return found.map(({ start, guard }) => ({ guard, registers: whole.slice(start, start + leavesOf(accessed).length) }));
}

function addressFor(printer: Printer, { place, view }: Load | Store, type: Type, intent: Intent): Address {
  if (view === undefined) return pointerTo(printer, place, intent).address;
  const { elements, index } = arrayAt(printer, place, intent);
  if (view === 'wide') {
    const span = leavesOf(type).length;
    return elementAt(printer, elements, roundedDown(printer.integers, index, span), intent, span);
  }
  const { address, length } = elements;
  const bytes = {
    address,
    stride: 1,
    length: typeof length === 'number' ? 4 * length : printer.integers.scale(length, 4),
  };
  const span = view === 'u16' ? 2 : 1;
  return elementAt(printer, bytes, roundedDown(printer.integers, index, span), intent, span);
}

export function printLoad(statement: Load, printer: Printer): Value {
  const { code, storage } = printer;
  const { place, type, view } = statement;
  const whole = storage.registersOf(place.root);
  if (whole === undefined) {
    const address = addressFor(printer, statement, type, 'read');
    const isNarrow = view === 'u8' || view === 'u16';
    return isNarrow
      ? readInto(code, address, `${loadOpcode(address)}.${view}`, 'b32')
      : load(code, address, leavesOf(type));
  }
  if (printer.inPlace.has(statement.id)) return whole;
  const value = candidatesOf(printer, whole, place, type, view === 'wide').reduce<Value | undefined>(
    (chosen, { registers, guard }) => {
      const held = snapshot(code, type, registers);
      return chosen === undefined || guard === undefined ? held : chooseValue(code, type, guard, held, chosen);
    },
    undefined,
  );
  return value ?? zeros(code, type);
}

export function printStore(statement: Store, printer: Printer): void {
  const { code, storage } = printer;
  const { place, view } = statement;
  const [type, value] = [printer.typeOf(statement.value), printer.value(statement.value)];
  const whole = storage.registersOf(place.root);
  const { predicate } = printer;
  const guarded = (guard?: Operand): Operand | undefined =>
    guard === undefined ? predicate : both(code, predicate, guard);
  if (whole === undefined) {
    const address = addressFor(printer, statement, type, 'write');
    return store(code, { ...address, guard: guarded(address.guard) }, leavesOf(type), value);
  }
  if (value === whole) return;
  for (const { registers, guard } of candidatesOf(printer, whole, place, type, view === 'wide'))
    assign(code, type, registers, value, guarded(guard));
}

/** Sets a local or private variable to a value, or to zeros. */
export function initialise(printer: Printer, id: Id, value?: Value): void {
  const { code, storage } = printer;
  const [type, registers] = [printer.typeOf(id), storage.registersOf(id)];
  if (registers !== undefined) return assign(code, type, registers, value ?? zeros(code, type));
  const { address } = storage.memoryOf(id) as Pointer;
  if (value === undefined) clear(code, address, paddedSize(type), '0', 1);
  else store(code, address, leavesOf(type), value);
}

const readModifyWrite: Record<Exclude<AtomicOperator, 'load' | 'store'>, (suffix: string) => string> = {
  add: (suffix) => `add.${suffix}`,
  sub: (suffix) => `add.${suffix}`,
  min: (suffix) => `min.${suffix}`,
  max: (suffix) => `max.${suffix}`,
  and: () => 'and.b32',
  or: () => 'or.b32',
  xor: () => 'xor.b32',
  exchange: () => 'exch.b32',
  compareExchange: () => 'cas.b32',
};

/**
 * ptxas makes a loop of its own for a float addition in shared memory. If that starts another loop, it merges the two,
 * and lanes reach the next barrier apart. It keeps them together after a loop that is written out.
 */
function addBySwapping(code: Code, address: Address, ordering: string, term: Operand): Value {
  const [expected] = readInto(code, address, `ld.${ordering}.b32`, 'b32') as [Operand];
  const again = code.label('swap');
  code.mark(again);
  const [found, sum] = [code.fresh('b32', 'mov.b32', expected), code.fresh('b32', 'add.rn.f32', expected, term)];
  code.when(address.guard, `atom.${ordering}.cas.b32`, found, bracket(code, address), expected, sum);
  const missed = code.fresh('pred', 'setp.ne.u32', found, expected);
  code.emit('mov.b32', expected, found);
  code.when(missed, 'bra', again);
  return [found];
}

export function printAtomic({ op, place, args, type }: AtomicAccess, printer: Printer): Value {
  const { code, scalars } = printer;
  const scalar = type as Scalar;
  const { address } = pointerTo(printer, place, 'write');
  const ordering = `relaxed.${address.space === 'shared' ? 'cta' : 'gpu'}.${address.space}`;
  const given = args.map((id) => inRegister(code, scalar, printer.scalar(id)));
  if (op === 'load') return readInto(code, address, `ld.${ordering}.b32`, 'b32');
  const where = bracket(code, address);
  if (op === 'store') {
    code.when(address.guard, `st.${ordering}.b32`, where, nth(given, 0));
    return zeros(code, type);
  }
  const operands = op === 'sub' ? [scalars.primitive('neg', scalar, given)] : given;
  if (scalar === 'f32' && address.space === 'shared' && (op === 'add' || op === 'sub'))
    return addBySwapping(code, address, ordering, nth(operands, 0));
  const old = address.guard === undefined ? code.register('b32') : code.fresh('b32', 'mov.b32', '0');
  code.when(address.guard, `atom.${ordering}.${readModifyWrite[op](suffixes[scalar])}`, old, where, ...operands);
  return [old];
}
