/** Runs a `Shader` with a user's handlers in place of the builder. */
import { Cursor } from '../free/cursor.js';
import { fromBody } from '../free/free.js';
import { misuseAt } from '../free/trace.js';
import type { ShaderAnswer, ShaderBody, ShaderF, ShaderOperation } from './program.js';

/** A handler for any of the operations, which gives its `ShaderAnswer`, and a fallback for the rest. */
export type ShaderHandlers = {
  readonly [K in ShaderF['kind']]?: (operation: ShaderOperation<K>) => ShaderAnswer<K>;
} & {
  readonly otherwise: (operation: ShaderF) => unknown;
};

function answerTo(operation: ShaderF, handlers: ShaderHandlers): unknown {
  if (!('kind' in operation)) throw new TypeError('interpretShader was given a Gpu program. Pass that to run.');
  const { kind, at } = operation;
  if (kind === 'located' && handlers.located === undefined) return interpretShader(operation.body, handlers);
  if (kind === 'let' && handlers.let === undefined) return operation.value;
  const answer = ((handlers[kind] ?? handlers.otherwise) as ShaderHandlers['otherwise'])(operation);
  const isTerm = kind === 'let' || kind === 'global' || ('type' in operation && operation.type !== undefined);
  if (isTerm && !('kind' in Object(answer)))
    throw misuseAt(at, `A handler must answer this ${kind} with a term, such as a placeholder.`);
  if ((kind === 'if' || kind === 'for') && !Array.isArray(answer))
    throw misuseAt(at, `A handler must answer this ${kind} with a list of terms, which may be empty.`);
  return answer;
}

/**
 * Runs a program to its result, with each operation answered by a handler. The handler of a branch or a loop calls this
 * again on the sub-programs, as often as it likes. Without handlers of their own, `let` answers with its value, and
 * `located` runs its body.
 */
export function interpretShader<A>(program: ShaderBody<A>, handlers: ShaderHandlers): A {
  const cursor = new Cursor(fromBody(program));
  let position = cursor.advance();
  while (position.tag === 'operation') position = cursor.advance(answerTo(position.operation, handlers));
  return position.value as A;
}
