/**
 * NumPy's .npz: a zip archive of .npy files, compressed or not. Opening unpacks only the start of each. An array is
 * unpacked whole when it is read, because its CRC-32 covers all of it.
 */
import type { FileEntry } from '@zip.js/zip.js';
import { causeOf, FormatError, quoted, someOf } from '../error.js';
import { readNpyEntry } from '../npy.js';
import { type ByteSource, readExactly } from '../source.js';
import { byteLengthOf, type Contents, type Entry } from '../tensor.js';

/** No deflated stream grows by more than this. */
const GREATEST_RATIO = 1032;

const damaged = (cause: string): FormatError => new FormatError(`it is a truncated or damaged .npz file: ${cause}.`);

/** The first `length` bytes of a member. */
async function unpack(member: FileEntry, length: number): Promise<Uint8Array> {
  const bytes = new Uint8Array(length);
  let filled = 0;
  const hasEnough = (): boolean => filled >= length && length < member.uncompressedSize;
  const sink = new WritableStream<Uint8Array>({
    write(chunk, controller) {
      bytes.set(chunk.subarray(0, length - filled), filled);
      filled = Math.min(length, filled + chunk.length);
      if (hasEnough()) controller.error(new Error('The rest is not needed.'));
    },
  });
  await member.getData(sink).catch((error: unknown) => {
    if (!hasEnough()) throw damaged(`${quoted(member.filename)} cannot be unpacked (${causeOf(error)})`);
  });
  return bytes.subarray(0, filled);
}

async function entryOf(member: FileEntry): Promise<Entry> {
  const { filename, uncompressedSize: size, compressedSize, compressionMethod, encrypted } = member;
  if (encrypted || (compressionMethod !== 0 && compressionMethod !== 8))
    throw new FormatError(`${quoted(filename)} in it is encrypted, or compressed by another method than deflate.`);
  if (size > GREATEST_RATIO * compressedSize) throw damaged(`${quoted(filename)} claims ${size} bytes`);

  let start: Uint8Array = new Uint8Array(0);
  async function readStart(offset: number, length: number): Promise<Uint8Array> {
    if (offset + length > start.length) start = await unpack(member, Math.min(size, offset + length + 256));
    return start.subarray(offset, offset + length);
  }
  const entry = { ...(await readNpyEntry({ size, read: readStart })), name: filename.slice(0, -'.npy'.length) };
  const needed = entry.offset + byteLengthOf(entry);
  if (entry.refusal === undefined && needed !== size)
    throw damaged(`${quoted(filename)} has ${size} bytes, and its header describes ${needed}`);

  // Kept weakly, so that reading piece by piece seldom unpacks twice, and an open file still holds no data.
  let unpacked: WeakRef<Uint8Array> | undefined;
  async function read(offset: number, length: number): Promise<Uint8Array> {
    const bytes = unpacked?.deref() ?? (await unpack(member, size));
    unpacked = new WeakRef(bytes);
    return bytes.slice(offset, offset + length);
  }
  return { ...entry, source: { size, read } };
}

export async function readNpz(source: ByteSource): Promise<Contents> {
  // Loaded only now, since the kernel library imports this folder too. This build inflates with `DecompressionStream`.
  const { Reader, ZipReader } = await import('@zip.js/zip.js/lib/zip-core-custom.js');
  const reader = Object.assign(new Reader(source), {
    size: source.size,
    readUint8Array: (offset: number, length: number) =>
      readExactly(source, offset, Math.max(0, Math.min(length, source.size - offset)), 'a part of the archive'),
  });
  // A member's name is an array's key, such as `/dense/kernel`, and is never used as a path.
  const all = await new ZipReader(reader, { useWebWorkers: false, checkCrc32: true, filenameValidation: 'tolerant' })
    .getEntries()
    .catch((error: unknown) => Promise.reject(damaged(`it is no whole zip archive (${causeOf(error)})`)));
  // macOS adds a folder of its own to what it zips.
  const members = all.filter((each): each is FileEntry => /^(?!__MACOSX\/).*\.npy$/s.test(each.filename));
  if (members.length === 0 && all.length > 0) {
    const names = all.map(({ filename }) => filename);
    const kind = names.some((name) => name.endsWith('data.pkl')) ? 'a PyTorch checkpoint' : 'a zip archive';
    throw new FormatError(`it is ${kind}, not an .npz: it holds no .npy file, only ${someOf(names.map(quoted), 4)}.`);
  }
  const entries: Entry[] = [];
  for (const member of members) entries.push(await entryOf(member));
  return { format: 'npz', metadata: new Map(), entries };
}
