/**
 * Wrapping 32-bit arithmetic that keeps constant terms apart. `(row + 3) * 64 + column` is known as
 * `row * 64 + column` and 192, so neighbouring accesses share one address register and differ in an immediate.
 */
import type { Code, Operand } from './code.js';

/** `base + offset`, modulo 2^32. Without a base it is a constant. */
export interface Sum {
  readonly base?: Operand;
  /** Signed. */
  readonly offset: number;
}

export class Integers {
  private readonly sums = new Map<Operand, Sum>();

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
    const [a, b] = [this.split(left), this.split(right)];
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

  scale(operand: Operand, factor: number): Operand {
    const { base, offset } = this.split(operand);
    const scaled =
      base === undefined || factor === 0
        ? undefined
        : factor === 1
          ? base
          : this.code.pure('b32', 'mul.lo.s32', base, `${factor | 0}`);
    return this.join(scaled, Math.imul(offset, factor));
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
