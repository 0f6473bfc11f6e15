/**
 * Takes every active operator apart into scalar primitives, by the formulas that define it. So a few rules cover all of
 * them, on vectors and matrices too, and a new operator needs none.
 */
import type { Kernel } from '../../../src/index.js';
import { type Emitter, type Id, rewrite, type ScalarBuilder, scalarise, type StatementOf } from '../../ir/index.js';
import { assemble, split } from '../floats.js';

function builderFor(emit: Emitter, whole: StatementOf<'apply'>['op']): ScalarBuilder<Id> {
  return {
    constant: (type, value) => emit.constant(type, value),
    own: (op, _, args) => (op === 'quantizeToF16' ? emit.apply(op, ...args) : undefined),
    primitive(op, type, args, result) {
      const [first] = args as [Id];
      if (op === 'convert') return emit.convert(result, first);
      const value = emit.apply(op, ...args);
      if (op !== 'sqrt' || (whole !== 'length' && whole !== 'distance')) return value;
      // The same value, but a vector of zeros gets a gradient of zeros, and not 0 / 0.
      const zero = emit.constant(type, 0);
      return emit.apply('select', value, zero, emit.apply('eq', first, zero));
    },
  };
}

export const scalarised = (kernel: Kernel, active: ReadonlySet<Id>): Kernel =>
  rewrite(kernel, (statement, emit) => {
    if ((statement.kind !== 'apply' && statement.kind !== 'subgroup') || !active.has(statement.id)) return undefined;
    const { args, type } = statement;
    if (statement.op === 'construct') return undefined;
    const scalars =
      statement.kind === 'subgroup'
        ? split(emit, args[0] as Id).map((part) =>
            emit.value({ ...statement, type: emit.typeOf(part), args: [part, ...args.slice(1)] }),
          )
        : scalarise(
            statement.op,
            args.map((arg) => emit.typeOf(arg)),
            type,
            args.map((arg) => split(emit, arg)),
            builderFor(emit, statement.op),
          );
    return assemble(emit, type, () => scalars.shift() as Id);
  });
