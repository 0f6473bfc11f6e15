/** The lexical facts that the preprocessor and the parser share: words, line breaks and nested comments. */

export const identifier = String.raw`[_\p{XID_Start}]\p{XID_Continue}*`;

/** A number is one word, so that neither its suffix nor its exponent is taken for a name. */
export const word = String.raw`${identifier}|\d[\w.]*`;

export const isIdentifier = (text: string): boolean => wholeIdentifier.test(text);
const wholeIdentifier = new RegExp(`^${identifier}$`, 'u');

/** The lines of a file, without a byte-order mark, broken where WGSL breaks them. */
export const linesOf = (text: string): string[] => text.replace(/^\uFEFF/, '').split(/\r\n|[\n\v\f\r\x85\u2028\u2029]/);

export interface Uncommented {
  /** The same length as the text, with spaces for comments. Line breaks stay. */
  readonly code: string;
  /** The offset of a block comment that never ends. */
  readonly unclosed?: number;
}

/** Blanks the comments of a text whose line breaks are all `\n`. */
export function withoutComments(text: string): Uncommented {
  const [opening, inside] = [/\/\/[^\n]*|\/\*/g, /\/\*|\*\//g];
  let [code, copied] = ['', 0];
  for (let found = opening.exec(text); found !== null; found = opening.exec(text)) {
    let end = opening.lastIndex;
    for (let depth = found[0] === '/*' ? 1 : 0; depth > 0; end = inside.lastIndex) {
      inside.lastIndex = end;
      const mark = inside.exec(text);
      if (mark === null) return { code: code + text.slice(copied), unclosed: found.index };
      depth += mark[0] === '/*' ? 1 : -1;
    }
    code += text.slice(copied, found.index) + blank(text.slice(found.index, end));
    copied = opening.lastIndex = end;
  }
  return { code: code + text.slice(copied) };
}

/** Spaces in the place of all but line breaks. */
export const blank = (text: string): string => text.replace(/[^\n]+/g, (line) => ' '.repeat(line.length));

/** The index of the last of some ascending numbers that is at most `value`, or -1. */
export function lastAtMost(ascending: readonly number[], value: number): number {
  let [low, high] = [-1, ascending.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if ((ascending[middle] as number) <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** The offset at which each line starts. */
export const lineStarts = (text: string): number[] => [
  0,
  ...Array.from(text.matchAll(/\n/g), ({ index }) => index + 1),
];
