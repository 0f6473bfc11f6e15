/**
 * The values of a loop's counter. The IR's loop only counts up, and its counter wraps. So a range that goes down, or may
 * step past its type's end, becomes a count of passes, from which each pass computes its index.
 */
import { misuseAt } from '../../free/trace.js';
import type { Integer, Type } from '../../types/type.js';
import type { Exp } from '../expressions/exp-types.js';
import { isExp } from '../expressions/exp.js';
import type { Labelled } from './memory.js';
import { optionsOf } from '../slips/options.js';
import type { Site } from '../site.js';
import { apply, constant, type Draft, type Term, termOf } from '../term.js';

type Bound<I extends Integer> = Exp<I> | number;

/**
 * The values of a counter: from `from` (0), by `step` (1), while below `to`, or above it if the step is negative. A bare
 * count is `to`. To take a u32 down to 0 itself, `to` is -1.
 */
export type LoopRange<I extends Integer = 'u32', From extends number = number> =
  Bound<I> | ({ readonly from?: Exp<I> | From; readonly to: Bound<I>; readonly step?: Bound<I> } & Labelled);

/** The type of a counter: an i32 if it starts from a negative number, and otherwise that of its bounds. */
export type Counter<I extends Integer, From extends number> = `${From}` extends `-${string}` ? 'i32' : I;

/** A loop of the IR, and the user's index as a function of its counter. */
export interface Counting extends Labelled {
  readonly from: Term;
  readonly to: Term;
  readonly step: Term;
  readonly indexOf?: (pass: Term) => Term;
  /** What a step that is known only on the device must meet. */
  readonly check?: Draft<'assert'>;
}

const valueOf = (term: Term): number | undefined => (term.kind === 'constant' ? (term.value as number) : undefined);

export function countingOf(range: LoopRange<Integer>, at: Site): Counting {
  const given =
    typeof range === 'number' || isExp(range) ? { to: range } : optionsOf(range, at, ['from', 'to', 'step', 'label']);
  const written = [given.to, given.from ?? 0, given.step ?? 1];
  // `{ from: n - 1, to: -1, step: -1 }` has no passes where n is 0, and its counter keeps the type that it has elsewhere.
  const isEmptyCountdown = given.from === -1 && given.to === -1 && typeof given.step === 'number' && given.step < 0;
  const startsBelowZero = typeof given.from === 'number' && given.from < 0 && !isEmptyCountdown;
  const type: Type = startsBelowZero ? 'i32' : ((written as unknown[]).find(isExp)?.type ?? 'u32');
  const [to, from, step] = written.map((bound) => {
    const term = termOf(bound, type, at);
    return startsBelowZero && term.type === 'u32' ? apply('convert', [term], at, type) : term;
  }) as [Term, Term, Term];
  const plain = { from, to, step, label: given.label };
  // The checker names a bound of the wrong type.
  if ((type !== 'u32' && type !== 'i32') || [from, to, step].some((term) => term.type !== type)) return plain;

  const [stride, end, isSigned] = [valueOf(step), valueOf(to), type === 'i32'];
  if (stride === 0) throw misuseAt(at, "A loop's step is 0, so it would never end. Give another step.");
  // Numbers on the host do not wrap. Bounds that are expressions do, like all arithmetic on the device.
  const mayWrap =
    typeof given.to === 'number' && stride !== undefined && given.to - 1 + stride >= (isSigned ? 2 ** 31 : 2 ** 32);
  if (stride === undefined ? !isSigned : stride > 0 && !mayWrap) return plain;

  const of = (op: Parameters<typeof apply>[0], ...args: Term[]): Term => apply(op, args, at);
  const word = (term: Term): Term => (isSigned ? apply('bitcast', [term], at, 'u32') : term);
  const [zero, one] = [constant('u32', 0, at), constant('u32', 1, at)];
  /** Differences are taken as u32, which holds the distance between any two i32. */
  const passes = (low: Term, high: Term, by: Term): Term => {
    const last = of('div', of('sub', of('sub', word(high), word(low)), one), by);
    return of('select', zero, of('add', last, one), of('lt', low, high));
  };
  const counted = (count: Term, op: 'add' | 'sub', by: Term): Counting => ({
    from: zero,
    to: count,
    step: one,
    indexOf(pass) {
      const index = of(op, word(from), of('mul', pass, by));
      return isSigned ? apply('bitcast', [index], at, type) : index;
    },
    label: given.label,
  });

  if (stride === undefined) {
    const [up, still] = [word(step), constant(type, 0, at)];
    const either = of('select', passes(from, to, up), passes(to, from, of('sub', zero, up)), of('lt', step, still));
    const moves = of('ne', step, still);
    const check = { kind: 'assert', at, message: "A loop's step is 0", condition: moves } as const;
    return { ...counted(of('select', zero, either, moves), 'add', up), check };
  }
  const by = constant('u32', Math.abs(stride), at);
  if (stride > 0) return counted(passes(from, to, by), 'add', by);
  if (isSigned || end === undefined || end >= 0) return counted(passes(to, from, by), 'sub', by);
  if (end !== -1)
    throw misuseAt(at, `A u32 counter cannot go down to ${end}. Write to: -1 to reach 0, or give an i32 bound.`);
  // One is added to both ends, so that `n.sub(1)` gives no passes where n is 0.
  const above = valueOf(from) === -1 ? zero : of('add', from, one);
  return counted(passes(zero, above, by), 'sub', by);
}
