/** A file of tensors, whatever its format. A reader finds where each tensor lies; nothing is read until it is asked for. */
import { either as E, type taskEither as TE } from 'fp-ts';
import { convert, readableTypes, unitOf, type ValueArrays } from './elements.js';
import { caught, FormatError, quoted, someOf } from './error.js';
import { readExactly, type ByteSource } from './source.js';

/** A value of a file's metadata. A 64-bit integer is a `bigint` only if a number cannot hold it. */
export type MetadataValue = string | number | bigint | boolean | readonly MetadataValue[];

/** One tensor of a file. Its bytes come little-endian and row by row, however the file keeps them. */
export interface Tensor {
  readonly name: string;
  /** A `BlockType`; F64, I8 to I64, U8 to U64 or BOOL; an 8-bit float such as F8_E4M3; or a type that has no values here. */
  readonly type: string;
  /** The contiguous dimension is the last, as in NumPy. GGUF's own order is the reverse. */
  readonly shape: readonly number[];
  /** 0 if not even the type's size is known. */
  readonly byteLength: number;
  /** Its bytes, or a range of them: a large tensor can go to a device piece by piece. */
  bytes(range?: { readonly offset?: number; readonly length?: number }): TE.TaskEither<FormatError, Uint8Array>;
  /** Its values, decoded. One that the type asked for cannot hold is an error, but an F64 rounds to f32. */
  values<T extends keyof ValueArrays = 'f32'>(type?: T): TE.TaskEither<FormatError, ValueArrays[T]>;
}

/** An open file of tensors. It holds nothing that needs closing. */
export interface TensorFile {
  /** The union is open. */
  readonly format: 'gguf' | 'safetensors' | 'npy' | 'npz';
  readonly metadata: ReadonlyMap<string, MetadataValue>;
  readonly tensors: readonly Tensor[];
  /** The tensor of that name or, given no name, the file's only one. The error lists what the file does hold. */
  tensor(name?: string): E.Either<FormatError, Tensor>;
}

/** Where a tensor lies in its file. */
export interface Entry {
  readonly name: string;
  readonly type: string;
  readonly shape: readonly number[];
  readonly offset: number;
  /** What `offset` counts in, if that is not the file itself. */
  readonly source?: ByteSource;
  /** Given where the file says it and the type does not. */
  readonly byteLength?: number;
  /** Why it cannot be read. */
  readonly refusal?: string;
  /** Turns all of its stored bytes into little-endian rows, if they are not that already. */
  readonly arrange?: (stored: Uint8Array) => Uint8Array;
}

/** What a reader finds in a header. */
export interface Contents extends Pick<TensorFile, 'format' | 'metadata'> {
  readonly entries: readonly Entry[];
}

/** The tensors of one file, or of a model's parts together. */
export type Held = Omit<TensorFile, 'tensor'>;

export const showTensor = ({ name, type, shape }: Pick<Entry, 'name' | 'type' | 'shape'>): string =>
  `${quoted(name)} (${type}, ${shape.length === 0 ? 'a scalar' : shape.join('x')})`;

/** A tensor's size in bytes, or 0 if its type is unknown. */
export function byteLengthOf(entry: Entry): number {
  const unit = unitOf(entry.type) ?? { elements: 1, bytes: 0 };
  if (entry.byteLength !== undefined) return entry.byteLength;
  if ((entry.shape.at(-1) ?? 1) % unit.elements !== 0) {
    throw new FormatError(`the rows of ${showTensor(entry)} are not whole blocks of ${unit.elements}.`);
  }
  const length = (entry.shape.reduce((product, size) => product * size, 1) / unit.elements) * unit.bytes;
  if (!Number.isSafeInteger(length)) throw new FormatError(`it is damaged: ${showTensor(entry)} is impossibly large.`);
  return length;
}

function tensorOf(file: string, whole: ByteSource, entry: Entry, all: readonly Entry[]): Tensor {
  const { name, type, shape, arrange, source = whole } = entry;
  const byteLength = byteLengthOf(entry);
  const what = `tensor ${quoted(name)}`;
  const hasBytes = unitOf(type) !== undefined || entry.byteLength !== undefined;
  function unreadable(): FormatError {
    if (entry.refusal !== undefined) return new FormatError(`${what}: ${entry.refusal}`);
    const others = all.filter((other) => readableTypes.includes(other.type)).map(showTensor);
    return new FormatError(
      `${what} has type ${type}, which isokernel cannot ${hasBytes ? 'decode, though it gives its bytes' : 'read'}. ` +
        `It reads ${readableTypes.join(', ')}. Of those, the file holds ${others.length === 0 ? 'none' : someOf(others)}.`,
    );
  }
  async function read(offset = 0, length = byteLength - offset): Promise<Uint8Array> {
    if (!hasBytes) throw unreadable();
    if (![offset, length].every((each) => Number.isInteger(each) && each >= 0) || offset + length > byteLength) {
      throw new FormatError(`${length} bytes from ${offset} are not within the ${byteLength} of ${what}.`);
    }
    if (arrange === undefined) return readExactly(source, entry.offset + offset, length, what);
    return arrange(await readExactly(source, entry.offset, byteLength, what)).subarray(offset, offset + length);
  }
  return {
    name,
    type,
    shape,
    byteLength,
    bytes: ({ offset, length } = {}) => caught(file, () => read(offset, length)),
    values: <T extends keyof ValueArrays>(to = 'f32' as T) =>
      caught(file, async () => {
        if (!readableTypes.includes(type)) throw unreadable();
        return convert(type, await read(), to, what);
      }),
  };
}

/** Names that start and end like the wanted one come first, since a list of hundreds is cut short. */
function nearestFirst(tensors: readonly Tensor[], wanted: string): Tensor[] {
  const shared = (name: string, step: (position: number) => number): number => {
    let length = 0;
    while (length < wanted.length && name.at(step(length)) === wanted.at(step(length))) length++;
    return length;
  };
  return tensors
    .map((tensor) => ({ tensor, score: shared(tensor.name, (at) => at) + shared(tensor.name, (at) => -1 - at) }))
    .sort((one, other) => other.score - one.score)
    .map(({ tensor }) => tensor);
}

/** The tensors that a header describes, once each is known to lie inside the file. */
export function heldIn(file: string, source: ByteSource, { format, metadata, entries }: Contents): Held {
  const endOf = (entry: Entry): number => entry.offset + byteLengthOf(entry);
  const whole = entries.filter((entry) => endOf(entry) <= (entry.source ?? source).size);
  if (whole.length < entries.length) {
    const needed = entries.reduce((end, entry) => Math.max(end, endOf(entry)), 0);
    throw new FormatError(
      `it is truncated: it has ${source.size} bytes, and its tensors need ${needed}. ` +
        (whole.length === 0
          ? `It should hold ${someOf(entries.map(showTensor), 4)}.`
          : `Only ${whole.length} of its ${entries.length} tensors are whole: ${someOf(whole.map(showTensor), 4)}.`),
    );
  }
  return { format, metadata, tensors: entries.map((entry) => tensorOf(file, source, entry, entries)) };
}

/** Adds the look-up by name. `hint` ends the message for a tensor that is not found. */
export function tensorFileOf(file: string, { format, metadata, tensors }: Held, hint = ''): TensorFile {
  const byName = new Map<string, Tensor>();
  for (const tensor of tensors) {
    if (byName.has(tensor.name)) throw new FormatError(`it is damaged: two tensors are named ${quoted(tensor.name)}.`);
    byName.set(tensor.name, tensor);
  }
  function tensor(name?: string): E.Either<FormatError, Tensor> {
    const found = name === undefined ? (tensors.length === 1 ? tensors[0] : undefined) : byName.get(name);
    if (found !== undefined) return E.right(found);
    const held = `${tensors.length}: ${someOf(nearestFirst(tensors, name ?? '').map(showTensor))}`;
    const message =
      tensors.length === 0
        ? `it holds no tensors, only ${metadata.size} metadata entries${metadata.size === 0 ? '' : `: ${someOf([...metadata.keys()].map(quoted), 4)}`}.`
        : name === undefined
          ? `name the tensor that you want. It holds ${held}.`
          : `it has no tensor ${quoted(name)}. It holds ${held}.`;
    return E.left(new FormatError(`${file}: ${message}${hint}`));
  }
  return { format, metadata, tensors, tensor };
}
