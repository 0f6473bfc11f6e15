/** How each pure operator is spelt, and which constant operands WGSL would refuse though their meaning is defined. */
import type { Operator } from '../../src/ir/operations/operators.js';
import type { Apply } from '../../src/ir/statement.js';
import { isVector, partCount, scalarIn } from '../../src/types/inspect.js';
import { isWord } from '../../src/types/scalars.js';
import type { Numeric, Type } from '../../src/types/type.js';
import type { Body } from './body.js';
import { binary, call, compound, Level, negation, unary, within, type Expression } from './expression.js';
import type { Respelt } from './on-demand/respelt.js';

export type Operands = readonly [Expression, Expression, ...Expression[]];
export type Rule = (args: Operands, statement: Apply, body: Body) => Expression;

const operandType = ({ args }: Apply, body: Body): Numeric => body.module.typeOf(args[0] as number) as Numeric;
export const isInteger = (type: Type): boolean => isWord(scalarIn(type));

const builtin: Rule = (args, { op }) => call(op, args);

const infix =
  (symbol: string, level: number): Rule =>
  ([left, right]) =>
    binary(left, symbol, right, level);

/** `opposite` is its negation for anything but a NaN. */
const comparison =
  (symbol: string, opposite: string): Rule =>
  ([left, right], statement, body) => ({
    ...binary(left, symbol, right, Level.comparison),
    ...(isInteger(operandType(statement, body)) && { negated: binary(left, opposite, right, Level.comparison).text }),
  });

const logical =
  (symbol: string): Rule =>
  ([left, right], { type }) =>
    type === 'bool' ? binary(left, symbol + symbol, right, Level.logical) : binary(left, symbol, right, Level.bitwise);

const construct: Rule = (args, { type, args: ids }, { module }) => {
  if (!isVector(type) || args.length !== partCount(type)) return module.construct(type, args);
  if (args.every(({ text }) => text === args[0].text)) return module.construct(type, [args[0]]);
  const source = args[0].text.slice(0, -1);
  const isSwizzle = ids.every((id, i) => {
    const definition = module.symbols.definitions.get(id);
    const text = args[i]?.text ?? '';
    return definition?.kind === 'member' && isVector(module.typeOf(definition.of)) && text.slice(0, -1) === source;
  });
  if (!isSwizzle || !source.endsWith('.')) return module.construct(type, args);
  return { ...args[0], text: source + args.map(({ text }) => text.slice(-1)).join('') };
};

const special = {
  construct,
  convert: (args, { type }, { module }) => call(module.type(type), args),
  bitcast: (args, { type }, { module }) => call(`bitcast<${module.type(type)}>`, args),
  index: ([of, index], statement, body) => {
    const type = operandType(statement, body);
    const safe = safeIndex(index, type, body);
    return compound(within(Level.atom, of) + body.module.selector(type, safe.text), [of, safe]);
  },
  add: infix('+', Level.sum),
  sub: infix('-', Level.sum),
  mul: infix('*', Level.product),
  div: infix('/', Level.product),
  rem: infix('%', Level.product),
  neg: ([value]) => unary('-', value),
  eq: comparison('==', '!='),
  ne: comparison('!=', '=='),
  lt: comparison('<', '>='),
  le: comparison('<=', '>'),
  gt: comparison('>', '<='),
  ge: comparison('>=', '<'),
  and: logical('&'),
  or: logical('|'),
  xor: ([left, right], { type }) =>
    isInteger(type) ? binary(left, '^', right, Level.bitwise) : binary(left, '!=', right, Level.comparison),
  not: ([value], { type }) => {
    if (isInteger(type)) return unary('~', value);
    const text = negation(value);
    return {
      ...compound(text, [value], value.negated === undefined ? Level.unary : Level.logical),
      negated: value.text,
    };
  },
  shl: infix('<<', Level.bitwise),
  shr: infix('>>', Level.bitwise),
} satisfies Partial<Record<Operator, Rule>>;

/** The operators that are WGSL functions of the same name. */
// prettier-ignore
type Plain =
  | 'select' | 'all' | 'any' | 'sign' | `${'' | 'a'}${'cos' | 'sin' | 'tan'}${'' | 'h'}`
  | 'atan2' | 'degrees' | 'radians' | `${'exp' | 'log'}${'' | '2'}` | 'pow' | 'sqrt' | 'inverseSqrt' | 'ceil' | 'floor'
  | 'round' | 'trunc' | 'fract' | 'saturate' | 'fma' | 'step' | 'smoothstep' | 'mix' | 'ldexp' | 'quantizeToF16' | 'dot'
  | 'cross' | 'length' | 'distance' | 'normalize' | 'faceForward' | 'reflect' | 'refract' | 'transpose' | 'determinant'
  | `count${'Leading' | 'Trailing'}Zeros` | `first${'Leading' | 'Trailing'}Bit` | `dot4${'U' | 'I'}8Packed`
  | `${'countOne' | 'reverse' | 'extract' | 'insert'}Bits` | `pack4x${'I' | 'U'}8Clamp`
  | `${'' | 'un'}pack${`${'4x8' | '2x16'}${'s' | 'u'}norm` | `4x${'I' | 'U'}8` | '2x16float'}`;

/** Fails to compile until a new operator is in `special`, `Plain` or `Respelt`. */
const rules: Record<Exclude<Operator, Plain | Respelt>, Rule> & Partial<Record<Operator, Rule>> = special;

/** Whether the compiler accepts the expression where it checks constants with `test`. */
export const passes = ({ constant }: Expression, test: (value: number) => boolean): boolean =>
  constant === undefined || constant.every((value) => !Number.isNaN(value) && test(value));

/** An index that the compiler does not refuse for being out of bounds. */
export const safeIndex = (index: Expression, of: Type, body: Body): Expression =>
  passes(index, (value) => value >= 0 && value < (partCount(of) ?? 2 ** 31)) ? index : body.bind(index);

/** The position of an operand that must become a run-time value for the operation to compile, or -1. */
function refusedOperand({ op, type }: Apply, args: readonly Expression[]): number {
  if (op === 'construct') return -1;
  const last = args.length - 1;
  return refusedPartner(op, type, args) ?? (args.every(({ constant }) => constant !== undefined) ? last : -1);
}

const check = (args: readonly Expression[], position: number, test: (value: number) => boolean): number | undefined =>
  passes(args[position] as Expression, test) ? undefined : position;

const checkPair = (
  args: readonly Expression[],
  position: number,
  test: (first: number, second: number) => boolean,
): number | undefined =>
  check(args, position + 1, (second) => passes(args[position] as Expression, (first) => test(first, second)));

/** As `refusedOperand`, where one or two constants are enough to be refused. */
function refusedPartner(op: Operator, type: Type, args: readonly Expression[]): number | undefined {
  if (op === 'div' || op === 'rem') return check(args, 1, (divisor) => divisor !== 0);
  if (op === 'shl' || op === 'shr') return check(args, 1, (count) => count < 32);
  if (op === 'ldexp') return check(args, 1, (exponent) => exponent <= (scalarIn(type) === 'f16' ? 16 : 128));
  if (op === 'clamp') return checkPair(args, 1, (low, high) => low <= high);
  if (op === 'smoothstep') return checkPair(args, 0, (low, high) => low < high);
  if (op === 'extractBits' || op === 'insertBits')
    return checkPair(args, args.length - 2, (offset, count) => offset + count <= 32);
  return undefined;
}

/** The operands, with one bound to a name if the compiler would refuse it as a constant. */
export function safeOperands(statement: Apply, body: Body): Expression[] {
  const args = statement.args.map(body.use);
  const refused = refusedOperand(statement, args);
  return args.map((arg, i) => (i === refused ? body.bind(arg) : arg));
}

export const printApply = (statement: Apply, body: Body, rule = rules[statement.op] ?? builtin): Expression =>
  rule(safeOperands(statement, body) as unknown as Operands, statement, body);
