/**
 * The graph behind expressions. A draft is a statement whose operands are still terms; the builder gives each term an
 * id in the scope that first needs it. Nothing here refuses an ill-typed term: it is built as written, so that the
 * checker can refuse it with the user's line.
 */
import { misuse, placed } from '../free/trace.js';
import type { FunctionDefinition, Global, Table } from '../ir/kernel.js';
import { kinds } from '../ir/analysis/kinds.js';
import { type Operator, resultType } from '../ir/operations/operators.js';
import type { Id, Place, Statement, StatementOf } from '../ir/statement.js';
import { isFragment, isVector, leafOf, partType, scalarIn, scalarOf } from '../types/inspect.js';
import { isFloat, scalarInfo } from '../types/scalars.js';
import type { Scalar, Type } from '../types/type.js';
import type { Site } from './site.js';

export type TermStep = { readonly member: number } | { readonly index: Term };

/** A `Place` whose root and indices are terms. */
export interface TermPlace {
  readonly root: Term;
  readonly path: readonly TermStep[];
}

/** The fields that name a global or a function, where `operands` hold values. */
const nameFields = ['texture', 'sampler', 'callee'] as const;

type WithTerms<A> = A extends Id ? Term : A extends readonly Id[] ? readonly Term[] : A extends Place ? TermPlace : A;

type Drafted<S, Ids> = { readonly [F in keyof S as Exclude<F, 'id' | 'at'>]: F extends Ids ? WithTerms<S[F]> : S[F] };

/** The statements that hold no others. Branches, loops and `return` are operations of their own. */
type DraftKind = Exclude<Statement['kind'], 'if' | 'switch' | 'loop' | 'for' | 'block' | 'return'>;

type Drafts = {
  [K in DraftKind]: { readonly at?: Site } & Drafted<
    StatementOf<K>,
    (typeof kinds)[K]['operands'][number] | (typeof nameFields)[number]
  >;
};

/** The IR's statement of that kind, with no `id`, and with a term wherever that has an id. */
export type Draft<K extends DraftKind = DraftKind> = Drafts[K];

/** The kinds that are always pure, and so only ever terms. */
export type PureKind = 'constant' | 'builtin' | 'apply' | 'member' | 'length' | 'textureSize' | 'textureSample';

/** A value or a piece of memory that an interpreter has made. Only that one knows what it stands for. */
export interface Defined {
  readonly kind: 'defined';
  readonly type: Type;
  readonly label?: string;
  readonly at?: undefined;
  /** @internal Its id in the kernel that `owner` builds. */
  readonly id: Id;
  /** @internal */
  readonly owner?: object;
}

/** A new term that stands for whatever the caller likes. Keep what that is in a `Map` from the term. */
export const placeholder = (type: Type, label?: string): Term => ({ kind: 'defined', type, label, id: 0 });

/** A constant array. */
export interface TableTerm extends Pick<Table, 'type' | 'values' | 'label'> {
  readonly kind: 'table';
  readonly at: Site;
}

/** A function made by `fn` or `procedure`. */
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

/** What a kernel's builder lets other IR add to it. `prologue` runs before the entry point's body. */
export interface Linker {
  readonly globals: Global[];
  readonly functions: FunctionDefinition[];
  readonly prologue: Statement[];
  nextId: Id;
}

/** A function that is IR already. `link` adds it to a kernel, once, and gives its id there. */
export interface LinkedTerm {
  readonly kind: 'linked';
  readonly type: Type;
  readonly at?: Site;
  readonly link: (into: Linker) => Id;
}

/** An `and` or an `or` whose second operand is computed only where it decides the value: WGSL's `&&` and `||`. */
export type ShortCircuit = Draft<'apply'> & { readonly isLazy: true };

/** What an `Exp` holds: a pure statement over other terms, or a name. The union is open: later versions add kinds. */
export type Term =
  | ShortCircuit
  | Draft<PureKind | 'load' | 'textureLoad'>
  | (Draft<'call'> & { readonly type: Type })
  | Defined
  | TableTerm
  | FunctionTerm
  | LinkedTerm;

type Operand = Term | readonly Term[] | TermPlace;

/** A draft's fields, with each term among them replaced, in the order in which they are computed. */
export function mapTerms(draft: Draft, replace: (term: Term) => unknown): Record<string, unknown> {
  const fields: Record<string, unknown> = {};
  for (const key in draft) {
    const value = (draft as Record<string, unknown>)[key];
    if (value !== undefined && key !== 'madeIn') fields[key] = value;
  }
  for (const keys of [nameFields, kinds[draft.kind].operands])
    for (const key of keys) {
      const operand = fields[key] as Operand | undefined;
      if (operand === undefined) continue;
      fields[key] =
        'kind' in operand
          ? replace(operand)
          : 'root' in operand
            ? {
                root: replace(operand.root),
                path: operand.path.map((step) => ('index' in step ? { index: replace(step.index) } : step)),
              }
            : operand.map((term) => replace(term));
    }
  return fields;
}

/** Whether a term is computed from others, rather than a name. */
export const isDraft = (term: Term): term is Extract<Term, Draft> => term.kind in kinds;

/** A JavaScript value that stands for a constant. */
export type Literal = number | bigint | boolean;

/** A literal that does not fit its type is kept as it is, for the checker to name. */
function valueOf(type: Scalar, literal: Literal): number | bigint {
  if (type === 'u64')
    return typeof literal === 'bigint' || Number.isSafeInteger(literal) ? BigInt(literal) : Number(literal);
  const value = Number(literal);
  if (!isFloat(type)) return value + 0;
  const rounded = scalarInfo[type].round(value);
  return Number.isFinite(rounded) ? rounded : value;
}

export const constant = (type: Scalar, literal: Literal, at?: Site): Draft<'constant'> => ({
  kind: 'constant',
  type,
  at,
  value: valueOf(type, literal),
});

export function apply(op: Operator, args: readonly Term[], at?: Site, target?: Type): Term {
  const types = args.map(({ type }) => type);
  const type = target ?? resultType(op, types) ?? types[0] ?? 'u32';
  return { kind: 'apply', type, at, op, args };
}

export const member = (of: Term, index: number, at?: Site): Term => ({
  kind: 'member',
  type: partType(of.type, index) ?? of.type,
  at,
  of,
  index,
});

const isLiteral = (value: unknown): value is Literal => ['number', 'bigint', 'boolean'].includes(typeof value);

/** The term of an expression, or of a literal as a scalar of the kind that `like` holds. */
export function termOf(value: unknown, like: Type, at?: Site): Term {
  if (isLiteral(value)) {
    const scalar = scalarIn(like) ?? leafOf(like) ?? (isFragment(like) ? like.element : 'f32');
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
  const message = `Expected an expression or a number, got ${value === undefined || value === null ? String(value) : `a value of type ${typeof value}`}.${hint}`;
  throw at === undefined ? misuse(termOf, message) : new TypeError(placed(at, message));
}

/** Like `termOf`, and a scalar is repeated if `like` is a vector. */
export function broadcast(value: unknown, like: Type, at?: Site): Term {
  const term = termOf(value, like, at);
  return isVector(like) && term.type === scalarOf(like) ? apply('construct', [term], at, like) : term;
}
