/** Operations over the active invocations of each subgroup. A value taken from an absent lane is tainted. */
import type { SubgroupOperator } from '../../../src/ir/operations/subgroup-operators.js';
import type { Primitive } from '../../../src/ir/meaning/primitives.js';
import type { Subgroup } from '../../../src/ir/statement.js';
import { scalarOf } from '../../../src/types/inspect.js';
import type { Numeric } from '../../../src/types/type.js';
import { blurred, Estimate, taintOf } from '../machine/shadows.js';
import { compute } from './arithmetic/arithmetic.js';
import { Register } from './assembler.js';
import { type Compilers, type Context, type Value, viewOf } from './context.js';
import { operationOf } from './arithmetic/operation.js';

type Extent = 'all' | 'inclusive' | 'exclusive';
type Compile = (statement: Subgroup, context: Context) => Value;

const [total, term] = [new Estimate(), new Estimate()];

/** Each invocation gets the fold of all lanes, of those up to its own, or of those before it. */
function foldLanes(context: Context, statement: Subgroup, source: Register, op: Primitive, extent: Extent): Register {
  const scalar = scalarOf(statement.type as Numeric);
  if (scalar === 'bf16') {
    // It is folded in f32, and rounded once.
    const wide = compute(context.assembler, 'convert', scalar, [source], 'f32');
    const folded = foldLanes(context, { ...statement, type: 'f32' }, wide, op, extent);
    const site = context.assembler.site(statement, `subgroup ${statement.op}`);
    return compute(context.assembler, 'convert', 'f32', [folded], scalar, site);
  }
  const view = viewOf(scalar);
  const operation = operationOf(op, scalar);
  const site = context.assembler.site(statement, `subgroup ${statement.op}`);
  const target = new Register();
  context.assembler.emit([source, target], () => ({ registers, lanes, dispatch }) => {
    const { list } = lanes;
    registers.open(target.slot);
    lanes.eachSubgroup(context.subgroupSize, (from, to) => {
      total.set(op === 'mul' ? 1 : 0);
      for (let k = from; k < to; k++) {
        const lane = list[k] as number;
        if (extent === 'exclusive') registers.write(target.slot, lane, view, total);
        registers.read(source.slot, lane, view, term);
        if (k === from) total.copy(term);
        else operation.accumulate(dispatch, site, total, term);
        if (extent === 'inclusive') registers.write(target.slot, lane, view, total);
      }
      if (extent === 'all')
        for (let k = from; k < to; k++) registers.write(target.slot, list[k] as number, view, total);
    });
  });
  return target;
}

const fold =
  (op: Primitive, extent: Extent = 'all'): Compile =>
  (statement, context) =>
    context.value(statement.args[0] as number).map((source) => foldLanes(context, statement, source, op, extent));

/** `pick` gives the lane to read from an invocation's own lane, its second operand, and the first active lane. */
type Pick = (lane: number, operand: number, firstActive: number) => number;

function takeFrom(context: Context, statement: Subgroup, sources: Value, pick: Pick): Value {
  const { assembler, subgroupSize } = context;
  const [, selector] = statement.args;
  const operand = selector === undefined ? assembler.constant(0) : context.scalar(selector);
  const site = assembler.site(statement, statement.op, true);
  return sources.map((source) => {
    const target = new Register();
    assembler.emit([source, operand, target], () => ({ registers, lanes, dispatch }) => {
      const start = registers.open(target.slot);
      lanes.eachSubgroup(subgroupSize, (from, to, first) => {
        const firstActive = (lanes.list[from] as number) - first;
        for (let k = from; k < to; k++) {
          const lane = lanes.list[k] as number;
          const other = pick(lane - first, registers.word(operand.slot, lane), firstActive);
          if (other >= 0 && other < subgroupSize && lanes.isActive(first + other))
            registers.moveLane(target.slot, lane, source.slot, first + other);
          else {
            registers.ints[start + lane] = 0;
            if (dispatch.checks) registers.setShadow(target.slot, lane, taintOf('inactive-lane', site, other));
          }
          const doubt = blurred(registers.shadow(operand.slot, lane));
          if (doubt < 0) registers.setShadow(target.slot, lane, doubt);
        }
      });
    });
    return target;
  });
}

const shuffle =
  (pick: Pick): Compile =>
  (statement, context) =>
    takeFrom(context, statement, context.value(statement.args[0] as number), pick);

function laneNumbers({ assembler, subgroupSize }: Context, value: (lane: number) => number): Register {
  const target = new Register();
  assembler.emit([target], () => ({ registers, lanes }) => {
    const start = registers.open(target.slot);
    for (let lane = lanes.low; lane < lanes.high; lane++) registers.ints[start + lane] = value(lane % subgroupSize);
  });
  return target;
}

const elect: Compile = (statement, context) => {
  const own = laneNumbers(context, (lane) => lane);
  const first = takeFrom(context, statement, [own], (_lane, _operand, firstActive) => firstActive);
  return [compute(context.assembler, 'eq', 'u32', [own, ...first], 'bool')];
};

const ballot: Compile = (statement, context) => {
  const { assembler, subgroupSize } = context;
  const vote = context.scalar(statement.args[0] as number);
  return [0, 1, 2, 3].map((word) => {
    if (word * 32 >= subgroupSize) return assembler.constant(0);
    const bit = laneNumbers(context, (lane) => (lane >> 5 === word ? 1 << lane : 0));
    return foldLanes(context, statement, compute(assembler, 'mul', 'u32', [bit, vote]), 'or', 'all');
  });
};

const operators: Record<SubgroupOperator, Compile> = {
  elect,
  ballot,
  all: fold('and'),
  any: fold('or'),
  add: fold('add'),
  mul: fold('mul'),
  min: fold('min'),
  max: fold('max'),
  and: fold('and'),
  or: fold('or'),
  xor: fold('xor'),
  inclusiveAdd: fold('add', 'inclusive'),
  inclusiveMul: fold('mul', 'inclusive'),
  exclusiveAdd: fold('add', 'exclusive'),
  exclusiveMul: fold('mul', 'exclusive'),
  broadcastFirst: shuffle((_lane, _operand, firstActive) => firstActive),
  broadcast: shuffle((_, other) => other),
  shuffle: shuffle((_, other) => other),
  shuffleXor: shuffle((lane, mask) => lane ^ mask),
  shuffleUp: shuffle((lane, distance) => lane - distance),
  shuffleDown: shuffle((lane, distance) => lane + distance),
  quadBroadcast: shuffle((lane, other) => (other < 4 ? (lane & ~3) + other : -1)),
  quadSwapX: shuffle((lane) => lane ^ 1),
  quadSwapY: shuffle((lane) => lane ^ 2),
  quadSwapDiagonal: shuffle((lane) => lane ^ 3),
};

export const subgroupStatements: Compilers<'subgroup'> = {
  subgroup: (statement, context) => context.define(statement.id, operators[statement.op](statement, context)),
};
