/**
 * Traces a user's expression function: it is called once, on placeholders, and each later use copies the graph that it
 * built with arguments in their place. So a kernel and the key that it is cached under come from one expression,
 * whatever becomes of the function's closure.
 */
import { type Callee, callerIn, capture as traceOf, misuseAt } from '../../free/trace.js';
import type { Type } from '../../types/type.js';
import type { Exp } from './exp-types.js';
import { expOf, isExp } from './exp.js';
import { type FunctionTerm, isDraft, mapTerms, type Term } from '../term.js';
import { slipInMap } from '../slips/bodies.js';
import { watched } from '../slips/watch.js';

/** A traced function, and the type of its result. */
export interface Captured {
  (...args: readonly Exp[]): Exp;
  readonly type: Type;
}

/** Nearly all terms are operators, for which the general way is slow. */
const withOperands = (term: Term, replace: (operand: Term) => Term): Term =>
  term.kind === 'apply'
    ? { ...term, args: term.args.map(replace) }
    : isDraft(term)
      ? (mapTerms(term, replace) as unknown as Term)
      : term;

/** The graph with some terms replaced. The stack is explicit, since a chain of terms can be of any length. */
export function substitute(root: Term, replaced: Map<Term, Term>): Term {
  const pending = [root];
  for (let term = pending.at(-1); term !== undefined; term = pending.at(-1)) {
    if (term.kind === 'constant' && !replaced.has(term)) replaced.set(term, term);
    else if (!replaced.has(term)) {
      const depth = pending.length;
      let isChanged = false as boolean;
      const copy = withOperands(term, (operand) => {
        const replacement = replaced.get(operand);
        if (replacement === undefined) pending.push(operand);
        isChanged ||= replacement !== operand;
        return replacement ?? operand;
      });
      if (pending.length > depth) continue;
      replaced.set(term, term.kind === 'function' ? traced(term) : isChanged ? copy : term);
    }
    pending.pop();
  }
  return replaced.get(root) as Term;
}

/** Calls `build` once. A result that is no expression is given back as it is. */
function trace(
  types: readonly Type[],
  build: (parameters: Term[]) => unknown,
  source?: Callee,
): (args: readonly Term[]) => unknown {
  const parameters = types.map((type, id): Term => ({ kind: 'defined', type, id, owner: types }));
  const built = (): unknown => {
    const value = build(parameters);
    return isExp(value) ? expOf(value.term) : value;
  };
  const [result, [slip]] = watched(source ?? build, built, source && types.length);
  if (slip !== undefined) throw misuseAt(slip.at, slip.message);
  if (!isExp(result)) return () => result;
  const graph = substitute(result.term, new Map());
  return (args) =>
    expOf(args.length === 0 ? graph : substitute(graph, new Map(parameters.map((term, i) => [term, args[i] ?? term]))));
}

const tracedFunctions = new WeakSet<FunctionTerm>();

/** The body of an `fn` is a closure too, which each kernel would otherwise call again. */
function traced(callee: FunctionTerm): FunctionTerm {
  if (tracedFunctions.has(callee)) return callee;
  const fixed = { ...callee, body: trace(callee.parameters, callee.body) };
  tracedFunctions.add(fixed);
  return fixed;
}

/** The functions whose text has been searched for slips, each with its count of arguments. A lambda in a loop is new each time, and its text is not. */
const passed = new Map<string, number>();

/**
 * Calls an expression function once, for arguments of these types, and gives a function that builds that same expression
 * from then on; undefined if it gave none. If `build` only wraps the user's function, `source` is that one.
 */
export function capture(
  types: readonly Type[],
  build: (...parameters: never[]) => unknown,
  source: (...args: never) => unknown = build,
): Captured | undefined {
  const text = String(source);
  if (passed.get(text) !== types.length) {
    const slip = slipInMap(source, types.length);
    if (slip !== undefined) throw misuseAt(callerIn(traceOf(capture, 12)), slip);
    passed.set(text, types.length);
  }
  const instance = trace(types, (parameters) => build(...(parameters.map(expOf) as never[])), source);
  const sample = instance([]);
  if (!isExp(sample)) return undefined;
  return Object.assign((...args: readonly Exp[]) => instance(args.map(({ term }) => term)) as Exp, {
    type: sample.type,
  });
}
