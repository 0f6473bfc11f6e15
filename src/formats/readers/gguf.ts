/**
 * Reads a GGUF header, versions 2 and 3. It is read in pieces, and every count is checked against the file's size and a
 * fixed limit before anything is allocated for it.
 */
import { viewOf } from '../../types/pack.js';
import { FormatError, quoted } from '../error.js';
import { ggmlTypeNames } from '../ggml-types.js';
import { readExactly, type ByteSource } from '../source.js';
import type { Contents, Entry, MetadataValue } from '../tensor.js';

/** Far above any real model's, whose largest parts are a vocabulary of 250,000 and a tokenizer's JSON. */
const LIMITS = { entries: 2 ** 16, name: 2 ** 16, string: 2 ** 26, array: 2 ** 23, depth: 8, rank: 4, header: 2 ** 28 };
const PIECE = 2 ** 15;

const narrow = (value: bigint): number | bigint => (Number.isSafeInteger(Number(value)) ? Number(value) : value);

type Scalar = readonly [bytes: number, read: (view: DataView, at: number) => MetadataValue];
const [STRING, ARRAY] = [8, 9];
const SCALARS = new Map<number, Scalar>([
  [0, [1, (view, at) => view.getUint8(at)]],
  [1, [1, (view, at) => view.getInt8(at)]],
  [2, [2, (view, at) => view.getUint16(at, true)]],
  [3, [2, (view, at) => view.getInt16(at, true)]],
  [4, [4, (view, at) => view.getUint32(at, true)]],
  [5, [4, (view, at) => view.getInt32(at, true)]],
  [6, [4, (view, at) => view.getFloat32(at, true)]],
  [7, [1, (view, at) => view.getUint8(at) !== 0]],
  [10, [8, (view, at) => narrow(view.getBigUint64(at, true))]],
  [11, [8, (view, at) => narrow(view.getBigInt64(at, true))]],
  [12, [8, (view, at) => view.getFloat64(at, true)]],
]);

/** A token may be a byte-order mark, which a decoder would otherwise drop. */
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

class Cursor {
  position = 0;
  /** The part of the header that is being read, for messages. */
  place = 'the header';
  private start = 0;
  private piece: Uint8Array = new Uint8Array(0);

  constructor(private readonly source: ByteSource) {}

  damaged(cause: string): FormatError {
    return new FormatError(`it is a damaged GGUF file: ${this.place} ${cause}, at byte ${this.position}.`);
  }

  async take(length: number): Promise<Uint8Array> {
    if (this.position + length > this.start + this.piece.length) {
      if (this.position + length > LIMITS.header) throw this.damaged(`passes the limit of ${LIMITS.header} bytes`);
      const wanted = Math.max(length, Math.min(PIECE + this.position, this.source.size - this.position));
      this.piece = await readExactly(this.source, this.position, wanted, `${this.place} of this GGUF file`);
      this.start = this.position;
    }
    this.position += length;
    return this.piece.subarray(this.position - length - this.start, this.position - this.start);
  }

  async u32(): Promise<number> {
    return viewOf(await this.take(4)).getUint32(0, true);
  }

  async u64(): Promise<bigint> {
    return viewOf(await this.take(8)).getBigUint64(0, true);
  }

  /** A count of things that take at least `each` bytes. */
  async count(things: string, each: number, limit: number): Promise<number> {
    const count = await this.u64();
    if (count > limit) throw this.damaged(`claims ${count} ${things}, and the limit is ${limit}`);
    if (Number(count) * each > this.source.size - this.position) {
      const claim = `${this.place} claims ${count} ${things}`;
      throw new FormatError(`it is a truncated or damaged GGUF file: it has ${this.source.size} bytes, and ${claim}.`);
    }
    return Number(count);
  }

  async string(limit: number): Promise<string> {
    return utf8.decode(await this.take(await this.count('bytes of text', 1, limit)));
  }
}

async function readValues(cursor: Cursor, type: number, count: number, depth: number): Promise<MetadataValue[]> {
  const scalar = SCALARS.get(type);
  if (scalar !== undefined) {
    const [size, read] = scalar;
    const view = viewOf(await cursor.take(count * size));
    return Array.from({ length: count }, (_, index) => read(view, index * size));
  }
  if (type !== STRING && type !== ARRAY) throw cursor.damaged(`has the unknown value type ${type}`);
  if (depth > LIMITS.depth) throw cursor.damaged(`nests arrays more than ${LIMITS.depth} deep`);
  const values: MetadataValue[] = [];
  while (values.length < count) {
    if (type === STRING) values.push(await cursor.string(LIMITS.string));
    else {
      const element = await cursor.u32();
      const length = await cursor.count('elements', SCALARS.get(element)?.[0] ?? 8, LIMITS.array);
      values.push(await readValues(cursor, element, length, depth + 1));
    }
  }
  return values;
}

async function readEntry(cursor: Cursor): Promise<Entry> {
  const name = await cursor.string(LIMITS.name);
  cursor.place = `the description of tensor ${quoted(name)}`;
  const rank = await cursor.u32();
  if (rank > LIMITS.rank) throw cursor.damaged(`claims ${rank} dimensions, and the limit is ${LIMITS.rank}`);
  const shape: number[] = [];
  while (shape.length < rank) shape.unshift(await cursor.count('elements', 0, Number.MAX_SAFE_INTEGER));
  const id = await cursor.u32();
  return { name, shape, type: ggmlTypeNames.get(id) ?? `GGML type ${id}`, offset: Number(await cursor.u64()) };
}

function checkVersion(version: number): void {
  if (version === 2 || version === 3) return;
  const kind = version === 0x02000000 || version === 0x03000000 ? 'a big-endian GGUF file' : `GGUF version ${version}`;
  throw new FormatError(`it is ${kind}, and isokernel reads little-endian versions 2 and 3.`);
}

export async function readGguf(source: ByteSource): Promise<Contents> {
  const cursor = new Cursor(source);
  await cursor.take('GGUF'.length);
  checkVersion(await cursor.u32());
  const tensorCount = await cursor.count('tensors', 24, LIMITS.entries);
  const metadataCount = await cursor.count('metadata entries', 13, LIMITS.entries);

  const metadata = new Map<string, MetadataValue>();
  while (metadata.size < metadataCount) {
    cursor.place = `metadata entry ${metadata.size + 1} of ${metadataCount}`;
    const key = await cursor.string(LIMITS.name);
    cursor.place = `metadata entry ${quoted(key)}`;
    if (metadata.has(key)) throw cursor.damaged('comes twice');
    const [value = []] = await readValues(cursor, await cursor.u32(), 1, 0);
    metadata.set(key, value);
  }
  const alignment = metadata.get('general.alignment') ?? 32;
  if (typeof alignment !== 'number' || !Number.isInteger(alignment) || alignment < 1) {
    throw new FormatError(`it is a damaged GGUF file: general.alignment is ${quoted(String(alignment))}.`);
  }

  const entries: Entry[] = [];
  while (entries.length < tensorCount) {
    cursor.place = `the description of tensor ${entries.length + 1} of ${tensorCount}`;
    const entry = await readEntry(cursor);
    if (entry.offset % alignment !== 0) throw cursor.damaged(`has an offset that is no multiple of ${alignment}`);
    entries.push(entry);
  }
  const data = Math.ceil(cursor.position / alignment) * alignment;
  return { format: 'gguf', metadata, entries: entries.map((entry) => ({ ...entry, offset: data + entry.offset })) };
}
