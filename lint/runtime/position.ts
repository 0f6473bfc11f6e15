/**
 * Where a piece of a function's text is in the user's source. A compiler may have dropped its types and its line breaks,
 * so it is found by the words around it.
 */
import { readFileSync } from 'node:fs';
import { type Callee, capture, framesOf, isOurs, type Position } from '../../src/free/trace.js';
import { isGenerator, scriptOf } from './closure.js';

/** The text without comments and strings. Every offset stays as it was. */
const blanked = (text: string): string =>
  text.replace(/\/\/.*|\/\*[^]*?\*\/|(["'`])(?:\\[^]|(?!\1)[^\\])*\1/g, ({ length }) => ' '.repeat(length));

/** Names and keywords, without the modules that a compiler puts before imported ones. */
const wordsOf = (text: string): RegExpExecArray[] =>
  [...blanked(text).matchAll(/[a-z_$][\w$]*/gi)].filter(([word]) => !/^(?:__|import_)/.test(word));

/** The one place in a file that has the longest run of the same words around it, if that run is long enough to tell. */
function search(file: string, words: readonly string[], at: number): Position | undefined {
  const text = readFileSync(file, 'utf8');
  const all = wordsOf(text);
  const run = (from: number, step: 1 | -1): number => {
    let length = 0;
    while (all[from + step * length]?.[0] === (words[at + step * length] ?? '')) length++;
    return length;
  };
  const [best, next] = all
    .map(({ index }, i) => ({ index, length: run(i, 1) + run(i, -1) }))
    .sort((a, b) => b.length - a.length);
  if (best === undefined || best.length === next?.length || best.length < Math.min(6, words.length)) return undefined;
  const lines = text.slice(0, best.index).split('\n');
  return { file, line: lines.length, column: (lines.at(-1) ?? '').length + 1 };
}

/** The place of a character of a function's text or, failing that, of the user's call that led here. */
export function positionIn(f: Callee, offset: number): Position | undefined {
  const own = isGenerator(f) ? framesOf({ stack: `at ${scriptOf(f) ?? ''}:1:1` }) : [];
  const here = framesOf(capture(positionIn, 100));
  const callers = here.filter((frame) => !isOurs(frame) && !/^node:|[\\/]lint[\\/]runtime[\\/]/.test(frame.file));
  const words = wordsOf(String(f));
  const at = words.findIndex(({ index }) => index >= offset);
  for (const file of new Set([...own, ...callers].map((frame) => frame.file)))
    try {
      const found = search(
        file,
        words.map(([word]) => word),
        at,
      );
      if (found !== undefined) return found;
    } catch {
      // A script need not be a file.
    }
  return callers[0];
}
