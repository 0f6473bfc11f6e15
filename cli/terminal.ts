/** All that the command line prints. Results go to stdout; notices, and progress if there is a terminal, to stderr. */

/** Control characters but for tabs and line feeds, and the overrides that reorder text. */
const UNPRINTABLE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Names and messages come from users' files, and must not drive the terminal. The escape is JSON's, so JSON stays whole. */
const printable = (text: string): string =>
  text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

let progressShown = false;

/** Replaces the line of progress. No text clears it. */
export function showProgress(text = ''): void {
  if (!process.stderr.isTTY || (text === '' && !progressShown)) return;
  const width = process.stderr.columns > 0 ? process.stderr.columns : 80;
  process.stderr.write(`\r\x1b[K${printable(text.replaceAll('\n', ' ')).slice(0, width - 1)}`);
  progressShown = text !== '';
}

export function notify(message: string): void {
  showProgress();
  process.stderr.write(`${printable(message)}\n`);
}

const writeResult = process.stdout.write.bind(process.stdout);
let stdoutIsGivenUp = false;

export function print(text: string): void {
  if (stdoutIsGivenUp) return notify(text);
  showProgress();
  writeResult(printable(text.endsWith('\n') ? text : `${text}\n`));
}

/** It waits until stdout has taken them, so that a slow reader does not fill our memory. False if the reader has left. */
export function printRaw(contents: Uint8Array | string): Promise<boolean> {
  showProgress();
  return new Promise((done) => writeResult(contents, (error) => done(!(error instanceof Error))));
}

/** From here on, what a user's module or kernel prints goes to stderr, so that stdout holds the result alone. */
export function reserveStdout(): void {
  process.stdout.write = process.stderr.write.bind(process.stderr);
}

/** From here on, stdout is for `printRaw` alone. */
export function giveUpStdout(): void {
  stdoutIsGivenUp = true;
}

/** JSON has no typed arrays, and no spelling for 64-bit integers, infinities or NaN: those become strings. */
function plain(_key: string, value: unknown): unknown {
  if (ArrayBuffer.isView(value)) return Array.from(value as Uint8Array);
  return typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)) ? String(value) : value;
}

export const jsonOf = (value: unknown): string => JSON.stringify(value, plain);

export const printJson = (value: unknown): void => print(jsonOf(value));

const PIECE = 4096;

function* piecesOf(value: unknown): Generator<string> {
  if (typeof value !== 'object' || value === null) return yield printable(jsonOf(value ?? null));
  const isList = Array.isArray(value) || ArrayBuffer.isView(value);
  const list = value as readonly unknown[];
  yield isList ? '[' : '{';
  if (!isList) {
    for (const [index, [name, member]] of Object.entries(value)
      .filter(([, each]) => each !== undefined)
      .entries()) {
      yield `${index === 0 ? '' : ','}${printable(jsonOf(name))}:`;
      yield* piecesOf(member);
    }
  } else {
    for (let start = 0; start < list.length; start += PIECE) {
      const part = list.slice(start, start + PIECE);
      if (start > 0) yield ',';
      if (part.every(Number.isFinite)) yield part.join();
      else
        for (const [index, each] of part.entries()) {
          if (index > 0) yield ',';
          yield* piecesOf(each);
        }
    }
  }
  yield isList ? ']' : '}';
}

/** As `printJson`, for plain data whose text may be longer than memory or a string can hold. */
export async function printLongJson(value: unknown): Promise<void> {
  let pending = '';
  for (const piece of piecesOf(value)) {
    pending += piece;
    if (pending.length < 2 ** 16) continue;
    if (!(await printRaw(pending))) return;
    pending = '';
  }
  await printRaw(`${pending}\n`);
}
