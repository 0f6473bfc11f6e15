/**
 * What JavaScript hides about a function: the variables that it closes over, and where it was written. V8's inspector
 * has both. The session is inside the process, and opens no port. Where there is none, nothing is known.
 */
import type { Runtime, Session } from 'node:inspector';
import { createRequire } from 'node:module';
import { types } from 'node:util';
import type { Callee } from '../../src/free/trace.js';

type Scope = Readonly<Record<string, unknown>>;

/** The protocol names objects by ids, so real ones pass through this. */
const box: { value?: unknown } = {};
let connection: { readonly session: Session; readonly boxId?: string } | undefined;

/** A session of the same thread answers before `post` returns. */
function post(session: Session, method: string, parameters: object = {}): unknown {
  let answer: unknown;
  session.post(method, parameters, (_, result) => (answer = result));
  return answer;
}

const idOf = (answer: unknown): string | undefined => (answer as Runtime.EvaluateReturnType).result.objectId;

function connect(): NonNullable<typeof connection> {
  const session = new (createRequire(import.meta.url)('node:inspector') as { Session: typeof Session }).Session();
  session.connect();
  Reflect.set(globalThis, 'isokernelBox', box);
  const answer = post(session, 'Runtime.evaluate', { expression: 'globalThis.isokernelBox' });
  Reflect.deleteProperty(globalThis, 'isokernelBox');
  return { session, boxId: idOf(answer) };
}

type Call = (functionDeclaration: string, objectId?: string) => Runtime.CallFunctionOnReturnType;

/** Gives `use` a way to call a method on the box, which holds `f`. The inspector keeps nothing afterwards. */
function inspecting<A>(f: Callee, use: (call: Call, session: Session) => A): A | undefined {
  // Other runtimes imitate Node's modules, and not this one.
  if ('Deno' in globalThis || 'Bun' in globalThis) return undefined;
  try {
    const { session, boxId } = (connection ??= connect());
    const call: Call = (functionDeclaration, objectId) =>
      post(session, 'Runtime.callFunctionOn', {
        objectId: boxId,
        objectGroup: 'isokernel',
        silent: true,
        functionDeclaration,
        arguments: [{ objectId }],
      }) as Runtime.CallFunctionOnReturnType;
    box.value = f;
    return use(call, session);
  } catch {
    return undefined;
  } finally {
    box.value = undefined;
    if (connection !== undefined) post(connection.session, 'Runtime.releaseObjectGroup', { objectGroup: 'isokernel' });
  }
}

/** The scopes around a function, from the innermost to its module's. */
export const scopesOf = (f: Callee): Scope[] =>
  inspecting(f, (call, session) => {
    const objectId = idOf(call('function () { return this.value; }'));
    const slots = post(session, 'Runtime.getProperties', { objectId, ownProperties: true });
    const slot = (slots as Runtime.GetPropertiesReturnType).internalProperties?.find(
      ({ name }) => name === '[[Scopes]]',
    );
    call('function (scopes) { this.value = scopes; }', slot?.value?.objectId);
    return Array.from(box.value as ArrayLike<{ object: Scope }>, ({ object }) => object).slice(0, -1);
  }) ?? [];

/** The script of a generator function. An exception that is thrown into a new generator leaves it before its first statement. */
export const scriptOf = (generator: Callee): string | undefined =>
  inspecting(generator, (call) => {
    const { url, stackTrace } = call('function () { this.value().throw(0); }').exceptionDetails ?? {};
    return url ?? stackTrace?.callFrames[0]?.url;
  });

/** Whether an object holds a module's exports, as Node, a bundler or a test runner makes it. */
const isModule = (value: unknown): boolean =>
  memberOf(value, Symbol.toStringTag) === 'Module' || memberOf(value, '__esModule') === true;

/** A property, read without running the user's getters or proxies. */
export function memberOf(owner: unknown, key: PropertyKey): unknown {
  for (let each = owner; Object(each) === each && !types.isProxy(each); each = Object.getPrototypeOf(each))
    try {
      const property = Object.getOwnPropertyDescriptor(each, key);
      if (property === undefined) continue;
      return 'value' in property || key === Symbol.toStringTag || key === '__esModule' || !isModule(owner)
        ? property.value
        : Reflect.get(owner as object, key);
    } catch {
      // An export that a cycle of imports has yet to initialise.
      break;
    }
  return undefined;
}

export const isGenerator = (f: unknown): boolean => memberOf(f, Symbol.toStringTag) === 'GeneratorFunction';
