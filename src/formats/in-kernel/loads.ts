/**
 * Finds a field's bits inside a kernel. Words are read with the widest loads that their alignment allows, and each only
 * once. Where blocks do not start on a word, long runs are cut out of aligned words with a funnel shift.
 */
import type { Exp } from '../../shader/expressions/exp-types.js';
import { plus } from '../../shader/tiles/tile.js';
import { remembered } from '../../ir/cached.js';
import { range } from '../../types/inspect.js';
import { bitPosition, type Bits, type BlockFormat, fieldsOf } from '../blocks.js';
import { alignmentOf, loadsScale, merged, type WeightRotation } from './rotation.js';

export type Word = Exp<'u32'>;

/** Some bits of a word. */
export interface Piece {
  readonly word: Word;
  readonly bit: number;
  readonly width: number;
}

/** Some elements of a block. The bits of their indices that are set in `mask` are known on the host, and 0 in `index`. */
export interface BlockElements {
  readonly format: BlockFormat;
  /** Where the row starts, in units of so many bytes. */
  readonly rowStart: (size: number) => Word;
  readonly rotation?: WeightRotation | undefined;
  /** See `fieldReader`. */
  readonly nought?: Word | undefined;
  readonly index: Word;
  readonly mask: number;
  readonly elements: readonly number[];
}

/** A bit of the index that is known only at run time, and what it adds. */
interface Term {
  readonly bit: number;
  readonly adds: number;
}

/** Neighbouring bits whose terms double are taken as one digit. */
function sumOf(index: Word, terms: readonly Term[]): Word | undefined {
  const digits: (Term & { count: number })[] = [];
  for (const term of terms.filter(({ adds }) => adds > 0)) {
    const last = digits.at(-1);
    if (last !== undefined && term.bit === last.bit * last.count && term.adds === last.adds * last.count)
      last.count *= 2;
    else digits.push({ ...term, count: 2 });
  }
  const values = digits.map(({ bit, count, adds }) => index.div(bit).rem(count).mul(adds));
  return values.length === 0 ? undefined : values.reduce((a, b) => a.add(b));
}

/** The bytes of the one load that holds all of a block's scales, if there is such a load. */
function headerOf(format: BlockFormat): number {
  const parts = fieldsOf(format).flatMap((field) => (field === format.quant ? [] : field.parts));
  const end = Math.max(0, ...parts.map((part) => bitPosition(part, format.elements - 1) + part.width)) / 8;
  return [8, 16].find((bytes) => end > 4 && end <= bytes && format.bytes % bytes === 0) ?? 0;
}

/** A load from an array of words. Its address counts bytes if it is narrower than a word, and words otherwise. */
export interface Load {
  readonly bytes: number;
  readonly address: Word;
}

/** Gives the piece that each element has of a part. It asks `take` for each load, once. */
export function locator(
  { format, rowStart, rotation, index, mask, elements }: BlockElements,
  take: (load: Load) => Exp,
): (part: Bits) => Piece[] {
  const [aligned, header] = [alignmentOf(format.bytes), headerOf(format)];
  const unknown = range(Math.log2(format.elements))
    .map((bit) => 2 ** bit)
    .filter((bit) => (mask & bit) === 0);
  const known = new Map<string, unknown>();
  const once = <A>(key: unknown[], build: () => A): A => remembered(known, JSON.stringify(key), build) as A;

  /** Counts units of `size` bytes. The row comes last, so that rows share the rest. */
  function addressOf(size: number, terms: readonly Term[], offset: number): Word {
    const [perBlock, within] = [format.bytes / size, sumOf(index, terms)];
    const inRow = plus(index.div(format.elements).mul(perBlock), within ?? 0);
    return rowStart(size).add(plus(inRow, offset));
  }
  const scaled = (terms: readonly Term[], by: number): Term[] =>
    terms.map(({ bit, adds }) => ({ bit, adds: adds * by }));

  /** Word `offset` of a run that is loaded `width` words at a time. `addressAt` takes a load's first word. */
  function wordOf(key: unknown[], offset: number, width: number, addressAt: (first: number) => Word): Word {
    const first = offset - (offset % width);
    const loaded = once([...key, first, width], () => take({ bytes: 4 * width, address: addressAt(first) }));
    return width === 1 ? (loaded as Word) : (loaded as Exp<'vec4<u32>'>).at(offset - first);
  }

  const alignedWord = (terms: readonly Term[], offset: number, width: number): Word =>
    wordOf(['aligned', terms], offset, width, (first) => addressOf(4, terms, first));

  const headerWord = (terms: readonly Term[], offset: number): Word => {
    const [term, ...rest] = terms;
    if (term === undefined) return alignedWord([], offset, header / 4);
    return index
      .and(term.bit)
      .eq(0)
      .select(headerWord(rest, offset), headerWord(rest, offset + term.adds));
  };

  /** The four bytes at `phase` plus whole words. Past an aligned run, the last load is discarded, and may be out of bounds. A half needs one load. */
  function unalignedWord(terms: readonly Term[], offset: number, phase: number, isHalf: boolean): Word {
    const [first, shift] = once(['start', terms, phase], () => {
      // Rows that are rotated start on words, and so share the shift.
      if (rotation === undefined) {
        const start = addressOf(1, scaled(terms, 4), phase);
        return [start.shr(2), start.and(3).mul(8)] as const;
      }
      const inRow = plus(plus(blockStart, sumOf(index, scaled(terms, 4)) ?? 0), phase);
      return [rowStart(4).add(inRow.shr(2)), inRow.and(3).mul(8)] as const;
    });
    const wordAt = (word: number): Word =>
      once(['unaligned', terms, phase, word], () => take({ bytes: 4, address: plus(first, word) }) as Word);
    if (isHalf) return wordAt(offset).shr(shift);
    const [low, high] = [wordAt(offset), wordAt(offset + 1)];
    const joined = aligned === 2 ? low.shr(16).or(high.shl(16)) : low.shr(shift).or(high.shl(shift.xor(31).add(1)));
    return shift.eq(0).select(low, joined);
  }

  /** Whether the piece has several of a block's scales in each word, so that words take fewer loads than bytes. */
  const isDense = rotation !== undefined && aligned === 2 && elements.length >= 64;
  const hasScale = rotation !== undefined && loadsScale(format, mask, rotation.unit);
  const blockStart = index.div(format.elements).mul(format.bytes);
  /** Word `offset` of the 16-byte loads that cover the block. */
  const coveringWord = (offset: number): Word =>
    wordOf(['covering'], offset, 4, (first) => plus(rowStart(4).add(blockStart.div(16).mul(4)), first));

  /** The word that begins with the block's first bytes. */
  function leadingWord(): Word {
    const pairAt = (first: number): Word =>
      blockStart
        .and(4)
        .eq(0)
        .select(coveringWord(first), coveringWord(first + 1));
    return blockStart.and(8).eq(0).select(pairAt(0), pairAt(2)).shr(blockStart.rem(4).mul(8));
  }

  /** Word `offset` of a part that starts at byte `from`. `isWanted` says which others are. */
  function rotatedWord(
    rotation: WeightRotation,
    terms: readonly Term[],
    from: number,
    offset: number,
    isWanted: (offset: number) => boolean,
  ): Word {
    const [{ unit, run }, width] = [rotation, rotation.unit / 4];
    if (aligned >= 4) {
      const turned = rotation.by.div(4).mul(3).add(offset).rem(4);
      const inRow = plus(plus(index.div(format.elements).mul(format.bytes / 4), sumOf(index, terms) ?? 0), from / 4);
      return wordOf(['staggered', terms, from], offset, 1, () => rowStart(4).add(plus(inRow, offset & ~3).add(turned)));
    }
    const inRow = plus(blockStart, sumOf(index, scaled(terms, 4)) ?? 0);
    // The load that holds the byte at so many words into the part, or the byte before it.
    const wordAt = (at: number, back: number): Word =>
      wordOf(['rotated', terms, from, back], at, width, (first) => {
        const [byte, further] = [
          plus(inRow, from + (back === 0 ? 0 : unit - back)),
          back === 0 ? first : first - width,
        ];
        return plus(rowStart(4).add(byte.div(unit).mul(width)), further);
      });
    const [nth, after] = [offset % (run / 4), offset + run / 4];
    if (hasScale) return merged(rotation, nth, coveringWord(offset), coveringWord(after));
    if (nth >= width) return wordAt(offset, 0);
    return merged(rotation, nth, wordAt(offset, 0), wordAt(after, isWanted(after) ? 0 : 1));
  }

  const narrow = (terms: readonly Term[], offset: number, size: number): Word =>
    once(
      ['narrow', terms, offset, size],
      () => take({ bytes: size, address: addressOf(1, scaled(terms, size), offset * size) }) as Word,
    );

  return (part) => {
    const turning = format.quant.parts.includes(part) ? rotation : undefined;
    const phase = turning !== undefined ? part.bit >> 3 : aligned < 4 ? (part.bit >> 3) % 4 : 0;
    const positions = elements.map((element) => bitPosition(part, element));
    const count = (size: number, from = 0): number =>
      new Set(positions.map((position) => Math.floor((position / 8 - from) / size))).size;
    // A few bytes or halves are cheaper to load one by one than to cut out of words.
    const narrowest = part.width <= 8 && count(1) <= count(aligned) ? 1 : aligned;
    const size =
      turning === undefined && aligned < 4 && !isDense && count(narrowest) <= count(4, phase) + 2 ? narrowest : 4;
    const strides = unknown.map((bit) => ({ bit, adds: bitPosition(part, bit) - part.bit }));
    const terms = strides
      .map(({ bit, adds }) => ({ bit, adds: Math.floor(adds / 8 / size) }))
      .filter(({ adds }) => adds > 0);
    const shifts = strides.map(({ bit, adds }) => ({ bit, adds: adds % (8 * size) }));
    const shift = sumOf(index, shifts);
    // A load is wider than a word only if all its words are wanted.
    const widest = alignmentOf(aligned, ...terms.map(({ adds }) => 4 * adds));
    const width = [4, 2].find((each) => 4 * each <= widest && count(4 * each) * each === count(4)) ?? 1;

    const isWanted = (offset: number): boolean => positions.some((position) => (position - part.bit) >> 5 === offset);
    function unitAt(offset: number): Word {
      if (turning !== undefined) return rotatedWord(turning, terms, phase, offset, isWanted);
      if (hasScale) return leadingWord();
      if (size < 4) return narrow(terms, offset, size);
      if (aligned < 4) return unalignedWord(terms, offset, phase, isDense && part.width === 16);
      return part.bit < 8 * header ? headerWord(terms, offset) : alignedWord(terms, offset, width);
    }
    const units = new Map<number, Word>();
    return positions.map((inBlock) => {
      const position = size === 4 ? inBlock - 8 * phase : inBlock;
      const offset = Math.floor(position / 8 / size);
      const word = remembered(units, offset, () => (shift === undefined ? unitAt(offset) : unitAt(offset).shr(shift)));
      return { word, bit: position % (8 * size), width: part.width };
    });
  };
}
