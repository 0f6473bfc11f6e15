/**
 * Runs a `Gpu` program on an executor. It awaits only answers that are promises, so a run of dispatches is one
 * synchronous loop. Inside this file a failure is a thrown `GpuError`.
 */
import type { either as E, taskEither as TE } from 'fp-ts';
import { Cursor } from '../free/cursor.js';
import { asVoid, defer, take, taken } from '../free/free.js';
import type { Ledger } from '../free/ledger.js';
import { abortOf, untilAborted } from './abort.js';
import { audited } from './audit.js';
import { copyBorrowed } from './device/borrow.js';
import type { Executor, GpuF } from './command.js';
import { asGpuError, type GpuError, invalidArgument, isGpuError } from './error.js';
import { type Control, type Gpu, type GpuOperation, type Interceptor } from './program.js';

/** Options for running a program. */
export interface RunOptions {
  /** Fails the program with `aborted`, before its next command or while it waits for the host. Its regions still release what they hold. */
  readonly signal?: AbortSignal;
}

/** What a region has yet to release, in the order of acquisition. */
export type Finalizers = Set<() => Promise<unknown>>;

interface Abort {
  readonly signals: readonly AbortSignal[];
  /** When the program last let the event loop turn. A timer or a click can abort it only then. */
  turned: number;
}

export function abortBy(...given: (AbortSignal | undefined)[]): Abort | undefined {
  const signals = given.filter((signal) => signal !== undefined);
  return signals.length === 0 ? undefined : { signals, turned: performance.now() };
}

const millisecondsBetweenTurns = 50;

/** An abort unwinds generators, so that each `finally` runs. One that catches it and retries for ever is dropped. */
const refusalsAfterAbort = 100;

export interface Environment {
  readonly executor: Executor;
  /** Absent if nothing can abort the program. */
  readonly abort?: Abort;
  readonly finalizers: Finalizers;
  /** What the whole run has built and has yet to run. */
  readonly ledger?: Ledger;
  /** The innermost interceptor, and the environment in which its programs run. */
  readonly intercepting?: { readonly interceptor: Interceptor; readonly outside: Environment };
}

const controls = new Set<string>([
  'fail',
  'host',
  'attempt',
  'region',
  'defer',
  'annotate',
  'intercept',
] satisfies Control['tag'][]);
/** The commonest command skips the look-up. A `Shader`'s operation has no tag, and `control` refuses it. */
const isControl = (operation: GpuOperation): operation is Control =>
  operation.tag !== 'Dispatch' && (controls.has(operation.tag) || (operation.tag as unknown) === undefined);

export function unwrap<A>(outcome: E.Either<GpuError, A>): A {
  if (outcome._tag === 'Left') throw outcome.left;
  return outcome.right;
}

export const settle = <A>(running: Promise<A>): Promise<E.Either<GpuError, A>> =>
  running.then(
    (right) => ({ _tag: 'Right', right }),
    (cause: unknown) => ({ _tag: 'Left', left: asGpuError('thrown', cause) }),
  );

/** Runs every finalizer, the last first, and then throws the first failure among them. */
export async function finalize(finalizers: Finalizers): Promise<void> {
  let failure: GpuError | undefined;
  for (const finalizer of [...finalizers].reverse()) {
    if (!finalizers.delete(finalizer)) continue;
    const outcome = await settle(finalizer());
    if (outcome._tag === 'Left') failure ??= outcome.left;
  }
  if (failure !== undefined) throw failure;
}

/** The body's failure is the cause of what follows, so it is reported before any finalizer's. */
export async function inRegion<A>(body: Gpu<A>, outside: Omit<Environment, 'finalizers'>): Promise<A> {
  const finalizers: Finalizers = new Set();
  const outcome = await settle(interpret(body, { ...outside, finalizers }));
  const released = await settle(finalize(finalizers));
  const value = unwrap(outcome);
  unwrap(released);
  return value;
}

const unabortable = (environment: Environment): Environment => ({
  ...environment,
  abort: undefined,
  intercepting: environment.intercepting && {
    ...environment.intercepting,
    outside: unabortable(environment.intercepting.outside),
  },
});

function deferIn(environment: Environment, finalizer: Gpu<unknown>): Gpu<void> {
  const release = (): Promise<unknown> => inRegion(finalizer, unabortable(environment));
  environment.finalizers.add(release);
  // Run early, it goes through whatever intercepts commands there. Run again, the executor reports the second release.
  return taken(
    defer(() => {
      environment.finalizers.delete(release);
      return asVoid(finalizer);
    }),
  );
}

/** Whether a failure is this program's own abort, and not that of another which it ran as a host effect. */
const isAbort = (error: unknown, { abort }: Environment): error is GpuError =>
  isGpuError(error) && error.tag === 'aborted' && abortOf(abort?.signals ?? []) !== undefined;

function control(operation: Control, environment: Environment): unknown {
  switch (operation.tag) {
    case 'fail':
      throw operation.error;
    case 'host':
      return untilAborted(operation.task, environment.abort?.signals ?? []);
    case 'attempt':
      return settle(interpret(operation.body, environment)).then((outcome) =>
        outcome._tag === 'Left' && isAbort(outcome.left, environment) ? unwrap(outcome) : outcome,
      );
    case 'region':
      return inRegion(operation.body, environment);
    case 'defer':
      return deferIn(environment, operation.finalizer);
    case 'annotate':
      for (let own = environment.intercepting; own !== undefined; own = own.outside.intercepting) {
        const answer = own.interceptor.annotated?.(operation.annotation, own === environment.intercepting);
        if (answer !== undefined) return interpret(answer, own.outside);
      }
      return undefined;
    case 'intercept':
      return interpret(operation.body, {
        ...environment,
        intercepting: { interceptor: operation.interceptor, outside: environment },
      });
    default:
      throw invalidArgument('A Gpu program ran a Shader. Statements belong inside kernels.');
  }
}

function execute(command: GpuF, environment: Environment): unknown {
  const { executor, intercepting } = environment;
  if (intercepting !== undefined) {
    const replacement = intercepting.interceptor(command);
    return replacement === undefined
      ? execute(command, intercepting.outside)
      : interpret(replacement, intercepting.outside);
  }
  const outcome = executor.execute(command);
  return outcome instanceof Promise ? outcome.then(unwrap) : unwrap(outcome);
}

const answerTo = (operation: GpuOperation, environment: Environment): unknown =>
  isControl(operation) ? control(operation, environment) : execute(operation, environment);

/** An abort never comes between a resource and its release. */
const isAbortable = ({ tag }: GpuOperation): boolean => !/^(defer|Close|Free)/.test(tag);

function answerUnlessAborted(operation: GpuOperation, environment: Environment, abort: Abort): unknown {
  if (!isAbortable(operation)) return answerTo(operation, environment);
  const aborted = abortOf(abort.signals);
  if (aborted !== undefined) throw aborted;
  if (performance.now() - abort.turned < millisecondsBetweenTurns) return answerTo(operation, environment);
  return new Promise((resolve) => setTimeout(resolve)).then(() => {
    abort.turned = performance.now();
    return answerUnlessAborted(operation, environment, abort);
  });
}

/** How many programs are starting on the stack, and how many may. Going on from a fresh one lets regions nest to any depth. */
let nesting = 0;
const deepestNesting = 64;

/**
 * Runs a program inside the region that `environment` names, which the caller must `finalize`. It starts at once, so
 * that it takes the host's arrays before the caller can change them.
 */
export function interpret<A>(program: Gpu<A>, environment: Environment): Promise<A> {
  if (nesting === deepestNesting) return Promise.resolve().then(() => interpret(program, environment));
  nesting++;
  try {
    return stepThrough(program, environment);
  } finally {
    nesting--;
  }
}

async function stepThrough<A>(program: Gpu<A>, environment: Environment): Promise<A> {
  const { abort, executor } = environment;
  if (typeof (executor as Partial<Executor> | undefined)?.execute !== 'function')
    throw invalidArgument('The first argument must be an executor, such as cpu() with its parentheses.');
  const cursor = new Cursor(program, environment.ledger);
  let aborted: GpuError | undefined;
  let refusals = 0;
  let position = cursor.advance();
  while (position.tag === 'operation') {
    const { operation } = position;
    let answer: unknown;
    try {
      answer =
        abort === undefined ? answerTo(operation, environment) : answerUnlessAborted(operation, environment, abort);
      if (answer instanceof Promise) {
        copyBorrowed();
        answer = await answer;
      }
    } catch (error) {
      if (isAbort(error, environment)) aborted ??= error;
      if (aborted !== undefined && ++refusals > refusalsAfterAbort) break;
      position = cursor.fail(asGpuError('thrown', error));
      continue;
    }
    position = cursor.advance(answer);
  }
  if (position.tag !== 'pure' || aborted !== undefined) throw aborted;
  return position.value as A;
}

/** Interprets programs on an executor. The task never rejects: a failure, or an exception in the program, is a `Left`. */
export const run =
  (executor: Executor, options: RunOptions = {}) =>
  <A>(given: Gpu<A>): TE.TaskEither<GpuError, A> => {
    take(given);
    return () => {
      const { program, ledger } = audited(given);
      return settle(inRegion(program, { executor, abort: abortBy(options.signal), ledger }));
    };
  };

/** Like `run`, for those who prefer a promise. It rejects with the `GpuError`. */
export const runPromise = async <A>(executor: Executor, program: Gpu<A>, options: RunOptions = {}): Promise<A> =>
  unwrap(await run(executor, options)(program)());
