/** Expressions at run time: one class, whose operator methods come from the table of signatures. */
import { type Callee, misuse } from '../../free/trace.js';
import { type Operator, signatures } from '../../ir/operations/operators.js';
import {
  isArray,
  isMatrix,
  isNumeric,
  isStruct,
  numericOf,
  partCount,
  range,
  sameType,
  scalarIn,
  scalarOf,
  showType,
  withScalar,
} from '../../types/inspect.js';
import type { Scalar, Type } from '../../types/type.js';
import {
  type Address,
  elementAt,
  fieldAt,
  fieldIndex,
  lengthAt,
  loadOf,
  narrowAt,
  offsetBy,
  wideAt,
} from '../statements/address.js';
import type { Exp } from './exp-types.js';
import { type Site, siteOf, siteOfOnly } from '../site.js';
import { apply, broadcast, constant, member, type Term, termOf } from '../term.js';
import { type Condition, isMemo, noteUse, watching } from '../slips/watch.js';

/** `select` goes part by part where WGSL has none. */
function selected(condition: Term, ifTrue: Term, ifFalse: Term, at: Site): Term {
  const { type } = ifTrue;
  if (!isStruct(type) && !isArray(type) && !isMatrix(type)) return apply('select', [ifFalse, ifTrue, condition], at);
  const parts = range(partCount(type) ?? 0).map((i) =>
    selected(condition, member(ifTrue, i, at), member(ifFalse, i, at), at),
  );
  return apply('construct', parts, at, type);
}

class Expression {
  readonly type: Type;
  readonly #term: Term;
  readonly #address: Address | undefined;
  #madeIn = watching()?.body;
  #condition: Condition | undefined;

  constructor(term: Term, address?: Address) {
    this.type = term.type;
    this.#term = term;
    this.#address = address;
    defineMembers(this, /^(type|field|address|term)$/, fieldOf);
  }

  /** An expression that the user asked for, and so must use if it is a condition. */
  static asked(term: Term, at: Site | undefined, method?: string): Expression {
    const expression = new Expression(term);
    if (scalarIn(term.type) === 'bool' || (watching()?.bareCalls.has(method) === true && at?.line !== 0))
      expression.#condition = watching()?.condition(at, method);
    return expression;
  }

  /** Whatever uses an expression reads this or `address`, which is how a use is seen. */
  get term(): Term {
    if (this.#condition !== undefined) this.#condition.isUsed = true;
    if (this.#term.kind === 'constant' && isMemo(this.#madeIn)) this.#madeIn = undefined;
    noteUse(this.#madeIn, this.#term.at);
    return this.#term;
  }

  get address(): Address | undefined {
    noteUse(this.#madeIn, this.#term.at);
    return this.#address;
  }

  get length(): Expression | undefined {
    if (!isArray(this.type)) return undefined;
    return new Expression(this.address === undefined ? constant('u32', this.type.length ?? 0) : lengthAt(this.address));
  }

  swizzle(pattern: string): Expression {
    const at = siteOf(this.swizzle);
    const parts = Array.from(pattern, (letter) => member(this.term, 'xyzw'.indexOf(letter), at));
    return new Expression(apply('construct', parts, at, numericOf(parts[0]?.type as Scalar, parts.length)));
  }

  at(index: unknown): Expression {
    const at = siteOfOnly(this.at, arguments.length);
    if (this.address !== undefined && isArray(this.type)) return loaded(elementAt(this.address, index, at), at);
    return new Expression(
      typeof index === 'number' ? member(this.term, index, at) : apply('index', [this.term, termOf(index, 'u32')], at),
    );
  }

  field(name: string): Expression {
    return fieldOf(this, name, this.field);
  }

  offset(count: unknown): Expression {
    const at = siteOf(this.offset);
    return loaded(offsetBy(memoryOf(this), count, at), at);
  }

  wide(index: unknown, width: number): Expression {
    const at = siteOf(this.wide);
    return new Expression(loadOf(wideAt(memoryOf(this), index, width, at), at));
  }

  byte(offset: unknown): Expression {
    const at = siteOf(this.byte);
    return new Expression(loadOf(narrowAt(memoryOf(this), 'u8', offset, at), at));
  }

  short(offset: unknown): Expression {
    const at = siteOf(this.short);
    return new Expression(loadOf(narrowAt(memoryOf(this), 'u16', offset, at), at));
  }

  to(scalar: Scalar): Expression {
    const target = isNumeric(this.type) ? withScalar(this.type, scalar) : scalar;
    if (target === this.type) return this;
    const at = siteOf(this.to);
    return Expression.asked(apply('convert', [this.term], at, target), at);
  }

  bitcast(type: Type): Expression {
    return type === this.type ? this : new Expression(apply('bitcast', [this.term], siteOf(this.bitcast), type));
  }

  select(ifTrue: unknown, ifFalse: unknown, given?: Type): Expression {
    const at = siteOf(this.select);
    const own = [ifTrue, ifFalse].find(isExp)?.type;
    if (own !== undefined && given !== undefined && !sameType(own, given))
      throw misuse(this.select, `select does not convert ${showType(own)} to ${showType(given)}: use to().`);
    const type = own ?? given ?? (isNumeric(this.type) ? withScalar(this.type, 'f32') : 'f32');
    return Expression.asked(selected(this.term, broadcast(ifTrue, type, at), broadcast(ifFalse, type, at), at), at);
  }

  /** Stops `+`, `<` and templates, which JavaScript would otherwise apply to the object itself. */
  [Symbol.toPrimitive](): never {
    throw misuse(
      this[Symbol.toPrimitive],
      `An Exp<${showType(this.type)}> has no value on the host. Use its methods (add, lt), a wgsl template, or print.`,
    );
  }
}

function fieldOf(owner: Expression, name: string, callee: Callee): Expression {
  const { address } = owner;
  if (address === undefined) return new Expression(member(owner.term, fieldIndex(owner.type, name)));
  return loaded(fieldAt(address, name), siteOf(callee));
}

/** Gives a struct's members as properties of its expression or reference, but for the names that are `taken`. */
export function defineMembers<O extends { readonly type: Type }>(
  owner: O,
  taken: RegExp,
  memberOf: (owner: O, name: string, callee: Callee) => unknown,
): void {
  if (!isStruct(owner.type)) return;
  for (const { name } of owner.type.fields) {
    const get = (): unknown => memberOf(owner, name, get);
    // The checker refuses a struct that has a name twice, so that must not throw here.
    if (!taken.test(name)) Object.defineProperty(owner, name, { get, configurable: true });
  }
}

/** Gives a class the properties `x`, `y`, `z` and `w`. */
export function defineComponents<O>(prototype: O, componentOf: (owner: O, index: number) => unknown): void {
  for (const [index, name] of ['x', 'y', 'z', 'w'].entries())
    Object.defineProperty(prototype, name, {
      get(this: O) {
        return componentOf(this, index);
      },
    });
}

defineComponents(Expression.prototype, ({ term }, index) => Expression.asked(member(term, index), term.at));

const loaded = (address: Address, at?: Site): Expression => new Expression(loadOf(address, at), address);

/** The memory behind a read-only binding, a table or a reference. */
export function memoryOf({ address, type }: { readonly address?: Address; readonly type: Type }): Address {
  if (address === undefined)
    throw new TypeError(
      `This ${showType(type)} is a value, and the operation needs memory: a binding, a table or a variable.`,
    );
  return address;
}

/** How the operand at `position`, after the first, becomes a term. */
function operandOf(op: Operator, self: Type, position: number, value: unknown, at: Site): Term {
  if (!isNumeric(self) || ['add', 'sub', 'mul', 'div', 'rem'].includes(op)) return termOf(value, self, at);
  if (op === 'shl' || op === 'shr' || op === 'ldexp')
    return broadcast(value, withScalar(self, op === 'ldexp' ? 'i32' : 'u32'), at);
  if (op === 'extractBits' || (op === 'insertBits' && position > 0)) return termOf(value, 'u32', at);
  return op === 'refract' && position === 1 ? termOf(value, scalarOf(self), at) : broadcast(value, self, at);
}

/** An operator, applied to a first operand and to those that follow as a method takes them. */
export const applied = (op: Operator, first: Term, operands: readonly unknown[], at: Site, name: string = op): Exp =>
  conditionOf(apply(op, [first, ...operands.map((value, i) => operandOf(op, first.type, i, value, at))], at), at, name);

function defineMethod(name: string, op: Operator): void {
  function method(this: Expression, ...operands: unknown[]): Exp {
    return applied(op, this.term, operands, siteOf(method), name);
  }
  Object.defineProperty(Expression.prototype, name, { value: method });
}

for (const op of Object.keys(signatures) as Operator[])
  if (!['construct', 'convert', 'index'].includes(op) && !(op in Expression.prototype)) defineMethod(op, op);
defineMethod('magnitude', 'length');
defineMethod('matmul', 'mul');

/** The expression that holds a term. */
export const expOf = <T extends Type>(term: Term): Exp<T> => new Expression(term) as unknown as Exp<T>;

/** Like `expOf`, for a value that the user must use if it is a condition. */
export const conditionOf = <T extends Type>(term: Term, at: Site | undefined, method?: string): Exp<T> =>
  Expression.asked(term, at, method) as unknown as Exp<T>;

/** The expression that reads read-only memory. */
export const expAt = <T extends Type>(address: Address): Exp<T> => loaded(address) as unknown as Exp<T>;

export const isExp = (value: unknown): value is Exp => value instanceof Expression;
