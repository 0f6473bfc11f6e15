/**
 * GGML's block formats, each described once, as data. Host decoding, random blocks and the kernels' decoders all read
 * these descriptions and know no format by name.
 *
 * An element's value is `scale[0] * scale[1] * quant + sign * (offset[0] * offset[1])`, left to right in f32, where each
 * factor is a field of its block. Where a field's bits lie is linear in the digits of the element's index, so the first
 * step of a field says how neighbours are laid out: stride 8 is a byte each, stride 1 a bit each, and stride 0 is shared.
 */

/** One digit of an element's index: it has `count` values, and each moves the position on by `stride` bits. */
export interface Digit {
  readonly count: number;
  readonly stride: number;
}

/** `width` adjacent bits. Element 0 has them at `bit`, counted little-endian from the block's start. */
export interface Bits {
  readonly bit: number;
  readonly width: number;
  /** The digits of the index, lowest first. Digits past the last step do not move the position. */
  readonly steps: readonly Digit[];
}

/** A number that an element has, or shares with its neighbours. */
export interface Field {
  /** An `exponent` is a byte `e` that stands for `2 ** (e - 128)`. */
  readonly kind: 'unsigned' | 'signed' | 'f16' | 'bf16' | 'f32' | 'exponent';
  /** Its bits, lowest first. A float's are whole bytes, and no part of an integer crosses a byte. */
  readonly parts: readonly Bits[];
  /** Subtracted from an integer. */
  readonly zero: number;
  /** A codebook: the integer is an index into these, which are signed bytes. */
  readonly levels?: readonly number[];
}

export interface BlockFormat {
  /** Its number in a GGUF file. */
  readonly id: number;
  readonly elements: number;
  readonly bytes: number;
  readonly scale: readonly Field[];
  readonly quant: Field;
  readonly offset?: { readonly sign: 1 | -1; readonly factors: readonly Field[] };
}

/** The types in which weights may be stored: three of floats, and GGML's quantised blocks. The union is open. */
export type BlockType =
  | 'F32'
  | 'F16'
  | 'BF16'
  | 'Q4_0'
  | 'Q4_1'
  | 'Q5_0'
  | 'Q5_1'
  | 'Q8_0'
  | 'Q4_K'
  | 'Q5_K'
  | 'Q6_K'
  | 'Q2_K'
  | 'Q3_K'
  | 'IQ4_NL'
  | 'IQ4_XS'
  | 'MXFP4';

const bits = (byte: number, shift: number, width: number, ...steps: [count: number, stride: number][]): Bits => ({
  bit: 8 * byte + shift,
  width,
  steps: steps.map(([count, stride]) => ({ count, stride })),
});
const unsigned = (parts: Bits[], zero = 0): Field => ({ kind: 'unsigned', parts, zero });
const signed = (part: Bits): Field => ({ kind: 'signed', parts: [part], zero: 0 });
const float = (kind: 'f16' | 'bf16' | 'f32', byte: number): Field => ({
  kind,
  parts: [bits(byte, 0, kind === 'f32' ? 32 : 16)],
  zero: 0,
});
const half = (byte: number): Field => float('f16', byte);

/** In a block of 32, the low nibbles are elements 0 to 15 and the high ones 16 to 31. */
const nibbles = (byte: number): Bits => bits(byte, 0, 4, [16, 8], [2, 4]);
const fifthBits = (byte: number): Bits => bits(byte, 0, 1, [32, 1]);

/** In Q4_K and Q5_K, two sub-blocks of 32 share 32 bytes. */
const pairedNibbles = (byte: number): Bits => bits(byte, 0, 4, [32, 8], [2, 4], [4, 256]);
/** Their eight 6-bit scales and minimums: four of each lie whole in a byte, and four are split over two bytes. */
const subScales = unsigned([bits(4, 0, 4, [32, 0], [4, 8], [2, 64]), bits(4, 4, 2, [32, 0], [4, 8], [2, 2])]);
const subMinimums = unsigned([bits(8, 0, 4, [32, 0], [4, 8], [2, 36]), bits(8, 4, 2, [32, 0], [4, 8], [2, 2])]);
const subBlocks = { scale: [half(0), subScales], offset: { sign: -1, factors: [half(2), subMinimums] } } as const;

const withMinimum = { scale: [half(0)], offset: { sign: 1, factors: [half(2)] } } as const;

/** In Q2_K, Q3_K and Q6_K, four runs of 32 share 32 bytes. */
const bitPairs = (byte: number): Bits => bits(byte, 0, 2, [32, 8], [4, 2], [2, 256]);
const kBits = (byte: number): Bits => bits(byte, 0, 1, [32, 8], [8, 1]);
const nibbleOf16 = (shift: number): Field => unsigned([bits(0, shift, 4, [16, 0], [16, 8])]);

const coded = (part: Bits, levels: readonly number[]): Field => ({ ...unsigned([part]), levels });
const nonLinear = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/** Twice the values of the 4-bit float E2M1. The block's exponent halves them again. */
const doubledE2M1 = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

export const blockFormats: Readonly<Record<BlockType, BlockFormat>> = {
  F32: { id: 0, elements: 1, bytes: 4, scale: [], quant: float('f32', 0) },
  F16: { id: 1, elements: 1, bytes: 2, scale: [], quant: half(0) },
  BF16: { id: 30, elements: 1, bytes: 2, scale: [], quant: float('bf16', 0) },
  Q4_0: { id: 2, elements: 32, bytes: 18, scale: [half(0)], quant: unsigned([nibbles(2)], 8) },
  Q4_1: { id: 3, elements: 32, bytes: 20, ...withMinimum, quant: unsigned([nibbles(4)]) },
  Q5_0: { id: 6, elements: 32, bytes: 22, scale: [half(0)], quant: unsigned([nibbles(6), fifthBits(2)], 16) },
  Q5_1: { id: 7, elements: 32, bytes: 24, ...withMinimum, quant: unsigned([nibbles(8), fifthBits(4)]) },
  Q8_0: { id: 8, elements: 32, bytes: 34, scale: [half(0)], quant: signed(bits(2, 0, 8, [32, 8])) },
  Q4_K: { id: 12, elements: 256, bytes: 144, ...subBlocks, quant: unsigned([pairedNibbles(16)]) },
  Q5_K: {
    id: 13,
    elements: 256,
    bytes: 176,
    ...subBlocks,
    quant: unsigned([pairedNibbles(48), kBits(16)]),
  },
  Q6_K: {
    id: 14,
    elements: 256,
    bytes: 210,
    scale: [half(208), signed(bits(192, 0, 8, [16, 0], [16, 8]))],
    quant: unsigned([bits(0, 0, 4, [64, 8], [2, 4], [2, 512]), bitPairs(128)], 32),
  },
  Q2_K: {
    id: 10,
    elements: 256,
    bytes: 84,
    scale: [half(80), nibbleOf16(0)],
    quant: unsigned([bitPairs(16)]),
    offset: { sign: -1, factors: [half(82), nibbleOf16(4)] },
  },
  Q3_K: {
    id: 11,
    elements: 256,
    bytes: 110,
    scale: [
      half(108),
      unsigned([bits(96, 0, 4, [16, 0], [8, 8], [2, 4]), bits(104, 0, 2, [16, 0], [4, 8], [4, 2])], 32),
    ],
    quant: unsigned([bitPairs(32), kBits(0)], 4),
  },
  IQ4_NL: { id: 20, elements: 32, bytes: 18, scale: [half(0)], quant: coded(nibbles(2), nonLinear) },
  IQ4_XS: {
    id: 23,
    elements: 256,
    bytes: 136,
    scale: [half(0), unsigned([bits(4, 0, 4, [32, 0], [8, 4]), bits(2, 0, 2, [32, 0], [8, 2])], 32)],
    quant: coded(bits(8, 0, 4, [16, 8], [2, 4], [8, 128]), nonLinear),
  },
  MXFP4: {
    id: 39,
    elements: 32,
    bytes: 17,
    scale: [{ kind: 'exponent', parts: [bits(0, 0, 8)], zero: 0 }],
    quant: coded(nibbles(1), doubledE2M1),
  },
};

/** Every block type. */
export const blockTypes = Object.keys(blockFormats) as readonly BlockType[];

export const isBlockType = (name: string): name is BlockType => Object.hasOwn(blockFormats, name);

/** Where an element's bits start in its block. */
export function bitPosition({ bit, steps }: Bits, index: number): number {
  let [position, rest] = [bit, index];
  for (const { count, stride } of steps) {
    position += (rest % count) * stride;
    rest = Math.floor(rest / count);
  }
  return position;
}

export const fieldsOf = ({ scale, quant, offset }: BlockFormat): Field[] => [
  ...scale,
  quant,
  ...(offset?.factors ?? []),
];

export const isFloatField = ({ kind }: Field): boolean => kind !== 'unsigned' && kind !== 'signed';

/** A block's scales and minimums that are floats. Any values in its other bytes make a valid block. */
export const floatScales = (format: BlockFormat): Field[] =>
  fieldsOf(format).filter((field) => field !== format.quant && isFloatField(field));
