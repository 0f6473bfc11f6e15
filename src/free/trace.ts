/** Stack traces. Capturing a few frames is cheap. Reading them applies source maps and is not, so that waits for a message. */

/** A captured stack. It is empty on an engine that captures none. */
export interface Trace {
  stack?: string;
}

export interface Position {
  readonly file: string;
  readonly line: number;
  readonly column: number;
}

export type Callee = (...args: never) => unknown;

/** The frames that called `callee`, which is a function that is running. */
export function capture(callee: Callee, depth = 1): Trace {
  const trace: Trace = {};
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = depth;
  (Error as Partial<typeof Error>).captureStackTrace?.(trace, callee);
  Error.stackTraceLimit = limit;
  return trace;
}

/** The frames that have a place in a file, the innermost first. */
export const framesOf = ({ stack = '' }: Trace): Position[] =>
  Array.from(
    stack.matchAll(/(?:at [^(\n]* \(|at (?![^(\n]* \()(?:async )?|^[^@\s]*@)(.*):(\d+):(\d+)\)?$/gm),
    ([, file = '', line, column]) => ({
      file: file.startsWith('file://') ? decodeURIComponent(file.replace(/^file:\/\/(\/(?=\w:))?|\?.*/g, '')) : file,
      line: Number(line),
      column: Number(column),
    }),
  );

let root: string | undefined;

/** Whether a frame is in `src` or in the differentiator, or in one folder of `src`, and so no news to the user. In a bundle, none can be told to be. */
export function isOurs({ file }: Position, folder = ''): boolean {
  root ??= /^(.*[\\/])free[\\/]trace\.[jt]s/.exec(framesOf(capture(capture))[0]?.file ?? '')?.[1] ?? '';
  const others = folder === '' && file.startsWith(root.replace(/src(.)$/, 'interpreters$1grad'));
  return root !== '' && (others || file.startsWith(root + folder));
}

/** The innermost frame that is the user's. In a bundle it is the last before the interpreter's. */
export function callerIn(trace: Trace): Position | undefined {
  const frames = framesOf(trace);
  if (frames.some((frame) => isOurs(frame))) return frames.find((frame) => !isOurs(frame));
  const [inner = ''] = (trace.stack ?? '').split(/^.*\b(?:proceed|descend)\b.*$/m);
  return root === '' ? framesOf({ stack: inner }).at(-1) : frames[0];
}

/** A message, led by its place in the source if that is known. */
export const placed = (at: Position | undefined, message: string): string =>
  at === undefined || at.line === 0 ? message : `${at.file}:${at.line}:${at.column}: ${message}`;

/** The error for a misuse of `callee`, a function that is running, with the line that called it. */
export const misuse = (callee: Callee, message: string): TypeError => misuseAt(callerIn(capture(callee, 6)), message);

/** Like `misuse`, at a place that is known already. */
export const misuseAt = (at: Position | undefined, message: string): TypeError => new TypeError(placed(at, message));
