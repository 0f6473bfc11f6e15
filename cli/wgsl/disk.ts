/** Shaders, their includes and a case's data, from the disk. Paths may have Windows' separators. */
import { readFileSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, isAbsolute, join } from 'node:path';
import { openTensors } from '../../src/formats/open.js';
import { limits } from '../../src/formats/wgsl/refusal.js';
import { fileError, orThrow } from '../files.js';
import type { Files } from './files.js';

/** Windows tools write a byte-order mark, and some of them UTF-16. */
export function readText(path: string): string {
  try {
    // No character takes more than four bytes.
    if (statSync(path).size > 4 * limits.characters)
      throw new Error(`it is longer than ${limits.characters} characters`);
    const bytes = readFileSync(path);
    return new TextDecoder(bytes[0] === 0xff ? 'utf-16le' : bytes[0] === 0xfe ? 'utf-16be' : 'utf-8').decode(bytes);
  } catch (error) {
    throw fileError('read', path, error);
  }
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function within(folder: string, written: string): string {
  const path = written.replaceAll('\\', '/');
  return isAbsolute(path) ? path : join(folder, path);
}

/** A case's paths count from its file. An include is sought beside its includer, in `searched`, then in the case's folders. */
export function filesOnDisk(caseFile: string, searched: readonly string[]): Files {
  const beside = (path: string): string => within(dirname(caseFile), path);
  const texts = new Map<string, string>();
  return {
    include: (folders) => (name, from) => {
      const file = [dirname(from), ...searched, ...folders.map(beside)]
        .map((folder) => within(folder, name))
        .find(isFile);
      if (file === undefined) return undefined;
      const text = texts.get(file) ?? readText(file);
      texts.set(file, text);
      return { file, text };
    },
    tensors: async (path) => orThrow(await openTensors(beside(path))()),
    bytes: (path) =>
      readFile(beside(path)).catch((error: unknown) => Promise.reject(fileError('read', beside(path), error))),
    module: async (path) => (await import('../targets/module.js')).importModule(beside(path)),
  };
}
