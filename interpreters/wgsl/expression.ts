/** WGSL expressions as text, with what is needed to nest them, move them and keep them out of constant evaluation. */
import type { Id } from '../../src/ir/statement.js';

/** How loosely an expression binds. WGSL gives the bitwise and logical operators no order among themselves. */
export const Level = { atom: 0, unary: 1, product: 2, sum: 3, comparison: 4, bitwise: 5, logical: 6 } as const;

/** Stands for all memory but local variables, in `Expression.reads`. */
export const MEMORY: Id = -1;

export interface Expression {
  readonly text: string;
  readonly level: number;
  /** The local variables that evaluating it reads, and `MEMORY`. */
  readonly reads: readonly Id[];
  /** Whether it costs nothing to repeat: a name, a literal, or a fixed part of one. */
  readonly cheap?: boolean;
  /** Its scalars, if the compiler evaluates it and so may reject it. NaN stands for any that we have not worked out. */
  readonly constant?: readonly number[] | undefined;
  readonly binary?: { readonly left: string; readonly symbol: string; readonly right: string };
  /** A plainer spelling of its logical negation. */
  readonly negated?: string;
}

export const atom = (text: string): Expression => ({ ...compound(text, []), cheap: true });

/** An expression whose text is made of `parts`. It has every field, since V8 is slow to add one to a spread copy. */
export const compound = (text: string, parts: readonly Expression[], level: number = Level.atom): Expression => ({
  text,
  level,
  reads: parts.reduce<readonly Id[]>((all, { reads }) => (reads.length === 0 ? all : [...all, ...reads]), []),
  cheap: false,
  constant: undefined,
  binary: undefined,
});

/** The text, in parentheses if it binds more loosely than `level`. */
export const within = (level: number, { text, level: own }: Expression): string => (own > level ? `(${text})` : text);

export function call(name: string, args: readonly Expression[]): Expression {
  // In `f(a < b, c > d)`, WGSL would take `a<b, c>` for a template.
  const texts = args.map((arg, i) =>
    i < args.length - 1 && arg.text.includes(' < ') ? within(Level.sum, arg) : arg.text,
  );
  return compound(`${name}(${texts.join(', ')})`, args);
}

export const unary = (symbol: string, operand: Expression): Expression =>
  compound(symbol + within(Level.atom, operand), [operand], Level.unary);

export function binary(left: Expression, symbol: string, right: Expression, level: number): Expression {
  const operandLevel = level === Level.bitwise ? Level.unary : level === Level.logical ? Level.comparison : level - 1;
  const chains =
    left.level === level && (level <= Level.sum || (left.binary?.symbol === symbol && /^[&|^]/.test(symbol)));
  const text = `${chains ? left.text : within(operandLevel, left)} ${symbol} ${within(operandLevel, right)}`;
  return { ...compound(text, [left, right], level), binary: { left: left.text, symbol, right: right.text } };
}

/** `suffix` is `.member` or `[constant]`. */
export const part = (of: Expression, suffix: string): Expression => ({
  ...compound(within(Level.atom, of) + suffix, [of]),
  cheap: of.cheap === true,
  constant: of.constant && [NaN],
});

export const negation = (condition: Expression): string => condition.negated ?? unary('!', condition).text;
