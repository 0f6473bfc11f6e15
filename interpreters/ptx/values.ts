/** How values lie in registers: one operand for each scalar, in memory order. A fragment is the lane's share of it. */
import { remembered } from '../../src/ir/cached.js';
import { warpSize } from '../../src/ir/operations/tiles.js';
import {
  isAtomic,
  isFragment,
  isScalar,
  isStruct,
  partCount,
  partType,
  range,
  scalarOf,
} from '../../src/types/inspect.js';
import { offsetOf } from '../../src/types/layout.js';
import { isHalf, scalarInfo } from '../../src/types/scalars.js';
import type { FragmentType, Scalar, Type } from '../../src/types/type.js';
import { type Bank, braces, type Code, isRegister, type Operand } from './code.js';

export type Value = readonly Operand[];

/** One register's worth of a type, and where it lies in memory. */
export interface Leaf {
  readonly scalar: Scalar;
  readonly offset: number;
}

export const banks: Record<Scalar, Bank> = {
  bool: 'pred',
  f16: 'b16',
  bf16: 'b16',
  f32: 'b32',
  i32: 'b32',
  u32: 'b32',
  u64: 'b64',
};

/** The type suffix of arithmetic instructions. */
export const suffixes: Record<Scalar, string> = {
  bool: 'pred',
  f16: 'f16',
  bf16: 'bf16',
  f32: 'f32',
  i32: 's32',
  u32: 'u32',
  u64: 'u64',
};

/** The type suffix of `mov` and `selp`, which have no form for 16-bit floats. */
const moveSuffix = (scalar: Scalar): string => (isHalf(scalar) ? 'b16' : suffixes[scalar]);

/** An item that a checked kernel guarantees. */
export function nth<A>(items: readonly A[], index: number): A {
  const item = items[index];
  if (item === undefined) throw new RangeError(`The PTX printer expected an item at ${index} of ${items.length}.`);
  return item;
}

/** f16 elements go two to a register. */
const fragmentLeaves = ({ rows, columns, element }: FragmentType): Leaf[] =>
  range((rows * columns) / warpSize / (element === 'f16' ? 2 : 1)).map((index) => ({
    scalar: element === 'f16' ? 'u32' : 'f32',
    offset: 4 * index,
  }));

function findLeaves(type: Type): Leaf[] {
  if (isScalar(type) || isAtomic(type)) return [{ scalar: scalarOf(type), offset: 0 }];
  if (isFragment(type)) return fragmentLeaves(type);
  return range(partCount(type) ?? 0).flatMap((index) =>
    leavesOf(partType(type, index) as Type).map(({ scalar, offset }) => ({
      scalar,
      offset: offset + offsetOf(type, index),
    })),
  );
}

const named = new Map<Type, readonly Leaf[]>();
const composite = new WeakMap<Type & object, readonly Leaf[]>();

export const leavesOf = (type: Type): readonly Leaf[] =>
  remembered(typeof type === 'string' ? named : composite, type, () => findLeaves(type));

/** How many leaves come before a part. */
export const leavesBefore = (type: Type, part: number): number =>
  isStruct(type)
    ? type.fields.slice(0, part).reduce((sum, field) => sum + leavesOf(field.type).length, 0)
    : part * leavesOf(partType(type) as Type).length;

export function partOf(value: Value, type: Type, part: number): Value {
  const start = leavesBefore(type, part);
  return value.slice(start, start + leavesOf(partType(type, part) as Type).length);
}

const hex = (bits: number, digits: number): string => bits.toString(16).toUpperCase().padStart(digits, '0');
const floatBits = new DataView(new ArrayBuffer(4));

export function float(value: number): Operand {
  floatBits.setFloat32(0, value);
  return `0f${hex(floatBits.getUint32(0), 8)}`;
}

/** An immediate, or a register for the types whose instructions take none. */
export function literal(code: Code, scalar: Scalar, value: number | bigint): Operand {
  if (scalar === 'f32') return float(Number(value));
  if (isHalf(scalar)) return code.pure('b16', 'mov.b16', `0x${hex(scalarInfo[scalar].toBits(Number(value)), 4)}`);
  if (scalar === 'bool') return code.pure('pred', 'mov.pred', `${value}`);
  // One spelling for each word, so that i32 and u32 convert for free.
  return `${scalar === 'u64' ? value : Number(value) | 0}`;
}

export const zeros = (code: Code, type: Type): Value => leavesOf(type).map(({ scalar }) => literal(code, scalar, 0));

/** The operand where PTX allows no immediate, or where its bits are about to be read as another type. */
export const inRegister = (code: Code, scalar: Scalar, operand: Operand): Operand =>
  isRegister(operand) ? operand : code.pure(banks[scalar], `mov.${moveSuffix(scalar)}`, operand);

export const allocate = (code: Code, type: Type): Value =>
  leavesOf(type).map(({ scalar }) => code.register(banks[scalar]));

/** Writes a value to registers that change. */
export function assign(code: Code, type: Type, registers: Value, value: Value, guard?: Operand): void {
  leavesOf(type).forEach(({ scalar }, index) =>
    code.when(guard, `mov.${moveSuffix(scalar)}`, nth(registers, index), nth(value, index)),
  );
}

/** What registers that change hold now. */
export const snapshot = (code: Code, type: Type, registers: Value): Value =>
  leavesOf(type).map(({ scalar }, index) =>
    code.fresh(banks[scalar], `mov.${moveSuffix(scalar)}`, nth(registers, index)),
  );

/** `test ? yes : no`. */
export function choose(code: Code, scalar: Scalar, test: Operand, yes: Operand, no: Operand): Operand {
  if (scalar !== 'bool') return code.pure(banks[scalar], `selp.${moveSuffix(scalar)}`, yes, no, test);
  const differences = code.pure('pred', 'and.pred', test, code.pure('pred', 'xor.pred', yes, no));
  return code.pure('pred', 'xor.pred', no, differences);
}

export const chooseValue = (code: Code, type: Type, test: Operand, yes: Value, no: Value): Value =>
  leavesOf(type).map(({ scalar }, index) => choose(code, scalar, test, nth(yes, index), nth(no, index)));

/** Both guards, where an absent one always holds. */
export const both = (code: Code, a: Operand | undefined, b: Operand): Operand =>
  a === undefined ? b : code.pure('pred', 'and.pred', a, b);

/** The low and the high half of a word. */
export function halvesOf(code: Code, word: Operand): [Operand, Operand] {
  const halves: [Operand, Operand] = [code.register('b16'), code.register('b16')];
  code.define(halves, 'mov.b32', braces(halves), inRegister(code, 'u32', word));
  return halves;
}

export const joinHalves = (code: Code, low: Operand, high: Operand): Operand =>
  code.pure('b32', 'mov.b32', braces([low, high]));

/** Halves, two to a word. */
export const joinPairs = (code: Code, halves: Value): Value =>
  range(halves.length / 2).map((pair) => joinHalves(code, nth(halves, 2 * pair), nth(halves, 2 * pair + 1)));
