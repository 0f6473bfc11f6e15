/**
 * Steps through a `Free` one operation at a time. Its stack is explicit, so binds nest to any depth either way.
 * A failure unwinds it as an exception would, so `catch` and `finally` work in generators.
 */
import { type Block, Free, type Node, type Steps } from './free.js';

/** Where a program stands: at an operation that needs an answer, or at its end. */
export type Position<F> = Extract<Node<F>, { tag: 'pure' | 'operation' }>;

type Frame<F> = ((value: never) => Block<F, unknown>) | Steps<F, unknown>;

const isSteps = (value: unknown): boolean =>
  typeof (value as Partial<Steps<never, unknown>> | null | undefined)?.next === 'function' &&
  Symbol.iterator in (value as object);

function notAProgram(value: unknown): TypeError {
  const isAsync = value instanceof Promise || Symbol.asyncIterator in Object(value);
  return new TypeError(
    isAsync
      ? 'Expected a Shader or a Gpu program, got the result of an async function. Use function* and yield*, with Gpu.fromPromise to wait.'
      : `Expected a Shader or a Gpu program, got ${value === undefined ? 'undefined' : `a value of type ${typeof value}`}. ` +
          'A callback must return a program, or be a generator function that uses yield*.',
  );
}

export class Cursor<F> {
  private readonly stack: Frame<F>[];

  constructor(program: Free<F, unknown>) {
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
    const { stack } = this;
    let value = input;
    let failed = inputIsError;
    for (let frame = stack.pop(); frame !== undefined; frame = stack.pop()) {
      try {
        let next: unknown;
        if (typeof frame === 'function') {
          if (failed) continue;
          next = frame(value as never);
        } else {
          const step = failed ? frame.throw(value) : frame.next(value);
          failed = false;
          next = value = step.value;
          if (step.done === true) continue;
          stack.push(frame);
        }
        const position = this.descend(next);
        if (position?.tag === 'operation') return position;
        value = position?.value;
      } catch (error) {
        value = error;
        failed = true;
      }
    }
    if (failed) throw value;
    return { tag: 'pure', value };
  }

  /** Unfolds a block to its first position. A generator is left on the stack to be started. */
  private descend(block: unknown): Position<F> | undefined {
    let current = block;
    while (current instanceof Free) {
      const { node } = current as Free<F, unknown>;
      if (node.tag === 'pure' || node.tag === 'operation') return node;
      if (node.tag === 'bind') this.stack.push(node.next);
      current = node.tag === 'bind' ? node.first : node.make();
    }
    if (!isSteps(current)) throw notAProgram(current);
    this.stack.push(current as Steps<F, unknown>);
    return undefined;
  }
}
