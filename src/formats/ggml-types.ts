/** GGML's tensor types by their numbers in a GGUF file, and the sizes of the blocks that nothing here decodes. */
import { blockFormats, blockTypes } from './blocks.js';

/** How many elements a type stores in how many bytes. */
export interface Unit {
  readonly elements: number;
  readonly bytes: number;
}

/** As `ggml_blck_size` and `ggml_type_size` give them in llama.cpp 9222. */
const UNDECODED: readonly (readonly [name: string, id: number, elements: number, bytes: number])[] = [
  ['Q8_1', 9, 32, 36],
  ['Q8_K', 15, 256, 292],
  ['IQ2_XXS', 16, 256, 66],
  ['IQ2_XS', 17, 256, 74],
  ['IQ3_XXS', 18, 256, 98],
  ['IQ1_S', 19, 256, 50],
  ['IQ3_S', 21, 256, 110],
  ['IQ2_S', 22, 256, 82],
  ['IQ1_M', 29, 256, 56],
  ['TQ1_0', 34, 256, 54],
  ['TQ2_0', 35, 256, 66],
  ['NVFP4', 40, 64, 36],
  ['Q1_0', 41, 128, 18],
];

/** A tensor of one of these types has bytes, for a kernel of the user's own, but no values. */
export const rawBlocks: ReadonlyMap<string, Unit> = new Map(
  UNDECODED.map(([name, , elements, bytes]) => [name, { elements, bytes }]),
);

export const ggmlTypeNames: ReadonlyMap<number, string> = new Map<number, string>([
  ...blockTypes.map((type) => [blockFormats[type].id, type] as const),
  ...UNDECODED.map(([name, id]) => [id, name] as const),
  ...['I8', 'I16', 'I32', 'I64', 'F64'].map((name, index) => [24 + index, name] as const),
]);
