/**
 * The free monad: a program over operations `F`, as a value. Building one runs nothing, and it can be
 * interpreted any number of times, because it holds generator functions and never a live iterator.
 */

/** What a generator function gives: inside one, `yield*` runs a program and gives its result. */
export type Steps<F, A> = Generator<Free<F, unknown>, A, unknown>;

/** What a callback may return: a program, or the steps of a generator function. */
export type Block<F, A> = Free<F, A> | Steps<F, A>;

export type Node<F> =
  | { readonly tag: 'pure'; readonly value: unknown }
  | { readonly tag: 'operation'; readonly operation: F }
  | { readonly tag: 'bind'; readonly first: Free<F, unknown>; readonly next: (value: never) => Block<F, unknown> }
  | { readonly tag: 'defer'; readonly make: () => Block<F, unknown> };

/** Yields one program and returns its answer. It does what a generator would, at a fraction of the cost. */
class Once<F, A> implements Iterator<Free<F, unknown>, A, unknown> {
  declare private program: Free<F, A> | undefined;

  constructor(program: Free<F, A>) {
    this.program = program;
  }

  next(answer?: unknown): IteratorResult<Free<F, unknown>, A> {
    const { program } = this;
    this.program = undefined;
    return program === undefined ? { done: true, value: answer as A } : { done: false, value: program };
  }

  throw(error: unknown): never {
    throw error;
  }
}

/** A program that performs operations `F` and gives an `A`. */
export class Free<F, A> {
  /** Only for the TypeScript compiler: never present. */
  declare readonly _result: A;

  // Every statement and command makes several of these, and a class field would cost each a call of its own.
  declare readonly node: Node<F>;

  constructor(node: Node<F>) {
    this.node = node;
  }

  [Symbol.iterator](): Iterator<Free<F, unknown>, A, unknown> {
    return new Once(this);
  }
}

export const pure = <F, A>(value: A): Free<F, A> => new Free({ tag: 'pure', value });

export const perform = <F, A>(operation: F): Free<F, A> => new Free({ tag: 'operation', operation });

export const andThen = <F, A, B>(first: Free<F, A>, next: (value: A) => Block<F, B>): Free<F, B> =>
  new Free({ tag: 'bind', first, next });

export const mapResult = <F, A, B>(program: Free<F, A>, f: (value: A) => B): Free<F, B> =>
  andThen(program, (value) => pure(f(value)));

/** The program that calls `make` afresh each time it is interpreted. */
export const defer = <F, A>(make: () => Block<F, A>): Free<F, A> => new Free({ tag: 'defer', make });

/** A program, or a function that makes one. */
export type Body<F, A> = Free<F, A> | (() => Block<F, A>);

export const fromBody = <F, A>(body: Body<F, A>): Free<F, A> => (typeof body === 'function' ? defer(body) : body);

/** Runs `f` on each item in order, in linear time. */
export const each = <F, A, B>(items: readonly A[], f: (item: A, index: number) => Block<F, B>): Free<F, B[]> =>
  defer(function* () {
    const results: B[] = [];
    // The cursor takes any block, and says what is wrong with a callback that returns something else.
    // eslint-disable-next-line isokernel/forgotten-yield
    for (const [index, item] of items.entries()) results.push((yield f(item, index) as Free<F, B>) as B);
    return results;
  });
