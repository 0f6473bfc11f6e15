/**
 * The two factors as operands of a pipeline. Rows of halves come padded to whole 16 bytes, and their strides are given in
 * 16-byte units so that this can be proved.
 */
import { type DecodedWeights, decodeWeights } from '../../formats/index.js';
import {
  type ArrayType,
  copied,
  define,
  type Exp,
  type PipelineOperand,
  prefetched,
  type Shader,
  type Tile,
  type Half,
} from '../../index.js';
import { each, type Index, plus, times } from '../common/packet.js';
import type { Plan } from './tiling.js';

/** One of `batches` matrices of `extent` by `k`, the first of its lines that a workgroup takes, and their tile. */
export interface Factor {
  readonly tile: Tile<Half>;
  /** Halves, or words where they are decoded or loaded by lines. */
  readonly data: Exp<ArrayType>;
  /** Counts units of 16 bytes. */
  readonly stride16: Index;
  readonly transposed: boolean;
  readonly extent: Index;
  readonly k: Index;
  readonly batch: Index;
  readonly batches: Index;
  readonly first: Index;
}

export function copying(factor: Factor): PipelineOperand<Tile<Half>> {
  const { tile, stride16, transposed, extent, k, batch, batches, first } = factor;
  const data = factor.data as Exp<ArrayType<Half>>;
  const [stride, rows] = [stride16.mul(8), transposed ? k : extent];
  const axis = { index: batch, count: batches, stride: rows.mul(stride) };
  return copied(tile, { data, stride, rows, columns: stride, batches: [axis] }, (step) =>
    transposed ? { row: step.mul(tile.rows), column: first } : { row: first, column: step.mul(tile.columns) },
  );
}

/** Rows past the last are read as the last, and their sums never stored. Columns past k read the first, and meet zeros in `x`. */
export function decoding(factor: Factor, { weights, run, depth, stages }: Plan): PipelineOperand<Tile<Half>> {
  const [{ tile, extent, k, batch, first }, words] = [factor, factor.data as Exp<ArrayType<'u32'>>];
  const piecesAt = (step: Index, loads?: readonly Exp[][][]): DecodedWeights[][] =>
    tile.runs.map(({ row, column }, own) => {
      const start = batch
        .mul(extent)
        .add(first.add(row).min(extent.sub(1)))
        .mul(k);
      return times(8 / run, (piece) => {
        const index = plus(step.mul(depth).add(column), piece * run);
        return decodeWeights(words, weights, start, index.lt(k).select(index, 0), run, loads?.[own]?.[piece]);
      });
    });
  const defined = ({ loads }: DecodedWeights): Shader<Exp[]> => each(loads, (load) => define(load));
  return prefetched({
    stages,
    *load(step) {
      return { step, loads: yield* each(piecesAt(step), (pieces) => each(pieces, defined)) };
    },
    store: ({ step, loads }, stage) =>
      tile.stage(stage).store(piecesAt(step, loads).map((pieces) => pieces.flatMap(({ values }) => values))),
    view: (stage) => tile.stage(stage),
  });
}
