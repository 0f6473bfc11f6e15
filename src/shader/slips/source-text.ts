/**
 * Some slips leave no trace in what a function builds, so they are looked for in its text. `a.lt(1) || b.lt(2)` never
 * even builds its right side. The patterns are narrow: what they do not recognise passes.
 */
import { codeOf } from '../../free/text.js';

/** The text from `start` on, with what brackets hold left out, up to the end of that operand of `||`. */
function operandFrom(code: string, start: number, direction: 1 | -1): string {
  const [opening, closing] = direction === 1 ? ['([{', ')]}'] : [')]}', '([{'];
  const kept: string[] = [];
  for (let i = start, depth = 0; i >= 0 && i < code.length; i += direction) {
    const letter = code.charAt(i);
    if (closing.includes(letter) && --depth < 0) break;
    if (depth === 0 && (',;:=|'.includes(letter) || (letter === '?' && code[i + 1] !== '.'))) break;
    // A comma in a call tells `semver.lt(a, b)` from a comparison of ours.
    if (
      depth === 0 ||
      (depth === 1 && letter === ',' && /\S/.test(/^,\s*([^\s)]?)/.exec(code.slice(i, i + 80))?.[1] ?? ''))
    )
      kept.push(letter);
    if (opening.includes(letter)) depth++;
  }
  return (direction === 1 ? kept : kept.reverse()).join('').trim();
}

/** The method that an operand ends with, if that always gives a condition. A tagged template counts as `wgsl`. */
const comparisonIn = (operand: string): string | undefined =>
  /&&|\?\./.test(operand)
    ? undefined
    : (/\.(eq|ne|lt|le|gt|ge|and|or|xor|not|all|any)\(\)$/.exec(operand)?.[1] ??
      (/[\w)]``$/.test(operand) ? 'wgsl' : undefined));

/** Each `||` after a condition: the method that made it, and how many calls of that method the text has before it. */
export function shortCircuits(text: string): { readonly method: string; readonly earlier: number }[] {
  if (!text.includes('||')) return [];
  const code = codeOf(text);
  return [...code.matchAll(/\|\|(?!=)/g)].flatMap(({ index }) => {
    let [left, end] = [operandFrom(code, index - 1, -1), index];
    const name = /^(?:return |> ?)?(\w+)$/.exec(left)?.[1];
    if (name !== undefined && comparisonIn(operandFrom(code, index + 2, 1)) !== undefined) {
      const [only, another] = code.matchAll(new RegExp(`\\b${name}\\s*=(?!=)`, 'g'));
      if (only === undefined || another !== undefined) return [];
      const start = only.index + only[0].length;
      [left, end] = [operandFrom(code, start, 1), code.indexOf(';', start)];
    }
    const method = comparisonIn(left);
    const call = method === 'wgsl' ? 'bool)`' : `.${method}(`;
    return method === undefined ? [] : [{ method, earlier: code.slice(0, end).split(call).length - 2 }];
  });
}
