/**
 * Counts a check's work in steps of the evaluator, and other work at its price in such steps. How far a check goes
 * depends on this count and never on a clock, so a seed runs the same cases on any machine.
 */
import type { Family } from '../../src/family/family.js';
import type { Arithmetic } from '../../src/family/specification.js';
import { remembered } from '../../src/ir/cached.js';
import { isTracing } from '../bounds/culprit.js';

/** What other work costs, in steps. */
export const prices = {
  /** One operation of a specification's arithmetic. */
  operation: 12,
  /** Reading one element in plain JavaScript, and doing something with it. */
  read: 1,
  /** Drawing, uploading and comparing one byte of a case. */
  byte: 0.5,
  /** Opening the evaluator and interpreting a program. */
  run: 1e5,
  /** Building, checking and compiling one statement of a kernel. */
  statement: 3e3,
} as const;

/** A term of a sum allocates nothing. */
const termShare = 0.25;

/** The same arithmetic, which tells `spend` how many operations each call is worth. */
export function counting(math: Arithmetic, spend: (operations: number) => void): Arithmetic {
  const others = new Map<unknown, Arithmetic>();
  const counted = Object.entries(math).map(([name, operation]: [string, (...operands: unknown[]) => unknown]) => [
    name,
    (...operands: unknown[]) => {
      spend(name === 'sum' ? termShare * Number(operands[0]) : 1);
      return operation(...operands);
    },
  ]);
  const at: Arithmetic['at'] = (precision) => remembered(others, precision, () => counting(math.at(precision), spend));
  return Object.fromEntries([...counted, ['at', at]]) as Arithmetic;
}

export class Meter {
  spent = 0;
  /** The part of it that specifications took. */
  judging = 0;

  /** The family, with its specification's arithmetic counted. */
  watch(family: Family): Family {
    if (family.specification === undefined) return family;
    const spend = (operations: number): void => {
      this.spent += operations * prices.operation;
      this.judging += operations * prices.operation;
    };
    return {
      ...family,
      specification: (math, ...rest) =>
        family.specification?.(isTracing(math) ? math : counting(math, spend), ...rest) as never,
    };
  }

  /** Work that only some machines do, such as judging a GPU, must not change which cases come after it. */
  async exempt(work: () => Promise<void>): Promise<void> {
    const { spent, judging } = this;
    await work();
    Object.assign(this, { spent, judging });
  }
}
