/** When a matrix-vector product takes its weights through a ring of stages in workgroup memory, and the ring's sizes. */
import { blockSize, type BlockType } from '../../formats/index.js';
import type { Abilities } from '../../index.js';
import { widthFor } from '../common/packet.js';
import { offsetsOf } from './kernels/pieces.js';
import { type MatvecTiling, MOST_TOGETHER, tableBytes } from './tiling.js';

/** More stages only delay the first. */
export const STAGES = 2;

/** The most rows in a stage. */
export const STAGE_ROWS = MOST_TOGETHER;

export interface Ring {
  readonly words: number;
  /** How many workgroups a multiprocessor holds. */
  readonly resident: number;
  /** For each type, the words of one copy. */
  readonly units: Readonly<Partial<Record<BlockType, number>>>;
  /** Whether the device keeps subnormals. */
  readonly subnormals: boolean;
}

/** It need not be a whole number. */
export function wordsOf(weights: BlockType, columns: number): number {
  const { elements, bytes } = blockSize(weights);
  return ((columns / elements) * bytes) / 4;
}

/** The words of a row in a stage. Blocks that are not whole words may be read one word past their end. */
export const pitchOf = (weights: BlockType, columns: number): number =>
  4 * Math.ceil((wordsOf(weights, columns) + Math.sign(blockSize(weights).bytes % 4)) / 4);

/** About 512 invocations to a multiprocessor, or half as many where each holds 64 activations. */
export const residentOf = ({ invocations, piece }: Pick<MatvecTiling, 'invocations' | 'piece'>): number =>
  Math.min(16, Math.max(1, piece > 32 ? Math.round(256 / invocations) : Math.floor(512 / invocations)));

/** Room for codebooks, and for what the driver keeps. */
const RESERVED = 4096;

/** Undefined where the weights go straight to registers. */
export function ringOf(
  types: readonly BlockType[],
  k: number,
  tiling: MatvecTiling,
  { asyncCopy, subnormals = false, limits }: Abilities,
): Ring | undefined {
  const { invocations, piece, prefetch = false, unroll = false } = tiling;
  const columnsOf = (weights: BlockType): number => invocations * offsetsOf(weights, k, piece).length;
  const canCopy = (weights: BlockType): boolean => {
    const [{ elements }, columns] = [blockSize(weights), columnsOf(weights)];
    return elements > 1 && columns % elements === 0 && [k, columns].every((n) => wordsOf(weights, n) % 1 === 0);
  };
  if (!asyncCopy || !prefetch || unroll || !types.every(canCopy)) return undefined;

  const [resident, table] = [residentOf(tiling), tableBytes(tiling)];
  const needed = STAGES * STAGE_ROWS * Math.max(...types.map((weights) => pitchOf(weights, columnsOf(weights))));
  if (resident * (4 * needed + table + RESERVED) > limits.workgroupMemory) return undefined;
  // It is padded until one more workgroup would not fit. Otherwise, those that start early crowd onto some multiprocessors.
  const padded = 4 * Math.floor((limits.workgroupMemory / (resident + 0.5) - table - RESERVED / 2) / 16);
  const units = types.map(
    (weights) => [weights, widthFor(wordsOf(weights, k), wordsOf(weights, columnsOf(weights)))] as const,
  );
  return { words: Math.max(needed, padded), resident, units: Object.fromEntries(units), subnormals };
}
