/** Loads and stores at an address, each as wide as the address's alignment allows, up to 128 bits. */
import { range } from '../../../src/types/inspect.js';
import { scalarSize } from '../../../src/types/layout.js';
import type { Type } from '../../../src/types/type.js';
import { type Bank, braces, type Code, type Operand } from '../code.js';
import { choose, halvesOf, inRegister, joinPairs, type Leaf, nth, type Value } from '../values.js';

/** `base + offset` in a state space. Shared addresses have 32 bits, and the others 64. */
export interface Address {
  readonly space: 'global' | 'shared' | 'local' | 'param';
  /** A register or a symbol. */
  readonly base: Operand;
  readonly offset: number;
  /** A power of two, up to `widest`, that divides the address. */
  readonly align: number;
  /** Nothing writes there while the kernel runs. */
  readonly readOnly?: boolean;
  /** Where this is false the address is out of bounds: loads give zeros, and stores are dropped. */
  readonly guard?: Operand;
}

/** Typed memory. */
export interface Pointer {
  readonly type: Type;
  readonly address: Address;
  /** Of the run-time-sized array that is, or ends, the type. */
  readonly length?: Operand;
}

export const widest = 16;

/** The greatest power of two, up to `limit`, that divides a number. */
export function alignmentOf(value: number, limit = widest): number {
  const rest = value % limit;
  return rest === 0 ? limit : rest & -rest;
}

export const offsetBy = (address: Address, bytes: number): Address => ({
  ...address,
  offset: address.offset + bytes,
  align: alignmentOf(bytes, address.align),
});

/** The address as an instruction spells it. */
export function bracket(code: Code, { base, offset }: Address): Operand {
  if (Math.abs(offset) < 2 ** 31) return offset === 0 ? `[${base}]` : `[${base}+${offset}]`;
  return `[${code.pure('b64', 'add.s64', inRegister(code, 'u64', base), `${offset}`)}]`;
}

/** Neighbouring leaves that one instruction moves, through `width` registers of `bank`. */
interface VectorAccess {
  readonly first: number;
  readonly count: number;
  readonly offset: number;
  readonly bank: Bank;
  readonly width: number;
  /** The leaves are f16, two to a register. */
  readonly paired: boolean;
}

function runsOf(address: Address, leaves: readonly Leaf[]): VectorAccess[] {
  const runs: VectorAccess[] = [];
  for (let first = 0; first < leaves.length;) {
    const { scalar, offset } = nth(leaves, first);
    const size = scalarSize(scalar);
    const follows = (step: number): boolean => {
      const leaf = leaves[first + step];
      return leaf?.offset === offset + step * size && scalarSize(leaf.scalar) === size;
    };
    let count = Math.max(1, alignmentOf(offset, address.align) / size);
    while (!range(count).every(follows)) count /= 2;
    const paired = size === 2 && count > 1;
    const bank = size === 8 ? 'b64' : size === 4 || paired ? 'b32' : 'b16';
    runs.push({ first, count, offset, bank, width: paired ? count / 2 : count, paired });
    first += count;
  }
  return runs;
}

const shapeOf = ({ bank, width }: VectorAccess): string => (width === 1 ? bank : `v${width}.${bank}`);
const listed = (registers: Value): Operand => (registers.length === 1 ? nth(registers, 0) : braces(registers));

/** Runs an instruction that reads memory into new registers. They hold zeros where the guard fails. */
export function readInto(code: Code, address: Address, opcode: string, bank: Bank, width = 1): Value {
  const registers = range(width).map(() => code.register(bank));
  const operands = [opcode.startsWith('ldmatrix') ? braces(registers) : listed(registers), bracket(code, address)];
  if (address.guard === undefined) code.define(registers, opcode, ...operands);
  else {
    for (const register of registers) code.define([register], `mov.${bank}`, register, '0');
    code.define(registers, `@${address.guard} ${opcode}`, ...operands);
  }
  return registers;
}

/** Read-only data goes through the non-coherent cache, which also frees ptxas to move the load past stores. */
export const loadOpcode = ({ space, readOnly }: Address): string =>
  `ld.${space}${space === 'global' && readOnly === true ? '.nc' : ''}`;

export function load(code: Code, address: Address, leaves: readonly Leaf[]): Value {
  return runsOf(address, leaves).flatMap((run) => {
    const opcode = `${loadOpcode(address)}.${shapeOf(run)}`;
    const registers = readInto(code, offsetBy(address, run.offset), opcode, run.bank, run.width);
    if (run.paired) return registers.flatMap((word) => halvesOf(code, word));
    return registers.map((register, step) =>
      nth(leaves, run.first + step).scalar === 'bool' ? code.pure('pred', 'setp.ne.u32', register, '0') : register,
    );
  });
}

export function store(code: Code, address: Address, leaves: readonly Leaf[], value: Value): void {
  const stored = leaves.map(({ scalar }, index) =>
    scalar === 'bool' ? choose(code, 'u32', nth(value, index), '1', '0') : inRegister(code, scalar, nth(value, index)),
  );
  for (const run of runsOf(address, leaves)) {
    const parts = stored.slice(run.first, run.first + run.count);
    const registers = run.paired ? joinPairs(code, parts) : parts;
    const where = bracket(code, offsetBy(address, run.offset));
    code.when(address.guard, `st.${address.space}.${shapeOf(run)}`, where, listed(registers));
  }
}

/** How many stores are worth writing out rather than looping over. */
const unrolledStores = 16;

/**
 * Zeroes shared or local memory, of a size and at an address that are multiples of `widest`. `sharers` invocations
 * share the work, and `rank` counts them.
 */
export function clear(code: Code, address: Address, bytes: number, rank: Operand, sharers: number): void {
  const zero = inRegister(code, 'u32', '0');
  const start = code.pure('b32', 'mul.lo.s32', rank, `${widest}`);
  const storeZeros = (distance: Operand, further: number, guard?: Operand): void => {
    const base =
      address.space === 'shared'
        ? code.fresh('b32', 'add.s32', inRegister(code, 'u32', address.base), distance)
        : code.fresh('b64', 'mad.wide.u32', distance, '1', inRegister(code, 'u64', address.base));
    const where = bracket(code, { ...address, base, offset: address.offset + further });
    code.when(guard, `st.${address.space}.v4.b32`, where, braces([zero, zero, zero, zero]));
  };
  const round = widest * sharers;
  if (bytes <= unrolledStores * round) {
    for (let done = 0; done < bytes; done += round)
      storeZeros(
        start,
        done,
        bytes - done < round ? code.pure('pred', 'setp.lt.u32', start, `${bytes - done}`) : undefined,
      );
    return;
  }
  const [distance, again] = [code.register('b32'), code.label('clear')];
  code.emit('mov.u32', distance, start);
  code.mark(again);
  storeZeros(distance, 0);
  code.emit('add.s32', distance, distance, `${round}`);
  code.when(code.fresh('pred', 'setp.lt.u32', distance, `${bytes}`), 'bra', again);
}
