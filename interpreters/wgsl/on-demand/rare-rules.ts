/** The rules for what a simple page lacks and yet needs no pass: `switch`, `loop`, subgroups and respelt operators. */
import { Exit } from '../../../src/ir/analysis/exits.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Statement } from '../../../src/ir/statement.js';
import type { Body, Rules } from '../body.js';
import { append, indent } from '../control.js';
import { call } from '../expression.js';
import { FullModule } from './full-module.js';
import { passes } from '../operators.js';
import { printAnyApply } from './respelt.js';
import { capitalised, effect, type PlainKind, plainRules, printStatements, pure } from '../statements.js';
import { textOf } from '../text.js';

const block = (statements: readonly Statement[], body: Body) => body.nested(() => printStatements(statements, body));

/** A `break` ends at the statement that it leaves. */
const caught = (exits: number): number => ((exits & Exit.break) === 0 ? exits : (exits & ~Exit.break) | Exit.next);

export const rareRules: Pick<Rules, PlainKind | 'subgroup' | 'switch' | 'loop'> = {
  ...plainRules,
  apply: pure(printAnyApply),
  subgroup: effect(({ op, args }, body) => {
    (body.module as FullModule).enableSubgroups();
    const operands = args.map(body.use);
    const lane = operands[1];
    if (op.startsWith('shuffle') && lane !== undefined && !passes(lane, (id) => id < 128))
      operands[1] = body.bind(lane);
    return call(op.startsWith('quad') ? op : `subgroup${capitalised(op)}`, operands);
  }, '_ = '),
  switch: (statement, body) => {
    const selector = body.use(statement.selector);
    body.settleBefore(statement);
    body.lines.push(`switch (${selector.text}) {`);
    let exits = 0;
    for (const { values, body: statements } of [...statement.cases, { values: undefined, body: statement.otherwise }]) {
      if (values?.length === 0) continue;
      const { result, lines } = block(statements, body);
      const head = values === undefined ? '  default {' : `  case ${values.join(', ')} {`;
      append(body, lines.length === 0 ? [`${head}}`] : [head, ...indent(indent(lines)), '  }']);
      exits |= result;
    }
    body.lines.push('}');
    return caught(exits);
  },
  loop: (statement, body) => {
    body.settleBefore(statement);
    const { result, lines, guard } = block(statement.body, body);
    const { lines: continuing } = body.nested(() => {
      printStatements(statement.continuing, body);
      if (statement.breakIf !== undefined) body.lines.push(`break if ${body.use(statement.breakIf).text};`);
    });
    const repeats = (result & (Exit.next | Exit.continue)) !== 0;
    let exits = (result & (Exit.break | Exit.return)) | (repeats && statement.breakIf !== undefined ? Exit.break : 0);
    // WGSL refuses a loop with no way out, and naga a function whose result is returned only inside a loop.
    const needsReturn = exits === Exit.return && body.result !== undefined;
    if (exits === 0 || needsReturn) lines.unshift('if (false) { break; }');
    if (exits === 0) exits = Exit.break;
    const tail = continuing.length === 0 || !repeats ? [] : ['continuing {', ...indent(continuing), '}'];
    if (guard !== undefined && tail.length === 0) append(body, [`while (${guard}) {`], indent(lines.slice(1)), ['}']);
    else append(body, ['loop {'], indent(lines), indent(tail), ['}']);
    if (needsReturn) body.lines.push(`return ${body.result}();`);
    return caught(exits);
  },
};

/** A kernel that `needsPasses` needs `fullTextOf`. */
export const rareTextOf = (kernel: Kernel): string => textOf(kernel, rareRules as Rules, new FullModule(kernel));
