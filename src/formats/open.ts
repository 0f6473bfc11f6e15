/** Opens a file of tensors. The format is told from the first bytes, never from the name. */
import type { taskEither as TE } from 'fp-ts';
import { caught, FormatError, quoted } from './error.js';
import { NPY_MAGIC, readNpy } from './npy.js';
import { readGguf } from './readers/gguf.js';
import { readNpz } from './readers/npz.js';
import { joinShards, joinSplit, type OpenPart, splitOf } from './readers/parts.js';
import { readSafetensors } from './readers/safetensors.js';
import { nameOf, readExactly, sourceOf, type ByteSource, type FileInput } from './source.js';
import { type Held, heldIn, tensorFileOf, type Contents, type TensorFile } from './tensor.js';

/** How to open a model that lies in several files. */
export interface OpenOptions {
  /** Gives another of its files by name, such as a `File` that the user picked. For a path, the default is its folder. */
  readonly beside?: (name: string) => FileInput | undefined | Promise<FileInput | undefined>;
  /** Opens one part of a split GGUF without the others. */
  readonly alone?: boolean;
}

/** What people most often have in place of the file that they meant. */
const LOOK_ALIKES: readonly (readonly [start: string, what: string])[] = [
  ['\x1f\x8b', 'compressed with gzip'],
  ['version https://git-lfs', 'a Git LFS pointer, which `git lfs pull` replaces with the real file'],
  ['<', 'HTML or XML, as a failed download leaves'],
  ...['lmgg', 'fmgg', 'tjgg'].map((start) => [start, "in one of GGML's formats from before GGUF"] as const),
];

/** An object or a comment, after any byte-order mark and white space. */
const JSON_START = /^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\t\n\r \0]*(\{|\/\0?[/*]|[\t\n\r ]\0?$)/;

async function readContents(source: ByteSource): Promise<Contents | 'index'> {
  if (source.size === 0) throw new FormatError('it is empty.');
  const start = String.fromCharCode(...(await readExactly(source, 0, Math.min(source.size, 24), 'its start')));
  if (start.startsWith('GGUF')) return readGguf(source);
  if (start.startsWith(NPY_MAGIC)) return readNpy(source);
  if (start.startsWith('PK\x03\x04') || start.startsWith('PK\x05\x06')) return readNpz(source);
  if (start[8] === '{' && (start[7] === '\0' || !/^(\xef\xbb\xbf|[\s!-~]{3})[\s!-~]{5}/.test(start)))
    return readSafetensors(source);
  if (JSON_START.test(start)) return 'index';
  const what = LOOK_ALIKES.find(([prefix]) => start.startsWith(prefix))?.[1];
  const instead = what === undefined ? `It starts with ${quoted(start.slice(0, 12))}` : `It is ${what}`;
  throw new FormatError(`it is not a GGUF, safetensors, .npy or .npz file. ${instead}.`);
}

/** Where a path's last name starts. */
const nameAt = (path: string): number => Math.max(path.lastIndexOf('/'), path.lastIndexOf('\\')) + 1;

/** The path of a file in the same folder. */
export const pathBeside = (path: string, name: string): string => path.slice(0, nameAt(path)) + name;

const partOpener =
  (file: string, beside: OpenOptions['beside']): OpenPart =>
  async (name, format) => {
    const what = `its part ${quoted(name)}`;
    const input = await beside?.(name);
    if (input === undefined) throw new FormatError(`${what} is needed too. Give it through the option beside.`);
    const opened = await caught(what, async () => {
      const source = await sourceOf(input);
      const contents = await readContents(source);
      if (contents === 'index' || contents.format !== format) throw new FormatError(`it is not a ${format} file.`);
      return heldIn(pathBeside(file, name), source, contents);
    })();
    if (opened._tag === 'Left') throw opened.left;
    return opened.right;
  };

/**
 * Opens a GGUF, safetensors, .npy or .npz file. Only the header is read, so a large file costs little. Any part of a
 * split GGUF, or the index of a sharded safetensors, opens the whole model.
 */
export function openTensors(input: FileInput, options: OpenOptions = {}): TE.TaskEither<FormatError, TensorFile> {
  const file = nameOf(input);
  const { beside = typeof input === 'string' ? (name: string) => pathBeside(input, name) : undefined, alone } = options;
  const openPart = partOpener(file, beside);
  return caught(file, async () => {
    const source = await sourceOf(input);
    const contents = await readContents(source);
    if (contents === 'index') return tensorFileOf(file, await joinShards(source, openPart));
    const held: Held = heldIn(file, source, contents);
    const split = splitOf(held);
    if (split === undefined) return tensorFileOf(file, held);
    if (alone === true || beside === undefined)
      return tensorFileOf(file, held, ` It is part ${split.part} of ${split.count}, opened without the others.`);
    return tensorFileOf(file, await joinSplit(file.slice(nameAt(file)), held, openPart));
  });
}
