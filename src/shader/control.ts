/** Branches and loops that run on the device, and unrolling, which runs while the kernel is built. */
import { defer, each, fromBody, mapResult, pure } from '../free/free.js';
import type { Integer } from '../types/type.js';
import { type Bundle, leavesOf, withLeaves } from './bundle.js';
import type { Exp } from './exp-types.js';
import { expOf, isExp } from './exp.js';
import { type Labelled, registers } from './memory.js';
import { effect, located, operation, type Shader, type ShaderBlock, type ShaderBody } from './program.js';
import { siteOf } from './site.js';
import { type Literal, type Term, termOf } from './term.js';

const nothing: Shader<undefined> = /* @__PURE__ */ pure(undefined);

/** Runs `then` where the condition holds, and `otherwise` where it does not. */
export function when(
  condition: Exp<'bool'>,
  then: ShaderBody<unknown>,
  otherwise: ShaderBody<unknown> = nothing,
): Shader<void> {
  const arm = (body: ShaderBody<unknown>): Shader<Term[]> => mapResult(fromBody(body), () => []);
  const branch = operation({
    tag: 'if',
    at: siteOf(when),
    condition: termOf(condition, 'bool'),
    then: arm(then),
    otherwise: arm(otherwise),
  });
  return mapResult(branch, () => undefined);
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
  return defer(() => {
    let form: B | undefined;
    const arm = (body: B | ShaderBody<B>): Shader<Term[]> =>
      mapResult(programOf(body), (values) => leavesOf(values, (form ??= values)).map(({ term }) => term));
    const branch = operation<Term[]>({
      tag: 'if',
      at,
      condition: termOf(condition, 'bool'),
      then: arm(then),
      otherwise: arm(otherwise),
    });
    return mapResult(branch, (terms) => withLeaves(form as B, terms.map(expOf)));
  });
}

/** One case of `switchOn`: the value or values that select it, and its body. */
export type Case = readonly [values: number | readonly number[], body: ShaderBody<unknown>];

/** Runs the case that has the selector's value, or else `otherwise`. None falls through. */
export function switchOn(
  selector: Exp<Integer>,
  cases: readonly Case[],
  otherwise: ShaderBody<unknown> = nothing,
): Shader<void> {
  const arms = cases.map(([values, body]) => ({ values: [values].flat(), body: fromBody(body) }));
  return operation({
    tag: 'switch',
    at: siteOf(switchOn),
    selector: termOf(selector, 'u32'),
    cases: arms,
    otherwise: fromBody(otherwise),
  });
}

/** Repeats `body` until it breaks out or returns. */
export function loop(body: ShaderBody<unknown>): Shader<void> {
  return operation({ tag: 'loop', at: siteOf(loop), body: fromBody(body) });
}

/** Repeats `body` while the condition holds. That is a program, so that it can load what the body changes. */
export function whileLoop(condition: ShaderBody<Exp<'bool'>>, body: ShaderBody<unknown>): Shader<void> {
  const test = loop(function* () {
    yield* when((yield* fromBody(condition)).not(), breakOut());
    yield* fromBody(body);
  });
  return located(siteOf(whileLoop), test);
}

type Bound<I extends Integer> = Exp<I> | number;

/** The values of a counter: from `from` (0), by `step` (1), while below `to`. A bare count is `to`. */
export type LoopRange<I extends Integer = 'u32'> =
  Bound<I> | ({ readonly from?: Bound<I>; readonly to: Bound<I>; readonly step?: Bound<I> } & Labelled);

/** A counted loop. The counter is a u32, unless a bound is an i32 expression. */
export function forRange<I extends Integer = 'u32'>(
  range: LoopRange<I>,
  body: (index: Exp<I>) => ShaderBlock<unknown>,
): Shader<void> {
  const at = siteOf(forRange);
  const {
    from = 0,
    to,
    step = 1,
    label,
  } = typeof range === 'number' || isExp(range) ? { to: range, label: undefined } : range;
  const type = ([to, from, step] as unknown[]).find(isExp)?.type ?? 'u32';
  const bounds = { from: termOf(from, type, at), to: termOf(to, type, at), step: termOf(step, type, at) };
  return operation({ tag: 'for', at, ...bounds, label, body: (index) => defer(() => body(expOf(index))) });
}

/**
 * A counted loop that carries values from each pass to the next, and gives the last. A pass that breaks out or
 * continues leaves them as they were.
 */
export function fold<B extends Bundle, I extends Integer = 'u32'>(
  range: LoopRange<I>,
  initial: B,
  body: (carried: B, index: Exp<I>) => NoInfer<ShaderBlock<B> | B>,
  options?: Labelled,
): Shader<B> {
  const program = defer(function* () {
    const variables = yield* registers(leavesOf(initial), options);
    const loadAll = each(variables, (each) => each.load());
    yield* forRange(range, function* (index) {
      const before = yield* loadAll;
      const result = body(withLeaves(initial, before), index);
      const after = leavesOf(
        !Array.isArray(result) && Symbol.iterator in Object(result) ? yield* result as ShaderBlock<B> : (result as B),
        initial,
      );
      for (const [i, each] of variables.entries()) if (after[i] !== before[i]) yield* each.store(after[i] as Exp);
    });
    return withLeaves(initial, yield* loadAll);
  });
  return located(siteOf(fold), program);
}

/** Repeats `body` in the kernel's text, with a host number for its index, and gives the results. */
export function unroll<A>(count: number, body: (index: number) => ShaderBlock<A>): Shader<A[]>;
/** The same over rows and columns. */
export function unroll<A>(
  counts: readonly [rows: number, columns: number],
  body: (row: number, column: number) => ShaderBlock<A>,
): Shader<A[][]>;
export function unroll(
  counts: number | readonly [number, number],
  body: (row: number, column: number) => ShaderBlock<unknown>,
): Shader<unknown[]> {
  if (Array.isArray(counts))
    return unroll(counts[0] as number, (row) => unroll(counts[1] as number, (column) => body(row, column)));
  if (!Number.isInteger(counts) || (counts as number) < 0)
    throw new TypeError('unroll needs a whole number on the host. For a count on the device, use forRange.');
  return each(Array.from({ length: counts as number }), (_, index) => body(index, 0));
}

/** A block of its own: what it defines goes out of scope at its end. */
export function scope(body: ShaderBody<unknown>): Shader<void> {
  return operation({ tag: 'block', at: siteOf(scope), body: fromBody(body) });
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
  return operation({ tag: 'return', at: siteOf(returnEarly), value });
}
