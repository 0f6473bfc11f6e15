/** The shapes and tilings of a matmul on tiles, and the plan that both its kernel and its grid come from. */
import type { BlockType } from '../../formats/index.js';
import {
  type Abilities,
  f16,
  tileBytes,
  type TileMethod,
  tileMethod,
  type TileOptions,
  type Half,
} from '../../index.js';
import { countsFault, invocationsFault, memoryFault, partialSumsFault } from '../common/limits.js';
import { type PacketWidth, widthFor } from '../common/packet.js';

/** For each batch, `y = x * transpose(w)`, where `w` is `m` by `k`, `x` is `n` by `k`, and `y` is `n` by `m`. */
export interface TensorMatmulShape {
  readonly m: number;
  readonly k: number;
  readonly n: number;
  readonly batches: number;
  readonly weights: BlockType;
  /** Whether `w` is stored as `k` rows of `m`. Only weights of the type of `x` can. */
  readonly wTransposed: boolean;
  /** Whether `x` is stored as `k` rows of `n`. */
  readonly xTransposed: boolean;
  /** The elements of `x`, to which other weights are rounded; f16 by default. */
  readonly input?: Half;
  readonly output: 'f32' | Half;
  /** Whether one f32 for each of the `m` columns is added to the sums. */
  readonly bias: boolean;
  /** The family's own epilogue, which stands for any. */
  readonly relu: boolean;
}

/** How a matmul on tiles is cut up. */
export interface TensorMatmulTiling {
  readonly invocations: number;
  /** A workgroup's sums along n. A tile that is higher than wide is turned, if its columns are enough for all of n. */
  readonly rows: number;
  /** A workgroup's sums along m. */
  readonly columns: number;
  /** How much of k one product covers. */
  readonly depth: number;
  /** Copies of each tile. Those that are not being multiplied are being filled. */
  readonly stages: number;
  /** Whether a product goes on while the next is prepared, which holds one more stage. */
  readonly overlap: boolean;
  /** Whether the next tiles wait in registers, for a device with no async copies. It takes 1 or 2 stages. */
  readonly prefetch: boolean;
  /** Whether only as many workgroups start as fit on the device at once, and each takes several tiles. */
  readonly persistent: boolean;
  /** How many workgroups share the k of one tile. Above 1, a second dispatch adds their sums. */
  readonly split: number;
}

export const tilings = {
  invocations: [32, 64, 128, 256],
  rows: [16, 32, 64, 128, 256],
  columns: [16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256],
  depth: [16, 32, 64, 128],
  stages: [1, 2, 3, 4, 5, 6, 7, 8],
  overlap: [false, true],
  prefetch: [false, true],
  persistent: [false, true],
  split: [1, 2, 4, 8, 16],
} as const;

/** All that a kernel is specialised on. Sizes come at run time: only their alignment is here. */
export interface Plan
  extends
    Omit<TensorMatmulTiling, 'split'>,
    Required<Pick<TensorMatmulShape, 'weights' | 'wTransposed' | 'xTransposed' | 'input' | 'output' | 'bias'>> {
  readonly method: TileMethod<Half>;
  /** Whether the sums are of `y`'s transpose, so that a few rows of `x` need not be padded to a tile's height. */
  readonly turned: boolean;
  /** Whether a step loads whole cache lines, and is two products. */
  readonly byLines: boolean;
  /** Whether the larger tile has only one stage for those two, and so is filled twice. */
  readonly halved: boolean;
  /** The accumulator's options. */
  readonly paired: boolean;
  readonly coalesced: boolean;
  readonly exchange: number | undefined;
  /** How many workgroups along n load their tile of `w` once between them. */
  readonly cluster: number;
  /** Whether neighbouring workgroups share their tile of `x`, and not that of `w`. */
  readonly acrossFirst: boolean;
  /** How many weights are decoded together. */
  readonly run: number;
  /** The width of a store to the output. */
  readonly store: PacketWidth;
  /** How many workgroups should share a multiprocessor. */
  readonly resident: number;
}

/** Whether the weights are of the type of `x`, and so need no decoding. */
export const isCopied = ({ weights, input = f16 }: Pick<TensorMatmulShape, 'weights' | 'input'>): boolean =>
  weights.toLowerCase() === input;

export const isTurned = ({ n }: TensorMatmulShape, { rows, columns }: Pick<Plan, 'rows' | 'columns'>): boolean =>
  n <= columns && columns < rows;

/** On Hopper, a tile that could be turned stays upright if that fills one wave: its rows of zeros cost no loads. */
export function staysUpright(
  { m, n, batches, wTransposed }: TensorMatmulShape,
  { rows, columns, split }: Pick<TensorMatmulTiling, 'rows' | 'columns' | 'split'>,
  { tileInvocations, multiprocessors = 0 }: Abilities,
): boolean {
  const waves = (Math.ceil(m / columns) * batches) / multiprocessors;
  const suits = tileInvocations === 128 && rows === 64 && n > 16 && split === 1 && !wTransposed;
  return suits && waves > 0.5 && waves <= 1;
}

/** How much of n and of m a workgroup takes. */
export const sidesOf = ({
  rows,
  columns,
  turned,
}: Pick<Plan, 'rows' | 'columns' | 'turned'>): Record<'n' | 'm', number> =>
  turned ? { n: columns, m: rows } : { n: rows, m: columns };

/** The tiles of `x` and `w`, each in its matrix's own orientation. */
export function tilesOf(
  plan: Pick<
    Plan,
    'rows' | 'columns' | 'depth' | 'stages' | 'turned' | 'byLines' | 'halved' | 'wTransposed' | 'xTransposed'
  >,
): Record<'x' | 'w', TileOptions> {
  const [{ depth, byLines, halved }, { n, m }] = [plan, sidesOf(plan)];
  const tile = (label: string, side: number, transposed: boolean, isLarger: boolean): TileOptions => {
    const stages = halved && isLarger ? 1 : plan.stages;
    if (transposed) return { label, stages, rows: depth, columns: side };
    return { label, stages, rows: side, columns: depth, interleaved: byLines };
  };
  return { x: tile('xTile', n, plan.xTransposed, n >= m), w: tile('wTile', m, plan.wTransposed, n < m) };
}

const isPaired = ({ invocations, rows, columns }: TensorMatmulTiling): boolean =>
  invocations % 64 === 0 && columns % 32 === 0 && columns >= (3 * 32 * rows) / invocations;

/**
 * The bytes of the tiles, alone and with the exchange through which sums leave fragments. WGSL lays that over a copied tile
 * outside any loop, so it is padded against bank conflicts only if it still fits there.
 */
export function memoryOf(
  shape: TensorMatmulShape,
  tiling: TensorMatmulTiling,
  abilities: Abilities,
): { tiles: number; bytes: number; isPadded: boolean; halved: boolean } {
  const method = tileMethod(abilities, shape.input ?? f16);
  const [turned, byLines] = [isTurned(shape, tiling), isByLines(shape, tiling, abilities)];
  const bytesOf = (halved: boolean): [x: number, w: number] => {
    const { x, w } = tilesOf({ ...shape, ...tiling, turned, byLines, halved });
    return [tileBytes(method, x), tileBytes(method, w)];
  };
  const whole = bytesOf(false);
  const halved = byLines && whole[0] + whole[1] > abilities.limits.workgroupMemory;
  const [ofX, ofW] = halved ? bytesOf(true) : whole;
  const tiles = ofX + ofW;
  if (method.kind !== 'fragments') return { tiles, bytes: tiles, isPadded: false, halved };
  const [bare, padding] = [(isPaired(tiling) ? 64 : 32) * tiling.invocations, 16 * tiling.invocations];
  const room = Math.max(ofX, isCopied(shape) ? ofW : 0);
  const isOverlaid = bare <= room && !tiling.persistent;
  return { tiles, bytes: tiles + (isOverlaid ? 0 : bare), isPadded: isOverlaid && bare + padding <= room, halved };
}

/** A multiprocessor's registers, and about how many an invocation needs besides its sums. */
const registers = { all: 65536, spare: 64 };

/** The halves in a cache line. */
export const lineLength = 64;

/**
 * Whether two stages of half a line are loaded at once. k must be at least a line, and there must be registers for one.
 * `prefetch` has no say, since WebGPU's tiles pass through registers either way.
 */
export function isByLines(shape: TensorMatmulShape, tiling: TensorMatmulTiling, abilities: Abilities): boolean {
  const { invocations, rows, columns, depth, stages } = tiling;
  const held = (rows * columns + ((rows + columns) * lineLength) / 2) / invocations;
  const suits = stages === 2 && 2 * depth === lineLength && held <= 256 - registers.spare;
  return (
    suits && isCopied(shape) && shape.k >= lineLength && tileMethod(abilities, shape.input ?? f16).kind === 'fragments'
  );
}

/**
 * Whether pairs of workgroups should load their tile of `w` once. Multicast costs a little, so it pays only where the L2 cache
 * is the limit: with rows that straddle its sectors of 32 bytes, with narrow tiles on every multiprocessor, or with k in many
 * parts. It also halves the copy engine's work, which is the limit where a transposed `w` comes in narrow panels.
 */
export function isClustered(shape: TensorMatmulShape, tiling: TensorMatmulTiling, abilities: Abilities): boolean {
  const [{ m, k, n }, { rows, columns, persistent, split }] = [shape, tiling];
  const [down, across] = [Math.ceil(n / rows), Math.ceil(m / columns)];
  // No workgroup of a cluster may be left without rows.
  if (abilities.tileInvocations !== 128 || !persistent || !isCopied(shape) || down % 2 !== 0) return false;
  const straddles = [shape.xTransposed ? n : k, shape.wTransposed ? m : k].some((row) => paddedLength(row) % 16 !== 0);
  const isBusy = split > 1 || down * across > (abilities.multiprocessors ?? Infinity);
  // Halves of a tile that is stored across k come too slowly for one warpgroup's steps.
  if (shape.wTransposed && rows === 64) return straddles && columns >= 128;
  const inPanels = shape.wTransposed && rows === 128 && columns > 64 && columns % 64 !== 0;
  return split > 2 || inPanels || (rows + columns >= 192 && (straddles || (isBusy && columns <= 128)));
}

export function planOf(shape: TensorMatmulShape, tiling: TensorMatmulTiling, abilities: Abilities): Plan {
  const { weights, wTransposed, xTransposed, input = f16, output, bias } = shape;
  const { split, ...rest } = tiling;
  const turned = isTurned(shape, tiling) && !(isCopied(shape) && staysUpright(shape, tiling, abilities));
  // Neighbours share their reads most cheaply, so they should share the larger factor, if a wave still spans many rows.
  const isTall = shape.n > shape.m && shape.m <= 12 * tiling.columns;
  const memory = memoryOf(shape, tiling, abilities);
  const fitting = [
    abilities.limits.workgroupMemory / (memory.bytes + 1024),
    registers.all / (rest.rows * rest.columns + registers.spare * rest.invocations),
  ];
  return {
    ...rest,
    ...{ weights, wTransposed, xTransposed, output: split > 1 ? 'f32' : output, bias: bias && split === 1 },
    input,
    turned,
    byLines: isByLines(shape, tiling, abilities),
    halved: memory.halved,
    paired: isPaired(tiling),
    coalesced: !turned,
    exchange: memory.isPadded ? 16 : undefined,
    cluster: isClustered(shape, tiling, abilities) ? 2 : 1,
    acrossFirst: abilities.tileInvocations === 128 && isCopied(shape) && isTall,
    method: tileMethod(abilities, input),
    run: isCopied(shape) || shape.k % 8 === 0 ? 8 : widthFor(shape.k),
    store: widthFor(shape.m),
    resident: isCopied(shape) ? Math.max(1, Math.floor(Math.min(2, ...fitting))) : 1,
  };
}

/** A row of halves, padded to whole 16 bytes. A long one that must be copied anyway gets whole cache lines. */
export function paddedLength(length: number): number {
  const unit = length % 8 !== 0 && length > 512 ? lineLength : 8;
  return unit * Math.ceil(length / unit);
}

export function impossible(
  shape: TensorMatmulShape,
  tiling: TensorMatmulTiling,
  abilities: Abilities,
): string | undefined {
  const { invocations, rows, columns, depth, stages, overlap, prefetch, split } = tiling;
  const { limits } = abilities;
  const unfit = countsFault({ invocations, rows, columns, depth, stages, split });
  if (unfit !== undefined) return unfit;
  if (invocations % 32 !== 0 || columns % 16 !== 0 || depth % 16 !== 0)
    return 'invocations must be a multiple of 32, and columns and depth of 16';
  if (rows % (invocations / 2) !== 0) return 'rows must be a multiple of half the invocations';
  if (overlap && stages < 3) return 'overlap needs at least 3 stages';
  if (prefetch && stages > 2) return 'prefetch takes 1 or 2 stages';
  const tooWide = invocationsFault(invocations, limits);
  if (tooWide !== undefined) return tooWide;
  const [sums, staged] = [(rows * columns) / invocations, ((rows + columns) * depth) / invocations];
  if (sums > 192 || staged > 256)
    return `each invocation would hold ${sums} sums and fill ${staged} elements, and the most are 192 and 256`;
  const { m, n, batches } = shape;
  return (
    memoryFault(memoryOf(shape, tiling, abilities).bytes, limits) ?? partialSumsFault(split, batches * m * n, limits)
  );
}
