/**
 * Where a piece of a function's text is in the user's source. A compiler may have dropped its types and its line breaks,
 * so it is found by the words around it, in the files on the stack and those that they import.
 */
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Callee, capture, framesOf, isOurs, type Position } from '../../src/free/trace.js';

const mostFiles = 200;
/** A shorter run of words may match by chance. */
const leastRun = 6;

/** The text without comments and strings. Every offset stays as it was. */
const blanked = (text: string): string =>
  text.replace(/\/\/.*|\/\*[^]*?\*\/|(["'`])(?:\\[^]|(?!\1)[^\\])*\1/g, ({ length }) => ' '.repeat(length));

/** Names, keywords and strict comparisons, without the modules that a compiler puts before imported ones. */
const wordsOf = (text: string): RegExpExecArray[] =>
  [...blanked(text).matchAll(/[a-z_$][\w$]*|[!=]==/gi)].filter(([word]) => !/^(?:__|import_)/.test(word));

/** The texts of some files, and of those that they reach by relative imports. */
function sourcesFrom(roots: readonly string[]): Map<string, string> {
  const [files, texts] = [new Set(roots), new Map<string, string>()];
  for (const file of files)
    try {
      const text = readFileSync(file, 'utf8');
      if (texts.set(file, text).size === mostFiles) break;
      for (const [, path = ''] of text.matchAll(/\b(?:from|import|require)[\s(]*['"](\.[^'"\n]+)/g))
        for (const name of [path, path.replace(/js$/, 'ts'), `${path}.ts`, `${path}.js`])
          files.add(join(dirname(file), name));
    } catch {
      // A script need not be a file, and only one spelling of an import is.
    }
  return texts;
}

/** The place in a text with the longest run of the same words as are around `words[at]`. */
function bestIn(text: string, words: readonly RegExpExecArray[], at: number): { index: number; length: number } {
  const all = wordsOf(text);
  const run = (from: number, step: 1 | -1): number => {
    let length = 0;
    while (all[from + step * length]?.[0] === (words[at + step * length]?.[0] ?? '')) length++;
    return length;
  };
  return all
    .map(({ index }, i) => ({ index, length: run(i, 1) + run(i, -1) }))
    .reduce((best, next) => (next.length > best.length ? next : best), { index: 0, length: 0 });
}

/** The place of a character of a function's text or, failing that, of the user's call that led here. */
export function positionIn(f: Callee, offset: number): Position | undefined {
  const frames = framesOf(capture(positionIn, 100));
  const callers = frames.filter((frame) => !isOurs(frame) && !/^node:|[\\/]lint[\\/]runtime[\\/]/.test(frame.file));
  const words = wordsOf(String(f));
  const at = words.findIndex(({ index }) => index >= offset);
  const own = callers.map(({ file }) => file).filter((file) => !file.includes('node_modules'));
  const [best] = [...sourcesFrom([...own, ...process.argv.slice(1, 2)])]
    .map(([file, text]) => ({ file, text, ...bestIn(text, words, at) }))
    .sort((a, b) => b.length - a.length);
  if (best === undefined || best.length < Math.min(leastRun, words.length)) return callers[0];
  const lines = best.text.slice(0, best.index).split('\n');
  return { file: best.file, line: lines.length, column: (lines.at(-1) ?? '').length + 1 };
}
