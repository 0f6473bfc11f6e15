/** The command line's own reading and writing of files, with failures as `InputError`s. */
import { existsSync, rmSync } from 'node:fs';
import { lstat, readFile, rename, writeFile } from 'node:fs/promises';
import { getSystemErrorMap } from 'node:util';
import type { either as E } from 'fp-ts';
import { cleaningUpOnInterrupt } from './interrupt.js';
import { InputError } from './target.js';

export function orThrow<A>(result: E.Either<Error, A>): A {
  if (result._tag === 'Left') throw result.left;
  return result.right;
}

export function fileError(verb: 'read' | 'write', path: string, error: unknown): InputError {
  const { errno, message } = error as NodeJS.ErrnoException;
  return new InputError(`Cannot ${verb} ${path}: ${getSystemErrorMap().get(errno ?? 0)?.[1] ?? message}.`);
}

/** A JSON file's value. Windows tools write a byte-order mark, and some of them UTF-16. */
export async function readJson(path: string): Promise<unknown> {
  try {
    const bytes = await readFile(path);
    const encoding = bytes[0] === 0xff ? 'utf-16le' : bytes[0] === 0xfe ? 'utf-16be' : 'utf-8';
    return JSON.parse(new TextDecoder(encoding).decode(bytes));
  } catch (error) {
    throw fileError('read', path, error);
  }
}

/** Writes a whole file or, if that fails or is interrupted, leaves what was there. */
export async function writeWhole(path: string, contents: Uint8Array | string): Promise<void> {
  const temporary = `${path}.${process.pid}.partial`;
  const clean = (): void => (existsSync(temporary) ? rmSync(temporary) : undefined);
  process.once('exit', clean);
  try {
    // Renaming over a link, a pipe or a device would replace it.
    if ((await lstat(path).catch(() => undefined))?.isFile() === false) return await writeFile(path, contents);
    await cleaningUpOnInterrupt(() => writeFile(temporary, contents).then(() => rename(temporary, path)));
    process.off('exit', clean);
  } catch (error) {
    throw fileError('write', path, error);
  }
}
