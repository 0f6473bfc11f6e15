/** Where in the user's source a piece of a kernel was written. */
import { type Callee, capture, framesOf, isOurs, misuse, type Trace } from '../free/trace.js';
import type { SourceLocation } from '../ir/statement.js';

const unknown: SourceLocation = { file: '', line: 0, column: 0 };

/** A location that is worked out when first read: the frame's if that is the user's, or else the fallback. */
export class Site implements SourceLocation {
  readonly #frame: Trace;
  readonly #fallback: SourceLocation | undefined;
  #resolved: SourceLocation | undefined;

  constructor(frame: Trace, fallback?: SourceLocation) {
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
    const [own] = framesOf(this.#frame);
    return (this.#resolved = own === undefined || isOurs(own, 'shader') ? (this.#fallback ?? unknown) : own);
  }
}

let shared: Site | undefined;

/** The site of the call to `callee`, which is the function that is running. */
export const siteOf = (callee: Callee): Site => shared ?? new Site(capture(callee));

/** Gives all that `build` makes one site, or with undefined each its own. That saves a stack trace for each operator. */
export function placedAt<A>(site: Site | undefined, build: () => A): A {
  const outer = shared;
  shared = site;
  try {
    return build();
  } finally {
    shared = outer;
  }
}

/** The site of a call that splits a subgroup into teams. It carries their width to the checker, which knows the device. */
export class TeamSite extends Site {
  constructor(
    callee: Callee,
    readonly lanes: number,
  ) {
    super(capture(callee));
  }

  override or(): Site {
    return this;
  }
}

/** Like `siteOf`, for a method that is easily given a second index, or an index and a value, and would drop one. */
export function siteOfOnly(callee: Callee, given: number): Site {
  // An array's own `map` passes two more: the index and the array.
  if (given === callee.length + 1)
    throw misuse(callee, `${callee.name} has an argument too many. Give each index to an at() of its own.`);
  return siteOf(callee);
}
