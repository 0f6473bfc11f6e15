/** `Shader<A>`: statements of a kernel, as a program over `ShaderF` that gives an `A` while the kernel is built. */
import { type Block, type Body, callback, type Free, mapResult, perform, pure, taken } from '../free/free.js';
import { Standing } from '../free/ledger.js';
import { type FreeMonad, freeMonad } from '../free/monad.js';
import type { Kernel, Variable } from '../ir/kernel.js';
import type { Type } from '../types/type.js';
import type { Exp } from './expressions/exp-types.js';
import { conditionOf, expOf } from './expressions/exp.js';
import type { Site } from './site.js';
import { broadcast, type Draft, type FunctionTerm, type Literal, type PureKind, type Term } from './term.js';
import { type Body as DeviceBody, watching } from './slips/watch.js';

/** The operands of each operation that is not simply a statement, and its answer. */
interface Controls {
  /** Computes a pure value here. */
  let: [{ value: Term; label?: string }, Term];
  /** Declares workgroup or private memory. */
  global: [{ variable: Omit<Variable, 'id' | 'at'> }, Term];
  /** Each arm gives terms of the same types, and the answer is those of the arm that ran. */
  if: [{ condition: Term; then: Shader<readonly Term[]>; otherwise: Shader<readonly Term[]> }, readonly Term[]];
  switch: [
    {
      selector: Term;
      cases: readonly { readonly values: readonly number[]; readonly body: Shader<unknown> }[];
      otherwise: Shader<unknown>;
    },
    unknown,
  ];
  loop: [{ body: Shader<unknown> }, unknown];
  block: [{ body: Shader<unknown> }, unknown];
  /** The IR's loop, which counts up. `body` gives the next `carried` values, and the answer is the last. */
  for: [
    {
      from: Term;
      to: Term;
      step: Term;
      label?: string;
      carried: readonly { readonly initial: Term; readonly label?: string }[];
      body: (counter: Term, carried: readonly Term[]) => Shader<readonly Term[]>;
    },
    readonly Term[],
  ];
  /** A literal takes the type of the function's result. */
  return: [{ value?: Exp | Literal }, unknown];
  /** Runs a combinator's program, whose statements take the caller's site. The answer is the program's result. */
  located: [{ body: Shader<unknown> }, unknown];
  workgroupSize: [object, Kernel['workgroup']];
}

/** A statement that is an operation, and not only a term. It answers with a term if it has a `type`. */
type Effect = Exclude<Draft, Draft<PureKind>>;

/** The operations of a shader. Branches and loops hold their sub-programs. The union is open: later versions add kinds. */
export type ShaderF = {
  readonly at?: Site;
  /** @internal The branch or the loop in which it was built. */
  readonly madeIn?: DeviceBody;
} & (Effect | { [K in keyof Controls]: { readonly kind: K } & Readonly<Controls[K][0]> }[keyof Controls]);

/** The operation of that kind. */
export type ShaderOperation<K extends ShaderF['kind']> = Extract<ShaderF, { readonly kind: K }>;

/** What an interpreter answers to it. An `unknown` answer is not used, but for that of `located`. */
export type ShaderAnswer<K extends ShaderF['kind']> = K extends keyof Controls
  ? Controls[K][1]
  : K extends 'call'
    ? Term | undefined
    : 'type' extends keyof ShaderOperation<K>
      ? Term
      : unknown;

/** Statements of a kernel, as a value. Its result is there while the kernel is built: most often an `Exp`. */
export type Shader<A> = Free<ShaderF, A>;

/** A `Shader`, or the steps of a generator function that is one. */
export type ShaderBlock<A> = Block<ShaderF, A>;

/** A `Shader`, or a function (most often a generator function) that makes one. */
export type ShaderBody<A> = Body<ShaderF, A>;

declare module 'fp-ts/HKT.js' {
  interface URItoKind<A> {
    readonly 'isokernel/Shader': Shader<A>;
  }
}

/** Only a kernel's build expects its shaders to run. A host program may hold one for a kernel that is never built. */
function asShader<A>(program: Shader<A>): Shader<A> {
  if (watching() === undefined) program.standing = Standing.exempt;
  return program;
}

/** Builds and combines `Shader` programs. */
export const Shader: FreeMonad<ShaderF, 'isokernel/Shader'> = /* @__PURE__ */ freeMonad('isokernel/Shader', asShader);

export const operation = <A>(op: ShaderF): Shader<A> =>
  asShader(perform(Object.assign(op, { madeIn: watching()?.body }), op.at));

/** A statement that defines nothing. */
export const effect: (draft: Effect) => Shader<void> = operation;

/** A statement that defines a value. */
export const effectValue = <T extends Type>(draft: Effect): Shader<Exp<T>> =>
  mapResult(operation<Term>(draft), expOf<T>);

/** Like `effectValue`, for a result that the user asked for, and so must use if it is a condition. */
export const effectResult = <T extends Type>(draft: Effect): Shader<Exp<T>> =>
  mapResult(operation<Term>(draft), (term) => conditionOf<T>(term, draft.at));

/** The body of the function that a `call` names, for these arguments. It gives the result, unless it ends at a `return`. */
export function programOf(
  { body, pure: isPure, result }: FunctionTerm,
  args: readonly Term[],
): Shader<Term | undefined> {
  const program = callback<ShaderF, unknown>(() => (isPure ? pure(body(args)) : (body(args) as ShaderBlock<unknown>)));
  return mapResult(program, (value) =>
    result === undefined || value === undefined ? undefined : broadcast(value, result),
  );
}

export const located = <A>(at: Site, body: Shader<A>): Shader<A> =>
  operation({ kind: 'located', at, body: taken(body) });

/** The size of the kernel that is being built. */
export const workgroupSize: Shader<Kernel['workgroup']> = /* @__PURE__ */ operation({ kind: 'workgroupSize' });
