/**
 * Constant folding: operators over constants, integer identities, parts of constructed values, whatever range
 * analysis decides, and branches on what is then known. Floats are never reassociated, and no identity is used on them.
 */
import { Exit, exitsOf } from '../ir/analysis/exits.js';
import type { Kernel } from '../ir/kernel.js';
import { applyConstant } from '../ir/meaning/constant.js';
import type { ScalarValue } from '../ir/meaning/primitives.js';
import type { Apply, Id, Member, Statement } from '../ir/statement.js';
import { holds } from '../ir/traversal/walk.js';
import { isNumeric, isScalar, isVector, partCount } from '../types/inspect.js';
import type { Scalar } from '../types/type.js';
import { rangesOf, type Range, type Ranges } from './ranges.js';
import { rewrite, type Rewriter, type Rule } from './rewrite.js';
import type { Sharing } from './share.js';

const is = (range: Range, value: number): boolean => range.min === value && range.max === value;
const masks = (x: Range, mask: Range): boolean =>
  is(mask, mask.min) && (mask.min & (mask.min + 1)) === 0 && x.min >= 0 && x.max <= mask.min;

/** The value that stands for an operator over integers or booleans, if one of its operands does. */
function identity({ op, args, type }: Apply, { of }: Ranges): Id | undefined {
  const [left, right] = args as [Id, Id];
  const [a, b] = [of(left), of(right)];
  if (a === undefined || b === undefined) return undefined;
  const neutral = op === 'mul' ? 1 : op === 'add' || op === 'or' || op === 'xor' ? 0 : undefined;
  if (neutral !== undefined) return is(b, neutral) ? left : is(a, neutral) ? right : undefined;
  if (op === 'sub' || op === 'shl' || op === 'shr') return is(b, 0) ? left : undefined;
  if (op === 'div') return is(b, 1) ? left : undefined;
  if (op === 'rem') return a.min >= 0 && a.max < b.min ? left : undefined;
  if (op === 'and') return masks(a, b) ? left : masks(b, a) ? right : undefined;
  if ((op !== 'min' && op !== 'max') || type === 'bool' || (a.max > b.min && b.max > a.min)) return undefined;
  return a.max <= b.min === (op === 'min') ? left : right;
}

function partOf({ of, index }: Member, emit: Rewriter): Id | undefined {
  const whole = emit.definitionOf(of);
  if (whole?.kind !== 'apply' || whole.op !== 'construct') return undefined;
  const { args, type } = whole;
  if (args.length === partCount(type)) return args[index];
  return isVector(type) && args.length === 1 && isScalar(emit.typeOf(args[0] as Id)) ? args[0] : undefined;
}

/** The taken branch: the statements that stand for a branch or a loop whose condition is a constant. */
function takenBranch(statement: Statement, emit: Rewriter): readonly Statement[] | undefined {
  if (statement.kind === 'if') {
    const condition = emit.constantOf(statement.condition);
    return condition === undefined ? undefined : condition === 0 ? statement.otherwise : statement.then;
  }
  if (statement.kind === 'for')
    return (emit.constantOf(statement.from) ?? NaN) >= (emit.constantOf(statement.to) ?? NaN) ? [] : undefined;
  const selector = statement.kind === 'switch' ? emit.constantOf(statement.selector) : undefined;
  if (statement.kind !== 'switch' || selector === undefined) return undefined;
  const body = statement.cases.find(({ values }) => values.includes(Number(selector)))?.body ?? statement.otherwise;
  return holds(body, ({ kind }) => kind === 'break') ? undefined : body;
}

/** Folds a kernel, and hands each statement that is left to `next`, so that another pass can share the sweep. */
export function fold<B>(kernel: Kernel<B>, next?: Sharing): Kernel<B> {
  const ranges = rangesOf(kernel);
  /** The scalars of numeric values that are known. A NaN's bits would be lost, so it is never known. */
  const known = new Map<Id, readonly ScalarValue[]>();
  let loops = 0;

  function scalarsOf(statement: Apply | Member, emit: Rewriter): readonly ScalarValue[] | undefined {
    if (statement.kind === 'member') {
      const whole = known.get(statement.of);
      if (whole === undefined) return undefined;
      const size = whole.length / (partCount(emit.typeOf(statement.of)) as number);
      return whole.slice(statement.index * size, (statement.index + 1) * size);
    }
    const { op, args, type } = statement;
    if (op === 'index' || !isNumeric(type) || !args.every((arg) => known.has(arg))) return undefined;
    const types = args.map((arg) => emit.typeOf(arg));
    const values = args.map((arg) => known.get(arg) ?? []);
    const scalars = applyConstant(op, types, type, values);
    return scalars.some((scalar) => Number.isNaN(scalar)) ? undefined : scalars;
  }

  function simplified(statement: Apply | Member, emit: Rewriter): Statement | Id {
    const { id, type, label, at } = statement;
    const range = ranges.of(id);
    const scalars = range !== undefined && range.min === range.max ? [range.min] : scalarsOf(statement, emit);
    if (scalars !== undefined) known.set(id, scalars);
    if (scalars?.length === 1)
      return { kind: 'constant', id, type: type as Scalar, value: scalars[0] as ScalarValue, label, at };
    if (statement.kind === 'member') return partOf(statement, emit) ?? statement;
    const { op, args } = statement;
    const [first, second, third] = args as [Id, Id, Id];
    if ((op === 'convert' || op === 'bitcast') && emit.typeOf(first) === type) return first;
    const choice = op === 'select' ? emit.constantOf(third) : op === 'index' ? emit.constantOf(second) : undefined;
    if (choice === undefined) return (range === undefined ? undefined : identity(statement, ranges)) ?? statement;
    if (op === 'select') return choice === 0 ? first : second;
    const isInside = choice >= 0 && choice < (partCount(emit.typeOf(first)) as number);
    return isInside
      ? simplified({ kind: 'member', id, type, of: first, index: Number(choice), label, at }, emit)
      : statement;
  }

  const rule: Rule = (original, emit) => {
    // A jump inside a loop stays, even one that is never taken: it may be the exit that WGSL insists on.
    const taken = original.kind === 'block' ? original.body : takenBranch(original, emit);
    if (taken !== undefined && (original.kind === 'block' || loops === 0 || exitsOf(original) === Exit.next)) {
      emit.statements(taken);
      return null;
    }
    if (original.kind === 'constant' && !Number.isNaN(original.value)) known.set(original.id, [original.value]);
    const statement = original.kind === 'apply' || original.kind === 'member' ? simplified(original, emit) : original;
    const result = typeof statement === 'number' ? statement : next?.rule(statement, emit);
    if (result !== undefined || statement === original) return result;
    emit.push(statement as Statement);
    return null;
  };

  return rewrite(kernel, rule, {
    around(inside, owner) {
      const depth = loops;
      if (owner?.kind === 'loop') loops++;
      if (next === undefined) inside();
      else next.around(inside, owner);
      loops = depth;
    },
  });
}
