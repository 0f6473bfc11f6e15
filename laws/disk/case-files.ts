/** Shaders, their includes and a case's data, from the disk. Paths may have Windows' separators. */
import { realpathSync } from 'node:fs';
import { dirname, isAbsolute, join, sep } from 'node:path';
import { readBytes, readText } from './read.js';
import { limits } from '../../src/wgsl/refusal.js';
import type { IncludeResolver } from '../../src/wgsl/syntax/preprocess.js';
import { input, isSameFile, jsonIn, statusAt, tensorsIn } from './inputs.js';
import type { Choice } from '../../src/family/space.js';
import { InputError } from '../target.js';
import { type Case, decodeCases, noCase } from '../case-file/decode.js';
import { type Settings, Variants } from '../case-file/variants.js';
import { isRecord } from '../../src/formats/json.js';
import type { Files } from '../case-file/files.js';
import { readingsOf } from '../case-file/tensors.js';
import { remembered } from '../../src/ir/cached.js';

/** No character takes more than four bytes. */
export const shaderIn = (path: string): string => readText(input(path), 4 * limits.characters);

const isFile = (path: string): boolean => statusAt(path)?.isDirectory() === false;

function within(folder: string, written: string): string {
  const path = written.replaceAll('\\', '/');
  const [literal, tidy] = isAbsolute(path) ? [path, path] : [folder + sep + path, join(folder, path)];
  // `join` cancels ".." against a link's name, where the system goes up from the folder that the link leads to.
  return statusAt(literal) === undefined || literal === tidy || isSameFile(literal, tidy)
    ? tidy
    : realpathSync.native(literal);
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
      return file === undefined ? undefined : { file, text: remembered(texts, file, () => shaderIn(file)) };
    },
    has: (path) => isFile(beside(path)),
    tensors: (path) => tensorsIn(beside(path)),
    bytes: async (path) => readBytes(input(beside(path))),
    module: async (path) => (await import('./module.js')).importModule(beside(path)),
  };
}

/** What a case names is an input even where this command has no need to read it, as `run` has none of expected values. */
function noteInputs(caseFile: string, { buffers, expect, specification }: Case): void {
  const note = (path: string): void => void input(within(dirname(caseFile), path));
  const visit = (value: unknown): void => {
    if (isRecord(value)) return Object.values(value).forEach(visit);
    const [, written] = (typeof value === 'string' ? /^\s*(?:file|bytes)\s*:(.*)$/s.exec(value) : null) ?? [];
    if (written !== undefined) for (const { path } of readingsOf(written.trim())) note(path);
  };
  for (const { value } of [...buffers.values(), ...expect.values()]) visit(value);
  if (specification !== undefined) note(specification.value);
}

/** A file that a shader includes is an input even where an `#if` leaves it out. */
function noteIncludes(path: string, text: string, find: IncludeResolver): void {
  const texts = new Map([[path, text]]);
  for (const [from, each] of texts)
    for (const [, name = ''] of each.matchAll(/#[ \t]*include[ \t]*["<]([^">\n]+)/g))
      try {
        const found = texts.size > limits.includes ? undefined : find(name, from);
        if (found !== undefined) texts.set(found.file, found.text);
      } catch {
        // It was noted before it was read. If the shader needs it, the preprocessor says what is wrong.
      }
}

interface OpenOptions extends Settings {
  readonly case?: string | undefined;
  readonly include: readonly string[];
  readonly only?: Choice | undefined;
}

/** Reads a shader and its case file. `cases` are those of `all` that `only` picks, by name or by number. */
export function openShader(
  path: string,
  options: OpenOptions,
): { all: readonly Case[]; cases: readonly Case[]; variantsOf: (testCase: Case) => Variants } {
  const { case: caseFile, include, only } = options;
  const text = shaderIn(path);
  const files = filesOnDisk(caseFile ?? path, include);
  const all = caseFile === undefined ? [noCase(path, files)] : decodeCases(jsonIn(caseFile), files);
  for (const testCase of all) {
    noteInputs(caseFile ?? path, testCase);
    noteIncludes(path, text, files.include(testCase.include));
  }
  const cases = all.filter(({ name }, index) => only === undefined || name === String(only) || index + 1 === only);
  if (cases.length === 0)
    throw new InputError(`There is no case ${String(only)} among the ${all.length} of the case file.`);
  return { all, cases, variantsOf: (testCase) => new Variants(path, text, testCase, options) };
}
