/**
 * A piece is the weights of a row that one invocation takes at a time, chosen so that it uses every bit that it loads.
 * Its columns differ in the bits of a mask, and the pieces of a row are numbered by the other bits.
 */
import { blockSize, type BlockType, type DecodedWeights, weightOffsets } from '../../../formats/index.js';
import { define, type Exp, memoised, type Shader, unroll } from '../../../index.js';
import { type Index, widthFor } from '../../common/packet.js';

export const offsetsOf = memoised(weightOffsets);

/** What `weightRows` may assume of rows of `k` weights. It is no more than is of use, so that lengths share kernels. */
export function rowAlignment(weights: BlockType, k: number): number {
  const { elements, bytes } = blockSize(weights);
  const words = ((k / elements) * bytes) / 4;
  return elements === 1 || bytes % 4 === 0 || !Number.isInteger(words) ? 1 : 4 * widthFor(words);
}

export function isUnderFourBits(weights: BlockType): boolean {
  const { elements, bytes } = blockSize(weights);
  return 2 * bytes < elements;
}

/** The fewest runs of `length` weights whose bytes are a multiple of `alignment`, a power of two up to 16. */
export function periodOf(weights: BlockType, length: number, alignment = 16): number {
  const { elements, bytes } = blockSize(weights);
  return [1, 2, 4, 8].find((runs) => (runs * (length / elements) * bytes) % alignment === 0) ?? 16;
}

/** A number's bits, in order, at the set bits of `mask`. */
function deposit(value: Index, mask: number): Index {
  const fields: Index[] = [];
  for (let [bit, used] = [0, 0]; bit < 32; bit++) {
    const first = bit;
    while (bit < 32 && ((mask >>> bit) & 1) === 1) bit++;
    if (bit === first) continue;
    const rest = value.div(2 ** used);
    fields.push((bit === 32 ? rest : rest.rem(2 ** (bit - first))).mul(2 ** first));
    used += bit - first;
  }
  return fields.reduce((a, b) => a.add(b));
}

/** The first column of a piece. */
export const firstColumn = (piece: Index, offsets: readonly number[]): Index => deposit(piece, ~(offsets.at(-1) ?? 0));

/** `offsets[member]`. */
export const offsetAt = (member: Index, offsets: readonly number[]): Index => deposit(member, offsets.at(-1) ?? 0);

/** Starts the loads of pieces of one type. In WGSL, one without a `label` may be printed as late as the next store. */
export const loaded = (runs: readonly DecodedWeights[], label?: string): Shader<Exp[][]> =>
  unroll([runs.length, runs[0]?.loads.length ?? 0], (run, i) => define(runs[run]?.loads[i] as Exp, { label }));
