/** The functions and fp-ts instances that both of our monads have, under fp-ts's names. */
import type { applicative, functor, monad } from 'fp-ts';
import type { URIS } from 'fp-ts/HKT.js';
import { andThen, type Block, defer, each, type Free, mapResult, pure } from './free.js';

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
  /** Starts do notation. */
  readonly Do: Free<F, object>;
  /** Adds a program's result to the record of do notation. */
  readonly bind: <N extends string, A, B>(
    name: Exclude<N, keyof A>,
    f: (record: A) => Block<F, B>,
  ) => (program: Free<F, A>) => Free<F, With<A, N, B>>;
  /** Runs `f` on each item in order, in linear time. */
  readonly traverseArray: <A, B>(f: (item: A, index: number) => Block<F, B>) => (items: readonly A[]) => Free<F, B[]>;
  readonly Functor: functor.Functor1<U>;
  readonly Applicative: applicative.Applicative1<U>;
  readonly Monad: monad.Monad1<U>;
}

export function freeMonad<F, U extends URIS>(URI: U): FreeMonad<F, U> {
  const ap = <A, B>(f: Free<F, (value: A) => B>, value: Free<F, A>): Free<F, B> =>
    andThen(f, (apply) => mapResult(value, apply));
  // The caller registers `URI` as `Free<F, A>`, which the compiler cannot see from here.
  const instance = { URI, of: pure, map: mapResult, ap, chain: andThen } as unknown as monad.Monad1<U>;
  return {
    of: pure,
    gen: defer,
    map: (f) => (program) => mapResult(program, f),
    flatMap: (f) => (program) => andThen(program, f),
    Do: pure({}),
    bind: (name, f) => (program) =>
      andThen(program, (record) =>
        mapResult(
          defer(() => f(record)),
          (value) => ({ ...record, [name]: value }) as never,
        ),
      ),
    traverseArray: (f) => (items) => each(items, f),
    Functor: instance,
    Applicative: instance,
    Monad: instance,
  };
}
