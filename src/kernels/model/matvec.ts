/** The product of a matrix of any block type with one f32 vector: the family, and the call that runs it. */
import { blockSize, type BlockType, blockTypes, weightOffsets } from '../../formats/index.js';
import {
  type Abilities,
  array,
  type Device,
  type DeviceBuffer,
  f32,
  type Family,
  family,
  familyCall,
  Gpu,
  memoised,
  u32,
} from '../../index.js';
import { type Floats, weightsOf, wholeBlocks } from '../common/arguments.js';
import { hasManyRegisters, memoryFault, widestWorkgroup } from '../common/limits.js';
import { packetType } from '../common/packet.js';
import { matvecKernel, xWidth } from './matvec-kernel.js';

/** `w` is `m` by `k`, `x` has `k` elements and `y` has `m`. */
export interface MatvecShape {
  readonly m: number;
  readonly k: number;
  readonly weights: BlockType;
  /** Whether the product is added to `y`, as a residual connection wants. */
  readonly accumulate: boolean;
}

/** How a matrix-vector product is cut up. */
export interface MatvecTiling {
  /** A workgroup's invocations, all along k. */
  readonly invocations: number;
  /** The rows that it takes. */
  readonly rows: number;
  /** The most weights of a row that an invocation takes at a time: 4, 8, 16 or 32. */
  readonly piece: number;
}

interface Buffers {
  /** The weights' bytes, whatever its type says. */
  readonly w: DeviceBuffer;
  readonly x: Floats;
  readonly y: Floats;
}

const offsetsOf = memoised(weightOffsets);

function* program(
  device: Device,
  { w, x, y }: Buffers,
  shape: MatvecShape,
  { invocations, rows, piece }: MatvecTiling,
): Generator<Gpu<unknown>, void> {
  const { m, k, weights, accumulate } = shape;
  if (m === 0) return;
  const offsets = offsetsOf(weights, k, piece);
  const bound = { sizes: { m, k }, w: w.as(array(u32)), x: x.as(array(packetType(xWidth(offsets)))), y };
  yield* device.dispatch(matvecKernel({ invocations, rows, weights, offsets, accumulate }), bound, {
    workgroups: Math.ceil(m / rows),
  });
}

function impossible(
  _: MatvecShape,
  { invocations, rows, piece }: MatvecTiling,
  { limits }: Abilities,
): string | undefined {
  if (![4, 8, 16, 32].includes(piece)) return 'piece must be 4, 8, 16 or 32';
  if (!Number.isInteger(rows) || rows < 1 || rows > 16) return 'rows must be a whole number from 1 to 16';
  const most = widestWorkgroup(limits);
  if (!Number.isInteger(invocations) || invocations < rows || invocations > most)
    return `invocations must be a whole number from rows, ${rows}, to the device's limit, ${most}`;
  return memoryFault(4 * rows * invocations, limits);
}

const piecesOf = ({ k, weights }: MatvecShape, piece: number): number => k / offsetsOf(weights, k, piece).length;

function shortlist(shape: MatvecShape, abilities: Abilities): MatvecTiling[] {
  // A software GPU compiles slowly, and the evaluator pays for every idle invocation.
  if (abilities.software) return [{ invocations: 8, rows: 2, piece: 8 }];
  const rows = shape.m >= 4096 && hasManyRegisters(abilities) ? 4 : 2;
  const invocations = [128, 64].find((count) => piecesOf(shape, 32) >= (shape.m >= 4096 ? 2 : 1) * count) ?? 32;
  return [
    { invocations, rows, piece: 32 },
    { invocations: 32, rows, piece: 32 },
    { invocations, rows: 2 * rows, piece: 16 },
  ];
}

const matvecFamily = family({
  name: 'matvec',
  shape: { m: {}, k: {}, weights: blockTypes, accumulate: [false, true] },
  tiling: { invocations: [8, 32, 64, 128, 256], rows: [1, 2, 3, 4, 8], piece: [4, 8, 16, 32] },
  buffers: ({ m, k, weights, accumulate }: MatvecShape) => ({
    w: { input: array(u32), blocks: weights, length: m * k },
    x: { input: array(f32), length: k },
    y: accumulate ? { inout: array(f32), length: m } : { output: array(f32), length: m },
  }),
  adjust: (shape) => ({ ...shape, k: wholeBlocks(shape.weights, shape.k) }),
  program,
  specification: (math, { w, x, y }, { k, accumulate }) => ({
    y: (row: number) =>
      math.add(
        accumulate ? (y[row] as number) : 0,
        math.sum(k, (i) => math.mul(w[row * k + i] as number, x[i] as number)),
      ),
  }),
  impossible,
  shortlist,
  tiles: ({ weights }, { invocations, rows, piece }) => ({
    m: rows,
    k: invocations * (blockSize(weights).elements > 1 ? piece : 4),
  }),
  typical: ({ software }) => ({ m: software ? 256 : 14336, k: 4096, weights: 'Q4_K' as const, accumulate: false }),
  work: ({ m, k }) => 2 * m * k,
  unit: 'FLOP',
});

/** The sizes of a matrix-vector product, and how to run it. By default `weights` follows `w`'s type, and `y` is overwritten. */
export interface MatvecOptions
  extends Pick<MatvecShape, 'm' | 'k'>, Partial<Pick<MatvecShape, 'weights' | 'accumulate'>> {
  /** Whatever it leaves out is picked for the shape and the device. */
  readonly tiling?: Partial<MatvecTiling> | undefined;
}

/** `y = w * x`, summed in f32, with `w` stored row by row and decoded as it is read. */
export const matvec = familyCall(
  matvecFamily as Family<MatvecShape, MatvecTiling, ReturnType<typeof matvecFamily.buffers>>,
  {
    options: ['m', 'k', 'weights', 'accumulate'],
    scratch: false,
    plan: ({ w }: Buffers, { m, k, weights, accumulate = false }: MatvecOptions) => ({
      shape: { m, k, weights: weightsOf('w', w, weights, [m, k]), accumulate },
    }),
  },
);
