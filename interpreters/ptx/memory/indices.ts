/** Indices, with the bounds and alignment that decide which guards and how wide an access they need. */
import type { Operand } from '../code.js';
import type { Integers } from '../arithmetic/integers.js';
import { alignmentOf, widest } from './memory.js';

/** An index as a u32, and what is known of it. */
export interface Index {
  readonly operand: Operand;
  readonly max: number;
  /** A power of two that divides it. */
  readonly multiple: number;
  /** Known to be below the length of the array at hand. */
  readonly inBounds?: boolean;
}

export const lastWord = 2 ** 32 - 1;

export const fixedIndex = (value: number): Index => ({
  operand: `${value | 0}`,
  max: value,
  multiple: alignmentOf(value),
});

export const sumOf = (integers: Integers, a: Index, b: Index): Index => ({
  operand: integers.add(a.operand, b.operand),
  max: Math.min(a.max + b.max, lastWord),
  multiple: Math.min(a.multiple, b.multiple),
});

export const productOf = (integers: Integers, a: Index, b: Index): Index => ({
  operand: integers.mul(a.operand, b.operand),
  max: Math.min(a.max * b.max, lastWord),
  multiple: Math.min(a.multiple * b.multiple, widest),
});

export const roundedDown = (integers: Integers, index: Index, multiple: number): Index =>
  index.multiple >= multiple
    ? index
    : { operand: integers.roundDown(index.operand, multiple), max: index.max - (index.max % multiple), multiple };
