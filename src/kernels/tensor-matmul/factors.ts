/**
 * How the tiles of both factors are filled. Rows of f16 come padded to whole 16 bytes, and their strides are given in
 * 16-byte units so that this can be proved.
 */
import { decodeWeights } from '../../formats/index.js';
import {
  type ArrayType,
  define,
  type Exp,
  f16,
  make,
  Shader,
  type Tile,
  u32,
  vec,
  when,
  workgroupId,
} from '../../index.js';
import { plus, times } from '../common/packet.js';
import type { Plan } from './tiling.js';

type Index = Exp<'u32'>;
type Words = Exp<ArrayType<'u32'>>;

/**
 * Brings the part of a factor that starts at `depth` along k into a tile: starts its loads, and gives the program that
 * stores them. `isInterior` says that it does not reach past k.
 */
export type Filler = (tile: Tile<'f16'>, depth: Index, isInterior: boolean) => Shader<Shader<unknown>>;

/** A batch's matrix of `extent` by `k`, and where a workgroup's part of it starts, and ends along k. */
export interface Factor {
  readonly extent: Index;
  readonly k: Index;
  readonly first: Index;
  readonly end: Index;
}

/** The layout of a matrix of f16. Its stride counts units of 16 bytes. */
export interface FactorLayout {
  readonly stride16: Index;
  readonly transposed: boolean;
}

export function copying(
  data: Exp<ArrayType<'f16'>>,
  { stride16, transposed }: FactorLayout,
  { extent, k, first, end }: Factor,
): Filler {
  const [stride, rows] = [stride16.mul(8), transposed ? k : extent];
  const matrix = {
    data: data.offset(workgroupId.y.mul(rows).mul(stride)),
    stride,
    ...(transposed && { rows: k.min(end) }),
    columns: transposed ? stride : stride.min(end),
  };
  return (tile, depth) =>
    Shader.of(tile.fill(matrix, transposed ? { row: depth, column: first } : { row: first, column: depth }));
}

/** WGSL loads 16 bytes of f16 only as words. What lies past k is loaded too, and dropped. */
export function prefetching(
  words: Words,
  { stride16, transposed }: FactorLayout,
  { extent, k, first }: Factor,
): Filler {
  const matrix = workgroupId.y.mul(transposed ? k : extent).mul(stride16);
  const unitAt = ({ row, column }: Tile['runs'][number], depth: Index): Index =>
    transposed
      ? matrix
          .add(row.mul(stride16))
          .add(first.add(column).div(8).min(stride16.sub(1)))
          .add(depth.mul(stride16))
      : matrix
          .add(first.add(row).min(extent.sub(1)).mul(stride16))
          .add(column.div(8))
          .add(depth.div(8));
  return (tile, depth, isInterior) =>
    Shader.gen(function* () {
      const values: Exp<'f16'>[][] = [];
      for (const run of tile.runs) {
        const loaded = yield* define(words.wide(unitAt(run, depth).mul(4), 4));
        const along = depth.add(transposed ? run.row : run.column);
        const kept = isInterior ? loaded : along.lt(k).select(loaded, make(vec(4, u32)));
        const quads = [kept.swizzle('xy'), kept.swizzle('zw')].map((pair) => pair.bitcast(vec(4, f16)));
        values.push(quads.flatMap((quad) => times(4, (part) => quad.at(part))));
      }
      return tile.store(values);
    });
}

/** Rows past the last are read as the last, and their sums never stored. Columns past k read the first, and meet zeros in `x`. */
export function decoding(words: Words, { weights, run }: Plan, { extent, k, first, end }: Factor): Filler {
  const decoded = ({ row, column }: Tile['runs'][number], depth: Index): Exp<'f32'>[] => {
    const start = workgroupId.y
      .mul(extent)
      .add(first.add(row).min(extent.sub(1)))
      .mul(k);
    return times(8 / run, (piece) => {
      const index = plus(depth.add(column), piece * run);
      return decodeWeights(words, weights, start, index.lt(k).select(index, 0), run).values;
    }).flat();
  };
  return (tile, depth) => Shader.of(when(depth.lt(end), tile.store(tile.runs.map((own) => decoded(own, depth)))));
}
