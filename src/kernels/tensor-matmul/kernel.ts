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
  type HeldValues,
  input,
  kernel,
  make,
  memoised,
  output,
  Shader,
  struct,
  type TileSums,
  u32,
  uniform,
  unroll,
  waitCopies,
  when,
  workgroupCount,
  workgroupId,
  workgroupTile,
} from '../../index.js';
import { biasBinding, type KeyedEpilogue, withBias } from '../matmul/epilogue.js';
import { copying, decoding, type Factor, type FactorLayout, type Filler, prefetching } from './factors.js';
import { type Plan, tilesOf } from './tiling.js';

type Index = Exp<'u32'>;
type Corner = { readonly row: Index; readonly column: Index };

/** Workgroup y takes one batch. Workgroup z takes `steps` products of k, and writes its sums after those of the z before. */
const sizesType = struct(
  { m: u32, k: u32, n: u32, batches: u32, xStride16: u32, wStride16: u32, steps: u32 },
  { label: 'Sizes' },
);

/** Grouped tile order: tiles that run at the same time form a block this many high, and share what they read in the L2 cache. */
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

/** The element types of a plan's factors. */
export const elementsOf = ({ weights, prefetch }: Plan): Record<'w' | 'x', 'f16' | 'u32'> => ({
  w: prefetch || weights !== 'F16' ? u32 : f16,
  x: prefetch ? u32 : f16,
});

export const tensorMatmulKernel = memoised((plan: Plan, epilogue: KeyedEpilogue) => {
  const { method, depth, stages, overlap, prefetch, weights } = plan;
  const elements = elementsOf(plan);
  const bindings = {
    sizes: uniform(sizesType),
    w: input(array(elements.w)),
    x: input(array(elements.x)),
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
    const { m, k, n } = sizes;
    const firstStep = workgroupId.z.mul(sizes.steps);
    const steps = yield* define(countOf(k, depth).sub(firstStep).min(sizes.steps), { label: 'steps' });
    const end = yield* define(firstStep.add(steps).mul(depth), { label: 'end' });
    const shapes = tilesOf(plan, plan);
    const [xTile, wTile] = [yield* workgroupTile(method, shapes.x), yield* workgroupTile(method, shapes.w)];
    const [left, right] = [plan.xTransposed ? xTile.transposed : xTile, plan.wTransposed ? wTile : wTile.transposed];
    const result = yield* accumulator(method, plan);
    const ahead = stages - (overlap ? 2 : 1);

    const halves = (data: Exp, layout: FactorLayout, factor: Factor): Filler =>
      prefetch ? prefetching(data as never, layout, factor) : copying(data as never, layout, factor);
    const fillersAt = ({ row, column }: Corner): Record<'x' | 'w', Filler> => {
      const [ofX, ofW] = [
        { k, end, extent: n, first: row },
        { k, end, extent: m, first: column },
      ];
      return {
        x: halves(x, { stride16: sizes.xStride16, transposed: plan.xTransposed }, ofX),
        w:
          weights === 'F16'
            ? halves(w, { stride16: sizes.wStride16, transposed: plan.wTransposed }, ofW)
            : decoding(w as Exp<ArrayType<'u32'>>, plan, ofW),
      };
    };
    /** Starts the loads of product `step`, and gives the program that puts them in a stage. */
    const load = (corner: Corner, step: Index, stage: Index, isInterior = false): Shader<Shader<void>> =>
      Shader.gen(function* () {
        const [fillers, start] = [fillersAt(corner), firstStep.add(step).mul(depth)];
        const fills = [
          yield* fillers.x(xTile.stage(stage), start, isInterior),
          yield* fillers.w(wTile.stage(stage), start, isInterior),
        ];
        return Shader.gen(function* () {
          for (const fill of fills) yield* fill;
        });
      });
    const fetch = (corner: Corner, step: Index, stage = step): Shader<void> =>
      Shader.gen(function* () {
        yield* yield* load(corner, step, stage);
        yield* commitCopies();
      });
    const begin = (corner: Corner): Shader<unknown> =>
      unroll(prefetch ? 0 : ahead, (step) => fetch(corner, make(u32, step)));
    const product = (stage: Index, sums: TileSums): Shader<TileSums> =>
      result.multiply(left.stage(stage), right.stage(stage), sums, { overlap });

    // A multistage pipeline of async copies. The loop's index is that of the tile being fetched, which keeps addresses simple.
    const throughCopies = (corner: Corner): Shader<TileSums> =>
      fold({ from: ahead, to: steps.add(ahead), label: 'step' }, result.zeros, function* (before, fetched) {
        if (ahead === 0) {
          yield* barrier();
          yield* fetch(corner, fetched);
        }
        // Past this barrier, this step's tiles are whole, and no one still reads those that are filled next.
        yield* waitCopies(Math.max(0, ahead - 1));
        yield* barrier();
        if (ahead > 0) yield* fetch(corner, fetched);
        return yield* product(fetched.sub(ahead), before);
      });

    // The ragged last tile is peeled off first, so that the main loop needs no bounds checks. Each iteration loads the
    // next tile before its product and stores it after, so the loads overlap the product.
    const throughRegisters = (corner: Corner): Shader<TileSums> =>
      Shader.gen(function* () {
        const whole = steps.max(1).sub(1);
        yield* fetch(corner, whole, make(u32, 0));
        const sums = yield* fold({ to: whole, label: 'step' }, result.zeros, function* (before, step) {
          yield* barrier();
          const store = yield* load(corner, step, step.add(1), true);
          const after = yield* product(step, before);
          if (stages === 1) yield* barrier();
          yield* store;
          return after;
        });
        yield* barrier();
        return yield* product(whole, sums);
      });

    const multiply = (corner: Corner): Shader<HeldValues> =>
      Shader.gen(function* () {
        const sums = yield* prefetch ? throughRegisters(corner) : throughCopies(corner);
        yield* waitCopies();
        return yield* result.values(sums);
      });

    const store = (corner: Corner, sums: HeldValues): Shader<unknown> => {
      const [finish, columns] = [withBias(rest, epilogue), result.columns.map((column) => corner.column.add(column))];
      const values = sums.map((line, i) => {
        const row = corner.row.add(result.rows[i] as Index);
        return line.map((sum, j) => finish(sum, { batch: workgroupId.y, row, column: columns[j] as Index }));
      });
      const data = y.offset(workgroupId.z.mul(sizes.batches).add(workgroupId.y).mul(n).mul(m));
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
