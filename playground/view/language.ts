/** Colours for WGSL, PTX and JSON, whose tokens are alike enough for one table. */
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from '@codemirror/language';
import { tags } from '@lezer/highlight';

const tokens: readonly (readonly [RegExp, string | null])[] = [
  [/^\/\/.*/, 'comment'],
  // Unrolled, since a saved buffer is a string of megabytes, and a group for each character would overflow the stack.
  [/^"[^"\\]*(?:\\.[^"\\]*)*"?/, 'string'],
  [/^[@#]!?%?\w+/, 'meta'],
  [
    /^(?:alias|break|case|const|const_assert|continue|continuing|default|else|enable|fn|for|if|let|loop|override|requires|return|struct|switch|var|while)\b/,
    'keyword',
  ],
  [
    /^(?:array|atomic|bool|ptr|sampler|texture_\w+|[biufs](?:8|16|32|64)|vec[234][fhiu]?|mat[234]x[234][fh]?)\b/,
    'typeName',
  ],
  [/^(?:0[xf][\da-f]+[iu]?|\d+\.?\d*(?:e[+-]?\d+)?[iufh]?|true\b|false\b)/i, 'number'],
  [/^\w+(?=\()|^[a-z]+(?=(?:\.\w+)+\s+[%[])/, 'labelName'],
  [/^\w+|^./, null],
];

const language = StreamLanguage.define({
  token: (stream) => tokens.find(([pattern]) => stream.match(pattern) !== null)?.[1] ?? null,
  languageData: { commentTokens: { line: '//' } },
});

const colours = HighlightStyle.define([
  { tag: tags.comment, color: 'var(--dim)' },
  { tag: tags.string, color: 'var(--pass)' },
  { tag: tags.meta, color: 'var(--warn)' },
  { tag: tags.keyword, color: 'var(--violet)' },
  { tag: tags.typeName, color: 'var(--teal)' },
  { tag: tags.number, color: 'var(--orange)' },
  { tag: tags.labelName, color: 'var(--accent)' },
]);

export const highlighting = [language, syntaxHighlighting(colours)];
