/** u64 becomes vec2<u32>, low word first, which has the same layout. Its arithmetic becomes small functions. */
import { remembered } from '../../../ir/cached.js';
import type { FunctionDefinition, Kernel } from '../../../ir/kernel.js';
import type { Operator } from '../../../ir/operations/operators.js';
import type { Apply, Id } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import type { Emitter } from '../../emitter.js';
import { rewrite } from '../../rewrite.js';
import { mentions } from '../search.js';
import { mapTypes, typeMapper, vectorOf, withU32 } from '../toolkit.js';

const PAIR = 'vec2<u32>';

const split = (value: number | bigint): number[] => [Number(BigInt(value) & 0xffffffffn), Number(BigInt(value) >> 32n)];

type Functions = Map<Operator, FunctionDefinition>;

/** Applies an operator to two operands, the first of them a pair. */
type Wide = (op: Operator, a: Id, b: Id) => Id;

/** The high word of the product of two words, from their halves. */
function highProduct(emit: Emitter, a: Id, b: Id): Id {
  const [low, high] = [(word: Id) => withU32(emit, 'and', word, 0xffff), (word: Id) => withU32(emit, 'shr', word, 16)];
  const multiplyAdd = (x: Id, y: Id, addend: Id): Id => emit.apply('add', emit.apply('mul', x, y), addend);
  const first = multiplyAdd(high(a), low(b), high(emit.apply('mul', low(a), low(b))));
  const second = multiplyAdd(low(a), high(b), low(first));
  return emit.apply('add', multiplyAdd(high(a), high(b), high(first)), high(second));
}

/** Long division, a bit at a time. As with words, a zero divisor counts as 1. */
function divide(emit: Emitter, wide: Wide, dividend: Id, given: Id, wanted: 'div' | 'rem'): Id {
  const one = vectorOf(emit, 1, 0);
  const divisor = wide('max', given, one);
  // The quotient's bits come in at the bottom as the dividend's leave at the top.
  const [bits, rest] = [emit.variable(PAIR, dividend, 'bits'), emit.variable(PAIR, undefined, 'rest')];
  emit.for(emit.u32(0), emit.u32(64), () => {
    const [oldBits, oldRest] = [emit.load(bits), emit.load(rest)];
    const doubled = emit.apply('or', wide('add', oldRest, oldRest), wide('shr', oldBits, emit.u32(63)));
    const fits = wide('ge', doubled, divisor);
    const shifted = wide('add', oldBits, oldBits);
    emit.store(rest, emit.apply('select', doubled, wide('sub', doubled, divisor), fits));
    emit.store(bits, emit.apply('select', shifted, emit.apply('or', shifted, one), fits));
  });
  return emit.load(wanted === 'div' ? bits : rest);
}

function shift(emit: Emitter, op: 'shl' | 'shr', value: Id, count: Id): Id {
  const [from, to] = (op === 'shl' ? [0, 1] : [1, 0]).map((i) => emit.member(value, i)) as [Id, Id];
  const pair = (first: Id, second: Id): Id => emit.construct(PAIR, op === 'shl' ? [first, second] : [second, first]);
  const back = op === 'shl' ? 'shr' : 'shl';
  // In two steps, since a shift by 32 would be one by 0.
  const crossing = emit.apply(back, withU32(emit, back, from, 1), emit.apply('not', count));
  const moved = emit.apply(op, from, count);
  const near = pair(moved, emit.apply('or', emit.apply(op, to, count), crossing));
  return emit.apply('select', near, pair(emit.u32(0), moved), withU32(emit, 'ne', withU32(emit, 'and', count, 32), 0));
}

function define(emit: Emitter, wide: Wide, op: Operator, a: Id, b: Id): Id {
  if (op === 'shl' || op === 'shr') return shift(emit, op, a, b);
  if (op === 'div' || op === 'rem') return divide(emit, wide, a, b, op);
  const [aLow, aHigh, bLow, bHigh] = [emit.member(a, 0), emit.member(a, 1), emit.member(b, 0), emit.member(b, 1)];
  if (op === 'lt') {
    const byLow = emit.apply('and', emit.apply('eq', aHigh, bHigh), emit.apply('lt', aLow, bLow));
    return emit.apply('or', emit.apply('lt', aHigh, bHigh), byLow);
  }
  const low = emit.apply(op, aLow, bLow);
  if (op === 'mul') {
    const crossed = emit.apply('add', emit.apply('mul', aLow, bHigh), emit.apply('mul', aHigh, bLow));
    return emit.construct(PAIR, [low, emit.apply('add', crossed, highProduct(emit, aLow, bLow))]);
  }
  const carry = emit.convert('u32', op === 'add' ? emit.apply('lt', low, aLow) : emit.apply('lt', aLow, bLow));
  return emit.construct(PAIR, [low, emit.apply(op, emit.apply(op, aHigh, bHigh), carry)]);
}

/** Undefined for an operator that means the same on pairs. */
function lowered(emit: Emitter, functions: Functions, op: Operator, a: Id, b: Id): Id | undefined {
  const wide: Wide = (...operation) => lowered(emit, functions, ...operation) as Id;
  if (op === 'eq' || op === 'ne') return emit.apply(op === 'eq' ? 'all' : 'any', emit.apply(op, a, b));
  if (op === 'gt') return wide('lt', b, a);
  if (op === 'le' || op === 'ge') return emit.apply('not', wide(op === 'le' ? 'gt' : 'lt', a, b));
  if (op === 'min' || op === 'max') return emit.apply('select', b, a, wide(op === 'min' ? 'lt' : 'gt', a, b));
  if (!['add', 'sub', 'mul', 'div', 'rem', 'lt', 'shl', 'shr'].includes(op)) return undefined;
  const make = (): FunctionDefinition =>
    emit.function(`${op}_u64`, [PAIR, emit.typeOf(b)], (...args) => define(emit, wide, op, ...(args as [Id, Id])));
  return emit.call(remembered(functions, op, make), a, b);
}

export function lowerU64(kernel: Kernel): Kernel {
  if (!mentions(kernel, (type) => type === 'u64')) return kernel;
  const { definitions, types } = symbolsOf(kernel);
  const wordsOf = (value: number | bigint): number[] => (typeof value === 'bigint' ? split(value) : [value]);
  const globals = kernel.globals.map((global) =>
    global.space === 'constant' ? { ...global, values: global.values.flatMap(wordsOf) } : global,
  );
  const functions: Functions = new Map();
  const map = typeMapper((type) => (type === 'u64' ? PAIR : type));
  return rewrite(mapTypes({ ...kernel, globals }, map), (statement, emit) => {
    if (statement.kind === 'constant' && types.get(statement.id) === 'u64')
      return vectorOf(emit, ...split(statement.value));
    if (statement.kind !== 'apply') return undefined;
    const [a, b] = statement.args as [Id, Id];
    const fromWide = types.get((definitions.get(statement.id) as Apply).args[0] ?? -1) === 'u64';
    const toWide = types.get(statement.id) === 'u64';
    if (statement.op === 'convert' && fromWide !== toWide)
      return fromWide ? emit.member(a, 0) : emit.construct(PAIR, [a, emit.u32(0)]);
    return fromWide ? lowered(emit, functions, statement.op, a, b) : undefined;
  });
}
