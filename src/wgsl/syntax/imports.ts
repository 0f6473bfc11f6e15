/** Where WESL and naga_oil, Bevy's preprocessor, meet the C-like one: their imports, and the names that are not macros. */
import type { SourceLocation } from '../../ir/statement.js';
import { refuse } from '../refusal.js';
import { blank, identifier, word } from './text.js';

/** Whether code may need linking. None of these can occur in WGSL, where `import` is reserved. */
export const isWesl = (code: string): boolean => /::|\bimport\s|@\s*(if|elif|else)\b/.test(code);

const weslNames = new RegExp(
  String.raw`(?<![#\w])import\s[^;#]*|@\s*(?:el)?if\s*\([\s!&|()\p{XID_Continue}]*|::\s*${identifier}|${word}(\s*::)?`,
  'gu',
);

/** The length of a condition up to the parenthesis that closes it. */
function conditionLength(text: string): number {
  let depth = 0;
  for (const { 0: bracket, index } of text.matchAll(/[()]/g))
    if ((depth += bracket === '(' ? 1 : -1) === 0) return index + 1;
  return text.length;
}

/** The code with spaces for imports, paths and conditions, whose names must not be expanded as macros. */
export function withoutWeslNames(code: string): string {
  if (!isWesl(code)) return code;
  return code.replace(weslNames, (text: string, qualifies?: string) => {
    if (text.startsWith('@')) return blank(text.slice(0, conditionLength(text))) + text.slice(conditionLength(text));
    return /^(import\s|::)/.test(text) || qualifies !== undefined ? blank(text) : text;
  });
}

/** A file's name in an `#import`, and the file that has that. */
export type QuotedFile = readonly [name: string, from: string];

/** A module's file by its position in a list, as a segment of a path. */
export const fileSegment = /^imported_file_(\d+)$/;

/**
 * The WESL for what follows `#import`. Paths start at the package's root, and each quoted file is added to `files`.
 * Items may also follow a path after a space, as in `#import a::b c, d`.
 */
export function weslImport(rest: string, files: QuotedFile[], at: SourceLocation): string {
  const tree = rest
    .replace(/\s*;$/, '')
    .replace(/"([^"]*)"/g, (_, name: string) => `imported_file_${files.push([name, at.file]) - 1}`)
    .replace(/^([\w:]*\w)\s+(?!as\b)(\w.*)$/, '$1::{$2}');
  if (tree === '') refuse(at, '#import needs a path or a "file"');
  return `import package::{${tree}};`;
}
