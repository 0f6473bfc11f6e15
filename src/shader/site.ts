/**
 * Where in the user's source a piece of a kernel was written. Capturing one stack frame is cheap. Reading it
 * applies source maps and is not, so that waits until a message needs it.
 */
import type { SourceLocation } from '../ir/statement.js';

interface Frame {
  stack?: string;
}

const unknown: SourceLocation = { file: '', line: 0, column: 0 };

function parse({ stack = '' }: Frame): SourceLocation | undefined {
  const match = /(?:at [^(\n]* \(|at (?![^(\n]* \()(?:async )?|^[^@\s]*@)(.*):(\d+):(\d+)\)?$/m.exec(stack);
  if (match === null) return undefined;
  const file = match[1] ?? '';
  const path = file.startsWith('file://') ? decodeURIComponent(file.replace(/^file:\/\/(\/(?=\w:))?|\?.*/g, '')) : file;
  return { file: path, line: Number(match[2]), column: Number(match[3]) };
}

type Callee = (...args: never) => unknown;

function capture(callee: Callee): Frame {
  const frame: Frame = {};
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 1;
  (Error as Partial<typeof Error>).captureStackTrace?.(frame, callee);
  Error.stackTraceLimit = limit;
  return frame;
}

let ownFolder: string | undefined;

/** Whether a frame is in this folder, and so no news to the user. In a bundle, none can be told to be. */
function isOurs({ file }: SourceLocation): boolean {
  ownFolder ??= /^(.*[\\/])site\.[jt]s/.exec(parse(capture(capture))?.file ?? '')?.[1] ?? '';
  return ownFolder !== '' && file.startsWith(ownFolder);
}

/** A location that is worked out when first read: the frame's if that is the user's, or else the fallback. */
export class Site implements SourceLocation {
  readonly #frame: Frame;
  readonly #fallback: SourceLocation | undefined;
  #resolved: SourceLocation | undefined;

  constructor(frame: Frame, fallback?: SourceLocation) {
    this.#frame = frame;
    this.#fallback = fallback;
  }

  or(fallback: SourceLocation | undefined): Site {
    return fallback === undefined ? this : new Site(this.#frame, fallback);
  }

  get file(): string {
    return this.#resolve().file;
  }

  get line(): number {
    return this.#resolve().line;
  }

  get column(): number {
    return this.#resolve().column;
  }

  toJSON(): SourceLocation {
    return { file: this.file, line: this.line, column: this.column };
  }

  #resolve(): SourceLocation {
    if (this.#resolved !== undefined) return this.#resolved;
    const own = parse(this.#frame);
    return (this.#resolved = own === undefined || isOurs(own) ? (this.#fallback ?? unknown) : own);
  }
}

/** The site of the call to `callee`, which is the function that is running. */
export const siteOf = (callee: Callee): Site => new Site(capture(callee));
