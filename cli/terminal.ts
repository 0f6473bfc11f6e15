/** All that the command line prints. Results go to stdout; notices, and progress if there is a terminal, to stderr. */

let progressShown = false;

/** Replaces the line of progress. No text clears it. */
export function showProgress(text = ''): void {
  if (!process.stderr.isTTY || (text === '' && !progressShown)) return;
  const width = process.stderr.columns > 0 ? process.stderr.columns : 80;
  process.stderr.write(`\r\x1b[K${text.slice(0, width - 1)}`);
  progressShown = text !== '';
}

export function notify(message: string): void {
  showProgress();
  process.stderr.write(`${message}\n`);
}

const writeResult = process.stdout.write.bind(process.stdout);

export function print(text: string): void {
  showProgress();
  writeResult(text.endsWith('\n') ? text : `${text}\n`);
}

/** From here on, what a user's module or kernel prints goes to stderr, so that stdout holds the result alone. */
export function reserveStdout(): void {
  process.stdout.write = process.stderr.write.bind(process.stderr);
}

/** JSON has no typed arrays, and no spelling for 64-bit integers, infinities or NaN: those become strings. */
function plain(_key: string, value: unknown): unknown {
  if (ArrayBuffer.isView(value)) return Array.from(value as Uint8Array);
  return typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)) ? String(value) : value;
}

export const printJson = (value: unknown): void => print(JSON.stringify(value, plain));
