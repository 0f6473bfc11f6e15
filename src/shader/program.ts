/** `Shader<A>`: statements of a kernel, as a program over `ShaderF` that gives an `A` while the kernel is built. */
import { type Block, type Body, type Free, mapResult, perform, taken } from '../free/free.js';
import { Standing } from '../free/ledger.js';
import { type FreeMonad, freeMonad } from '../free/monad.js';
import type { Kernel, Variable } from '../ir/kernel.js';
import type { Type } from '../types/type.js';
import type { Exp } from './expressions/exp-types.js';
import { conditionOf, expOf } from './expressions/exp.js';
import type { Site } from './site.js';
import type { Draft, Term } from './term.js';
import { type Body as DeviceBody, watching } from './slips/watch.js';

/** The operations of a shader. Branches and loops hold their sub-programs. */
export type ShaderF = {
  readonly at?: Site;
  /** @internal The branch or the loop in which it was built. */
  readonly madeIn?: DeviceBody;
} &
  /** Answers with a term for what the statement defines, if anything. */
  (
    | { readonly tag: 'statement'; readonly draft: Draft }
    /** Computes a pure value here, and answers with its term. */
    | { readonly tag: 'let'; readonly value: Term; readonly label?: string }
    /** Answers with the variable's term. */
    | { readonly tag: 'global'; readonly variable: Omit<Variable, 'id' | 'at'> }
    /** Each arm gives terms of the same types, and the answer is the terms of the arm that ran. */
    | {
        readonly tag: 'if';
        readonly condition: Term;
        readonly then: Shader<readonly Term[]>;
        readonly otherwise: Shader<readonly Term[]>;
      }
    | {
        readonly tag: 'switch';
        readonly selector: Term;
        readonly cases: readonly { readonly values: readonly number[]; readonly body: Shader<unknown> }[];
        readonly otherwise: Shader<unknown>;
      }
    | { readonly tag: 'loop' | 'block'; readonly body: Shader<unknown> }
    | {
        readonly tag: 'for';
        readonly from: Term;
        readonly to: Term;
        readonly step: Term;
        readonly label?: string;
        readonly body: (index: Term) => Shader<unknown>;
      }
    | { readonly tag: 'return'; readonly value?: unknown }
    /** Runs a combinator's program, whose statements take the caller's site. */
    | { readonly tag: 'located'; readonly body: Shader<unknown> }
    | { readonly tag: 'workgroupSize' }
  );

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
export const effect = (draft: Draft): Shader<void> => operation({ tag: 'statement', draft, at: draft.at });

/** A statement that defines a value. */
export const effectValue = <T extends Type>(draft: Draft): Shader<Exp<T>> =>
  mapResult(operation<Term>({ tag: 'statement', draft, at: draft.at }), expOf<T>);

/** Like `effectValue`, for a result that the user asked for, and so must use if it is a condition. */
export const effectResult = <T extends Type>(draft: Draft): Shader<Exp<T>> =>
  mapResult(operation<Term>({ tag: 'statement', draft, at: draft.at }), (term) => conditionOf<T>(term, draft.at));

export const located = <A>(at: Site, body: Shader<A>): Shader<A> =>
  operation({ tag: 'located', at, body: taken(body) });

/** The size of the kernel that is being built. */
export const workgroupSize: Shader<Kernel['workgroup']> = /* @__PURE__ */ operation({ tag: 'workgroupSize' });
