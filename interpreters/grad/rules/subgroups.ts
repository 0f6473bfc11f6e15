/**
 * Derivatives of subgroup operations on a scalar. They hold for any set of active lanes and any subgroup size, provided
 * that the same lanes are active as in the operation itself.
 */
import type { Id, SubgroupOperator } from '../../ir/index.js';
import type { Rule, Site } from './partials.js';

const across = (on: Site, op: SubgroupOperator, value: Id, ...rest: Id[]): Id =>
  on.emit.value({
    kind: 'subgroup',
    op,
    type: op === 'ballot' ? 'vec4<u32>' : on.emit.typeOf(value),
    args: [value, ...rest],
  });

const own = (on: Site): Id => on.emit.builtin('laneId');
const isLane = (on: Site, lane: Id): Id => on.op('eq', own(on), lane);
const total: Rule = (on, d) => across(on, 'add', d);

/** The sum of `term` over every lane of the subgroup, active or not. */
function overLanes(on: Site, term: (lane: Id) => Id): Id {
  const { emit } = on;
  const [zero, size] = [emit.constant('f32', 0), emit.builtin('subgroupSize')];
  return emit.fold(emit.u32(0), size, [zero], (lane, [sum]) => [on.op('add', sum as Id, term(lane))])[0] as Id;
}

/** Gives each lane the sum of the adjoints of the lanes that `read` it. */
const gather =
  (read: (on: Site, lane: Id) => Id, weigh: (on: Site, d: Id, lane: Id) => Id = (_, d) => d): Rule =>
  (on, d) =>
    overLanes(on, (lane) => on.only(isLane(on, lane), total(on, on.only(read(on, lane), weigh(on, d, lane)))));

/** For an operation in which at most one lane reads each: the adjoint of that lane, if it is there. */
const from =
  (reader: (on: Site) => Id): Rule =>
  (on, d) => {
    const { emit } = on;
    const lane = reader(on);
    const ballot = across(on, 'ballot', emit.constant('bool', 1));
    const word = on.op('index', ballot, on.op('and', on.op('shr', lane, emit.u32(5)), emit.u32(3)));
    const isSet = on.op('ne', on.op('and', on.op('shr', word, lane), emit.u32(1)), emit.u32(0));
    const isThere = on.op('and', isSet, on.op('lt', lane, emit.builtin('subgroupSize')));
    return on.only(isThere, across(on, 'shuffle', d, on.op('select', own(on), lane, isThere)));
  };

const swap = (mask: number): Rule => from((on) => on.op('xor', own(on), on.emit.u32(mask)));

/** For an operation that gives every lane the value of one. */
const into =
  (isSource: (on: Site) => Id): Rule =>
  (on, d) =>
    on.only(isSource(on), total(on, d));

/** The lowest of the lanes that hold the least or the greatest value. */
const isWinner = (on: Site): Id =>
  isLane(on, across(on, 'min', on.op('select', on.emit.u32(128), own(on), on.op('eq', on.x(), on.y()))));

const always = (on: Site): Id => on.emit.constant('bool', 1);
const atOrAfter = (on: Site, lane: Id): Id => on.op('ge', own(on), lane);
const after = (on: Site, lane: Id): Id => on.op('gt', own(on), lane);

/** A product's derivative by one lane is the product with a 1 in that lane, which is right for zeros too. */
function product(op: SubgroupOperator, counts: (on: Site, lane: Id) => Id): { forward: Rule; reverse: Rule } {
  const weigh = (on: Site, d: Id, lane: Id): Id =>
    on.scale(d, 'mul', across(on, op, on.op('select', on.x(), { literal: 1 }, isLane(on, lane))));
  return {
    forward: (on, d) =>
      overLanes(on, (lane) => on.only(counts(on, lane), weigh(on, total(on, on.only(isLane(on, lane), d)), lane))),
    reverse: gather(counts, weigh),
  };
}

const extreme = { forward: (on: Site, d: Id) => total(on, on.only(isWinner(on), d)), reverse: into(isWinner) };

/** One with no `forward` is linear, and is its own. */
const rules: Partial<Record<SubgroupOperator, { readonly forward?: Rule; readonly reverse: Rule }>> = {
  add: { reverse: total },
  inclusiveAdd: { reverse: gather(atOrAfter) },
  exclusiveAdd: { reverse: gather(after) },
  mul: product('mul', always),
  inclusiveMul: product('inclusiveMul', atOrAfter),
  exclusiveMul: product('exclusiveMul', after),
  min: extreme,
  max: extreme,
  broadcastFirst: { reverse: into((on) => on.emit.value({ kind: 'subgroup', op: 'elect', type: 'bool', args: [] })) },
  broadcast: { reverse: into((on) => isLane(on, on.raw(1))) },
  shuffle: { reverse: gather((on, lane) => on.op('eq', on.raw(1), lane)) },
  shuffleXor: { reverse: from((on) => on.op('xor', own(on), on.raw(1))) },
  shuffleUp: { reverse: from((on) => on.op('add', own(on), on.raw(1))) },
  shuffleDown: { reverse: from((on) => on.op('sub', own(on), on.raw(1))) },
  quadBroadcast: {
    reverse: gather((on, lane) =>
      on.op('eq', on.op('or', on.op('and', own(on), on.emit.u32(~3 >>> 0)), on.raw(1)), lane),
    ),
  },
  quadSwapX: { reverse: swap(1) },
  quadSwapY: { reverse: swap(2) },
  quadSwapDiagonal: { reverse: swap(3) },
};

/** The rule for an operation's first operand, or undefined if it has none. `rest` are its other operands. */
export function subgroupRule(op: SubgroupOperator, mode: 'forward' | 'reverse', rest: readonly Id[]): Rule | undefined {
  const rule = rules[op];
  return rule && (rule[mode] ?? ((on, d) => across(on, op, d, ...rest)));
}
