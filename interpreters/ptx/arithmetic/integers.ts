/**
 * Wrapping 32-bit arithmetic that keeps constant terms apart. `(row + 3) * 64 + column` is known as
 * `row * 64 + column` and 192, so neighbouring accesses share one address register and differ in an immediate.
 */
import type { Code, Operand } from '../code.js';

/** `base + offset`, modulo 2^32. Without a base it is a constant. */
export interface Sum {
  readonly base?: Operand;
  /** Signed. */
  readonly offset: number;
}

export class Integers {
  private readonly sums = new Map<Operand, Sum>();
  private readonly weighed = new Map<Operand, { readonly word: Operand; readonly weights: number }>();

  constructor(private readonly code: Code) {}

  split(operand: Operand): Sum {
    return (
      this.sums.get(operand) ?? (/^-?\d/.test(operand) ? { offset: Number(operand) | 0 } : { base: operand, offset: 0 })
    );
  }

  private join(base: Operand | undefined, offset: number): Operand {
    if (base === undefined) return `${offset}`;
    if (offset === 0) return base;
    const result = this.code.pure('b32', 'add.s32', base, `${offset}`);
    this.sums.set(result, { base, offset });
    return result;
  }

  add(left: Operand, right: Operand): Operand {
    const [a, b, sum] = [this.split(left), this.split(right), this.weighed.get(right)];
    if (sum !== undefined && a.base !== undefined)
      return this.join(this.weighBytes(sum.word, sum.weights, a.base), a.offset);
    const base =
      a.base === undefined || b.base === undefined
        ? (a.base ?? b.base)
        : this.code.pure('b32', 'add.s32', a.base, b.base);
    return this.join(base, (a.offset + b.offset) | 0);
  }

  sub(left: Operand, right: Operand): Operand {
    const [a, b] = [this.split(left), this.split(right)];
    const base = b.base === undefined ? a.base : this.code.pure('b32', 'sub.s32', a.base ?? '0', b.base);
    return this.join(base, (a.offset - b.offset) | 0);
  }

  mul(left: Operand, right: Operand): Operand {
    const [a, b] = [this.split(left), this.split(right)];
    if (b.base === undefined) return this.scale(left, b.offset);
    return a.base === undefined ? this.scale(right, a.offset) : this.code.pure('b32', 'mul.lo.s32', left, right);
  }

  /**
   * `start` plus a word's bytes, each times that byte of `weights`. A later small factor joins the weights and a later
   * term becomes the start, so one instruction turns a byte into the address of a table's entry.
   */
  weighBytes(word: Operand, weights: number, start: Operand = '0'): Operand {
    const sum = this.code.pure('b32', 'dp4a.u32.u32', word, `${weights | 0}`, start);
    if (start === '0') this.weighed.set(sum, { word, weights });
    return sum;
  }

  scale(operand: Operand, factor: number): Operand {
    const sum = this.weighed.get(operand);
    if (sum !== undefined && factor > 1 && [0, 8, 16, 24].every((bit) => ((sum.weights >>> bit) & 255) * factor < 256))
      return this.weighBytes(sum.word, sum.weights * factor);
    const { base, offset } = this.split(operand);
    const scaled =
      base === undefined || factor === 0
        ? undefined
        : factor === 1
          ? base
          : this.code.pure('b32', 'mul.lo.s32', base, `${factor | 0}`);
    return this.join(scaled, Math.imul(offset, factor));
  }

  /**
   * A signed minimum or maximum. From sm_90, ptxas 13.0 merges two of them into one instruction, and loses a negation of
   * the inner one's second operand. It does not see through a permutation that leaves the bytes where they are.
   */
  signed(op: 'min' | 'max', left: Operand, right: Operand): Operand {
    const hasImmediate = this.constant(left) !== undefined || this.constant(right) !== undefined;
    const second = hasImmediate ? right : this.code.pure('b32', 'prmt.b32', right, '0', '0x3210');
    return this.code.pure('b32', `${op}.s32`, left, second);
  }

  /** ptxas takes the result of `abs.s32` to be positive, and folds tests of its sign. That of the least i32 is not. */
  abs(operand: Operand): Operand {
    return this.signed('max', this.sub('0', operand), operand);
  }

  /** A u32 over a positive constant, as a product with its scaled reciprocal. ptxas does not do this itself. */
  divide(dividend: Operand, divisor: number): Operand {
    const { code } = this;
    const shifted = (operand: Operand, count: number): Operand =>
      count === 0 ? operand : code.pure('b32', 'shr.u32', operand, `${count}`);
    const shift = 31 - Math.clz32(divisor);
    if (divisor === 2 ** shift) return shifted(dividend, shift);
    const reciprocal = (bits: number): bigint => (1n << BigInt(bits)) / BigInt(divisor) + 1n;
    const high = (factor: bigint): Operand => code.pure('b32', 'mul.hi.u32', dividend, `${BigInt.asIntN(32, factor)}`);
    const excess = reciprocal(32 + shift) * BigInt(divisor) - (1n << BigInt(32 + shift));
    if (excess <= 2 ** shift) return shifted(high(reciprocal(32 + shift)), shift);
    // The reciprocal needs 33 bits. Its top one adds the dividend, which is done as an average so as not to overflow.
    const rest = high(reciprocal(33 + shift));
    return shifted(code.pure('b32', 'add.s32', rest, shifted(code.pure('b32', 'sub.s32', dividend, rest), 1)), shift);
  }

  /** The next multiple of a power of two at or below the operand. */
  roundDown(operand: Operand, multiple: number): Operand {
    const { base, offset } = this.split(operand);
    if (base === undefined || multiple === 1) return this.join(base, offset & -multiple);
    const whole = offset % multiple === 0;
    return this.join(this.code.pure('b32', 'and.b32', whole ? base : operand, `${-multiple}`), whole ? offset : 0);
  }

  /** The operand's value as a u32, if it is an immediate. */
  constant(operand: Operand): number | undefined {
    const { base, offset } = this.split(operand);
    return base === undefined ? offset >>> 0 : undefined;
  }
}
