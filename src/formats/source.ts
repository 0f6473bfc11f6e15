/** Random access to bytes, wherever they are. Readers see only this, so they run anywhere and read only what they need. */
import { FormatError } from './error.js';

/** Bytes that can be read in any order, such as a file or the ranges of a URL. */
export interface ByteSource {
  /** What messages call it. */
  readonly name?: string;
  readonly size: number;
  /** Is only asked for ranges within `size`. */
  readonly read: (offset: number, length: number) => Promise<Uint8Array>;
}

/** Where a file is: at a path (in Node), in a `Blob` or `File`, in memory, or behind a source of your own. */
export type FileInput = string | Blob | ArrayBuffer | ArrayBufferView | ByteSource;

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file.',
  ENOTDIR: 'there is no such file.',
  EACCES: 'permission to read it is denied.',
};

/** Node takes no more than this in one read. */
const LONGEST_READ = 2 ** 30;

/** The file is open only during a read, so there is nothing to close. */
async function pathSource(path: string): Promise<ByteSource> {
  // Asked for at run time, so that a bundle for the browser holds no reference to Node.
  const files = (globalThis as { process?: Partial<NodeJS.Process> }).process?.getBuiltinModule?.('node:fs/promises');
  if (files === undefined) throw new FormatError('a path needs Node 20.16 or later. Pass a Blob or bytes instead.');
  const status = await files.stat(path).catch((error: NodeJS.ErrnoException) => {
    const cause = CAUSES[error.code ?? ''];
    throw cause === undefined ? error : new FormatError(cause);
  });
  if (status.isDirectory()) throw new FormatError('it is a folder, not a file.');
  // A pipe can be read only once, and in order.
  if (status.isFIFO()) return memorySource(await files.readFile(path));
  return {
    size: status.size,
    async read(offset, length) {
      const bytes = new Uint8Array(length);
      const handle = await files.open(path);
      try {
        for (let done = 0; done < length;) {
          const { bytesRead } = await handle.read(bytes, done, Math.min(length - done, LONGEST_READ), offset + done);
          if (bytesRead === 0) return bytes.subarray(0, done);
          done += bytesRead;
        }
        return bytes;
      } finally {
        await handle.close();
      }
    },
  };
}

const memorySource = ({ buffer, byteOffset, byteLength }: ArrayBufferView): ByteSource => ({
  size: byteLength,
  read: (offset, length) => Promise.resolve(new Uint8Array(buffer, byteOffset + offset, length).slice()),
});

export const nameOf = (input: FileInput): string =>
  typeof input === 'string' ? input : ((input as { name?: string } | undefined)?.name ?? 'the file');

export async function sourceOf(input: FileInput): Promise<ByteSource> {
  if (typeof input === 'string') return pathSource(input);
  if (ArrayBuffer.isView(input)) return memorySource(input);
  if ('byteLength' in input) return memorySource(new Uint8Array(input));
  if (!('arrayBuffer' in input)) return input;
  return {
    size: input.size,
    read: async (offset, length) => new Uint8Array(await input.slice(offset, offset + length).arrayBuffer()),
  };
}

/** Exactly these bytes. The size is checked first, so a damaged length allocates nothing. */
export async function readExactly(
  source: ByteSource,
  offset: number,
  length: number,
  what: string,
): Promise<Uint8Array> {
  if (offset + length > source.size) {
    throw new FormatError(`it is truncated: it has ${source.size} bytes, and ${what} ends at ${offset + length}.`);
  }
  const bytes = await source.read(offset, length);
  if (bytes.length !== length) throw new FormatError(`it was truncated while ${what} was being read.`);
  return bytes;
}
