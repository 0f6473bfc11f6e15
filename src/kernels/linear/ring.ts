/** When a matrix-vector product takes its weights through a ring of stages in workgroup memory, and the ring's sizes. */
import { blockSize, type BlockType } from '../../formats/index.js';
import type { Abilities } from '../../index.js';
import { widthFor, zipWith } from '../common/packet.js';
import { offsetsOf, periodOf } from './kernels/pieces.js';
import { type MatvecTiling, MOST_TOGETHER, tableBytes } from './tiling.js';

/** More stages only delay the first. */
export const STAGES = 2;

/** The most rows in a stage. */
export const STAGE_ROWS = MOST_TOGETHER;

/** A copy is fastest into whole cache lines. */
const LINE_WORDS = 32;

/** How a pass over a row of one type is copied. */
export interface Staging {
  /** The words of one copy. */
  readonly unit: number;
  readonly copies: number;
  /** The words from one row of a stage to the next. */
  readonly pitch: number;
  /** Whether a pass may begin inside a copy. */
  readonly isSkewed: boolean;
}

export interface Ring {
  readonly words: number;
  /** How many workgroups a multiprocessor holds. */
  readonly resident: number;
  /** So many rows are a multiple of 16 bytes. A workgroup takes rows that far apart, which all begin alike. */
  readonly period: number;
  readonly staging: Readonly<Partial<Record<BlockType, Staging>>>;
}

/** It need not be a whole number. */
export function wordsOf(weights: BlockType, columns: number): number {
  const { elements, bytes } = blockSize(weights);
  return ((columns / elements) * bytes) / 4;
}

/** The most that a skew moves the rows on by. */
function skewWords(weights: BlockType): number {
  const { elements } = blockSize(weights);
  return wordsOf(weights, elements * periodOf(weights, elements));
}

/** For passes of `columns` over `period` rows of `k`. Undefined unless these are whole words. */
function stagingOf(weights: BlockType, k: number, period: number, columns: number): Staging | undefined {
  const { elements, bytes } = blockSize(weights);
  const [row, pass] = [wordsOf(weights, k), wordsOf(weights, columns)];
  const isSkewed = (period * row) % 4 === 0 && widthFor(row, pass) < 4;
  if (elements === 1 || columns % elements !== 0 || !(isSkewed || (row % 1 === 0 && pass % 1 === 0))) return undefined;
  const unit = isSkewed ? 4 : widthFor(row, pass);
  // Blocks that are not whole words may be read one word past their end.
  const words = 4 * Math.ceil((pass + (isSkewed ? 4 : Math.sign(bytes % 4))) / 4);
  return { unit, copies: words / unit, pitch: LINE_WORDS * Math.ceil(words / LINE_WORDS), isSkewed };
}

/**
 * About 512 invocations to a multiprocessor, or half as many where each holds 64 activations. Those are bound by arithmetic,
 * so workgroups of three or six warps make up twelve, which its four schedulers share evenly.
 */
export function residentOf({ invocations, piece }: Pick<MatvecTiling, 'invocations' | 'piece'>): number {
  const wide = invocations === 96 || invocations === 192 ? 384 / invocations : Math.round(256 / invocations);
  return Math.min(16, Math.max(1, piece > 32 ? wide : Math.floor(512 / invocations)));
}

/** Room for codebooks, and for what the driver keeps. */
const RESERVED = 4096;

/** Undefined where the weights go straight to registers. Rows can be taken a period apart if it divides all the `heights`. */
export function ringOf(
  types: readonly BlockType[],
  { k, heights }: { readonly k: number; readonly heights: readonly number[] },
  tiling: MatvecTiling,
  { asyncCopy, limits }: Abilities,
): Ring | undefined {
  const { invocations, piece, prefetch = false, unroll = false } = tiling;
  const wanted = Math.max(...types.map((weights) => periodOf(weights, k)));
  const period = heights.every((m) => m % wanted === 0) ? wanted : 1;
  const all = types.map((weights) => stagingOf(weights, k, period, invocations * offsetsOf(weights, k, piece).length));
  if (!asyncCopy || !prefetch || unroll || !all.every((each) => each !== undefined)) return undefined;

  const [resident, table] = [residentOf(tiling), tableBytes(tiling)];
  const needed = Math.max(
    ...zipWith(
      types,
      all,
      (weights, { pitch, isSkewed }) => STAGES * STAGE_ROWS * pitch + (isSkewed ? skewWords(weights) : 0),
    ),
  );
  if (resident * (4 * needed + table + RESERVED) > limits.workgroupMemory) return undefined;
  // It is padded until one more workgroup would not fit. Otherwise, those that start early crowd onto some multiprocessors.
  const padded = 4 * Math.floor((limits.workgroupMemory / (resident + 0.5) - table - RESERVED / 2) / 16);
  const staging = Object.fromEntries(zipWith(types, all, (weights, each) => [weights, each] as const));
  return { words: Math.max(needed, padded), resident, period, staging };
}
