/** Computes an expression on the host, if it is made of constants alone. */
import { applyConstant } from '../../ir/meaning/constant.js';
import { resultType } from '../../ir/operations/operators.js';
import { isNumeric, isScalar, partCount, partType, range } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import type { Term } from '../term.js';
import type { Exp } from './exp-types.js';

type Scalars = readonly (number | bigint)[];

/** The scalars in a type's first `parts` parts. */
function scalarCount(type: Type, parts = partCount(type) ?? 0): number {
  if (isScalar(type)) return 1;
  return range(parts).reduce((sum, i) => sum + scalarCount(partType(type, i) as Type), 0);
}

/** A longer chain of terms is left to the device, so that it cannot overflow the stack. */
const deepest = 500;

/**
 * The scalars of a well-typed expression, in order, as the evaluator computes them. A boolean is 0 or 1. It is undefined
 * for one that reads memory or a built-in, or that calls an `fn`.
 */
export function constantOf(expression: Exp): readonly (number | bigint)[] | undefined {
  const known = new Map<Term, Scalars | undefined>();
  const visit = (term: Term, depth: number): Scalars | undefined => {
    if (!known.has(term)) known.set(term, depth > deepest ? undefined : computed(term, depth + 1));
    return known.get(term);
  };
  function computed(term: Term, depth: number): Scalars | undefined {
    if (term.kind === 'constant') return [term.value];
    if (term.kind === 'member') {
      const { of, index } = term;
      return visit(of, depth)?.slice(scalarCount(of.type, index), scalarCount(of.type, index + 1));
    }
    if (term.kind !== 'apply') return undefined;
    const args = term.args.map((each) => visit(each, depth));
    if (!args.every((each) => each !== undefined)) return undefined;
    if (term.op === 'construct' && !isNumeric(term.type) && args.length > 0) return args.flat();
    const types = term.args.map(({ type }) => type);
    const isTyped =
      term.op === 'construct' ||
      term.op === 'convert' ||
      term.op === 'bitcast' ||
      resultType(term.op, types) !== undefined;
    return isTyped && [term.type, ...types].every(isNumeric)
      ? applyConstant(term.op, types, term.type, args)
      : undefined;
  }
  return visit(expression.term, 0);
}
