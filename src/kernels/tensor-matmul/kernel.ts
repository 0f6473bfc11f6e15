/** The matmul on tiles. A workgroup walks k one product at a time, while the copies for the next few are under way. */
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
  type Held,
  input,
  kernel,
  make,
  output,
  Shader,
  struct,
  u32,
  uniform,
  unroll,
  waitCopies,
  when,
  workgroupCount,
  workgroupId,
  workgroupTile,
} from '../../index.js';
import { biasBinding, memoisedByEpilogue, withBias } from './epilogue.js';
import { copying, decoding } from './factors.js';
import { type Plan, tilesOf } from './tiling.js';

type Index = Exp<'u32'>;
type Corner = { readonly row: Index; readonly column: Index };

/** Workgroup y takes one batch. Workgroup z takes `steps` products of k, and writes its sums after those of the z before. */
const sizesType = struct(
  { m: u32, k: u32, n: u32, batches: u32, xEighths: u32, wEighths: u32, steps: u32 },
  { label: 'Sizes' },
);

/** Tiles that run at the same time form a block this many high, and so share what they read in the L2 cache. */
const blockHeight = 16;

const countOf = (length: Index, side: number): Index => length.add(side - 1).div(side);

const cornerOf = ({ rows, columns }: Plan, m: Index, n: Index, tile: Index): Shader<Corner> =>
  Shader.gen(function* () {
    const perBlock = countOf(m, columns).mul(blockHeight);
    const [first, within] = [tile.div(perBlock).mul(blockHeight), tile.rem(perBlock)];
    const height = countOf(n, rows).sub(first).min(blockHeight);
    return {
      row: yield* define(first.add(within.rem(height)).mul(rows)),
      column: yield* define(within.div(height).mul(columns)),
    };
  });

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
    const firstStep = workgroupId.z.mul(sizes.field('steps'));
    const steps = yield* define(countOf(k, depth).sub(firstStep).min(sizes.field('steps')), { label: 'steps' });
    const end = yield* define(firstStep.add(steps).mul(depth), { label: 'end' });
    const shapes = tilesOf(plan, plan);
    const [xTile, wTile] = [yield* workgroupTile(method, shapes.x), yield* workgroupTile(method, shapes.w)];
    const [left, right] = [plan.xTransposed ? xTile.transposed : xTile, plan.wTransposed ? wTile : wTile.transposed];
    const result = yield* accumulator(method, plan);
    const ahead = stages - (overlap ? 2 : 1);

    const fetch = ({ row, column }: Corner, step: Index): Shader<unknown> =>
      Shader.gen(function* () {
        const [start, ofW] = [firstStep.add(step).mul(depth), { k, end, extent: m, first: column }];
        const fillX = copying(x, sizes.field('xEighths'), plan.xTransposed, { k, end, extent: n, first: row });
        const fillW =
          weights === 'F16'
            ? copying(w as Exp<ArrayType<'f16'>>, sizes.field('wEighths'), plan.wTransposed, ofW)
            : decoding(w as Exp<ArrayType<'u32'>>, plan, ofW);
        yield* fillX(xTile.stage(step), start);
        yield* fillW(wTile.stage(step), start);
        yield* commitCopies();
      });
    const begin = (corner: Corner): Shader<unknown> => unroll(ahead, (step) => fetch(corner, make(u32, step)));

    const multiply = (corner: Corner): Shader<Held> =>
      Shader.gen(function* () {
        const sums = yield* fold({ to: steps, label: 'step' }, result.zeros, function* (before, step) {
          if (ahead === 0) {
            yield* barrier();
            yield* fetch(corner, step);
          }
          // Past this barrier, this step's tiles are whole, and no one still reads those that are filled next.
          yield* waitCopies(Math.max(0, ahead - 1));
          yield* barrier();
          if (ahead > 0) yield* fetch(corner, step.add(ahead));
          return yield* result.multiply(left.stage(step), right.stage(step), before, { overlap });
        });
        yield* waitCopies();
        return yield* result.values(sums);
      });

    const store = (corner: Corner, sums: Held): Shader<unknown> => {
      const [finish, columns] = [withBias(rest, epilogue), result.columns.map((column) => corner.column.add(column))];
      const values = sums.map((line, i) => {
        const row = corner.row.add(result.rows[i] as Index);
        return line.map((sum, j) => finish(sum, { batch: workgroupId.y, row, column: columns[j] as Index }));
      });
      const data = y.offset(workgroupId.z.mul(sizes.field('batches')).add(workgroupId.y).mul(n).mul(m));
      return result.store({ data, stride: m, rows: n, columns: m }, corner, values, { width: plan.store });
    };

    const first = yield* cornerOf(plan, m, n, workgroupId.x);
    yield* begin(first);
    if (!plan.persistent) return yield* store(first, yield* multiply(first));
    const tiles = countOf(m, plan.columns).mul(countOf(n, plan.rows));
    return yield* fold(
      { from: workgroupId.x, to: tiles, step: workgroupCount.x, label: 'tile' },
      first,
      function* (corner, tile) {
        const sums = yield* multiply(corner);
        const next = yield* cornerOf(plan, m, n, tile.add(workgroupCount.x));
        // The next tile's first copies arrive while this one is stored.
        yield* barrier();
        yield* when(tile.add(workgroupCount.x).lt(tiles), begin(next));
        yield* store(corner, sums);
        return next;
      },
    );
  });
});
