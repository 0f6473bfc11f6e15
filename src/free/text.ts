/** Reads a function's own text, for what its run cannot show. These are narrow patterns, and no parser. */

/** The text without its comments and the contents of its strings. */
export const codeOf = (text: string): string =>
  text.replace(/\/\/.*|\/\*[^]*?\*\/|(["'`])(?:\\[^]|(?!\1)[^\\])*\1/g, (_, quote = '') => `${quote}${quote}`);

/** Whether some statement is only a call, whose result is dropped. */
function hasBareCall(code: string): boolean {
  const open = [''];
  for (const letter of code.replace(/([\w)\]])\s*\n\s*(?=\w)/g, '$1;')) {
    const statement = open.pop() ?? '';
    const isEnd = letter === ';' || (letter === '}' && !statement.includes(':'));
    if (
      isEnd &&
      /\(\)\s*$/.test(statement) &&
      !/=|\b(?:yield|return|throw)\b|\b(?:if|for|while)\s*\(\)\s*$/.test(statement)
    )
      return true;
    if ('([{'.includes(letter)) open.push(statement + letter, '');
    else if (!')]}'.includes(letter)) open.push(letter === ';' ? '' : statement + letter);
    else {
      const outer = open.pop() ?? '';
      // A block ends its statement, and an object or a function does not.
      open.push(letter === '}' && !/[=:]/.test(outer) ? '' : outer + letter);
    }
  }
  return false;
}

/**
 * Whether a function keeps programs to pick from. It yields one by name, as in `yield* ways[mode]`, and drops nothing:
 * no statement is only a call, and each of its variables is read.
 */
export function picksPrograms(text: string): boolean {
  const code = codeOf(text);
  const isRead = ([, name = '']: string[]): boolean => code.split(new RegExp(`\\b${name}\\b`)).length > 2;
  return (
    /\byield\s*\*\s*\(?[\w.]+(?:\[[^\]]*\])?\s*(?:[;}\n]|\?[^.])/.test(code) &&
    !hasBareCall(code) &&
    [...code.matchAll(/\b(?:const|let|var)\s+(\w+)\s*=(?!\s*\(?yield)/g)].every(isRead)
  );
}
