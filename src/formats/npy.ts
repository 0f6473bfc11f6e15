/** NumPy's .npy: reads versions 1 to 3, in either byte order and either element order, and writes version 1. */
import { viewOf } from '../types/pack.js';
import { FormatError, quoted } from './error.js';
import { readExactly, type ByteSource } from './source.js';
import type { Contents, Entry } from './tensor.js';

export const NPY_MAGIC = '\x93NUMPY';
const LONGEST_HEADER = 2 ** 20;
const HIGHEST_RANK = 64;

const damaged = (cause: string): FormatError => new FormatError(`it is a damaged .npy file: ${cause}.`);

/** The header is a Python dictionary with three keys, each of whose values has one simple form. */
function parseHeader(text: string): { descr: string; fortran: boolean; shape: number[] } {
  const field = (key: string, value: string): string | undefined =>
    new RegExp(`["']${key}["']\\s*:\\s*${value}`).exec(text)?.[1];
  const descr = field('descr', '(\\[.*\\])') ?? field('descr', `["']([^"']*)["']`);
  const order = field('fortran_order', '(True|False)');
  const sizes = field('shape', '\\(([^()]*)\\)')?.replace(/,\s*$/, '').trim();
  // Python 2 wrote long integers with an L.
  const shape = sizes === '' ? [] : sizes?.split(',').map((size) => Number(/^\s*(\d+)L?\s*$/.exec(size)?.[1]));
  if (descr === undefined || order === undefined || shape?.every(Number.isSafeInteger) !== true) {
    throw damaged(`its header, ${quoted(text.trim())}, lacks a valid descr, fortran_order or shape`);
  }
  if (shape.length > HIGHEST_RANK) throw damaged(`it claims ${shape.length} dimensions`);
  return { descr, fortran: order === 'True', shape };
}

/** Moves elements of `size` bytes into row-major order, and reverses the bytes of each if `swap` is set. */
function rearrange(
  stored: Uint8Array,
  size: number,
  shape: readonly number[],
  fortran: boolean,
  swap: boolean,
): Uint8Array {
  let stride = size;
  const axes = (fortran ? shape : shape.toReversed()).map((length) => {
    const axis = { length, stride, index: 0 };
    stride *= length;
    return axis;
  });
  const fastestFirst = fortran ? axes.toReversed() : axes;
  const arranged = new Uint8Array(stored.length);
  for (let to = 0, from = 0; to < stored.length; to += size) {
    for (let byte = 0; byte < size; byte++) arranged[to + byte] = stored[from + (swap ? size - 1 - byte : byte)] ?? 0;
    for (const axis of fastestFirst) {
      from += axis.stride;
      if (++axis.index < axis.length) break;
      from -= axis.stride * axis.length;
      axis.index = 0;
    }
  }
  return arranged;
}

/** The array of a .npy file. One of a type that cannot be read has a `refusal`, so that an .npz can still give its others. */
export async function readNpyEntry(source: ByteSource): Promise<Entry> {
  const first = await readExactly(source, 0, 12, 'its .npy header');
  if (!String.fromCharCode(...first).startsWith(NPY_MAGIC)) throw damaged('it does not start as one');
  const start = viewOf(first);
  const version = start.getUint8(6);
  if (version < 1 || version > 3) throw new FormatError(`it is .npy version ${version}, and isokernel reads 1 to 3.`);
  const [at, length] = version === 1 ? [10, start.getUint16(8, true)] : [12, start.getUint32(8, true)];
  if (length > LONGEST_HEADER) throw damaged(`its header claims ${length} bytes, and the limit is ${LONGEST_HEADER}`);
  const { descr, fortran, shape } = parseHeader(
    new TextDecoder().decode(await readExactly(source, at, length, 'its .npy header')),
  );

  const [, order, code] = /^([<>|=]?)(f[248]|[iu][1248]|b1)$/.exec(descr) ?? [];
  const place = { name: 'array', shape, offset: at + length };
  if (code === undefined) {
    const refusal = descr.startsWith('[')
      ? `it holds a structured array, ${quoted(descr)}. Save the field that you want as a plain array.`
      : `its dtype is ${quoted(descr)}, and isokernel reads floats, integers and booleans of up to 8 bytes.`;
    return { ...place, type: `dtype ${quoted(descr)}`, refusal };
  }
  const size = Number(code[1]);
  const type = code === 'b1' ? 'BOOL' : `${code.charAt(0).toUpperCase()}${8 * size}`;
  const arrange = (stored: Uint8Array): Uint8Array => rearrange(stored, size, shape, fortran, order === '>');
  return { ...place, type, ...(fortran || order === '>' ? { arrange } : {}) };
}

export async function readNpy(source: ByteSource): Promise<Contents> {
  const entry = await readNpyEntry(source);
  if (entry.refusal !== undefined) throw new FormatError(entry.refusal);
  return { format: 'npy', metadata: new Map(), entries: [entry] };
}

const DESCRIPTIONS = new Map([
  ['Float32Array', '<f4'],
  ['Int32Array', '<i4'],
  ['Uint32Array', '<u4'],
]);

/** The bytes of a .npy file with these values, row by row. Throws a `RangeError` if they do not fill the shape. */
export function encodeNpy(
  values: Float32Array | Int32Array | Uint32Array,
  shape: readonly number[] = [values.length],
): Uint8Array<ArrayBuffer> {
  const descr = DESCRIPTIONS.get(values[Symbol.toStringTag]);
  if (descr === undefined) throw new TypeError(`encodeNpy takes one of ${[...DESCRIPTIONS.keys()].join(', ')}.`);
  const valid = shape.length <= HIGHEST_RANK && shape.every((size) => Number.isSafeInteger(size) && size >= 0);
  if (!valid || shape.reduce((product, size) => product * size, 1) !== values.length) {
    throw new RangeError(`${values.length} values do not make an array of shape (${shape.join(', ')}).`);
  }
  const text = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${shape.join(', ')}${shape.length === 1 ? ',' : ''}), }`;
  const data = Math.ceil((10 + text.length + 1) / 64) * 64;
  const header = `${`${NPY_MAGIC}\x01\0\0\0${text}`.padEnd(data - 1)}\n`;
  const bytes = new Uint8Array(data + values.byteLength);
  bytes.set(Array.from(header, (character) => character.charCodeAt(0)));
  viewOf(bytes).setUint16(8, data - 10, true);
  bytes.set(new Uint8Array(values.buffer, values.byteOffset, values.byteLength), data);
  return bytes;
}
