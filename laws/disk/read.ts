/** Reading whole files: the one place, for the laws and for the command line. */
import { constants } from 'node:buffer';
import { closeSync, fstatSync, openSync, readFileSync, readSync } from 'node:fs';
import { type JsonFile, jsonFileOf } from '../../src/formats/json.js';
import { decodeText } from '../../src/formats/text.js';
import { fileError } from './error.js';

/** A pipe or a device has no size, and may have no end. */
function drain(descriptor: number, most: number): Uint8Array | undefined {
  const [pieces, piece]: [Uint8Array[], Uint8Array] = [[], new Uint8Array(2 ** 16)];
  for (let size = 0; size <= most;) {
    const count = readSync(descriptor, piece);
    if (count === 0) return Buffer.concat(pieces);
    pieces.push(piece.slice(0, count));
    size += count;
  }
  return undefined;
}

export function readBytes(path: string, most = 2 ** 31 - 1): Uint8Array {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, 'r');
    const status = fstatSync(descriptor);
    if (status.isFile() && status.size <= most) return readFileSync(descriptor);
    const bytes = status.isFile() ? undefined : drain(descriptor, most);
    if (bytes === undefined) throw new Error(`it is longer than ${most} bytes`);
    return bytes;
  } catch (error) {
    throw fileError('read', path, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

export const readText = (path: string, mostBytes = constants.MAX_STRING_LENGTH): string =>
  decodeText(readBytes(path, mostBytes), path);

export const readJson = (path: string): Required<JsonFile> => jsonFileOf(readText(path), path);
