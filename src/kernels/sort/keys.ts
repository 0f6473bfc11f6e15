/** Keys as words whose unsigned order is theirs. Floats get IEEE's total order: -0 before 0, and NaN beyond the infinity of its sign. */
import { type Exp, i32, u32 } from '../../index.js';

export type KeyType = 'u32' | 'i32' | 'f32';

/** The bits to flip in every key, and those to flip as well in one whose top bit is set. */
export interface Flips<A = number> {
  readonly always: A;
  readonly ifNegative: A;
}

export const flipsOf = (type: KeyType, descending = false): Flips => ({
  always: ((type === 'u32' ? 0 : 2 ** 31) ^ (descending ? -1 : 0)) >>> 0,
  ifNegative: type === 'f32' ? 2 ** 31 - 1 : 0,
});

export const flipped = (bits: Exp<'u32'>, { always, ifNegative }: Flips<Exp<'u32'> | number>): Exp<'u32'> =>
  bits.xor(bits.to(i32).shr(31).to(u32).and(ifNegative)).xor(always);

export const orderedBits = (bits: Exp<'u32'>, type: KeyType): Exp<'u32'> => flipped(bits, flipsOf(type));
