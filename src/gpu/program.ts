/**
 * `Gpu<A>`: a program of commands that gives an `A` or fails with a `GpuError`. Besides commands, which go to an
 * executor, it has operations for failure, host effects and regions, which the runner itself interprets.
 */
import type { either as E } from 'fp-ts';
import { andThen, type Block, composed, defer, type Free, perform, taken } from '../free/free.js';
import type { Answer, Command, CommandTag, GpuF } from './command.js';
import type { GpuError } from './error.js';

/** Sees each command of a sub-program first, and may give a program to run in its place. */
export interface Interceptor {
  (command: GpuF): Gpu<unknown> | undefined;
  /** Answers the sub-program's annotations. `isNearest` is false if another interceptor, such as a recording's, lies between. */
  readonly annotated?: (annotation: object, isNearest: boolean) => Gpu<unknown>;
}

export type Control =
  | { readonly tag: 'fail'; readonly error: GpuError }
  | { readonly tag: 'host'; readonly task: () => Promise<unknown> }
  | { readonly tag: 'attempt'; readonly body: Gpu<unknown> }
  | { readonly tag: 'region'; readonly body: Gpu<unknown> }
  | { readonly tag: 'defer'; readonly finalizer: Gpu<unknown> }
  | { readonly tag: 'annotate'; readonly annotation: object }
  | { readonly tag: 'intercept'; readonly body: Gpu<unknown>; readonly interceptor: Interceptor };

/** What a `Gpu` program performs: a command for its executor, or an operation of the runner itself. It is open. */
export type GpuOperation = GpuF | Control;

/** The same type as `Gpu<A>`, for the modules that the `Gpu` namespace is made from. Emitted declarations may use this name. */
export type Gpu<A> = Free<GpuOperation, A>;

/** A `Gpu` program, or the steps of a generator function that is one. */
export type GpuBlock<A> = Block<GpuOperation, A>;

declare module 'fp-ts/HKT.js' {
  interface URItoKind<A> {
    readonly 'isokernel/Gpu': Gpu<A>;
  }
}

/** The program of one command. */
export const send = <K extends CommandTag>(command: { readonly tag: K } & Command<K>): Gpu<Answer<K>> =>
  perform(command as GpuF);

export const raise = (error: GpuError): Gpu<never> => composed(perform({ tag: 'fail', error }));

export const fromPromise = <A>(task: () => Promise<A>): Gpu<A> => composed(perform({ tag: 'host', task }));

/** Runs programs that need a module which few pages use. Only the first waits for it to load. */
export function onDemand<M>(load: () => Promise<M>): <A>(use: (module: M) => Gpu<A>) => Gpu<A> {
  let loaded: M | undefined;
  return (use) =>
    defer(() =>
      loaded === undefined
        ? andThen(
            fromPromise(async () => (loaded = await load())),
            use,
          )
        : use(loaded),
    );
}

export const attempt = <A>(body: Gpu<A>): Gpu<E.Either<GpuError, A>> =>
  composed(perform({ tag: 'attempt', body: taken(body) }));

/** Runs `body`, and then the finalizers that it deferred, the last first, whether it failed or not. */
export const region = <A>(body: Gpu<A>): Gpu<A> => composed(perform({ tag: 'region', body: taken(body) }));

/** Adds a finalizer to the innermost region. Gives the program that runs it early instead. */
export const onExit = (finalizer: Gpu<unknown>): Gpu<Gpu<void>> =>
  perform({ tag: 'defer', finalizer: taken(finalizer) });

/** Runs `body` with each of its commands shown to `interceptor` first. What that gives runs outside it, in the caller's region. */
export const intercept = <A>(body: Gpu<A>, interceptor: Interceptor): Gpu<A> =>
  perform({ tag: 'intercept', body: taken(body), interceptor });

/** Tells the nearest interceptor that takes annotations something that no command shows, and gives its answer, or else undefined. */
export const annotate = (annotation: object): Gpu<unknown> => perform({ tag: 'annotate', annotation });
