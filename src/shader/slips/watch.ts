/**
 * Watches a kernel's build for JavaScript that reads as if it ran on the device, and does not. Besides a statement that
 * never runs, that leaves two traces: a condition that nothing uses, since JavaScript took the object for true, and an
 * expression that is used after the branch or the loop that made it, since a JavaScript variable carried it out.
 */
import { current, Ledger, makeCurrent, reader } from '../../free/ledger.js';
import { type Callee, misuseAt, placed } from '../../free/trace.js';
import type { Finding } from '../../ir/finding.js';
import type { SourceLocation } from '../../ir/statement.js';
import type { Site } from '../site.js';
import { shortCircuits } from './source-text.js';

/** One arm of a branch, or the body of a loop or a function. */
export interface Body {
  readonly watch: Watch;
  readonly at: SourceLocation | undefined;
  isOpen: boolean;
}

/** A condition, or the value of a bare call, that was made while a kernel was built. */
export interface Condition {
  readonly at: SourceLocation | undefined;
  readonly method: string | undefined;
  isUsed: boolean;
}

/** No kernel has this many conditions waiting. A JavaScript `while` on one does, and would never end. */
const mostUnused = 20_000;
const mostSlips = 20;

const alwaysTrue = 'JavaScript takes a condition for true, whatever it holds on the device';
const unusedCondition =
  `This condition is never used. ${alwaysTrue}: write a.and(b), a.or(b) and a.not() for &&, || and !, when for if, ` +
  'select or choose for ?:, and whileLoop for while. If it may go unused, pass it to discard().';
const unusedValue =
  'This value is never used, and a method changes nothing: use what it gives, or update a variable().';
export const useAVariable =
  'JavaScript runs that body once, while the kernel is built, whatever happens on the device. ' +
  'Use variable() with store and load, or give the value back from choose or fold.';

export class Watch extends Ledger {
  /** The innermost body that is being built. */
  body: Body | undefined;
  readonly #conditions: Condition[] = [];
  /** The functions that the user has handed over, by their text. */
  readonly texts = new Map<string, Callee>();
  /** The methods that some statement starts by calling, as in `sum.add(x);`. What they give must be used. */
  readonly bareCalls = new Set<string | undefined>();
  readonly #slips: Finding[] = [];
  /** What only a function's text suggests, which is reported if nothing surer is. */
  readonly #hints: Finding[] = [];

  constructor() {
    super(true);
  }

  override read(source: Callee): void {
    const text = String(source);
    if (this.texts.has(text)) return;
    this.texts.set(text, source);
    if (/[;{]/.test(text) && !text.includes('Set'))
      for (const [, method] of text.matchAll(/(?<!\$)[;{}]\s*\w+\.(\w+)\(/g)) this.bareCalls.add(method);
  }

  /** Builds a body that the device may skip or repeat. */
  within<A>(at: SourceLocation | undefined, build: () => A): A {
    const outer = this.body;
    const body = (this.body = { watch: this, at, isOpen: true as boolean });
    const result = build();
    body.isOpen = false;
    this.body = outer;
    return result;
  }

  condition(at: Site | undefined, method?: string): Condition {
    const condition = { at: at ?? this.body?.at, method, isUsed: false };
    if (this.#conditions.push(condition) % mostUnused === 0 && this.unused().length > mostUnused / 2)
      throw misuseAt(this.unused().at(-1)?.at, unusedCondition);
    return condition;
  }

  escaped(from: Body, at: Site | undefined): void {
    const message = `A value made in a branch, a loop or a function is used after it, through a JavaScript variable. ${useAVariable}`;
    if (!this.#slips.some(({ related }) => related === from.at))
      this.#slips.push({ kind: 'invalid', message, at: at?.or(from.at) ?? from.at, related: from.at });
  }

  /** Notes what the text of a branch's or a loop's body suggests, if anything. */
  hint(message: string | undefined, at: Site): void {
    if (message !== undefined) this.#hints.push({ kind: 'invalid', message, at });
  }

  /** What was written and will not run as it reads. */
  findings(arity?: number): Finding[] {
    const dropped = this.dropped('statement');
    const found: Finding[] = [...this.#slips, ...this.#shortCircuited()];
    if (dropped !== undefined) found.push({ kind: 'invalid', ...dropped });
    for (const { at, method } of this.unused().slice(0, mostSlips))
      found.push({ kind: 'invalid', message: this.bareCalls.has(method) ? unusedValue : unusedCondition, at });
    const read = found.length + this.#hints.length === 0 ? reader?.slipIn([...this.texts.values()], arity) : undefined;
    if (read !== undefined) found.push({ kind: 'invalid', ...read });
    return distinct(found.length > 0 ? found : this.#hints, ({ at, message }) => placed(at, message)).slice(
      0,
      mostSlips,
    );
  }

  unused(): Condition[] {
    return this.#conditions.filter(({ isUsed }) => !isUsed);
  }

  /** A match in the text counts only if this build made such a condition, which also gives its line. */
  #shortCircuited(): Finding[] {
    if (this.#conditions.length === 0) return [];
    return [...this.texts.keys()].flatMap(shortCircuits).flatMap(({ method, earlier }) => {
      const made = this.#conditions.filter((condition) => condition.method === method);
      const places = distinct(made, ({ at }) => placed(at, ''));
      const message = `|| follows a condition made by ${method}(). ${alwaysTrue}, and drops the right side: write a.or(b).`;
      return made.length === 0 ? [] : [{ kind: 'invalid', message, at: (places[earlier] ?? places.at(-1))?.at }];
    });
  }
}

const distinct = <A>(items: readonly A[], keyOf: (item: A) => string): A[] => [
  ...new Map(items.map((item) => [keyOf(item), item])).values(),
];

/** The watch over the kernel that is being built, if one is. */
export const watching = (): Watch | undefined => (current instanceof Watch ? current : undefined);

/** At a use of a constant: whether its own body uses it and assigns nothing, so that only a cache can carry it out. */
export const isMemo = (body: Body | undefined): boolean =>
  body?.isOpen === true &&
  body.watch.running !== undefined &&
  !/\.push\(|(?<!(?:const|let) \w*)[\w\]]\s*=[^=>]/.test(String(body.watch.running));

/** Notes a use of something that was made in `body`. */
export function noteUse(body: Body | undefined, at: Site | undefined): void {
  if (body?.isOpen === false && body.watch === current) body.watch.escaped(body, at);
}

/** Runs `build`, which calls the user's function `source`, under a watch of its own. `arity` is given if that takes expressions. */
export function watched<A>(source: Callee, build: (watch: Watch) => A, arity?: number): [A, Finding[]] {
  const watch = new Watch();
  const outer = makeCurrent(watch);
  try {
    watch.read(source);
    return [build(watch), watch.findings(arity)];
  } finally {
    makeCurrent(outer);
  }
}
