/** Bytes as text, by the web's rules: UTF-8, unless a byte-order mark says UTF-16. Every text file comes through here. */
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { FormatError } from './error.js';

/** The line of an offset, from 1. */
export function lineAt(text: string, offset: number): number {
  const breaks = /\r\n?|\n/g;
  let line = 1;
  while ((breaks.exec(text)?.index ?? offset) < offset) line++;
  return line;
}

/** Bytes that are not UTF-8 become U+FFFD, which is harmless in a comment, so each reader refuses it where it matters. */
export function decodeText(bytes: Uint8Array, file: string): string {
  const text = legacyHookDecode(bytes);
  const zero = text.indexOf('\0');
  if (zero < 0) return text;
  throw new FormatError(
    `${file}:${lineAt(text, zero)}: this is not text: it has a zero byte, as binary files, UTF-32 and UTF-16 with no byte-order mark do. Save it as UTF-8.`,
  );
}
