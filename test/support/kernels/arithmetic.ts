/** Random uses of every pure operator, with float operands moved into the domain where WGSL defines the result. */
import { builtinTypes } from '../../../src/ir/operations/effects.js';
import { resultType, signatures, type Operator } from '../../../src/ir/operations/operators.js';
import type { Id } from '../../../src/ir/statement.js';
import * as T from '../../../src/types/inspect.js';
import { floatTypes } from '../../../src/types/scalars.js';
import { byteSize } from '../../../src/types/layout.js';
import type { Float, Numeric, Type } from '../../../src/types/type.js';
import { isFloat, range, type Writer } from './writer.js';

const overloads = new Map<Operator, { args: Type[]; type: Type }[]>();

function overloadsOf(op: Operator) {
  if (!overloads.has(op)) {
    const types = T.numericTypes();
    const isCast = op === 'convert' || op === 'bitcast';
    const found = types.flatMap((a) =>
      (isCast
        ? types.map((to) => [[a], to] as const)
        : [
            [a],
            [a, 'u32', 'u32'],
            [a, a, 'u32', 'u32'],
            ...types.flatMap((b) => [
              [a, b],
              [a, a, b],
            ]),
          ].map((args) => [args] as const)
      ).map(([args, to]) => ({ args: args as Type[], type: resultType(op, args as Type[], to)! })),
    );
    overloads.set(
      op,
      found.filter(({ type }) => type !== undefined),
    );
  }
  return overloads.get(op)!;
}

const words = (list: string) => new Set(list.split(' '));

/** With tame operands, these give the same floats on every device. */
const exact = words(
  'add sub mul neg select abs sign min max clamp ceil floor round trunc fract saturate fma step modfFract modfWhole ' +
    'dot cross transpose quantizeToF16',
);

const positive = (w: Writer, x: Id) => w.op('add', w.apply('abs', x), 0.5);
const small = (w: Writer, x: Id) => w.op('mul', x, 0.125);
const fields = { f32: [0x807fffff, 0x3f800000], f16: [0x83ff83ff, 0x3c003c00], bf16: [0x807f807f, 0x3f803f80] };
/** Sets the exponent of each float in these bits, so that it is from 1 to 2 in size. */
const normal = (w: Writer, bits: Id, float: Float) => w.op('or', w.op('and', bits, fields[float][0]), fields[float][1]);

function inDomain(w: Writer, op: Operator, args: Id[], result: Type): Id[] {
  const [a, b, c] = args as [Id, Id, Id];
  const from = w.typeOf(a);
  if (op === 'unpack2x16float') return [normal(w, a, 'f16')];
  if (op === 'bitcast' && isFloat(result) && from !== result) {
    const bits = isFloat(from) ? w.any(byteSize(result) === 4 ? 'u32' : 'vec2<u32>') : a;
    return [normal(w, bits, T.scalarIn(result) as Float)];
  }
  if (
    op === 'convert' &&
    !isFloat(from) &&
    T.scalarOf(result as Numeric) === 'f16' &&
    T.scalarOf(from as Numeric) !== 'bool'
  )
    return [w.op('rem', a, 5000)];
  if (op === 'extractBits' || op === 'insertBits')
    return args.map((arg, i) => (i >= args.length - 2 && w.chance(0.7) ? w.op('rem', arg, 36) : arg));
  if (!isFloat(from)) return args;
  if (words('log log2 sqrt inverseSqrt normalize bitcast pack2x16float frexpFract frexpExp').has(op))
    return [positive(w, a)];
  if (words('acos asin atanh sin cos tan').has(op)) return [small(w, a)];
  // Halfway between two codes, devices round either way.
  if (op.endsWith('norm')) return [w.op('add', w.op('mul', a, 0.25), 1 / 64)];
  if (op === 'acosh') return [w.op('add', positive(w, a), 1)];
  if (op === 'div' || op === 'rem') return [a, positive(w, b)];
  if (op === 'pow') return [positive(w, a), b];
  if (op === 'atan2') return [positive(w, a), w.op('add', b, 0.25)];
  if (op === 'ldexp') return [a, w.op('rem', b, 6)];
  if (op === 'clamp') return [a, w.apply('min', b, c), w.apply('max', b, c)];
  if (op === 'smoothstep') return [a, w.apply('add', a, positive(w, b)), c];
  return op === 'refract' ? [small(w, a), small(w, b), small(w, positive(w, c))] : args;
}

const operators = (Object.keys(signatures) as Operator[]).filter((op) => op !== 'construct' && op !== 'index');

export function operator(w: Writer) {
  const op = w.chance(0.15) ? w.pick(['convert', 'bitcast', 'mul', 'select', 'div', 'shr']) : w.pick(operators);
  const { args, type } = w.pick(overloadsOf(op));
  const operands = inDomain(
    w,
    op,
    args.map((arg) => w.any(arg)),
    type,
  );
  const value = w.node({ kind: 'apply', op, args: operands, type });
  if (!isFloat(type) || exact.has(op)) w.yieldExact(value);
  else w.yieldInexact(value);
}

const addressOperators = [
  'add',
  'add',
  'sub',
  'mul',
  'div',
  'rem',
  'and',
  'or',
  'xor',
  'min',
  'max',
  'shl',
  'shr',
] as const;

export const comparison = (w: Writer, type: Type = w.pick(['u32', 'u32', 'i32'])) =>
  w.apply(w.pick(['lt', 'le', 'gt', 'ge', 'eq', 'ne']), w.any(type), w.any(type));

/** Chains of the integer arithmetic that addresses are made of, which folding and range analysis feed on. */
export function addressing(w: Writer) {
  const type = w.pick(['u32', 'u32', 'i32']);
  let value = w.chance(0.4) ? w.convert(type, w.builtin('localIndex')) : w.any(type);
  for (let links = 1 + w.roll(5); links > 0; links--) {
    const op = w.pick(addressOperators);
    const rightType = op.startsWith('sh') ? 'u32' : type;
    const right = w.chance(0.6) ? w.constant(rightType, w.scalarValue(rightType)) : w.any(rightType);
    value = w.keep(rightType === type && w.chance(0.2) ? w.apply(op, right, value) : w.apply(op, value, right));
    if (w.chance(0.25))
      value = w.keep(w.apply(w.pick(type === 'i32' ? ['abs', 'neg', 'sign', 'not'] : ['not']), value));
    if (w.chance(0.1)) w.observe(w.op(w.pick(['lt', 'ge']), value, w.pick([0, 2 ** 31 - 1])));
    if (w.chance(0.15)) value = w.apply('select', value, w.any(type), w.keep(comparison(w)));
  }
  w.yield(value);
}

/** Nested minima and maxima of negations and sums, which a compiler merges into instructions of three operands. */
export function extremes(w: Writer) {
  const type = w.pick(['i32', 'i32', 'u32']);
  const operand = (): Id =>
    w.pick([
      () => w.any(type),
      () => w.apply('sub', w.constant(type, 0), w.any(type)),
      () => w.apply(w.pick(['add', 'sub']), w.any(type), w.any(type)),
      () => w.apply(w.pick(['abs', 'not']), w.any(type)),
      () => w.constant(type, w.pick([0, 7])),
    ])();
  const usual = w.pick(['min', 'max']);
  let value = operand();
  for (let links = 2 + w.roll(2); links > 0; links--) {
    const pair = w.chance(0.5) ? [value, operand()] : [operand(), value];
    value = w.apply(w.chance(0.8) ? usual : w.pick(['min', 'max']), ...pair);
  }
  w.yield(value);
}

/** Masks as kernels use them: some values are infinite, and go through steps that make no NaN of them. */
export function infinities(w: Writer) {
  const scalar = w.pick(['f32', 'f32', 'f16', 'bf16']);
  const type = T.numericOf(scalar, w.pick([1, 1, 2, 4]));
  const sign = w.pick([-1, -1, 1]);
  const bits = () => w.op('or', w.op('and', w.any('u32'), 2 ** 31), 0x7f800000);
  const loaded = () => w.convert(scalar, w.bitcast('f32', bits()));
  const splat = (one: Id) => (type === scalar ? one : w.construct(type, [one]));
  const infinite = splat(w.chance(0.6) ? w.constant(scalar, sign * Infinity) : loaded());
  let value = w.chance(0.15) ? infinite : w.apply('select', w.any(type), infinite, w.any('bool'));
  const steps: ((x: Id) => Id)[] = [
    (x) => w.apply(w.pick(['neg', 'abs', 'floor', 'sign', 'saturate']), x),
    (x) => w.apply(w.pick(['min', 'max']), x, w.chance(0.3) ? infinite : w.any(type)),
    (x) => w.apply(w.pick(['add', 'sub']), x, w.any(type)),
    (x) => w.op('mul', x, w.pick([2, -1])),
    (x) => w.load(w.variable(type, x)),
    (x) => w.convert(type, w.convert(T.withScalar(type, w.pick(floatTypes.filter((other) => other !== scalar))), x)),
  ];
  for (let count = w.roll(4); count > 0; count--) value = w.pick(steps)(value);
  w.observe(w.apply(w.pick(['eq', 'ne', 'lt', 'le', 'gt', 'ge']), value, w.chance(0.5) ? infinite : w.any(type)));
  w.yieldExact(w.op('max', w.op('min', value, 4), -4));
  if (w.chance(0.4)) w.yieldInexact(w.apply(w.pick(['exp', 'exp2', 'tanh']), w.op('min', value, 0)));
}

export function builtin(w: Writer) {
  const names = Object.keys(builtinTypes).filter((name) => w.usesSubgroups || !/^(lane|subgroup)/.test(name));
  const value = w.yield(w.builtin(w.pick(names) as 'localId'));
  if (w.typeOf(value) !== 'u32') w.keep(w.member(value, w.roll(3)));
}

/** Builds a value of any type, and takes it apart again. */
export function composite(w: Writer) {
  const type = w.randomType(false);
  let value = w.chance(0.1) ? w.construct(type) : w.any(type);
  if (T.isVector(type) && T.partCount(type)! > 2 && w.chance(0.5)) {
    const scalar = T.scalarOf(type);
    const rest = range(T.partCount(type)! - 2).map(() => w.any(scalar));
    value = w.construct(type, [...rest, w.any(T.numericOf(scalar, 2))]);
  }
  for (let count; (count = T.partCount(w.typeOf(w.keep(value)))!) > 0 && w.chance(0.8);)
    value =
      T.isStruct(w.typeOf(value)) || w.chance(0.4)
        ? w.member(value, w.roll(count))
        : w.apply('index', value, w.below(count));
  w.yield(value);
}
