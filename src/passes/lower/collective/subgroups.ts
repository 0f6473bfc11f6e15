/**
 * For a device without subgroups: each run of four invocations is one, since no kernel need be right at a smaller size.
 * Lanes exchange values through workgroup memory, between barriers. A kernel that uses subgroup operations outside
 * uniform control flow is predicated first. `emulationOf` counts the memory that this takes.
 */
import { EMULATED_SUBGROUP_SIZE as SIZE } from '../../../ir/abilities.js';
import { remembered } from '../../../ir/cached.js';
import { checkUniformity } from '../../../ir/check/on-demand/uniformity.js';
import type { BuiltinName } from '../../../ir/operations/effects.js';
import type { SubgroupOperator } from '../../../ir/operations/subgroup-operators.js';
import { invocationsOf, type FunctionDefinition, type Kernel } from '../../../ir/kernel.js';
import type { Operator } from '../../../ir/operations/operators.js';
import type { Id, Place, Subgroup } from '../../../ir/statement.js';
import { isVector, partCount, range } from '../../../types/inspect.js';
import { roundUp } from '../../../types/layout.js';
import { isFloat } from '../../../types/scalars.js';
import { array, type Numeric, type Type } from '../../../types/type.js';
import type { Emitter } from '../../emitter.js';
import { placeAt, rewrite } from '../../rewrite.js';
import { undoAggregation } from '../aggregation.js';
import { predicate } from './predicate.js';
import { needsSubgroups } from '../../../ir/analysis/needs.js';
import { someStatement } from '../search.js';
import { withU32 } from '../toolkit.js';

const laneOf = (emit: Emitter): Id => withU32(emit, 'rem', emit.builtin('localIndex'), SIZE);

const builtins: Partial<Record<BuiltinName, (emit: Emitter) => Id>> = {
  laneId: laneOf,
  subgroupId: (emit) => withU32(emit, 'div', emit.builtin('localIndex'), SIZE),
  subgroupSize: (emit) => emit.u32(SIZE),
  subgroupCount: (emit) => emit.u32(Math.ceil(invocationsOf(emit.kernel) / SIZE)),
};

/** What an operator sees of its subgroup, lane by lane. */
interface Lanes {
  readonly emit: Emitter;
  readonly values: readonly Id[];
  readonly active: () => readonly Id[];
  /** The operator's second operand. */
  readonly operand: Id;
}

type Formula = (lanes: Lanes) => Id;

/** Folds the active lanes from the lowest up, as the evaluator does. A scan takes those that `compare` below its own. */
const fold =
  (op: Operator, compare?: 'le' | 'lt'): Formula =>
  ({ emit, values, active }) => {
    const type = emit.typeOf(values[0] as Id) as 'u32';
    let [total, hasBegun] = [emit.constant(type, Number(op === 'mul')), emit.constant('bool', 0)];
    for (const [lane, isActive] of active().entries()) {
      const value = values[lane] as Id;
      const counts =
        compare === undefined
          ? isActive
          : emit.apply('and', isActive, emit.apply(compare, emit.u32(lane), laneOf(emit)));
      const next = lane === 0 ? value : emit.apply('select', value, emit.apply(op, total, value), hasBegun);
      [total, hasBegun] = [emit.apply('select', total, next, counts), emit.apply('or', hasBegun, counts)];
    }
    return total;
  };

/** A bit for each lane where the condition holds. */
const bitsOf = (emit: Emitter, conditions: readonly Id[]): Id =>
  conditions
    .map((condition, lane) => withU32(emit, 'shl', emit.convert('u32', condition), lane))
    .reduce((a, b) => emit.apply('or', a, b));

const firstActive = ({ emit, active }: Lanes): Id => emit.apply('countTrailingZeros', bitsOf(emit, active()));

/** The value of the lane that `pick` gives. That of a lane which does not exist is unspecified. */
const from =
  (pick: Formula): Formula =>
  (lanes) => {
    const { emit, values } = lanes;
    const source = pick(lanes);
    return values.reduce((rest, value, lane) => emit.apply('select', rest, value, withU32(emit, 'eq', source, lane)));
  };

const relative = (op: Operator, distance?: number): Formula =>
  from(({ emit, operand }) => emit.apply(op, laneOf(emit), distance === undefined ? operand : emit.u32(distance)));

const absolute = from(({ operand }) => operand);

/** Each is for one scalar. A subgroup is also a quad. */
const formulas: Record<SubgroupOperator, Formula> = {
  elect: (lanes) => lanes.emit.apply('eq', laneOf(lanes.emit), firstActive(lanes)),
  ballot: ({ emit, values, active }) =>
    emit.construct('vec4<u32>', [
      emit.apply('and', bitsOf(emit, values), bitsOf(emit, active())),
      emit.construct('vec3<u32>'),
    ]),
  all: fold('and'),
  any: fold('or'),
  add: fold('add'),
  mul: fold('mul'),
  min: fold('min'),
  max: fold('max'),
  and: fold('and'),
  or: fold('or'),
  xor: fold('xor'),
  inclusiveAdd: fold('add', 'le'),
  inclusiveMul: fold('mul', 'le'),
  exclusiveAdd: fold('add', 'lt'),
  exclusiveMul: fold('mul', 'lt'),
  broadcastFirst: from(firstActive),
  broadcast: absolute,
  shuffle: absolute,
  quadBroadcast: absolute,
  shuffleXor: relative('xor'),
  shuffleUp: relative('sub'),
  shuffleDown: relative('add'),
  quadSwapX: relative('xor', 1),
  quadSwapY: relative('xor', 2),
  quadSwapDiagonal: relative('xor', 3),
};

/** Gives every lane the word of each. */
function exchange(emit: Emitter): FunctionDefinition {
  const type = array('u32', roundUp(invocationsOf(emit.kernel), SIZE));
  const posts = emit.global({ space: 'workgroup', type, label: 'lane_words' });
  return emit.function('exchange_lanes', ['u32'], (word) => {
    const own = emit.builtin('localIndex');
    const first = emit.apply('sub', own, laneOf(emit));
    emit.store(placeAt(posts, own), word as Id);
    emit.effect({ kind: 'barrier', scope: 'workgroup' });
    const words = range(SIZE).map((lane) => emit.load(placeAt(posts, withU32(emit, 'add', first, lane))));
    emit.effect({ kind: 'barrier', scope: 'workgroup' });
    return emit.construct('vec4<u32>', words);
  });
}

/** Without `idle`, every invocation takes part in every operation. */
function emulate(kernel: Kernel, idle?: Place): Kernel {
  const invocations = invocationsOf(kernel);
  const functions = new Map<string, FunctionDefinition>();

  function gather(emit: Emitter, value: Id): Id[] {
    const type = emit.typeOf(value);
    const carrier = isFloat(type) ? 'f32' : type === 'bool' ? 'u32' : type;
    const exchanger = remembered(functions, 'exchange', () => exchange(emit));
    const words = emit.call(exchanger, emit.bitcast('u32', emit.convert(carrier, value)));
    return range(SIZE).map((lane) => emit.convert(type, emit.bitcast(carrier, emit.member(words, lane))));
  }

  function activeLanes(emit: Emitter): Id[] {
    // The words of lanes past the workgroup's end stay zero.
    if (idle !== undefined) return gather(emit, emit.apply('not', emit.load(idle)));
    const first = emit.apply('sub', emit.builtin('localIndex'), laneOf(emit));
    return range(SIZE).map((lane) =>
      lane < (invocations % SIZE || SIZE)
        ? emit.constant('bool', 1)
        : withU32(emit, 'lt', first, Math.max(0, invocations - lane)),
    );
  }

  function define(emit: Emitter, { op, type }: Subgroup, parameters: readonly Type[]): FunctionDefinition {
    return emit.function(`emulated_${op}`, parameters, (value, operand) => {
      let known: Id[] | undefined;
      const active = (): Id[] => (known ??= activeLanes(emit));
      const ofScalar = (scalar: Id | undefined): Id =>
        formulas[op]({
          emit,
          active,
          operand: operand as Id,
          values: scalar === undefined ? [] : gather(emit, scalar),
        });
      if (value === undefined || !isVector(emit.typeOf(value))) return ofScalar(value);
      const parts = range(partCount(type) as number).map((i) => ofScalar(emit.member(value, i)));
      return emit.construct(type, parts);
    });
  }

  return rewrite(kernel, (statement, emit) => {
    if (statement.kind === 'builtin') return builtins[statement.name]?.(emit);
    if (statement.kind !== 'subgroup') return undefined;
    const types = statement.args.map((arg) => emit.typeOf(arg) as Numeric);
    const definition = remembered(functions, [statement.op, ...types].join(), () => define(emit, statement, types));
    return emit.call(definition, ...statement.args);
  });
}

/** Whether a barrier could stand beside every subgroup operation. */
const isUniform = (kernel: Kernel): boolean =>
  checkUniformity(
    rewrite(kernel, ({ kind }, emit) => {
      if (kind === 'subgroup') emit.effect({ kind: 'barrier', scope: 'workgroup' });
      return undefined;
    }),
  ).length === 0;

/** Fragments, tiles and async copies must have been lowered. */
export function lowerSubgroups(original: Kernel): Kernel {
  if (!someStatement(original, needsSubgroups)) return original;
  const kernel = undoAggregation(original);
  if (isUniform(kernel)) return emulate(kernel);
  const { kernel: predicated, idle } = predicate(kernel);
  return emulate(predicated, idle);
}
