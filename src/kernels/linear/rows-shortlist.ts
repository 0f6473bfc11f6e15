/** The rules that pick a tiling for the kernels that work by rows. */
import { blockLevels, blockSize } from '../../formats/index.js';
import type { Abilities } from '../../index.js';
import { hasManyRegisters, widestWorkgroup } from '../common/limits.js';
import { hasSmallFloats } from './kernels/codebook.js';
import { isUnderFourBits, offsetsOf } from './kernels/pieces.js';
import { residentOf, ringOf, STAGE_ROWS, STAGES } from './ring.js';
import type { MatvecTiling, ProductShape } from './tiling.js';

type RowsShape = Pick<ProductShape, 'm' | 'k' | 'weights'>;
type RowsTiling = Required<Omit<MatvecTiling, 'unroll'>>;

export function rowsShortlist({ m, k, weights }: RowsShape, abilities: Abilities): RowsTiling[] {
  // A software GPU compiles slowly, and the evaluator pays for every idle invocation.
  if (abilities.software) return [{ invocations: 8, rows: 4, piece: 8, atOnce: 1, prefetch: false }];
  const [{ multiprocessors = 132 }, { elements, bytes }] = [abilities, blockSize(weights)];
  // Under four bits a weight, it takes 64 weights to fill a wide load.
  const [piece, isRoomy] = [isUnderFourBits(weights) ? 64 : 32, hasManyRegisters(abilities)];
  const pieces = Math.max(1, k / offsetsOf(weights, k, piece).length);
  // The fewest invocations that take a row in the fewest passes.
  const invocationsUpTo = (widest: number): number => 32 * Math.ceil(pieces / Math.ceil(pieces / widest) / 32);
  // On WebGPU, several passes gain by a wide workgroup only under five bits a weight.
  const isWide = piece === 32 && (isRoomy || (elements > 1 && (pieces <= 256 || 8 * bytes < 5 * elements)));
  const invocations = invocationsUpTo(isWide && widestWorkgroup(abilities.limits) >= 256 ? 256 : 128);
  const tiled = (rows: number, atOnce: number): RowsTiling => ({
    invocations,
    rows,
    piece,
    atOnce,
    prefetch: rows > atOnce,
  });
  if (elements === 1) return [tiled(2, 2), tiled(4, 4), tiled(8, 4)];
  // Workgroups should fill whole waves, with as many rows as that allows: they share the work on activations.
  function inWaves(resident: number, most: number, atOnce: number): RowsTiling {
    const share = m / (multiprocessors * resident);
    return tiled(atOnce * Math.ceil(share / Math.ceil(share / most) / atOnce) || atOnce, atOnce);
  }
  // Blocks that are not whole 16 bytes take more loads, and so more registers.
  const [atOnce, most] =
    piece === 64 ? [bytes % 4 === 0 ? 2 : 1, 14] : !isRoomy ? [2, 8] : bytes % 16 === 0 ? [4, 32] : [2, 14];
  // A workgroup fills its own codebook, which takes more rows to repay. The tables of wider workgroups would not fit.
  const isLookedUp =
    blockLevels(weights) !== undefined && !(abilities.subnormalHalves === true && hasSmallFloats(weights));
  const rows = !isRoomy && isLookedUp && invocations <= 128 ? 14 : most;
  const direct = [inWaves(Math.floor(512 / invocations), rows, atOnce), tiled(16, 2), tiled(8, 2)];
  const wide = { invocations: invocationsUpTo(256), piece };
  // The ring takes as many rows as fit. Even a small matrix is fastest with every stage filled.
  const copying = [56, 40, 32, 16]
    .map((most) => inWaves(residentOf(wide), most, STAGE_ROWS))
    .map((tiling) => ({ ...tiling, ...wide, rows: Math.max(tiling.rows, STAGES * STAGE_ROWS), prefetch: true }))
    .find((tiling) => ringOf([weights], { k, heights: [m] }, tiling, abilities) !== undefined);
  return copying === undefined ? direct : [copying, ...direct];
}

export function matvecShortlist(
  shape: RowsShape & { activations?: string },
  abilities: Abilities,
): Required<MatvecTiling>[] {
  const looped = rowsShortlist(shape, abilities).map((tiling) => ({ ...tiling, unroll: false }));
  const [best] = looped as [(typeof looped)[number]];
  if (ringOf([shape.weights], { k: shape.k, heights: [shape.m] }, best, abilities) !== undefined) return looped;
  const { invocations, piece, rows } = best;
  // Only an integer product is short enough to write out. Longer kernels that take turns overflow the instruction cache.
  const isShort = shape.activations === 'int8' && blockSize(shape.weights).bytes % 16 === 0;
  return isShort && rows >= 8 && shape.k <= invocations * piece
    ? [{ invocations, rows: 10, piece, atOnce: 4, prefetch: true, unroll: true }, ...looped]
    : looped;
}
