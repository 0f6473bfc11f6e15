/**
 * The C-like preprocessor that inference projects run over their shaders. Comments and layout are kept, and
 * every position in the output maps back to its file, line and column. A text that has no directives and
 * uses no macros changes only in its byte-order mark and line breaks.
 */
import type { SourceLocation } from '../../ir/statement.js';
import { NOT_UTF8 } from '../../ir/source.js';
import { type QuotedFile, weslImport, withoutWeslNames } from './imports.js';
import { type Expansion, Macros } from './macros.js';
import { limits, type Positioned, refuse } from '../refusal.js';
import { identifier, isIdentifier, lastAtMost, linesOf, lineStarts, withoutComments } from './text.js';

/** Finds the file that `#include "name"` means in the file `from`. `file` names it in messages. */
export type IncludeResolver = (
  name: string,
  from: string,
) => { readonly file: string; readonly text: string } | undefined;

export interface Preprocessed {
  readonly text: string;
  /** Where a line and column of `text`, both from 1, came from. */
  readonly locate: (line: number, column: number) => SourceLocation;
  /** As they stand at the end of the text. */
  readonly macros: Macros;
}

/** One file with its includes. */
export interface ModuleText extends Preprocessed {
  /** Of every module of the shader so far. */
  readonly importedFiles: readonly QuotedFile[];
}

interface Origin {
  readonly file: string;
  readonly line: number;
  readonly expansions: readonly Expansion[];
}

/** An open `#if`. It is `done` once an arm has been taken, or if it lies in skipped text. */
interface Conditional {
  readonly at: SourceLocation;
  state: 'taking' | 'waiting' | 'done';
  sawElse: boolean;
}

/** What the modules of one shader share. */
interface Shared {
  readonly macros: Macros;
  readonly include: IncludeResolver | undefined;
  readonly importedFiles: QuotedFile[];
  readonly spent: { characters: number; includes: number };
}

interface Preprocessing extends Shared {
  readonly lines: string[];
  readonly origins: Origin[];
  /** The files that have said `#pragma once`. */
  readonly once: Set<string>;
  /** Each `#import` as WESL, which has them before all else. */
  readonly imports: (Origin & { readonly text: string })[];
}

const leadingName = new RegExp(`^${identifier}`, 'u');

const nameIn = (directive: string, rest: string, at: SourceLocation): string =>
  leadingName.exec(rest)?.[0] ?? refuse(at, `#${directive} needs a name`);

/** Handles the `#if` family, and says whether the directive was of it. */
function branch(open: Conditional[], directive: string, rest: string, at: SourceLocation, macros: Macros): boolean {
  if (!/^((el)?if(n?def)?|else|endif)$/.test(directive)) return false;
  if (directive.startsWith('if')) {
    if (open.length === limits.brackets) refuse(at, `#if nests more than ${limits.brackets} deep`);
    open.push({ at, state: isTaking(open) ? 'waiting' : 'done', sawElse: false });
  }
  const current = open.at(-1) ?? refuse(at, `#${directive} has no #if`);
  if (directive === 'endif') return open.pop() !== undefined;
  if (current.sawElse) refuse(at, `#${directive} comes after the #else of the #if on line ${current.at.line}`);
  current.sawElse = directive === 'else';
  const holds = (): boolean =>
    directive.endsWith('def')
      ? macros.has(nameIn(directive, rest, at)) !== directive.endsWith('ndef')
      : directive === 'else' || macros.holds(rest, at);
  current.state = current.state !== 'waiting' ? 'done' : holds() ? 'taking' : 'waiting';
  return true;
}

const isTaking = (open: readonly Conditional[]): boolean => (open.at(-1)?.state ?? 'taking') === 'taking';

function includeFile(run: Preprocessing, rest: string, at: SourceLocation, depth: number, once = false): void {
  const name = /^(?:"([^"]+)"|<([^>]+)>)$/.exec(rest)?.slice(1).join('') ?? refuse(at, '#include needs a "file"');
  if (depth === limits.includeDepth)
    refuse(at, `#include nests more than ${limits.includeDepth} deep: does "${name}" include itself?`);
  if (++run.spent.includes > limits.includes) refuse(at, `there are more than ${limits.includes} includes`);
  const found = run.include?.(name, at.file) ?? refuse(at, `cannot find "${name}" to include`);
  if (run.once.has(found.file)) return;
  if (once) run.once.add(found.file);
  readFile(run, found.file, found.text, depth + 1);
}

function obey(run: Preprocessing, directive: string, rest: string, at: SourceLocation, depth: number): void {
  if (directive === 'include') includeFile(run, rest, at, depth);
  else if (directive === 'import') {
    if (/^"[^"]+"\s*;?$/.test(rest)) includeFile(run, rest.replace(/\s*;$/, ''), at, depth, true);
    else run.imports.push({ ...at, expansions: [], text: weslImport(rest, run.importedFiles, at) });
  } else if (directive === 'undef') run.macros.set(nameIn(directive, rest, at), undefined);
  else if (directive === 'define') {
    const name = nameIn(directive, rest, at);
    if (rest[name.length] === '(')
      refuse(at, `the macro ${name} has parameters, which are not supported: use a function`);
    run.macros.set(name, rest.slice(name.length).trim());
  } else if (directive === 'error') refuse(at, `#error ${rest}`);
  else if (directive === 'pragma') {
    if (rest === 'once') run.once.add(at.file);
  } else if (directive !== 'define_import_path') refuse(at, `unknown directive #${directive}`);
}

function expanded(line: string, expansions: readonly Expansion[]): string {
  let [result, copied] = ['', 0];
  for (const { start, name, text } of expansions) {
    result += line.slice(copied, start) + text;
    copied = start + name.length;
  }
  return result + line.slice(copied);
}

function readFile(run: Preprocessing, file: string, source: string, depth: number): void {
  run.spent.characters += source.length;
  if (run.spent.characters > limits.characters)
    refuse({ file, line: 1, column: 1 }, `the shader is longer than ${limits.characters} characters`);
  const lines = linesOf(source);
  const text = lines.join('\n');
  const { code, unclosed } = withoutComments(text);
  if (unclosed !== undefined) {
    const starts = lineStarts(text);
    const index = lastAtMost(starts, unclosed);
    refuse({ file, line: index + 1, column: unclosed - (starts[index] ?? 0) + 1 }, 'this comment never ends');
  }
  const [codeLines, expandable] = [code.split('\n'), withoutWeslNames(code).split('\n')];
  const open: Conditional[] = [];
  const put = (index: number, line: string, expansions: readonly Expansion[] = []): void => {
    run.lines.push(expanded(line, expansions));
    run.origins.push({ file, line: index + 1, expansions });
  };
  // A block comment may start on a line that is dropped, or end on one. The rest of it must then go too.
  const commentsSurvive = !codeLines.some(
    (line, index) => line.trimStart().startsWith('#') && /\/\*|\*\//.test(lines[index] ?? ''),
  );
  for (let index = 0; index < lines.length; index++) {
    let line = codeLines[index] as string;
    const at = { file, line: index + 1, column: Math.max(line.search(/\S/), 0) + 1 };
    if (isTaking(open) && line.includes('\uFFFD')) refuse({ ...at, column: line.indexOf('\uFFFD') + 1 }, NOT_UTF8);
    if (line[at.column - 1] !== '#' || line[at.column] === '{') {
      const kept = commentsSurvive ? (lines[index] as string) : line;
      if (isTaking(open)) put(index, kept, run.macros.expansionsIn(expandable[index] as string, at));
      else put(index, '');
      continue;
    }
    const parts: string[] = [];
    // An import goes on until its braces close.
    const isImport = /^\s*#\s*import\b/.test(line);
    for (let braces = 0; ; line = codeLines[++index] ?? '') {
      if (isImport) braces += line.split('{').length - line.split('}').length;
      if (braces > 0 && index >= lines.length) refuse(at, "this #import's '{' is never closed");
      if (braces <= 0 && !line.trimEnd().endsWith('\\')) break;
      parts.push(line.trimEnd().replace(/\\$/, ''));
      put(index, '');
    }
    const whole = [...parts, line].join(' ').trim();
    const [, directive = '', rest = ''] = /^#\s*(\w*)\s*(.*)$/.exec(whole.replace(/^#\s*else\s+if/, '#elif')) ?? [];
    if (!branch(open, directive, rest, at, run.macros) && isTaking(open)) obey(run, directive, rest, at, depth);
    put(index, '');
  }
  const unfinished = open.at(-1);
  if (unfinished !== undefined) refuse(unfinished.at, 'this #if has no #endif');
}

/** A column inside a macro's expansion maps to the macro's name. */
function originalColumn(expansions: readonly Expansion[], column: number): number {
  let growth = 0;
  for (const { start, name, text } of expansions) {
    if (column <= start + growth) break;
    if (column <= start + growth + text.length) return start + 1;
    growth += text.length - name.length;
  }
  return column - growth;
}

function readModule(shared: Shared, source: string, file: string): ModuleText {
  const run: Preprocessing = { ...shared, lines: [], origins: [], once: new Set(), imports: [] };
  readFile(run, file, source, 0);
  const { macros, imports, importedFiles } = run;
  const origins = [...imports, ...run.origins];
  return {
    text: [...imports.map(({ text }) => text), ...run.lines].join('\n'),
    macros,
    importedFiles,
    locate: (line, column) => {
      const origin = origins[line - 1];
      if (origin === undefined) return { file, line, column };
      const own = line <= imports.length ? 1 : originalColumn(origin.expansions, column);
      return { file: origin.file, line: origin.line, column: own };
    },
  };
}

/** Gives the function that preprocesses each module of the shader `file`. They share their macros and their limits. */
export function preprocessor(
  file: string,
  defines: ReadonlyMap<string, string>,
  include?: IncludeResolver,
): (source: string, file: string) => ModuleText {
  for (const [name, value] of defines)
    if (!isIdentifier(name) || linesOf(value).length > 1)
      refuse({ file, line: 1, column: 1 }, `the define ${JSON.stringify(name)} must be a name with a one-line value`);
  const shared = { macros: new Macros(defines), include, importedFiles: [], spent: { characters: 0, includes: 0 } };
  return (source, name) => readModule(shared, source, name);
}

/** The way back from an offset in a text to the user's file. */
export function offsetLocator({ text, locate }: Preprocessed): (where: Positioned) => SourceLocation {
  const starts = lineStarts(text);
  return ({ start }) => {
    const index = lastAtMost(starts, start);
    return locate(index + 1, start - (starts[index] ?? 0) + 1);
  };
}
