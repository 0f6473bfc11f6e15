/**
 * Writes new, typed statements into a kernel that is being rewritten. Each helper appends to the current list,
 * takes a fresh id, works out the result's type, and gives the statement the location of the one being replaced.
 * Asking for an ill-typed statement is a fault in the pass, and throws.
 */
import { misuse } from '../free/trace.js';
import { builtinTypes, type BuiltinName } from '../ir/operations/effects.js';
import { bindingsOf, type BufferSlot, type FunctionDefinition, type Global, type Kernel } from '../ir/kernel.js';
import { resultType, signatures, type Operator } from '../ir/operations/operators.js';
import type { Id, SourceLocation, Place, Statement } from '../ir/statement.js';
import { symbolsOf } from '../ir/analysis/symbols.js';
import { eachDefined, placeType, rootType } from '../ir/traversal/walk.js';
import { partType } from '../types/inspect.js';
import type { Scalar, Type } from '../types/type.js';

/** A declaration that has no id yet. */
export type Unnumbered<A> = A extends { readonly id: Id } ? Omit<A, 'id'> : never;

/** A whole variable, or the part of it that these run-time indices pick. */
export const placeAt = (root: Id, ...indices: Id[]): Place => ({ root, path: indices.map((index) => ({ index })) });

/** The number after the last binding of group 0, for a pass that adds one. */
export function nextBinding(kernel: Kernel): number {
  const slots = bindingsOf(kernel).filter(({ group }) => group === 0);
  return Math.max(0, ...slots.map((slot) => slot.binding + ((slot as BufferSlot).count ?? 1)));
}

/** Writes typed statements, with fresh ids for `kernel`. `block` gives those that were written inside it. */
export class Emitter {
  /** The location that new statements get. */
  at: SourceLocation | undefined;
  readonly globals: Global[];
  readonly functions: FunctionDefinition[] = [];
  private readonly declarations = new Map<Id, Statement | { readonly kind?: undefined; readonly type?: Type }>();
  private list: Statement[] = [];
  private nextId: Id | undefined;

  constructor(readonly kernel: Kernel) {
    this.globals = [...kernel.globals];
    for (const global of kernel.globals) this.declare(global.id, rootType(global));
  }

  fresh(): Id {
    this.nextId ??= symbolsOf(this.kernel).nextId;
    return this.nextId++;
  }

  /** Gives a type to an id that no statement written so far defines: a parameter, or a loop's counter. */
  declare(id: Id, type: Type | undefined): Id {
    this.declarations.set(id, { type });
    return id;
  }

  /** Gives their types to a loop's counter and to carried values. */
  protected declareIn(statement: Statement): void {
    if (statement.kind === 'for' || statement.kind === 'if')
      eachDefined(statement, (id, type) => this.declare(id, type));
  }

  /** The type of a value, a variable or a place. */
  typeOf(of: Id | Place): Type {
    const type =
      typeof of === 'number'
        ? (this.declarations.get(of) as { readonly type?: Type } | undefined)?.type
        : placeType(this.typeOf(of.root), of);
    if (type === undefined) throw misuse(this.typeOf, `A pass used ${JSON.stringify(of)}, which has no type`);
    return type;
  }

  /** The statement, as written out, that defines a value or a local variable. */
  definitionOf(id: Id): Statement | undefined {
    const declaration = this.declarations.get(id);
    return declaration?.kind === undefined ? undefined : declaration;
  }

  /** The value of an id that is a scalar constant. */
  constantOf(id: Id): number | bigint | undefined {
    const declaration = this.declarations.get(id);
    return declaration?.kind === 'constant' ? declaration.value : undefined;
  }

  /** Appends a finished statement. */
  push(statement: Statement): void {
    this.declareIn(statement);
    if ('id' in statement && statement.id !== undefined) this.declarations.set(statement.id, statement);
    this.list.push(statement);
  }

  /** Appends a statement that defines nothing. */
  effect(statement: Statement): void {
    this.push({ at: this.at, ...statement });
  }

  /** Appends any statement that defines a value or a variable, under a fresh id. */
  value(statement: Unnumbered<Statement>): Id {
    const id = this.fresh();
    this.push({ at: this.at, ...statement, id });
    return id;
  }

  /** The statements that `build` writes, as a list of their own. */
  block(build: () => void): Statement[] {
    const { list, at } = this;
    const inner = (this.list = []);
    build();
    this.list = list;
    this.at = at;
    return inner;
  }

  constant(type: Scalar, value: number | bigint): Id {
    return this.value({ kind: 'constant', type, value });
  }

  u32(value: number): Id {
    return this.constant('u32', value);
  }

  builtin(name: BuiltinName): Id {
    return this.value({ kind: 'builtin', type: builtinTypes[name], name });
  }

  apply(op: Operator, ...args: Id[]): Id {
    return this.applyAs(undefined, op, args);
  }

  construct(type: Type, args: readonly Id[] = []): Id {
    return this.applyAs(type, 'construct', args);
  }

  convert(type: Type, of: Id): Id {
    return this.typeOf(of) === type ? of : this.applyAs(type, 'convert', [of]);
  }

  bitcast(type: Type, of: Id): Id {
    return this.typeOf(of) === type ? of : this.applyAs(type, 'bitcast', [of]);
  }

  private applyAs(target: Type | undefined, op: Operator, args: readonly Id[]): Id {
    const types = args.map((arg) => this.typeOf(arg));
    const type = op in signatures ? resultType(op, types, target) : undefined;
    if (type === undefined) throw misuse(this.applyAs, `A pass applied ${op} to ${JSON.stringify(types)}`);
    return this.value({ kind: 'apply', type, op, args });
  }

  member(of: Id, index: number): Id {
    return this.value({ kind: 'member', type: partType(this.typeOf(of), index) as Type, of, index });
  }

  length(place: Place): Id {
    return this.value({ kind: 'length', type: 'u32', place });
  }

  load(place: Place): Id {
    return this.value({ kind: 'load', type: this.typeOf(place), place });
  }

  store(place: Place, value: Id): void {
    this.effect({ kind: 'store', place, value });
  }

  /** A local variable, set to `initial` or to zeros. */
  variable(type: Type, initial?: Id, label?: string): Place {
    return placeAt(this.value({ kind: 'variable', type, initial, label }));
  }

  if(condition: Id, then: () => void, otherwise?: () => void): void {
    this.effect({ kind: 'if', condition, then: this.block(then), otherwise: this.block(() => otherwise?.()) });
  }

  /** A branch whose arms each answer with values of the same types. Gives those of the arm that runs. */
  choose(condition: Id, ifTrue: () => readonly Id[], ifFalse: () => readonly Id[]): Id[] {
    const given: (readonly Id[])[] = [];
    const [then = [], otherwise = []] = [ifTrue, ifFalse].map((arm) => this.block(() => given.push(arm())));
    const [first = [], second = []] = given;
    const results = first.map((then, i) => ({
      id: this.fresh(),
      type: this.typeOf(then),
      then,
      otherwise: second[i] as Id,
    }));
    this.effect({ kind: 'if', condition, then, otherwise, results });
    return results.map(({ id }) => id);
  }

  /** A counted loop. Its step is 1 unless given. */
  for(from: Id, to: Id, build: (counter: Id) => void, step?: Id): void {
    this.fold(from, to, [], (counter) => (build(counter), []), step);
  }

  /** A counted loop that carries values, from `initial` on: `build` answers with the next. Gives the last. */
  fold(
    from: Id,
    to: Id,
    initial: readonly Id[],
    build: (counter: Id, carried: Id[]) => readonly Id[],
    step?: Id,
  ): Id[] {
    const type = this.typeOf(from);
    const declareLike = (like: Id): Id => this.declare(this.fresh(), this.typeOf(like));
    const [id, ids] = [declareLike(from), initial.map(declareLike)];
    step ??= this.constant(type as Scalar, 1);
    let next: readonly Id[] = [];
    const body = this.block(() => (next = build(id, ids)));
    const carried = ids.map((id, i) => ({
      id,
      type: this.typeOf(id),
      initial: initial[i] as Id,
      next: next[i] as Id,
      result: this.fresh(),
    }));
    this.effect({ kind: 'for', id, type, from, to, step, body, carried: ids.length > 0 ? carried : undefined });
    return carried.map(({ result }) => result);
  }

  /** Repeats until a `break`. */
  loop(build: () => void): void {
    this.effect({ kind: 'loop', body: this.block(build), continuing: [] });
  }

  /** Adds a global after those that the kernel has. */
  global(declaration: Unnumbered<Global>): Id {
    const global = { ...declaration, id: this.fresh() };
    this.globals.push(global);
    return this.declare(global.id, rootType(global));
  }

  /** Adds a function, ahead of the one being written. It returns the value that `build` answers with, if any. */
  function(label: string, types: readonly Type[], build: (...parameters: Id[]) => Id | undefined): FunctionDefinition {
    const parameters = types.map((type) => ({ id: this.declare(this.fresh(), type), type }));
    let result: Type | undefined;
    const body = this.block(() => {
      const value = build(...parameters.map(({ id }) => id));
      if (value === undefined) return;
      result = this.typeOf(value);
      this.effect({ kind: 'return', value });
    });
    const definition = { id: this.fresh(), label, parameters, result, body };
    this.functions.push(definition);
    return definition;
  }

  /** Calls a function. The id may be used only if the function has a result. */
  call({ id: callee, result }: FunctionDefinition, ...args: Id[]): Id {
    const id = this.fresh();
    this.effect({ kind: 'call', callee, args, ...(result === undefined ? {} : { id, type: result }) });
    return id;
  }
}
