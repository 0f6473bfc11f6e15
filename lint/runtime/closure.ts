/**
 * The variables that a function closes over, which only V8's inspector shows. The session is inside the process and opens
 * no port. It enables no domain, so debuggers and coverage are not disturbed. Where there is none, nothing is known.
 */
import type { Runtime, Session } from 'node:inspector';
import { createRequire } from 'node:module';
import { types } from 'node:util';
import type { Callee } from '../../src/free/trace.js';

type Scope = Readonly<Record<string, unknown>>;

/** The protocol names objects by ids, so real ones pass through this. */
const box: { value?: unknown } = {};
const objectGroup = 'isokernel';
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

function scopesThrough({ session, boxId }: NonNullable<typeof connection>): Scope[] {
  const onBox = (functionDeclaration: string, objectId?: string): unknown =>
    post(session, 'Runtime.callFunctionOn', {
      objectId: boxId,
      objectGroup,
      silent: true,
      functionDeclaration,
      arguments: [{ objectId }],
    });
  const objectId = idOf(onBox('function () { return this.value; }'));
  const slots = post(session, 'Runtime.getProperties', { objectId, ownProperties: true });
  const slot = (slots as Runtime.GetPropertiesReturnType).internalProperties?.find(({ name }) => name === '[[Scopes]]');
  onBox('function (scopes) { this.value = scopes; }', slot?.value?.objectId);
  return Array.from(box.value as ArrayLike<{ object: Scope }>, ({ object }) => object).slice(0, -1);
}

/** The scopes around a function, from the innermost to its module's. The inspector keeps nothing afterwards. */
export function scopesOf(f: Callee): Scope[] {
  // Other runtimes imitate Node's modules, and not this one.
  if ('Deno' in globalThis || 'Bun' in globalThis) return [];
  try {
    box.value = f;
    return scopesThrough((connection ??= connect()));
  } catch {
    // Node may be built with no inspector, or its permissions may deny one.
    return [];
  } finally {
    box.value = undefined;
    if (connection !== undefined) post(connection.session, 'Runtime.releaseObjectGroup', { objectGroup });
  }
}

/** Whether an object holds a module's exports, as Node, a bundler or a test runner makes it. */
export const isModule = (value: unknown): boolean =>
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
