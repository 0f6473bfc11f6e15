/** The rules that pick a linear layer's tiling from its shape. */
import { blockSize } from '../../formats/index.js';
import { type Abilities, f16, tileMethod } from '../../index.js';
import { hasManyRegisters } from '../common/limits.js';
import { offsetsOf } from './kernels/pieces.js';
import { type LinearTiling, type MatvecTiling, matvecTilings, type ProductShape } from './tiling.js';

const nearest = (choices: readonly number[], value: number): number =>
  choices.reduce((best, choice) =>
    Math.abs(Math.log(choice / value)) < Math.abs(Math.log(best / value)) ? choice : best,
  );

export function matvecShortlist(
  { m, k, weights }: Pick<ProductShape, 'm' | 'k' | 'weights'>,
  abilities: Abilities,
): MatvecTiling[] {
  // A software GPU compiles slowly, and the evaluator pays for every idle invocation.
  if (abilities.software) return [{ invocations: 8, rows: 4, piece: 8, atOnce: 1, prefetch: false }];
  const { multiprocessors = 132 } = abilities;
  const pieces = Math.max(1, k / offsetsOf(weights, k, 32).length);
  // The fewest invocations that take a row in the fewest passes.
  const invocations = 32 * Math.ceil(pieces / Math.ceil(pieces / 256) / 32);
  const rows = nearest(matvecTilings.rows.slice(3), Math.max(1, (m * invocations) / (multiprocessors * 640)));
  const atOnce = hasManyRegisters(abilities) ? 4 : 2;
  return [rows, 16, 8].map((each) => ({ invocations, rows: each, piece: 32, atOnce, prefetch: true }));
}

function tiles({ m, k, n }: ProductShape, abilities: Abilities): LinearTiling[] {
  const { asyncCopy, multiprocessors = 132 } = abilities;
  const tiled = (invocations: number, rows: number, tokens: number, piece: number, resident: number): LinearTiling => {
    const workgroups = Math.ceil(m / rows) * Math.ceil(n / tokens);
    const split = [8, 4, 2].find((parts) => parts * workgroups <= resident * multiprocessors && parts * 512 <= k) ?? 1;
    return {
      method: 'tiles',
      invocations,
      rows,
      tokens,
      piece,
      slices: asyncCopy && tokens > 32 ? 2 : 4,
      split,
      atOnce: 1,
      prefetch: !asyncCopy || tokens <= 32,
    };
  };
  const tokens = [16, 32, 64, 128].find((count) => count >= n) ?? 256;
  const small = [tiled(128, 64, Math.min(tokens, 64), 32, 4), tiled(128, 64, Math.min(tokens, 32), 16, 4)];
  if (tokens <= 32) return [tiled(128, 64, tokens, 64, 3), ...small];
  return asyncCopy
    ? [tiled(256, 128, tokens, 32, 1), ...small]
    : [tiled(128, 128, Math.min(tokens, 128), 16, 2), ...small];
}

export function linearShortlist(shape: ProductShape, abilities: Abilities): LinearTiling[] {
  const { n, weights, activations } = shape;
  const byRows = matvecShortlist(shape, abilities).map(
    (tiling) => ({ ...tiling, method: 'rows', tokens: 16, slices: 1, split: 1 }) as const,
  );
  const matmul = { ...(byRows[0] as LinearTiling), method: 'matmul' } as const;
  const isTiled = activations === f16 && tileMethod(abilities, f16).held !== undefined;
  if (n <= (isTiled ? 1 : 8)) return [...byRows, matmul];
  return isTiled && blockSize(weights).elements > 1 ? [...tiles(shape, abilities), matmul] : [matmul, ...byRows];
}
