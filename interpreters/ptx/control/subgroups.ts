/**
 * Subgroup operations over the lanes of `Flow.mask`. A whole warp gets the usual butterfly or ladder of shuffles.
 * Any other set of lanes gets a scan along the list of its members, so no value is ever read from an absent lane.
 */
import type { SubgroupOperator } from '../../../src/ir/operations/subgroup-operators.js';
import type { Primitive } from '../../../src/ir/meaning/primitives.js';
import type { Subgroup } from '../../../src/ir/statement.js';
import { scalarOf } from '../../../src/types/inspect.js';
import { isFloat, isHalf, isWord } from '../../../src/types/scalars.js';
import type { Numeric, Scalar } from '../../../src/types/type.js';
import type { Operand } from '../code.js';
import { wholeWarp } from './flow.js';
import type { Printer } from '../printer.js';
import { choose, inRegister, literal, nth, suffixes, type Value } from '../values.js';

const distances = [1, 2, 4, 8, 16];

type Rule = (printer: Printer, args: readonly Value[], type: Scalar) => Value;
type Mode = 'idx' | 'bfly' | 'up' | 'down';

function shuffle({ code, flow, scalars }: Printer, mode: Mode, type: Scalar, value: Operand, lane: Operand): Operand {
  const word = isHalf(type) ? scalars.primitive('bitcast', type, [value], 'u32') : inRegister(code, type, value);
  const moved = code.fresh('b32', `shfl.sync.${mode}.b32`, word, lane, mode === 'up' ? '0' : '31', flow.mask);
  return isHalf(type) ? scalars.primitive('bitcast', 'u32', [moved], type) : moved;
}

/** The highest lane in a mask, or -1. */
const lastOf = ({ code }: Printer, mask: Operand): Operand => code.pure('b32', 'bfind.u32', mask);

/** The nearest active lane below this one, or -1. */
const previousLane = (printer: Printer): Operand =>
  lastOf(printer, printer.code.pure('b32', 'and.b32', printer.flow.mask, printer.special('lanemask_lt')));

/** Whether a lane is not -1, and the lane to read: that one, or else this one. */
function sourceOf(printer: Printer, lane: Operand): [exists: Operand, source: Operand] {
  const exists = printer.code.pure('pred', 'setp.ge.s32', lane, '0');
  return [exists, choose(printer.code, 'u32', exists, lane, printer.special('laneid'))];
}

function inclusiveScan(printer: Printer, op: Primitive, type: Scalar, value: Operand): Operand {
  const { code, flow, scalars } = printer;
  const absorb = (total: Operand, earlier: Operand, exists: Operand): Operand =>
    choose(code, type, exists, scalars.primitive(op, type, [earlier, total]), total);
  if (flow.mask === wholeWarp)
    return distances.reduce((total, distance) => {
      const exists = code.pure('pred', 'setp.ge.u32', printer.special('laneid'), `${distance}`);
      return absorb(total, shuffle(printer, 'up', type, total, `${distance}`), exists);
    }, value);
  // Each round doubles how many active lanes back `link` points.
  let link = previousLane(printer);
  return distances.reduce((total) => {
    const [exists, source] = sourceOf(printer, link);
    link = shuffle(printer, 'idx', 'u32', link, source);
    return absorb(total, shuffle(printer, 'idx', type, total, source), exists);
  }, value);
}

const each =
  (operate: (printer: Printer, type: Scalar, value: Operand, lane: Operand) => Operand): Rule =>
  (printer, [values = [], [lane = '0'] = []], type) =>
    values.map((value) => operate(printer, type, value, lane));

const reduction = (op: 'add' | 'mul' | 'min' | 'max' | 'and' | 'or' | 'xor'): Rule =>
  each((printer, type, value) => {
    const { code, flow, scalars, target } = printer;
    if (target.sm >= 80 && op !== 'mul' && isWord(type)) {
      const suffix = ['and', 'or', 'xor'].includes(op) ? 'b32' : suffixes[type];
      return code.fresh('b32', `redux.sync.${op}.${suffix}`, inRegister(code, type, value), flow.mask);
    }
    if (flow.mask !== wholeWarp)
      return shuffle(printer, 'idx', type, inclusiveScan(printer, op, type, value), lastOf(printer, flow.mask));
    return distances.reduceRight(
      (total, distance) => scalars.primitive(op, type, [total, shuffle(printer, 'bfly', type, total, `${distance}`)]),
      value,
    );
  });

const inclusive = (op: 'add' | 'mul'): Rule => each((printer, type, value) => inclusiveScan(printer, op, type, value));

const exclusive = (op: 'add' | 'mul'): Rule =>
  each((printer, type, value) => {
    const { code, scalars } = printer;
    const total = inclusiveScan(printer, op, type, value);
    if (op === 'add' && !isFloat(type)) return scalars.primitive('sub', type, [total, value]);
    const [exists, source] = sourceOf(printer, previousLane(printer));
    const earlier = shuffle(printer, 'idx', type, total, source);
    return choose(code, type, exists, earlier, literal(code, type, op === 'add' ? 0 : 1));
  });

const shuffled = (mode: Mode, fixed?: Operand): Rule =>
  each((printer, type, value, lane) => shuffle(printer, mode, type, value, fixed ?? lane));

const vote =
  (mode: 'all' | 'any'): Rule =>
  ({ code, flow }, args) => [code.fresh('pred', `vote.sync.${mode}.pred`, nth(nth(args, 0), 0), flow.mask)];

const firstLane = ({ code, flow }: Printer): Operand =>
  flow.mask === wholeWarp ? '0' : code.pure('b32', 'clz.b32', code.pure('b32', 'brev.b32', flow.mask));

const rules: Record<SubgroupOperator, Rule> = {
  elect: (printer) => [printer.code.pure('pred', 'setp.eq.u32', printer.special('laneid'), firstLane(printer))],
  all: vote('all'),
  any: vote('any'),
  ballot: ({ flow }, args) => [flow.vote(nth(nth(args, 0), 0)), '0', '0', '0'],
  add: reduction('add'),
  mul: reduction('mul'),
  min: reduction('min'),
  max: reduction('max'),
  and: reduction('and'),
  or: reduction('or'),
  xor: reduction('xor'),
  inclusiveAdd: inclusive('add'),
  inclusiveMul: inclusive('mul'),
  exclusiveAdd: exclusive('add'),
  exclusiveMul: exclusive('mul'),
  broadcastFirst: each((printer, type, value) => shuffle(printer, 'idx', type, value, firstLane(printer))),
  broadcast: shuffled('idx'),
  shuffle: shuffled('idx'),
  shuffleXor: shuffled('bfly'),
  shuffleUp: shuffled('up'),
  shuffleDown: shuffled('down'),
  quadBroadcast: each((printer, type, value, lane) => {
    const { integers } = printer;
    return shuffle(printer, 'idx', type, value, integers.add(integers.roundDown(printer.special('laneid'), 4), lane));
  }),
  quadSwapX: shuffled('bfly', '1'),
  quadSwapY: shuffled('bfly', '2'),
  quadSwapDiagonal: shuffled('bfly', '3'),
};

export const printSubgroup = ({ op, args, type }: Subgroup, printer: Printer): Value =>
  rules[op](
    printer,
    args.map((id) => printer.value(id)),
    scalarOf(type as Numeric),
  );
