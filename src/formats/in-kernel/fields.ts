/** Turns the bits of a field into numbers inside a kernel. Where a word holds several, they are masked and joined together. */
import { remembered } from '../../ir/cached.js';
import type { Exp } from '../../shader/expressions/exp-types.js';
import { make } from '../../shader/expressions/make.js';
import { f32, u32 } from '../../types/type.js';
import { bitPosition, type Field } from '../blocks.js';
import type { Piece, Word } from './loads.js';

const EVERY_BYTE = 0x01010101;

const shifted = (word: Word, right: number): Word =>
  right === 0 ? word : right > 0 ? word.shr(right) : word.shl(-right);
const codeOf = ({ word, bit, width }: Piece): Word => shifted(word, bit).and(2 ** width - 1);

/**
 * An integer as a float, without a conversion, which GPUs do slowly. Its bits stay where they are, in the fraction of a
 * float whose exponent makes the lowest of them worth 1; that float's leading 1 is then subtracted, exactly.
 */
function floatOf({ word, bit, width }: Piece, isSigned: boolean, zero = 0): Exp<'f32'> {
  const lowest = bit % 16;
  // Flipping a signed byte's top bit adds half its range.
  const [unsigned, bias] = isSigned ? [word.xor(0x80 * EVERY_BYTE), 0x80] : [word, 0];
  // With the exponent's bits set once for the whole word, one `and` picks both a field and its exponent.
  const bits = shifted(unsigned, bit - lowest)
    .or(0x7f800000)
    .and((150 - lowest) * 2 ** 23 + (2 ** width - 1) * 2 ** lowest);
  return bits.bitcast(f32).sub(2 ** (23 - lowest) + bias + zero);
}

/** Sixteen levels fill four words, so a lookup needs no memory. */
function levelOf(levels: readonly number[], code: Word): Exp<'f32'> {
  const pick = (first: number, count: number): Word =>
    count === 4
      ? make(
          u32,
          levels.slice(first, first + 4).reduceRight((word, level) => word * 256 + (level & 255), 0),
        )
      : code
          .and(count / 2)
          .eq(0)
          .select(pick(first, count / 2), pick(first + count / 2, count / 2));
  return floatOf({ word: pick(0, levels.length).shr(code.and(3).mul(8)), bit: 0, width: 8 }, true);
}

/** An integer as `value * 2 ** exponent - zero`, where `value` is its bits, masked where they lie and read as a subnormal. */
export interface SubnormalInteger {
  readonly value: Exp<'f32'>;
  readonly exponent: number;
  readonly zero: number;
}

/** A field of some elements, each by its position among them. */
export interface FieldReader {
  /** The same expression for elements that share the field. */
  value(element: number): Exp<'f32'>;
  /** An integer with no levels, as `value * unit - bias`, where `value` is a subnormal half. Two of these take one mask. */
  subnormal(element: number): { readonly value: Exp<'f32'>; readonly unit: number; readonly bias: number };
  /** Where an integer's bits lie. */
  bits(element: number): Piece;
  /** An integer with no levels, as a subnormal of this type. */
  inPlace(element: number, type: 'f32' | 'f16'): SubnormalInteger;
  /** An integer's bits, as an index. */
  code(element: number): Word;
  /** The bits of four integers from this element on, a byte each. */
  bytes(first: number): Word;
}

/**
 * `located` has, for each part, every element's piece. `nought` is a zero that the compiler cannot see to be one: Vulkan's
 * takes two instructions to join parts by a mask that it knows, and one otherwise.
 */
export function fieldReader(
  field: Field,
  elements: readonly number[],
  located: readonly Piece[][],
  nought?: Word,
): FieldReader {
  const { kind, parts, zero, levels } = field;
  const [ids, words, values] = [new Map<Word, number>(), new Map<string, Word>(), new Map<string, Exp<'f32'>>()];
  const pairs = new Map<string, Exp<'vec2<f32>'>>();
  const idOf = (word: Word): number => remembered(ids, word, () => ids.size);
  const firstOf = (element: number): Piece => located[0]?.[element] as Piece;

  /** One multiplication moves four neighbouring bits to a byte each. */
  function spread({ word, bit, width }: Piece): Piece {
    const first = bit - (bit % 4);
    const four = remembered(words, `spread ${idOf(word)} ${first}`, () => shifted(word, first).and(15).mul(0x00204081));
    return { word: four, bit: 8 * (bit % 4), width };
  }

  /**
   * An integer within a byte of a word, whose other bytes hold the integers that lie alike. Unless it `isAlone` there, the
   * byte's other bits are left over, which saves a mask, and one of its parts stays where it is, which saves a shift.
   */
  function joined(element: number, isAlone: boolean): Piece {
    const [{ bit: given }, total] = [firstOf(element), parts.reduce((sum, part) => sum + part.width, 0)];
    const beneath =
      parts[1]?.steps[0]?.stride === 8 ? (located[1]?.[element] as Piece).bit - firstOf(element).width : -1;
    const kept = [beneath, given].find((bit) => bit >> 3 === given >> 3 && (bit % 8) + total <= 8);
    const bit = isAlone || kept === undefined ? given & ~7 : kept;
    let width = 0;
    const moves = parts.map((part, i) => {
      const given = located[i]?.[element] as Piece;
      const piece = part.steps[0]?.stride === 1 && elements.length >= 4 ? spread(given) : given;
      const mask = (2 ** part.width - 1) * 2 ** (width + (bit % 8)) * EVERY_BYTE;
      const move = { word: piece.word, by: piece.bit - bit - width, mask };
      width += part.width;
      return move;
    });
    const key = [isAlone, ...moves.map(({ word, by, mask }) => `${idOf(word)} ${by} ${mask}`)].join();
    const word = remembered(words, key, () => {
      const moved = moves.map(({ word, by, mask }) => ({ bits: shifted(word, by), mask }));
      if (isAlone) return moved.map(({ bits, mask }) => bits.and(mask)).reduce((a, b) => a.or(b));
      const { bits: highest } = moved.pop() as (typeof moved)[number];
      return moved.reduce(
        (rest, { bits, mask }) =>
          bits
            .xor(rest)
            .and(nought?.add(mask) ?? mask)
            .xor(rest),
        highest,
      );
    });
    return { word, bit, width };
  }

  const whole = (element: number): Piece => (parts.length === 1 ? firstOf(element) : joined(element, false));

  function valueOf(element: number): Exp<'f32'> {
    const piece = whole(element);
    const { word, bit } = piece;
    if (kind === 'f32') return word.bitcast(f32);
    if (kind === 'f16') return word.unpack2x16float().at(bit / 16);
    if (kind === 'bf16') return (bit === 0 ? word.shl(16) : word.and(0xffff0000)).bitcast(f32);
    if (kind !== 'exponent')
      return levels === undefined ? floatOf(piece, kind === 'signed', zero) : levelOf(levels, codeOf(piece));
    // The two least are subnormal.
    const exponent = codeOf(piece);
    return exponent.lt(2).select(exponent.add(1).shl(21), exponent.sub(1).shl(23)).bitcast(f32);
  }

  /** Flipping a signed byte's top bit adds half its range. */
  const unsigned = (word: Word): Word => (kind === 'signed' ? word.xor(0x80 * EVERY_BYTE) : word);
  const bias = zero + (kind === 'signed' ? 0x80 : 0);

  /** The integer and the one that lies 16 bits from it take one mask, which leaves each at bit `lowest` of a half. */
  function halfOf({ word, bit, width }: Piece, lowest: number): Exp<'f32'> {
    const pair = remembered(pairs, `${idOf(word)} ${bit % 16} ${lowest}`, () =>
      shifted(unsigned(word), (bit % 16) - lowest)
        .and((2 ** width - 1) * 2 ** lowest * 0x00010001)
        .unpack2x16float(),
    );
    return pair.at(bit >> 4);
  }

  return {
    value: (element) =>
      remembered(values, parts.map((part) => bitPosition(part, elements[element] as number)).join(), () =>
        valueOf(element),
      ),
    inPlace(element, type) {
      // The exponent's lowest bit is worth twice the fraction's highest, so 24 bits of an f32 need no shift, and 11 of a half.
      const piece = whole(element);
      const { word, bit, width } = piece;
      if (type === 'f16') {
        const lowest = (bit % 16) + width <= 11 && parts.length > 1 ? bit % 16 : bit % 8;
        return { value: halfOf(piece, lowest), exponent: 24 - lowest, zero: bias };
      }
      const lowest = bit < 24 ? bit : bit - 16;
      const bits = shifted(unsigned(word), bit - lowest).and((2 ** width - 1) * 2 ** lowest);
      return { value: bits.bitcast(f32), exponent: 149 - lowest, zero: bias };
    },
    bits: whole,
    code(element) {
      // Dawn sees that a remainder is in bounds, and clamps a masked index.
      const { word, bit, width } = whole(element);
      return shifted(word, bit).rem(2 ** width);
    },
    subnormal(element) {
      const piece = whole(element);
      return { value: halfOf(piece, piece.bit % 8), unit: 2 ** (24 - (piece.bit % 8)), bias };
    },
    bytes(first) {
      const four = [0, 1, 2, 3].map((i) => joined(first + i, true));
      const [{ word }] = four as [Piece];
      if (four.every((piece, i) => piece.word === word && piece.bit === 8 * i)) return word;
      return four.map((piece, i) => shifted(codeOf(piece), -8 * i)).reduce((a, b) => a.or(b));
    },
  };
}
