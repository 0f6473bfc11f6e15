/**
 * The untyped graph behind expressions. A draft is a statement whose operands are still terms; the builder gives
 * each term an id in the scope that first needs it. Nothing here refuses an ill-typed term: it is built as
 * written, so that the checker can refuse it with the user's line.
 */
import { placed } from '../free/trace.js';
import type { Table } from '../ir/kernel.js';
import { type Operator, resultType } from '../ir/operators.js';
import type { Id, Statement } from '../ir/statement.js';
import { roundF16 } from '../types/half.js';
import { isAtomic, isNumeric, isVector, partType, scalarOf } from '../types/inspect.js';
import type { Scalar, Type } from '../types/type.js';
import type { Site } from './site.js';

export type TermStep = { readonly member: number } | { readonly index: Term };

export interface TermPlace {
  readonly root: Term;
  readonly path: readonly TermStep[];
}

export type Operands = Readonly<Record<string, Term | readonly Term[] | TermPlace | undefined>>;

export interface Draft {
  readonly kind: Statement['kind'];
  /** Present if the statement defines something. */
  readonly type?: Type;
  readonly at?: Site;
  readonly operands?: Operands;
  /** The statement's other fields, as they are. */
  readonly fields?: Readonly<Record<string, unknown>>;
}

/** Something that already has an id in the kernel that `owner` builds. */
export interface Defined {
  readonly kind: 'defined';
  readonly type: Type;
  readonly id: Id;
  readonly owner: object;
}

export interface TableTerm extends Pick<Table, 'type' | 'values' | 'label'> {
  readonly kind: 'table';
  readonly at: Site;
}

export interface FunctionTerm {
  readonly kind: 'function';
  /** Unused: a function is no value. */
  readonly type: Type;
  readonly at: Site;
  readonly label?: string;
  readonly parameters: readonly Type[];
  readonly result?: Type;
  /** Gives a program, or for a pure function its result. */
  readonly body: (parameters: readonly Term[]) => unknown;
  readonly pure: boolean;
}

export type Term = (Draft & { readonly type: Type }) | Defined | TableTerm | FunctionTerm;

/** A JavaScript value that stands for a constant. */
export type Literal = number | bigint | boolean;

/** A literal that does not fit its type is kept as it is, for the checker to name. */
function valueOf(type: Scalar, literal: Literal): number | bigint {
  if (type === 'u64')
    return typeof literal === 'bigint' || Number.isSafeInteger(literal) ? BigInt(literal) : Number(literal);
  const value = Number(literal);
  if (type !== 'f32' && type !== 'f16') return value + 0;
  const rounded = type === 'f32' ? Math.fround(value) : roundF16(value);
  return Number.isFinite(rounded) ? rounded : value;
}

export const constant = (type: Scalar, literal: Literal, at?: Site): Term => ({
  kind: 'constant',
  type,
  at,
  fields: { value: valueOf(type, literal) },
});

export function apply(op: Operator, args: readonly Term[], at?: Site, target?: Type): Term {
  const types = args.map(({ type }) => type);
  const type = target ?? resultType(op, types) ?? types[0] ?? 'u32';
  return { kind: 'apply', type, at, fields: { op }, operands: { args } };
}

export const member = (of: Term, index: number, at?: Site): Term => ({
  kind: 'member',
  type: partType(of.type, index) ?? of.type,
  at,
  fields: { index },
  operands: { of },
});

const isLiteral = (value: unknown): value is Literal => ['number', 'bigint', 'boolean'].includes(typeof value);

/** The term of an expression, or of a literal as a scalar of the kind that `like` holds. */
export function termOf(value: unknown, like: Type, at?: Site): Term {
  if (isLiteral(value)) {
    const scalar = isNumeric(like) || isAtomic(like) ? scalarOf(like) : like.kind === 'fragment' ? like.element : 'f32';
    return constant(typeof value === 'boolean' ? 'bool' : scalar, value, at);
  }
  const term = (value as { term?: Term } | null | undefined)?.term;
  if (term !== undefined) return term;
  const hint =
    typeof value !== 'object' || value === null
      ? ''
      : 'node' in value
        ? ' It is a Shader: get its value with yield*.'
        : 'load' in value
          ? ' It is memory: read it with yield* and load().'
          : '';
  throw new TypeError(
    placed(
      at,
      `Expected an expression or a number, got ${value === undefined || value === null ? String(value) : `a value of type ${typeof value}`}.${hint}`,
    ),
  );
}

/** Like `termOf`, and a scalar is repeated if `like` is a vector. */
export function broadcast(value: unknown, like: Type, at?: Site): Term {
  const term = termOf(value, like, at);
  return isVector(like) && term.type === scalarOf(like) ? apply('construct', [term], at, like) : term;
}
