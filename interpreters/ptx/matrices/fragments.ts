/**
 * f16 fragments on the tensor cores. A fragment is a grid of 8 by 8 blocks, held column of blocks by column of blocks,
 * which is the order that `mma.sync` wants. In each block a lane holds two neighbours: along a row, or for a right
 * operand along a column. Lane `l` has line `l / 4` of the block, from position `2 * (l % 4)`.
 */
import type { FragmentAddress, FragmentLoad, FragmentMultiply, FragmentStore } from '../../../src/ir/statement.js';
import { range } from '../../../src/types/inspect.js';
import type { Float, FragmentType, Half } from '../../../src/types/type.js';
import { scalarSize } from '../../../src/types/layout.js';
import { braces, type Operand } from '../code.js';
import { fixedIndex, type Index, productOf, sumOf } from '../memory/indices.js';
import { type Address, load, readInto, store, widest } from '../memory/memory.js';
import { arrayAt, elementAt, type Elements, type Intent } from '../memory/pointers.js';
import type { Printer } from '../printer.js';
import { halvesOf, inRegister, joinHalves, type Leaf, nth, type Value } from '../values.js';

const side = 8;

interface Block {
  readonly row: number;
  readonly column: number;
}

/** The blocks of a fragment, in the order of its registers. */
const blocksOf = ({ rows, columns }: FragmentType): Block[] =>
  range(columns / side).flatMap((column) => range(rows / side).map((row) => ({ row, column })));

/** The registers of some blocks: one for each of f16, and two of f32. */
const registersOf = (type: FragmentType, value: Value, blocks: readonly Block[]): Value =>
  blocks.flatMap(({ row, column }) => {
    const [position, size] = [column * (type.rows / side) + row, type.element === 'f16' ? 1 : 2];
    return value.slice(position * size, (position + 1) * size);
  });

/** A fragment's place in memory. */
interface Tile {
  readonly elements: Elements;
  /** A lane's two neighbours are neighbours in memory too. */
  readonly paired: boolean;
  /** A power of two that divides the index at which each line starts. */
  readonly multiple: number;
  /** The index of the element at a line of a block, and a position in that line. Lines are contiguous in memory. */
  readonly at: (block: Block, line: Index, position: Index) => Index;
}

function tileOf(printer: Printer, { place, stride, order }: FragmentAddress, type: FragmentType, intent: Intent): Tile {
  const { integers } = printer;
  const { elements, index } = arrayAt(printer, place, intent);
  const [pitch, byRows] = [printer.index(stride), order === 'row-major'];
  const offsetOf = (line: Index, position: Index): Index => sumOf(integers, productOf(integers, line, pitch), position);
  return {
    elements,
    paired: byRows === (type.use !== 'right'),
    multiple: Math.min(index.multiple, pitch.multiple),
    at: ({ row, column }, line, position) => {
      const corner = offsetOf(fixedIndex(side * (byRows ? row : column)), fixedIndex(side * (byRows ? column : row)));
      return sumOf(integers, sumOf(integers, index, offsetOf(line, position)), corner);
    },
  };
}

/** `width` bits of the lane's number from bit `from`, times a power of two. */
export function laneBits(printer: Printer, from: number, width: number, scale = 1): Index {
  if (width === 0) return fixedIndex(0);
  const { code, integers } = printer;
  const bits = code.pure('b32', 'bfe.u32', printer.special('laneid'), `${from}`, `${width}`);
  return { operand: integers.scale(bits, scale), max: (2 ** width - 1) * scale, multiple: scale };
}

/** Where a lane's two elements of a block are: one access if they are an aligned pair, and else two. */
function shareOf(
  printer: Printer,
  tile: Tile,
  type: FragmentType,
  block: Block,
  intent: Intent,
): { address: Address; leaves: Leaf[] }[] {
  const { integers, kernel } = printer;
  const [group, pair] = [laneBits(printer, 2, 3), laneBits(printer, 0, 2, 2)];
  const leaves = range(2).map((step) => ({ scalar: type.element, offset: step * scalarSize(type.element) }));
  const { address, length } = tile.elements;
  // The last element of an odd array has no partner in bounds. A buffer has whole words, so its f16 come in pairs.
  const evenLength =
    typeof length === 'number'
      ? length % 2 === 0
      : (type.element === 'f16' && address.align >= 4) || kernel.unchecked === true;
  if (tile.paired && tile.multiple >= 2 && evenLength)
    return [{ address: elementAt(printer, tile.elements, tile.at(block, group, pair), intent, 2), leaves }];
  return range(2).map((step) => {
    const along = sumOf(integers, pair, fixedIndex(step));
    const index = tile.paired ? tile.at(block, group, along) : tile.at(block, along, group);
    return { address: elementAt(printer, tile.elements, index, intent), leaves: leaves.slice(0, 1) };
  });
}

/** One `ldmatrix` takes all of a fragment's blocks. Each group of 8 lanes gives the addresses of one block's lines. */
function loadMatrices(printer: Printer, tile: Tile, type: FragmentType, order: FragmentAddress['order']): Value {
  const { integers } = printer;
  const [down, across] = [Math.log2(type.rows / side), Math.log2(type.columns / side)];
  const [row, column] = [laneBits(printer, 3, down, side), laneBits(printer, 3 + down, across, side)];
  const [line, position] = order === 'row-major' ? [row, column] : [column, row];
  const index = tile.at({ row: 0, column: 0 }, sumOf(integers, laneBits(printer, 0, 3), line), position);
  const address = elementAt(printer, tile.elements, index, 'read', side);
  return loadBlocks(printer, address, blocksOf(type).length, !tile.paired);
}

/** `count` blocks, for each of which 8 lanes give the addresses of its lines. */
export function loadBlocks({ code }: Printer, address: Address, count: number, transposing: boolean): Value {
  code.requireVersion(65);
  const opcode = `ldmatrix.sync.aligned.m8n8.x${count}${transposing ? '.trans' : ''}.shared.b16`;
  return readInto(code, address, opcode, 'b32', count);
}

export function printFragmentLoad(statement: FragmentLoad, printer: Printer): Value {
  const { code } = printer;
  const type = statement.type as FragmentType;
  const tile = tileOf(printer, statement, type, 'read');
  const { address, length } = tile.elements;
  const wholeLines = address.align === widest && tile.multiple >= side && Number(length) % side === 0;
  if (type.element === 'f16' && address.space === 'shared' && wholeLines)
    return loadMatrices(printer, tile, type, statement.order);
  return blocksOf(type).flatMap((block) => {
    const two = shareOf(printer, tile, type, block, 'read').flatMap((part) => load(code, part.address, part.leaves));
    return type.element === 'f16' ? [joinHalves(code, nth(two, 0), nth(two, 1))] : two;
  });
}

export function printFragmentStore(statement: FragmentStore, printer: Printer): void {
  const { code } = printer;
  const type = printer.typeOf(statement.value) as FragmentType;
  const tile = tileOf(printer, statement, type, 'write');
  for (const block of blocksOf(type)) {
    const registers = registersOf(type, printer.value(statement.value), [block]);
    const two = type.element === 'f16' ? halvesOf(code, nth(registers, 0)) : registers;
    shareOf(printer, tile, type, block, 'write').forEach(({ address, leaves }, step) =>
      store(code, address, leaves, two.slice(step)),
    );
  }
}

/** 16 by 8 sums, plus a product that is 8 deep for each register of `right`. Turing multiplies 8 deep at a time. */
export function multiplyBlocks(
  printer: Printer,
  element: Float,
  left: Value,
  right: Value,
  sums: Value,
  factor: Half = 'f16',
): Value {
  const { code, target } = printer;
  if (target.sm < 80 && right.length > 1)
    return right.reduce(
      (partial, block, depth) =>
        multiplyBlocks(printer, element, left.slice(2 * depth, 2 * depth + 2), [block], partial),
      sums,
    );
  code.requireVersion(65);
  const results = sums.map(() => code.register('b32'));
  const opcode = `mma.sync.aligned.m16n8k${side * right.length}.row.col.${element}.${factor}.${factor}.${element}`;
  code.define(results, opcode, ...[results, left, right, sums].map(braces));
  return results;
}

export function printFragmentMultiply({ left, right, addend }: FragmentMultiply, printer: Printer): Value {
  const { code } = printer;
  const typeOf = (id: number): FragmentType => printer.typeOf(id) as FragmentType;
  const operand = (id: number, rows: readonly number[], columns: readonly number[]): Operand[] =>
    registersOf(
      typeOf(id),
      printer.value(id),
      columns.flatMap((column) => rows.map((row) => ({ row, column }))),
    ).map((register) => inRegister(code, id === addend && typeOf(id).element === 'f32' ? 'f32' : 'u32', register));
  const { element, columns } = typeOf(addend);
  const inner = range(typeOf(left).columns / side);
  return range(columns / side).flatMap((column) =>
    multiplyBlocks(
      printer,
      element,
      operand(left, [0, 1], inner),
      operand(right, inner, [column]),
      operand(addend, [0, 1], [column]),
    ),
  );
}
