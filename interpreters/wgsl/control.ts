/** Prints branches, counted loops and jumps, in the plainest form that WGSL has for each. */
import { Exit } from '../../src/ir/analysis/exits.js';
import type { Statement, StatementTable } from '../../src/ir/statement.js';
import type { Body } from './body.js';
import { atom, Level, negation, within } from './expression.js';

export type Control = 'if' | 'for' | 'block' | 'break' | 'continue' | 'return';
type Printer = (statements: readonly Statement[], body: Body) => number;

export const indent = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);

/** Not `push(...lines)`, which overflows the stack on a long block. */
export function append(body: Body, ...blocks: (readonly string[])[]): void {
  for (const block of blocks) for (const line of block) body.lines.push(line);
}

/** Whether the lines are one `if` statement, with any `else`s. */
const isOneIf = ([first, ...rest]: readonly string[]): boolean =>
  first?.startsWith('if (') === true &&
  rest.every((line, i) => line.startsWith(' ') || line.startsWith('} else') || i === rest.length - 1) &&
  (rest.length === 0 || (first.endsWith('{') && rest.at(-1) === '}'));

const jump = ({ kind }: { readonly kind: 'break' | 'continue' }, body: Body): number => {
  body.lines.push(`${kind};`);
  return Exit[kind];
};

export function controlRules(print: Printer): Pick<StatementTable<number, [Body]>, Control> {
  const block = (statements: readonly Statement[], body: Body) => body.nested(() => print(statements, body));
  return {
    if: (statement, body) => {
      const condition = body.use(statement.condition);
      body.settleBefore(statement);
      const [yes, no] = [block(statement.then, body), block(statement.otherwise, body)];
      const tests = [condition.text, negation(condition)];
      const [first, second] = yes.lines.length === 0 ? [no.lines, []] : [yes.lines, no.lines];
      const [test, opposite] = yes.lines.length === 0 ? tests.reverse() : tests;
      const only = first.length === 1 && second.length === 0 ? (first[0] as string) : '';
      if (only === 'break;' && body.lines.length === 0) body.guard = opposite;
      if (/^(break|continue|return);$/.test(only)) body.lines.push(`if (${test}) { ${only} }`);
      else if (second.length === 0) append(body, [`if (${test}) {`], indent(first), ['}']);
      else if (isOneIf(second))
        append(body, [`if (${test}) {`], indent(first), [`} else ${second[0]}`], second.slice(1));
      else append(body, [`if (${test}) {`], indent(first), ['} else {'], indent(second), ['}']);
      return yes.result | no.result;
    },
    for: (statement, body) => {
      const from = body.use(statement.from);
      body.settleBefore(statement);
      const [to, step] = [body.use(statement.to), body.use(statement.step)];
      const { names } = body.module;
      const name = names.fresh(statement.label ?? ['i', 'j', 'k'].find((free) => names.isFree(free)), 'i');
      body.define(statement.id, atom(name));
      const { result, lines } = block(statement.body, body);
      const advance = step.constant?.[0] === 1 ? '++' : ` += ${step.text}`;
      const head = `for (var ${name} = ${from.text}; ${name} < ${within(Level.sum, to)}; ${name}${advance}) {`;
      append(body, [head], indent(lines), ['}']);
      names.release([name]);
      return (result & Exit.return) | Exit.next;
    },
    // Names are distinct, so a block needs no braces.
    block: (statement, body) => print(statement.body, body),
    break: jump,
    continue: jump,
    return: ({ value }, body) => {
      body.lines.push(value === undefined ? 'return;' : `return ${body.use(value).text};`);
      return Exit.return;
    },
  };
}
