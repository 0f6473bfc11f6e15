/**
 * Steps through a `Free` one operation at a time. Its stack is explicit, so binds nest to any depth either way.
 * A failure unwinds it as an exception would, so `catch` and `finally` work in generators.
 */
import { type Block, Free, type Node, type Steps } from './free.js';
import { type Ledger, makeCurrent, positionOf, reader, settle } from './ledger.js';
import { type Callee, misuseAt } from './trace.js';

/** Where a program stands: at an operation that needs an answer, or at its end. */
export type Position<F> = Extract<Node<F>, { tag: 'pure' | 'operation' }>;

type Frame<F> =
  | ((value: never) => Block<F, unknown>)
  | { readonly steps: Steps<F, unknown>; readonly source: Callee | undefined; yielded?: unknown };

/** A generator object runs once. Started again, it would do nothing. */
const started = new WeakSet<object>();

const isSteps = (value: unknown): boolean =>
  typeof (value as Partial<Steps<never, unknown>> | null | undefined)?.next === 'function' &&
  Symbol.iterator in (value as object);

function notAProgram(value: unknown): string {
  // This error is the one to report, whatever the function goes on to throw.
  if (value instanceof Promise) value.catch(() => undefined);
  return value instanceof Promise || Symbol.asyncIterator in Object(value)
    ? 'Expected a Shader or a Gpu program, got the result of an async function. Use function* and yield*, with Gpu.fromPromise to wait.'
    : `Expected a Shader or a Gpu program, got ${value === undefined ? 'undefined' : `a value of type ${typeof value}`}. ` +
        'A callback must return a program, or be a generator function that uses yield*.';
}

const usedTwice =
  'A generator object is run a second time, and it can run only once. ' +
  'Call the generator function again, or make a program of it with Shader.gen or Gpu.gen.';

export class Cursor<F> {
  private readonly stack: Frame<F>[];

  constructor(
    program: Free<F, unknown>,
    private readonly ledger?: Ledger,
  ) {
    this.stack = [() => program];
  }

  /** Starts the program, or answers its last operation, and runs to the next position. */
  advance(answer?: unknown): Position<F> {
    return this.resume(answer, false);
  }

  /** Fails the last operation. Throws `error` unless a generator catches it. */
  fail(error: unknown): Position<F> {
    return this.resume(error, true);
  }

  private resume(input: unknown, inputIsError: boolean): Position<F> {
    const outer = makeCurrent(this.ledger);
    try {
      return this.proceed(input, inputIsError);
    } finally {
      this.enter(undefined);
      makeCurrent(outer);
    }
  }

  private enter(source: Callee | undefined): void {
    if (this.ledger !== undefined) this.ledger.running = source;
  }

  private proceed(input: unknown, inputIsError: boolean): Position<F> {
    const { stack, ledger } = this;
    let value = input;
    let failed = inputIsError;
    for (let frame = stack.pop(); frame !== undefined; frame = stack.pop()) {
      try {
        let next: unknown;
        if (typeof frame === 'function') {
          if (failed) continue;
          this.enter(undefined);
          next = frame(value as never);
        } else {
          if (failed) {
            ledger?.forgive();
            value = reader?.blame(value, frame.yielded) ?? value;
          }
          this.enter(frame.source);
          const step = failed ? frame.steps.throw(value) : frame.steps.next(value);
          failed = false;
          frame.yielded = next = value = step.value;
          if (step.done === true) {
            if (value instanceof Free && value.node.tag !== 'pure') ledger?.noteReturned(value, true);
            continue;
          }
          stack.push(frame);
        }
        const position = this.descend(next);
        if (position?.tag === 'operation') return position;
        value = position?.value;
        if (value instanceof Free) ledger?.noteReturned(value, false);
      } catch (error) {
        value = error;
        failed = true;
      }
    }
    if (!failed) return { tag: 'pure', value };
    ledger?.forgive();
    throw value;
  }

  /** Unfolds a block to its first position. A generator is left on the stack to be started. */
  private descend(block: unknown): Position<F> | undefined {
    const { ledger } = this;
    let current = block;
    let source: Callee | undefined;
    while (current instanceof Free) {
      const { node, origin } = current as Free<F, unknown>;
      settle(current);
      if (origin !== undefined && ledger !== undefined) ledger.latest = origin;
      if (node.tag === 'pure' || node.tag === 'operation') return node;
      if (node.tag === 'bind') this.stack.push(node.next);
      else this.enter((source = node.source));
      if (node.tag === 'defer' && source !== undefined && ledger?.isKernel === false) reader?.start(source);
      current = node.tag === 'bind' ? node.first : node.make();
    }
    // A callback that returns nothing has most likely just dropped the program that it should return.
    if (!isSteps(current))
      throw misuseAt(positionOf(ledger?.owed.at(-1)?.origin ?? ledger?.latest), notAProgram(current));
    if (started.has(current as object)) throw misuseAt(positionOf(ledger?.latest), usedTwice);
    started.add(current as object);
    this.stack.push({ steps: current as Steps<F, unknown>, source, yielded: undefined });
    return undefined;
  }
}
