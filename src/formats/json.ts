/**
 * JSON as people write it, with comments and trailing commas. Every JSON file comes through here. Values are built
 * from the parser's events, with no syntax tree, so a list of numbers costs no more than the numbers.
 */
import { either as E } from 'fp-ts';
import { type JSONPath, printParseErrorCode, visit } from 'jsonc-parser';
import { NOT_UTF8 } from '../ir/source.js';
import { FormatError, quoted } from './error.js';
import { decodeText, lineAt } from './text.js';

const DIALECT = { allowTrailingComma: true };
/** The parser recurses. */
const DEEPEST = 1000;

const FAULTS: Readonly<Record<ReturnType<typeof printParseErrorCode>, string>> = {
  InvalidSymbol: 'expected a number such as 0.5, true, false, null, or text in double quotes',
  InvalidNumberFormat: 'expected a number such as 0.5',
  UnexpectedEndOfNumber: 'expected a number such as 0.5',
  PropertyNameExpected: 'expected a name in double quotes',
  ValueExpected: 'expected a value',
  ColonExpected: 'expected a colon',
  CommaExpected: 'expected a comma',
  CloseBraceExpected: 'expected }',
  CloseBracketExpected: 'expected ]',
  EndOfFileExpected: 'expected the end of the file',
  InvalidCommentToken: 'expected no comment',
  UnexpectedEndOfComment: 'expected */ to end the comment',
  UnexpectedEndOfString: 'expected a double quote before the line ends',
  InvalidUnicode: 'expected four hexadecimal digits after \\u (write a path with / or \\\\)',
  InvalidEscapeCharacter: 'expected an escape after \\ (write a path with / or \\\\)',
  InvalidCharacter: 'expected an escape such as \\t for a control character',
  '<unknown ParseErrorCode>': 'expected JSON',
};

/** A JSON file that has been read. */
export interface JsonFile {
  readonly name: string;
  readonly value: unknown;
  /** Absent if the value came from a program. */
  readonly text?: string;
}

type Container = unknown[] | Record<string, unknown>;

/** It throws a `FormatError` with the line of the first fault. */
export function jsonFileOf(text: string, name: string): Required<JsonFile> {
  const refuse = (offset: number, fault: string): never => {
    throw new FormatError(`${name}:${lineAt(text, offset)}: ${fault}.`);
  };
  const root: unknown[] = [];
  const outer: Container[] = [];
  let [current, key]: [Container, string] = [root, ''];
  const add = (value: unknown): void => {
    if (Array.isArray(current)) current.push(value);
    // Assignment would take "__proto__" for the prototype.
    else Object.defineProperty(current, key, { value, enumerable: true, writable: true, configurable: true });
  };
  const open = (container: Container, offset: number): void => {
    if (outer.length === DEEPEST) refuse(offset, `this JSON nests more than ${DEEPEST} deep`);
    add(container);
    outer.push(current);
    current = container;
  };
  const close = (): void => {
    const closed = current;
    current = outer.pop() ?? root;
    // An array that has grown keeps room for 16 more, which in a list of vectors is most of the memory.
    if (Array.isArray(closed) && closed.length < 16 && Array.isArray(current))
      current[current.length - 1] = closed.slice();
  };
  visit(
    text,
    {
      onObjectBegin: (offset) => open({}, offset),
      // V8 learns from a literal what its arrays held, and would box every number once one had held a string.
      onArrayBegin: (offset) => open(Array.of(), offset),
      onObjectEnd: close,
      onArrayEnd: close,
      onObjectProperty(property, offset) {
        if (property.includes('\uFFFD')) refuse(offset, NOT_UTF8);
        if (Object.hasOwn(current, property))
          refuse(offset, `${quoted(property)} is given twice, so it is not clear which is meant. Remove one`);
        key = property;
      },
      onLiteralValue(value: unknown, offset, length) {
        if (value === Infinity || value === -Infinity)
          refuse(offset, `${quoted(text.slice(offset, offset + length))} is too large for a number`);
        // A description is for people, as a comment is.
        if (typeof value === 'string' && key !== 'description' && value.includes('\uFFFD')) refuse(offset, NOT_UTF8);
        add(value);
      },
      onError(code, offset, length) {
        const token = text.slice(offset, offset + length);
        if (token.includes('\uFFFD')) refuse(offset, NOT_UTF8);
        if (text.trim() === '') refuse(0, 'expected JSON, and the file is empty');
        const [special] = /^-?(NaN|Infinity)/.exec(text.slice(offset, offset + 9)) ?? [];
        if (special !== undefined) refuse(offset, `JSON has no ${special}. A case file takes it in double quotes`);
        const found = length === 0 ? 'the end of the file' : quoted(token.replace(/^"|"$/g, ''));
        refuse(offset, `this is not JSON: ${FAULTS[printParseErrorCode(code)]}, got ${found}`);
      },
    },
    DIALECT,
  );
  return { name, value: root[0], text };
}

/** `file:line` of the value at a path or, if it is missing, of the nearest one around it. It reads the text again. */
export function placeIn({ name, text }: JsonFile, path: Readonly<JSONPath>): string {
  if (text === undefined) return name;
  let [found, depth] = [0, -1];
  const onValue = (
    _offset: number,
    _length: number,
    line: number,
    _column: number,
    pathOf: () => JSONPath,
  ): boolean => {
    const here = pathOf();
    const isOnTheWay = here.every((step, index) => step === path[index]);
    if (isOnTheWay && here.length > depth) [found, depth] = [line, here.length];
    return true;
  };
  visit(
    text,
    { onObjectBegin: onValue, onArrayBegin: onValue, onLiteralValue: (_, ...place) => void onValue(...place) },
    DIALECT,
  );
  return `${name}:${found + 1}`;
}

/**
 * The value of a JSON file, such as a tuning file or a kernel's JSON, read as isokernel reads its own: in UTF-8 or
 * UTF-16, with comments and trailing commas. An error names `file` and the line. A repeated key is an error.
 */
export const parseJson = (
  contents: Uint8Array | ArrayBuffer | string,
  file = 'the file',
): E.Either<FormatError, unknown> =>
  E.tryCatch(
    () => {
      if (typeof contents === 'string') return jsonFileOf(contents.replace(/^\uFEFF/, ''), file).value;
      return jsonFileOf(decodeText('length' in contents ? contents : new Uint8Array(contents), file), file).value;
    },
    (cause) => (cause instanceof FormatError ? cause : new FormatError(`${file}: ${String(cause)}`, { cause })),
  );

/** Whether a parsed value is an object, and not a list or null. */
export const isRecord = (value: unknown): value is Readonly<Record<string, unknown>> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
