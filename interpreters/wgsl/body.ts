/**
 * The lines of one function, and the choice between naming a value and writing it where it is used.
 *
 * A value that is used once, or is cheap to repeat, waits as text for its use. Whatever would change its meaning, or
 * move work across a branch, a loop or a store, first gives it a `let`. So loads stay in the order in which they were
 * written, which a kernel that prefetches depends on, and the text is linear in the size of the kernel.
 */
import type { SamplerSlot, TextureSlot } from '../../src/ir/kernel.js';
import type { Id, Statement, StatementTable } from '../../src/ir/statement.js';
import { operandsOf, walk } from '../../src/ir/traversal/walk.js';
import { atom, MEMORY, type Expression } from './expression.js';
import type { Module } from './module.js';

/** Longer text gets a name. This also keeps expressions far inside WGSL's nesting limit. */
const LONGEST_INLINE = 72;

/** More values than this are a tile of sums, whose order among the loads is the author's schedule. */
const MOST_DELAYED = 6;

/** Stands for every waiting value that is not cheap, among the keys of `waiting`. */
const WORK: Id = -2;

/** How each kind of statement is printed. A rule answers with the statement's `Exit`s. */
export type Rules = StatementTable<number, [Body]> & {
  /** The type of a texture or a sampler. */
  readonly handleType: (slot: TextureSlot | SamplerSlot) => string;
};

export class Body {
  lines: string[] = [];
  /** The condition under which the current block goes on, if its first line is a conditional `break`. */
  guard: string | undefined;
  /** The names that this function took. */
  readonly locals: string[] = [];
  readonly #values = new Map<Id, Expression>();
  readonly #usesLeft = new Map<Id, number>();
  /** The values that wait for a use, by what they read. */
  readonly #waiting = new Map<Id, Set<Id>>();
  readonly #hints = new Map<Id, string>();
  #defined: Id[] = [];

  constructor(
    readonly module: Module,
    statements: readonly Statement[],
    readonly rules: Rules,
    /** The type of the function's result, as text. */
    readonly result?: string,
  ) {
    walk(statements, (statement) => {
      for (const id of operandsOf(statement)) this.#usesLeft.set(id, (this.#usesLeft.get(id) ?? 0) + 1);
    });
  }

  name(label: string | undefined, fallback = 'v'): string {
    const name = this.module.names.fresh(label, fallback);
    this.locals.push(name);
    return name;
  }

  isUsed(id: Id): boolean {
    return this.#usesLeft.has(id);
  }

  /** The expression for one use of a value. */
  readonly use = (id: Id): Expression => {
    const left = (this.#usesLeft.get(id) ?? 0) - 1;
    this.#usesLeft.set(id, left);
    if (left === 0) this.#stopWaiting(id);
    return this.#values.get(id) as Expression;
  };

  /** Records a value with no effect. A `label` asks for a name; a `hint` is the name to take if it needs one. */
  define(id: Id, expression: Expression, label?: string, hint?: string): void {
    if (!this.isUsed(id)) return;
    const inline =
      label === undefined &&
      expression.text.length <= LONGEST_INLINE &&
      (expression.cheap === true || this.#usesLeft.get(id) === 1);
    this.#values.set(id, inline ? expression : this.bind(expression, label ?? hint));
    if (!inline) return;
    if (hint !== undefined) this.#hints.set(id, hint);
    this.#defined.push(id);
    for (const key of this.#keysOf(id)) this.#waiting.set(key, (this.#waiting.get(key) ?? new Set()).add(id));
  }

  /** Evaluates an expression here, under a name. The compiler takes the result for a run-time value. */
  bind(expression: Expression, label?: string): Expression {
    if (expression.reads.includes(MEMORY))
      this.#settle((this.#waiting.get(WORK)?.size ?? 0) > MOST_DELAYED ? WORK : MEMORY);
    return this.#let(expression, label);
  }

  /** Adds a statement with an effect, which may change the local variable `written`. */
  emit(line: string, written?: Id): void {
    this.#settle(MEMORY);
    if (written !== undefined) this.#settle(written);
    this.lines.push(line);
  }

  /** Names what must not be moved into, or past, a statement that holds others. */
  settleBefore(statement: Statement): void {
    this.#settle(WORK);
    walk([statement], (inner) => {
      if (inner.kind === 'store') this.#settle(inner.place.root);
    });
  }

  /** What `print` returns, with the lines that it adds, taken apart from the current block's. */
  nested<A>(print: () => A): { readonly result: A; readonly lines: string[]; readonly guard: string | undefined } {
    const outer = [this.lines, this.guard, this.#defined] as const;
    [this.lines, this.guard, this.#defined] = [[], undefined, []];
    const inner = { result: print(), lines: this.lines, guard: this.guard };
    // Their remaining uses were in code that cannot be reached.
    for (const id of this.#defined) this.#stopWaiting(id);
    [this.lines, this.guard, this.#defined] = outer;
    return inner;
  }

  #let(expression: Expression, label: string | undefined): Expression {
    const name = this.name(label);
    this.lines.push(`let ${name} = ${expression.text};`);
    return atom(name);
  }

  #settle(key: Id): void {
    for (const id of this.#waiting.get(key) ?? []) {
      this.#stopWaiting(id);
      this.#values.set(id, this.#let(this.#values.get(id) as Expression, this.#hints.get(id)));
    }
  }

  #keysOf(id: Id): readonly Id[] {
    const { reads, cheap } = this.#values.get(id) as Expression;
    return cheap === true ? reads : [WORK, ...reads];
  }

  #stopWaiting(id: Id): void {
    for (const key of this.#keysOf(id)) this.#waiting.get(key)?.delete(id);
  }
}
