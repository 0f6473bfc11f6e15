/**
 * The stack trace that gives an operator its line costs as much as a dispatch. So a map that is called many times in
 * quick succession takes none, and its operators share one site, which is found only if a message or a new kernel needs it.
 */
import { takeToken } from '../../free/ledger.js';
import { type Callee, capture } from '../../free/trace.js';
import type { SourceLocation } from '../../ir/statement.js';
import { Site } from '../../shader/site.js';

export class LateSite extends Site {
  private found: SourceLocation | undefined;

  /** It is the call to `callee` if it is read while that runs. */
  constructor(private readonly callee: Callee) {
    super({});
  }

  /** Settles it at `site`, unless it has been read. */
  settle(site?: SourceLocation): SourceLocation {
    return (this.found ??= site ?? new Site(capture(this.callee)));
  }

  override or(): Site {
    return this;
  }

  override get file(): string {
    return this.settle().file;
  }

  override get line(): number {
    return this.settle().line;
  }

  override get column(): number {
    return this.settle().column;
  }
}

/** The site that the operators of `f` share, if it is called too often to trace each. A lambda in a loop is new each time, and its text is not. */
export const lateSiteFor = (f: Callee, callee: Callee): LateSite | undefined =>
  takeToken(String(f)) ? undefined : new LateSite(callee);
