/** Decodes blocks on the host, by their descriptions. The values equal llama.cpp's bit for bit. */
import { viewOf } from '../types/pack.js';
import { bitPosition, blockFormats, blockTypes, isBlockType, type BlockType, type Field } from './blocks.js';
import { scalarInfo } from '../types/scalars.js';

type Reader = (view: DataView, block: number, index: number) => number;

function fieldReader({ kind, parts, zero, levels }: Field, elements: number): Reader {
  const byte = (parts[0]?.bit ?? 0) / 8;
  if (kind === 'exponent') return (view, block) => 2 ** (view.getUint8(block + byte) - 128);
  if (kind !== 'signed' && kind !== 'unsigned') {
    const { read } = scalarInfo[kind];
    return (view, block) => read(view, block + byte) as number;
  }
  const tables = parts.map((part) => ({
    width: part.width,
    positions: Uint16Array.from({ length: elements }, (_, index) => bitPosition(part, index)),
  }));
  return (view, block, index) => {
    let value = 0;
    let filled = 0;
    for (const { width, positions } of tables) {
      const position = positions[index] ?? 0;
      value |= ((view.getUint8(block + (position >> 3)) >> (position & 7)) & ((1 << width) - 1)) << filled;
      filled += width;
    }
    return levels?.[value] ?? (kind === 'signed' ? (value << (32 - filled)) >> (32 - filled) : value) - zero;
  };
}

function productReader(fields: readonly Field[], elements: number): Reader {
  const readers = fields.map((field) => fieldReader(field, elements));
  return (view, block, index) => {
    let product = 1;
    for (const read of readers) product = Math.fround(product * read(view, block, index));
    return product;
  };
}

/** How many neighbouring elements share all of these fields. */
const sharedBy = (fields: readonly Field[], elements: number): number =>
  Math.min(
    elements,
    ...fields.flatMap(({ parts }) =>
      parts.map(({ steps: [first] }) => (first === undefined ? elements : first.stride === 0 ? first.count : 1)),
    ),
  );

/** The values of whole blocks of a type. Throws a `RangeError` for an unknown type, or for a part of a block. */
export function decodeBlocks(type: BlockType, bytes: Uint8Array): Float32Array<ArrayBuffer> {
  if (!isBlockType(type)) throw new RangeError(`${String(type)} is none of ${blockTypes.join(', ')}.`);
  const { elements, bytes: size, scale, quant, offset } = blockFormats[type];
  if (bytes.length % size !== 0) {
    throw new RangeError(`${bytes.length} bytes are not a whole number of ${type} blocks, which have ${size} each.`);
  }
  const view = viewOf(bytes);
  const values = new Float32Array((bytes.length / size) * elements);
  const readScale = productReader(scale, elements);
  const readQuant = fieldReader(quant, elements);
  const readOffset = productReader(offset?.factors ?? [], elements);
  const run = sharedBy([...scale, ...(offset?.factors ?? [])], elements);
  for (let block = 0, next = 0; block < bytes.length; block += size) {
    for (let first = 0; first < elements; first += run) {
      const factor = readScale(view, block, first);
      // Adding -0 changes nothing, not even the sign of a zero.
      const addend = offset === undefined ? -0 : offset.sign * readOffset(view, block, first);
      for (let index = first; index < first + run; index++) {
        values[next++] = Math.fround(factor * readQuant(view, block, index)) + addend;
      }
    }
  }
  return values;
}
