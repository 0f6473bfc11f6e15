/**
 * Decodes weights inside a kernel, from the descriptions of their block formats. A run of neighbours is read with
 * the widest loads that its alignment allows, and each word is loaded once.
 */
import { misuse } from '../free/trace.js';
import type { Exp } from '../shader/expressions/exp-types.js';
import { plus } from '../shader/tiles/tile.js';
import { range } from '../types/inspect.js';
import { type ArrayType, f32 } from '../types/type.js';
import { bitPosition, type Bits, type BlockFormat, blockFormats, type BlockType, type Field } from './blocks.js';

type Word = Exp<'u32'>;

/** Some elements of one block. To start their loads early and decode later, `define` the `loads` first. */
export interface DecodedWeights {
  readonly loads: readonly Exp[];
  readonly values: readonly Exp<'f32'>[];
}

/** Where a run's bits start, past their place for element 0 of the block. */
interface Start {
  readonly bytes?: Word;
  readonly shift?: Word;
  /** What `bytes` is a multiple of, up to 16. */
  readonly alignment: number;
}

const alignmentOf = (...bytes: number[]): number =>
  [16, 8, 4, 2].find((unit) => bytes.every((count) => count % unit === 0)) ?? 1;
const sum = (a: Word | undefined, b: Word): Word => (a === undefined ? b : a.add(b));

/** The bits of an index that are set in `mask` are known on the host, and 0 in `first`, which gives the others. */
function startOf({ steps }: Bits, first: Word, mask: number): Start {
  let start: Start = { alignment: 16 };
  let unit = 1;
  for (const step of steps) {
    let known = 1;
    while (known < step.count && (mask & (known * unit)) !== 0) known *= 2;
    const [count, stride] = [step.count / known, step.stride * known];
    const digit = first.div(unit * known).rem(count);
    unit *= step.count;
    if (count === 1 || stride === 0) continue;
    const [bytes, bits] = [stride >> 3, stride & 7];
    if (bytes > 0)
      start = { ...start, bytes: sum(start.bytes, digit.mul(bytes)), alignment: alignmentOf(start.alignment, bytes) };
    if (bits === 0) continue;
    start =
      count * bits <= 8
        ? { ...start, shift: sum(start.shift, digit.mul(bits)) }
        : {
            bytes: sum(start.bytes, digit.mul(bits).shr(3)),
            shift: sum(start.shift, digit.mul(bits).and(7)),
            alignment: 1,
          };
  }
  return start;
}

function blockFormatOf(type: BlockType): BlockFormat {
  if (Object.hasOwn(blockFormats, type)) return blockFormats[type];
  throw misuse(blockFormatOf, `There is no block type ${type}. There are ${Object.keys(blockFormats).join(', ')}.`);
}

/** Plain floats as blocks of a whole run, so that neighbours share their words. */
function formatOf(type: BlockType, length: number): BlockFormat {
  const format = blockFormatOf(type);
  if (format.elements > 1) return format;
  const parts = format.quant.parts.map((part) => ({ ...part, steps: [{ count: length, stride: part.width }] }));
  return { ...format, elements: length, bytes: format.bytes * length, quant: { ...format.quant, parts } };
}

/** Some bits of a word. */
interface Piece {
  readonly word: Word;
  readonly bit: number;
  readonly width: number;
}

/**
 * An integer field as a float, without a conversion, which GPUs do slowly. Its bits stay where they are, in the fraction
 * of a float whose exponent makes the lowest of them worth 1; that float's leading 1 is then subtracted, exactly.
 */
function integerOf({ kind, zero }: Field, pieces: readonly Piece[]): Exp<'f32'> {
  const lowest = (pieces[0]?.bit ?? 0) % 16;
  let top = lowest;
  const placed = pieces.map(({ word, bit, width }, i) => {
    const moved = bit === top ? word : bit > top ? word.shr(bit - top) : word.shl(top - bit);
    const mask = (2 ** width - 1) * 2 ** top;
    top += width;
    // With the exponent's bits set once for the whole word, one `and` picks both a field and its exponent.
    return i === 0 ? moved.or(0x7f800000).and((150 - lowest) * 2 ** 23 + mask) : moved.and(mask);
  });
  const unsigned = placed.reduce((left, right) => left.or(right));
  // Flipping a signed field's top bit adds half its range.
  const bias = kind === 'signed' ? 2 ** (top - lowest - 1) : 0;
  const bits = bias === 0 ? unsigned : unsigned.xor(bias * 2 ** lowest);
  return bits.bitcast(f32).sub(2 ** (23 - lowest) + bias + zero);
}

/** The numbers that have no bit outside `mask`, in order. */
const offsetsIn = (mask: number): number[] => range(mask + 1).filter((offset) => (offset & ~mask) === 0);

/** The weights in one block of a type, and its bytes. A block of floats is one of them. */
export const blockSize = (type: BlockType): { readonly elements: number; readonly bytes: number } =>
  blockFormatOf(type);

/**
 * The offsets of up to `count` weights, a power of two from 4 to 32, that are best decoded together in rows of `columns`:
 * neighbours, and with them the weights that share their bytes, so that every bit that is loaded is used.
 */
export function weightOffsets(type: BlockType, columns: number, count: number): number[] {
  const { elements, bytes, quant } = blockFormatOf(type);
  if (elements === 1)
    return range([8, 4, 2].find((run) => run <= count && run * bytes <= 16 && columns % run === 0) ?? 1);
  const bits = range(Math.log2(elements)).map((bit) => 2 ** bit);
  const sharesByte = (bit: number): boolean =>
    quant.parts.slice(0, 1).some((part) => bitPosition(part, bit) >> 3 === part.bit >> 3);
  const order = [1, 2, ...bits.filter(sharesByte), ...bits.slice(2).filter((bit) => !sharesByte(bit))];
  return offsetsIn(order.slice(0, Math.log2(count)).reduce((mask, bit) => mask | bit, 0));
}

/**
 * Inside a kernel, decodes weights from column `index` on, in the row that starts at weight `row`, to the same values as
 * the host. `which` is a number of neighbours, a power of two that divides both positions, or else `weightOffsets`, whose
 * last has no bit in common with `index`. A row starts a block. The positions come apart so that rows can share the work on `index`.
 */
export function decodeWeights(
  words: Exp<ArrayType<'u32'>>,
  type: BlockType,
  row: Exp<'u32'>,
  index: Exp<'u32'>,
  which: number | readonly number[],
): DecodedWeights {
  const mask = typeof which === 'number' ? which - 1 : (which.at(-1) ?? -1);
  const format = formatOf(type, mask + 1);
  const elements = mask >= 0 && mask < format.elements ? offsetsIn(mask) : [];
  const isRun = typeof which === 'number' || blockFormats[type].elements === 1;
  const isListed = typeof which === 'number' || which.join() === elements.join();
  if (elements.length === 0 || !isListed || (isRun && elements.length !== mask + 1))
    throw misuse(
      decodeWeights,
      `Decode a power of two of neighbours within one block of ${type}, or what weightOffsets gives.`,
    );
  const [rowStart, block] = [row, index].map((element) => element.div(format.elements).mul(format.bytes)) as [
    Word,
    Word,
  ];
  const loads: Exp[] = [];

  function locate(bits: Bits): Piece[] {
    const start = startOf(bits, index, mask);
    const base = rowStart.add(start.bytes === undefined ? block : block.add(start.bytes));
    const aligned = alignmentOf(start.alignment, format.bytes);
    const unit = Math.min(4, aligned);
    const positions = elements.map((element) => bitPosition(bits, element));
    const offsetOf = (position: number, size: number): number => (position >> 3) - ((position >> 3) % size);
    const count = (size: number): number => new Set(positions.map((position) => offsetOf(position, size))).size;
    // A load is wider than a word only if all its words are wanted.
    const size = [16, 8].find((bytes) => bytes <= aligned && count(bytes) * bytes === count(4) * 4) ?? unit;
    const load = (offset: number): Word[] => {
      const loaded: Exp =
        size > 4
          ? words.wide(plus(base.shr(2), offset / 4), (size / 4) as 2 | 4)
          : size === 4
            ? words.at(plus(base.shr(2), offset / 4))
            : size === 2
              ? words.short(plus(base, offset))
              : words.byte(plus(base, offset));
      loads.push(loaded);
      const parts = size > 4 ? range(size / 4).map((i) => (loaded as Exp<'vec4<u32>'>).at(i)) : [loaded as Word];
      return parts.map((word) => (start.shift === undefined ? word : word.shr(start.shift)));
    };
    const loaded = new Map<number, Word[]>();
    return positions.map((position) => {
      const [first, offset] = [offsetOf(position, size), offsetOf(position, unit)];
      if (!loaded.has(first)) loaded.set(first, load(first));
      return { word: loaded.get(first)?.[(offset - first) / 4] as Word, bit: position - 8 * offset, width: bits.width };
    });
  }

  function decode(field: Field): Exp<'f32'>[] {
    const { kind, parts } = field;
    const located = parts.map(locate);
    const valueOf = (pieces: readonly Piece[]): Exp<'f32'> => {
      const [{ word, bit }] = pieces as [Piece];
      if (kind === 'f32') return word.bitcast(f32);
      if (kind === 'f16') return word.unpack2x16float().at(bit / 16);
      if (kind === 'bf16') return (bit === 0 ? word.shl(16) : word.and(0xffff0000)).bitcast(f32);
      return integerOf(field, pieces);
    };
    const shared = new Map<string, Exp<'f32'>>();
    return elements.map((element, i) => {
      const key = parts.map((part) => bitPosition(part, element)).join();
      if (!shared.has(key)) shared.set(key, valueOf(located.map((pieces) => pieces[i] as Piece)));
      return shared.get(key) as Exp<'f32'>;
    });
  }

  const product = (fields: readonly Field[]): Exp<'f32'>[] =>
    fields.map(decode).reduce((left, right) => left.map((value, i) => value.mul(right[i] as Exp<'f32'>)));
  if (format.offset === undefined) return { loads, values: product([...format.scale, format.quant]) };
  // Every format's product fits an f32's 24 bits, so fusing it with the sum changes nothing.
  const [scales, quants, { sign, factors }] = [product(format.scale), decode(format.quant), format.offset];
  const values = product(factors).map((offset, i) =>
    (scales[i] as Exp<'f32'>).fma(quants[i] as Exp<'f32'>, sign > 0 ? offset : offset.neg()),
  );
  return { loads, values };
}
