/** Loads, stores, atomics and async copies. An access that is misaligned or outside its allocation throws. */
import { combining, reader, type Registers, writer } from './arithmetic.js';
import type { Workgroup } from './bulk.js';
import type { Instruction } from './module.js';

/** The bytes at an address of a state space, as a view of them. */
export type Space = (address: number, size: number) => Uint8Array;

export interface Thread {
  readonly index: number;
  readonly registers: Registers;
  readonly spaces: Readonly<Record<string, Space>>;
  /** Groups of copies that have not landed, the open one last. A copy lands as late as it may. */
  readonly copies: (() => void)[][];
  /** The same for its warpgroup products, and for its bulk stores. */
  readonly products: (() => void)[][];
  readonly stores: (() => void)[][];
  readonly group: Workgroup;
}

export const wordOf = ({ operands }: Instruction, thread: Thread, operand: number, element = 0) =>
  thread.registers.words[2 * operands[operand]![element]!]!;

/** Runs all of the committed groups but the newest `pending`. */
export const finish = (groups: (() => void)[][], pending: number) =>
  groups.splice(0, Math.max(0, groups.length - 1 - pending)).forEach((group) => group.forEach((land) => land()));

export const within =
  (bytes: Uint8Array, start = 0): Space =>
  (address, size) => {
    if (address < start || address + size > start + bytes.length)
      throw new Error(`address ${address} is out of bounds`);
    return bytes.subarray(address - start, address - start + size);
  };

const spaceOf = ({ parts }: Instruction) =>
  parts.find((part) => ['global', 'shared', 'local', 'param'].includes(part))!;

/** `size` bytes at an address operand, which must be a multiple of `align`. */
export function bytesAt(
  thread: Thread,
  instruction: Instruction,
  operand: number,
  size: number,
  space = spaceOf(instruction),
  align = size,
) {
  const { words } = thread.registers;
  const slot = instruction.operands[operand]![0]!;
  const low = words[2 * slot]! + instruction.offsets[operand]!;
  const address = space === 'shared' ? low >>> 0 : (words[2 * slot + 1]! | 0) * 2 ** 32 + low;
  if (address % align !== 0) throw new Error(`address ${address} is not a multiple of ${align}`);
  return size === 0 ? new Uint8Array() : thread.spaces[space]!(address, size);
}

const elementSize = ({ parts }: Instruction) => Number(parts.at(-1)!.slice(1)) / 8;

function load(instruction: Instruction) {
  const [size, slots, space] = [elementSize(instruction), instruction.operands[0]!, spaceOf(instruction)];
  return (thread: Thread) => {
    const source = bytesAt(thread, instruction, 1, size * slots.length, space);
    const { words, bytes } = thread.registers;
    slots.forEach((slot, element) => {
      words[2 * slot] = 0;
      for (let byte = 0; byte < size; byte++) bytes[8 * slot + byte] = source[element * size + byte]!;
    });
  };
}

function store(instruction: Instruction) {
  const [size, slots, space] = [elementSize(instruction), instruction.operands[1]!, spaceOf(instruction)];
  return (thread: Thread) => {
    const target = bytesAt(thread, instruction, 0, size * slots.length, space);
    for (let byte = 0; byte < target.length; byte++)
      target[byte] = thread.registers.bytes[8 * slots[Math.floor(byte / size)]! + (byte % size)]!;
  };
}

function atomic(instruction: Instruction) {
  const [op, type] = instruction.parts.slice(-2) as [string, string];
  const [[result], , [first], [second] = []] = instruction.operands as [[number], unknown, [number], [number]?];
  const [read, write] = [reader(type), writer(type)];
  return (thread: Thread) => {
    const { registers } = thread;
    const [cell, held] = [bytesAt(thread, instruction, 1, 4), registers.bytes.subarray(8 * result, 8 * result + 4)];
    const before = cell.slice();
    held.set(before);
    const [old, given] = [read(registers, result), read(registers, first)];
    const next =
      op === 'exch'
        ? given
        : op === 'cas'
          ? old === given
            ? read(registers, second!)
            : old
          : combining[op]!(old, given);
    write(registers, result, next as number);
    cell.set(held);
    held.set(before);
  };
}

function copy(instruction: Instruction) {
  return (thread: Thread) => {
    const { copies, registers } = thread;
    const number = (operand: number) => registers.words[2 * instruction.operands[operand]![0]!]!;
    const kind = instruction.parts[2]!;
    if (kind === 'commit_group') return void copies.push([]);
    if (kind.startsWith('wait')) {
      if (kind === 'wait_all') copies.push([]);
      const pending = kind === 'wait_all' ? 0 : number(0);
      return finish(copies, pending);
    }
    const [size, valid] = [number(2), number(instruction.operands.length - 1)];
    if (valid > size) throw new Error(`${valid} valid bytes of ${size}`);
    // As compute-sanitizer has it, a piece with any valid byte is read whole.
    const [to, from] = [
      bytesAt(thread, instruction, 0, size, 'shared'),
      bytesAt(thread, instruction, 1, valid === 0 ? 0 : size, 'global', size).subarray(0, valid),
    ];
    copies.at(-1)!.push(() => to.fill(0).set(from));
  };
}

export const accesses: Record<string, (instruction: Instruction) => (thread: Thread) => void> = {
  ld: load,
  st: store,
  atom: atomic,
  cp: copy,
  fence: () => () => undefined,
  griddepcontrol: () => () => undefined,
};
