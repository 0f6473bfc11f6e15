/**
 * How the tiles of both factors are filled. Rows of f16 come padded to whole 16 bytes, and their strides are given in
 * eighths so that this can be proved.
 */
import { type ArrayType, type Exp, type Shader, type Tile, when, workgroupId } from '../../index.js';
import { decodeRun } from '../common/decode.js';
import { plus, times } from '../common/packet.js';
import type { Plan } from './tiling.js';

type Index = Exp<'u32'>;

/** Fills a tile with the part of a factor that starts at `depth` along k. */
type Fill = (tile: Tile<'f16'>, depth: Index) => Shader<unknown>;

/** A batch's matrix of `extent` by `k`, and where a workgroup's part of it starts, and ends along k. */
export interface Factor {
  readonly extent: Index;
  readonly k: Index;
  readonly first: Index;
  readonly end: Index;
}

export function copying(
  data: Exp<ArrayType<'f16'>>,
  eighths: Index,
  transposed: boolean,
  { extent, k, first, end }: Factor,
): Fill {
  const [stride, rows] = [eighths.mul(8), transposed ? k : extent];
  const matrix = {
    data: data.offset(workgroupId.y.mul(rows).mul(stride)),
    stride,
    rows: transposed ? k.min(end) : extent,
    columns: transposed ? stride : stride.min(end),
  };
  return (tile, depth) => tile.fill(matrix, transposed ? { row: depth, column: first } : { row: first, column: depth });
}

/** Rows past the last are read as the last, and their sums never stored. Columns past k read the first, and meet zeros in `x`. */
export function decoding(
  words: Exp<ArrayType<'u32'>>,
  { weights, run }: Plan,
  { extent, k, first, end }: Factor,
): Fill {
  return (tile, depth) =>
    when(
      depth.lt(end),
      tile.fillWith((row, column) => {
        const start = workgroupId.y
          .mul(extent)
          .add(first.add(row).min(extent.sub(1)))
          .mul(k);
        return times(8 / run, (piece) => {
          const index = plus(depth.add(column), piece * run);
          return decodeRun(words, weights, start, index.lt(k).select(index, 0), run).values;
        }).flat();
      }),
    );
}
