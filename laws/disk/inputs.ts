/** The files that were read. Each is noted here, so that no output replaces one, by whatever name it is reached. */
import { type BigIntStats, fstatSync, statSync } from 'node:fs';
import type { JsonFile } from '../../src/formats/json.js';
import { openTensors, pathBeside } from '../../src/formats/open.js';
import type { TensorFile } from '../../src/formats/tensor.js';
import { orThrow } from '../target.js';
import { readJson } from './read.js';

export const inputs = new Set<string>();

/** Notes that a file is an input, and gives its path back. */
export const input = (path: string): string => (inputs.add(path), path);

export const jsonIn = (path: string): JsonFile => readJson(input(path));

/** Every part of a model is an input. */
export const tensorsIn = async (path: string): Promise<TensorFile> =>
  orThrow(await openTensors(input(path), { beside: (name) => input(pathBeside(path, name)) })());

/** Notes the other parts of models that were named and never opened. An input that is no such model has none. */
export async function noteParts(): Promise<void> {
  const models = [...inputs].filter((path) => /\.(gguf|json)$/i.test(path) && statusAt(path)?.isFile() === true);
  await Promise.allSettled(models.map(tensorsIn));
}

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
