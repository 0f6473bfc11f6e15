/** Typed functions, which a kernel holds once however often it calls them. A plain JavaScript function is inlined instead. */
import type { Type } from '../types/type.js';
import type { Exp } from './expressions/exp-types.js';
import { conditionOf, expOf } from './expressions/exp.js';
import type { Value } from './expressions/make.js';
import type { Labelled } from './statements/memory.js';
import { effect, effectResult, type Shader, type ShaderBlock } from './program.js';
import { type Site, siteOf } from './site.js';
import { broadcast, type Draft, type FunctionTerm } from './term.js';
import { watching } from './slips/watch.js';

/** A function's parameter types and result type. */
export interface Signature<P extends readonly Type[], R extends Type | undefined> extends Labelled {
  readonly parameters: P;
  readonly result?: R;
}

type Exps<P extends readonly Type[]> = { [K in keyof P]: Exp<P[K]> };
type Values<P extends readonly Type[]> = { [K in keyof P]: Value<P[K]> };

const define = (
  signature: Signature<readonly Type[], Type | undefined>,
  body: (...args: never) => unknown,
  pure: boolean,
  at: Site,
): FunctionTerm => ({
  ...signature,
  kind: 'function',
  type: 'bool',
  at,
  pure,
  body(parameters) {
    watching()?.read(body);
    return body(...(parameters.map(expOf) as never));
  },
});

const callOf = (callee: FunctionTerm, values: readonly unknown[], at: Site): Draft<'call'> => ({
  kind: 'call',
  type: callee.result,
  at,
  callee,
  args: values.map((value, i) => broadcast(value, callee.parameters[i] ?? 'f32', at)),
});

/** A pure function: a call is an expression. It may read the kernel's read-only bindings. */
export function fn<const P extends readonly Type[], const R extends Type>(
  signature: Signature<P, R> & { readonly result: R },
  body: (...parameters: Exps<P>) => Value<R>,
): (...args: Values<P>) => Exp<R> {
  const callee = define(signature, body, true, siteOf(fn));
  function call(...args: Values<P>): Exp<R> {
    const at = siteOf(call);
    return conditionOf({ ...callOf(callee, args, at), type: signature.result }, at);
  }
  return Object.assign(call, { parameters: signature.parameters });
}

/** A function with statements: a call is a `Shader`. It may use bindings, and workgroup and private memory. */
export function procedure<const P extends readonly Type[], const R extends Type | undefined = undefined>(
  signature: Signature<P, R>,
  body: (...parameters: Exps<P>) => ShaderBlock<R extends Type ? Value<R> : unknown>,
): (...args: Values<P>) => Shader<R extends Type ? Exp<R> : undefined> {
  const callee = define(signature, body, false, siteOf(procedure));
  return function call(...args) {
    const draft = callOf(callee, args, siteOf(call));
    return (callee.result === undefined ? effect(draft) : effectResult(draft)) as never;
  };
}
