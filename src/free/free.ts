/**
 * The free monad: a program over operations `F`, as a value. Building one runs nothing, and it can be
 * interpreted any number of times, because it holds generator functions and never a live iterator.
 */
import { current, type Origin, settle, Standing } from './ledger.js';
import { type Callee, misuse, type Position } from './trace.js';

/** What a generator function gives: inside one, `yield*` runs a program and gives its result. */
export type Steps<F, A> = Generator<Free<F, unknown>, A, unknown>;

/** What a callback may return: a program, or the steps of a generator function. */
export type Block<F, A> = Free<F, A> | Steps<F, A>;

export type Node<F> =
  | { readonly tag: 'pure'; readonly value: unknown }
  | { readonly tag: 'operation'; readonly operation: F }
  | { readonly tag: 'bind'; readonly first: Free<F, unknown>; readonly next: (value: never) => Block<F, unknown> }
  | { readonly tag: 'defer'; readonly make: () => Block<F, unknown>; readonly source: Callee | undefined };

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

  /** @internal */
  declare standing: number;
  /** @internal */
  declare origin: Origin | undefined;
  /** @internal */
  declare maker: Callee | undefined;

  constructor(node: Node<F>) {
    this.node = node;
    this.standing = Standing.settled;
    this.origin = undefined;
    this.maker = undefined;
  }

  [Symbol.iterator](): Iterator<Free<F, unknown>, A, unknown> {
    settle(this);
    current?.passOver(this[Symbol.iterator]);
    return new Once(this);
  }

  /** @internal Stops `+`, `<` and templates, which JavaScript would otherwise apply to the object itself. */
  [Symbol.toPrimitive](): never {
    throw misuse(this[Symbol.toPrimitive], 'This is a program, not its result: run it with yield*.');
  }

  /** @internal Makes `await` on a bare command fail. Any other program is no thenable, so async functions can return it. */
  get then(): unknown {
    if (this.standing !== Standing.loose) return undefined;
    const error = awaited();
    return (_: unknown, reject: (error: unknown) => void) => reject(error);
  }
}

const awaited = (): TypeError =>
  misuse(
    awaited,
    'await does not run a command: pass it to runPromise, or put yield* before it in a generator. ' +
      'To return one from an async function, pass it to discard() first.',
  );

/** Puts a new program in the current ledger. `callee` is the function that builds it. */
function owed<F, A>(program: Free<F, A>, kind: unknown, callee: Callee): Free<F, A> {
  if (current === undefined) program.standing = Standing.loose;
  else current.enter(program, kind, callee);
  return program;
}

/** Says that the caller answers for running a program. */
export function take(program: unknown): void {
  if (program instanceof Free) settle(program);
}

/** Takes a program, and gives it back. */
export function taken<P>(program: P): P {
  take(program);
  return program;
}

/** Says that a value need never run, if it is a program. */
export function excuse(value: unknown): void {
  if (value instanceof Free) value.standing = Standing.discarded;
}

/** Marks a program as a whole that an application may pass around before it runs it, rather than a bare command. */
export const composed = <F, A>(program: Free<F, A>): Free<F, A> =>
  program.standing === Standing.loose ? taken(program) : program;

export const pure = <F, A>(value: A): Free<F, A> => new Free({ tag: 'pure', value });

export function perform<F, A>(operation: F, at?: Position): Free<F, A> {
  const program = new Free<F, A>({ tag: 'operation', operation });
  program.origin = at && { at };
  return owed(program, (operation as { readonly tag?: string }).tag, perform);
}

export function andThen<F, A, B>(first: Free<F, A>, next: (value: A) => Block<F, B>): Free<F, B> {
  const program = new Free<F, B>({ tag: 'bind', first, next });
  if (first instanceof Free) {
    program.origin = first.origin;
    program.standing = first.standing;
    settle(first);
  }
  if (current === undefined || (program.standing === Standing.exempt && !current.isKernel)) return program;
  return owed(program, 'bind', andThen);
}

export const mapResult = <F, A, B>(program: Free<F, A>, f: (value: A) => B): Free<F, B> =>
  andThen(program, (value) => pure(f(value)));

export const asVoid = <F>(program: Free<F, unknown>): Free<F, void> => andThen(program, () => pure(undefined));

/** The program that calls `make` afresh each time it is interpreted. */
export const defer = <F, A>(make: () => Block<F, A>): Free<F, A> =>
  owed(new Free({ tag: 'defer', make, source: undefined }), 'defer', defer);

/**
 * Like `defer`, where `make` is or calls `source`, a function of the user's, so that what it builds is traced to its
 * lines. The caller answers for running it.
 */
export function callback<F, A>(make: () => Block<F, A>, source: Callee = make): Free<F, A> {
  current?.read?.(source);
  return new Free({ tag: 'defer', make, source });
}

/** The program that a user's function makes. */
export const gen = <F, A>(make: () => Block<F, A>): Free<F, A> => owed(callback(make), 'defer', gen);

/** A program, or a function that makes one. */
export type Body<F, A> = Free<F, A> | (() => Block<F, A>);

/** A body as a program, for a combinator that answers for running it. */
export const fromBody = <F, A>(body: Body<F, A>): Free<F, A> =>
  typeof body === 'function' ? callback(body) : taken(body);

/** Runs `f` on each item in order, in linear time. */
export const each = <F, A, B>(items: readonly A[], f: (item: A, index: number) => Block<F, B>): Free<F, B[]> =>
  defer(function* () {
    const results: B[] = [];
    // The cursor takes any block, and says what is wrong with a callback that returns something else.
    // eslint-disable-next-line isokernel/forgotten-yield
    for (const [index, item] of items.entries()) results.push((yield f(item, index) as Free<F, B>) as B);
    return results;
  });
