/**
 * Arithmetic with C's operators, for `#if` and for the counts in a case file. The text is evaluated as it is
 * parsed; a division by zero gives NaN, which counts only if it reaches the result.
 */
import { either as E } from 'fp-ts';
import { limits } from '../refusal.js';

export interface FormulaRules {
  /** Whether `/` drops the remainder. */
  readonly integers: boolean;
  /** The value of a name, or why it has none. */
  readonly valueOf: (name: string) => number | string;
}

type Binary = (a: number, b: number) => number;

const strict =
  (op: (a: number, b: number) => number | boolean): Binary =>
  (a, b) =>
    Number.isNaN(a) || Number.isNaN(b) ? NaN : Number(op(a, b));
const bitwise =
  (op: (a: bigint, b: bigint) => bigint): Binary =>
  (a, b) =>
    Number.isInteger(a) && Number.isInteger(b) ? Number(op(BigInt(a), BigInt(b))) : NaN;
const truth = (a: number): number => Math.abs(Math.sign(a));

/** From the loosest to the tightest. */
const levels: readonly Readonly<Record<string, Binary>>[] = [
  { '||': (a, b) => truth(a === 0 ? b : a) },
  { '&&': (a, b) => truth(truth(a) === 1 ? b : a) },
  { '|': bitwise((a, b) => a | b) },
  { '^': bitwise((a, b) => a ^ b) },
  { '&': bitwise((a, b) => a & b) },
  { '==': strict((a, b) => a === b), '!=': strict((a, b) => a !== b) },
  {
    '<': strict((a, b) => a < b),
    '<=': strict((a, b) => a <= b),
    '>': strict((a, b) => a > b),
    '>=': strict((a, b) => a >= b),
  },
  { '<<': (a, b) => a * 2 ** b, '>>': (a, b) => Math.floor(a / 2 ** b) },
  { '+': (a, b) => a + b, '-': (a, b) => a - b },
  { '*': (a, b) => a * b, '/': (a, b) => (b === 0 ? NaN : a / b), '%': (a, b) => a % b },
];
const binaries = new Map(
  levels.flatMap((ops, level) => Object.entries(ops).map(([symbol, apply]) => [symbol, { level, apply }] as const)),
);
const unaries = new Map<string, (a: number) => number>([
  ['-', (a) => 0 - a],
  ['+', (a) => a],
  ['!', (a) => 1 - truth(a)],
  ['~', (a) => -a - 1],
]);
const functions = new Map<string, (...args: number[]) => number>([
  ['ceil', Math.ceil],
  ['floor', Math.floor],
  ['min', Math.min],
  ['max', Math.max],
]);

const token =
  /0[xX][\da-fA-F]+[iu]?|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?[iufh]?|\p{XID_Continue}+|[<>=!]=|<<|>>|&&|\|\||\S/gu;

class Malformed extends Error {}

/** The value of a formula, or what is wrong with it. */
export function evaluateFormula(text: string, { integers, valueOf }: FormulaRules): E.Either<string, number> {
  const tokens = text.match(token) ?? [];
  let position = 0;
  const accept = (symbol: string): boolean => tokens[position] === symbol && ++position > 0;
  const expected = (what: string): never => {
    const found = tokens[position];
    throw new Malformed(`expected ${what}, found ${found === undefined ? 'the end' : `'${found}'`}`);
  };
  const closed = <A>(value: A): A => (accept(')') ? value : expected("')'"));

  function operand(depth: number): number {
    if (depth > limits.brackets) throw new Malformed(`it nests more than ${limits.brackets} deep`);
    const next = tokens[position] ?? '';
    const unary = unaries.get(next);
    if (unary === undefined && !/^[(\p{XID_Continue}]/u.test(next)) expected('a number or a name');
    position++;
    if (unary !== undefined) return unary(operand(depth + 1));
    if (next === '(') return closed(conditional(depth + 1));
    if (/^\d/.test(next)) return Number(next.replace(/^0x/i.test(next) ? /[iu]$/ : /[iufh]$/, ''));
    if (next === 'true' || next === 'false') return Number(next === 'true');
    const apply = functions.get(next);
    if (apply !== undefined && accept('(')) {
      let result = apply(conditional(depth + 1));
      while (apply.length === 2 && accept(',')) result = apply(result, conditional(depth + 1));
      return closed(result);
    }
    const value = valueOf(next);
    if (typeof value === 'string') throw new Malformed(value);
    return value;
  }

  function binary(loosest: number, depth: number): number {
    let left = operand(depth);
    for (;;) {
      const op = binaries.get(tokens[position] ?? '');
      if (op === undefined || op.level < loosest) return left;
      position++;
      left = op.apply(left, binary(op.level + 1, depth + 1));
      if (integers) left = Math.trunc(left);
    }
  }

  function conditional(depth: number): number {
    const condition = binary(0, depth);
    if (!accept('?')) return condition;
    const ifTrue = conditional(depth + 1);
    if (!accept(':')) expected("':'");
    const ifFalse = conditional(depth + 1);
    return Number.isNaN(condition) ? NaN : condition === 0 ? ifFalse : ifTrue;
  }

  try {
    const value = conditional(0);
    if (position < tokens.length) expected('an operator');
    return Number.isFinite(value) ? E.right(value) : E.left('it divides by zero or overflows');
  } catch (error) {
    if (error instanceof Malformed) return E.left(error.message);
    throw error;
  }
}
