/**
 * What a piece of WGSL can stand for, and the state in which it is read. Reading is one pass that types, folds
 * constants and emits statements together. Module declarations are read when first named, so order is free.
 */
import type { ExpressionElem, FnElem } from 'wesl/core';
import type { FunctionDefinition, Global, SamplerSlot, Slot, TextureSlot } from '../ir/kernel.js';
import type { Id, SourceLocation, Place, Statement } from '../ir/statement.js';
import type { Type } from '../types/type.js';
import { limits, type Positioned, refuse } from './refusal.js';

/**
 * The value of a const- or override-expression: its scalars in order, with 0 and 1 for bool. An `abstract` one
 * has the type that it would default to, and holds doubles for f32 and bigints for i32.
 */
export interface Known {
  readonly kind: 'known';
  readonly type: Type;
  readonly abstract: boolean;
  readonly scalars: readonly (number | bigint)[];
}

export interface Computed {
  readonly kind: 'computed';
  readonly type: Type;
  readonly id: Id;
}

export type Value = Known | Computed;

export type Space = 'function' | 'private' | 'workgroup' | 'storage' | 'uniform' | 'immediate' | 'constant';

/** A pointer exists only while reading: its indices are values, so the place means the same wherever it is used. */
export interface MemoryView {
  readonly kind: 'reference' | 'pointer';
  readonly type: Type;
  readonly place: Place;
  readonly space: Space;
  readonly writable: boolean;
}

export type HandleType = Omit<TextureSlot, keyof Slot> | Omit<SamplerSlot, keyof Slot>;

/** A texture or a sampler. */
export interface Handle {
  readonly kind: 'handle';
  readonly id: Id;
  readonly handle: HandleType;
}

export type TypeName =
  | { readonly kind: 'type'; readonly type: Type }
  | { readonly kind: 'pointer-type'; readonly type: Type; readonly space: Space; readonly writable: boolean }
  | { readonly kind: 'handle-type'; readonly handle: HandleType };

export type Meaning =
  | Value
  | MemoryView
  | Handle
  | TypeName
  | { readonly kind: 'function'; readonly declaration: FnElem }
  | { readonly kind: 'nothing' };

/** An evaluated argument, with the syntax to blame. */
export interface Argument<M extends Meaning = Meaning> extends Positioned {
  readonly meaning: M;
}

/** The state of one reading. The three methods are how the mutually recursive parts reach each other. */
export interface Module {
  readonly evaluate: (node: ExpressionElem, context: Context) => Meaning;
  /** The meaning of a module-scope name, if the shader declares it. */
  readonly resolve: (name: string, where: Positioned) => Meaning | undefined;
  readonly invoke: (callee: FnElem, args: readonly Argument[], where: Positioned, context: Context) => Meaning;
  readonly locate: (where: Positioned) => SourceLocation;
  readonly enabled: ReadonlySet<string>;
  /** What it uses that not every WebGPU compiler takes as it is written. */
  readonly unportable: Set<'immediates' | 'subgroups'>;
  /** Only those that have been used. */
  readonly globals: Global[];
  readonly functions: FunctionDefinition[];
  /** The stores that give private variables their first values. */
  readonly prologue: Statement[];
  readonly tables: WeakMap<Known['scalars'], Id>;
  /** The type of each value that is an index in some place. */
  readonly indexTypes: Map<Id, Type>;
  readonly counts: { ids: number; steps: number; depth: number };
}

/** A module of which nothing has been read. */
export const newModule = (parts: Pick<Module, 'evaluate' | 'resolve' | 'invoke' | 'locate' | 'enabled'>): Module => ({
  ...parts,
  unportable: new Set(),
  globals: [],
  functions: [],
  prologue: [],
  tables: new WeakMap(),
  indexTypes: new Map(),
  counts: { ids: 0, steps: 0, depth: 0 },
});

/** A `return` that is yet to be emitted at the end of `context.out`. */
export interface Exit {
  readonly context: Context;
  readonly where: Positioned;
  readonly value?: Computed;
}

/** The function being read. */
export interface Frame {
  readonly result: Type | undefined;
  readonly exits: Exit[];
  /** The variables that it stores to. */
  readonly written: Set<Id>;
}

export interface Context {
  readonly module: Module;
  /** Where statements go. */
  readonly out: Statement[];
  readonly names: Map<string, Meaning>;
  readonly outer?: Context;
  readonly frame?: Frame;
  /** In code that never runs, where a constant that overflows or divides by zero is no error. */
  readonly idle?: boolean;
}

export const moduleContext = (module: Module, out: Statement[] = []): Context => ({ module, out, names: new Map() });

/** A scope inside another, with a list of statements of its own. */
export const nested = (outer: Context, out: Statement[] = []): Context => ({ ...outer, outer, out, names: new Map() });

export function lookUp(context: Context, name: string, where: Positioned): Meaning | undefined {
  for (let scope: Context | undefined = context; scope !== undefined; scope = scope.outer) {
    const meaning = scope.names.get(name);
    if (meaning !== undefined) return meaning;
  }
  return context.module.resolve(name, where);
}

export function declare({ names }: Context, name: string, where: Positioned, meaning: Meaning): void {
  if (names.has(name)) refuse(where, `'${name}' is already declared in this scope`);
  names.set(name, meaning);
}

export const freshId = ({ counts }: Module): Id => counts.ids++;

export function spend({ counts }: Module, where: Positioned, steps: number): void {
  counts.steps += steps;
  if (counts.steps > limits.steps)
    refuse(where, `the shader is too large: it takes over ${limits.steps} steps to read`);
}

/** Reads something inside something else, within the limits on depth and work. */
export function deeper<A>(module: Module, where: Positioned, read: () => A): A {
  spend(module, where, 1);
  try {
    if (++module.counts.depth > limits.depth)
      refuse(where, `operators, blocks and calls nest more than ${limits.depth} deep`);
    return read();
  } finally {
    module.counts.depth--;
  }
}

export function emit({ module, out }: Context, where: Positioned, statement: Statement): void {
  spend(module, where, 1);
  out.push({ ...statement, at: module.locate(where) });
}

type Unnumbered<S> = S extends { readonly id: Id; readonly type: Type } ? Omit<S, 'id'> : never;

/** Emits a statement that defines a value or a variable. */
export function define(context: Context, where: Positioned, statement: Unnumbered<Statement>): Computed {
  const id = freshId(context.module);
  emit(context, where, { ...statement, id });
  return { kind: 'computed', type: statement.type, id };
}

export function requireEnabled({ module }: Context, where: Positioned, extension: string, what: string): void {
  if (!module.enabled.has(extension)) refuse(where, `${what} needs 'enable ${extension};'`);
}

/** wgpu has subgroups with no `enable`. Subgroup matrices bring them too. */
export function noteSubgroups({ module: { enabled, unportable } }: Context): void {
  if (!enabled.has('subgroups') && !enabled.has('chromium_experimental_subgroup_matrix')) unportable.add('subgroups');
}
