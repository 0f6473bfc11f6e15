/** `print` and `assert`. Lines come in the order of their invocations. */
import { printedLine } from '../../../src/ir/operations/printed.js';
import { slotsOf } from './assembler.js';
import { type Compilers, viewOf } from './context.js';

/** So that an endless loop does not print millions of lines before it meets the step limit. */
const stepsPerLine = 10_000;

export const debugStatements: Compilers<'print' | 'assert'> = {
  print({ parts, args }, context) {
    const types = args.map((id) => context.typeOf(id));
    const values = args.flatMap((id) => context.value(id));
    context.assembler.emit(values, () => (group) => {
      const { registers, lanes, dispatch } = group;
      group.steps += stepsPerLine * lanes.count;
      for (const lane of lanes.active) {
        const cells = Array.from(slotsOf(values), (slot) => registers.cell(slot, lane));
        const word = (): bigint => BigInt(registers.words[cells.shift() as number] as number);
        const line = printedLine(parts, types, (scalar) =>
          scalar === 'u64'
            ? word() | (word() << 32n)
            : (registers.view(viewOf(scalar))[cells.shift() as number] as number),
        );
        dispatch.print(line);
      }
    });
  },
  assert(statement, context) {
    const condition = context.scalar(statement.condition);
    const site = context.assembler.site(statement);
    context.assembler.emit([condition], () => (group) => {
      const { registers, lanes } = group;
      const { report } = group.dispatch;
      group.use(condition.slot, site, 'asserts');
      const failing = lanes.active.find((lane) => registers.word(condition.slot, lane) === 0);
      if (failing !== undefined && report.isNew(site, 'assertion'))
        report.blame(site, group.index, failing, {
          kind: 'assertion',
          message: `fails an assertion: ${statement.message}`,
        });
    });
  },
};
