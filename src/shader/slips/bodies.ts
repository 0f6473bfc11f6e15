/**
 * Slips that show only in the text of a branch's, a loop's or a map's function. The patterns are narrow: what they do not
 * recognise passes.
 */
import { codeOf } from '../../free/text.js';
import type { Callee } from '../../free/trace.js';
import { signatures } from '../../ir/operations/operators.js';
import { useAVariable, watching } from './watch.js';

/** Whether the text may declare that name: as a variable, in a pattern, after a comma, or as a parameter. */
const declares = (code: string, name: string): boolean =>
  [
    `\\b(?:let|var|const)(?:\\s+|\\s*[[{][^=;]*\\b)${name}\\b`,
    `,\\s*${name}\\s*[=,;]`,
    `\\([^()]*\\b${name}\\b[^()]*\\)\\s*(?:=>|\\{)|\\b${name}\\s*=>`,
  ].some((pattern) => new RegExp(pattern).test(code));

const assigns = (what: string): string =>
  `The body here assigns ${what}, which is declared outside it. ${useAVariable}`;

/** Whether a generator's text has no statement to give, and only assigns. */
const onlyAssigns = (code: string): boolean =>
  !/\b(?:yield|return)\b/.test(code) &&
  /[^=!<>]=[^=>]|\w(?:\+\+|--)|(?:\+\+|--)\w|\.push\(/.test(code.replace(/\b(?:let|var|const)\b[^=]*=/g, ''));

/**
 * Whether its one `return` is its last statement, and runs no program. In a body whose result nothing takes, that can
 * only be meant as an early exit.
 */
const endsInReturn = (code: string): boolean =>
  /^(?:(?!\breturn\b)[^])*[{};]\s*return\b(?:(?!\byield\b)[^;{}])*;?\s*\}$/.test(code);

/** A number that a body sets or counts, and that the function around it next uses as an operand. */
function numberSetIn(text: string): string | undefined {
  for (const [, name = ''] of text.matchAll(/[;{}]\s*(\w+)\s*(?:[-+*]?=\s*-?\d|\+\+)/g))
    for (const outer of watching()?.texts.keys() ?? []) {
      const [before] = codeOf(outer.split(text)[1] ?? '').split(new RegExp(`\\b${name}\\b`));
      if (/\.(?:store|add|sub|mul|div)\($/.test(before as string) && !new RegExp(`let [^;]*${name}`).test(text))
        return name;
    }
  return undefined;
}

/** What is wrong with the function that is the body of a branch or a loop, whose result is dropped. */
export function slipInBody(source: Callee): string | undefined {
  const text = String(source);
  const set = numberSetIn(text);
  if (set !== undefined) return assigns(set);
  if (!/^function\s*\*/.test(text) || (text.includes('yield') && !text.includes('return'))) return undefined;
  const code = codeOf(text);
  if (onlyAssigns(code)) return assigns('a JavaScript variable');
  // A generator with a name may have other callers, which do take its result.
  return source.name === '' && endsInReturn(code)
    ? 'return ends only the body here, and its value is dropped. Write yield* returnEarly(), breakOut() or continueLoop(), or use choose.'
    : undefined;
}

/** What is first assigned from itself, as in `sum = sum.add(x)`, though it is declared outside. */
function accumulatedIn(code: string): string | undefined {
  const assigned = new Set<string>();
  const assignments = /(?<![\w.$])((\w+)(?:\.\w+|\[\w+\])*)\s*=(?![=>])\s*(?:\1\.(\w+)\()?/g;
  for (const [, target = '', name = '', method = ''] of code.matchAll(assignments)) {
    if (Object.hasOwn(signatures, method) && !assigned.has(name) && !declares(code, name)) return target;
    assigned.add(name);
  }
  return undefined;
}

/** `k++`, `++k`, `k += 4`, `side = 1 - side` and `[a, b] = [b, a]`. */
const steps =
  /(?<![\w.$])(?:([a-z_]\w*)\s*(?:\+\+|--|(?:[-+*^]|<<|>>)=)|(?:\+\+|--)([a-z_]\w*)\b(?![.[])|(\w+)\s*=\s*1\s*-\s*\3\b|\[\s*(\w+)\s*,\s*(\w+)\s*\]\s*=\s*\[\s*\5\s*,\s*\4\s*\])/gi;

/**
 * An outer variable that each pass seems to step once and to compute with: it is swapped, or is in a method's argument
 * or an index. A body with a loop of its own on the host may step it all the way round, as unrolled double buffering does.
 */
function steppedIn(code: string): string | undefined {
  if (/\b(?:for|while|unroll|forEach|map|from|each)\s*\(/.test(code)) return undefined;
  const found = [...code.matchAll(steps)].map((match) => ({
    name: match[1] ?? match[2] ?? match[3] ?? match[4] ?? '',
    isSwap: match[4] !== undefined,
  }));
  const isOperand = (name: string): boolean =>
    new RegExp(`(?:\\.(?:at|offset|wide|stage|store|add|sub|mul|shl|shr)\\(|\\w\\[)(?:\\+\\+|--)?${name}\\b`).test(
      code,
    );
  return found.find(
    ({ name, isSwap }) =>
      found.filter((other) => other.name === name).length === 1 &&
      !declares(code.replace(steps, ''), name) &&
      (isSwap || (isOperand(name) && !new RegExp(`\\b${name}\\s*=(?![=>])`).test(code.replace(steps, '')))),
  )?.name;
}

/** What is wrong with a loop's body that carries a JavaScript variable from one pass to the next. */
export function slipInPass(source: Callee): string | undefined {
  // A template's text is blanked as a string is, so ``sum = tag`${sum} + 1` `` is first respelt as a method call.
  const code = codeOf(String(source).replace(/\b(\w+)\s*=[\s\w.,()]*[\w)]`[^`]*\$\{\1\}[^`]*`/g, '$1 = $1.add()'));
  const carried = accumulatedIn(code) ?? steppedIn(code);
  return carried === undefined ? undefined : assigns(carried);
}

/** What is wrong with a function that tests one of its first `count` parameters, which are expressions, in JavaScript. */
export function slipInMap(source: Callee, count: number): string | undefined {
  const [, list = '', code = ''] =
    /^(?:function\s*\w*\s*)?\(?([\w\s,]*?)\)?\s*(?:=>|\{)([^]*)/.exec(codeOf(String(source))) ?? [];
  const tests = (name: string): string[] => [
    `(?<![\\w.$])${name}\\s*[!=]==\\s*-?\\d`,
    `\\bif\\s*\\(!?${name}\\)`,
    `(?:^|\\(|\\breturn)\\s*!?${name}\\s*(?:\\?(?![.?])|\\|\\||&&)`,
  ];
  const tested = (list.match(/\w+/g) ?? [])
    .slice(0, count)
    .find((name) => new RegExp(tests(name).join('|')).test(code) && !declares(code, name));
  if (tested === undefined) return undefined;
  return `${tested} is an expression, which JavaScript takes for true, and never for equal to a number. Write ${tested}.eq() or ${tested}.ne(), with select.`;
}
