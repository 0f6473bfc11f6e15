/**
 * Functions from a user's WGSL text. The text is parsed once. Each kernel that calls into it reads the function, and
 * whatever that uses, straight into its own IR, so helpers and `var<private>` are shared within a kernel and not between two.
 */
import type { FnElem } from 'wesl/core';
import { defer } from '../../free/free.js';
import { type Callee, misuse, placed } from '../../free/trace.js';
import { cached } from '../../ir/cached.js';
import { isBinding } from '../../ir/kernel.js';
import { purityOf } from '../../ir/analysis/purity.js';
import { partCount, partType, sameType, showType } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import { moduleContext, type TypeName } from '../../wgsl/context.js';
import { Declarations } from '../../wgsl/declarations/declarations.js';
import { functionName, type Instance, stageOf } from '../../wgsl/declarations/functions.js';
import { typeOf } from '../../wgsl/declarations/types.js';
import { checkConstants, checkModule, constantsOf, expand, type ReadWgslOptions } from '../../wgsl/read.js';
import { Refusal, refuse } from '../../wgsl/refusal.js';
import { parse } from '../../wgsl/syntax/parse.js';
import type { Exp } from '../expressions/exp-types.js';
import { conditionOf, expOf } from '../expressions/exp.js';
import type { Value } from '../expressions/make.js';
import { effect, effectValue, located, type Shader } from '../program.js';
import { type Site, siteOf } from '../site.js';
import { loadOf } from '../statements/address.js';
import { type Ref, Reference } from '../statements/ref.js';
import { apply, broadcast, type Linker, type LinkedTerm, member, type Term } from '../term.js';

/** How to read the text. `file` names it in errors and findings. */
export type WgslModuleOptions = Pick<ReadWgslOptions, 'file' | 'constants' | 'defines' | 'include'>;

/** A parameter that WGSL declares as `ptr<function, T>`. A call passes a `Ref`. */
export interface PointerTo<T extends Type = Type> {
  readonly pointer: T;
}

type Parameter = Type | PointerTo;

/** A WGSL function's types, for TypeScript. They must be those in the text. */
export interface WgslSignature<P extends readonly Parameter[], R extends Type | undefined> {
  readonly parameters: P;
  readonly result?: R;
}

type Arguments<P extends readonly Parameter[]> = {
  [K in keyof P]: P[K] extends PointerTo<infer T> ? Ref<T> : Value<Extract<P[K], Type>>;
};

/** The functions of a WGSL text. */
export interface WgslModule {
  /** A pure function: a call is an expression. */
  fn<const P extends readonly Type[], const R extends Type>(
    name: string,
    signature: WgslSignature<P, R> & { readonly result: R },
  ): (...args: Arguments<P>) => Exp<R>;
  /** Any function, with pointers, private and workgroup memory, barriers or subgroups: a call is a `Shader`. */
  procedure<const P extends readonly Parameter[], const R extends Type | undefined = undefined>(
    name: string,
    signature: WgslSignature<P, R>,
  ): (...args: Arguments<P>) => Shader<R extends Type ? Exp<R> : undefined>;
}

type Signature = WgslSignature<readonly Parameter[], Type | undefined>;

/** A function of the text, as it is declared there. */
interface Imported extends Instance {
  readonly name: string;
  readonly callee: LinkedTerm;
  readonly parameters: readonly Type[];
}

const isPointer = (parameter: Parameter | undefined): parameter is PointerTo =>
  typeof parameter === 'object' && 'pointer' in parameter;

/** Padding is no part of a value, and a `uniform` or an `@align` may add some. */
const unpadded = (type: Type): string => showType(type).replace(/@\w+\(\d+\) /g, '');

function repadded(term: Term, type: Type, at: Site): Term {
  if (sameType(term.type, type) || unpadded(term.type) !== unpadded(type)) return term;
  const parts = Array.from({ length: partCount(type) ?? 0 }, (_, i) =>
    repadded(member(term, i, at), partType(type, i) as Type, at),
  );
  return apply('construct', parts, at, type);
}

function showSignature({ parameters, result }: Signature): string {
  const shown = parameters.map((type) => (isPointer(type) ? `{ pointer: ${unpadded(type.pointer)} }` : unpadded(type)));
  return `(${shown.join(', ')})${result === undefined ? '' : ` -> ${unpadded(result)}`}`;
}

function signatureOf({ functions, module }: Declarations, node: FnElem): Signature {
  const parameterOf = (name: TypeName, position: number): Parameter => {
    if (name.kind === 'type') return name.type;
    if (name.kind === 'pointer-type' && name.space === 'function') return { pointer: name.type };
    return refuse(node.params[position] ?? node, 'a Shader can pass values and ptr<function> alone');
  };
  const result = node.returnType === undefined ? undefined : typeOf(moduleContext(module), node.returnType);
  return { parameters: functions.parameterTypes(node).map(parameterOf), result };
}

/** Moves what has been read since the last time into a kernel, whose ids the reader continues. */
function link({ functions, module }: Declarations, node: FnElem, into: Linker): number {
  Object.assign(module.counts, { ids: into.nextId, steps: 0 });
  const { id } = functions.standalone(node, false);
  into.nextId = module.counts.ids;
  into.globals.push(...module.globals.splice(0));
  into.functions.push(...module.functions.splice(0));
  into.prologue.push(...module.prologue.splice(0));
  return id;
}

function checkCount({ name, parameters }: Imported, args: readonly unknown[], call: Callee): void {
  if (args.length !== parameters.length)
    throw misuse(call, `${name} takes ${parameters.length} arguments, but is given ${args.length}.`);
}

const passed = ({ parameters }: Imported, values: readonly unknown[], at: Site): Term[] =>
  parameters.map((type, i) => repadded(broadcast(values[i], type, at), type, at));

function pureCall(imported: Imported, signature: Signature & { readonly result: Type }): unknown {
  function call(...values: unknown[]): Exp {
    checkCount(imported, values, call);
    const at = siteOf(call);
    const { callee, returned } = imported;
    const result: Term = { kind: 'call', type: returned as Type, at, callee, args: passed(imported, values, at) };
    return conditionOf(repadded(result, signature.result, at), at);
  }
  return Object.assign(call, { parameters: signature.parameters });
}

/** What a pointer names is copied in, and copied back if it is written, as between two functions of the text. */
function procedureCall(imported: Imported, { parameters, result }: Signature): unknown {
  const { name, callee, returned: type, hasResult, copiedBack } = imported;
  return function call(...args: unknown[]): Shader<unknown> {
    checkCount(imported, args, call);
    const at = siteOf(call);
    const refs = args.map((arg, i) => {
      if (!isPointer(parameters[i])) return undefined;
      if (arg instanceof Reference) return arg as Ref;
      throw misuse(call, `Argument ${i + 1} of ${name} is a pointer: pass a Ref, such as one from variable().`);
    });
    const roots = refs.map((ref) => ref?.address.place.root);
    if (copiedBack.some((i) => roots.indexOf(roots[i]) !== roots.lastIndexOf(roots[i])))
      throw misuse(call, `Two pointers to one variable go to ${name}, which writes through one. WGSL forbids that.`);
    const program = defer(function* () {
      const values = [...args];
      for (const [i, ref] of refs.entries())
        if (ref !== undefined) values[i] = yield* effectValue(loadOf(ref.address, at));
      const draft = { kind: 'call', at, callee, args: passed(imported, values, at) } as const;
      if (type === undefined) return yield* effect(draft);
      const { term } = yield* effectValue({ ...draft, type });
      const part = (i: number, as: Type): Term =>
        repadded(Number(hasResult) + copiedBack.length === 1 ? term : member(term, i, at), as, at);
      for (const [i, position] of copiedBack.entries()) {
        const ref = refs[position] as Ref;
        yield* ref.store(expOf(part(i + Number(hasResult), ref.type)));
      }
      return result === undefined ? undefined : conditionOf(part(0, result), at);
    });
    return located(at, program);
  };
}

/**
 * Reads WGSL text, after the preprocessor of `readWgsl`, for a `Shader` to call its functions. They may use the text's
 * other functions, structs, constants and overrides, but not its bindings. A fault is thrown, with its line in the text.
 */
export function wgslModule(text: string, options: WgslModuleOptions = {}): WgslModule {
  if (typeof text !== 'string') throw misuse(wgslModule, 'wgslModule takes WGSL as a string.');
  let expanded: ReturnType<typeof expand> | undefined;
  function told<A>(read: () => A): A {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const { where, message } = error;
      throw new TypeError(placed('start' in where ? expanded?.locateOffset(where) : where, message), { cause: error });
    }
  }
  const source = (expanded = told(() => expand(text, options)));
  const syntax = told(() => parse(source.text));
  const constants = constantsOf(options);
  const declare = (): Declarations => new Declarations(syntax, source.locateOffset, constants);
  told(() => {
    checkModule(syntax, declare());
    checkConstants(constants, declare());
  });

  const readingFor = cached<Linker, Declarations>(declare);

  function find(name: string, signature: Signature | undefined, isPure: boolean, caller: Callee): Imported {
    const declarations = declare();
    const callable = [...declarations.byName.values()].filter(
      (node): node is FnElem => node.kind === 'fn' && stageOf(node) === undefined,
    );
    const node = callable.find((each) => functionName(each) === name);
    if (node === undefined)
      throw misuse(
        caller,
        `The text has no function '${name}' to call. It has: ${callable.map(functionName).join(', ') || 'none'}.`,
      );
    const written = told(() => signatureOf(declarations, node));
    const given = Array.isArray(signature?.parameters) ? showSignature(signature) : 'no { parameters, result }';
    const where = placed(source.locateOffset(node), name);
    if (given !== showSignature(written))
      throw misuse(caller, `${where} is ${showSignature(written)}, but is given ${given}.`);
    const instance = told(() => declarations.functions.standalone(node, false));
    const { globals, functions } = declarations.module;
    const binding = globals.find(isBinding);
    if (binding !== undefined)
      throw misuse(
        caller,
        `${where} uses the binding '${binding.name}'. Pass what it needs as arguments, or run the whole shader with readWgsl.`,
      );
    const purity = purityOf({ name, workgroup: [1, 1, 1], globals, functions, body: [] });
    if (isPure && (!instance.hasResult || written.parameters.some(isPointer) || !purity.isPureFunction(instance.id)))
      throw misuse(
        caller,
        `${where} has no result, or has pointers, module-scope variables, barriers or subgroups. Take it with procedure(), and call it with yield*.`,
      );
    const callee: LinkedTerm = { kind: 'linked', type: 'bool', link: (into) => link(readingFor(into), node, into) };
    return {
      ...instance,
      name,
      callee,
      parameters: written.parameters.map((type) => (isPointer(type) ? type.pointer : type)),
    };
  }

  return {
    fn: function fn(name, signature) {
      return pureCall(find(name, signature, true, fn), signature) as never;
    },
    procedure: function procedure(name, signature) {
      return procedureCall(find(name, signature, false, procedure), signature) as never;
    },
  };
}
