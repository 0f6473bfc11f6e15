/** The ways to run a linear layer, and which of them a device can. */
import { type BlockType } from '../../formats/index.js';
import { type Abilities, f16, tileBytes, tileMethod } from '../../index.js';
import { countsFault, invocationsFault, memoryFault, partialSumsFault, widestWorkgroup } from '../common/limits.js';
import { CODEBOOKS, stagedFault } from './staging.js';

/** What decides how to run `n` tokens of `k` activations against `m` rows of weights. */
export interface ProductShape {
  readonly m: number;
  readonly k: number;
  readonly n: number;
  readonly weights: BlockType;
  /** With `f16`, activations and weights may be rounded to f16, as matrix hardware needs. Sums are f32. */
  readonly activations: 'f32' | 'f16';
}

/** How a matrix-vector product is cut up. */
export interface MatvecTiling {
  /** A workgroup's invocations. */
  readonly invocations: number;
  /** The rows of weights that it takes. */
  readonly rows: number;
  /** The most weights of a row that an invocation takes at a time: a power of two. */
  readonly piece: number;
  /** The most rows whose loads are under way together; 1 if absent. */
  readonly atOnce?: number;
  /** Whether the next rows are loaded while these are multiplied. */
  readonly prefetch?: boolean;
  /** Whether the loop over rows is written out, so that each row's end starts another's loads. It implies `prefetch`. */
  readonly unroll?: boolean;
}

/** How a linear layer is run. A method ignores what it has no use for. */
export interface LinearTiling extends Required<Omit<MatvecTiling, 'unroll'>> {
  /**
   * `rows` is a matrix-vector product for each token. `tiles` decodes block weights into operands of the matrix hardware;
   * there, `prefetch` takes activations through registers and not by async copies. `staged` decodes them into workgroup
   * memory. `matmul` calls `matmul` or `tensorMatmul`, and `decoded` first decodes block weights to f16 in a scratch buffer.
   */
  readonly method: 'rows' | 'tiles' | 'staged' | 'matmul' | 'decoded';
  /** For `tiles` and `staged`, a workgroup's tokens. */
  readonly tokens: number;
  /** For `tiles`, the most products in a step. For `staged`, how many invocations share a row. */
  readonly slices: number;
  /** For `tiles` and `staged`, how many workgroups share k. Above 1, a second dispatch adds their sums. */
  readonly split: number;
}

export const matvecTilings = {
  invocations: [8, 32, 64, 96, 128, 160, 192, 224, 256],
  rows: [1, 2, 3, 4, 8, 10, 12, 14, 16, 20, 24, 28, 32],
  piece: [4, 8, 16, 32, 64],
  atOnce: [1, 2, 4],
  prefetch: [false, true],
  unroll: [false, true],
} as const;

export const linearTilings = {
  method: ['rows', 'tiles', 'staged', 'matmul', 'decoded'],
  invocations: [8, 32, 64, 128, 256, 320, 384, 448, 512],
  rows: [2, 8, 16, 32, 64, 80, 96, 112, 128, 256],
  piece: [8, 16, 32, 64, 128],
  atOnce: matvecTilings.atOnce,
  prefetch: matvecTilings.prefetch,
  tokens: [8, 16, 32, 64, 128, 256],
  slices: [1, 2, 4, 8],
  split: [1, 2, 3, 4, 8],
} as const;

/** The most sums that a hook takes at a time: pairs of rows of two matrices. */
export const MOST_TOGETHER = 4;

/** The table has a line for each row and two for the norm. A line is summed in `segments`, and padded by as many against bank conflicts. */
export function tableOf(invocations: number, lines: number): { segments: number; pitch: number; bytes: number } {
  const segments = invocations / ([16, 8, 4, 2].find((length) => invocations % length === 0) ?? 1);
  return { segments, pitch: invocations + segments, bytes: 4 * lines * (invocations + 2 * segments) };
}

/** The most that the table takes, whatever the hook. */
export const tableBytes = ({ invocations, rows }: MatvecTiling): number =>
  tableOf(invocations, MOST_TOGETHER * Math.ceil(rows / MOST_TOGETHER) + 2).bytes;

export function matvecFault(tiling: MatvecTiling, { limits }: Abilities): string | undefined {
  const { invocations, rows, piece, atOnce = 1 } = tiling;
  if (![4, 8, 16, 32, 64].includes(piece)) return 'piece must be 4, 8, 16, 32 or 64';
  if (!Number.isInteger(rows) || rows < 1 || rows > 64) return 'rows must be a whole number from 1 to 64';
  const most = widestWorkgroup(limits);
  if (!Number.isInteger(invocations) || invocations < 1 || invocations > most)
    return `invocations must be a whole number from 1 to the device's limit, ${most}`;
  return countsFault({ atOnce }) ?? memoryFault(tableBytes(tiling) + CODEBOOKS, limits);
}

/** How many copies of the tile of activations fit, up to as many as are of use. */
export function stagesOf({ invocations, piece, tokens, slices, prefetch }: LinearTiling, abilities: Abilities): number {
  const method = tileMethod(abilities, f16);
  const columns = Math.max(16, (piece * (method.held?.sharers ?? 1)) / slices);
  // Fragments take their left factor, and give their sums, through workgroup memory.
  const passing = method.kind === 'fragments' ? 72 * invocations : 0;
  const room = abilities.limits.workgroupMemory - passing - CODEBOOKS - 1024;
  return Math.min(prefetch ? 2 : 4, Math.floor(room / slices / tileBytes(method, { rows: tokens, columns })));
}

/** The columns that a workgroup takes at a time. */
export const stepOf = ({ method, piece, slices }: LinearTiling, abilities: Abilities): number =>
  piece * (method === 'staged' ? slices : (tileMethod(abilities, f16).held?.sharers ?? 1));

/** How many workgroups share k: `split`, less any that would be left without a step. */
export function partsOf(k: number, tiling: LinearTiling, abilities: Abilities): number {
  const steps = Math.ceil(k / stepOf(tiling, abilities));
  return Math.ceil(steps / Math.ceil(steps / tiling.split));
}

/** For `tiles` and `staged` alike. */
function productFault(shape: ProductShape, tiling: LinearTiling, abilities: Abilities): string | undefined {
  const { invocations, rows, tokens, split } = tiling;
  if (shape.activations !== f16) return 'tiles need f16 activations';
  if (tileMethod(abilities, f16).held === undefined) return 'tiles need matrix hardware';
  const { limits } = abilities;
  return (
    partialSumsFault(split, shape.m * shape.n, limits) ??
    countsFault({ invocations, rows, tokens, split }) ??
    invocationsFault(invocations, limits)
  );
}

function tilesFault(tiling: LinearTiling, abilities: Abilities): string | undefined {
  const { invocations, rows, piece, tokens, slices, prefetch } = tiling;
  if (![16, 32, 64, 128].includes(piece)) return 'piece must be 16, 32, 64 or 128';
  if (![1, 2, 4].includes(slices)) return 'slices must be 1, 2 or 4';
  if (invocations % 32 !== 0 || tokens % 16 !== 0 || rows % (invocations / 2) !== 0)
    return 'invocations must be a multiple of 32, tokens of 16, and rows of half the invocations';
  const depth = stepOf(tiling, abilities);
  const words = (rows * (tokens + depth / Math.max(2, slices)) + (prefetch ? (tokens * depth) / 2 : 0)) / invocations;
  if (words > 208) return `each invocation would hold ${words} words, and the most are 208`;
  if (stagesOf(tiling, abilities) < 2) return "its tiles are over the device's workgroupMemory limit";
  return undefined;
}

function decodedFault({ m, k, activations }: ProductShape, { limits }: Abilities): string | undefined {
  if (activations !== f16) return 'decoded weights need f16 activations';
  return 2 * m * k > limits.storageBindingSize
    ? "its decoded weights are over the device's storageBindingSize limit"
    : undefined;
}

export function linearFault(shape: ProductShape, tiling: LinearTiling, abilities: Abilities): string | undefined {
  const { method } = tiling;
  if (method === 'tiles') return productFault(shape, tiling, abilities) ?? tilesFault(tiling, abilities);
  if (method === 'staged') return productFault(shape, tiling, abilities) ?? stagedFault(tiling, abilities);
  if (method === 'rows') return matvecFault(tiling, abilities);
  if (method === 'decoded') return decodedFault(shape, abilities);
  return linearTilings.method.includes(method) ? undefined : `method must be ${linearTilings.method.join(' or ')}`;
}
