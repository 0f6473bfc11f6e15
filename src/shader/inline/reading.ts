/** One use of a `wgsl` template: its values as the WGSL reader's meanings, and the reader's statements as terms. */
import type { BinaryExpression, ExpressionElem, FnElem, FunctionCallExpression } from 'wesl/core';
import type { Table } from '../../ir/kernel.js';
import type { Id, Place, Statement } from '../../ir/statement.js';
import { isNumeric, isStruct, scalarOf, withScalar } from '../../types/inspect.js';
import { isFloat } from '../../types/scalars.js';
import type { Scalar, Type } from '../../types/type.js';
import type { Argument, Context, Meaning, Value } from '../../wgsl/context.js';
import { deeper, freshId, moduleContext, newModule } from '../../wgsl/context.js';
import { cast } from '../../wgsl/expressions/apply.js';
import { constructInferred } from '../../wgsl/expressions/construct.js';
import { applyBinary, conditionOf, evaluate } from '../../wgsl/expressions/expressions.js';
import { abstractFloats, concrete, fit, known } from '../../wgsl/expressions/numbers.js';
import { type Positioned, refuse } from '../../wgsl/refusal.js';
import { nameOf, templateOf } from '../../wgsl/syntax/parse.js';
import { asValue, coerce, idOf, valueOf } from '../../wgsl/values.js';
import type { Exp } from '../expressions/exp-types.js';
import { expOf, isExp } from '../expressions/exp.js';
import type { Site } from '../site.js';
import { discard } from '../slips/discard.js';
import { type Address, addressOf, elementAt, fieldAt, lengthAt, loadOf } from '../statements/address.js';
import { apply, constant, type Draft, isDraft, mapTerms, member, type Term } from '../term.js';

/** The name that stands for an interpolated value. It is one only at the template's `offsets`. */
export const placeholder = 'ǂ';

export interface Template {
  readonly root: ExpressionElem;
  /** Where each placeholder starts. */
  readonly offsets: readonly number[];
}

export const isType = (value: unknown): value is Type =>
  typeof value === 'string'
    ? isNumeric(value as Type)
    : ['array', 'struct', 'fragment'].includes((value as { kind?: string } | null | undefined)?.kind ?? '');

/** An interpolated function. One that `fn` made knows the types of its parameters. */
type Callable = ((...args: Exp[]) => unknown) & { readonly parameters?: readonly Type[] };

function whyNot(value: unknown): string {
  if (typeof value !== 'object' || value === null) return `this value is ${String(value)}`;
  if ('load' in value && 'address' in value) return 'this is memory that can change: interpolate yield* ref.load()';
  if (ArrayBuffer.isView(value)) return 'a typed array goes in as table(type, values)';
  if (Symbol.iterator in value && 'node' in value) return 'this is a Shader: get its value with yield*';
  return 'this object is no expression, number, array, type or function';
}

/** The most terms that `needsGuard` looks at. A greater expression is worth a branch anyway. */
const mostEager = 256;

/** Whether computing it may go out of bounds or never end: it calls a function, or has an index that the device picks. */
function needsGuard(root: Term): boolean {
  const terms = new Set([root]);
  for (const term of terms) {
    if (terms.size > mostEager || term.kind === 'call' || term.kind === 'textureLoad') return true;
    if (term.kind === 'load' && term.place.path.some((step) => 'index' in step)) return true;
    if (term.kind === 'apply' && term.op === 'index') return true;
    if (isDraft(term)) mapTerms(term as Draft, (operand) => terms.add(operand));
  }
  return false;
}

const isShift = (node: ExpressionElem): boolean =>
  node.kind === 'binary-expression' && ['<<', '>>'].includes(node.operator.value);

/** The operands that WGSL makes concrete when the others are not constant: the arms of `select`, or what is indexed or shifted. */
function choicesIn(node: ExpressionElem): readonly ExpressionElem[] {
  if (node.kind === 'component-expression') return [node.base];
  if (node.kind === 'binary-expression') return isShift(node) ? [node.left] : [];
  return node.kind === 'call-expression' && nameOf(node.function) === 'select' ? node.arguments.slice(0, 2) : [];
}

/** The operands from which a node takes its type. A conversion states its own, and a shift is plainly an integer. */
function typedBy(node: ExpressionElem): readonly ExpressionElem[] {
  if (node.kind === 'parenthesized-expression' || node.kind === 'unary-expression') return [node.expression];
  if (node.kind === 'component-member-expression') return [node.base];
  if (node.kind === 'binary-expression') return isShift(node) ? [] : [node.left, node.right];
  const infers = node.kind === 'call-expression' && templateOf(node.function).length === 0;
  return infers && /^(abs|sign|min|max|clamp|dot|vec\d|array)$/.test(nameOf(node.function))
    ? node.arguments
    : choicesIn(node);
}

export class Reading {
  /** The nodes whose numbers have met no type: abstract ones, and what the device picks or computes from those alone. */
  private readonly untyped = new Set<ExpressionElem>();
  private readonly choices = new Set<ExpressionElem>();
  /** The calls that are being read, the innermost last. */
  private readonly calls: FunctionCallExpression[] = [];
  private readonly context: Context;
  private readonly terms = new Map<Id, Term>();
  /** The interpolated expressions that are read-only memory, of which only the parts that are named get loaded. */
  private readonly addresses = new Map<Id, Address>();

  constructor(
    private readonly template: Template,
    values: readonly unknown[],
    private readonly at: Site,
    /** What the host's whole numbers become where the device picks among them, since nothing there gives them a type. */
    private readonly picked: Scalar,
  ) {
    const module = newModule({
      evaluate: (node, context) => this.evaluate(node, context),
      resolve: (name, where) => {
        const position = name === placeholder ? template.offsets.indexOf(where.start) : -1;
        return position < 0 ? undefined : this.meaningOf(values[position], where);
      },
      invoke: (callee, args, where) => this.invoke(callee as unknown as Callable, args, where),
      locate: () => at,
      enabled: new Set(['f16', 'subgroups']),
    });
    this.context = moduleContext(module);
  }

  result(type: Type): Term {
    const { root } = this.template;
    return this.termOf(coerce(valueOf(this.context, root), type, root), root);
  }

  private computed(term: Term): Value & { readonly id: Id } {
    const id = freshId(this.context.module);
    this.terms.set(id, term);
    return { kind: 'computed', type: term.type, id };
  }

  private meaningOf(value: unknown, where: Positioned): Meaning {
    if (typeof value === 'function') return { kind: 'function', declaration: value as unknown as FnElem };
    if (!isExp(value)) return isType(value) ? { kind: 'type', type: value } : this.hostValue(value, where);
    const { id, type } = this.computed(value.term);
    if (value.address === undefined) return { kind: 'computed', type, id };
    this.addresses.set(id, value.address);
    return { kind: 'reference', type, place: { root: id, path: [] }, space: 'storage', writable: false };
  }

  private hostValue(value: unknown, where: Positioned): Value {
    if (isExp(value)) return this.computed(value.term);
    if (typeof value === 'boolean') return known('bool', [Number(value)]);
    if (typeof value === 'bigint')
      return value < 2n ** 63n ? known('i32', [value], true) : known('u64', [fit('u64', value, where)]);
    if (Array.isArray(value))
      return deeper(this.context.module, where, () => {
        const parts = Array.from(value, (part) => this.hostValue(part, where));
        return constructInferred(this.context, where, 'array', parts);
      });
    if (typeof value !== 'number') return refuse(where, whyNot(value));
    // WGSL has no constant for an infinity or a NaN, so the reader must not try to fold one.
    if (!Number.isFinite(value)) return this.computed(constant('f32', value, this.at));
    return Number.isSafeInteger(value) && !Object.is(value, -0)
      ? known('i32', [BigInt(value)], true)
      : known('f32', [value], true);
  }

  private invoke(callee: Callable, args: readonly Argument[], where: Positioned): Meaning {
    const { parameters } = callee;
    if (parameters !== undefined && parameters.length !== args.length)
      refuse(where, `this function takes ${parameters.length} arguments, but is given ${args.length}`);
    const given = args.map((argument, i) => {
      const [value, type] = [asValue(argument), parameters?.[i]];
      const node = this.calls.at(-1)?.arguments[i];
      const isBare = node !== undefined && this.untyped.has(node) && this.isFromHost(node);
      const typed =
        type !== undefined ? coerce(value, type, argument) : isBare ? this.asArgument(value, argument) : value;
      return expOf(this.termOf(typed, argument));
    });
    const result = callee(...given);
    if (isExp(result)) return this.computed(result.term);
    discard(result);
    return refuse(where, 'this function gives no expression: call it outside the template');
  }

  /** A host number may be whole by chance, so a function that states no types takes it as a float. */
  private asArgument(value: Value, where: Positioned): Value {
    if (
      value.kind === 'known' &&
      value.scalars.some((each) => typeof each === 'bigint' && Math.fround(Number(each)) !== Number(each))
    )
      refuse(
        where,
        'a function takes a host number as an f32, which cannot hold this one: put u32(), i32() or f32() round it',
      );
    return this.asFloats(value, where);
  }

  private asFloats(value: Value, where: Positioned): Value {
    if (value.kind === 'known' && value.abstract) return abstractFloats(value);
    if (!isNumeric(value.type) || !['i32', 'u32', 'u64'].includes(scalarOf(value.type))) return value;
    return cast(this.context, where, 'convert', value, withScalar(value.type, 'f32'));
  }

  private hasHostValue({ start, end }: ExpressionElem): boolean {
    return this.template.offsets.some((offset) => offset >= start && offset < end);
  }

  /** Whether a host value is among an untyped node's numbers, and not just in a condition or an index that picks one. */
  private isFromHost(node: ExpressionElem): boolean {
    const operands = typedBy(node);
    return operands.length > 0 ? operands.some((operand) => this.isFromHost(operand)) : this.hasHostValue(node);
  }

  private evaluate(node: ExpressionElem, context: Context): Meaning {
    const { picked, untyped } = this;
    if (picked !== 'i32' && !(isFloat(picked) && isShift(node)))
      for (const choice of choicesIn(node)) this.choices.add(choice);
    if (node.kind === 'call-expression') this.calls.push(node);
    const meaning = this.meaningOfNode(node, context);
    if (node.kind === 'call-expression') this.calls.pop();
    const operands = typedBy(node);
    if (operands.length > 0 && operands.every((operand) => untyped.has(operand))) untyped.add(node);
    if (meaning.kind !== 'known' || !meaning.abstract) return meaning;
    untyped.add(node);
    if (!this.choices.has(node) || !this.hasHostValue(node)) return meaning;
    return picked === 'f32' ? abstractFloats(meaning) : concrete(meaning, node, picked);
  }

  private meaningOfNode(node: ExpressionElem, context: Context): Meaning {
    if (node.kind !== 'binary-expression') return evaluate(node, context);
    const { value: symbol } = node.operator;
    if (symbol === '&&' || symbol === '||') return deeper(context.module, node, () => this.logical(node, context));
    return symbol === '/' ? deeper(context.module, node, () => this.quotient(node, context)) : evaluate(node, context);
  }

  /** `&&` and `||`. They cost a branch only where the right side may need its guard. */
  private logical(node: BinaryExpression, context: Context): Value {
    const isOr = node.operator.value === '||';
    const left = conditionOf(context, node.left);
    const isDecided = left.kind === 'known' && (left.scalars[0] === 1) === isOr;
    const right = conditionOf(isDecided ? { ...context, idle: true } : context, node.right);
    if (left.kind === 'known') return isDecided ? left : right;
    const args = [this.termOf(left, node), this.termOf(right, node)] as const;
    const term = { kind: 'apply', type: 'bool', at: this.at, op: isOr ? 'or' : 'and', args } as const;
    return this.computed(needsGuard(args[1]) ? { ...term, isLazy: true } : term);
  }

  /** A host number may be whole by chance, so `1 / ${n}` keeps its fraction. Where an integer is needed, that is refused. */
  private quotient(node: BinaryExpression, context: Context): Value {
    const where = { start: node.operator.span[0] };
    const [left, right] = [valueOf(context, node.left), valueOf(context, node.right)];
    if (this.untyped.has(node.left) && this.untyped.has(node.right) && this.isFromHost(node)) {
      const exact = applyBinary(context, where, '/', this.asFloats(left, where), this.asFloats(right, where));
      if (exact.kind !== 'known' || !exact.scalars.every(Number.isInteger)) return exact;
    }
    return applyBinary(context, where, '/', left, right);
  }

  /** The value's term. Whatever the reader has emitted so far becomes terms first. */
  private termOf(value: Value, where: Positioned): Term {
    const id = idOf(this.context, where, value);
    for (const statement of this.context.out.splice(0)) {
      const term = this.translated(statement);
      if (term === undefined || !('id' in statement))
        refuse(
          this.template.root,
          `a ${statement.kind} operation is a statement: run it with yield* outside the template`,
        );
      this.terms.set(statement.id as Id, term);
    }
    return this.term(id);
  }

  private readonly term = (id: Id): Term => this.terms.get(id) as Term;

  private translated(statement: Statement): Term | undefined {
    const { at, term } = this;
    if (statement.kind === 'constant') return constant(statement.type, statement.value, at);
    if (statement.kind === 'apply') return apply(statement.op, statement.args.map(term), at, statement.type);
    if (statement.kind === 'member') return member(term(statement.of), statement.index, at);
    if (statement.kind === 'length') return lengthAt(this.addressOf(statement.place));
    if (statement.kind !== 'load') return undefined;
    const { root, path } = statement.place;
    return (path.length === 0 ? this.terms.get(root) : undefined) ?? loadOf(this.addressOf(statement.place), at);
  }

  private addressOf({ root, path }: Place): Address {
    if (!this.addresses.has(root)) {
      const { type, values } = this.context.module.globals.find(({ id }) => id === root) as Table;
      this.addresses.set(root, addressOf({ kind: 'table', type, values, at: this.at }));
    }
    return path.reduce(
      (address, step) => {
        if ('index' in step) return elementAt(address, expOf(this.term(step.index)), this.at);
        const { type } = address;
        return isStruct(type)
          ? fieldAt(address, type.fields[step.member]?.name ?? '')
          : elementAt(address, step.member, this.at);
      },
      this.addresses.get(root) as Address,
    );
  }
}
