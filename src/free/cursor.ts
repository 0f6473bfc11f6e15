/** Steps through a `Free` one operation at a time. Its stack is explicit, so binds nest to any depth either way. */
import { type Block, Free, type Node, type Steps } from './free.js';

/** Where a program stands: at an operation that needs an answer, or at its end. */
export type Position<F> = Extract<Node<F>, { tag: 'pure' | 'operation' }>;

type Frame<F> = ((value: never) => Block<F, unknown>) | Steps<F, unknown>;

const isSteps = (value: unknown): boolean =>
  typeof (value as Partial<Steps<never, unknown>> | null | undefined)?.next === 'function';

export class Cursor<F> {
  private readonly stack: Frame<F>[];

  constructor(program: Free<F, unknown>) {
    this.stack = [() => program];
  }

  /** Starts the program, or answers its last operation, and runs to the next position. */
  advance(answer?: unknown): Position<F> {
    const { stack } = this;
    let value = answer;
    for (let frame = stack.at(-1); frame !== undefined; frame = stack.at(-1)) {
      let next: unknown;
      if (typeof frame === 'function') {
        stack.pop();
        next = frame(value as never);
      } else {
        const step = frame.next(value);
        if (step.done === true) {
          stack.pop();
          value = step.value;
          continue;
        }
        next = step.value;
      }
      const position = this.descend(next);
      if (position?.tag === 'operation') return position;
      value = position?.value;
    }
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
    if (!isSteps(current))
      throw new TypeError(
        `Expected a Shader or a Gpu program, got ${current === undefined ? 'undefined' : `a value of type ${typeof current}`}. ` +
          'A callback must return a program, or be a generator function that uses yield*.',
      );
    this.stack.push(current as Steps<F, unknown>);
    return undefined;
  }
}
