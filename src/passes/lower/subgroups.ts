/** For a device without subgroups: every invocation is a subgroup of its own. */
import type { BuiltinName, SubgroupOperator } from '../../ir/effects.js';
import { invocationsOf, type Kernel } from '../../ir/kernel.js';
import type { Id, Subgroup } from '../../ir/statement.js';
import { scalarOf } from '../../types/inspect.js';
import type { Numeric } from '../../types/type.js';
import type { Emitter } from '../emitter.js';
import { rewrite } from '../rewrite.js';
import { needsSubgroups, someStatement } from './search.js';

const builtins: Partial<Record<BuiltinName, (emit: Emitter) => Id>> = {
  laneId: (emit) => emit.u32(0),
  subgroupId: (emit) => emit.builtin('localIndex'),
  subgroupSize: (emit) => emit.u32(1),
  subgroupCount: (emit) => emit.u32(invocationsOf(emit.kernel)),
};

/** Any other operator gives its operand back. */
const operators: Partial<Record<SubgroupOperator, (emit: Emitter, statement: Subgroup) => Id>> = {
  elect: (emit) => emit.constant('bool', 1),
  ballot: (emit, { type, args }) =>
    emit.construct(type, [emit.convert('u32', args[0] as Id), emit.construct('vec3<u32>')]),
  exclusiveAdd: (emit, { type }) => emit.construct(type),
  exclusiveMul(emit, { type }) {
    const one = emit.constant(scalarOf(type as Numeric), 1);
    return emit.typeOf(one) === type ? one : emit.construct(type, [one]);
  },
};

export function lowerSubgroups(kernel: Kernel): Kernel {
  if (!someStatement(kernel, needsSubgroups)) return kernel;
  return rewrite(kernel, (statement, emit) => {
    if (statement.kind === 'builtin') return builtins[statement.name]?.(emit);
    return statement.kind === 'subgroup'
      ? (operators[statement.op]?.(emit, statement) ?? statement.args[0])
      : undefined;
  });
}
