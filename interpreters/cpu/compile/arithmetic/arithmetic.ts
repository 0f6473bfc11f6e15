/**
 * Pure statements. An instruction computes the whole span from the first active invocation to the last, without
 * asking which are active: a value is never seen by an invocation that was parked when it was made.
 */
import { meaningOf, type Primitive, type ScalarValue } from '../../../../src/ir/meaning/primitives.js';
import { type ScalarBuilder, scalarise } from '../../../../src/ir/meaning/scalarise.js';
import type { Apply } from '../../../../src/ir/statement.js';
import { isHalf, isWord } from '../../../../src/types/scalars.js';
import type { Scalar } from '../../../../src/types/type.js';
import { blurred, undecided } from '../../machine/shadows.js';
import { annotate } from './annotate.js';
import { type Assembler, Register } from '../assembler.js';
import { type Compilers, type Context, type Value, viewOf } from '../context.js';
import { admitting, otherForm } from './other-forms.js';
import { pickPart } from '../memory/locals.js';
import { anyNonFinite, type Loop, loopOf } from '../control/loops.js';
import { type Operation, operationOf } from './operation.js';

const generalLoop =
  ({ meaning, views }: Operation): Loop =>
  (heap, low, high, to, a, aSpread, b, bSpread, c, cSpread) => {
    const first = heap.view(views[0]);
    const second = heap.view(views[1]);
    const third = heap.view(views[2]);
    const out = heap.view(views[3]);
    for (let i = low; i < high; i++)
      out[to + i] = meaning(
        first[a + (i & aSpread)] as number,
        second[b + (i & bSpread)] as number,
        third[c + (i & cSpread)] as number,
      );
  };

/** A primitive over registers; neither type is u64. `site` is blamed if it overflows. */
export function compute(
  assembler: Assembler,
  op: Primitive,
  type: Scalar,
  operands: Value,
  resultType = type,
  site = 0,
): Register {
  const target = new Register();
  const zero = assembler.constant(0);
  const operation = operationOf(op, type, resultType);
  const loop = loopOf(op, type, resultType) ?? generalLoop(operation);
  const { overflows } = operation;
  const rounds = operation.rule !== undefined;
  assembler.emit([...operands, target], () => {
    const to = target.slot;
    const a = (operands[0] ?? zero).slot;
    const b = (operands[1] ?? zero).slot;
    const c = (operands[2] ?? zero).slot;
    return (group) => {
      const { registers: heap, lanes, dispatch } = group;
      const aSpread = heap.spread(a);
      const bSpread = heap.spread(b);
      const cSpread = heap.spread(c);
      const spread = aSpread | bSpread | cSpread;
      const start = heap.open(to, spread);
      const low = lanes.low & spread;
      const high = spread === 0 ? 1 : lanes.high;
      const finite = loop(
        heap,
        low,
        high,
        start,
        heap.start(a),
        aSpread,
        heap.start(b),
        bSpread,
        heap.start(c),
        cSpread,
      );
      if (!dispatch.checks) return;
      if (rounds) dispatch.roundings += high - low;
      const shadowed = heap.hasShadows(a) || heap.hasShadows(b) || heap.hasShadows(c);
      if (
        shadowed ||
        (rounds && dispatch.bounded) ||
        (overflows && finite !== true && anyNonFinite(heap.ints, start + low, start + high))
      )
        annotate(group, operation, site, to, a, b, c);
    };
  });
  return target;
}

/** A primitive that takes or gives a u64. The rest are integers, and the radius of a float's bits is not followed. */
function computeLong(
  assembler: Assembler,
  op: Primitive,
  type: Scalar,
  operands: readonly Value[],
  resultType: Scalar,
): Value {
  const meaning = meaningOf(op, type, resultType);
  const target = resultType === 'u64' ? [new Register(), new Register()] : [new Register()];
  const sources = operands.flat();
  assembler.emit([...sources, ...target], () => ({ registers, lanes }) => {
    const spread = sources.reduce((any, { slot }) => any | registers.spread(slot), 0);
    for (const { slot } of target) registers.open(slot, spread);
    for (const lane of lanes.list.subarray(0, spread === 0 ? 1 : lanes.count)) {
      const [a = 0, b = 0, c = 0] = operands.map((value): ScalarValue => {
        const [low = 0, high] = value.map(({ slot }) => registers.word(slot, lane));
        return high === undefined ? low : (BigInt(high) << 32n) | BigInt(low);
      });
      const bits = BigInt(meaning(a, b, c));
      const shadows = sources.map(({ slot }) => registers.shadow(slot, lane));
      const taint = blurred(Math.min(...shadows.map((shadow) => (shadow > 0 ? undecided : shadow))));
      target.forEach(({ slot }, word) => {
        registers.words[registers.cell(slot, lane)] = Number(BigInt.asUintN(32, bits >> BigInt(32 * word)));
        registers.setShadow(slot, lane, taint);
      });
    }
  });
  return target;
}

function constantOf(assembler: Assembler, type: Scalar, value: ScalarValue): Value {
  if (type === 'u64')
    return [0n, 32n].map((shift) => assembler.constant(Number((BigInt(value) >> shift) & 0xffffffffn)));
  return [viewOf(type) === 'floats' ? assembler.floatConstant(Number(value)) : assembler.constant(Number(value))];
}

/** Whether a register holds the operand and the result alike. */
const keepsBits = (op: Primitive, from: Scalar, to: Scalar): boolean =>
  op === 'bitcast'
    ? !isHalf(from) && !isHalf(to)
    : op === 'convert' && ((isWord(from) && isWord(to)) || (isHalf(from) && to === 'f32'));

/** `flat`, which is several times slower. */
const joined = (values: readonly Value[]): Value => ([] as Register[]).concat(...values);

function builderFor(assembler: Assembler, statement: Apply): ScalarBuilder<Value> {
  let site: number | undefined;
  return {
    constant: (type, value) => constantOf(assembler, type, value),
    primitive(op, type, args, resultType) {
      if (op === 'select') {
        const [ifFalse = [], ifTrue = [], condition = []] = args;
        const word = type === 'u64' ? 'u32' : type;
        return ifFalse.map((low, i) => compute(assembler, op, word, [low, ifTrue[i] as Register, ...condition]));
      }
      if (type === 'u64' || resultType === 'u64') return computeLong(assembler, op, type, args, resultType);
      if (keepsBits(op, type, resultType)) return [reinterpret(assembler, op, type, args[0]?.[0] as Register)];
      if (viewOf(resultType) === 'floats' || viewOf(type) === 'floats')
        site ??= assembler.site(statement, statement.op);
      return [compute(assembler, op, type, joined(args), resultType, site)];
    },
  };
}

/** The same bits as another type. Only a float's bound cannot come along unchanged. */
function reinterpret(assembler: Assembler, op: Primitive, from: Scalar, source: Register): Register {
  if (viewOf(from) !== 'floats') return source;
  const target = new Register();
  const operation = operationOf(op, from, op === 'bitcast' ? 'u32' : 'f32');
  const zero = assembler.constant(0);
  assembler.emit([source, target], () => (group) => {
    group.registers.move(target.slot, source.slot, group.lanes);
    if (group.dispatch.bounded) annotate(group, operation, 0, target.slot, source.slot, zero.slot, zero.slot);
  });
  return target;
}

function apply(statement: Apply, context: Context): Value {
  const { op, type } = statement;
  const args = statement.args.map((id) => context.value(id));
  if (op === 'index') return pickPart(statement, context);
  if (op === 'construct') {
    const given = args.flat();
    return context.zeros(type).map((zero, i) => given[i] ?? given[0] ?? zero);
  }
  const types = statement.args.map((id) => context.typeOf(id));
  const scalars = args.map((value, i) => (types[i] === 'u64' ? [value] : value.map((register) => [register])));
  const builder = builderFor(context.assembler, statement);
  const value = joined(scalarise(op, types, type, scalars, builder));
  const other = otherForm(op, types, type, scalars, builder)?.flat();
  return other === undefined ? value : value.map((own, i) => admitting(context.assembler, own, other[i] as Register));
}

export const pureStatements: Compilers<'constant' | 'apply' | 'member'> = {
  constant: ({ id, type, value }, context) => context.define(id, constantOf(context.assembler, type, value)),
  apply: (statement, context) => context.define(statement.id, apply(statement, context)),
  member({ id, type, of, index }, context) {
    const start = context.startOf(context.typeOf(of), index);
    context.define(id, context.value(of).slice(start, start + context.widthOf(type)));
  },
};
