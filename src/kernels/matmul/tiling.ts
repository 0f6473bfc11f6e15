/** A matmul's shapes and tilings, and the plan that both its kernel and its grid come from. */
import { blockSize, type BlockType } from '../../formats/index.js';
import type { Abilities, Float } from '../../index.js';
import { countsFault, invocationsFault, memoryFault, partialSumsFault } from '../common/limits.js';
import { type PacketWidth, widthFor } from '../common/packet.js';
import { tileBytes, type TileShape } from './stage.js';

/** For each batch, `y = x * transpose(w)`, where `w` is `m` by `k`, `x` is `n` by `k`, and `y` is `n` by `m`. */
export interface MatmulShape {
  readonly m: number;
  readonly k: number;
  readonly n: number;
  readonly weights: BlockType;
  /** Unused elements after each row of `x`. */
  readonly xPadding: number;
  /** Elements after each row of `y`, which are left as they are. */
  readonly yPadding: number;
  /** 1 by default. */
  readonly batches?: number;
  /** Whether `w` is stored as `k` rows of `m`. Only floats can be. */
  readonly wTransposed?: boolean;
  /** Whether `x` is stored as `k` rows of `n`. */
  readonly xTransposed?: boolean;
  /** The elements of `x`; f32 by default. */
  readonly input?: Float;
  /** The elements of `y`; f32 by default. */
  readonly output?: Float;
  /** Whether one f32 for each of the `m` columns is added to the sums. */
  readonly bias?: boolean;
  /** The family's own epilogue, which stands for any. */
  readonly relu?: boolean;
}

/** How a matmul is cut up. A workgroup makes `groupM * tileM` by `groupN * tileN` sums. */
export interface MatmulTiling {
  /** Invocations along m. */
  readonly groupM: number;
  /** Invocations along n. */
  readonly groupN: number;
  /** One invocation's sums along m. */
  readonly tileM: number;
  /** One invocation's sums along n. */
  readonly tileN: number;
  /** Columns staged in workgroup memory at a time: a power of two. */
  readonly depth: number;
  /** 2 fills one copy of the tiles while reading another, and saves a barrier. */
  readonly stages: number;
  /** Whether the loop over `depth` is unrolled, with its loads one step ahead. */
  readonly unroll: boolean;
  /** Whether loads from the buffers start a whole tile before they are staged. It costs registers. */
  readonly prefetch: boolean;
  /** How many workgroups share the k of one tile. Above 1, a second dispatch adds their sums. */
  readonly split: number;
}

export const tilings = {
  groupM: [4, 8, 16, 32],
  groupN: [1, 2, 4, 8, 16, 32],
  tileM: [1, 2, 4, 8, 12, 16],
  tileN: [1, 2, 3, 4, 8, 12, 16],
  depth: [4, 8, 16, 32],
  stages: [1, 2],
  unroll: [false, true],
  prefetch: [false, true],
  split: [1, 2, 4, 8, 16],
} as const;

/** All that a kernel is specialised on. Sizes come at run time: only their alignment is here. */
export interface MatmulPlan extends Omit<MatmulTiling, 'split' | 'stages' | 'depth'> {
  readonly weights: BlockType;
  readonly input: Float;
  readonly output: Float;
  readonly bias: boolean;
  /** Whether there are several batches. */
  readonly batched: boolean;
  readonly w: TileShape;
  readonly x: TileShape;
  /** The width of a store to the output. */
  readonly store: PacketWidth;
}

export function planOf(shape: MatmulShape, { split, stages, depth, ...tiling }: MatmulTiling): MatmulPlan {
  const { m, k, n, weights, xPadding, yPadding, input = 'f32', output = 'f32', bias = false } = shape;
  const { groupM, groupN, tileM, tileN } = tiling;
  /** The longest run that the data's alignment allows and that leaves no invocation idle. */
  const tileOf = (group: number, each: number, longest: number): TileShape => {
    const [rows, width] = [group * each, widthFor(each)];
    let run = Math.min(longest, depth);
    while (run > 1 && (rows / width) * (depth / run) < groupM * groupN) run /= 2;
    return { rows, columns: depth, width, run, read: run, stages, transposed: false };
  };
  const transposedTileOf = (group: number, each: number, ...lengths: number[]): TileShape => ({
    ...tileOf(group, each, 1),
    read: widthFor(each, ...lengths),
    transposed: true,
  });
  return {
    ...tiling,
    weights,
    input,
    output: split > 1 ? 'f32' : output,
    bias: bias && split === 1,
    batched: (shape.batches ?? 1) > 1,
    w:
      shape.wTransposed === true
        ? transposedTileOf(groupM, tileM, m)
        : tileOf(groupM, tileM, blockSize(weights).elements > 1 ? 8 : widthFor(k)),
    x:
      shape.xTransposed === true
        ? transposedTileOf(groupN, tileN, n, xPadding)
        : tileOf(groupN, tileN, widthFor(k, xPadding)),
    store: widthFor(tileM, m, split > 1 ? 0 : yPadding),
  };
}

export function impossible(shape: MatmulShape, tiling: MatmulTiling, { limits }: Abilities): string | undefined {
  const { groupM, groupN, tileM, tileN, depth, stages, split } = tiling;
  const unfit = countsFault({ groupM, groupN, tileM, tileN, depth, split });
  if (unfit !== undefined) return unfit;
  if (!Number.isInteger(Math.log2(depth))) return 'depth must be a power of two';
  if (stages !== 1 && stages !== 2) return 'stages must be 1 or 2';
  if (tileM * tileN > 192) return `${tileM * tileN} sums do not fit in an invocation's registers, and the most is 192`;
  const tooWide = invocationsFault(groupM * groupN, limits);
  if (tooWide !== undefined) return tooWide;
  const { w, x } = planOf(shape, tiling);
  const staged = ((w.rows + x.rows) * depth) / (groupM * groupN);
  if (staged > 64) return `each invocation would hold ${staged} staged elements in registers, and the most is 64`;
  const { m, n, batches = 1 } = shape;
  return memoryFault(tileBytes(w) + tileBytes(x) + 16, limits) ?? partialSumsFault(split, batches * m * n, limits);
}
