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
  unroll,
  type Half,
} from '../../index.js';
import { plus, times } from '../common/packet.js';
import type { Plan } from './tiling.js';

type Index = Exp<'u32'>;

/** One of `batches` matrices of `extent` by `k`, and the first of its lines that a workgroup takes. */
export interface Factor {
  readonly extent: Index;
  readonly k: Index;
  readonly batch: Index;
  readonly batches: Index;
  readonly first: Index;
}

/** A matrix of halves. Its stride counts units of 16 bytes. */
export interface Stored {
  readonly data: Exp<ArrayType<Half>>;
  readonly stride16: Index;
  readonly transposed: boolean;
}

export function copying(
  tile: Tile<Half>,
  { data, stride16, transposed }: Stored,
  { extent, k, batch, batches, first }: Factor,
): PipelineOperand<Tile<Half>> {
  const [stride, rows] = [stride16.mul(8), transposed ? k : extent];
  const axis = { index: batch, count: batches, stride: rows.mul(stride) };
  return copied(tile, { data, stride, rows, columns: stride, batches: [axis] }, (step) =>
    transposed ? { row: step.mul(tile.rows), column: first } : { row: first, column: step.mul(tile.columns) },
  );
}

/** Rows past the last are read as the last, and their sums never stored. Columns past k read the first, and meet zeros in `x`. */
export function decoding(
  tile: Tile<Half>,
  words: Exp<ArrayType<'u32'>>,
  { weights, run, depth, stages }: Plan,
  { extent, k, batch, first }: Factor,
): PipelineOperand<Tile<Half>> {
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

const each = <A, B>(items: readonly A[], f: (item: A) => Shader<B>): Shader<B[]> =>
  unroll(items.length, (position) => f(items[position] as A));
