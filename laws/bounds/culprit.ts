/** Finds the operation of a specification that did most to widen a result's interval, and the line that called it. */
import type { Arithmetic } from '../../src/family/specification.js';
import { cached } from '../../src/ir/cached.js';
import type { SourceLocation } from '../../src/ir/statement.js';
import { siteOf } from '../../src/shader/site.js';
import { Interval } from './interval.js';

export interface Culprit {
  readonly operation: string;
  readonly at: SourceLocation | undefined;
}

const tracers = new WeakSet<Arithmetic>();

/** Such an arithmetic names the line that calls it, so nothing may stand between it and a specification. */
export const isTracing = (math: Arithmetic): boolean => tracers.has(math);

const additions = ['add', 'sub', 'sum', 'compensatedSum'];
const shareOf = (x: Interval): number => Math.min(Number.MAX_VALUE, x.error / Math.abs(x.value) || 0);

/**
 * An arithmetic that gives the same results, and remembers for each how it came by its width. Once `hasForked`, the
 * culprit of any result is the operation that first made it so.
 */
export function tracing(
  math: Arithmetic,
  epsilon: number,
  hasForked: () => boolean,
): { readonly math: Arithmetic; readonly culpritOf: (x: unknown) => Culprit | undefined } {
  /** `gain` is the factor by which the operation raised the relative error. */
  const known = new WeakMap<object, Culprit & { readonly gain: number }>();
  let fork: Culprit | undefined;

  function traced(operation: string, apply: (...operands: unknown[]) => unknown): typeof apply {
    // An addition passes on absolute errors, and the others relative ones.
    const weigh = additions.includes(operation) ? (x: Interval) => x.error : shareOf;
    return function call(...operands) {
      let widest: Interval | undefined;
      const meet = (x: unknown): unknown => {
        if (x instanceof Interval && (widest === undefined || weigh(x) > weigh(widest))) widest = x;
        return x;
      };
      const result = apply(
        ...operands.map((x) =>
          typeof x === 'function' ? (index: number) => meet((x as typeof apply)(index)) : meet(x),
        ),
      );
      if (operation === 'at') return wrap(result as Arithmetic);
      if (fork === undefined && hasForked()) fork = { operation, at: siteOf(call) };
      if (!(result instanceof Interval) || known.has(result) || Number.isNaN(result.value)) return result;
      const gain = shareOf(result) / Math.max(epsilon, widest === undefined ? 0 : shareOf(widest));
      const earlier = widest === undefined ? undefined : known.get(widest);
      if (gain > (earlier?.gain ?? 2)) known.set(result, { operation, at: siteOf(call), gain });
      else if (earlier !== undefined) known.set(result, earlier);
      return result;
    };
  }
  // A specification may ask for another precision at every term.
  const wrap = cached(
    (plain: Arithmetic): Arithmetic =>
      Object.fromEntries(
        Object.entries(plain).map(([operation, apply]) => [operation, traced(operation, apply as () => unknown)]),
      ) as unknown as Arithmetic,
  );

  const tracer = wrap(math);
  tracers.add(tracer);
  return { math: tracer, culpritOf: (x) => fork ?? (x instanceof Interval ? known.get(x) : undefined) };
}
