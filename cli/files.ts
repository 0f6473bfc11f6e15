/**
 * The files of one command. Every input is noted here, so that no output replaces one, by whatever name it is reached.
 * Destinations are tried before the work starts.
 */
import { type BigIntStats, fstatSync, statSync } from 'node:fs';
import { devNull } from 'node:os';
import type { either as E } from 'fp-ts';
import { readJson } from '../laws/disk/read.js';
import { assertWritable, writeWhole } from '../laws/disk/write.js';
import type { JsonFile } from '../src/formats/json.js';
import { openTensors } from '../src/formats/open.js';
import type { TensorFile } from '../src/formats/tensor.js';
import { InputError } from './target.js';
import { giveUpStdout, printRaw } from './terminal.js';

export function orThrow<A>(result: E.Either<Error, A>): A {
  if (result._tag === 'Left') throw result.left;
  return result.right;
}

const inputs = new Set<string>();

/** Notes that a file is an input of this command, and gives its path back. */
export const input = (path: string): string => (inputs.add(path), path);

export const jsonIn = (path: string): JsonFile => readJson(input(path));

export const tensorsIn = async (path: string): Promise<TensorFile> => orThrow(await openTensors(input(path))());

/** The status of a path or a descriptor, if anything is there. */
export function statusAt(file: string | number): BigIntStats | undefined {
  try {
    return typeof file === 'number' ? fstatSync(file, { bigint: true }) : statSync(file, { bigint: true });
  } catch {
    return undefined;
  }
}

/** Symbolic links, hard links and a disk that ignores case all lead to the same inode. */
export function isSameFile(one: string, other: string | number): boolean {
  const [a, b] = [statusAt(one), statusAt(other)];
  return a !== undefined && b !== undefined && a.dev === b.dev && a.ino === b.ino && a.ino !== 0n;
}

export const isStdout = (path: string): boolean => path === '-' || (isSameFile(path, 1) && !isSameFile(path, devNull));

/** Where a command's file goes. */
export interface Destination {
  /** Refuses to go on if it is one of the inputs so far. */
  readonly assertNoInput: () => void;
  readonly write: (contents: Uint8Array | string) => Promise<void>;
}

/** If it is stdout, that is kept for the file alone, and what the command prints goes to stderr. */
export function destinationFor(option: string, path: string, json: boolean): Destination {
  const toStdout = isStdout(path);
  if (toStdout && json)
    throw new InputError(`${option} ${path} and --json both want stdout. Name a file, or drop --json.`);
  const assertNoInput = (): void => {
    const same = statusAt(path)?.isFile() === true ? [...inputs].find((each) => isSameFile(path, each)) : undefined;
    if (same !== undefined)
      throw new InputError(`${option} ${path} would replace ${same}, an input of this command. Name another file.`);
  };
  assertNoInput();
  if (toStdout) giveUpStdout();
  else assertWritable(path);
  return {
    assertNoInput,
    async write(contents) {
      assertNoInput();
      await (toStdout ? printRaw(contents) : writeWhole(path, contents));
    },
  };
}
