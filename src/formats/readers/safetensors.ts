/** Reads a safetensors header: a length, then JSON that gives each tensor's type, shape and byte range. */
import { viewOf } from '../../types/pack.js';
import { unitOf } from '../elements.js';
import { FormatError, quoted } from '../error.js';
import { readExactly, type ByteSource } from '../source.js';
import { byteLengthOf, showTensor, type Contents, type Entry } from '../tensor.js';

/** The format's own limit. */
const LONGEST_HEADER = 100_000_000;

const damaged = (cause: string): FormatError => new FormatError(`it is a damaged safetensors file: ${cause}.`);

const isCounts = (value: unknown): value is number[] =>
  Array.isArray(value) && value.every((each: number) => Number.isSafeInteger(each) && each >= 0);

function entryOf(name: string, description: unknown, data: number): Entry {
  const { dtype, shape, data_offsets: range } = Object(description) as Record<string, unknown>;
  if (typeof dtype !== 'string' || !/^\w{1,32}$/.test(dtype))
    throw damaged(`tensor ${quoted(name)} has no valid dtype`);
  if (!isCounts(shape)) throw damaged(`tensor ${quoted(name)} has no valid shape`);
  if (!isCounts(range) || range.length !== 2) throw damaged(`tensor ${quoted(name)} has no valid data_offsets`);
  const [begin = 0, end = 0] = range;
  const entry = { name, type: dtype, shape, offset: data + begin };
  if (end < begin) throw damaged(`tensor ${quoted(name)} has no valid data_offsets`);
  if (unitOf(dtype) === undefined) return { ...entry, byteLength: end - begin };
  if (byteLengthOf(entry) !== end - begin) {
    throw damaged(`${showTensor(entry)} needs ${byteLengthOf(entry)} bytes, and its data_offsets span ${end - begin}`);
  }
  return entry;
}

function parse(bytes: Uint8Array): Record<string, unknown> {
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes)) as Record<string, unknown>;
  } catch {
    throw damaged('its header is not valid JSON');
  }
}

export async function readSafetensors(source: ByteSource): Promise<Contents> {
  const length = viewOf(await readExactly(source, 0, 8, 'its header')).getBigUint64(0, true);
  if (length > LONGEST_HEADER) throw damaged(`its header claims ${length} bytes, and the limit is ${LONGEST_HEADER}`);
  const { __metadata__: notes, ...tensors } = parse(
    await readExactly(source, 8, Number(length), 'its safetensors header'),
  );
  const entries = Object.entries(tensors).map(([name, description]) => entryOf(name, description, 8 + Number(length)));

  let last: Entry | undefined;
  for (const entry of entries
    .filter((each) => byteLengthOf(each) > 0)
    .sort((one, other) => one.offset - other.offset)) {
    if (last !== undefined && entry.offset < last.offset + byteLengthOf(last)) {
      throw damaged(`tensors ${quoted(last.name)} and ${quoted(entry.name)} overlap`);
    }
    last = entry;
  }
  const pairs = Object.entries(Object(notes) as object).filter(
    (pair): pair is [string, string] => typeof pair[1] === 'string',
  );
  return { format: 'safetensors', metadata: new Map(pairs), entries };
}
