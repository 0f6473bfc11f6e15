/**
 * The expression that a chain of maps comes to, with its numbers taken out. They reach the kernel as a uniform, so a
 * number that changes from call to call, such as a time step, compiles nothing.
 */
import { type Draft, isDraft, mapTerms, type Term } from '../../shader/term.js';
import { fitsScalar } from '../../types/pack.js';

export type Constant = Draft<'constant'>;

export interface Formula {
  readonly result: Term;
  /** What stands in it for the element of each input, and then for the index. */
  readonly parameters: readonly Term[];
  readonly numbers: readonly Constant[];
  /** Equal for formulas that differ only in `numbers`. One with a table or a function has none. */
  readonly key: string | undefined;
}

/** They must fit a uniform on any device. Further ones stay in the kernel. */
const mostNumbers = 256;

/** A literal that does not fit is left for the checker to name, and the printers have rules of their own for infinities and NaN. */
const canVary = ({ type, value }: Constant): boolean =>
  type !== 'bool' && fitsScalar(type, value) && Number.isFinite(Number(value));

/** Compilers turn a small whole power into products, which unlike `pow` take a negative base. */
function wholePowerIn([, given]: readonly Term[]): Term | undefined {
  const power = given?.kind === 'apply' && given.op === 'construct' ? given.args[0] : given;
  return power?.kind === 'constant' && Number.isInteger(power.value) && Math.abs(Number(power.value)) <= 4
    ? power
    : undefined;
}

function operandsOf(term: Term): readonly Term[] {
  if (term.kind === 'apply') return term.args;
  const operands: Term[] = [];
  if (term.kind !== 'constant' && isDraft(term)) mapTerms(term, (operand) => operands.push(operand));
  return operands;
}

const typeKey = ({ type }: Term): string => (typeof type === 'string' ? type : JSON.stringify(type));

/** What tells a term from others with the same type and operands. */
function detailOf(term: Term): string | undefined {
  if (term.kind === 'constant') return Object.is(term.value, -0) ? '=-0' : `=${term.value}`;
  if (term.kind === 'apply') return 'isLazy' in term ? `lazy ${term.op}` : term.op;
  return term.kind === 'member' ? `.${term.index}` : undefined;
}

export function formulaOf(result: Term, parameters: readonly Term[]): Formula {
  const [ids, fixed, numbers] = [new Map<Term, number>(), new Set<Term | undefined>(), [] as Constant[]];
  let [key, hasKey] = ['', true];
  for (const term of parameters) {
    ids.set(term, ids.size);
    key += `${typeKey(term)},`;
  }
  if (!ids.has(result)) ids.set(result, ids.size);
  key += ids.get(result) as number;
  // The map grows as it is walked, since a chain can be too long for recursion.
  for (const [term, id] of ids) {
    if (id < parameters.length) continue;
    const varies = term.kind === 'constant' && canVary(term) && !fixed.has(term) && numbers.length < mostNumbers;
    const detail = varies ? '?' : detailOf(term);
    if (varies) numbers.push(term);
    if (term.kind === 'apply' && term.op === 'pow') fixed.add(wholePowerIn(term.args));
    hasKey &&= detail !== undefined;
    key += `;${typeKey(term)} ${detail}`;
    for (const operand of operandsOf(term)) key += ` ${ids.get(operand) ?? ids.set(operand, ids.size).size - 1}`;
  }
  return { result, parameters, numbers, key: hasKey ? key : undefined };
}
