/** The JavaScript lines that led to a dispatch, from a stack trace. */
import type { Origin } from './capture.js';

/** A library may be this many calls deep when it dispatches. */
const deepest = 64;

function placeOf(frame: string): string[] {
  const [, file, position] =
    /(?:\(|@(?=\w+:\/\/)|^\s*at (?:async )?(?!.*\(.*\)$))(.+?)(:\d+:\d+)\)?$/.exec(frame) ?? [];
  if (file === undefined || file.startsWith('node:')) return [];
  return [(file.startsWith('file://') ? decodeURIComponent(new URL(file).pathname) : file) + position];
}

/** The callers of `callee`, which is running. */
export function callersOf(callee: (...args: never[]) => unknown): Omit<Origin, 'labels'> {
  const [trace, limit]: [{ stack?: unknown }, number] = [{}, Error.stackTraceLimit];
  Reflect.set(Error, 'stackTraceLimit', deepest);
  (Error as Partial<ErrorConstructor>).captureStackTrace?.(trace, callee);
  Reflect.set(Error, 'stackTraceLimit', limit);
  const places = typeof trace.stack === 'string' ? trace.stack.split('\n').flatMap(placeOf) : [];
  const [dispatchedAt, own] = [places[0], places.find((place) => !/[/\\]node_modules[/\\]/.test(place))];
  return { dispatchedAt, calledFrom: own === dispatchedAt ? undefined : own };
}
