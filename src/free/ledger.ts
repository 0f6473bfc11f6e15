/**
 * Finds programs that are built and never run, which is all that a forgotten `yield*` leaves behind. Each kernel's build
 * and each run has a ledger. It is current only while that one's own code is on the stack, so builds may nest and runs
 * interleave, and a program built outside both is in none.
 */
import { picksPrograms } from './text.js';
import { type Callee, callerIn, capture, type Position, type Trace } from './trace.js';

/** What has become of a program. */
export const Standing = {
  /** It has run, or something has taken it over. */
  settled: 0,
  /** It is in a ledger, and must run before that closes. */
  owed: 1,
  /** A bare command that was built outside any run, and that none has taken. */
  loose: 2,
  /** A shader that was built outside any kernel, so that it and whatever starts with it may wait for ever. */
  exempt: 3,
  /** The user has said that it may go unused. */
  discarded: 4,
} as const;

/** Where a program was built: a place, a trace, or the trace of the next `yield*`. */
export type Origin = { readonly at: Position } | { readonly trace: Trace; readonly isLater?: true };

/** A program, as a ledger sees it. */
export interface Entry {
  standing: number;
  origin: Origin | undefined;
  /** The user's function that was running when it was built. */
  maker: Callee | undefined;
}

/** Enough to get from a command's constructor to the user's call. */
const tracedFrames = 6;

export const positionOf = (origin: Origin | undefined): Position | undefined =>
  origin && ('at' in origin ? origin.at : callerIn(origin.trace));

/**
 * A trace costs more than a dispatch, so runs share a token bucket for each kind of command. A process that is not busy
 * always has tokens, and one that is spends under 1% of its time on traces.
 */
const [burst, millisecondsPerToken] = [128, 2];
const emptyAt = new Map<unknown, number>();

export function takeToken(kind: unknown): boolean {
  const now = performance.now();
  const next = Math.max(emptyAt.get(kind) ?? -Infinity, now - burst * millisecondsPerToken) + millisecondsPerToken;
  if (next <= now) emptyAt.set(kind, next);
  return next <= now;
}

/** Of each kind of program. Later ones are placed by the `yield*` that follows them. */
const mostTraces = 32;

export class Ledger {
  /** The user's function that runs now, if one does. Only then is a trace worth taking. */
  running: Callee | undefined;
  /** The origin of the latest program to start that has one. */
  latest: Origin | undefined;
  /** A stack of `count` entries. Popping the array itself would free and allocate its storage for every command. */
  #entries: Entry[] = [];
  #count = 0;
  #compactAt = 64;
  readonly #traces = new Map<unknown, number>();
  /** The last kind to have had all its traces, which in a hot loop is the next one too. */
  #spent: unknown;
  #returned: WeakSet<Entry> | undefined;

  constructor(readonly isKernel = false) {}

  /** Sees the text of each function that the user hands over. */
  read?(source: Callee): void;

  enter(entry: Entry, kind: unknown, callee: Callee): void {
    // The host's own plumbing is left out, which keeps a dispatch cheap.
    if (this.running === undefined && !this.isKernel) return;
    entry.maker = this.running;
    if (this.running !== undefined && entry.origin === undefined && this.#mayTrace(kind))
      entry.origin = { trace: capture(callee, tracedFrames) };
    this.#push(entry);
  }

  /** At a `yield*`. A program that was passed over, and has no trace of its own, gets this one. */
  passOver(callee: Callee): void {
    const entries = this.#entries;
    let count = this.#count;
    while (count > 0 && !isOwed(entries[count - 1] as Entry)) count--;
    this.#count = count;
    if (count === 0) return;
    const last = entries[count - 1] as Entry;
    if (last.origin === undefined && this.#mayTrace(callee))
      last.origin = { trace: capture(callee, tracedFrames), isLater: true };
  }

  /** A program that a user's generator returns is owed a run, even if it has had one or was built elsewhere. */
  noteReturned(entry: Entry, isFromGenerator: boolean): void {
    if (entry.standing === Standing.discarded || (entry.standing === Standing.exempt && !this.isKernel)) return;
    if (isFromGenerator && this.running !== undefined && !isOwed(entry)) this.#push(entry);
    (this.#returned ??= new WeakSet()).add(entry);
  }

  /** A failure skips whatever was built to run after it. */
  forgive(): void {
    for (const entry of this.owed) settle(entry);
    this.#count = 0;
  }

  /** The programs that have yet to run, the oldest first. */
  get owed(): Entry[] {
    return this.#entries.slice(0, this.#count).filter(isOwed);
  }

  /** The first program that has not run, with what to do about it. `noun` is what the user would call it. */
  dropped(noun: string): { readonly at: Position | undefined; readonly message: string } | undefined {
    if (this.#count === 0) return undefined;
    const picking = new Map<Callee, boolean>();
    const isAlternative = ({ maker }: Entry): boolean =>
      maker !== undefined && picking.set(maker, picking.get(maker) ?? picksPrograms(String(maker))).get(maker) === true;
    const entry = this.owed.find((each) => this.#returned?.has(each) === true || !isAlternative(each));
    if (entry === undefined) return undefined;
    const { origin } = entry;
    const subject = origin && 'isLater' in origin ? `A ${noun} before this line` : `${origin ? 'This' : 'A'} ${noun}`;
    const fault =
      this.#returned?.has(entry) === true
        ? 'is returned and never run: write "return yield*" in a generator, and use flatMap or bind in place of map or let'
        : 'is built and never run: put yield* before it (not await), and use for...of in place of forEach or map';
    return { at: positionOf(origin), message: `${subject} ${fault}. If it may go unused, pass it to discard().` };
  }

  #push(entry: Entry): void {
    entry.standing = Standing.owed;
    this.#entries[this.#count++] = entry;
    if (this.#count < this.#compactAt) return;
    this.#entries = this.owed;
    this.#count = this.#entries.length;
    this.#compactAt = 2 * this.#count + 64;
  }

  #mayTrace(kind: unknown): boolean {
    if (kind === this.#spent) return false;
    const asked = this.#traces.get(kind) ?? 0;
    if (asked === mostTraces) this.#spent = kind;
    else this.#traces.set(kind, asked + 1);
    return asked < mostTraces && (this.isKernel || takeToken(kind));
  }
}

const isOwed = ({ standing }: Entry): boolean => standing === Standing.owed;

export function settle(entry: Entry): void {
  if (entry.standing < Standing.exempt) entry.standing = Standing.settled;
}

/** What only Node can find out about the user's code. It is kept apart, so that no page downloads it. */
export interface Reader {
  /** The first slip in the text of a kernel's functions, which start with its body, or with a function of `arity` expressions. */
  slipIn(
    sources: readonly Callee[],
    arity?: number,
  ): { readonly at: Position | undefined; readonly message: string } | undefined;
  /** Throws the slip in a host program's function, which is about to start, if it has one. */
  start(source: Callee): void;
  /** The failure of a program that a generator yielded, led by that program's line if it lacks one. */
  blame(error: unknown, yielded: unknown): unknown;
}

export let reader: Reader | undefined;

export function setReader(given: Reader): void {
  reader = given;
}

/** The ledger of the build or the run whose code is on the stack. */
export let current: Ledger | undefined;

/** Makes a ledger current, and gives the one that the caller must put back before it returns. */
export function makeCurrent(ledger: Ledger | undefined): Ledger | undefined {
  const outer = current;
  current = ledger;
  return outer;
}
