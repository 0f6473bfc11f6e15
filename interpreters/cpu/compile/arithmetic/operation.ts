/** A primitive on one invocation's scalars, shadow values included: how taints begin, spread and are discarded. */
import { remembered } from '../../../../src/ir/cached.js';
import { type Meaning, meaningOf, type Primitive } from '../../../../src/ir/meaning/primitives.js';
import type { Scalar } from '../../../../src/types/type.js';
import { type Coarse, coarseOf } from '../../bounds/coarse.js';
import { type Rule, ruleOf } from '../../bounds/rules.js';
import {
  asRadius,
  bitsOf,
  blurred,
  eitherOf,
  Estimate,
  floatOf,
  isEither,
  originOf,
  otherWordOf,
  taintOf,
  undecided,
} from '../../machine/shadows.js';
import type { View } from '../../machine/registers.js';
import type { Dispatch } from '../../machine/workgroup.js';
import { viewOf } from '../context.js';

/** Whether a result that is not finite is an infinity made from finite operands, or a NaN made from any but NaN. */
const isWorse = (result: number, a: number, b: number, c: number): boolean =>
  Number.isNaN(result) ? !Number.isNaN(Math.max(a, b, c)) : Number.isFinite(a + b + c);

/** The taint of the integer that a tainted NaN is converted to. */
function convertedNaN(taint: number): number {
  const { cause, site } = originOf(taint);
  return cause === 'non-finite' ? taintOf('converted-nan', site) : taint;
}

export class Operation {
  readonly meaning: Meaning;
  /** How to read each operand, and how to write the result. */
  readonly views: readonly [View, View, View, View];
  /** Whether finite operands can make it NaN or infinite. Reinterpreted bits are like an input. */
  readonly overflows: boolean;
  readonly rule: Rule | undefined;
  private readonly coarse: Coarse | undefined;
  /** The clean operand that settles the result whatever the other is, or NaN. */
  private readonly absorbing: number;
  private readonly truncates: boolean;
  private readonly result = new Estimate();
  private readonly operand = new Estimate();
  private readonly other = [new Estimate(), new Estimate(), new Estimate(), new Estimate()] as const;
  private readonly unused = new Estimate().set(0);

  constructor(
    private readonly op: Primitive,
    type: Scalar,
    result: Scalar,
  ) {
    const view = viewOf(type);
    const second = op === 'ldexp' ? 'ints' : op === 'shl' || op === 'shr' ? 'words' : view;
    this.meaning = meaningOf(op, type, result) as Meaning;
    this.views = [view, second, op === 'select' ? 'ints' : view, viewOf(result)];
    this.overflows = viewOf(result) === 'floats' && !['select', 'bitcast', 'neg', 'abs', 'min', 'max'].includes(op);
    this.rule = op === 'select' ? undefined : ruleOf(op, type, result);
    this.coarse = coarseOf(op, type, result, this.meaning);
    this.truncates = op === 'convert' && viewOf(result) !== 'floats';
    const isZeroed = op === 'and' || (op === 'mul' && view !== 'floats');
    this.absorbing = isZeroed ? 0 : op === 'or' && type === 'bool' ? 1 : NaN;
  }

  /** Gives `out`, whose value is set, its shadow value. Operands that the primitive lacks are clean zeros. */
  annotate(dispatch: Dispatch, site: number, out: Estimate, a: Estimate, b: Estimate, c: Estimate): void {
    const { coarse } = this;
    if (coarse === undefined || !dispatch.bounded) return this.propagate(dispatch.bounded, site, out, a, b, c);
    if (coarse.epsilon > dispatch.coarsest && coarse.rounds(a)) dispatch.coarsest = coarse.epsilon;
    if (coarse.epsilon <= dispatch.exactBeyond || !Number.isFinite(out.value))
      return this.propagate(true, site, out, a, b, c);
    const least = Math.min(a.shadow, b.shadow, c.shadow);
    const shadow = least >= 0 ? coarse.shadowOf(out.value, a, b, c) : undefined;
    if (shadow !== undefined) out.set(out.value, shadow);
    else if (least < 0 && Math.max(a.shadow, b.shadow, c.shadow) > 0) out.set(out.value, blurred(least));
    else this.propagate(true, site, out, a, b, c);
  }

  private propagate(bounded: boolean, site: number, out: Estimate, a: Estimate, b: Estimate, c: Estimate): void {
    if (bounded && (isEither(a.shadow) || isEither(b.shadow) || isEither(c.shadow)))
      this.followBoth(site, out, a, b, c);
    else if (this.op === 'select') this.choose(out, a, b, c);
    else if (this.truncates && a.shadow < undecided && Number.isNaN(a.value)) out.shadow = convertedNaN(a.shadow);
    else if (a.shadow < 0 || b.shadow < 0 || c.shadow < 0)
      out.shadow = this.absorbs(a) || this.absorbs(b) ? 0 : Math.min(a.shadow, b.shadow, c.shadow);
    else if (this.overflows && !Number.isFinite(out.value) && isWorse(out.value, a.value, b.value, c.value))
      out.shadow = taintOf('non-finite', site);
    else if (bounded && this.rule !== undefined) {
      this.rule(out, a, b, c);
      if (!(out.shadow < Infinity)) out.set(out.value, undecided);
    }
  }

  /** Replaces `total` by the primitive of it and `term`. */
  accumulate(dispatch: Dispatch, site: number, total: Estimate, term: Estimate): Estimate {
    const out = this.result.set(this.meaning(total.value, term.value, 0));
    if (dispatch.checks) this.annotate(dispatch, site, out, total, this.operand.copy(term), this.unused);
    return total.copy(out);
  }

  /** An operand is one of two values, so the result is one of two. With more such operands it is only bounded. */
  private followBoth(site: number, out: Estimate, a: Estimate, b: Estimate, c: Estimate): void {
    const { views } = this;
    if (this.op === 'select' && c.shadow === 0) return this.choose(out, a, b, c);
    const operands = [a, b, c];
    const forked = operands.findLastIndex(({ shadow }) => isEither(shadow));
    const word = otherWordOf((operands[forked] as Estimate).shadow);
    const [x, y, z, other] = this.other;
    operands.forEach((operand, i) => {
      const isFloat = views[i] === 'floats';
      if (i === forked) operand.set(operand.value);
      else operand.shadow = isFloat ? asRadius(operand.shadow, operand.value) : blurred(operand.shadow);
      const copy = (this.other[i] as Estimate).copy(operand);
      if (i === forked) copy.value = isFloat ? floatOf(word) : views[i] === 'ints' ? word | 0 : word;
    });
    other.set(this.meaning(x.value, y.value, z.value));
    this.propagate(true, site, other, x, y, z);
    this.propagate(true, site, out, a, b, c);
    const isFloat = views[3] === 'floats';
    if (out.shadow === 0 && other.shadow === 0) {
      out.set(out.value, other.value === out.value ? 0 : eitherOf(isFloat ? bitsOf(other.value) : other.value));
      return;
    }
    const own = isFloat ? asRadius(out.shadow, out.value) : out.shadow;
    const theirs = isFloat ? asRadius(other.shadow, other.value) : other.shadow;
    const radius = Math.max(own, theirs + Math.abs(other.value - out.value));
    out.set(out.value, own >= 0 && theirs >= 0 && radius < Infinity ? radius : Math.min(own, undecided));
  }

  private absorbs(operand: Estimate): boolean {
    return operand.shadow === 0 && operand.value === this.absorbing;
  }

  /** The operand that is not chosen is discarded, unless the choice itself is undecided. */
  private choose(out: Estimate, a: Estimate, b: Estimate, condition: Estimate): void {
    if (condition.shadow === 0) out.shadow = condition.value === 0 ? a.shadow : b.shadow;
    else if (condition.shadow < undecided) out.shadow = condition.shadow;
    else {
      const gap = a.value === b.value ? 0 : this.views[0] === 'floats' ? Math.abs(a.value - b.value) : Infinity;
      const radius = gap + Math.max(a.shadow, b.shadow);
      const chosen = condition.value === 0 ? a : b;
      out.shadow = a.shadow >= 0 && b.shadow >= 0 && radius < Infinity ? radius : Math.min(chosen.shadow, undecided);
    }
  }
}

const operations = new Map<string, Operation>();

/** Neither type may be u64. */
export const operationOf = (op: Primitive, type: Scalar, result = type): Operation =>
  remembered(operations, `${op} ${type} ${result}`, () => new Operation(op, type, result));
