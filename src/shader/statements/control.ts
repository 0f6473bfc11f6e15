/** Branches and loops that run on the device, and unrolling, which runs while the kernel is built. */
import { andThen, asVoid, callback, defer, each, fromBody, mapResult, pure, taken } from '../../free/free.js';
import { type Callee, misuse, misuseAt } from '../../free/trace.js';
import type { Integer } from '../../types/type.js';
import { type Bundle, leavesOf, withLeaves } from '../expressions/bundle.js';
import type { Exp } from '../expressions/exp-types.js';
import { expOf, isExp } from '../expressions/exp.js';
import { define, type Labelled } from './memory.js';
import {
  effect,
  located,
  operation,
  type Shader,
  type ShaderBlock,
  type ShaderBody,
  type ShaderOperation,
} from '../program.js';
import { type Counter, countingOf, type LoopRange } from './range.js';
import { type Site, siteOf } from '../site.js';
import { broadcast, type Literal, type Term, termOf } from '../term.js';
import { slipInBody, slipInPass } from '../slips/bodies.js';
import { watching } from '../slips/watch.js';

const nothing: Shader<undefined> = /* @__PURE__ */ pure(undefined);

/** A body that the device may skip or repeat, as a program. */
function bodyOf<A>(body: ShaderBody<A>, at: Site, slipIn = slipInBody): Shader<A> {
  if (typeof body === 'function') watching()?.hint(slipIn(body), at);
  return fromBody(body);
}

const slipInLoop: typeof slipInBody = (body) => slipInPass(body) ?? slipInBody(body);

/** Reads the body of a counted loop. Bounds that are given one by one leave a number in its place. */
function readCounted(body: unknown, at: Site, slipIn: typeof slipInBody): void {
  if (typeof body !== 'function')
    throw misuseAt(at, 'A counted loop takes a count or { from, to, step }, and its body as a function.');
  watching()?.hint(slipIn(body as Callee), at);
}

/** A JavaScript boolean here is what `!` or `===` made of an expression. */
function testOf(condition: Exp<'bool'>, callee: Callee): Term {
  if (typeof condition !== 'object')
    throw misuse(
      callee,
      `Expected a condition, got ${String(condition)}. Write a.not() for !a and a.eq(b) for a === b. For a test on the host, use if.`,
    );
  return termOf(condition, 'bool');
}

/** Runs `then` where the condition holds, and `otherwise` where it does not. */
export function when(
  condition: Exp<'bool'>,
  then: ShaderBody<unknown>,
  otherwise: ShaderBody<unknown> = nothing,
): Shader<void> {
  const at = siteOf(when);
  const arm = (body: ShaderBody<unknown>): Shader<Term[]> => taken(mapResult(bodyOf(body, at), () => []));
  const test = testOf(condition, when);
  return asVoid(operation({ kind: 'if', at, condition: test, then: arm(then), otherwise: arm(otherwise) }));
}

/** The values of one of two arms, of which only that one runs. An arm is a program, or simply its values. */
export function choose<B extends Bundle>(
  condition: Exp<'bool'>,
  then: B | ShaderBody<B>,
  otherwise: NoInfer<B | ShaderBody<B>>,
): Shader<B> {
  const at = siteOf(choose);
  const programOf = (arm: B | ShaderBody<B>): Shader<B> =>
    typeof arm === 'function' || (!Array.isArray(arm) && Symbol.iterator in arm)
      ? fromBody(arm as ShaderBody<B>)
      : pure(arm as B);
  const [test, ifTrue, ifFalse] = [testOf(condition, choose), programOf(then), programOf(otherwise)];
  const program = defer(() => {
    let form: B | undefined;
    const arm = (body: Shader<B>): Shader<Term[]> =>
      mapResult(body, (values) => leavesOf(values, (form ??= values)).map(({ term }) => term));
    const branch = operation<Term[]>({ kind: 'if', at, condition: test, then: arm(ifTrue), otherwise: arm(ifFalse) });
    return mapResult(branch, (terms) => withLeaves(form as B, terms.map(expOf)));
  });
  return located(at, program);
}

/** One case of `switchOn`: the value or values that select it, and its body. */
export type Case = readonly [values: number | readonly number[], body: ShaderBody<unknown>];

/** Runs the case that has the selector's value, or else `otherwise`. None falls through. */
export function switchOn(
  selector: Exp<Integer>,
  cases: readonly Case[],
  otherwise: ShaderBody<unknown> = nothing,
): Shader<void> {
  const at = siteOf(switchOn);
  const arms = cases.map(([values, body]) => ({ values: [values].flat(), body: bodyOf(body, at) }));
  const term = termOf(selector, 'u32');
  return operation({ kind: 'switch', at, selector: term, cases: arms, otherwise: bodyOf(otherwise, at) });
}

/** Repeats `body` until it breaks out or returns. */
export function loop(body: ShaderBody<unknown>): Shader<void> {
  const at = siteOf(loop);
  return operation({ kind: 'loop', at, body: bodyOf(body, at, slipInLoop) });
}

/** Repeats `body` while the condition holds. That is a program, so that it can load what the body changes. */
export function whileLoop(condition: ShaderBody<Exp<'bool'>>, body: ShaderBody<unknown>): Shader<void> {
  const at = siteOf(whileLoop);
  if (isExp(condition))
    throw misuseAt(
      at,
      "An expression never changes, so whileLoop's condition is a program: give a generator function that loads, and returns the test.",
    );
  const [test, pass] = [bodyOf(condition, at, slipInPass), bodyOf(body, at, slipInLoop)];
  const program = loop(function* () {
    yield* when((yield* test).not(), breakOut());
    yield* pass;
  });
  return located(at, program);
}

/** A counted loop. The counter is a u32, unless a bound is an i32 expression or it starts from a negative number. */
export function forRange<I extends Integer = 'u32', const From extends number = 0>(
  range: LoopRange<I, From>,
  body: (index: Exp<Counter<I, From>>) => ShaderBlock<unknown>,
): Shader<void> {
  const at = siteOf(forRange);
  readCounted(body, at, slipInLoop);
  const pass = (index: Exp): Shader<Term[]> =>
    mapResult(
      callback(() => body(index as never), body),
      () => [],
    );
  return asVoid(counted(range, at, [], pass));
}

function counted(
  range: LoopRange<Integer>,
  at: Site,
  carried: ShaderOperation<'for'>['carried'],
  body: (index: Exp, carried: readonly Term[]) => Shader<readonly Term[]>,
): Shader<readonly Term[]> {
  const { indexOf, check, label, ...bounds } = countingOf(range, at);
  const loop = { kind: 'for', at, ...bounds, carried } as const;
  if (indexOf === undefined) return operation({ ...loop, label, body: (index, values) => body(expOf(index), values) });
  const pass = (counter: Term, values: readonly Term[]): Shader<readonly Term[]> =>
    andThen(define(expOf(indexOf(counter)), { label }), (index) => body(index, values));
  const program = defer(function* () {
    if (check !== undefined) yield* effect(check);
    return yield* operation<Term[]>({ ...loop, label: 'pass', body: pass });
  });
  return located(at, program);
}

/**
 * A counted loop that carries values from each pass to the next, and gives the last. A pass that breaks out or
 * continues leaves them as they were.
 */
export function fold<B extends Bundle, I extends Integer = 'u32', const From extends number = 0>(
  range: LoopRange<I, From>,
  initial: B,
  body: (carried: B, index: Exp<Counter<I, From>>) => NoInfer<ShaderBlock<B> | B>,
  options?: Labelled,
): Shader<B> {
  const at = siteOf(fold);
  readCounted(body, at, slipInPass);
  const next = (carried: B, index: Exp): ShaderBlock<B> => {
    const given = body(carried, index as never);
    if ((given as unknown) === undefined) throw misuseAt(at, "fold's body must return the values for the next pass.");
    return !Array.isArray(given) && Symbol.iterator in Object(given) ? (given as ShaderBlock<B>) : pure(given as B);
  };
  const carried = leavesOf(initial).map(({ term }, i) => ({ initial: term, label: options?.label?.concat(String(i)) }));
  const bundleOf = (terms: readonly Term[]): B => withLeaves(initial, terms.map(expOf));
  const pass = (index: Exp, before: readonly Term[]): Shader<Term[]> =>
    mapResult(
      callback(() => next(bundleOf(before), index), body),
      (after) => leavesOf(after, initial).map((value, i) => broadcast(value, (before[i] as Term).type, at)),
    );
  return mapResult(counted(range, at, carried, pass), bundleOf);
}

/** Repeats `body` in the kernel's text, with a host number for its index, and gives the results. */
export function unroll<A>(count: number, body: (index: number) => ShaderBlock<A>): Shader<A[]>;
/** The same over rows and columns. */
export function unroll<A>(
  counts: readonly [rows: number, columns: number],
  body: (row: number, column: number) => ShaderBlock<A>,
): Shader<A[][]>;
/** The same for a body that has no statements, and only builds expressions. */
export function unroll(
  counts: number | readonly [rows: number, columns: number],
  body: (row: number, column: number) => undefined,
): Shader<unknown>;
export function unroll(
  counts: number | readonly [number, number],
  body: (row: number, column: number) => ShaderBlock<unknown> | undefined,
): Shader<unknown[]> {
  const indices = (count: unknown): number[] => {
    if (!Number.isInteger(count) || (count as number) < 0)
      throw misuse(
        unroll,
        'unroll needs a whole number on the host, from 0 up. For a count on the device, use forRange; for other steps, a JavaScript for.',
      );
    return Array.from({ length: count as number }, (_, index) => index);
  };
  const copy = (row: number, column: number): Shader<unknown> =>
    callback(() => {
      const given = body(row, column);
      return given === undefined || isExp(given) ? pure(given) : given;
    }, body);
  const [rows = [], columns] = (Array.isArray(counts) ? counts : [counts]).map(indices);
  // A body that is never called may be all that uses a condition.
  if (rows.length === 0 || columns?.length === 0)
    for (const condition of watching()?.unused() ?? []) condition.isUsed = true;
  const program = each(rows, (row) =>
    columns === undefined ? copy(row, 0) : each(columns, (column) => copy(row, column)),
  );
  return located(siteOf(unroll), program);
}

/** A block of its own: what it defines goes out of scope at its end. */
export function scope(body: ShaderBody<unknown>): Shader<void> {
  return operation({ kind: 'block', at: siteOf(scope), body: fromBody(body) });
}

/** Leaves the innermost loop or `switchOn`. */
export function breakOut(): Shader<void> {
  return effect({ kind: 'break', at: siteOf(breakOut) });
}

/** Goes on with the next pass of the innermost loop. */
export function continueLoop(): Shader<void> {
  return effect({ kind: 'continue', at: siteOf(continueLoop) });
}

/** Ends the invocation or, inside a procedure, returns from that with `value`. */
export function returnEarly(value?: Exp | Literal): Shader<void> {
  return operation({ kind: 'return', at: siteOf(returnEarly), value });
}
