/** Printing and assertions. The evaluator always runs them; a GPU leaves them out unless it was opened with `debug`. */
import type { Numeric } from '../../types/type.js';
import type { Exp } from '../expressions/exp-types.js';
import { isExp } from '../expressions/exp.js';
import { effect, type Shader } from '../program.js';
import { siteOf } from '../site.js';
import { type Literal, type Term, termOf } from '../term.js';

/** Prints a line from each invocation that gets here: ``yield* print`x = ${x}` ``. */
export function print(
  text: TemplateStringsArray,
  ...values: readonly (Exp<Numeric> | Literal | string)[]
): Shader<void> {
  const parts = [typeof text === 'string' ? text : (text[0] ?? '')];
  const args: Term[] = [];
  values.forEach((value, i) => {
    const rest = text[i + 1] ?? '';
    if (isExp(value)) args.push(value.term);
    else if (typeof value === 'object') args.push(termOf(value, 'f32'));
    parts.push(typeof value === 'object' ? rest : `${parts.pop() ?? ''}${String(value)}${rest}`);
  });
  return effect({ kind: 'print', at: siteOf(print), parts, args });
}

/** Makes an `assertion` finding where the condition does not hold. */
export function assert(condition: Exp<'bool'>, message = 'assertion failed'): Shader<void> {
  return effect({ kind: 'assert', at: siteOf(assert), message, condition: termOf(condition, 'bool') });
}
