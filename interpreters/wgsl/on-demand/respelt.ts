/**
 * The operators that WGSL has in another form, or that a compiler lacks or gets wrong. A cure for a wrong result reaches
 * a user's text through deviations.ts. A simple page never loads this.
 */
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { cached } from '../../../src/ir/cached.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Operator } from '../../../src/ir/operations/operators.js';
import type { Apply, Id } from '../../../src/ir/statement.js';
import { isMatrix, scalarIn, withScalar } from '../../../src/types/inspect.js';
import type { Numeric } from '../../../src/types/type.js';
import type { Body } from '../body.js';
import { atom, call, part, type Expression } from '../expression.js';
import { helper } from './full-module.js';
import { isInteger, printApply, type Rule, safeOperands } from '../operators.js';

const memberOf =
  (name: 'modf' | 'frexp', member: string): Rule =>
  (args) =>
    part(call(name, args), member);

/** Drivers divide one exponential by another, which gives NaN where the answer has long been 1 or -1. */
const tanh: Rule = (args, { type }, { module }) => {
  const [name, limit] = [module.type(type), scalarIn(type) === 'f16' ? 5 : 10];
  const isFlat = `(x < ${name}(-${limit})) | (x > ${name}(${limit}))`;
  return call(helper(module, `tanh_${name}`, type, type, `select(tanh(x), sign(x), ${isFlat})`), args);
};

/**
 * A signed minimum or maximum. NVIDIA's compiler merges two of them into one instruction and loses the negation of an
 * operand, so they are compared as unsigned numbers with the top bit flipped. One with a literal is not at risk.
 */
const extreme =
  (op: 'min' | 'max'): Rule =>
  (args, { type }, { module }) => {
    if (scalarIn(type) !== 'i32' || args.some(({ constant }) => constant !== undefined)) return call(op, args);
    const [name, word] = [module.type(type), module.type(withScalar(type as Numeric, 'u32'))];
    const flipped = (text: string): string => `${text} ^ ${word}(0x80000000)`;
    const body = `${name}(${flipped(`${op}(${flipped(`${word}(x)`)}, ${flipped(`${word}(y)`)})`)})`;
    return call(helper(module, `${op}_${name}`, type, type, body, ['x', 'y']), args);
  };

const clamp: Rule = (args, statement, body) =>
  scalarIn(statement.type) === 'i32' && args.slice(1).some(({ constant }) => constant === undefined)
    ? extreme('min')([extreme('max')([args[0], args[1]], statement, body), args[2] as Expression], statement, body)
    : call('clamp', args);

export const hasInfinity = /* @__PURE__ */ cached((kernel: Kernel) =>
  [...symbolsOf(kernel).definitions.values()].some(
    (each) => each.kind === 'constant' && Math.abs(Number(each.value)) === Infinity,
  ),
);

/**
 * Both cases are unsigned minima. NVIDIA takes an i32's `abs` for a maximum, and merges it as above. lavapipe overlooks a
 * constant infinity when it infers a float's sign, and then drops `abs`, or a mask that does the same, or negates.
 */
const abs: Rule = (args, { type }, { module }) => {
  if (isInteger(type) ? scalarIn(type) === 'u32' : !hasInfinity(module.kernel)) return call('abs', args);
  const [name, float, word] = [type, withScalar(type as Numeric, 'f32'), withScalar(type as Numeric, 'u32')].map(
    (each) => module.type(each),
  );
  const bits = `bitcast<${word}>(${float}(x))`;
  const least = isInteger(type)
    ? `min(${word}(x), ${word}(-x))`
    : `bitcast<${float}>(min(${bits}, ${bits} ^ ${word}(0x80000000)))`;
  return call(helper(module, `abs_${name}`, type, type, `${name}(${least})`), args);
};

/** Whether it ends a conversion to f16 and back, which drivers take for no change at all. */
function isRoundTrip({ op, type, args }: Apply, kernel: Kernel): boolean {
  if (op !== 'convert' || scalarIn(type) !== 'f32' || isMatrix(type)) return false;
  const source = symbolsOf(kernel).definitions.get(args[0] as Id);
  return source?.kind === 'apply' && source.op === 'convert' && scalarIn(source.type) === 'f16';
}

const respelt = {
  abs,
  min: extreme('min'),
  max: extreme('max'),
  clamp,
  tanh,
  frexpFract: memberOf('frexp', '.fract'),
  frexpExp: memberOf('frexp', '.exp'),
  modfFract: memberOf('modf', '.fract'),
  modfWhole: memberOf('modf', '.whole'),
};

export type Respelt = keyof typeof respelt;

const rules: Partial<Record<Operator, Rule>> = respelt;

export function printAnyApply(statement: Apply, body: Body): Expression {
  const { op, type, args } = statement;
  const { module } = body;
  const from = args.length === 1 ? module.typeOf(args[0] as Id) : undefined;
  const ends = [scalarIn(from), scalarIn(type)];
  if (!ends.includes('f16')) return printApply(statement, body, rules[op]);
  const widened = (): Expression =>
    call(module.type(withScalar(from as Numeric, 'f32')), safeOperands(statement, body));
  // naga has no `saturate` or `frexp` of f16, and no conversion between it and bool. Through f32 they are exact.
  if (op === 'saturate')
    return call('clamp', [
      ...safeOperands(statement, body),
      ...[0, 1].map((end) => atom(`${module.type(type)}(${end})`)),
    ]);
  if (op === 'frexpExp') return part(call('frexp', [widened()]), '.exp');
  if (op === 'frexpFract') return call(module.type(type), [part(call('frexp', [widened()]), '.fract')]);
  if (op === 'convert' && ends.includes('bool')) return call(module.type(type), [widened()]);
  const result = printApply(statement, body, rules[op]);
  return isRoundTrip(statement, module.kernel) ? call('quantizeToF16', [result]) : result;
}
