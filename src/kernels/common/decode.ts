/**
 * Decodes weights inside a kernel, from the descriptions of their block formats. A run of neighbours is read with
 * the widest loads that its alignment allows, and each word is loaded once.
 */
import {
  bitPosition,
  type Bits,
  type BlockFormat,
  blockFormats,
  type BlockType,
  type Field,
} from '../../formats/blocks.js';
import { type ArrayType, type Exp, f32, i32 } from '../../index.js';
import { plus, times } from './packet.js';

type Word = Exp<'u32'>;

/** Neighbouring elements. To start their loads early and decode later, `define` the `loads` first. */
export interface Run {
  readonly loads: readonly Exp[];
  readonly values: readonly Exp<'f32'>[];
}

/** Where a run's bits start, past their place for element 0 of the block. */
interface Start {
  readonly bytes?: Word;
  readonly shift?: Word;
  /** What `bytes` is a multiple of, up to 4. */
  readonly alignment: number;
}

const alignmentOf = (...bytes: number[]): number =>
  [4, 2].find((unit) => bytes.every((count) => count % unit === 0)) ?? 1;
const sum = (a: Word | undefined, b: Word): Word => (a === undefined ? b : a.add(b));

/** The digits of an index below `length` are known on the host. The others come from `first`. */
function startOf({ steps }: Bits, first: Word, length: number): Start {
  let start: Start = { alignment: 4 };
  let unit = 1;
  for (const step of steps) {
    const known = Math.min(step.count, Math.max(1, length / unit));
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

/** Plain floats as blocks of a whole run, so that neighbours share their words. */
function formatOf(type: BlockType, length: number): BlockFormat {
  const format = blockFormats[type];
  if (format.elements > 1) return format;
  const parts = format.quant.parts.map((part) => ({ ...part, steps: [{ count: length, stride: part.width }] }));
  return { ...format, elements: length, bytes: format.bytes * length, quant: { ...format.quant, parts } };
}

/**
 * The `length` weights from element `index` on, of the row that starts at element `row`. `length` is a power of two,
 * up to a block if the type has blocks. Both positions are multiples of it, and a row starts a block. They come
 * apart so that rows can share the work on `index`. The values equal the host's decoding.
 */
export function decodeRun(words: Exp<ArrayType<'u32'>>, type: BlockType, row: Word, index: Word, length: number): Run {
  const format = formatOf(type, length);
  const [rowStart, block] = [row, index].map((element) => element.div(format.elements).mul(format.bytes)) as [
    Word,
    Word,
  ];
  const loads: Word[] = [];

  /** For each element: a word, and where in it the element's bits are. */
  function locate(bits: Bits): { word: Word; bit: number }[] {
    const start = startOf(bits, index, length);
    const unit = alignmentOf(start.alignment, format.bytes);
    const base = rowStart.add(start.bytes === undefined ? block : block.add(start.bytes));
    const loaded = new Map<number, Word>();
    return times(length, (element) => {
      const position = bitPosition(bits, element);
      const offset = (position >> 3) - ((position >> 3) % unit);
      let word = loaded.get(offset);
      if (word === undefined) {
        const load =
          unit === 4
            ? words.at(plus(base.shr(2), offset / 4))
            : unit === 2
              ? words.short(plus(base, offset))
              : words.byte(plus(base, offset));
        loads.push(load);
        loaded.set(offset, (word = start.shift === undefined ? load : load.shr(start.shift)));
      }
      return { word, bit: position - 8 * offset };
    });
  }

  function decode({ kind, parts, zero }: Field): Exp<'f32'>[] {
    const located = parts.map(locate);
    const valueOf = (element: number): Exp<'f32'> => {
      const pieces = parts.map(({ width }, i) => ({
        width,
        ...(located[i]?.[element] as { word: Word; bit: number }),
      }));
      const [{ word, bit, width }] = pieces as [(typeof pieces)[number]];
      if (kind === 'f32') return word.bitcast(f32);
      if (kind === 'f16') return word.unpack2x16float().at(bit / 16);
      if (kind === 'bf16') return (bit === 0 ? word.shl(16) : word.and(0xffff0000)).bitcast(f32);
      if (kind === 'signed') return word.bitcast(i32).extractBits(bit, width).to(f32);
      const whole = pieces
        .map((piece) => (piece.bit === 0 ? piece.word : piece.word.shr(piece.bit)).and(2 ** piece.width - 1))
        .reduceRight((higher, lower, i) => lower.or(higher.shl(pieces[i]?.width ?? 0)));
      return zero === 0 ? whole.to(f32) : whole.to(f32).sub(zero);
    };
    const shared = new Map<string, Exp<'f32'>>();
    return times(length, (element) => {
      const key = parts.map((part) => bitPosition(part, element)).join();
      if (!shared.has(key)) shared.set(key, valueOf(element));
      return shared.get(key) as Exp<'f32'>;
    });
  }

  const product = (fields: readonly Field[]): Exp<'f32'>[] =>
    fields.map(decode).reduce((left, right) => left.map((value, i) => value.mul(right[i] as Exp<'f32'>)));
  const scaled = product([...format.scale, format.quant]);
  if (format.offset === undefined) return { loads, values: scaled };
  const { sign, factors } = format.offset;
  return {
    loads,
    values: product(factors).map((offset, i) => (scaled[i] as Exp<'f32'>)[sign > 0 ? 'add' : 'sub'](offset)),
  };
}
