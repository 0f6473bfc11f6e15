/** Opens a file of tensors. The format is told from the first bytes, never from the name. */
import type { taskEither as TE } from 'fp-ts';
import { caught, FormatError, quoted } from './error.js';
import { readGguf } from './gguf.js';
import { NPY_MAGIC, readNpy } from './npy.js';
import { readSafetensors } from './safetensors.js';
import { nameOf, readExactly, sourceOf, type ByteSource, type FileInput } from './source.js';
import { tensorFileOf, type Contents, type TensorFile } from './tensor.js';

/** What people most often have in place of the file that they meant. */
const LOOK_ALIKES: readonly (readonly [start: string, what: string])[] = [
  ['PK', 'a zip archive, such as a .npz or a PyTorch checkpoint'],
  ['\x1f\x8b', 'compressed with gzip'],
  ['version https://git-lfs', 'a Git LFS pointer, which `git lfs pull` replaces with the real file'],
  ['<', 'HTML or XML, as a failed download leaves'],
  ...['lmgg', 'fmgg', 'tjgg'].map((start) => [start, "in one of GGML's formats from before GGUF"] as const),
];

async function readContents(source: ByteSource): Promise<Contents> {
  if (source.size === 0) throw new FormatError('it is empty.');
  const start = String.fromCharCode(...(await readExactly(source, 0, Math.min(source.size, 24), 'its start')));
  if (start.startsWith('GGUF')) return readGguf(source);
  if (start.startsWith(NPY_MAGIC)) return readNpy(source);
  if (start[8] === '{' && (start[7] === '\0' || !/^[\s!-~]{8}/.test(start))) return readSafetensors(source);
  const what = LOOK_ALIKES.find(([prefix]) => start.startsWith(prefix))?.[1];
  const instead = what === undefined ? `It starts with ${quoted(start.slice(0, 12))}` : `It is ${what}`;
  throw new FormatError(`it is not a GGUF, safetensors or .npy file. ${instead}.`);
}

/** Opens a GGUF, safetensors or .npy file. Only the header is read, so a large file costs little. */
export function openTensors(input: FileInput): TE.TaskEither<FormatError, TensorFile> {
  const name = nameOf(input);
  return caught(name, async () => {
    const source = await sourceOf(input);
    return tensorFileOf(name, source, await readContents(source));
  });
}
