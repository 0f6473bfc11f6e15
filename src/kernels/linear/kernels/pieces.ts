/**
 * A piece is the weights of a row that one invocation takes at a time, chosen so that it uses every bit that it loads.
 * Its columns differ in the bits of a mask, and the pieces of a row are numbered by the other bits.
 */
import {
  blockLevels,
  blockSize,
  type BlockType,
  type DecodedWeights,
  type SubBlock,
  weightOffsets,
} from '../../../formats/index.js';
import {
  array,
  barrier,
  define,
  type Exp,
  f32,
  forRange,
  localIndex,
  memoised,
  Shader,
  table,
  unroll,
  workgroupMemory,
} from '../../../index.js';
import { each, type Index, times, widthFor } from '../../common/packet.js';

export const offsetsOf = memoised(weightOffsets);

/** What `weightRows` may assume of rows of `k` weights. It is no more than is of use, so that lengths share kernels. */
export function rowAlignment(weights: BlockType, k: number): number {
  const { elements, bytes } = blockSize(weights);
  const words = ((k / elements) * bytes) / 4;
  return elements === 1 || bytes % 4 === 0 || !Number.isInteger(words) ? 1 : 4 * widthFor(words);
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

/** Starts the loads of pieces of one type. */
export const loaded = (runs: readonly DecodedWeights[]): Shader<Exp[][]> =>
  unroll([runs.length, runs[0]?.loads.length ?? 0], (run, i) => define(runs[run]?.loads[i] as Exp));

type Quants = Pick<SubBlock, 'quants' | 'codes'> & Partial<Pick<SubBlock, 'packed'>>;

/** Gives a sub-block's quants. */
export type QuantReader = (subBlock: Quants) => Shader<readonly Exp<'f32'>[]>;

/**
 * A codebook goes to workgroup memory, where each level has a bank of its own. The whole workgroup must reach this.
 * `byBytes` picks each code out of `packed` by a dot product, which on CUDA gives its address in one instruction.
 */
export const quantReader = (weights: BlockType, invocations: number, byBytes = false): Shader<QuantReader> =>
  Shader.gen(function* () {
    const levels = blockLevels(weights);
    if (levels === undefined) return ({ quants }: Quants) => Shader.of(quants);
    // With room for any byte, a lookup needs no bounds check.
    const codebook = yield* workgroupMemory(array(f32, byBytes ? 256 : levels.length), {
      label: 'codebook',
      uninitialized: true,
    });
    yield* forRange({ from: localIndex, to: levels.length, step: invocations }, (i) =>
      codebook.at(i).store(table(f32, levels).at(i)),
    );
    yield* barrier();
    return (subBlock: Quants) => {
      const bytes = byBytes
        ? subBlock.packed?.flatMap((word) => times(4, (i) => word.dot4U8Packed(256 ** i)))
        : undefined;
      return each(bytes ?? subBlock.codes, (code) => codebook.at(code).load());
    };
  });
