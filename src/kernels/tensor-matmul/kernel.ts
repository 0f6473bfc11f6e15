/**
 * The matmul on tiles. A workgroup walks k one product at a time, while the copies for the next few are under way.
 * Rows of f16 come padded to whole 16 bytes, and their strides are given in eighths so that this can be proved.
 */
import {
  accumulator,
  array,
  type ArrayType,
  barrier,
  commitCopies,
  define,
  type Exp,
  f16,
  fold,
  input,
  kernel,
  make,
  output,
  Shader,
  struct,
  type Tile,
  u32,
  uniform,
  unroll,
  waitCopies,
  when,
  workgroupId,
  workgroupTile,
} from '../../index.js';
import { decodeRun } from '../common/decode.js';
import { plus, times } from '../common/packet.js';
import { biasBinding, memoisedByEpilogue, withBias } from './epilogue.js';
import { type Plan, tilesOf } from './tiling.js';

type Index = Exp<'u32'>;

/** Workgroup y takes one batch. Workgroup z takes `steps` products of k, and writes its sums after those of the z before. */
const sizesType = struct(
  { m: u32, k: u32, n: u32, batches: u32, xEighths: u32, wEighths: u32, steps: u32 },
  { label: 'Sizes' },
);

/** Tiles that run at the same time form a block this many high, and so share what they read in the L2 cache. */
const blockHeight = 16;

const countOf = (length: Index, side: number): Index => length.add(side - 1).div(side);

function cornerOf({ rows, columns }: Plan, m: Index, n: Index): { row: Index; column: Index } {
  const perBlock = countOf(m, columns).mul(blockHeight);
  const [first, within] = [workgroupId.x.div(perBlock).mul(blockHeight), workgroupId.x.rem(perBlock)];
  const height = countOf(n, rows).sub(first).min(blockHeight);
  return { row: first.add(within.rem(height)).mul(rows), column: within.div(height).mul(columns) };
}

/** A batch's matrix of `extent` by `k`, and where a workgroup's part of it starts, and ends along k. */
interface Factor {
  readonly extent: Index;
  readonly k: Index;
  readonly first: Index;
  readonly end: Index;
}

function copying(
  data: Exp<ArrayType<'f16'>>,
  eighths: Index,
  transposed: boolean,
  { extent, k, first, end }: Factor,
): (tile: Tile<'f16'>, depth: Index) => Shader<unknown> {
  const [stride, rows] = [eighths.mul(8), transposed ? k : extent];
  const matrix = {
    data: data.offset(workgroupId.y.mul(rows).mul(stride)),
    stride,
    rows: transposed ? k.min(end) : extent,
    columns: transposed ? stride : stride.min(end),
  };
  return (tile, depth) => tile.fill(matrix, transposed ? { row: depth, column: first } : { row: first, column: depth });
}

/** Rows past the last are read as the last, since their sums are never stored. */
function decoding(
  words: Exp<ArrayType<'u32'>>,
  { weights, run }: Plan,
  { extent, k, first, end }: Factor,
): ReturnType<typeof copying> {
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
          const present = index.lt(k);
          return decodeRun(words, weights, start, present.select(index, 0), run).values.map((value) =>
            present.select(value, 0),
          );
        }).flat();
      }),
    );
}

export const tensorMatmulKernel = memoisedByEpilogue((plan: Plan, epilogue) => {
  const { method, depth, stages, overlap, weights } = plan;
  const bindings = {
    sizes: uniform(sizesType),
    w: input(array(weights === 'F16' ? f16 : u32)),
    x: input(array(f16)),
    y: output(array(plan.output)),
    ...biasBinding(plan.bias),
  };
  const options = {
    name: 'tensor_matmul',
    workgroup: [plan.invocations] as const,
    bindings,
    hints: { minWorkgroups: plan.resident },
  };

  return kernel(options, function* ({ sizes, w, x, y, ...rest }) {
    const [m, k, n] = [sizes.field('m'), sizes.field('k'), sizes.field('n')];
    const corner = cornerOf(plan, m, n);
    const firstStep = workgroupId.z.mul(sizes.field('steps'));
    const steps = yield* define(countOf(k, depth).sub(firstStep).min(sizes.field('steps')), { label: 'steps' });
    const along = { k, end: yield* define(firstStep.add(steps).mul(depth), { label: 'end' }) };
    const [ofX, ofW] = [
      { ...along, extent: n, first: yield* define(corner.row) },
      { ...along, extent: m, first: yield* define(corner.column) },
    ];
    const fillX = copying(x, sizes.field('xEighths'), plan.xTransposed, ofX);
    const fillW =
      weights === 'F16'
        ? copying(w as Exp<ArrayType<'f16'>>, sizes.field('wEighths'), plan.wTransposed, ofW)
        : decoding(w as Exp<ArrayType<'u32'>>, plan, ofW);
    const shapes = tilesOf(plan, plan);
    const [xTile, wTile] = [yield* workgroupTile(method, shapes.x), yield* workgroupTile(method, shapes.w)];
    const [left, right] = [plan.xTransposed ? xTile.transposed : xTile, plan.wTransposed ? wTile : wTile.transposed];
    const result = yield* accumulator(method, plan);

    const fetch = (step: Index): Shader<unknown> =>
      Shader.gen(function* () {
        const start = firstStep.add(step).mul(depth);
        yield* fillX(xTile.stage(step), start);
        yield* fillW(wTile.stage(step), start);
        yield* commitCopies();
      });

    const ahead = stages - (overlap ? 2 : 1);
    yield* unroll(ahead, (step) => fetch(make(u32, step)));
    const sums = yield* fold(
      { to: steps, label: 'step' },
      result.zeros,
      function* (before, step) {
        if (ahead === 0) {
          yield* barrier();
          yield* fetch(step);
        }
        // Past this barrier, this step's tiles are whole, and no one still reads those that are filled next.
        yield* waitCopies(Math.max(0, ahead - 1));
        yield* barrier();
        if (ahead > 0) yield* fetch(step.add(ahead));
        return yield* result.multiply(left.stage(step), right.stage(step), before, { overlap });
      },
      { label: 'sums' },
    );

    yield* waitCopies();

    const finish = withBias(rest, epilogue);
    const columns = result.columns.map((column) => ofW.first.add(column));
    const values = (yield* result.values(sums)).map((line, i) => {
      const row = ofX.first.add(result.rows[i] as Index);
      return line.map((sum, j) => finish(sum, { batch: workgroupId.y, row, column: columns[j] as Index }));
    });
    const data = y.offset(workgroupId.z.mul(sizes.field('batches')).add(workgroupId.y).mul(n).mul(m));
    yield* result.store({ data, stride: m, rows: n, columns: m }, { row: ofX.first, column: ofW.first }, values, {
      width: plan.store,
    });
  });
});
