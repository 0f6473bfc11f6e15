/** The functions and fp-ts instances that both of our monads have, under fp-ts's names. */
import type { applicative, functor, monad } from 'fp-ts';
import type { URIS } from 'fp-ts/HKT.js';
import { andThen, type Block, callback, each, excuse, type Free, gen, mapResult, pure, take } from './free.js';
import type { Callee } from './trace.js';

type With<A, N extends string, B> = { readonly [K in keyof A | N]: K extends keyof A ? A[K] : B };

/** What `Shader` and `Gpu` have in common. */
export interface FreeMonad<F, U extends URIS> {
  /** The program that does nothing and gives `value`. */
  readonly of: <A>(value: A) => Free<F, A>;
  /** A program in generator notation: `yield*` runs a program and gives its result. */
  readonly gen: <A>(steps: () => Block<F, A>) => Free<F, A>;
  /** Applies a function to a program's result. */
  readonly map: <A, B>(f: (value: A) => B) => (program: Free<F, A>) => Free<F, B>;
  /** Goes on with the program that `f` makes from the result. */
  readonly flatMap: <A, B>(f: (value: A) => Block<F, B>) => (program: Free<F, A>) => Free<F, B>;
  /** Runs the program that `f` makes from the result, and keeps the first result. */
  readonly tap: <A>(f: (value: A) => Block<F, unknown>) => (program: Free<F, A>) => Free<F, A>;
  /** Starts do notation. */
  readonly Do: Free<F, object>;
  /** Adds a program's result to the record of do notation. */
  readonly bind: <N extends string, A, B>(
    name: Exclude<N, keyof A>,
    f: (record: A) => Block<F, B>,
  ) => (program: Free<F, A>) => Free<F, With<A, N, B>>;
  /** Starts do notation with a program's result. */
  readonly bindTo: <N extends string>(name: N) => <A>(program: Free<F, A>) => Free<F, { readonly [K in N]: A }>;
  /** Adds a host value to the record. */
  readonly let: <N extends string, A, B>(
    name: Exclude<N, keyof A>,
    f: (record: A) => B,
  ) => (program: Free<F, A>) => Free<F, With<A, N, B>>;
  /** Like `bind`, for a program that does not depend on the record. It still runs after the others. */
  readonly apS: <N extends string, A, B>(
    name: Exclude<N, keyof A>,
    next: Free<F, B>,
  ) => (program: Free<F, A>) => Free<F, With<A, N, B>>;
  /** Runs `f` on each item in order, in linear time. */
  readonly traverseArray: <A, B>(f: (item: A, index: number) => Block<F, B>) => (items: readonly A[]) => Free<F, B[]>;
  readonly Functor: functor.Functor1<U>;
  readonly Applicative: applicative.Applicative1<U>;
  readonly Monad: monad.Monad1<U>;
}

/** `finish` sees each program that the namespace builds. */
export function freeMonad<F, U extends URIS>(URI: U, finish: <A>(program: Free<F, A>) => Free<F, A>): FreeMonad<F, U> {
  const of = <A>(value: A): Free<F, A> => {
    excuse(value);
    return pure(value);
  };
  /** Goes on with `f`, which is or calls the user's function `source`, and joins the two results. */
  const join = <A, B, C>(
    program: Free<F, A>,
    f: (value: A) => Block<F, B>,
    both: (first: A, second: B) => C,
    source: Callee = f,
  ): Free<F, C> =>
    finish(
      andThen(program, (first) =>
        mapResult(
          callback(() => f(first), source),
          (second) => both(first, second),
        ),
      ),
    );
  const map = <A, B>(program: Free<F, A>, f: (value: A) => B): Free<F, B> =>
    finish(andThen(program, (value) => callback(() => pure(f(value)), f)));
  const chain = <A, B>(program: Free<F, A>, f: (value: A) => Block<F, B>): Free<F, B> =>
    finish(andThen(program, (value) => callback(() => f(value), f)));
  const ap = <A, B>(f: Free<F, (value: A) => B>, value: Free<F, A>): Free<F, B> => {
    take(value);
    return finish(andThen(f, (apply) => mapResult(value, apply)));
  };
  const bind =
    <A, B>(name: string, f: (record: A) => Block<F, B>, source?: Callee) =>
    (program: Free<F, A>): Free<F, never> =>
      join(program, f, (record, value) => ({ ...record, [name]: value }) as never, source);
  // The caller registers `URI` as `Free<F, A>`, which the compiler cannot see from here.
  const instance = { URI, of, map, ap, chain } as unknown as monad.Monad1<U>;
  return {
    of,
    gen: (steps) => finish(gen(steps)),
    map: (f) => (program) => map(program, f),
    flatMap: (f) => (program) => chain(program, f),
    tap: (f) => (program) => join(program, f, (first) => first),
    Do: pure({}),
    bind: (name, f) => bind(name, f),
    bindTo: (name) => (program) => map(program, (value) => ({ [name]: value }) as never),
    let: (name, f) => bind(name, (record) => pure(f(record)), f),
    apS(name, next) {
      take(next);
      return bind(name, () => next);
    },
    traverseArray: (f) => (items) => finish(each(items, (item, index) => callback(() => f(item, index), f))),
    Functor: instance,
    Applicative: instance,
    Monad: instance,
  };
}
